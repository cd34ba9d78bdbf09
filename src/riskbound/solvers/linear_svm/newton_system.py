"""Newton's equations for a hinge: (P + stiffness · Σ weight · zzᵀ) x = g, summed over the band.

The band is the few rows that lie near their margin. Each solve takes the cheapest way for its size.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from riskbound.design.design import Design
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.solvers.linear_svm.primal_dual import precisions
from riskbound.solvers.newton.conjugate import conjugate_gradients

MAX_FACTORED = 2500  # The side of the largest matrix that is factorised.
MAX_BLOCK_VALUES = 2e7  # In the dense copy of a band's rows.
ELEMENT_COST = 40  # Of one NumPy operation on one value, in multiply-adds of a matrix product.
USUAL_PRODUCTS = 100  # What conjugate gradients are expected to need, until they have been tried.
RESIDUAL_SHARE = 0.03
ENERGY_SHARE = 0.15
ROWS_PER_EVENED = 5
RIDGES = 10.0 ** np.arange(-15, 2, 2.0)  # Of the diagonal. The first that factorises is used.
SPREAD = 1e6  # The ridge of one column owes nothing to another that is larger than this.
# A column this many times the usual variance would drown the others in a product of two rows.
HEAVY = 1e3
MOST_HEAVY = 200


class BandSystem:
    def __init__(self, design: Design, weights: Floats) -> None:
        self._design, self._weights = design, weights
        self.precisions = precisions(design)
        self._typical_weight = float(weights.mean())
        self._in_gram = np.zeros(design.n_rows, bool)
        self._gram: Floats | None = None
        self._products = USUAL_PRODUCTS

    def solve(self, band: Ints, stiffness: float, gradient: Floats) -> Floats:
        diagonal = self.precisions
        if not len(band):  # The intercept then has no curvature, and any will do.
            return gradient / np.where(diagonal > 0, diagonal, stiffness * self._typical_weight)
        size, width = len(band), len(diagonal)
        by_columns = by_rows = np.inf
        if width <= MAX_FACTORED:
            by_columns = width**2 * (width / 3 + 6 * ELEMENT_COST)
        if size <= min(width, MAX_FACTORED) and size * width <= MAX_BLOCK_VALUES:
            by_rows = size**3 / 3 + size * width * (size / 2 + 6 * ELEMENT_COST) + 2e6
        one_product = size * self._design.storage.sweep_cost + 15 * ELEMENT_COST * width + 2e6
        if self._products * one_product < min(by_columns, by_rows):
            return self._by_products(band, stiffness, gradient)
        return (self._by_rows if by_rows < by_columns else self._by_columns)(
            band, stiffness, gradient
        )

    def _by_columns(self, band: Ints, stiffness: float, gradient: Floats) -> Floats:
        """The Gram matrix is kept, and only rows that enter or leave the band are visited."""
        inside = np.zeros_like(self._in_gram)
        inside[band] = True
        crossed = np.flatnonzero(inside != self._in_gram)
        # Taking a wild row away again would leave only its rounding error.
        if self._gram is None or 2 * len(crossed) > len(band) or self._design.is_wild:
            self._gram = self._design.grams(lambda rows: self._weights[None, rows], band)[0]
        elif len(crossed):
            self._gram += self._design.grams(
                lambda rows: (self._weights[rows] * (2 * inside[rows] - 1))[None], crossed
            )[0]
        self._in_gram = inside
        return _solve(self._gram, self.precisions / stiffness, gradient / stiffness)

    def _by_rows(self, band: Ints, stiffness: float, gradient: Floats) -> Floats:
        """Woodbury's identity in the light columns, and a Schur complement in the heavy ones."""
        heavy, roots = self._heavy, self._light_roots
        block = self._design.block(band)
        tall = block[:, heavy]
        block *= roots
        targets = np.c_[block @ (roots * gradient), tall]
        solved = _solve(np.dot(block, block.T), 1 / (stiffness * self._weights[band]), targets)
        products = tall.T @ solved
        part = _solve(products[:, 1:], self.precisions[heavy], gradient[heavy] - products[:, 0])
        solution = roots * (roots * gradient - (solved[:, 0] + solved[:, 1:] @ part) @ block)
        solution[heavy] = part
        return solution

    def _by_products(self, band: Ints, stiffness: float, gradient: Floats) -> Floats:
        design, curvatures, count = self._design, stiffness * self._weights[band], 0

        def multiply(vector: Floats) -> Floats:
            nonlocal count
            count += 1
            product = design.chosen_sum(band, curvatures * design.chosen_scores(band, vector))
            product += self.precisions * vector
            return product

        def enough(energy: float, share: float, residual: Floats) -> bool:
            """Nash and Sofer's test (1990): as many products again would add little."""
            energies.append(energy)
            gain = energy - energies[len(energies) // 2 - 1]
            return share <= RESIDUAL_SHARE / 10 or gain <= ENERGY_SHARE * energy

        energies, inverse = [0.0], 1 / self._preconditioner(band, curvatures)
        solution, _ = conjugate_gradients(multiply, inverse.__mul__, gradient, enough)
        self._products = 2 * count
        return solution

    def _preconditioner(self, band: Ints, curvatures: Floats) -> Floats:
        """The penalty gives most directions one eigenvalue, so only the heaviest are evened out."""
        design, weights = self._design, np.zeros((1, self._design.n_rows))
        weights[0, band] = curvatures
        diagonal = design.gram_diagonals(weights)[0]
        ratios = diagonal[design.slopes] / self.precisions[design.slopes]
        rank = max(0, len(ratios) - 1 - len(band) // ROWS_PER_EVENED)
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
