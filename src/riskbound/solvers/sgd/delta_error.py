"""The delta rule's error on one set of rows: its value, a safe rate, and an epoch of updates."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from riskbound.design.design import Design
from riskbound.design.products import gram_times
from riskbound.design.row_loops import dense_rows
from riskbound.design.sparse import Rows, compressed_rows
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.threads import stop_if_cancelled
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.sgd import delta_loop
from riskbound.solvers.sgd.delta_loop import CROSS_ENTROPY, IDENTITY, LOGISTIC, TANH

# The most that each error curves in a score. Softmax curves twice as much as two classes do.
MAX_CURVATURES = {IDENTITY: 1.0, LOGISTIC: 0.0771, TANH: 1.233, CROSS_ENTROPY: 0.25}
# Descent is stable at up to twice the safe rate. To miss the top eigenvalue by that factor after
# so many steps, the start would have to hold under 1e-9 of its eigenvector.
POWER_STEPS = 16
MAX_GRAM_COLUMNS = 1000  # Beyond this, the Gram matrix costs more than the descent.
CHUNK_VALUES = 2**18  # Gathered for one call of the compiled loop.


class DeltaError:
    """The mean over the rows of weight · error. θ has the shape (scores, columns)."""

    def __init__(
        self, design: Design, rule: int, labels: Ints, n_classes: int, weights: Floats
    ) -> None:
        self.design, self.rule, self.labels = design, rule, labels.astype(np.intp)
        self.weights, self._shares = weights, weights / len(weights)
        self.shape = (n_classes if n_classes > 2 else 1, design.n_columns)

    def at(self, theta: Floats) -> Point:
        """The point's `curvature` is the mean of ‖δ‖², which is the outer-product estimate."""
        squares = np.empty(self.design.n_rows)

        def to_deltas(rows: slice, scores: Floats) -> float:
            labels, shares = self.labels[rows], self._shares[rows]
            return delta_loop.weighted_deltas(self.rule, labels, shares, scores, squares[rows])

        value, gradient = self.design.sweep(theta, to_deltas)
        return Point(theta, value, gradient, float(squares.sum()))

    def optimality(self, point: Point) -> float:
        """The root mean square of the part of δ that the columns could still explain.

        Measuring through the Gram matrix exposes nearly collinear columns, along which the gradient
        is tiny far from the optimum. Saturation shrinks all of δ, so there the measure is relative.
        """
        if self._gram is None:
            explained = float(np.sum(point.gradient**2))
        else:
            explained = sum(abs(g @ self._gram.solve(g, 1e-24)) for g in point.gradient)
        size = 1.0 if self.rule == IDENTITY else point.curvature
        return math.sqrt(explained / size) if size else math.inf

    def lipschitz_constant(self, batch_size: int, shuffled: bool) -> float:
        """How sharply a batch's error can curve. Its inverse is a safe rate."""
        curvature = MAX_CURVATURES[self.rule] * (
            2 if self.rule == CROSS_ENTROPY and self.shape[0] > 1 else 1
        )
        if batch_size >= self.design.n_rows:
            return curvature * self._top_eigenvalue()
        norms = self.design.squared_norms(np.ones(self.design.n_features)) + self.design.intercept
        longest = float((self.weights * norms).max())
        if batch_size == 1 or not shuffled:
            return curvature * longest
        # A random batch is unlikely to hold many long rows (Gower and others, 2019).
        return curvature * (longest + (batch_size - 1) * self._top_eigenvalue()) / batch_size

    def epoch(self, theta: Floats, order: Ints, batch_size: int, rates: Floats) -> Floats:
        """θ after an update by each batch of `order`, with a rate for each."""
        theta, stored = theta.copy(), self.design.storage.matrix
        per_batch = max(1, stored.size * batch_size // len(order))
        n_batches = max(1, max(CHUNK_VALUES, 4 * theta.shape[1]) // per_batch)
        for first in range(0, len(rates), n_batches):
            stop_if_cancelled()
            chosen = order[first * batch_size : (first + n_batches) * batch_size]
            labels, weights = self.labels[chosen], self.weights[chosen]
            rows, centre = self._gather(chosen)
            part = rates[first : first + n_batches]
            delta_loop.learn(self.rule, rows, centre, labels, weights, batch_size, part, theta)
        return theta

    def _gather(self, chosen: Ints) -> tuple[Rows, Floats]:
        if sparse.issparse(self.design.storage.matrix):
            uncentred, centre = self._uncentred
            return compressed_rows(uncentred[chosen]), centre
        return dense_rows(self.design.block(chosen)), np.zeros(self.design.n_columns)

    @cached_property
    def _uncentred(self) -> tuple[Matrix, Floats]:
        design = self.design
        columns, centre = design.uncentred_columns(np.arange(design.n_features))
        if design.intercept:
            columns = sparse.hstack([np.ones((design.n_rows, 1)), columns])
            centre = np.r_[0, centre]
        return sparse.csr_array(columns), centre

    @cached_property
    def _gram(self) -> SymmetricSolver | None:
        if self.design.n_columns > MAX_GRAM_COLUMNS:
            return None
        return SymmetricSolver(self.design.grams(lambda rows: self._shares[None, rows])[0])

    def _top_eigenvalue(self) -> float:
        """Of the mean of weight · zzᵀ, by the power method."""
        vector: Floats = np.random.default_rng(0).standard_normal((1, self.design.n_columns))
        for _ in range(POWER_STEPS):
            if vector.any():
                vector = gram_times(self.design, self._shares, vector / np.linalg.norm(vector))
        return float(np.linalg.norm(vector))
