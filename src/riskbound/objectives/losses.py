"""Losses of linear scores, summed over weighted rows. Scores have shape (scores, rows).

`evaluate` leaves behind a `curvature` array, which the other methods read.
"""

from functools import cached_property
from typing import Protocol

import numpy as np

from riskbound.design.storage import DenseRows
from riskbound.objectives import passes
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit

_NO_LABELS = np.empty(0, np.intp)


class Loss(Protocol):
    n_scores: int
    weights: Floats
    shift_invariant: bool  # Whether adding one number to all of a row's scores changes nothing.
    is_fusable: bool  # Whether `on_panels` may be called.

    def best_constants(self) -> Floats:
        """The scores that do best with no features."""

    def take(self, rows: Ints, factors: Floats) -> "Loss":
        """The loss of some rows, with their weights multiplied by `factors`."""

    def new_curvature(self, dtype: type = np.float64) -> Floats: ...

    def evaluate(self, curvature: Floats, rows: slice, scores: Floats) -> float:
        """The loss of these rows. Overwrites `scores` with its derivatives."""

    def curve(self, curvature: Floats, rows: slice, scores: Floats) -> float:
        """Multiply each row's scores, in place, by its second derivatives."""

    def on_panels(self, curvature: Floats, rows: slice, *sweep: Floats) -> float:
        """A compiled pass that does the work of a sweep with `evaluate`. See `Fused`."""

    def diagonal(self, curvature: Floats) -> Floats:
        """The second derivative in each score of each row."""

    def total_curvature(self, curvature: Floats) -> Floats:
        """The second derivatives in the scores, summed over the rows."""

    def roots(self, curvature: Floats, rows: slice, moves: Floats) -> Floats:
        """For moves of shape (any, scores, rows), vectors whose products are their curvatures."""

    def traces(self, curvature: Floats) -> Floats:
        """How curved each row's loss is, over all its scores."""

    def curvature_rows(self, curvature: Floats) -> tuple[Floats, Floats | None]:
        """The second derivatives as a weighted sum of squares: the weights, and a mixing.

        There is a square for each score of each row and, if there is a mixing, one more for each
        row: that of its scores' sum, weighted by the mixing.
        """

    def gram_weights(self, curvature: Floats, rows: Ints) -> Floats:
        """The row weights of the Gram matrices that `assemble` makes the Hessian from."""

    def assemble(self, grams: Floats) -> Floats: ...


class _OneScoreLoss:
    """A loss of one score for each row, whose curvature array is its second derivatives."""

    n_scores = 1
    shift_invariant = is_fusable = False
    weights: Floats

    def new_curvature(self, dtype: type = np.float64) -> Floats:
        return np.empty((1, len(self.weights)), dtype)

    def curve(self, curvature: Floats, rows: slice, scores: Floats) -> float:
        scores *= curvature[:, rows]
        return 0.0

    def on_panels(self, curvature: Floats, rows: slice, *sweep: Floats) -> float:
        raise NotImplementedError

    def diagonal(self, curvature: Floats) -> Floats:
        return curvature

    def total_curvature(self, curvature: Floats) -> Floats:
        return curvature.sum(axis=1, keepdims=True)

    def roots(self, curvature: Floats, rows: slice, moves: Floats) -> Floats:
        return moves[:, 0] * np.sqrt(curvature[:, rows])

    def traces(self, curvature: Floats) -> Floats:
        return curvature[0]

    def curvature_rows(self, curvature: Floats) -> tuple[Floats, None]:
        return curvature[0], None

    def gram_weights(self, curvature: Floats, rows: Ints) -> Floats:
        return curvature[:, rows]

    def assemble(self, grams: Floats) -> Floats:
        return grams[0]


