"""Priors on the slopes, in the units of X. Fitting adds −ln P(w) to the loss.

A parameter is one number or one for each feature, and holds for every class alike. Slopes have
shape (scores, features).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.jit import jit


class Penalty(ABC):
    """−ln P(w) up to a constant: a smooth part, which the methods describe, plus Σ l1 · |w|."""

    mode: Floats
    l1: Floats | None = None
    quadratic = False

    @abstractmethod
    def value(self, slopes: Floats) -> float: ...

    @abstractmethod
    def gradient(self, slopes: Floats) -> Floats: ...

    @abstractmethod
    def curvature(self, slopes: Floats) -> Floats:
        """The diagonal of the Hessian, in a shape that broadcasts to that of the slopes."""

    def add_to(self, theta: Floats, per_scale: Floats, gradient: Floats) -> float:
        """Add the gradient and return the value. The slopes are θ's last columns · `per_scale`."""
        columns = slice(theta.shape[1] - len(per_scale), None)
        slopes = theta[:, columns] * per_scale
        gradient[:, columns] += self.gradient(slopes) * per_scale
        return self.value(slopes)

    @property
    def coupling(self) -> Floats | None:
        """The Hessian off its diagonal, for the slopes of one class, if there is any."""
        return None

    @abstractmethod
    def log_normaliser(self) -> float:
        """ln P(w) + value(w) for the slopes of one class, leaving out those with a flat prior."""


class QuadraticPenalty(Penalty):
    """½ (w − mode)ᵀ precision (w − mode) + Σ l1 · |w|."""

    def __init__(self, mode: Floats, precision: Floats, l1: Floats | None = None) -> None:
        self.mode, self.precision = mode, precision
        self.l1 = l1 if l1 is not None and l1.any() else None
        self.quadratic = self.l1 is None

    def take(self, features: Ints) -> "QuadraticPenalty":
        """The penalty on some features. Its precision must be diagonal."""
        l1 = None if self.l1 is None else self.l1[features]
        return QuadraticPenalty(self.mode[features], self.precision[features], l1)

    def value(self, slopes: Floats) -> float:
        return float(np.vdot(slopes - self.mode, self.gradient(slopes))) / 2

    def gradient(self, slopes: Floats) -> Floats:
        distance = slopes - self.mode
        return distance @ self.precision if self.precision.ndim == 2 else distance * self.precision

    def add_to(self, theta: Floats, per_scale: Floats, gradient: Floats) -> float:
        if self.precision.ndim == 2:
            return super().add_to(theta, per_scale, gradient)
        return _add_ridge(theta, per_scale, self.mode, self.precision, gradient)

    def curvature(self, slopes: Floats) -> Floats:
        return np.diag(self.precision) if self.precision.ndim == 2 else self.precision

    @property
    def coupling(self) -> Floats | None:
        if self.precision.ndim == 1:
            return None
        return self.precision - np.diag(np.diag(self.precision))

    def log_normaliser(self) -> float:
        spectrum = self.precision
        if spectrum.ndim == 2:
            units = np.sqrt(np.where(np.diag(spectrum) > 0, np.diag(spectrum), 1.0))
            rank = np.linalg.matrix_rank(spectrum / np.outer(units, units), hermitian=True)
            spectrum = np.linalg.eigvalsh(spectrum)[len(spectrum) - rank :]
        return float(np.log(spectrum[spectrum > 0] / (2 * np.pi)).sum()) / 2


@jit
def _add_ridge(
    theta: Floats, per_scale: Floats, mode: Floats, precision: Floats, gradient: Floats
) -> float:
    value, first = 0.0, theta.shape[1] - len(per_scale)
    for k in range(len(theta)):
        slopes, sums = theta[k, first:], gradient[k, first:]
        for j in range(len(per_scale)):
            distance = slopes[j] * per_scale[j] - mode[j]
            value += distance * precision[j] * distance
            sums[j] += distance * precision[j] * per_scale[j]
    return value / 2


