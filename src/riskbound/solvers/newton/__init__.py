"""Newton's method and its relatives, for a smooth loss of linear scores with a penalty."""
