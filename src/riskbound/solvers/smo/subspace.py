"""Leaps: minimising over the span of the latest moves, as sequential subspace methods do.

Steps in a few variables zigzag down a narrow valley, and their net moves point along it. What each
move did to the pulls is known, so the best combination of them costs next to no kernel values.
"""

from collections.abc import Callable

import numpy as np

from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.solvers.smo.working_set import Variables

DEPTH = 8  # Earlier points that are remembered.
FLATTEST = 1e-3  # Of the greatest curvature. Flatter combinations would magnify rounding.
FEWEST_SHARERS = 32  # Of what the box takes from the sum.
BACK_OFF, RECOVERY = 1.5, 1.2  # A failure lengthens the wait for a leap, and a success shortens it.


class Leaps:
    """Improves `variables` in place. `product(sources, weights)` is K[:, sources] · weights.

    The box spoils a leap in steep directions, which the next steps soon mend. So a `bold` leap is
    taken even if it loses ground, and is taken back if that is not regained by the next `review`.
    """

    def __init__(
        self,
        variables: Variables,
        product: Callable[[Ints, Floats], Floats],
        *,
        fixed_sum: bool = True,
        bold: bool = False,
    ) -> None:
        self._variables, self._product = variables, product
        self._fixed_sum, self._bold = fixed_sum, bold
        self._past = np.empty((2, DEPTH, len(variables.beta)))  # β and the pulls, in a ring.
        self._count = 0
        self._on_trial: Floats | None = None  # β and the pulls before a bold leap.
        self.patience = 1.0  # How many times the usual number of steps should come before a leap.

    def take(self) -> None:
        """Leap, if an earlier point tells the way. Only variables that have moved since move."""
        beta, pull, lower, upper = self._variables
        free = (beta > lower) & (beta < upper)
        if self._count and free.any() and (leap := self._best(free)):
            new, push, gain = leap
            if self._bold:
                self._on_trial = np.array([beta, pull])
            if self._bold or self._judged(gain):
                beta[:], pull[:] = new, pull - push
        self._past[:, self._count % DEPTH] = beta, pull
        self._count += 1

    def review(self) -> bool:
        """Whether the last bold leap stands. If not, the variables are put back."""
        before, self._on_trial = self._on_trial, None
        beta, pull, *_ = self._variables
        if before is None or self._judged((beta - before[0]) @ (pull + before[1])):
            return True
        beta[:], pull[:] = self._past[:, (self._count - 1) % DEPTH] = before
        return False

    def _judged(self, gain: float) -> bool:
        self.patience = max(1.0, self.patience / RECOVERY) if gain > 0 else self.patience * BACK_OFF
        return gain > 0

    def _best(self, free: Bools) -> tuple[Floats, Floats, float] | None:
        """The new β, the fall in the pulls, and the fall in the objective."""
        beta, pull, lower, upper = self._variables
        betas, pulls = self._past[:, : self._count]
        moves, pushes = beta - betas, pulls - pull
        slope = (pull - self._fixed_sum * pull[free].mean()) * free
        bends = moves @ pushes.T
        if not np.isfinite(bends).all():
            return None
        curvatures, axes = np.linalg.eigh(bends + bends.T)
        curved = curvatures > FLATTEST * np.abs(curvatures).max()
        shares = axes[:, curved] @ (2 * (moves @ slope) @ axes[:, curved] / curvatures[curved])

        aim = beta + shares @ moves
        new = np.where(free, np.clip(aim, lower, upper), beta)
        if self._fixed_sum and not _restore_sum(new, self._variables, (new != aim) & free):
            return None
        strays = np.flatnonzero(new != aim)
        push = shares @ pushes + self._product(strays, (new - aim)[strays])
        return new, push, float((new - beta) @ (slope - push / 2))


def _restore_sum(new: Floats, variables: Variables, clipped: Bools) -> bool:
    """Give `new` the sum of β, by moving the variables with most room. False if they lack it."""
    beta, _, lower, upper = variables
    excess = (new - beta).sum()
    room = np.minimum(new - lower if excess > 0 else upper - new, np.abs(new).max()) * (new != beta)
    count = min(len(new), max(FEWEST_SHARERS, int(clipped.sum())))
    sharers = np.argpartition(room, -count)[-count:]
    if not room[sharers].sum() > 2 * abs(excess):
        return False
    new[sharers] -= excess * room[sharers] / room[sharers].sum()
    return True
