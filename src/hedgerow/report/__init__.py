"""What a model has learnt, for people and for other programs."""
