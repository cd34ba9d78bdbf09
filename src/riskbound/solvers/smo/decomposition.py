"""The decomposition method, in one precision.

Each iteration selects a working set, optimises over its square block of K, and updates the gradient
of the active rows. Rows that cannot be part of a violating pair are shrunk, and their gradient is
reconstructed at the end. The problem has been scaled so that its first violation is about 2.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from riskbound.kernels.block import KernelBlock
from riskbound.kernels.cache import with_cache
from riskbound.kernels.gram import Gram, MatrixGram
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.progress import report_progress
from riskbound.runtime.simd import MAX_LANES
from riskbound.solvers.linalg.free_set import descend_on_face
from riskbound.solvers.smo import routes
from riskbound.solvers.smo.lazy_gradient import reconstruct_gradient, rotate_groups
from riskbound.solvers.smo.optimality import Form, Optimality
from riskbound.solvers.smo.pairs import optimise_block
from riskbound.solvers.smo.routes import HARD_STEPS_PER_ROW, LARGEST_SET, MAX_SET, MIN_SET
from riskbound.solvers.smo.subspace import SubspaceAcceleration
from riskbound.solvers.smo.working_set import Variables
from riskbound.solvers.solution import Status

SET_GAIN = 0.2  # A working set that leaves violators out is solved to this share of the violation.
STEPS_PER_MEMBER = 40  # A working set that needs more steps is ill conditioned.
LAZY_SHARE = 0.6  # Lazy updates end once no more than this share of a group are violators.
SHRINK_SHARE = 0.8  # Rows are shrunk once no more than this share would stay,
SHRINK_COST = 5e6  # and an iteration then saves this many multiply-adds.
MOVES_PER_FREE = 0.5  # Between two subspace steps.
MAX_IDLE_ITERATIONS = 30
# A hard margin narrower than this share of the data's radius is lost in rounding error.
NARROWEST_MARGIN = 1e-6
SLOW_STEPS_PER_ROW, DOMINANT_ROW = 500, 1e6
FIRST_VIOLATION = 2.0  # For a classifier, the width of the margin.


def is_lost_in_rounding(gram: Gram, beta: Floats, slow: bool = False) -> bool:
    """Whether, even in float64, most rows' gradients may be wrong by more than they first differed.

    A `slow` fit is lost too if one row's kernel values dwarf the usual row's.
    """
    rounding = gram.rounding(beta)
    if not slow and rounding.max() <= FIRST_VIOLATION:  # Far quicker to find than the median.
        return False
    usual = float(np.median(rounding))
    return usual > FIRST_VIOLATION or (slow and rounding.max() > DOMINANT_ROW * usual)


class _Outcome(NamedTuple):
    """Of one iteration."""

    gain: float = 0.0  # The fall in the objective.
    met_target: bool = True


class Decomposition:
    """Improves `variables` in place."""

    def __init__(
        self,
        variables: Variables,
        linear_term: Floats,
        form: Form,
        max_steps: int,
        shape: routes.Shape,
    ) -> None:
        self.variables, self.linear_term, self._form = variables, linear_term, form
        self._max_steps, self._shape = max_steps, shape
        self.steps = self._iterations = 0
        # A start counts as gain, or beside one that is already optimal rounding would look like it.
        terms = variables.beta @ linear_term, variables.beta @ variables.neg_gradient
        self._total_gain, self._last = float(max(map(abs, terms))), _Outcome()
        # The rows in whose gradient a subspace step has magnified the rounding of a sum. Those
        # over a stored matrix are in float64.
        self.extrapolated = np.zeros(len(linear_term), bool)
        self._full: Gram | None = None
        self._cached: Gram  # Kept from one pass to the next, unless shrinking has narrowed it.
        # In float64, a block may take the room of the cache.
        room = min(routes.LARGEST_CACHED_SET, (shape.megabytes * 2**17) ** 0.5)
        self._largest_block = max(LARGEST_SET, room)

    def optimality(self) -> Optimality:
        return Optimality(self.variables, self._form)

    def descend_lazily(self, gram: Gram, goal: float) -> None:
        """Make a start, until enough rows have settled for shrinking to pay."""
        rotate_groups(gram, self.variables, partial(self._lazy_iteration, goal))

    def descend(self, gram: Gram, goal: float) -> Status:
        """Bring the violation below `goal`, as far as the precision of `gram` can tell."""
        while True:
            status, shrank = self._descend_while_shrinking(gram, goal)
            if status is not Status.CONVERGED or not shrank or self.optimality().violation <= goal:
                return status

    def _descend_while_shrinking(self, full: Gram, goal: float) -> tuple[Status, bool]:
        rows, active = np.arange(len(self.linear_term)), self.variables
        if full is not self._full or len(self._cached.rows) < len(rows):
            self._full, one_block = full, len(rows) <= min(LARGEST_SET, full.lazy_rows)
            one_block |= self._shape.is_one_set
            self._cached = full if one_block else with_cache(full, self._shape.megabytes)
        gram, self._last = self._cached, _Outcome()
        members: Ints = rows[:0]
        shrunk: list[tuple[Ints, Floats]] = []  # Rows that are not active, and β when they left.
        least, idle = math.inf, 0
        subspace, moves = SubspaceAcceleration(active, gram.product, self._form), 0
        while True:
            state = Optimality(active, self._form)
            violation, n_free = state.violation, state.n_free
            progressed = violation < 0.9 * least or self._last.gain > 1e-13 * self._total_gain
            least, idle = min(least, violation), 0 if progressed else idle + 1
            stalled = idle > MAX_IDLE_ITERATIONS or not (self._last.met_target or full.is_precise)
            if status := self._reason_to_stop(full, violation, goal, stalled):
                break
            report_progress(math.log(FIRST_VIOLATION / violation) / math.log(2 / min(goal, 1.0)))

            may_shrink = gram.worth_shrinking and len(rows) > 2 * MIN_SET and not self._shape.conic
            if may_shrink and (self._iterations or n_free):
                staying, leaving = state.violators()
                pays = len(leaving) * self._set_size(gram, n_free) * gram.cost > SHRINK_COST
                if pays and len(staying) < SHRINK_SHARE * len(rows):
                    self._write_back(rows, active)
                    shrunk.append((rows[leaving], self.variables.beta.copy()))
                    members = _renumbered(members, staying)
                    rows, active, gram = rows[staying], active.take(staying), gram.take(staying)
                    subspace = SubspaceAcceleration(active, gram.product, self._form)
                    state = Optimality(active, self._form)

            chosen, gain = self._select(gram, state, members)
            members = rows[:0] if chosen is None else chosen
            target = max(0.95 * goal, gain * violation)
            if chosen is None:
                self._optimise(gram, np.arange(len(rows)), active, target)
            else:
                part = active.take(members)
                moved, change = self._optimise(gram, members, part, target)
                active.beta[members] = part.beta
                active.neg_gradient[:] -= gram.product(members[moved], change)
                moves += len(moved)
                mostly_free = 2 * n_free > len(rows) > LARGEST_SET
                if mostly_free and moves > MOVES_PER_FREE * n_free * subspace.back_off:
                    subspace.step()
                    self.extrapolated[rows], moves = not isinstance(gram, MatrixGram), 0

        self._write_back(rows, active)
        for inactive, old_beta in shrunk:
            reconstruct_gradient(full, self.variables, inactive, old_beta)
        return status, bool(shrunk)

    def _lazy_iteration(
        self, goal: float, gram: Gram, active: Variables, last: Ints
    ) -> Ints | None:
        state = Optimality(active, self._form)
        share = len(state.violators()[0]) / len(gram.rows)
        allowed = min(self._max_steps, HARD_STEPS_PER_ROW * len(self.linear_term))
        early = share > LAZY_SHARE and max(goal, FIRST_VIOLATION / 2) < state.violation < math.inf
        if not (early and self._last.met_target and self.steps < allowed):
            return None
        members = state.working_set(last, MAX_SET, self._iterations)
        part = active.take(members)
        self._optimise(gram, members, part, SET_GAIN * state.violation)
        active.beta[members], active.neg_gradient[members] = part.beta, part.neg_gradient
        return members

    def _select(self, gram: Gram, state: Optimality, last: Ints) -> tuple[Ints | None, float]:
        """A working set, or None for all, and the share of the violation that it may leave."""
        n_free = state.n_free
        size = self._set_size(gram, n_free)
        if size >= len(gram.rows):
            return None, 0.0
        # Gathering a block from cached rows pays once its variables have had to move again.
        if not gram.worth_shrinking and size < n_free < self.steps / 2:
            staying = state.violators()[0]
            if len(staying) <= min(self._largest_block, 2 * n_free):
                return staying, 0.0
        return state.working_set(last, size, self._iterations), SET_GAIN

    def _set_size(self, gram: Gram, n_free: int) -> int:
        if self._shape.is_one_set:
            return len(gram.rows)
        cached = not gram.worth_shrinking
        return routes.working_set_size(len(gram.rows), n_free, self.steps, gram.lazy_rows, cached)

    def _reason_to_stop(
        self, gram: Gram, violation: float, goal: float, stalled: bool
    ) -> Status | None:
        beta, neg_gradient, *_ = self.variables
        if self._shape.conic:
            gain = beta @ self.linear_term - self._form.epsilon * np.abs(beta).sum()
            curvature = beta @ (self.linear_term - neg_gradient)
            # The objective falls along β almost linearly: the margin is √curvature / gain.
            if gain > 0 and curvature <= (NARROWEST_MARGIN * gain) ** 2 * gram.magnitude():
                return Status.UNBOUNDED
        if violation <= goal:
            return Status.CONVERGED
        if self.steps >= self._max_steps:
            return Status.ITERATION_LIMIT
        if gram.is_precise and self.steps > HARD_STEPS_PER_ROW * len(beta):
            slow = self.steps > SLOW_STEPS_PER_ROW * max(len(beta), 32)
            if is_lost_in_rounding(gram, beta, slow):
                return Status.IMPRECISE
        return Status.STALLED if stalled or not violation < math.inf else None

    def _optimise(
        self, gram: Gram, members: Ints, own: Variables, target: float
    ) -> tuple[Ints, Floats]:
        """Improve the members' `own` variables in place. Returns which moved, and how far."""
        old_beta, old_neg_gradient, part = own.beta.copy(), own.neg_gradient.copy(), own
        form = self._form
        if form.fixed_sums:
            block = gram.lazy_block(members)
        else:  # A free variable that K ignores takes up whatever the others add to the sum.
            table = np.pad(gram.block(members), ((0, 1), (0, MAX_LANES)))
            table[:, len(members)] = 0
            block, form = KernelBlock.of(table), Form()
            part = Variables(*map(np.append, own, (0.0, 0.0, -np.inf, np.inf)))
        allowed = min(STEPS_PER_MEMBER * max(len(members), 32), self._max_steps - self.steps)
        steps, met = optimise_block(block, part, form, target, allowed)
        self.steps += steps
        self._iterations += 1
        if part is not own:
            own.beta[:] = part.beta[:-1]
        moved = (own.beta != old_beta).nonzero()[0]
        # Summed afresh, free of the steps' rounding.
        sums = block.product(moved, (own.beta - old_beta)[moved])
        own.neg_gradient[:] = old_neg_gradient - sums[: len(members)]
        del block  # Before the next is made.
        if not met and gram.is_precise and self.steps < self._max_steps:
            self._take_newton_steps(gram, members, own)

        moved = (own.beta != old_beta).nonzero()[0]
        change = own.beta[moved] - old_beta[moved]
        slopes = (old_neg_gradient[moved] + own.neg_gradient[moved]) / 2
        # The changes sum to 0 but for rounding, which a large intercept would turn into gain.
        gain = float(change @ (slopes - slopes[:1] if self._form.fixed_sums else slopes))
        gain -= self._form.penalty_change(old_beta[moved], own.beta[moved])
        self._total_gain += abs(gain)
        self._last = _Outcome(gain, met)
        return moved, change

    def _take_newton_steps(self, gram: Gram, members: Ints, own: Variables) -> None:
        face = self._form.face(own)
        free = np.flatnonzero((face.beta > face.lower) & (face.beta < face.upper))
        if 0 < len(free) <= LARGEST_SET:
            face = face.take(free)
            descend_on_face(gram.block(members[free]), *face, self._form.fixed_sums)
            own.neg_gradient[:] -= gram.product(members[free], face.beta - own.beta[free], members)
            own.beta[free] = face.beta

    def _write_back(self, rows: Ints, active: Variables) -> None:
        if active is not self.variables:
            self.variables.beta[rows] = active.beta
            self.variables.neg_gradient[rows] = active.neg_gradient


def _renumbered(members: Ints, staying: Ints) -> Ints:
    """The places in `staying`, which is sorted, of those members that are in it."""
    places = np.searchsorted(staying[:-1], members)
    return places[staying[places] == members]
