"""Which factorisations solve least squares and discriminant analysis, given the shape of X.

A stage that finds X too ill conditioned for it hands over to the next.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from riskbound.design.moments import WeightedRows
from riskbound.solvers.solution import Stage

MAX_SPARSE_SIDE = 4096  # A dense matrix any larger would cost far more than sparse X itself.
MAX_DENSIFIED = 2**24  # Values in a wide sparse X that may be copied to a dense array.
# Float32 halves the cost of a covariance. That pays for refining it if there are this many columns,
FLOAT32_COLUMNS = 120
FLOAT32_COLUMNS_PER_CLASS = 40  # and this many more for each class,
FLOAT32_ROWS_PER_COLUMN = 10  # and if the rows, not the factorisation, take the time.

Found = TypeVar("Found")


class Shape(NamedTuple):
    n_rows: int
    n_columns: int  # With the intercept's.
    is_sparse: bool

    @classmethod
    def of(cls, rows: WeightedRows) -> "Shape":
        return cls(rows.design.n_rows, rows.design.n_columns, rows.design.is_sparse)

    @property
    def is_wide(self) -> bool:
        return self.n_columns > self.n_rows

    @property
    def has_small_side(self) -> bool:
        """Whether the smaller of ZᵀZ and ZZᵀ is worth forming."""
        return not self.is_sparse or min(self.n_rows, self.n_columns - 1) <= MAX_SPARSE_SIDE


def plan_least_squares(shape: Shape, positive: bool) -> list[Stage]:
    if positive:
        return [Stage("nnls")]
    if not shape.has_small_side:
        return [Stage("cg")]
    if not shape.is_wide:
        return [Stage("cholesky"), Stage("qr")]
    is_too_large = shape.is_sparse and shape.n_rows * shape.n_columns > MAX_DENSIFIED
    return [Stage("row-cholesky"), Stage("cg" if is_too_large else "row-qr")]


def plan_discriminant(shape: Shape, n_classes: int, is_formed: bool) -> list[Stage]:
    """`is_formed` says that the caller has already paid for the covariance in float64."""
    if shape.is_wide or not shape.has_small_side:
        return [Stage("regression")]
    is_wide_enough = shape.n_columns > FLOAT32_COLUMNS + FLOAT32_COLUMNS_PER_CLASS * n_classes
    is_tall_enough = shape.n_rows >= FLOAT32_ROWS_PER_COLUMN * shape.n_columns
    rounded = is_wide_enough and is_tall_enough and not (is_formed or shape.is_sparse)
    return [Stage("cholesky-float32")] * rounded + [Stage("cholesky"), Stage("regression")]


def first_to_succeed(
    route: Sequence[Stage], solvers: Mapping[str, Callable[[], Found | None]]
) -> tuple[Found, tuple[str, ...]]:
    """The result, and the names of the stages that ran. A route's last stage always succeeds."""
    for count, stage in enumerate(route, 1):
        if (found := solvers[stage.name]()) is not None:
            return found, tuple(each.name for each in route[:count])
    raise AssertionError(route)
