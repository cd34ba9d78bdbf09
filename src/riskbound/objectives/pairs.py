"""The multinomial model seen as pairs of classes. A binary model is the case of one pair.

Class 0 is the reference and has the score 0. The information is a sum over rows and pairs (k, l)
of weight · pₖpₗ · aaᵀ, where aᵀθ is the row's log odds of l against k.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.losses import SoftmaxLoss
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.threads import parallel_map, spans

BLOCK_VALUES = 2**17

Result = TypeVar("Result")


def with_reference(scores: Floats) -> Floats:
    """The scores of all the classes, from those of all but the reference."""
    return np.vstack([np.zeros_like(scores[:1]), scores])


def class_scores(design: Design, theta: Floats, offset: Floats | None = None) -> Floats:
    """Of all the classes, for a flat θ. The offset is added to all but the reference."""
    scores = design.scores(theta.reshape(-1, design.n_columns))
    return with_reference(scores if offset is None else scores + offset)


def against_reference(coef: Floats) -> Floats:
    """From an estimator's coefficients, which have a row for every class if there are several."""
    return coef if len(coef) == 1 else coef[1:] - coef[0]


def map_blocks(design: Design, function: Callable[[slice, Floats], Result]) -> list[Result]:
    """`function(rows, Z[rows])` for blocks of rows that are small enough to be dense."""
    blocks = spans(design.n_rows, max(256, BLOCK_VALUES // design.n_columns))
    return parallel_map(lambda rows: function(rows, design.block(rows)), blocks)


def row_sum(design: Design, factors: Floats) -> Floats:
    """factors · Z, flattened, for factors of shape (scores, rows)."""
    return design.sums(factors).ravel()


class ClassPairs:
    def __init__(self, design: Design, n_classes: int) -> None:
        self.design, self.n_classes = design, n_classes
        self.first, self.second = np.triu_indices(n_classes, 1)
        self.members = np.eye(n_classes)[self.first] + np.eye(n_classes)[self.second]
        no_rows = np.empty(0, np.intp)
        self._assemble = SoftmaxLoss(no_rows, n_classes, np.empty(0), reference=True).assemble

    def gram(self, weights_of: Callable[[Ints], Floats], rows: Ints | None = None) -> Floats:
        """Σ weight · aaᵀ over `rows`, for weights ≥ 0 of shape (pairs, rows)."""
        return self._assemble(self.design.grams(weights_of, rows))

    def quadratic_forms(self, matrix: Floats) -> Floats:
        """aᵀ matrix a, of shape (pairs, rows). For a covariance, the variance of each log odds."""
        k, l, width = self.first, self.second, self.design.n_columns  # noqa: E741
        blocks = np.zeros((self.n_classes, width) * 2)
        blocks[1:, :, 1:] = matrix.reshape((self.n_classes - 1, width) * 2)
        forms = blocks[k, :, k] + blocks[l, :, l] - blocks[k, :, l] - blocks[l, :, k]

        def evaluate(_: slice, block: Floats) -> Floats:
            return np.array([np.einsum("ij,ij->i", block @ form, block) for form in forms])

        return np.hstack(map_blocks(self.design, evaluate))
