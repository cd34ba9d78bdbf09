"""The primal active-set method (Osborne, Presnell and Turlach, 2000) for the lasso problem

    minimise over |d| ≤ radius   gᵀd + ½‖Rd‖² + Σ l1 · |start + d|.

Coordinate descent is quicker, but stops short where R is ill conditioned. This takes a finite
number of steps whatever R is, and never squares it.
"""

from functools import partial

import numpy as np
from scipy.linalg import qr, qr_delete, qr_insert, solve_triangular

from riskbound.runtime.arrays import Floats
from riskbound.runtime.threads import stop_if_cancelled

TRACE = 1e-15  # Of each column's length: a ridge that makes dependent columns solvable.
SLACK = 1e-11  # A zero stays if its slope exceeds its l1 by no more than this share.
STEPS_PER_COLUMN = 4

_solve = partial(solve_triangular, check_finite=False)


def lasso_step(
    root: Floats, gradient: Floats, l1: Floats, start: Floats, radius: Floats
) -> tuple[Floats, bool]:
    """The minimiser d, and whether it is also the minimiser with no limit on the radius."""
    lengths = np.maximum(np.linalg.norm(root, axis=0), 1e-100)
    columns = np.r_[root / lengths, TRACE * np.eye(len(start))]
    step, signs = np.zeros(len(start)), np.sign(start) * (l1 > 0)
    image = np.zeros(len(columns))  # Rd. As a product it would lose its digits to cancellation.
    free = np.flatnonzero((start != 0) | (l1 == 0)).tolist()
    Q, R = qr(columns[:, free], check_finite=False)
    barred = np.zeros(len(start), bool)  # From entering again, until some step has been taken.
    for _ in range(STEPS_PER_COLUMN * len(start) + 10):
        stop_if_cancelled()
        if size := len(free):
            slope = (gradient + signs * l1)[free] / lengths[free]
            turn = -_solve(R[:size], slope, "T") - image @ Q[:, :size]
            move = _solve(R[:size], turn) / lengths[free]
            ends = np.where(signs[free] * move < 0, -start[free], np.copysign(radius[free], move))
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                room = np.where(move != 0, (ends - step[free]) / move, np.inf)
            length = np.clip(room[blocker := int(room.argmin())], 0, 1)
            step[free] += length * move
            image += length * (Q[:, :size] @ turn)
            if length < 1:
                barred &= length == 0
                barred[free[blocker]] = length == 0
                step[free.pop(blocker)] = ends[blocker]
                Q, R = qr_delete(Q, R, blocker, 1, "col", overwrite_qr=True, check_finite=False)
                continue
        neg_gradient = -gradient / lengths - image @ columns
        excess = (np.abs(neg_gradient) - (1 + SLACK) * l1 / lengths) * (
            (start + step == 0) & ~barred
        )
        excess[free] = 0.0
        if excess[entering := int(excess.argmax())] <= 0:
            return step, not np.any((np.abs(step) >= radius) & (start + step != 0))
        signs[entering], column = np.sign(neg_gradient[entering]), columns[:, entering].copy()
        Q, R = qr_insert(Q, R, column, size, "col", overwrite_qru=True, check_finite=False)
        free.append(entering)
    return step, False
