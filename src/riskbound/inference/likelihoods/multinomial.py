"""The binary and multinomial models. θ is flat over (classes − 1, columns of the basis)."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import softmax

from riskbound.design.design import Design
from riskbound.inference.columns import SUSPECT_SHARE
from riskbound.inference.cone import ROWS_PER_PARAMETER, Cone, find_cone
from riskbound.inference.likelihoods.base import MAX_ITERATIONS, TOLERANCE, Likelihood
from riskbound.inference.margins import Margins
from riskbound.inference.sample import PartitionedSample, Sample
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.pairs import class_scores
from riskbound.objectives.restricted import LimitingLoss
from riskbound.runtime.arrays import Floats
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.newton.partitioned import minimise_partitioned
from riskbound.solvers.solution import Solution


class Multinomial(Likelihood[Sample | PartitionedSample]):
    """Rows in partitions have an objective of their own, and use only what needs no row."""

    @cached_property
    def contrasts(self) -> Floats:
        return self.lift(self.basis.to_coef)

    def lift(self, vectors: Floats) -> Floats:
        return np.kron(np.eye(self.sample.n_classes - 1), vectors)

    def objective(self, cone: Cone | None = None) -> LinearObjective:
        if not cone:
            return self._objective
        rows = self._rows
        loss = LimitingLoss(rows.labels, rows.weights, rows.offset, cone.strict)
        return LinearObjective(self.basis.design, loss)

    def approach(self, start: Floats | None, max_iter: int) -> Solution:
        return minimise(self._objective, start, tol=TOLERANCE, max_iter=max_iter)

    def cone(self, theta: Floats) -> Cone:
        rows = self._rows
        margins = Margins(self.basis.design, rows.labels, rows.n_classes)
        if self._is_pinned():
            return Cone(margins, np.empty((len(theta), 0)), theta)
        return find_cone(margins, rows.weights, theta, rows.offset)

    def fitted(self, theta: Floats, cone: Cone | None = None) -> Floats:
        scores = class_scores(self.basis.design, theta, self._rows.offset)
        if cone:
            scores[cone.strict] = -np.inf
        return softmax(scores, axis=0)

    def scores(self, theta: Floats, cone: Cone | None = None) -> Callable[[slice], Floats]:
        observed = self._rows.labels[:, None] == np.arange(1, self.sample.n_classes)
        residuals, block = observed - self.fitted(theta, cone)[1:].T, self.basis.design.block
        return lambda rows: (residuals[rows, :, None] * block(rows)[:, None]).reshape(
            -1, len(theta)
        )

    def null_value(self) -> float:
        sample = self.sample
        if not sample.has_offset and sample.intercept:
            return self._null_with_intercepts()
        if not sample.has_offset:
            return float(sample.class_totals.sum() * np.log(sample.n_classes))
        if isinstance(sample, PartitionedSample):
            objective = sample.objective(sample.design.without_features())
            return minimise_partitioned(
                objective, tol=TOLERANCE, max_iter=MAX_ITERATIONS
            ).state.value
        ones = np.full((sample.n_rows, 1), float(sample.intercept))
        empty = LinearObjective(Design(ones, intercept=False), sample.loss())
        return minimise(empty, tol=TOLERANCE, max_iter=MAX_ITERATIONS, exact=True).state.value

    def _is_pinned(self) -> bool:
        """Whether some rows of counts that hold every class span the columns.

        No direction in the cone can move the scores of such a row, so there is then none.
        """
        rows, design = self._rows, self.basis.design
        if rows.groups is None:
            return False
        full = rows.firsts[np.diff(rows.firsts, append=rows.n_rows) == rows.n_classes]
        some = design.block(full[:: 1 + len(full) // (ROWS_PER_PARAMETER * design.n_columns)])
        values = np.linalg.eigvalsh(some.T @ some)
        return bool(values[0] > SUSPECT_SHARE * values[-1])

    @cached_property
    def _objective(self) -> LinearObjective:
        return LinearObjective(self.basis.design, self._rows.loss())

    @property
    def _rows(self) -> Sample:
        assert isinstance(self.sample, Sample)
        return self.sample
