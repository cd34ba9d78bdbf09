"""The standardised coordinates Z = [1, (X − centre) / scale], wherever the rows of X are kept.

Solvers work with coefficients θ on Z, which is well conditioned whatever the units of X are.
Both θ and the user's coefficients have shape (scores, columns), with the intercept first.
"""

import warnings
from typing import Any

import numpy as np

from riskbound.design.bulk import WILD
from riskbound.design.storage import Moments
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError

WILDEST = (
    1e50  # Spreads from a column's bulk. Beyond it, a row's gradient underflows before it fades.
)


class Coordinates:
    def __init__(self, shape: tuple[Any, ...], moments: Moments, *, intercept: bool) -> None:
        mean, variance, reach = moments
        self.intercept = intercept
        self.n_rows, self.n_features = shape
        self.n_columns = self.n_features + intercept
        self.slopes = slice(int(intercept), None)

        if not intercept:
            mean, variance, reach = 0 * mean, variance + mean**2, reach + np.abs(mean)
        _warn_of_underflow(variance, reach)
        self.centre, self.reach = mean, reach
        self.scale = np.sqrt(np.where(variance > 0, variance, 1.0))
        self._factor = (variance > 0) / self.scale  # A constant column is exactly 0 in Z.
        # The columns with a value so far out that its row can drown the others in a sum.
        self.wild = reach * self._factor > WILD
        self.is_wild = bool(self.wild.any())
        if self.is_wild:
            _require_tamer(reach * self._factor)

    def to_coef(self, theta: Floats) -> Floats:
        """The coefficients on [1, X] that give the same scores as θ does on Z."""
        coef = theta.copy()
        coef[:, self.slopes] /= self.scale
        if self.intercept:
            coef[:, 0] -= coef[:, 1:] @ self.centre
        return coef

    def to_theta(self, coef: Floats) -> Floats:
        theta = coef.astype(np.float64)
        if self.intercept:
            theta[:, 0] += coef[:, 1:] @ self.centre
        theta[:, self.slopes] *= self.scale
        return theta


def _warn_of_underflow(variance: Floats, reach: Floats) -> None:
    for column in np.flatnonzero((variance == 0) & (reach > 0) & (reach < 1e-150))[:1]:
        warnings.warn(
            f"Column {column} of X is too small to square in float64, and is taken as constant. "
            "Rescale it.",
            RuntimeWarning,
            stacklevel=2,
        )


def _require_tamer(reaches: Floats) -> None:
    for column in np.flatnonzero(reaches > WILDEST)[:1]:
        raise InputError(
            f"Column {column} of X has a value over {WILDEST:.0e} times the spread of its others. "
            "Remove any code for a missing value, or take a logarithm."
        )
