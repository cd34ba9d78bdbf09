"""Finding, loading and calling machine code. Nothing here imports Numba."""
