"""The decision: a probability for each point, from the evidence along and beside its trace."""