class StudentPenalty(Penalty):
    """Σ ½ (df + 1) ln(1 + (w − mode)² / (df · scale²)), which is not convex in the tails."""

    def __init__(self, mode: Floats, scale: Floats, df: Floats) -> None:
        self.mode, self.df, self._spread = mode, df, df * scale**2

    def value(self, slopes: Floats) -> float:
        return float(((self.df + 1) * np.log1p((slopes - self.mode) ** 2 / self._spread)).sum()) / 2

    def gradient(self, slopes: Floats) -> Floats:
        distance = slopes - self.mode
        return (self.df + 1) * distance / (self._spread + distance**2)

    def curvature(self, slopes: Floats) -> Floats:
        square = (slopes - self.mode) ** 2
        return (self.df + 1) * (self._spread - square) / (self._spread + square) ** 2

    def log_normaliser(self) -> float:
        gammas = gammaln((self.df + 1) / 2) - gammaln(self.df / 2)
        return float((gammas - np.log(np.pi * self._spread) / 2).sum())


class Prior(ABC):
    """A prior as a user states it, before the number of features is known."""

    @abstractmethod
    def _penalty(self, n_features: int) -> Penalty: ...

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, vars(other)[name]) for name, value in vars(self).items()
        )

    def _each(self, name: str, n_features: int, must_be: str = "finite") -> Floats:
        """The parameter `name`, checked, with one value for each feature."""
        label = f"{type(self).__name__}'s {name}"
        try:
            values = np.asarray(getattr(self, name), dtype=np.float64)
        except (TypeError, ValueError):
            raise InputError(f"{label} must be numeric, not {getattr(self, name)!r}.") from None
        if values.shape not in {(), (n_features,)}:
            raise InputError(
                f"{label} has shape {values.shape}. Give one number, or one for each of the "
                f"{n_features} slopes; the intercept has no prior."
            )
        valid = {"finite": True, "positive": values > 0, "zero or more": values >= 0}[must_be]
        if not (valid & np.isfinite(values)).all():
            raise InputError(f"{label} must be {must_be}, with no NaN or infinity.")
        return np.full(n_features, values)


def penalty_of(prior: object, n_features: int) -> Penalty:
    if not isinstance(prior, Prior):
        raise InputError(
            "prior must be a GaussianPrior, LaplacePrior, ElasticNetPrior or StudentTPrior, "
            f"not {prior!r}."
        )
    return prior._penalty(n_features)


@dataclass(frozen=True, eq=False)
class GaussianPrior(Prior):
    """w ~ N(mean, precision⁻¹). The precision may be a full matrix; 0 makes the prior flat."""

    mean: ArrayLike = 0.0
    precision: ArrayLike = 1.0

    def _penalty(self, n_features: int) -> Penalty:
        mean = self._each("mean", n_features)
        if np.shape(self.precision) != (n_features, n_features):
            return QuadraticPenalty(mean, self._each("precision", n_features, "zero or more"))
        matrix = np.asarray(self.precision, dtype=np.float64)
        slack = 1e-9 * np.abs(matrix).max()
        symmetric = np.isfinite(slack) and np.abs(matrix - matrix.T).max() <= slack
        if not symmetric or np.linalg.eigvalsh(matrix)[0] < -slack:
            raise InputError(
                "GaussianPrior's precision matrix must be finite, symmetric and positive "
                "semi-definite."
            )
        return QuadraticPenalty(mean, (matrix + matrix.T) / 2)


@dataclass(frozen=True, eq=False)
class LaplacePrior(Prior):
    """P(w) ∝ exp(−|w| / scale): the lasso, which sets slopes exactly to 0."""

    scale: ArrayLike = 1.0

    def _penalty(self, n_features: int) -> Penalty:
        zeros = np.zeros(n_features)
        return QuadraticPenalty(zeros, zeros, 1 / self._each("scale", n_features, "positive"))


@dataclass(frozen=True, eq=False)
class ElasticNetPrior(Prior):
    """P(w) ∝ exp(−l1 · |w| − l2 · w² / 2)."""

    l1: ArrayLike = 0.5
    l2: ArrayLike = 0.5

    def _penalty(self, n_features: int) -> Penalty:
        l1, l2 = (self._each(name, n_features, "zero or more") for name in ("l1", "l2"))
        return QuadraticPenalty(np.zeros(n_features), l2, l1)


@dataclass(frozen=True, eq=False)
class StudentTPrior(Prior):
    """(w − location) / scale has Student's t distribution. With df=1 it is the Cauchy prior."""

    df: ArrayLike = 1.0
    scale: ArrayLike = 2.5
    location: ArrayLike = 0.0

    def _penalty(self, n_features: int) -> Penalty:
        scale, df = (self._each(name, n_features, "positive") for name in ("scale", "df"))
        return StudentPenalty(self._each("location", n_features), scale, df)
