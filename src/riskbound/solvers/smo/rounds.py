"""SMO's rounds, in one precision.

Each picks a working set, optimises over its square block of K, and updates the pull of the rows
in play. Rows that cannot be part of a violating pair rest, and catch up at the end.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from riskbound.kernels.block import Block
from riskbound.kernels.cache import WORTH_CACHING, with_cache
from riskbound.kernels.gram import Gram
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.progress import report_progress
from riskbound.runtime.simd import MAX_LANES
from riskbound.solvers.linalg.free_set import descend_on_face
from riskbound.solvers.smo.lazy_gradient import catch_up, take_turns
from riskbound.solvers.smo.pairs import optimise_block
from riskbound.solvers.smo.subspace import Leaps
from riskbound.solvers.smo.working_set import Variables, choose, contenders, extremes
from riskbound.solvers.solution import Status

# A block of q rows costs q² values and the update about qn / 2, so q is kept well below n.
ROWS_PER_MEMBER = 6
MIN_SET, MAX_SET = 128, 512
LARGEST_SET = 2500  # For small problems, the last rounds, and hard problems.
# A block whose rows are cached or filled on demand may be larger, if enough of them are free.
LARGEST_BLOCK = 5000  # It must fit `POSITION_BITS`.
ROWS_PER_FREE = 3
CHEAP_BLOCK = 2e7  # Multiply-adds: the whole matrix costs no more than a few rounds' overhead.
HARD_STEPS_PER_ROW = 10  # Well-conditioned problems take about three.
SET_GAIN = 0.2  # A working set is left when its violation has fallen to this share,
BLOCK_GAIN = 0.05  # or to this if it holds every contender.
STEPS_PER_MEMBER = 40  # A working set that needs more steps is ill conditioned.
# Early on, the worst violators among many rows are all alike, and moving a few of them satisfies
# the rest. Blurring the choice gives a varied set in which more of the members move.
BLURRED_ROWS = 8000
TURNS_SHARE = 0.6  # Groups take turns until no more than this share of one are contenders.
SHRINK_SHARE = 0.8  # Rows leave play once no more than this share would stay,
SHRINK_COST = 5e6  # and a round then saves this many multiply-adds.
LEAP_MOVES = 0.5  # For each free variable, between two leaps.
MAX_IDLE_ROUNDS = 30
# A hard margin narrower than this share of the data's radius is lost in rounding error.
NARROWEST_MARGIN = 1e-6
CRAWLING_STEPS_PER_ROW, DROWNING = 500, 1e6
LOST = 2.0  # The width of the margin.


def is_lost_in_rounding(gram: Gram, beta: Floats, crawling: bool = False) -> bool:
    """Whether, even in float64, most rows' scores may be wrong by more than the margin.

    A fit that is `crawling` is lost too if one row's kernel values drown the usual row's.
    """
    rounding = gram.rounding(beta)
    usual = float(np.median(rounding))
    return usual > LOST or (crawling and rounding.max() > DROWNING * usual)


class _Round(NamedTuple):
    gain: float  # The fall in the objective.
    share_moved: float
    met_target: bool


_NO_ROUND = _Round(0.0, 1.0, True)


class Rounds:
    """Improves `variables` in place."""

    def __init__(
        self,
        variables: Variables,
        reward: Floats,
        fixed_sum: bool,
        max_steps: int,
        cache_megabytes: float,
    ) -> None:
        self._all, self._reward, self._fixed_sum = variables, reward, fixed_sum
        self._max_steps, self._megabytes = max_steps, cache_megabytes
        # If every multiple of a feasible point is feasible, there may be no minimum.
        self.conic = bool(np.isinf(variables.upper - variables.lower).all())
        self.steps = self._count = 0
        # A start counts as gain, or beside one that is already optimal rounding would look like it.
        self._total_gain, self._last = abs(float(variables.beta @ reward)), _NO_ROUND
        self.leapt = np.zeros(len(reward), bool)  # Pulls whose rounding a leap has magnified.
        self._full: Gram | None = None
        self._cached: Gram  # Kept from one pass to the next, unless shrinking has narrowed it.
        # In float64, a block may take the room of the cache, or 50 MB.
        self._largest_block = min(LARGEST_BLOCK, max(LARGEST_SET, (cache_megabytes * 2**17) ** 0.5))

    def violation(self) -> float:
        high, low, _ = self._extremes(self._all)
        return high - low

    def descend(self, gram: Gram, goal: float) -> Status:
        """Bring the violation below `goal`, as far as the precision of `gram` can tell."""
        while True:
            status, rested = self._descend_while_shrinking(gram, goal)
            if status is not Status.CONVERGED or not rested or self.violation() <= goal:
                return status

    def _descend_while_shrinking(self, full: Gram, goal: float) -> tuple[Status, bool]:
        rows, active = np.arange(len(self._reward)), self._all
        if full is not self._full or len(self._cached.rows) < len(rows):
            self._full = full
            self._cached = full if self._is_one_block(full) else with_cache(full, self._megabytes)
        gram, self._last = self._cached, _NO_ROUND
        if not self._count and gram.worth_shrinking and not self.conic:
            take_turns(gram, active, partial(self._turn, goal))
        members: Ints = rows[:0]
        resting: list[tuple[Ints, Floats]] = []  # Rows out of play, and β when they left.
        least, idle_rounds = math.inf, 0
        leaps, moves = Leaps(active, gram.product, fixed_sum=self._fixed_sum), 0
        while True:
            high, low, n_free = self._extremes(active)
            violation = high - low
            progressed = violation < 0.9 * least or self._last.gain > 1e-13 * self._total_gain
            least, idle_rounds = min(least, violation), 0 if progressed else idle_rounds + 1
            too_hard = not (self._last.met_target or full.is_precise)
            if status := self._reason_to_stop(
                full, violation, goal, too_hard or idle_rounds > MAX_IDLE_ROUNDS
            ):
                break
            report_progress(math.log(2 / violation) / math.log(2 / min(goal, 1.0)))

            may_shrink = gram.worth_shrinking and len(rows) > 2 * MIN_SET and not self.conic
            if may_shrink and (self._count or n_free):
                staying, leaving = contenders(*active, low, high)
                pays = len(leaving) * self._set_size(gram, n_free) * gram.cost > SHRINK_COST
                if pays and len(staying) < SHRINK_SHARE * len(rows):
                    self._write_back(rows, active)
                    resting.append((rows[leaving], self._all.beta.copy()))
                    members = _renumbered(members, staying)
                    rows, active, gram = rows[staying], active.take(staying), gram.take(staying)
                    leaps = Leaps(active, gram.product, fixed_sum=self._fixed_sum)

            chosen, gain = self._choose(gram, active, members, high, low, n_free)
            members = rows[:0] if chosen is None else chosen
            target = max(0.95 * goal, gain * violation)
            if chosen is None:
                self._optimise(gram, np.arange(len(rows)), active, target)
            else:
                part = active.take(members)
                moved, change = self._optimise(gram, members, part, target)
                active.beta[members] = part.beta
                active.pull[:] -= gram.product(members[moved], change)
                moves += len(moved)
                mostly_free = 2 * n_free > len(rows) > LARGEST_SET
                if mostly_free and moves > LEAP_MOVES * n_free * leaps.patience:
                    leaps.take()
                    self.leapt[rows], moves = True, 0

        self._write_back(rows, active)
        for rested, old_beta in resting:
            catch_up(full, self._all, rested, old_beta)
        return status, bool(resting)

    def _turn(self, goal: float, gram: Gram, active: Variables, last: Ints) -> Ints | None:
        high, low, _ = self._extremes(active)
        share = len(contenders(*active, low, high)[0]) / len(gram.rows)
        going = self._last.met_target and self.steps < self._max_steps
        if not (going and share > TURNS_SHARE and max(goal, 1.0) < high - low < math.inf):
            return None
        if self.steps > HARD_STEPS_PER_ROW * len(self._reward):
            return None
        members = choose(
            *active, high, low, last, MAX_SET, self._count, self._blur(gram, high - low)
        )
        part = active.take(members)
        self._optimise(gram, members, part, SET_GAIN * (high - low))
        active.beta[members], active.pull[members] = part.beta, part.pull
        return members

    def _choose(
        self, gram: Gram, active: Variables, last: Ints, high: float, low: float, n_free: int
    ) -> tuple[Ints | None, float]:
        """A working set, or None for all, and the share of the violation that it may leave."""
        size = self._set_size(gram, n_free)
        if size >= len(gram.rows):
            # Stopping half way lets rows rest, which pays if their values are cheap to find again.
            halt = size > LARGEST_SET and gram.cost < WORTH_CACHING and n_free < size / 2
            return None, BLOCK_GAIN * halt
        # Gathering a block from cached rows pays once its variables have had to move again.
        if not gram.worth_shrinking and size < n_free < self.steps / 2:
            staying = contenders(*active, low, high)[0]
            if len(staying) <= min(self._largest_block, 2 * n_free):
                return staying, BLOCK_GAIN
        blur = self._blur(gram, high - low)
        return choose(*active, high, low, last, size, self._count, blur), SET_GAIN

    def _blur(self, gram: Gram, violation: float) -> float:
        crowded = len(gram.rows) > BLURRED_ROWS and violation > 1 and self._last.share_moved < 0.5
        return float(crowded and self._count % 4 != 0)  # The worst must have their turn.

    def _is_one_block(self, gram: Gram, n_free: int = 0) -> bool:
        worthwhile = max(LARGEST_SET, ROWS_PER_FREE * n_free)
        return len(gram.rows) <= min(gram.lazy_rows, self._largest_block, worthwhile)

    def _set_size(self, gram: Gram, n_free: int) -> int:
        n_rows = len(gram.rows)
        cheap = n_rows <= 2 * MIN_SET or n_rows**2 * gram.cost <= CHEAP_BLOCK
        if cheap or self._is_one_block(gram, n_free) or n_rows <= min(2 * n_free, LARGEST_SET):
            return n_rows
        if self.steps > HARD_STEPS_PER_ROW * max(n_rows, 1000):
            return min(LARGEST_SET, max(MAX_SET, 3 * n_free))
        return max(MIN_SET, min(MAX_SET, n_rows // ROWS_PER_MEMBER))

    def _reason_to_stop(
        self, gram: Gram, violation: float, goal: float, hopeless: bool
    ) -> Status | None:
        if self.conic:
            beta, pull = self._all.beta, self._all.pull
            gain, bend = beta @ self._reward, beta @ (self._reward - pull)
            # The objective falls along β with next to no curvature: the margin is √bend / gain.
            if gain > 0 and bend <= (NARROWEST_MARGIN * gain) ** 2 * gram.magnitude():
                return Status.UNBOUNDED
        if violation <= goal:
            return Status.CONVERGED
        if self.steps >= self._max_steps:
            return Status.ITERATION_LIMIT
        if gram.is_precise and self.steps > HARD_STEPS_PER_ROW * len(self._reward):
            crawling = self.steps > CRAWLING_STEPS_PER_ROW * max(len(self._reward), 32)
            if is_lost_in_rounding(gram, self._all.beta, crawling):
                return Status.IMPRECISE
        return Status.STALLED if hopeless or not violation < math.inf else None

    def _optimise(
        self, gram: Gram, members: Ints, own: Variables, target: float
    ) -> tuple[Ints, Floats]:
        """Improve the members' `own` variables in place. Returns which moved, and how far."""
        old_beta, old_pull, part = own.beta.copy(), own.pull.copy(), own
        if self._fixed_sum:
            block = gram.lazy_block(members)
        else:  # A free variable that K ignores takes up whatever the others add to the sum.
            table = np.pad(gram.block(members), ((0, 1), (0, MAX_LANES)))
            table[:, len(members)] = 0
            block = Block.of(table)
            part = Variables(*map(np.append, own, (0.0, 0.0, -np.inf, np.inf)))
        allowed = min(STEPS_PER_MEMBER * max(len(members), 32), self._max_steps - self.steps)
        steps, met = optimise_block(block, part, target, allowed)
        self.steps += steps
        self._count += 1
        if part is not own:
            own.beta[:] = part.beta[:-1]
        moved = (own.beta != old_beta).nonzero()[0]
        # Summed afresh, free of the steps' rounding.
        own.pull[:] = old_pull - block.product(moved, (own.beta - old_beta)[moved])[: len(members)]
        del block  # Before the next is made.
        if not met and gram.is_precise and self.steps < self._max_steps:
            self._take_newton_steps(gram, members, own)

        moved = (own.beta != old_beta).nonzero()[0]
        change = own.beta[moved] - old_beta[moved]
        pulls = (old_pull[moved] + own.pull[moved]) / 2
        # The changes sum to 0 but for rounding, which a large intercept would turn into gain.
        gain = float(change @ (pulls - pulls[:1] if self._fixed_sum else pulls))
        self._total_gain += abs(gain)
        self._last = _Round(gain, len(moved) / max(1, len(members)), met)
        return moved, change

    def _take_newton_steps(self, gram: Gram, members: Ints, own: Variables) -> None:
        free = np.flatnonzero((own.beta > own.lower) & (own.beta < own.upper))
        if 0 < len(free) <= LARGEST_SET:
            face = own.take(free)
            descend_on_face(gram.block(members[free]), *face, self._fixed_sum)
            own.pull[:] -= gram.product(members[free], face.beta - own.beta[free], members)
            own.beta[free] = face.beta

    def _extremes(self, variables: Variables) -> tuple[float, float, int]:
        high, low, n_free = extremes(*variables)
        return (high, low, n_free) if self._fixed_sum else (max(high, 0.0), min(low, 0.0), n_free)

    def _write_back(self, rows: Ints, active: Variables) -> None:
        if active is not self._all:
            self._all.beta[rows], self._all.pull[rows] = active.beta, active.pull


def _renumbered(members: Ints, staying: Ints) -> Ints:
    """The places in `staying`, which is sorted, of those members that are in it."""
    places = np.searchsorted(staying[:-1], members)
    return places[staying[places] == members]
