"""Kernel values that the user supplies, as a matrix or by a function, checked."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from riskbound.kernels.gram import Gram, MatrixGram
from riskbound.runtime.arrays import Floats, Matrix, dense
from riskbound.runtime.errors import InputError


def given_gram(matrix: Floats) -> Gram:
    gram = MatrixGram(matrix)
    sample = slice(None, None, max(1, len(matrix) // 512))
    if np.abs(matrix[sample, sample] - matrix[sample, sample].T).max() > 1e-4 * gram.magnitude():
        raise InputError(
            "The kernel matrix of the training rows is not symmetric. Pass k(X, X), or average "
            "the matrix with its transpose."
        )
    return gram


def called_kernel(kernel: Any, left: Any, right: Any, shape: tuple[int, int]) -> Floats:
    """A user's kernel function on two sets of rows, checked."""
    values = kernel(left, right)
    values = np.asarray(dense(values), dtype=np.float64)
    if values.shape != shape:
        raise InputError(
            f"The kernel function returned shape {values.shape}, not {shape}. Given two sets of "
            "rows, it must return a value for each pair."
        )
    if not np.isfinite(values).all():
        raise InputError("The kernel function returned NaN or infinity.")
    return values


def dense_kernel(X: Matrix) -> Floats:
    if issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
    return X
