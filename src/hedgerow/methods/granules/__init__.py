"""NTESECA: one classifier for each pattern of missing values, weighted by tolerance entropy."""
