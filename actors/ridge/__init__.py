"""Ridge descriptors and their distance from a vessel's (Wu et al., sections 2.2 to 5)."""
