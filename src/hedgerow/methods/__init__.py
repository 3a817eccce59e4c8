"""The estimators and transformers."""
