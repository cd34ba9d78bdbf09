"""Conditional logistic regression (Breslow and Day, 1980). θ holds only slopes.

The basis is that of the differences within sets, so a column that none of them varies is aliased.
The margins are those by which each case outscores each control of its set.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from riskbound.inference.columns import MEAN_NOISE, SPREAD_ROWS
from riskbound.inference.cone import TIE, Cone, as_margins, cone_of
from riskbound.inference.likelihoods.base import Likelihood
from riskbound.inference.sample import Sample
from riskbound.objectives.conditional import ConditionalObjective
from riskbound.runtime.arrays import Bools, Floats, Ints


def within_sets(X: Floats, sets: Ints) -> Floats:
    """X less the most ordinary row of each set, without the differences that are only rounding."""
    usual = np.median(np.abs(X[:: 1 + len(X) // SPREAD_ROWS]), axis=0)
    sizes = np.abs(X) + usual
    order = np.lexsort(((sizes / np.where(usual > 0, usual, 1)).sum(axis=1), sets))
    differences = X - X[order[np.diff(sets[order], prepend=-1) > 0][sets]]
    differences[np.abs(differences) <= MEAN_NOISE * sizes] = 0.0
    return differences


class Matched(Likelihood[Sample]):
    @cached_property
    def contrasts(self) -> Floats:
        return self.basis.to_coef

    def lift(self, vectors: Floats) -> Floats:
        return vectors

    def objective(self, cone: Cone | None = None) -> ConditionalObjective:
        return self._objective_of(self._undecided(cone)) if cone else self._objective

    def cone(self, theta: Floats) -> Cone:
        """A large set has too many pairs to list. They are added until the cone respects all."""
        pairs = np.union1d(self._closest_pairs(theta), self._closest_pairs(-theta))
        while cone := cone_of(as_margins(self._differences(pairs))):
            probe = cone.span @ np.random.default_rng(0).normal(size=cone.span.shape[1])
            wanting = self._closest_pairs(cone.direction)
            margins, moves = np.array([cone.direction, probe]) @ self._differences(wanting).T
            wanting = wanting[(margins < -TIE) | ((margins <= TIE) & (np.abs(moves) > TIE))]
            if np.isin(wanting, pairs).all():
                for ray in cone.reversals(self.contrasts):
                    closest = self._closest_pairs(ray)
                    wanting = np.r_[wanting, closest[self._differences(closest) @ ray < -TIE]]
            if np.isin(wanting, pairs).all():
                break
            pairs = np.union1d(pairs, wanting)
        return cone

    def fitted(self, theta: Floats, cone: Cone | None = None) -> Floats:
        """Given the number of cases in each row's set."""
        residuals, labels = self._residuals(theta, cone), self.sample.labels
        return np.clip([1 - labels + residuals, labels - residuals], 0, 1)

    def scores(self, theta: Floats, cone: Cone | None = None) -> Callable[[slice], Floats]:
        """Only their sums over whole sets are independent of how the columns were centred."""
        residuals = self._residuals(theta, cone)
        return lambda rows: residuals[rows, None] * self._Z[rows]

    def null_value(self) -> float:
        return self._objective.at(self.start()).value

    @cached_property
    def _Z(self) -> Floats:
        return self.basis.design.block(slice(None))

    @cached_property
    def _objective(self) -> ConditionalObjective:
        return self._objective_of(slice(None))

    def _objective_of(self, rows: Bools | slice) -> ConditionalObjective:
        sample = self.sample
        sets, copies = sample.units
        offset = np.zeros(sample.n_rows) if sample.offset is None else sample.offset
        counts = np.round(sample.weights / copies[sets])
        is_case = sample.labels[rows] == 1
        return ConditionalObjective(
            self._Z[rows], offset[rows], is_case, counts[rows], sets[rows], copies
        )

    def _residuals(self, theta: Floats, cone: Cone | None) -> Floats:
        residuals = np.zeros(self.sample.n_rows)
        rows = self._undecided(cone) if cone else slice(None)
        residuals[rows] = self.objective(cone).residuals(theta)
        return residuals

    def _undecided(self, cone: Cone) -> Bools:
        """The rows that stay level with one of the other outcome in their set, as θ runs off."""
        cases, controls = np.divmod(pairs := self._closest_pairs(cone.direction), len(self._Z))
        tied = self._differences(pairs) @ cone.direction <= TIE
        return np.isin(np.arange(len(self._Z)), [cases[tied], controls[tied]])

    def _closest_pairs(self, theta: Floats) -> Ints:
        """Each case with its set's highest control, and each control with its lowest case.

        If these are in the right order, all pairs are. A pair is numbered case · rows + control.
        """
        labels, sets = self.sample.labels, self.sample.units.of_rows
        sides, rows = 2 * sets + labels, np.arange(len(labels))
        order = np.lexsort(((2 * labels - 1) * (self._Z @ theta), sides))
        rivals = order[np.diff(sides[order], prepend=-1) > 0][sides ^ 1]
        return np.where(labels, rows * len(rows) + rivals, rivals * len(rows) + rows)

    def _differences(self, pairs: Ints) -> Floats:
        cases, controls = np.divmod(pairs, len(self._Z))
        return self._Z[cases] - self._Z[controls]
