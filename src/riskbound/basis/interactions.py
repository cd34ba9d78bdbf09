"""The additive basis, with products for the few pairs of columns that act together."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from riskbound.basis.curves import Curves
from riskbound.basis.spline import KNOTS, SAMPLED_ROWS, SplineBasis, spline_names, variances
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense
from riskbound.runtime.sklearn_compat import Interval

_FACTOR_KNOTS = 5
_MOST_COLUMNS = 80  # Pairs are sought among those that the additive model leans on most.
_WEIGHED_ROWS = 5000
_MOST_CLASSES = 6  # The residuals of those that it fits worst are searched.
_SIZE = 1.5  # Of a factor.
_VARIANCE = 0.1  # Of a weight before the rows are seen, which is the pilot's C.


class InteractionBasis(SplineBasis):
    """A `SplineBasis` of degree 1, and a coarse surface for each of a few pairs of columns.

    `fit` needs the classes. It fits an additive logistic regression, and keeps the pairs whose
    products best explain its residuals, by a score test with a penalty for their number.

    Parameters
    ----------
    n_pairs : int, default=5
        The most pairs. One that explains no more than chance would is left out.
    n_knots : int, default=20
    n_jobs : int, optional
        As in `SplineBasis`.

    Attributes
    ----------
    pairs_ : array of shape (pairs, 2)
        The columns' positions, with the strongest pair first.
    knots_, n_features_out_, n_features_in_, feature_names_in_
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KNOTS,
        "n_pairs": [Interval(Integral, 0, None, closed="left")],
    }
    _takes_classes, degree = True, 1

    def __init__(self, n_pairs: int = 5, *, n_knots: int = 20, n_jobs: int | None = None) -> None:
        self.n_pairs = n_pairs
        self.n_knots = n_knots
        self.n_jobs = n_jobs

    def _choose_for(self, X: Matrix, y: Ints) -> None:
        rows = np.random.default_rng(0).permutation(len(y))[:SAMPLED_ROWS]
        X, y = X[rows], y[rows]
        self._choose(X)
        self.pairs_, self._factors = np.empty((0, 2), np.intp), []
        if y.min() == y.max():
            return
        additive = self._expand(X).astype(np.float32)
        pilot = LogisticRegression(C=_VARIANCE, tol=0.03).fit(additive, y)
        uses = np.bincount(
            self._sources, variances(additive[:_WEIGHED_ROWS]) * np.square(pilot.coef_).sum(axis=0)
        )
        columns = np.argsort(-uses, kind="stable")[: min(_MOST_COLUMNS, np.count_nonzero(uses))]
        if len(columns) < 2:
            return
        values, bent = dense(X[:, columns]).T.astype(np.float64), self.knots_
        factors = [_factor(j, x, j in bent) for j, x in zip(columns.tolist(), values, strict=True)]
        blocks = [each(x) for each, x in zip(factors, values, strict=True)]
        gains = _gains(blocks, y[:, None] == pilot.classes_, pilot.predict_proba(additive))
        best = np.argsort(-gains.ravel(), kind="stable")[: min(self.n_pairs, (gains > 0).sum())]
        self.pairs_ = columns[np.transpose(np.unravel_index(best, gains.shape))]
        self._factors = [each for each in factors if each.column in self.pairs_]
        self.n_features_out_ += sum(a.width * b.width for a, b in self._paired())

    def _paired(self) -> list[tuple[Curves, Curves]]:
        factors = {each.column: each for each in self._factors}
        return [(factors[a], factors[b]) for a, b in self.pairs_.tolist()]

    def _joint(self, X: Matrix) -> list[Floats]:
        columns = dense(X[:, [each.column for each in self._factors]]).T
        at = {each.column: each(x) for each, x in zip(self._factors, columns, strict=True)}
        products = (at[a][:, :, None] * at[b][:, None, :] for a, b in self.pairs_.tolist())
        return [each.reshape(X.shape[0], -1) for each in products]

    def _names(self, inputs: np.ndarray) -> list[str]:
        return super()._names(inputs) + [
            f"{first} × {second}"
            for a, b in self._paired()
            for first in spline_names(a, inputs)
            for second in spline_names(b, inputs)
        ]


def _factor(column: int, x: Floats, may_bend: bool) -> Curves:
    """A few slow waves, or for an indicator the line between its two values."""
    if may_bend and (curves := Curves.learn(column, x, _FACTOR_KNOTS, 1, _SIZE)):
        return curves
    ends = np.array([x.min(), x.max() if np.ptp(x) else x.min() + 1])
    return Curves(column, ends, (_SIZE * (ends - x.mean()) / np.ptp(ends))[:, None])


def _gains(blocks: list[Floats], truth: np.ndarray, chances: Floats) -> Floats:
    """Twice the log evidence for each pair's products, as if they were orthogonal.

    A product whose weight has the prior variance v, the gradient g and the curvature h brings
    g² / (h + 1/v) − ln(1 + vh). For all products at once, g and h are two Gram matrices.
    """
    factors, residuals = np.hstack(blocks).astype(np.float32), truth - chances
    squares, gains = np.square(factors), 0.0
    worst = np.argsort(-np.square(residuals).sum(axis=0), kind="stable")
    for k in worst[: min(_MOST_CLASSES, len(worst) - 1)]:
        residual, p = residuals[:, [k]].astype(np.float32), chances[:, [k]].astype(np.float32)
        g, h = factors.T @ (factors * residual), squares.T @ (squares * (p * (1 - p)))
        gains += g**2 / (h + 1 / _VARIANCE) - np.log1p(_VARIANCE * h)
    starts = np.cumsum([0, *(each.shape[1] for each in blocks[:-1])])
    return np.triu(np.add.reduceat(np.add.reduceat(gains, starts, axis=0), starts, axis=1), 1)
