"""Recognise rows that were made from other rows: jittered, or interpolated as SMOTE does.

Which rows are the originals cannot be told for certain, so such a table gets no bound.
"""

import numpy as np
from scipy import sparse

from riskbound.runtime.arrays import Floats, Ints, Matrix

_PROBES, _NEIGHBOURS = 48, 24
_FEWEST_ROWS, _MOST_CLASSES = 60, 20
_FEWEST_COLUMNS, _MOST_COLUMNS, _SAMPLED_ROWS = 3, 32, 500
_FLAT = 0.1  # A third singular value below this share of the first: the rows lie near a plane.
_GAP = 0.2  # In three dimensions, one row in 125 has a neighbour so much nearer than the next.
_STRAIGHT = 3e-3  # Radians. It allows for cells rounded to three decimals.


def made_from_others(values: Matrix, truth: Ints, rows: Ints) -> str | None:
    """How the rows of some class were made, if they were. `rows` are distinct, and shuffled."""
    if sparse.issparse(values):
        return None
    counts = np.bincount(truth[rows])
    for label in np.flatnonzero(counts >= _FEWEST_ROWS)[:_MOST_CLASSES]:
        points = _measurements(values, rows[truth[rows] == label])
        if points is None:
            continue
        offsets = _to_neighbours(points)
        lengths = np.linalg.norm(offsets, axis=2)
        if np.mean((lengths[:, :-1] < _GAP * lengths[:, 1:]).any(axis=1)) > 1 / 2:
            return "nearly equal to another, as when copies are given a little noise"
        directions = offsets / np.maximum(lengths, 1e-300)[:, :, None]
        cosines = (directions @ directions.transpose(0, 2, 1)).min(axis=(1, 2))
        # By chance, a row is near a line far more often than on one.
        on_line, near_line = (np.mean(cosines < -np.cos(k * _STRAIGHT)) for k in (1, 10))
        if on_line > max(1 / 10, near_line / 2):
            return "on a straight line between two others, as when SMOTE makes them"
    return None


def _measurements(values: Matrix, rows: Ints) -> Floats | None:
    """The continuous columns, standardised. On a lattice or a plane, such patterns mean nothing."""
    sample = np.sort(values[rows[:_SAMPLED_ROWS]], axis=0)
    is_continuous = (sample[1:] > sample[:-1]).mean(axis=0) > 1 / 2
    columns = np.flatnonzero(is_continuous & (sample % 1 != 0).any(axis=0))[:_MOST_COLUMNS]
    if len(columns) < _FEWEST_COLUMNS:
        return None
    points = values[np.ix_(rows, columns)].astype(np.float64)
    places = np.outer([0.1, 0.5, 0.9], np.isfinite(sample[:, columns]).sum(axis=0)).astype(int)
    low, middle, high = sample[places, columns].astype(np.float64)  # Gaps sort last.
    points = np.nan_to_num((points - middle) / (high - low)).clip(-1e4, 1e4)
    spreads = np.linalg.svdvals(points[:_SAMPLED_ROWS].clip(-2, 2))
    return points if spreads[_FEWEST_COLUMNS - 1] > _FLAT * spreads[0] else None


def _to_neighbours(points: Floats) -> Floats:
    """From each of the first points to its neighbours, nearest first."""
    halves, found = np.square(points).sum(axis=1) / 2, []
    for probe in points[:_PROBES]:
        offsets = points[np.argpartition(halves - points @ probe, _NEIGHBOURS)[: _NEIGHBOURS + 1]]
        offsets -= probe
        found.append(offsets[np.argsort(np.square(offsets).sum(axis=1))[1:]])
    return np.array(found)
