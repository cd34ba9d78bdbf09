"""Products of a design with values, or with itself, in one pass over it."""

import numpy as np

from riskbound.design.design import Design
from riskbound.runtime.arrays import Floats
from riskbound.runtime.threads import parallel_map, spans, spans_within, stop_if_cancelled

BLOCK_VALUES = 2**17
TASKS = 4  # Each holds a matrix of its own.


def gram_times(design: Design, weights: Floats, theta: Floats) -> Floats:
    """θ · Zᵀ diag(weights) Z, without forming the matrix."""

    def weigh(rows: slice, scores: Floats) -> float:
        scores *= weights[rows]
        return 0.0

    return design.sweep(theta, weigh)[1]


def row_products(design: Design, factors: Floats | None = None, as_stored: bool = False) -> Floats:
    """AAᵀ, where A is dense (X − centre) · factors or, `as_stored`, X where it lies."""
    n_rows, width = design.n_rows, design.n_features
    step = max(1024, BLOCK_VALUES // n_rows)

    def run(task: slice) -> Floats:
        total = np.zeros((n_rows, n_rows))
        for columns in spans_within(task, step):
            stop_if_cancelled()
            if as_stored:
                block = design.storage.matrix[:, columns].astype(np.float64, copy=False)
            else:
                block = design.centred_columns(columns)
                if factors is not None:
                    block *= factors[columns]
            total += block @ block.T
        return total

    tasks = spans(width, max(-(-width // TASKS), 2 * n_rows, step))
    return np.sum(parallel_map(run, tasks), axis=0)
