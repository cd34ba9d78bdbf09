"""Ridge regression on wide sparse rows, by coordinate descent on its dual (Hsieh and others, 2008).

Each row's multiplier tends to its residual, and the slopes are Σ weight · multiplier · x / ridge.
The rate does not depend on the largest eigenvalues, which are what slows conjugate gradients on
text. The intercept is the multiplier of the constraint that the weighted residuals add up to 0.
"""

import numpy as np

from riskbound.design.row_loops import dual_sweep, row_squares, shuffled
from riskbound.design.sparse import compressed_rows
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.progress import closeness, report_progress
from riskbound.runtime.threads import spans, stop_if_cancelled
from riskbound.solvers.forecast import Forecast

INTERCEPT_SHARE = 0.03  # The constraint acts as one more column, with this share of the curvature.
# The sweep is the squared hinge's. With targets raised this far, no multiplier falls to 0.
RAISED = 2.0**8
ROWS_PER_CALL = 2**16  # A call cannot be interrupted.


def dual_slopes(
    X: Matrix, target: Floats, costs: Floats, intercept: bool, goal: float, budget: float
) -> Floats | None:
    """Nearly minimise Σ cost · (target − x·w − b)² + ‖w‖², for a centred target of size about 1.

    `goal` is for the duality gap as the sweeps see it, over Σ cost · target². The result is None
    once it seems that this is more than `budget` sweeps away.
    """
    rows, (n_rows, width) = compressed_rows(X), X.shape
    norms, allowed = row_squares(rows, 0, n_rows), goal * float(costs @ target**2) + 1e-300
    coupling = INTERCEPT_SHARE * float(np.median(norms) + 1 / costs.mean()) * intercept
    terms = np.ones(n_rows), costs, target + RAISED, 1 / (costs * (norms + coupling) + 1)
    limits, forecast = (np.inf, 1.0, coupling), Forecast(budget)
    alpha, margins = np.full(n_rows, RAISED), np.empty(n_rows)
    slopes, bias = np.zeros(width), 0.0
    while True:
        order = shuffled(np.arange(n_rows), int(forecast.passes))
        for part in spans(n_rows, ROWS_PER_CALL):
            stop_if_cancelled()
            bias, _ = dual_sweep(rows, terms, limits, order[part], alpha, margins, slopes, bias)
        bias += coupling * float(costs @ (alpha - RAISED))
        excess = float(costs @ (margins - 1 + alpha) ** 2) / allowed
        if excess <= 1:
            return slopes
        if forecast.is_too_slow(1.0, excess):
            return None
        report_progress(closeness(excess * goal, goal))
