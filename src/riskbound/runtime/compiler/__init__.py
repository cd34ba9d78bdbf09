"""From a Python function to machine code that needs neither Numba nor a C compiler."""
