"""The fastest way to the minimum of a linear objective, chosen by the shape of the data."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import issparse

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import SquaredHingeLoss
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats
from riskbound.runtime.progress import listening
from riskbound.solvers.newton.conjugate import FLOAT32_TOL, TruncatedNewton
from riskbound.solvers.newton.descent import Direction, newton
from riskbound.solvers.newton.dual_logistic import ascend_dual, suits_dual_ascent
from riskbound.solvers.newton.duality import Proved, gap_goal
from riskbound.solvers.newton.exact import exact_direction
from riskbound.solvers.newton.heavy_rows import HeavyRows
from riskbound.solvers.newton.preconditioners import (
    Preconditioner,
    beside_wild_columns,
    block_preconditioner,
    diagonal_preconditioner,
)
from riskbound.solvers.newton.proximal import FEW_COEFFICIENTS, ActiveSetNewton, ProximalNewton
from riskbound.solvers.newton.quasi_newton import SampledNewton
from riskbound.solvers.newton.row_span import RowSpan, suits_row_span
from riskbound.solvers.newton.sampling import draw
from riskbound.solvers.solution import Solution

CHEAP_HESSIAN = 2e7  # Multiply-adds: a millisecond or two.
FULL_PRECISION = 1e-7  # The last step of exact Newton squares this.
MAX_FACTORED = 1500  # The side of the largest matrix that is worth factorising.
MAX_BLOCK_VALUES = 1e8  # In the factors of all classes together.
FEW_SCORES = 3  # With more, the whole Hessian costs more than its off-diagonal blocks save.
SAMPLED_STEPS = 20  # Well-conditioned fits need about ten.
PROXIMAL_STEPS = 30  # Coordinate descent is crawling if Newton's method needs more.
PATIENCE = 6  # Conjugate gradients may spend as much as this many exact Hessians would.
FEW_ROWS = 1.2  # Rows are few if there are at most this many for each feature,
SMALL = 300  # or fewer than both this and the parameters.
LIGHT_SWEEPS = 150  # A Hessian is then built only if this many products have not been enough,
CHEAP_FOR_FEW_ROWS = 7e6  # or if it costs no more than this.
NEAR = 1e-2  # A warm start any further out is beaten by a wide solver from nothing.
PILOT_SHARE = 1 / 20  # With rows to spare, the start is the optimum of this share of them,
PILOT_ROWS_PER_PARAMETER = 100  # provided that they are enough to settle it,
PILOT_COST = 1e8  # and that a pass over all rows costs this many multiply-adds.


def minimise(
    objective: LinearObjective,
    start: Floats | None = None,
    *,
    tol: float,
    max_iter: int,
    exact: bool = False,
    proved: bool = True,
) -> Solution:
    """Minimise from θ = `start`. With `exact`, every step uses the exact Hessian.

    Unless `proved`, convergence is judged by Newton's decrement alone, which suits only a start.
    """
    few_rows = _has_few_rows(objective)
    cheap = _hessian_cost(objective) < (CHEAP_FOR_FEW_ROWS if few_rows else CHEAP_HESSIAN)
    wide = objective.n_parameters > MAX_FACTORED
    exact_steps = cheap or exact
    goal = gap_goal(objective, tol) if proved else None
    may_detour = max_iter > 0 and not exact_steps
    if may_detour and wide and suits_dual_ascent(objective) and not _is_near(objective, start):
        quick = ascend_dual(objective, tol, max_iter)
        if quick.converged:
            return quick
        start = quick.coef if quick.optimality < 1 else start
    elif may_detour and suits_row_span(objective) and not _is_near(objective, start):
        return _through_row_span(objective, tol, max_iter)
    first = start if start is not None else objective.start() if exact else _pilot(objective)
    direction = _direction(objective, tol, goal, exact_steps)
    aim = min(tol, FULL_PRECISION) if exact_steps else tol
    return newton(objective, first, direction, aim, max_iter, objective.is_short, enough=tol)


def _through_row_span(objective: LinearObjective, tol: float, max_iter: int) -> Solution:
    span = RowSpan(objective)
    small = minimise(span.objective, tol=tol, max_iter=max_iter, proved=False)
    spent = small.iterations - small.converged  # Its last one is repeated on the whole.
    direction = _direction(objective, tol, gap_goal(objective, tol), exact=False)
    start = span.lift(small.coef)
    whole = newton(objective, start, direction, tol, max_iter - spent, objective.is_short)
    return replace(whole, iterations=spent + whole.iterations)


def _direction(
    objective: LinearObjective, tol: float, goal: float | None, exact: bool
) -> Direction:
    careful = partial(_careful_direction, tol=tol, exact=exact)
    is_large_lasso = objective.l1 is not None and objective.n_parameters > FEW_COEFFICIENTS
    quick = (
        None
        if objective.design.is_wild and not is_large_lasso
        else _quick_direction(objective, tol, exact)
    )
    if goal is None or isinstance(objective.loss, SquaredHingeLoss):  # It has a gap of its own.
        return quick or careful(objective)
    factorable = objective.n_parameters <= 2 * MAX_FACTORED
    return Proved(objective, careful, tol, goal, quick, factorable)


def _careful_direction(objective: LinearObjective, tol: float, exact: bool) -> Direction:
    if objective.l1 is not None:
        return ActiveSetNewton(objective)
    if exact or objective.n_parameters <= MAX_FACTORED:
        return exact_direction(objective)
    return _approximate_direction(objective, min(tol, FLOAT32_TOL / 2))


def _quick_direction(objective: LinearObjective, tol: float, exact: bool) -> Direction | None:
    if objective.l1 is not None:
        formed = exact or objective.n_parameters <= min(MAX_FACTORED, objective.design.n_rows)
        proximal, steps = ProximalNewton(objective, objective.l1, formed=formed), itertools.count(1)
        careful = ActiveSetNewton(objective)
        return lambda point: (careful if next(steps) > PROXIMAL_STEPS else proximal)(point)
    if exact:
        return None
    usual = _approximate_direction(objective, tol)
    if not _has_few_rows(objective) or objective.design.n_columns > MAX_FACTORED:
        return usual
    light = TruncatedNewton(objective, diagonal_preconditioner, tol)
    return lambda point: (usual if light.sweeps > LIGHT_SWEEPS else light)(point)


def _approximate_direction(objective: LinearObjective, tol: float) -> Direction:
    n_columns, n_parameters = objective.design.n_columns, objective.n_parameters
    if objective.shape[0] <= FEW_SCORES and n_parameters <= MAX_FACTORED:
        steps = itertools.count(1)
        return _or_exact(
            objective, SampledNewton(objective, tol), lambda: next(steps) > SAMPLED_STEPS
        )
    by_blocks = n_columns <= MAX_FACTORED and n_parameters * n_columns <= MAX_BLOCK_VALUES
    preconditioner = block_preconditioner if by_blocks else _wide_preconditioner(objective)
    is_split = 0 < objective.design.wild.sum() * objective.shape[0] <= MAX_FACTORED
    if is_split:
        preconditioner = beside_wild_columns(preconditioner)
    truncated = TruncatedNewton(objective, preconditioner, tol, fresh=is_split or not by_blocks)
    if n_parameters > 2 * MAX_FACTORED:
        return truncated
    budget = PATIENCE * max(10, _hessian_cost(objective) / objective.sweep_cost)
    return _or_exact(objective, truncated, lambda: truncated.sweeps > budget)


def _wide_preconditioner(objective: LinearObjective) -> Preconditioner:
    design, penalty = objective.design, objective.penalty
    if issparse(design.storage.matrix) and penalty and penalty.quadratic:
        ridge = objective.penalty_diagonal(np.zeros(objective.shape))[0]
        if ridge[design.slopes].all():
            return HeavyRows(objective, ridge)
    return diagonal_preconditioner


def _or_exact(objective: LinearObjective, fast: Direction, slow: Callable[[], bool]) -> Direction:
    """A fit that drags on is ill conditioned, and only the exact Hessian can be trusted there."""
    exact = exact_direction(objective)
    return lambda point: (exact if slow() else fast)(point)


def _has_few_rows(objective: LinearObjective) -> bool:
    """Whether the Hessian is a ridge plus a matrix of low rank, as suits conjugate gradients."""
    n_rows, n_features = objective.design.n_rows, objective.design.n_features
    few = n_rows <= FEW_ROWS * n_features or n_rows <= min(SMALL, objective.n_parameters)
    return few and bool(objective.plain_ridge)


def _is_near(objective: LinearObjective, start: Floats | None) -> bool:
    """Whether the ridge alone shows that a step or two from `start` will do."""
    if start is None:
        return False
    point, slopes = objective.at(start), objective.design.slopes
    gradient, ridge = point.gradient[slopes], objective.penalty_diagonal(start)[0, slopes]
    return bool(gradient @ (gradient / ridge) <= NEAR**2 * point.value)


def _hessian_cost(objective: LinearObjective) -> float:
    return objective.design.n_rows * objective.hessian_row_cost + objective.n_parameters**3 / 3


def _pilot(objective: LinearObjective) -> Floats | Point:
    design, plain = objective.design, objective.start()
    size = PILOT_SHARE * design.n_rows
    if (
        size < PILOT_ROWS_PER_PARAMETER * objective.n_parameters
        or objective.sweep_cost < PILOT_COST
    ):
        return plain
    rows, factors = draw(objective.loss.weights, size)
    with listening(None):
        pilot = minimise(
            objective.take(rows, factors[rows]), plain, tol=1e-2, max_iter=12, proved=False
        )
    # A sample that is separated, or lacks a rare class, gives a start that is far out.
    if pilot.converged and (point := objective.at(pilot.coef)).value < 1.5 * pilot.state.value:
        return point
    return plain
