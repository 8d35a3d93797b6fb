"""Likelihood ratio vesselness (Sofka and Stewart, sections IV and V)."""
