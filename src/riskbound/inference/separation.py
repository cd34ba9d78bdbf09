"""Separation, as the user is told of it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from riskbound.inference.study import coefficient_name
from riskbound.runtime.arrays import Floats

MOST_NAMED = 6


class SeparationWarning(ConvergenceWarning):
    """Some coefficients have no finite maximum-likelihood estimate."""


class Separation(dict[str, float]):
    """The limit of each coefficient that has no finite estimate, by name. Empty if there is none.

    A limit is inf, −inf, or NaN if the data does not even determine the sign.
    """

    def __init__(self, limits: Mapping[str, float], complete: bool = False) -> None:
        super().__init__(limits)
        self.complete = complete  # Whether every row is predicted perfectly.

    def __repr__(self) -> str:
        return describe(self, len(self), self.complete) if self else "No separation."


def describe(limits: Mapping[str, float], count: int, complete: bool) -> str:
    """One sentence on `count` coefficients, of which `limits` holds the first few."""
    more = f" and {count - MOST_NAMED:,} more" if count > MOST_NAMED else ""
    return (
        f"{'Complete' if complete else 'Quasi-complete'} separation: the maximum-likelihood "
        f"estimate is infinite for {named_limits(limits)}{more}."
    )


def growth(drift: Floats, classes: Sequence[Any], names: Sequence[str], slopes: slice) -> str:
    """A clause on the slopes that move most along `drift`, of shape (classes − 1, names)."""
    drift, names = drift[:, slopes], names[slopes]
    order = np.argsort(-np.abs(drift), axis=None)[:MOST_NAMED]
    leaders = {
        coefficient_name(classes, int(k), names[j]): np.copysign(np.inf, drift[k, j])
        for k, j in zip(*np.unravel_index(order, drift.shape), strict=True)
        if abs(drift[k, j]) > 0.1 * abs(drift.flat[order[0]])
    }
    return f"the coefficients grow without limit, led by {named_limits(leaders)}."


def named_limits(limits: Mapping[str, float]) -> str:
    signs = {math.inf: "+∞", -math.inf: "-∞"}
    first = list(limits.items())[:MOST_NAMED]
    return ", ".join(f"{name} ({signs.get(limit, 'either sign')})" for name, limit in first)
