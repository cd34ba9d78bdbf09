"""The kernel + 1, which makes the intercept one more weight."""

import numpy as np

from riskbound.kernels.gram import Gram, KernelGram
from riskbound.kernels.kernel import Kernel
from riskbound.runtime.arrays import Floats, Ints, Matrix


def lifted_gram(kernel: Kernel, X: Matrix) -> Gram:
    return LiftedGram((_LinearGram if kernel.name == "linear" else KernelGram)(kernel, X))


class LiftedGram(Gram):
    def __init__(self, gram: Gram) -> None:
        self._gram, self.rows = gram, gram.rows
        self.is_precise, self.cost = gram.is_precise, gram.cost

    def between(self, rows: Ints, columns: Ints) -> Floats:
        return self._gram.between(rows, columns) + 1

    def product(self, sources: Ints, weights: Floats, targets: Ints | None = None) -> Floats:
        return self._gram.product(sources, weights, targets) + weights.sum()

    def magnitude(self) -> float:
        return self._gram.magnitude() + 1

    def rounding(self, weights: Floats) -> Floats:
        return self._gram.rounding(weights) + np.finfo(np.float64).eps * np.abs(weights).sum()

    def precise(self) -> Gram:
        return self if self.is_precise else LiftedGram(self._gram.precise())

    def take(self, chosen: Ints) -> "LiftedGram":
        return LiftedGram(self._gram.take(chosen))


class _LinearGram(KernelGram):
    """K = XXᵀ, whose products need only the weighted sum of the sources."""

    def product(self, sources: Ints, weights: Floats, targets: Ints | None = None) -> Floats:
        direction = weights @ self._X[self.rows[sources]]
        rows = self._in_data(targets)
        if 4 * len(rows) > self._X.shape[0]:
            return (self._X @ direction)[rows]
        return self._X[rows] @ direction