class LogisticLoss(_OneScoreLoss):
    """Σ weight · ln(1 + exp(∓score)). Its curvature array is weight · p(1 − p)."""

    def __init__(self, labels: Ints, weights: Floats, offset: Floats | None = None) -> None:
        self.labels, self.weights, self.offset = labels, weights, offset
        self.is_fusable = offset is None
        self.signed_weights = np.copysign(weights, (labels == 1).view(np.int8) - np.int8(1))

    def best_constants(self) -> Floats:
        totals = _class_totals(self.labels, self.weights, 2)
        return np.log(totals[1:] / totals[0]) - (0 if self.offset is None else self.offset.mean())

    def take(self, rows: Ints, factors: Floats) -> "LogisticLoss":
        offset = None if self.offset is None else self.offset[rows]
        return LogisticLoss(self.labels[rows], self.weights[rows] * factors, offset)

    def evaluate(self, curvature: Floats, rows: slice, scores: Floats) -> float:
        if self.offset is not None:
            scores += self.offset[rows]
        return passes.logistic(self.signed_weights[rows], scores[0], curvature[0, rows])

    def on_panels(self, curvature: Floats, rows: slice, *sweep: Floats) -> float:
        (panels, theta, total), weights = sweep, self.signed_weights[rows]
        return passes.panel_pass(panels, theta, _NO_LABELS, weights, curvature, rows.start, total)

    def on_rows(self, curvature: Floats, rows: slice, part: DenseRows, *sweep: Floats) -> float:
        """The same, on the rows of X where they lie."""
        (theta, total), weights = sweep, self.signed_weights[rows]
        return passes.logistic_pass(part, theta[0], weights, curvature[0, rows], total[0])


class SquaredHingeLoss(_OneScoreLoss):
    """Σ weight · max(0, 1 − sign · score − offset)². Its curvature array is 2 · weight, or 0."""

    def __init__(self, signs: Floats, weights: Floats, offsets: Floats | None = None) -> None:
        self.signs, self.weights, self.offsets = signs, weights, offsets

    def best_constants(self) -> Floats:
        return np.array([self.signs @ self.weights / self.weights.sum()])

    def take(self, rows: Ints, factors: Floats) -> "SquaredHingeLoss":
        offsets = None if self.offsets is None else self.offsets[rows]
        return SquaredHingeLoss(self.signs[rows], self.weights[rows] * factors, offsets)

    def evaluate(self, curvature: Floats, rows: slice, scores: Floats) -> float:
        if self.offsets is not None:
            scores += self.signs[rows] * self.offsets[rows]
        return _squared_hinge(self.signs[rows], self.weights[rows], scores[0], curvature[0, rows])


