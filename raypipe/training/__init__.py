"""Builds a model from photographs and their vessel labels."""
