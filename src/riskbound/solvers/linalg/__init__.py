"""Factorisations, least squares, and the eigenproblem of discriminant analysis."""