class SoftmaxLoss:
    """−Σ weight · ln softmax(scores)[label]. Its curvature array is every class's probability.

    With `reference`, class 0 has the score 0 and only the other classes have coefficients.
    """

    def __init__(
        self,
        labels: Ints,
        n_classes: int,
        weights: Floats,
        offset: Floats | None = None,
        *,
        reference: bool = False,
    ) -> None:
        self.labels, self.weights, self.offset = labels.astype(np.intp, copy=False), weights, offset
        self.n_classes, self.n_scores = n_classes, n_classes - reference
        self.shift_invariant, self.is_fusable = not reference, offset is None
        self._scored = slice(int(reference), None)

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        return np.triu_indices(self.n_classes, 1)

    def best_constants(self) -> Floats:
        logs = np.log(_class_totals(self.labels, self.weights, self.n_classes))
        return logs - logs.mean() if self.shift_invariant else logs[1:] - logs[0]

    def take(self, rows: Ints, factors: Floats) -> "SoftmaxLoss":
        return SoftmaxLoss(
            self.labels[rows],
            self.n_classes,
            self.weights[rows] * factors,
            None if self.offset is None else self.offset[:, rows],
            reference=not self.shift_invariant,
        )

    def new_curvature(self, dtype: type = np.float64) -> Floats:
        return np.empty((self.n_classes, len(self.labels)), dtype)

    def evaluate(self, curvature: Floats, rows: slice, scores: Floats) -> float:
        if self.offset is not None:
            scores += self.offset[:, rows]
        return passes.softmax(self.labels[rows], self.weights[rows], scores, curvature, rows.start)

    def curve(self, curvature: Floats, rows: slice, scores: Floats) -> float:
        passes.curve_softmax(self.weights[rows], scores, curvature, rows.start)
        return 0.0

    def on_panels(self, curvature: Floats, rows: slice, *sweep: Floats) -> float:
        (panels, theta, total), labels, weights = sweep, self.labels[rows], self.weights[rows]
        return passes.panel_pass(panels, theta, labels, weights, curvature, rows.start, total)

    def curve_on_panels(self, curvature: Floats, rows: slice, *sweep: Floats) -> float:
        """The same for `curve`."""
        (panels, theta, total), weights = sweep, self.weights[rows]
        return passes.panel_pass(panels, theta, None, weights, curvature, rows.start, total)

    def diagonal(self, curvature: Floats) -> Floats:
        probabilities = curvature[self._scored]
        diagonal = 1 - probabilities
        diagonal *= probabilities
        diagonal *= self.weights
        return diagonal

    def total_curvature(self, curvature: Floats) -> Floats:
        roots = curvature * np.sqrt(self.weights)
        total = -(roots @ roots.T)
        np.fill_diagonal(total, 0.0)
        np.fill_diagonal(total, -total.sum(axis=1))  # As in `assemble`, nothing cancels.
        return total[self._scored, self._scored]

    def roots(self, curvature: Floats, rows: slice, moves: Floats) -> Floats:
        probabilities = curvature[:, rows]
        moves = np.pad(moves, ((0, 0), (self.n_classes - self.n_scores, 0), (0, 0)))
        moves -= np.einsum("aki,ki->ai", moves, probabilities)[:, None]
        return (moves * np.sqrt(probabilities * self.weights[rows])).reshape(len(moves), -1)

    def traces(self, curvature: Floats) -> Floats:
        return self.weights * np.maximum(1 - np.einsum("ki,ki->i", curvature, curvature), 1e-16)

    def curvature_rows(self, curvature: Floats) -> tuple[Floats, Floats]:
        probabilities = curvature[self._scored]
        return np.r_[(self.weights * probabilities).ravel(), -self.weights], probabilities

    def gram_weights(self, curvature: Floats, rows: Ints) -> Floats:
        probabilities = curvature.take(rows, axis=1)
        return (probabilities * self.weights[rows])[self._pairs[0]] * probabilities[self._pairs[1]]

    def assemble(self, grams: Floats) -> Floats:
        # diag(p) − ppᵀ = Σ pₖpₗ (eₖ − eₗ)(eₖ − eₗ)ᵀ over pairs: a sum with no cancellation.
        (first, second), width = self._pairs, grams.shape[1]
        blocks = np.zeros((self.n_classes, self.n_classes, width, width))
        blocks[first, second] = blocks[second, first] = -grams
        classes = np.arange(self.n_classes)
        blocks[classes, classes] = -blocks.sum(axis=1)
        scored = blocks[self._scored, self._scored]
        return scored.transpose(0, 2, 1, 3).reshape(self.n_scores * width, -1)


def log_loss(labels: Ints, n_classes: int, weights: Floats) -> Loss:
    """Logistic regression's, with one score for two classes and else one for each."""
    if n_classes == 2:
        return LogisticLoss(labels, weights)
    return SoftmaxLoss(labels, n_classes, weights)


def _class_totals(labels: Ints, weights: Floats, n_classes: int) -> Floats:
    totals = np.bincount(labels, weights, n_classes)
    return np.maximum(totals, 1e-9 * totals.max())  # An absent class still needs a finite start.


@jit
def _squared_hinge(signs: Floats, weights: Floats, scores: Floats, curvature: Floats) -> float:
    loss = 0.0
    for i in range(len(scores)):
        shortfall = 1 - signs[i] * scores[i]
        curvature[i] = 2 * weights[i] if shortfall > 0 else 0.0
        scores[i] = -signs[i] * shortfall * curvature[i]
        loss += curvature[i] * shortfall**2 / 2
    return loss
