"""Growing a model from the counts of sites that keep their rows."""
