"""The report: one HTML page about a model and its scores on unseen rows."""
