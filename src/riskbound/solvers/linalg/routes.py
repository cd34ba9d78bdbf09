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
FLOAT32_ROWS_PER_COLUMN = 10  # and for LDA if the rows, not the factorisation, take the time.
# In multiply-adds of a fast matrix product: the work on each entry of a sparse Gram matrix, and
SQUARE_COST, STEP_OVERHEAD, COEFFICIENT_COST = 500, 2e6, 300  # Python's share of a step.
FEWEST_STEPS, MOST_STEPS = 20, 200  # Conjugate gradients seldom need fewer, or gain from more.
MOST_SWEPT = (
    4  # Targets. Each needs its own dual sweeps, but all share a step of conjugate gradients.
)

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


def plan_normal_equations(
    shape: Shape, positive: bool, n_targets: int, has_ridge: bool
) -> list[Stage]:
    """A plan that starts with Cholesky's factor first tries it on dense X as it is given.

    With no ridge, the singular values of X need float64.
    """
    if shape.is_sparse or plan_least_squares(shape, positive)[0].name != "cholesky":
        return []
    rounded = has_ridge and _suits_float32(shape, n_targets)
    return [Stage("cholesky-float32")] * rounded + [Stage("cholesky")]


def steps_before_factorising(rows: WeightedRows, n_targets: int) -> int:
    """Of conjugate gradients on sparse X: as many as cost what the next stage will, if enough."""
    shape, storage = Shape.of(rows), rows.design.storage
    if not shape.is_sparse:
        return 0
    side = min(shape.n_rows, shape.n_columns)
    direct = shape.n_rows * storage.gram_cost + side**2 * (side / 3 + SQUARE_COST)
    step = shape.n_rows * storage.sweep_cost * (3 + n_targets) / 4 + STEP_OVERHEAD
    steps = direct / (step + COEFFICIENT_COST * n_targets * shape.n_columns)
    return int(min(steps, MOST_STEPS)) if steps >= FEWEST_STEPS else 0


def plan_least_squares(
    shape: Shape, positive: bool, first_steps: int = 0, n_ridges: int = 0
) -> list[Stage]:
    """`n_ridges` is the number of targets, if they have a ridge."""
    if positive:
        return [Stage("nnls")]
    has_dual = shape.is_wide and 0 < n_ridges <= MOST_SWEPT
    first = [Stage("dual-cg", first_steps)] * has_dual + [Stage("short-cg", first_steps)]
    return first * bool(first_steps) + _sure_stages(shape)


def _sure_stages(shape: Shape) -> list[Stage]:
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
    is_tall = shape.n_rows >= FLOAT32_ROWS_PER_COLUMN * shape.n_columns
    rounded = _suits_float32(shape, n_classes) and is_tall and not (is_formed or shape.is_sparse)
    return [Stage("cholesky-float32")] * rounded + [Stage("cholesky"), Stage("regression")]


def _suits_float32(shape: Shape, n_classes: int) -> bool:
    return shape.n_columns > FLOAT32_COLUMNS + FLOAT32_COLUMNS_PER_CLASS * n_classes


def first_to_succeed(
    route: Sequence[Stage], solvers: Mapping[str, Callable[[], Found | None]]
) -> tuple[Found, tuple[str, ...]]:
    """The result, and the names of the stages that ran. A route's last stage always succeeds."""
    for count, stage in enumerate(route, 1):
        if (found := solvers[stage.name]()) is not None:
            return found, tuple(each.name for each in route[:count])
    raise AssertionError(route)
