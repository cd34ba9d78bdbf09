"""Recognise rows that were made from other rows: jittered, or interpolated as SMOTE does.

Which rows are the originals cannot be told for certain, so such a table gets no bound.
"""

import numpy as np
from scipy import sparse

from riskbound.runtime.arrays import Floats, Ints, Matrix

_PROBES, _NEIGHBOURS, _ON_A_LINE = 48, 64, 24
_FEWEST_ROWS, _MOST_CLASSES, _FEWEST_CLUSTERS = 60, 20, 10
_FEWEST_COLUMNS, _MOST_COLUMNS, _SAMPLED_ROWS, _FEWEST_VALUES = 3, 32, 500, 30
_FLAT = 0.1  # A third singular value below this share of the first: the rows lie near a plane.
_GAP = 1 / 3  # In three dimensions, one row in 27 has a neighbour so much nearer than the next.
_ANGLES = 0.003 * 3.0 ** np.arange(5)  # Radians. Rounded cells bend a line.
_FEWEST_STEPS = 3  # On a lattice, rows nearer than this are alike and in line by chance.


def made_from_others(values: Matrix, truth: Ints, rows: Ints) -> str | None:
    """How the rows of some class were made, if they were. `rows` are distinct, and shuffled."""
    if sparse.issparse(values) or len(rows) < _FEWEST_ROWS:
        return None
    columns, step = _measurements(values[rows[:_SAMPLED_ROWS]])
    if len(columns) < _FEWEST_COLUMNS:
        return None
    points, truth, in_line = _standardised(values, rows, columns), truth[rows], []
    for label in np.flatnonzero(np.bincount(truth) >= _FEWEST_ROWS)[:_MOST_CLASSES]:
        own = points[truth == label]
        spreads = np.linalg.svdvals((head := own[:_SAMPLED_ROWS].clip(-2, 2)) - head.mean(axis=0))
        if spreads[_FEWEST_COLUMNS - 1] <= _FLAT * spreads[0]:
            continue
        offsets = _to_neighbours(own)
        lengths = np.linalg.norm(offsets, axis=2)
        # Within a cluster of copies, and not one of the class's few large clusters.
        near = lengths[:, : 1 + len(own) // _FEWEST_CLUSTERS]
        is_gap = (near[:, :-1] < _GAP * near[:, 1:]) & (near[:, 1:] > _FEWEST_STEPS * step)
        if is_gap.any(axis=1).mean() > 2 / 3:
            return "nearly equal to another, as when copies are given a little noise"
        in_line.append(_shares_in_line(offsets[:, :_ON_A_LINE], _FEWEST_STEPS * step))
    # By chance, a row is near a line more often than on one. And where columns are computed from
    # each other, rows are in line in every class, but SMOTE leaves the largest class alone.
    for shares in in_line:
        clean = np.min(in_line, axis=0)[:-1]
        if (shares[:-1] > np.maximum(1 / 4 + 2 * clean, shares[1:] / 2)).any():
            return "on a straight line between two others, as when SMOTE makes them"
    return None


def _measurements(sample: Matrix) -> tuple[Ints, float]:
    """The columns that have many values, and the coarsest step among them, in standard units."""
    ordered = np.sort(sample.astype(np.float64), axis=0)
    steps = np.diff(ordered, axis=0)
    low, _, high = _deciles(ordered)
    is_fine = (np.sum(steps > 0, axis=0) >= _FEWEST_VALUES) & (high > low)
    columns = np.flatnonzero(is_fine)[:_MOST_COLUMNS]
    least = steps[:, columns].min(axis=0, where=steps[:, columns] > 0, initial=np.inf)
    return columns, float((least / (high - low)[columns]).max(initial=0))


def _deciles(ordered: Floats) -> Floats:
    """The first, the fifth and the ninth of each column. Gaps sort last."""
    places = np.outer([0.1, 0.5, 0.9], np.sum(~np.isnan(ordered), axis=0)).astype(int)
    return np.take_along_axis(ordered, places, axis=0)


def _standardised(values: Matrix, rows: Ints, columns: Ints) -> Floats:
    points = values[np.ix_(rows, columns)].astype(np.float64)
    low, middle, high = _deciles(np.sort(points[:_SAMPLED_ROWS], axis=0))
    return np.nan_to_num((points - middle) / (high - low), copy=False).clip(-1e4, 1e4)


def _to_neighbours(points: Floats) -> Floats:
    """From each of the first points to its neighbours, nearest first."""
    halves, count, found = np.square(points).sum(axis=1) / 2, min(_NEIGHBOURS, len(points) - 1), []
    for probe in points[:_PROBES]:
        offsets = points[np.argpartition(halves - points @ probe, count)[: count + 1]] - probe
        found.append(offsets[np.argsort(np.square(offsets).sum(axis=1))[1:]])
    return np.array(found)


def _shares_in_line(offsets: Floats, shortest: float) -> Floats:
    """For each angle, the share of the rows that have two neighbours so nearly opposite."""
    lengths = np.linalg.norm(offsets, axis=2, keepdims=True)
    is_oblique = np.count_nonzero(offsets, axis=2, keepdims=True) >= _FEWEST_COLUMNS
    directions = offsets / np.where(is_oblique & (lengths > shortest), lengths, np.inf)
    cosines = (directions @ directions.transpose(0, 2, 1)).min(axis=(1, 2))
    return np.mean(cosines[:, None] < -np.cos(_ANGLES), axis=0)
