"""Minimising a penalised loss over rows in memory, by the stages that `routes` plans."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from riskbound.objectives.linear import FLOAT32_ROUNDING, Float32Objective, LinearObjective
from riskbound.objectives.losses import LogisticLoss, SquaredHingeLoss
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats
from riskbound.runtime.progress import listening
from riskbound.solvers.newton import routes
from riskbound.solvers.newton.conjugate import TruncatedNewton
from riskbound.solvers.newton.descent import Direction, newton
from riskbound.solvers.newton.dual_logistic import ascend_dual
from riskbound.solvers.newton.duality import estimated_gap, gap_goal
from riskbound.solvers.newton.exact import exact_direction
from riskbound.solvers.newton.proofs import Checked, Method, Proved
from riskbound.solvers.newton.proximal import ActiveSetNewton, ProximalNewton
from riskbound.solvers.newton.quasi_newton import Carried, QuasiNewton, step_cost
from riskbound.solvers.newton.routes import SUBSAMPLE_SHARE, Shape, takes_exact_steps
from riskbound.solvers.newton.row_span import RowSpan
from riskbound.solvers.newton.sampling import draw
from riskbound.solvers.solution import Solution, Stage, Status

FULL_PRECISION = 1e-7  # The last step of exact Newton squares this.
NEAR = 1e-2  # A warm start with this optimality needs only a step or two.
STEPS_PER_ITERATION = 10  # Of L-BFGS. They cost about as much as one step of Newton-CG.
SUBSAMPLE_SLACK = 1.5  # All the rows' value at a sample's optimum may be this many times its own.

Start = Floats | Point
# From a start, within a number of iterations and the stage's budget.
Solver = Callable[[Start, int, float], Solution]


def minimise(
    objective: LinearObjective,
    start: Floats | None = None,
    *,
    tol: float,
    max_iter: int,
    exact: bool = False,
    proved: bool = True,
    carried: Carried | None = None,
) -> Solution:
    """Minimise from θ = `start`. With `exact`, every step uses the exact Hessian.

    Unless `proved`, convergence is judged by Newton's decrement alone, which suits only a start.
    Fits of one loss to one design may share what is `carried`, one after another.
    """
    first: Start = objective.start() if start is None else objective.at(start)
    shape = _shape_of(objective, first, tol, exact or not max_iter)
    # The squared hinge has a duality gap of its own.
    proved = proved and not isinstance(objective.loss, SquaredHingeLoss)
    solvers = _Stages(objective, shape, tol, proved, carried).solvers()
    return follow(routes.plan(shape), solvers, first, max_iter)


def follow(
    route: Sequence[Stage], solvers: Mapping[str, Solver], start: Start, max_iter: int
) -> Solution:
    """Each stage starts where the last one ended, until one converges."""
    spent, names = 0, []
    for stage in route:
        solution = solvers[stage.name](start, max_iter - spent, stage.budget)
        spent += solution.iterations
        names += [stage.name, *solution.stages]
        if solution.converged or (solution.iterations and spent >= max_iter):
            break
        start = solution.state or solution.coef
    status = solution.status if solution.converged or spent < max_iter else Status.ITERATION_LIMIT
    return Solution(solution.coef, status, solution.optimality, spent, solution.state, tuple(names))


def only_a_start(start: Start, iterations: int = 0) -> Solution:
    theta, state = (start.theta, start) if isinstance(start, Point) else (start, None)
    return Solution(theta, Status.STALLED, math.inf, iterations, state)


def _shape_of(objective: LinearObjective, start: Start, tol: float, exact: bool) -> Shape:
    design, loss = objective.design, objective.loss
    has_ridge, is_warm = objective.has_ridge and objective.l1 is None, isinstance(start, Point)
    is_near = False
    if has_ridge and isinstance(start, Point):  # The ridge alone bounds what is left to gain.
        is_near = 2 * estimated_gap(objective, start) <= NEAR**2 * start.value
    has_dual = isinstance(loss, LogisticLoss) and loss.is_fusable and design.is_sparse
    return Shape(
        design.n_rows,
        design.n_columns,
        loss.n_scores,
        pass_cost=objective.sweep_cost,
        step_cost=step_cost(objective),
        hessian_cost=design.n_rows * objective.hessian_row_cost + objective.n_parameters**3 / 3,
        goal=gap_goal(objective, tol),
        has_l1=objective.l1 is not None,
        is_wild=design.is_wild,
        is_sparse=design.is_sparse,
        has_ridge=has_ridge,
        row_curvature=objective.mean_weight * objective.row_length if has_ridge else math.inf,
        has_float32=objective.has_float32_pass and 1e-8 < objective.mean_weight < 1e8,
        has_plain_ridge=bool(objective.plain_ridge),
        has_dual=has_dual and not design.is_shifted,
        empty_share=_empty_share(objective),
        is_warm=is_warm,
        is_near=is_near,
        wants_exact=exact,
    )


def _empty_share(objective: LinearObjective) -> float:
    design = objective.design
    if not (design.is_sparse and objective.has_ridge and design.reach.any()):
        return 0.0
    n_empty = design.n_features - np.count_nonzero(design.reach)
    return float(n_empty * objective.shape[0] / design.storage.matrix.nnz)


class _Stages:
    def __init__(
        self,
        objective: LinearObjective,
        shape: Shape,
        tol: float,
        proved: bool,
        carried: Carried | None,
    ) -> None:
        self._carried = carried
        self._objective, self._shape, self._tol, self._proved = objective, shape, tol, proved

    def solvers(self) -> dict[str, Solver]:
        return {
            "occupied-columns": self._occupied_columns,
            "subsample": self._subsample,
            "dual-ascent": self._dual_ascent,
            "l-bfgs-float32": self._rounded_quasi_newton,
            "l-bfgs": self._quasi_newton,
            "row-span": self._row_span,
            "newton": partial(self._last_resort, exact_direction),
            "newton-cg": partial(self._last_resort, partial(TruncatedNewton, tol=self._tol)),
            "proximal-newton": partial(self._proximal, True),
            "coordinate-descent": partial(self._proximal, False),
            "active-set": partial(self._last_resort, ActiveSetNewton),
        }

    def _descend(self, direction: Direction, start: Start, max_steps: float) -> Solution:
        objective, tol = self._objective, self._tol
        aim = min(tol, FULL_PRECISION) if takes_exact_steps(self._shape) else tol
        return newton(objective, start, direction, aim, int(max_steps), objective.is_short, tol)

    def _checked(self, direction: Direction) -> Direction:
        objective, shape = self._objective, self._shape
        if not self._proved:
            return direction
        return Checked(objective, direction, self._tol, shape.goal, shape.is_factorable)

    def _last_resort(self, method: Method, start: Start, max_iter: int, budget: float) -> Solution:
        objective, goal = self._objective, self._shape.goal
        direction = (
            Proved(objective, method, self._tol, goal) if self._proved else method(objective)
        )
        return self._descend(direction, start, min(max_iter, budget))

    def _proximal(self, formed: bool, start: Start, max_iter: int, budget: float) -> Solution:
        direction = ProximalNewton(self._objective, formed=formed)
        return self._descend(self._checked(direction), start, min(max_iter, budget))

    @cached_property
    def _secants(self) -> QuasiNewton:
        """What it learns in float32 serves in float64 too."""
        return QuasiNewton(self._objective, self._tol, self._shape, self._carried)

    def _rounded_quasi_newton(self, start: Start, max_iter: int, budget: float) -> Solution:
        whole, steps = self._objective, min(budget, max_iter // 2 * STEPS_PER_ITERATION)
        rounded = Float32Objective(whole.design, whole.loss, whole.penalty)
        if self._carried:
            rounded.panels = self._carried.panels = self._carried.panels or rounded.panels
        if isinstance(start, Point):  # Its value is to be compared with rounded ones.
            start = replace(start, rounding=FLOAT32_ROUNDING)
        found = newton(rounded, start, self._secants, self._tol, int(steps), lambda step: True)
        return only_a_start(found.coef, found.iterations // STEPS_PER_ITERATION)

    def _quasi_newton(self, start: Start, max_iter: int, budget: float) -> Solution:
        left = max(budget - self._secants.steps, min(budget, STEPS_PER_ITERATION))
        steps = min(left, -(-max_iter // 2) * STEPS_PER_ITERATION)
        found = self._descend(self._checked(self._secants), start, steps)
        return replace(found, iterations=-(-found.iterations // STEPS_PER_ITERATION))

    def _dual_ascent(self, start: Start, max_iter: int, budget: float) -> Solution:
        found = ascend_dual(self._objective, self._tol, max_iter, budget)
        if found.converged:
            return found
        return only_a_start(found.state if found.optimality < 1 else start)

    def _row_span(self, start: Start, max_iter: int, _: float) -> Solution:
        span = RowSpan(self._objective)
        found = minimise(span.objective, tol=self._tol, max_iter=max_iter - 1, proved=False)
        return only_a_start(span.lift(found.coef) if found.converged else start, found.iterations)

    def _occupied_columns(self, start: Start, max_iter: int, _: float) -> Solution:
        whole, features = self._objective, np.flatnonzero(self._objective.design.reach)
        chosen, theta, gradient = (
            whole.positions(features),
            whole.start(),
            np.zeros(whole.n_parameters),
        )
        found = minimise(
            whole.with_features(features),
            start.theta[chosen] if isinstance(start, Point) else None,
            tol=self._tol,
            max_iter=max_iter,
            exact=self._shape.wants_exact,
            proved=self._proved,
        )
        coef, last = theta.copy(), found.state
        coef[chosen], theta[chosen], gradient[chosen] = found.coef, last.theta, last.gradient
        return replace(found, coef=coef, state=replace(last, theta=theta, gradient=gradient))

    def _subsample(self, start: Start, *_: float) -> Solution:
        objective = self._objective
        rows, factors = draw(objective.loss.weights, SUBSAMPLE_SHARE * objective.design.n_rows)
        sampled = objective.take(rows, factors[rows])
        return from_sample(sampled, objective.at, start, tol=1e-2, max_iter=12)


def from_sample(
    sampled: LinearObjective,
    evaluate: Callable[[Floats], Point],
    plain: Start,
    *,
    tol: float,
    max_iter: int,
) -> Solution:
    """The sample's optimum, unless it is far out, as when the sample is separated."""
    with listening(None):
        found = minimise(sampled, tol=tol, max_iter=max_iter, proved=False)
    if (
        found.converged
        and (point := evaluate(found.coef)).value < SUBSAMPLE_SLACK * found.state.value
    ):
        return only_a_start(point)
    return only_a_start(plain)
