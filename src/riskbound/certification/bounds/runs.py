"""How many neighbouring rows of a series tell as much as one independent row."""

import numpy as np

from riskbound.runtime.arrays import Bools

_SIGNIFICANT = 3.0  # Standard errors. Independent errors keep their exact bound.


def run_length(wrong: Bools) -> float:
    """The integrated autocorrelation time, by Geyer's initial positive sequence (1992)."""
    centred, n_rows = wrong - wrong.mean(), len(wrong)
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
