"""The candidates, and which of them are fitted."""
