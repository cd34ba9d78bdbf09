"""Columns that a model should not learn from: leaks, identifiers and the order of time."""
