"""Which algorithms minimise a penalised loss, and in what order, given only the problem's shape.

A budget counts the stage's own steps. Costs are in multiply-adds of a fast matrix product.
"""

import math
from typing import NamedTuple

from riskbound.solvers.solution import Stage

# Exact Newton takes about eight Hessians. Up to this cost each, they take less time than Python
# spends on the twenty or so steps of L-BFGS, and give every digit.
CHEAP_HESSIAN = 1e6
CHEAP_LASSO_HESSIAN = 2e7  # The same for coordinate descent on sparse columns.
TINY = 100  # So few rows and coefficients get every digit, however X is stored.
MAX_FACTORED = 1500  # The side of the largest matrix that is factorised at every step,
MAX_FACTORED_ONCE = 3000  # or as a last resort.
FEW_COEFFICIENTS = 200  # So few need no working set.

# L-BFGS may spend as much as this many exact Hessians would, within these numbers of steps.
PATIENCE, LEAST_STEPS, MOST_STEPS = 4, 60, 250
# If Newton's method needs more steps, coordinate descent or conjugate gradients are crawling.
PROXIMAL_STEPS, CG_STEPS = 30, 50
CG_COST = 130  # In steps of L-BFGS: what `newton-cg` usually costs on wide sparse rows.
# Float32 leaves a duality gap of about this share of the value, times C · ‖x‖² · weight.
FLOAT32_GAP = 1e-12
# Up to this C · ‖x‖² · weight, as tf-idf and embeddings have, first-order methods are quick.
EASY_CURVATURE = 200.0

# With rows to spare, the start is the optimum of this share of them,
SUBSAMPLE_SHARE = 1 / 20
SUBSAMPLE_ROWS_PER_PARAMETER = 100  # provided that they are enough to settle it,
SUBSAMPLE_COST = 1e8  # and that a pass over all the rows costs this much.

# Empty columns are left out if their coefficients are this many for each stored value.
EMPTY_SHARE = 0.05
COLUMNS_PER_ROW = 3  # With fewer, the problem in the span of the rows is not much smaller.
SPAN_STEPS = 30  # The span goes first if it costs less than this many steps of L-BFGS.
MOST_SPANNED = 1000  # With more rows, their products cost more than conjugate gradients would.


class Shape(NamedTuple):
    n_rows: int
    n_columns: int
    n_scores: int
    pass_cost: float = 1.0
    step_cost: float = 1.0  # Of L-BFGS.
    hessian_cost: float = math.inf
    goal: float = 0.0  # The duality gap that is to be proved, as a share of the value.
    has_l1: bool = False
    is_wild: bool = False
    is_partitioned: bool = False
    is_sparse: bool = False
    has_ridge: bool = False  # Whether a ridge curves every slope.
    # The mean of weight · ‖x‖² over the ridge, which bounds a row's curvature in the ridge's units.
    row_curvature: float = math.inf
    has_float32: bool = False  # Whether the loss has a pass in float32.
    has_plain_ridge: bool = False  # Whether the penalty is a multiple of ‖slopes‖².
    has_dual: bool = False  # Whether the loss has a pass of dual coordinate ascent.
    empty_share: float = 0.0  # Coefficients of empty columns under a ridge, for each stored value.
    is_warm: bool = False  # Whether there is a start,
    is_near: bool = False  # and whether a step or two from it will do.
    wants_exact: bool = False

    @property
    def n_parameters(self) -> int:
        return self.n_scores * self.n_columns

    @property
    def is_factorable(self) -> bool:
        return self.n_parameters <= MAX_FACTORED_ONCE


