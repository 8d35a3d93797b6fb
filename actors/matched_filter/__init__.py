"""Hessian-steered multiscale matched filtering (Sofka and Stewart, section III)."""
