"""What a way of storing X must offer. Each method works on one block of rows, on one thread."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from riskbound.runtime.arrays import Floats, Ints, Matrix

TASK_COST = 1e7  # Multiply-adds. Less is not worth a thread's wake-up.

# Some rows of a dense X, with the centre and the factor that turn them into rows of Z.
DenseRows = tuple[Floats, Floats, Floats]
# A compiled part of a sweep. Given the rows' positions, the rows themselves, θ and a total, it adds
# the residuals times Z to the total, and returns a number.
Fused = Callable[[slice, Any, Floats, Floats], float]


class Moments(NamedTuple):
    mean: Floats
    variance: Floats  # Exactly 0 for a constant column.
    reach: Floats  # The greatest distance of a value from the mean.


class Storage(Protocol):
    matrix: Matrix
    # Rows in one task, whose products are added up before those of other tasks.
    task_rows: int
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
