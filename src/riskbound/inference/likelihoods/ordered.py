"""Proportional odds: logit P(Y ≤ k) = ζₖ − score. θ holds the slopes, then the cut-points ζ.

The basis has a column of ones, for which the cut-points stand in.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from riskbound.design.design import Design
from riskbound.inference.cone import TIE, Cone, as_margins, cone_of
from riskbound.inference.likelihoods.base import MAX_ITERATIONS, TOLERANCE, Likelihood
from riskbound.inference.sample import Sample
from riskbound.objectives.cumulative import CumulativeObjective
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss, Loss
from riskbound.objectives.restricted import LimitingLoss, Restricted
from riskbound.runtime.arrays import Floats, Ints
from riskbound.solvers.newton.descent import newton
from riskbound.solvers.newton.exact import bounded_direction


class Ordered(Likelihood[Sample]):
    @cached_property
    def contrasts(self) -> Floats:
        to_coef, slopes = self.basis.to_coef, self._n_slopes
        contrasts = np.eye(slopes + self.sample.n_classes - 1)
        contrasts[:slopes, :slopes], contrasts[slopes:, :slopes] = to_coef[1:, 1:], -to_coef[0, 1:]
        return contrasts

    def terms(self, columns: list[str], classes: list[Any]) -> list[str]:
        slopes = super().terms(columns, classes)[1:]
        return [*slopes, *(f"{below}|{above}" for below, above in pairwise(classes))]

    def lift(self, vectors: Floats) -> Floats:
        return np.pad(vectors[1:], ((0, self.sample.n_classes - 1), (0, 0)))

    def objective(self, cone: Cone | None = None) -> CumulativeObjective:
        sample, (rows, _, signs) = self.sample, self._sides
        offset = None if sample.offset is None else -signs * sample.offset[rows]
        arguments = np.ones(len(rows), np.intp), sample.weights[rows], offset
        loss: Loss = LimitingLoss(*arguments, cone.strict) if cone else LogisticLoss(*arguments)
        gaps = np.diff(np.eye(len(self.contrasts))[self._n_slopes :], axis=0)
        finite = ~cone.moves(gaps) if cone else slice(None)
        totals = sample.class_totals[1:-1]
        return CumulativeObjective(
            LinearObjective(self._margins, loss), gaps[finite], totals[finite]
        )

    def start(self) -> Floats:
        sample, below = self.sample, np.cumsum(self.sample.class_totals)
        shift = 0.0 if sample.offset is None else sample.offset.mean()
        return np.r_[np.zeros(self._n_slopes), logit(below[:-1] / below[-1]) + shift]

    def cone(self, theta: Floats) -> Cone:
        return cone_of(self._margins)

    def fitted(self, theta: Floats, cone: Cone | None = None) -> Floats:
        return np.exp(class_log_probabilities(self.log_odds(theta, cone)))

    def log_odds(self, theta: Floats, cone: Cone | None = None) -> Floats:
        """Of lying above each cut-point, with shape (classes − 1, rows)."""

        def above(theta: Floats) -> Floats:
            slopes, cuts = np.split(theta, [self._n_slopes])
            return self.basis.design.scores(np.r_[0.0, slopes][None]) - cuts[:, None]

        log_odds = above(theta) + (0.0 if self.sample.offset is None else self.sample.offset)
        return in_the_limit(log_odds, above(cone.direction)) if cone else log_odds

    def scores(self, theta: Floats, cone: Cone | None = None) -> Callable[[slice], Floats]:
        labels, n_cuts = self.sample.labels, self.sample.n_classes - 1
        padded = _with_ends(self.log_odds(theta, cone))
        below, above = np.take_along_axis(padded, np.array([labels, labels + 1]), axis=0)
        barrier = np.exp(above - below) / -np.expm1(above - below)
        lower, upper = expit(-below) + barrier, expit(above) + barrier

        def of(rows: slice) -> Floats:
            slopes = (lower - upper)[rows, None] * self.basis.design.block(rows)[:, 1:]
            places = labels[rows, None] - np.arange(n_cuts)
            cuts = (places == 0) * upper[rows, None] - (places == 1) * lower[rows, None]
            return np.hstack([slopes, cuts])

        return of

    def null_value(self) -> float:
        if not self.sample.has_offset:
            return self._null_with_intercepts()
        slopes = np.eye(len(self.contrasts))[:, : self._n_slopes]
        plane = Restricted(self.objective(), self.start(), slopes)
        start = np.zeros(self.sample.n_classes - 1)
        return newton(plane, start, bounded_direction(plane), TOLERANCE, MAX_ITERATIONS).state.value

    @property
    def _n_slopes(self) -> int:
        return len(self.basis.kept) - 1

    @cached_property
    def _sides(self) -> tuple[Ints, Ints, Floats]:
        """Each margin's row and cut-point, and 1 if that lies above the row's class or else −1."""
        labels = self.sample.labels
        under, over = np.flatnonzero(labels < self.sample.n_classes - 1), np.flatnonzero(labels)
        signs = np.repeat([1.0, -1.0], [len(under), len(over)])
        return np.r_[under, over], np.r_[labels[under], labels[over] - 1], signs

    @cached_property
    def _margins(self) -> Design:
        (rows, cuts, signs), slopes = self._sides, self._n_slopes
        A = np.zeros((len(rows), len(self.contrasts)))
        Z = self.basis.design.block(slice(None))[:, 1:]
        np.multiply(Z[rows], -signs[:, None], A[:, :slopes])
        A[np.arange(len(rows)), slopes + cuts] = signs
        return as_margins(A)


def in_the_limit(log_odds: Floats, drifts: Floats) -> Floats:
    return np.where(np.abs(drifts) > 10 * TIE, np.copysign(np.inf, drifts), log_odds)


def class_log_probabilities(log_odds: Floats) -> Floats:
    """From the log odds of lying above each cut-point, which may be infinite."""
    padded = _with_ends(log_odds)
    below, above = padded[:-1], padded[1:]
    with np.errstate(invalid="ignore", divide="ignore"):
        widths = np.where(below == above, 0.0, below - above)
        return log_expit(below) + log_expit(-above) + np.log(-np.expm1(-np.maximum(widths, 0)))


def _with_ends(log_odds: Floats) -> Floats:
    return np.pad(log_odds, ((1, 1), (0, 0)), constant_values=(np.inf, -np.inf))
