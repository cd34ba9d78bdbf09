"""Products of a design with a value for each row, in one pass over the rows."""

import numpy as np

from riskbound.design.design import Design
from riskbound.runtime.arrays import Floats


def row_sums(design: Design, values: Floats) -> Floats:
    """values · Z, for values of shape (any, rows)."""

    def substitute(rows: slice, scores: Floats) -> float:
        scores[:] = values[:, rows]
        return 0.0

    return design.sweep(np.zeros((len(values), design.n_columns)), substitute)[1]


def gram_times(design: Design, weights: Floats, theta: Floats) -> Floats:
    """θ · Zᵀ diag(weights) Z, without forming the matrix."""

    def weigh(rows: slice, scores: Floats) -> float:
        scores *= weights[rows]
        return 0.0

    return design.sweep(theta, weigh)[1]
