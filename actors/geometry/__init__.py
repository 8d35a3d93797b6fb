"""Turns the verified traces into a graph of measured segments."""
