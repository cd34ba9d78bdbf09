"""`Profile`: what a model remembers of its training rows in order to explain itself."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from riskbound.certification.data.rows import count_rows, take_rows
from riskbound.certification.explaining.parts import ScoreParts
from riskbound.certification.explaining.stability import Reference
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.runtime.arrays import Floats, Matrix, dense
from riskbound.runtime.catching import catching
from riskbound.runtime.nesting import is_ours, walk
from riskbound.tables.drift import unwatched
from riskbound.tables.encoding.categorical import CategoryColumn
from riskbound.tables.encoding.numeric import NumberColumn

PROFILED_ROWS = 5000
_MOST_EFFECTS = 24
_RANKED_ROWS, _RANKED_SCORES, _BACKGROUND_ROWS = 200, 10, 30
_MOST_JOINT_COLUMNS = 100  # With more, the columns are ranked by their own terms alone.
_BINS, _POINTS_A_BIN = 24, 5  # Of a number's histogram. A curve with a joint part has one a bin.
_TAIL = 0.005  # Rows this far out do not stretch the axis.


@dataclass(frozen=True)
class Profile:
    """It holds means, counts and curves, never a row.

    Attributes
    ----------
    centre, means
        As `ScoreParts.contributions` takes them.
    effects : list of dicts
        For the columns that move the scores most, in that order. Each has its "name", the mean
        "size" of its effect on the log odds, and those "effects" by point and score.
        A number has the "values" of the points,
        and the "edges" and "counts" of a histogram. The last points are "levels", which have
        their "shares" of the rows; a number's only level is that of its gaps.
    """

    centre: Floats
    means: Floats
    effects: list[dict[str, Any]]

    @classmethod
    def of(cls, estimator: Any, X: Any) -> Self | None:
        """From training rows in random order. None if other libraries' steps are in the way."""
        is_known = all(is_ours(each) or type(each) is Pipeline for each in walk(estimator))
        if not is_known or encoder_of(estimator) is None:
            return None
        parts = ScoreParts(estimator)
        with catching(), unwatched():
            Z = parts.encode(X)
            found = cls(_mean(Z), _mean(parts.terms(Z)), [])
            if parts.columns and parts.has_sum and hasattr(parts.last, "predict_proba"):
                effects = (found._effect(parts, Z, *each) for each in found._strongest(parts, Z))
                found.effects.extend(sorted(effects, key=itemgetter("size"), reverse=True))
        return found

    def _strongest(self, parts: ScoreParts, Z: Matrix) -> list[tuple[int, float]]:
        Z, n_scores = Z[:_RANKED_ROWS], parts.weights.shape[1]
        scores = range(0, n_scores, 1 + n_scores // _RANKED_SCORES)
        terms, sizes = dense(parts.terms(Z)) - self.means, np.zeros(len(parts.names))
        for score in scores:
            sizes += np.abs(terms @ parts.shares(score)).mean(axis=0) / len(scores)
        if 0 < len(parts.joint_columns) <= _MOST_JOINT_COLUMNS:
            whole = parts.joint(Z)
            for column in parts.joint_columns:
                usual = parts.with_column(Z, column, self.centre[parts.owners == column])
                sizes[column] += np.abs(whole - parts.joint(usual)).mean()
        strongest = np.argsort(-sizes, kind="stable")[:_MOST_EFFECTS].tolist()
        return [(column, float(sizes[column])) for column in strongest if sizes[column] > 0]

    def _effect(self, parts: ScoreParts, Z: Matrix, column: int, size: float) -> dict[str, Any]:
        """The partial dependence of the scores, which for a sum is the column's own term."""
        encoding, is_joint = parts.columns[column], column in parts.joint_columns
        if not isinstance(encoding, NumberColumn | CategoryColumn):
            return {"name": encoding.name, "size": size}
        own = dense(Z[:, parts.owners == column])
        if isinstance(encoding, NumberColumn):
            points, found = _numbers(encoding, own, 1 if is_joint else _POINTS_A_BIN)
        else:
            points, found = _levels(encoding, own)
        rows = parts.with_column(Z[np.zeros(len(points), np.intp)], column, points)
        terms = np.flatnonzero(parts.sources == column)
        effects = (dense(parts.terms(rows)[:, terms]) - self.means[terms]) @ parts.weights[terms]
        if is_joint:
            count = min(_BACKGROUND_ROWS, Z.shape[0])
            rows = Z[np.tile(np.arange(count), len(points))]
            joint = parts.joint(parts.with_column(rows, column, points.repeat(count, axis=0)))
            effects += (joint - parts.joint(rows)).reshape(len(points), count, -1).mean(axis=1)
            effects -= _average(found, effects)
            size = float(_average(found, np.abs(effects)).mean())
        return found | {"name": encoding.name, "size": size, "effects": effects.astype(np.float32)}


def summaries(estimator: Any, X: Any, X_tested: Any) -> tuple[Profile | None, Reference | None]:
    """What a model keeps of some training rows, in random order, and of its scores on others."""
    profile, n_tested = Profile.of(estimator, X), count_rows(X_tested)
    strongest = [each["name"] for each in profile.effects] if profile else []
    scored = take_rows(X_tested, np.random.default_rng(0).permutation(n_tested)[:PROFILED_ROWS])
    return profile, Reference.of(estimator, X, scored, strongest)


def _average(found: dict[str, Any], effects: Floats) -> Floats:
    """Of each score's effects, over the training rows."""
    values, shares = found.get("values", ()), np.array(found["shares"])
    if len(values):
        middles = (found["edges"][1:] + found["edges"][:-1]) / 2
        nearest = np.abs(middles[:, None] - values).argmin(axis=1)
        shares = np.r_[np.bincount(nearest, found["counts"], len(values)), shares]
    return shares @ effects / (shares.sum() or 1.0)


def _mean(Z: Matrix) -> Floats:
    return np.asarray(Z.mean(axis=0)).ravel() if sparse.issparse(Z) else np.nanmean(Z, axis=0)


def _numbers(encoding: NumberColumn, own: Floats, density: int) -> tuple[Floats, dict[str, Any]]:
    """Points that are evenly spaced as the model sees them, so on a log scale for a heavy tail."""
    is_gap = own[:, 1] == 1 if encoding.is_marked else np.isnan(own[:, 0])
    x = encoding.warped(own[~is_gap, 0]) if encoding.is_raw else own[~is_gap, 0]
    x = x if len(x) else encoding.warped(np.array([encoding.fill]))
    low, high = np.quantile(x, [_TAIL, 1 - _TAIL])
    low, high = (low, high) if low < high else (x.min(), x.max())
    values, rows = np.unique(x, return_counts=True)
    if len(values) <= _BINS and np.median(rows) > 1:  # A bar for each value that is not rare.
        steps = values[(values >= low) & (values <= high)]
        half = 0.3 * np.diff(steps).min(initial=1.0)
        edges = np.c_[steps - half, steps + half].ravel()
    else:
        edges, steps = (np.linspace(low, high, _BINS * k + 1) for k in (1, density))
    shown = encoding.unwarped(steps)
    first = shown.round(9) if encoding.is_raw else steps  # A value on a cut must stay on it.
    points = np.c_[first, np.zeros((len(steps), own.shape[1] - 1))]
    found = {"values": shown, "edges": encoding.unwarped(edges), "levels": [], "shares": []}
    if is_gap.any():
        points = np.vstack([points, own[is_gap][0]])
        found |= {"levels": ["missing"], "shares": [float(is_gap.mean())]}
    return points, found | {"counts": np.histogram(x, edges)[0] / len(own)}


def _levels(encoding: CategoryColumn, own: Floats) -> tuple[Floats, dict[str, Any]]:
    levels = [
        *encoding.levels,
        *["(rare)"] * encoding.is_pooled,
        *["(missing)"] * encoding.has_gaps,
    ]
    points, shares = np.eye(len(levels)), own.mean(axis=0).tolist()
    if encoding.baseline is not None:
        levels, shares = [encoding.baseline, *levels], [1 - sum(shares), *shares]
        points = np.vstack([0 * points[0], points])
    return points, {"levels": levels, "shares": shares}
