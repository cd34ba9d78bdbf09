"""A fitted classifier's record on labelled rows."""
