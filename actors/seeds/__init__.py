"""Seed detection (Sofka and Stewart, section VII)."""
