"""Finds the field of view, the scale and the polarity, and makes the working image."""
