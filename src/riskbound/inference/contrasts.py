"""The log odds ratio between two settings of a model's columns, which is linear in θ."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from riskbound.inference.cone import moves_along
from riskbound.inference.estimate import Estimate
from riskbound.inference.prediction import Predictor
from riskbound.inference.profile import Profile
from riskbound.runtime.arrays import Floats

# Computes from the fit's rows, unless what is named is known already.
Once = Callable[[str, Callable[[Estimate], Any]], Any]


class Difference(NamedTuple):
    name: str
    held: str  # The values of the columns that do not cancel.
    row: Floats  # Of X, without the intercept's column.
    offset: float
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


class Contrast:
    """Results have an entry for each set of slopes: one, or one for each class but the first."""

    def __init__(self, difference: Difference, predictor: Predictor, once: Once) -> None:
        self._difference, self._predictor, self._once = difference, predictor, once
        self.normals = predictor.normals(difference.row)
        # It can be estimated, even if some of its coefficients cannot, if it respects the aliases.
        self.is_estimable = not predictor.breaks_aliases(difference.row[None], constant=0.0)[0]
        self._infinite = np.zeros(len(self.normals), bool)
        if self.is_estimable and predictor.drift.any():
            self._infinite = moves_along(separation_span(once), self.normals)

    def wald(self, quantile: float) -> Floats:
        """Rows of the estimate, its standard error, its lower and upper end, and the p-value."""
        value = self.normals @ self._predictor.theta.ravel() + self._difference.offset
        se = self._predictor.errors(self.normals)
        with np.errstate(invalid="ignore", divide="ignore"):
            p = np.where(se > 0, chdtrc(1, (value / se) ** 2), np.nan)
        found = np.array([value, se, value - quantile * se, value + quantile * se, p])
        for k in np.flatnonzero(self._infinite).tolist():
            found[:, k] = self._limit(k), np.inf, -np.inf, np.inf, np.nan
        return found if self.is_estimable else np.full_like(found, np.nan)

    def profile(self, quantile: float) -> Floats:
        """As `wald`, with profile intervals and likelihood-ratio tests."""
        found, shift = self.wald(quantile), self._difference.offset

        def compute(estimate: Estimate) -> Floats:
            parts = []
            for normal, value in zip(self.normals, found[0], strict=True):
                length = np.linalg.norm(normal)
                profile = Profile(estimate, normal[:, None] / length)
                ends = [
                    shift + length * profile.end(side, quantile)
                    if side * value < np.inf
                    else side * np.inf
                    for side in (-1, 1)
                ]
                rise = profile.least_value(np.array([-shift / length])) - estimate.optima[0].value
                parts.append([*ends, chdtrc(1, np.maximum(2 * rise, 0))])
            return np.transpose(parts)

        if self.is_estimable and self.normals.any():
            what = f"profile interval of {self._difference.name} at z = {quantile:.9g}"
            found[2:] = self._once(what, compute)
        return found

    def _limit(self, k: int) -> float:
        """A cone with one direction needs no rows to say where the estimate goes."""
        if separation_span(self._once).shape[1] == 1:
            return float(np.copysign(np.inf, self.normals[k] @ self._predictor.drift.ravel()))
        return self._once(
            f"infinite estimate of {self._difference.name} in class {k + 1}",
            lambda estimate: float(estimate.cone.limit(self.normals[k]) if estimate.cone else 0),
        )


def separation_span(once: Once) -> Floats:
    return once("directions of separation", lambda fit: fit.cone.span if fit.cone else None)
