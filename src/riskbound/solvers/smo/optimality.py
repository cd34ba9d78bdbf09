"""The optimality conditions of a problem that has an L1 term, or a fixed L1 norm.

Both are those of a plain problem in twice the variables, the positive and the negative part of
each β. The parts exist only here: the kernel matrix and SMO's steps have one variable for each row.
"""

from typing import NamedTuple

import numpy as np

from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.solvers.smo.working_set import (
    Variables,
    extremes,
    intercept_of,
    possible_extremes,
    select_working_set,
    signed_parts,
    violators,
)


class Form(NamedTuple):
    """What a problem has besides its quadratic and its box."""

    fixed_sums: int = 1  # None; that of β; or those of its positive and of its negative parts.
    epsilon: float = 0.0  # The factor of Σ|β|.

    @property
    def is_plain(self) -> bool:
        return self.fixed_sums < 2 and not self.epsilon

    def face(self, variables: Variables) -> Variables:
        """The smooth problem in which no β changes its sign, and those at 0 stay there."""
        if self.is_plain:
            return variables
        beta, neg_gradient, lower, upper = variables
        bounds = np.where(beta < 0, lower, 0.0), np.where(beta > 0, upper, 0.0)
        return Variables(beta, neg_gradient - self.epsilon * np.sign(beta), *bounds)

    def summed(self, beta: Floats) -> list[Bools]:
        """The variables of each fixed sum."""
        if self.fixed_sums == 2:
            return [beta > 0, beta < 0]
        return [np.ones(len(beta), bool)] * self.fixed_sums

    def penalty_change(self, old: Floats, new: Floats) -> float:
        return self.epsilon and self.epsilon * float((np.abs(new) - np.abs(old)).sum())


class Optimality:
    """How far some variables are from the optimum, and which of them are to blame."""

    def __init__(self, variables: Variables, form: Form) -> None:
        self._size = size = len(variables.beta)
        self._groups = [variables]  # Each has an equality constraint of its own, or none.
        if not form.is_plain:
            parts = signed_parts(*variables, form.epsilon)
            halves = (parts[:, :size], parts[:, size:]) if form.fixed_sums == 2 else (parts,)
            self._groups = [Variables(*half) for half in halves]
        self._ends: list[tuple[float, float]] = []
        self.n_free, self.violation = 0, -np.inf
        for group in self._groups:
            high, low, n_free = extremes(*group)
            if not form.fixed_sums:
                high, low = max(high, 0.0), min(low, 0.0)
            self._ends.append((high, low))
            self.n_free += n_free
            self.violation = self.violation if high - low <= self.violation else high - low

    def violators(self) -> tuple[Ints, Ints]:
        """The variables that are part of a violating pair, and all the others."""
        found = [
            violators(*group, low, high)
            for group, (high, low) in zip(self._groups, self._ends, strict=True)
        ]
        if self._is_plain:
            return found[0]
        chosen = self._marked([each[0] for each in found])
        return chosen.nonzero()[0], (~chosen).nonzero()[0]

    def possible_extremes(self, error: Floats) -> Ints:
        """The variables that might be the worst, if each gradient may be wrong by its `error`."""
        if self._is_plain:
            return possible_extremes(*self._groups[0], error)
        error = np.resize(error, len(self._groups[0].beta))
        found = [possible_extremes(*group, error) for group in self._groups]
        return self._marked(found).nonzero()[0]

    def working_set(self, last: Ints, size: int, seed: int) -> Ints:
        """The worst violators of each group, and the free variables of the `last` set."""
        if self._is_plain:
            return select_working_set(*self._groups[0], *self._ends[0], last, size, seed)
        if len(self._groups) == 1:
            last = last + self._size * (self._groups[0].beta[last] == 0)
        open_groups = [
            (*group, high, low)
            for group, (high, low) in zip(self._groups, self._ends, strict=True)
            if high > low
        ]
        share = size // len(open_groups)
        found = [select_working_set(*group, last, share, seed) for group in open_groups]
        chosen = np.concatenate(found) % self._size
        return chosen[np.sort(np.unique(chosen, return_index=True)[1])]

    def multipliers(self) -> tuple[float, float]:
        """Those of Σβ and of Σ|β|, where these are fixed."""
        levels = [intercept_of(*group) for group in self._groups]
        return (levels[0] + levels[-1]) / 2, (levels[0] - levels[-1]) / 2

    @property
    def _is_plain(self) -> bool:
        return len(self._groups) == 1 and len(self._groups[0].beta) == self._size

    def _marked(self, found: list[Ints]) -> Bools:
        marks = np.zeros(self._size, bool)
        marks[np.concatenate(found) % self._size] = True
        return marks
