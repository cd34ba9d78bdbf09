"""The rows: what ties them together, how they are split, and how they are recognised later."""
