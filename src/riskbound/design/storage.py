"""What a way of storing X must offer. Each method works on one block of rows, on one thread."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.threads import spans

TASK_COST = 1e7  # Multiply-adds. Less is not worth a thread's wake-up.
SUM_COST = 100  # Of each value in a task's own sum, which is cleared, finished and added to others.
MOST_TASKS = 32  # Enough to balance many cores.

# Some rows of a dense X, with the centre and the factor that turn them into rows of Z.
DenseRows = tuple[Floats, Floats, Floats]
# A compiled part of a sweep. Given the rows' positions, the rows themselves, θ and a total, it adds
# the residuals times Z to the total, and returns a number.
Fused = Callable[[slice, Any, Floats, Floats], float]


def split(n_rows: int, row_cost: float, sum_size: int) -> list[slice]:
    """The rows in tasks, each of which holds a sum of `sum_size` values.

    More tasks balance the threads better, but each has a cost of its own. So their number grows as
    the root of the work. It is even, and never depends on the number of threads.
    """
    worthwhile = n_rows * row_cost / max(TASK_COST, 2 * SUM_COST * sum_size)
    count = min(MOST_TASKS, 2 * math.ceil(math.sqrt(worthwhile) / 2)) if worthwhile > 1 else 1
    return spans(n_rows, -(-n_rows // count))


class Moments(NamedTuple):
    mean: Floats
    variance: Floats  # Exactly 0 for a constant column.
    reach: Floats  # The greatest distance of a value from the mean.


class Storage(Protocol):
    matrix: Matrix
    # Rows in one block, which stays in the processor's cache between two products.
    block_rows: int
    # Rough cost for each row, in multiply-adds of a fast matrix product.
    sweep_cost: float
    gram_cost: float

    @property
    def by_column(self) -> Matrix:
        """The matrix in a form that is quick to take columns from."""

    def moments(self) -> Moments: ...

    def shifted(self, shift: Floats) -> "Storage":
        """A copy with `shift` taken from the stored values of each column."""

    def arrange(self, slopes: Floats) -> Floats:
        """A (scores, features) array as the products prefer it, perhaps with more rows of 0."""

    def scores(self, rows: slice, slopes: Floats) -> Floats:
        """slopes · Xᵀ, of shape (scores, rows)."""

    def add_rows(self, rows: slice, weights: Floats, total: Floats, squared: bool = False) -> None:
        """total += weights · X, or the same with each value of X squared."""

    def add_to_groups(self, rows: slice, groups: Ints, weights: Floats, total: Floats) -> None:
        """total[group] += weight · x, for each row."""

    def chosen_scores(self, rows: Ints, slopes: Floats) -> Floats:
        """X[rows] · slopes for one vector of slopes, with no copy of the rows."""

    def chosen_sum(self, rows: Ints, weights: Floats) -> Floats:
        """weights · X[rows] for one vector of weights, with no copy of the rows."""

    def squared_norms(self, rows: slice, centre: Floats, factor: Floats) -> Floats:
        """‖(x − centre) · factor‖² for each row."""

    def grams(
        self, rows: Ints, weights: Floats, centre: Floats, factor: Floats, precise: bool
    ) -> Floats:
        """Zᵀ diag(w) Z for each row w of `weights`, where Z = [1, (X − centre) · factor]."""
