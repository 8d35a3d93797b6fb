"""Retinal vessel centerlines and widths from fundus photographs."""
