"""Which stages solve a box-constrained quadratic problem, and how large its working sets are."""

from typing import NamedTuple

from riskbound.kernels.gram import VALUE_COST
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.simd import MAX_LANES, POSITION_BITS
from riskbound.solvers.solution import Stage

BATCH = "smo-batch"
LAZY_GRADIENT = "smo-lazy-gradient"
FLOAT32 = "smo-float32"
FLOAT64 = "smo-float64"

# The batch computes every kernel value, in float64. Between larger classes the decomposition
# method, which needs only the support vectors' rows and works in float32, repays its overhead.
BATCH_CLASS_ROWS = 400
BATCH_STEPS_PER_ROW = 50  # A pair that needs more is left to the other stages.
LINEAR_STEPS_PER_ROW = 3
# Problems this small gain nothing from float32, and are solved to full precision at little cost.
POLISHED_ROWS = 256
# With fewer rows in a group, its violators are too few to fill a working set.
GROUP_ROWS = 4000

# A working set of q rows costs q² values and its update about qn / 2, so q is kept well below n.
ROWS_PER_MEMBER = 6
MIN_SET, MAX_SET = 128, 512
# For small problems, the last iterations, and ill-conditioned problems. It takes 50 MB in float64.
LARGEST_SET = 2500
LARGEST_CACHED_SET = 5000  # A set that is gathered from cached rows.
TAGGED_ROWS = 2**POSITION_BITS - MAX_LANES  # The most that SMO's inner loop can index.
HARD_STEPS_PER_ROW = 10  # Well-conditioned problems take about three steps for each row.


class Shape(NamedTuple):
    n_rows: int
    float32: bool  # Whether kernel values are accurate enough in float32 to make progress.
    cached: bool  # Whether kernel rows are stored, which makes gradient updates cheap.
    conic: bool  # Whether no variable has two bounds, so that there may be no minimum.
    sparse: bool = False
    megabytes: float = 0.0  # For kernel values.

    @property
    def is_one_set(self) -> bool:
        """Whether to compute the whole matrix at once, in float64.

        Long sparse rows are nearly orthogonal, so most become support vectors. Their values are
        also several times cheaper in large tiles than a few rows at a time.
        """
        fits = self.n_rows <= TAGGED_ROWS and 8 * self.n_rows**2 <= self.megabytes * 2**20
        return self.sparse and self.cached and fits


def plan(shape: Shape) -> list[Stage]:
    """The stages share one limit on their steps. Each starts where the last one stopped."""
    # Only float64 can tell a thin margin from none.
    if shape.n_rows <= POLISHED_ROWS or shape.conic or shape.is_one_set:
        return [Stage(FLOAT64)]
    opening = [Stage(LAZY_GRADIENT)] * (shape.n_rows >= 2 * GROUP_ROWS and not shape.cached)
    return [*opening, *[Stage(FLOAT32)] * shape.float32, Stage(FLOAT64)]


def batched_classes(
    sizes: Ints, n_features: float, all_needed: bool, conic: bool, megabytes: float
) -> Bools:
    """The classes whose pairs go to the batch first. It keeps each one's own kernel matrix.

    Their products are shared by more pairs when there are more classes. The batch also gains if
    the other stages would compute most values anyway (`all_needed`): for folds, or sparse rows.
    """
    unshared = n_features / (n_features + VALUE_COST) / len(sizes)
    limit = BATCH_CLASS_ROWS * (1.5 if all_needed else 1 - unshared)
    small = sizes <= limit
    fits = 8 * (sizes @ small) * limit <= max(megabytes, 32) * 2**20
    return small & (fits and not conic and small.sum() > 1)


def linear_kernel_steps(n_rows: int, lazy_rows: int) -> int:
    """The steps that SMO is given on the linear kernel, before the primal solver takes over.

    They cost about what that solver does. More rows than one working set need too many values.
    """
    return LINEAR_STEPS_PER_ROW * n_rows * (n_rows <= min(lazy_rows, LARGEST_SET))


def working_set_size(n_rows: int, n_free: int, steps: int, lazy_rows: int, cached: bool) -> int:
    """In a set of up to `lazy_rows`, a kernel row is computed only when it is first needed.

    A `cached` row costs the same to read for a set of any size, so such sets grow to save visits.
    """
    if n_rows <= min(LARGEST_SET, max(2 * MIN_SET, 2 * n_free, lazy_rows)):
        return n_rows
    if steps > HARD_STEPS_PER_ROW * max(n_rows, 1000):
        return min(LARGEST_SET, max(MAX_SET, 3 * n_free))
    most = min(LARGEST_SET, max(MAX_SET, cached * n_free // 2))
    return max(MIN_SET, min(most, n_rows // ROWS_PER_MEMBER))
