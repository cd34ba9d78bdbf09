"""The counts that a bound rests on, and how far runs of errors reduce them."""

from typing import NamedTuple

import numpy as np

from riskbound.runtime.arrays import Bools, Floats, Ints

_SIGNIFICANT = 3.0  # Standard errors. Independent errors keep their exact bound.


class Count(NamedTuple):
    """A test's errors and rows in each class."""

    errors: Ints
    rows: Ints
    run_length: float = 1.0  # So many rows of a series tell as much as one independent row.

    @classmethod
    def of(cls, wrong: Bools, truth: Ints, n_classes: int, is_series: bool = False) -> "Count":
        errors, rows = (np.bincount(each, minlength=n_classes) for each in (truth[wrong], truth))
        return cls(errors, rows, run_length(wrong) if is_series else 1.0)

    @property
    def effective(self) -> tuple[Ints, Ints]:
        rows = np.ceil(self.rows / self.run_length).astype(np.int64)
        return np.ceil(self.errors / self.run_length).astype(np.int64), rows


def run_length(losses: Bools | Floats) -> float:
    """The integrated autocorrelation time, by Geyer's initial positive sequence (1992)."""
    centred, n_rows = losses - losses.mean(), len(losses)
    if not centred.any():
        return 1.0
    power = np.abs(np.fft.rfft(centred, 2 * n_rows)) ** 2
    correlations = np.fft.irfft(power)[:n_rows] / (centred @ centred)
    if correlations[1] < _SIGNIFICANT / n_rows**0.5:
        return 1.0
    pairs = correlations[: n_rows // 2 * 2].reshape(-1, 2).sum(axis=1)
    length = 2 * pairs[np.minimum.accumulate(pairs) > 0].sum() - 1
    # Subtracting the series' own mean hides part of each correlation, and the more the fewer runs.
    return float(max(1.0, length / max(1 - 4 * length / n_rows, 0.25)))
