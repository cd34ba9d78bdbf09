"""What one cell says: a number, a date, a missing value, or another spelling of a name."""
