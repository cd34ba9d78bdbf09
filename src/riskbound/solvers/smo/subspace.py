"""Subspace acceleration: minimising over the span of the latest moves.

Steps in a few variables zigzag down a narrow valley, and their net moves point along it. What each
move did to the gradient is known, so the best combination of them costs next to no kernel values.
"""

from collections.abc import Callable

import numpy as np

from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.solvers.smo.optimality import Form
from riskbound.solvers.smo.working_set import Variables

DEPTH = 8  # Earlier points that are remembered.
FLATTEST = 1e-3  # Of the greatest curvature. Flatter combinations would magnify rounding.
FEWEST_ABSORBERS = 32  # Variables that make up for what projection takes from the sum.
BACK_OFF, RECOVERY = 1.5, 1.2  # A failure lengthens the wait for a step, and a success shortens it.


class SubspaceAcceleration:
    """Improves `variables` in place. `product(sources, weights)` is K[:, sources] · weights.

    Projection on the box spoils a step in steep directions, which SMO soon mends. So with
    `watchdog` a step is taken even if the objective rises, and the next `confirm` takes it back
    unless the objective has fallen by then (Nocedal and Wright, section 15.6).
    """

    def __init__(
        self,
        variables: Variables,
        product: Callable[[Ints, Floats], Floats],
        form: Form,
        *,
        watchdog: bool = False,
    ) -> None:
        self._variables, self._product = variables, product
        self._form, self._watchdog = form, watchdog
        self._past = np.empty((2, DEPTH, len(variables.beta)))  # β and −gradient, in a ring.
        self._count = 0
        self._checkpoint: Floats | None = None  # The same two, before an unconfirmed step.
        self.back_off = 1.0  # How many times the usual amount of SMO should come before a step.

    def step(self) -> None:
        """Only variables that have moved since an earlier call move."""
        beta, neg_gradient, *_ = self._variables
        if self._count and (found := self._minimise(self._form.face(self._variables))):
            new, gradient_change, gain = found
            if self._watchdog:
                self._checkpoint = np.array([beta, neg_gradient])
            if self._watchdog or self._accept(gain):
                beta[:], neg_gradient[:] = new, neg_gradient - gradient_change
        self._past[:, self._count % DEPTH] = beta, neg_gradient
        self._count += 1

    def confirm(self) -> bool:
        """Whether the last step stands. If not, the variables are put back."""
        before, self._checkpoint = self._checkpoint, None
        beta, neg_gradient, *_ = self._variables
        if before is None:
            return True
        gain = (beta - before[0]) @ (neg_gradient + before[1]) / 2
        if self._accept(gain - self._form.penalty_change(before[0], beta)):
            return True
        beta[:], neg_gradient[:] = self._past[:, (self._count - 1) % DEPTH] = before
        return False

    def _accept(self, gain: float) -> bool:
        self.back_off = max(1.0, self.back_off / RECOVERY) if gain > 0 else self.back_off * BACK_OFF
        return gain > 0

    def _minimise(self, face: Variables) -> tuple[Floats, Floats, float] | None:
        """The new β, the change in the gradient, and the fall in the objective."""
        beta, neg_gradient, lower, upper = face
        free = (beta > lower) & (beta < upper)
        if not free.any():
            return None
        old_betas, old_neg_gradients = self._past[:, : self._count]
        moves, changes = beta - old_betas, old_neg_gradients - self._variables.neg_gradient
        slope = neg_gradient * free
        groups = [group for each in self._form.summed(beta) if (group := each & free).any()]
        for group in groups:
            slope -= group * (slope @ group / np.count_nonzero(group))
        hessian = moves @ changes.T
        if not np.isfinite(hessian).all():
            return None
        curvatures, axes = np.linalg.eigh(hessian + hessian.T)
        curved = curvatures > FLATTEST * np.abs(curvatures).max()
        shares = axes[:, curved] @ (2 * (moves @ slope) @ axes[:, curved] / curvatures[curved])

        aim = beta + shares @ moves
        new = np.where(free, np.clip(aim, lower, upper), beta)
        if not all(_restore_sum(new, face, group, (new != aim) & group) for group in groups):
            return None
        projected = np.flatnonzero(new != aim)
        change = shares @ changes + self._product(projected, (new - aim)[projected])
        return new, change, float((new - beta) @ (slope - change / 2))


def _restore_sum(new: Floats, variables: Variables, group: Bools, clipped: Bools) -> bool:
    """Restore a group's sum of β, by moving those with most room. False if they lack it."""
    beta, _, lower, upper = variables
    excess = (new - beta) @ group
    room = np.minimum(new - lower if excess > 0 else upper - new, np.abs(new).max())
    room *= group & (new != beta)
    count = min(len(new), max(FEWEST_ABSORBERS, int(clipped.sum())))
    absorbers = np.argpartition(room, -count)[-count:]
    if not room[absorbers].sum() > 2 * abs(excess):
        return False
    new[absorbers] -= excess * room[absorbers] / room[absorbers].sum()
    return True
