"""The loss of each labelled row, for each rate that is a mean of such losses."""

import numpy as np

from riskbound.certification.evidence.marks import Marks
from riskbound.certification.wrappers.lookup import operating_point
from riskbound.runtime.arrays import Floats, Ints


def row_losses(marks: Marks, rows: Ints | None = None) -> dict[str, Floats]:
    """For "error" and each rate of the operating point, the losses of the rows that it counts.

    Each is in [0, 1], and their mean is `RATES[name].as_loss` of the rate: "recall" has 1 for each
    positive row that was missed, and 0 for each that was caught. `rows` selects and orders them.
    """
    rows = np.arange(len(marks.truth)) if rows is None else rows
    losses = {"error": marks.wrong[rows]}
    if marks.scored is not None and (point := operating_point(marks.fitted)):
        scored = marks.scored.take(rows)
        losses |= {name: scored.losses(name, point.threshold) for name in point.requirement.kind}
    return {name: each.astype(np.float64) for name, each in losses.items()}
