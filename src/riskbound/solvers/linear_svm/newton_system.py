"""Newton's equations for a hinge: (P + curvature · Σ weight · zzᵀ) x = g, over the free set.

Those are the few rows that lie near their margin. Each solve takes the cheapest way for its size.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from riskbound.design.design import Design
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.solvers.linear_svm.primal_dual import precisions
from riskbound.solvers.linear_svm.routes import MAX_FACTORED
from riskbound.solvers.newton.conjugate import conjugate_gradients

MAX_BLOCK_VALUES = 2e7  # In the dense copy of the free rows.
ELEMENT_COST = 40  # Of one NumPy operation on one value, in multiply-adds of a matrix product.
USUAL_PRODUCTS = 100  # What conjugate gradients are expected to need, until they have been tried.
RESIDUAL_SHARE = 0.03
ENERGY_SHARE = 0.15
ROWS_PER_SCALED = 5  # Free rows for each column that the preconditioner scales down.
RIDGES = 10.0 ** np.arange(-15, 2, 2.0)  # Of the diagonal. The first that factorises is used.
SPREAD = 1e6  # The ridge of one column owes nothing to another that is larger than this.
# A column this many times the usual variance would dwarf the others in a product of two rows.
HEAVY = 1e3
MOST_HEAVY = 200


class NewtonSystem:
    def __init__(self, design: Design, weights: Floats) -> None:
        self._design, self._weights = design, weights
        self.precisions = precisions(design)
        self._typical_weight = float(weights.mean())
        self._in_gram = np.zeros(design.n_rows, bool)
        self._gram: Floats | None = None
        self._products = USUAL_PRODUCTS

    def solve(self, free: Ints, curvature: float, gradient: Floats) -> Floats:
        diagonal = self.precisions
        if not len(free):  # The intercept then has no curvature, and any will do.
            return gradient / np.where(diagonal > 0, diagonal, curvature * self._typical_weight)
        size, width = len(free), len(diagonal)
        by_columns = by_rows = np.inf
        if width <= MAX_FACTORED:
            by_columns = width**2 * (width / 3 + 6 * ELEMENT_COST)
        if size <= min(width, MAX_FACTORED) and size * width <= MAX_BLOCK_VALUES:
            by_rows = size**3 / 3 + size * width * (size / 2 + 6 * ELEMENT_COST) + 2e6
        one_product = size * self._design.storage.sweep_cost + 15 * ELEMENT_COST * width + 2e6
        if self._products * one_product < min(by_columns, by_rows):
            return self._by_products(free, curvature, gradient)
        return (self._by_rows if by_rows < by_columns else self._by_columns)(
            free, curvature, gradient
        )

    def _by_columns(self, free: Ints, curvature: float, gradient: Floats) -> Floats:
        """The Gram matrix is kept, and only rows that enter or leave the free set are visited."""
        inside = np.zeros_like(self._in_gram)
        inside[free] = True
        crossed = np.flatnonzero(inside != self._in_gram)
        # Taking a wild row away again would leave only its rounding error.
        if self._gram is None or 2 * len(crossed) > len(free) or self._design.is_wild:
            self._gram = self._design.grams(lambda rows: self._weights[None, rows], free)[0]
        elif len(crossed):
            self._gram += self._design.grams(
                lambda rows: (self._weights[rows] * (2 * inside[rows] - 1))[None], crossed
            )[0]
        self._in_gram = inside
        return _solve(self._gram, self.precisions / curvature, gradient / curvature)

    def _by_rows(self, free: Ints, curvature: float, gradient: Floats) -> Floats:
        """Woodbury's identity in the light columns, and a Schur complement in the heavy ones."""
        heavy, roots = self._heavy, self._light_roots
        block = self._design.block(free)
        heavy_part = block[:, heavy]
        block *= roots
        targets = np.c_[block @ (roots * gradient), heavy_part]
        solved = _solve(np.dot(block, block.T), 1 / (curvature * self._weights[free]), targets)
        products = heavy_part.T @ solved
        part = _solve(products[:, 1:], self.precisions[heavy], gradient[heavy] - products[:, 0])
        solution = roots * (roots * gradient - (solved[:, 0] + solved[:, 1:] @ part) @ block)
        solution[heavy] = part
        return solution

    def _by_products(self, free: Ints, curvature: float, gradient: Floats) -> Floats:
        design, curvatures, count = self._design, curvature * self._weights[free], 0

        def multiply(vector: Floats) -> Floats:
            nonlocal count
            count += 1
            product = design.chosen_sum(free, curvatures * design.chosen_scores(free, vector))
            product += self.precisions * vector
            return product

        def enough(energy: float, share: float, residual: Floats) -> bool:
            """Nash and Sofer's test (1990): as many products again would add little."""
            energies.append(energy)
            gain = energy - energies[len(energies) // 2 - 1]
            return share <= RESIDUAL_SHARE / 10 or gain <= ENERGY_SHARE * energy

        energies, inverse = [0.0], 1 / self._preconditioner(free, curvatures)
        solution, _ = conjugate_gradients(multiply, inverse.__mul__, gradient, enough)
        self._products = 2 * count
        return solution

    def _preconditioner(self, free: Ints, curvatures: Floats) -> Floats:
        """The penalty gives most directions one eigenvalue, so only the largest are scaled down."""
        design, weights = self._design, np.zeros((1, self._design.n_rows))
        weights[0, free] = curvatures
        diagonal = design.gram_diagonals(weights)[0]
        ratios = diagonal[design.slopes] / self.precisions[design.slopes]
        rank = max(0, len(ratios) - 1 - len(free) // ROWS_PER_SCALED)
        return self.precisions + diagonal / max(1.0, np.partition(ratios, rank)[rank])

    @cached_property
    def _heavy_precision(self) -> float:
        """The precision below which a column is heavy."""
        slopes = self.precisions[self._design.slopes]
        rank = min(MOST_HEAVY, len(slopes) // 2)
        return float(np.partition(slopes, rank)[rank]) / HEAVY

    @cached_property
    def _heavy(self) -> Bools:
        return self.precisions < self._heavy_precision

    @cached_property
    def _light_roots(self) -> Floats:
        return 1 / np.sqrt(np.where(self._heavy, np.inf, self.precisions))


def _solve(gram: Floats, diagonal: Floats, target: Floats) -> Floats:
    return ridged_solver(gram, diagonal)(target) if len(diagonal) else target


def ridged_solver(gram: Floats, diagonal: Floats) -> Callable[[Floats], Floats]:
    """Solves (gram + diag(diagonal)) x = target, with the least ridge that rounding allows."""
    own = gram.diagonal()
    usual = min(own.mean(), own.min(initial=np.inf, where=own > 0) * SPREAD)
    for ridge in RIDGES:
        matrix = gram.copy()
        matrix.ravel()[:: len(own) + 1] += diagonal + ridge * (own + 1e-3 * usual) + 1e-300
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            break
    return lambda target: lapack.dpotrs(factor, target, lower=True)[0]