def plan(shape: Shape) -> list[Stage]:
    if shape.is_partitioned:
        return _plan_partitioned(shape)
    if shape.empty_share > EMPTY_SHARE and not shape.is_wild:
        return [Stage("occupied-columns")]
    if shape.has_l1:
        return _subsample(shape) + _plan_lasso(shape)
    if takes_exact_steps(shape):
        return [Stage("newton")]
    if shape.is_wild:  # A sample of the rows, or a rounded pass, would miss what wild rows do.
        return [*_subsample(shape), *_last_resorts(shape, MAX_FACTORED)]
    # Conjugate gradients are preconditioned exactly in the most curved sparse rows.
    has_heavy_rows = shape.is_sparse and shape.has_ridge
    last = _last_resorts(shape, MAX_FACTORED if has_heavy_rows else MAX_FACTORED_ONCE)
    is_wide = shape.is_sparse and shape.n_columns > MAX_FACTORED_ONCE
    if is_wide or not (shape.is_factorable or shape.has_ridge):
        return [*_dual_ascent(shape), *last]
    if not _has_few_rows(shape):
        return [*_subsample(shape), *_quasi_newton(shape), *last]
    # The span keeps the digits that a Hessian loses if the columns are of very unequal sizes.
    is_cheap = shape.n_rows**2 * shape.n_columns <= SPAN_STEPS * shape.step_cost
    first = [] if is_cheap and not shape.is_near else _quasi_newton(shape)
    return [*first, Stage("row-span"), Stage("l-bfgs", LEAST_STEPS), *last]


def _last_resorts(shape: Shape, most_factored: int) -> list[Stage]:
    if not shape.is_factorable:
        return [Stage("newton-cg")]
    return [Stage("newton-cg", CG_STEPS)] * (shape.n_parameters > most_factored) + [Stage("newton")]


def takes_exact_steps(shape: Shape) -> bool:
    cheap = CHEAP_LASSO_HESSIAN if shape.has_l1 else CHEAP_HESSIAN
    is_tiny = shape.n_parameters <= TINY and shape.n_rows <= TINY
    return shape.wants_exact or is_tiny or shape.hessian_cost < cheap


def _plan_partitioned(shape: Shape) -> list[Stage]:
    """Reading a partition costs more than most Hessians, so each step is exact if it can be."""
    start = [] if shape.is_warm else [Stage("subsample")]
    is_formed = shape.wants_exact
    if not shape.has_l1:
        return [*start, Stage("newton" if is_formed else "newton-cg")]
    if not is_formed:
        return [*start, Stage("working-sets")]
    return [*start, *([] if shape.is_wild else [Stage("proximal-newton")]), Stage("active-set")]


def _plan_lasso(shape: Shape) -> list[Stage]:
    if shape.is_wild and shape.n_parameters <= FEW_COEFFICIENTS:
        return [Stage("active-set")]
    formed = takes_exact_steps(shape) or shape.n_parameters <= min(MAX_FACTORED, shape.n_rows)
    name = "proximal-newton" if formed else "coordinate-descent"
    return [Stage(name, PROXIMAL_STEPS), Stage("active-set")]


def _subsample(shape: Shape) -> list[Stage]:
    has_rows = SUBSAMPLE_SHARE * shape.n_rows >= SUBSAMPLE_ROWS_PER_PARAMETER * shape.n_parameters
    is_useful = has_rows and shape.pass_cost >= SUBSAMPLE_COST
    return [Stage("subsample")] if is_useful and not (shape.is_warm or shape.wants_exact) else []


def _dual_ascent(shape: Shape) -> list[Stage]:
    is_useful = shape.n_columns > shape.n_rows
    is_possible = shape.has_dual and shape.has_plain_ridge and not shape.is_near
    passes = CG_COST * shape.step_cost / shape.pass_cost
    return [Stage("dual-ascent", passes)] if is_possible and is_useful else []


def _has_few_rows(shape: Shape) -> bool:
    few = shape.n_rows <= min(MOST_SPANNED, shape.n_columns / COLUMNS_PER_ROW)
    is_hard = shape.row_curvature > EASY_CURVATURE
    return few and is_hard and shape.has_plain_ridge and not shape.is_sparse


def _quasi_newton(shape: Shape) -> list[Stage]:
    """The two stages share one budget."""
    hessian = shape.hessian_cost if shape.is_factorable else math.inf
    if _has_few_rows(shape):
        hessian = shape.n_rows**2 * shape.n_columns
    steps = round(min(MOST_STEPS, max(LEAST_STEPS, PATIENCE * hessian / shape.step_cost)))
    is_accurate = FLOAT32_GAP * shape.row_curvature <= shape.goal
    rounded = shape.has_float32 and is_accurate and not shape.is_near
    return [Stage("l-bfgs-float32", steps)] * rounded + [Stage("l-bfgs", steps)]
