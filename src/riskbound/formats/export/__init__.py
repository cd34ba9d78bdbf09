"""A fitted model, with its preprocessing, for programs that do not run Python.

`lowering` turns the model into a `Plan` of `Expression`s, which is all that a `Writer` reads.
"""
