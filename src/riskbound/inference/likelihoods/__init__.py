"""Each kind of model as a likelihood, with its scores, its information and its recession cone."""
