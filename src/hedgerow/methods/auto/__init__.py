"""Choosing, blending and calibrating the other methods."""
