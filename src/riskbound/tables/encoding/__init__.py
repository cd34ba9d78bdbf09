"""How each kind of column becomes the numbers that a model takes."""
