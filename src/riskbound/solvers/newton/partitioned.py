"""Newton's method over partitions: the usual directions, chosen so that the passes are few."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskbound.objectives.linear import SPIKY
from riskbound.objectives.losses import SquaredHingeLoss
from riskbound.objectives.objective import Point
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.solvers.linalg.symmetric import Operator, SymmetricSolver
from riskbound.solvers.newton import routes
from riskbound.solvers.newton.conjugate import TruncatedNewton
from riskbound.solvers.newton.descent import Direction, Step, newton
from riskbound.solvers.newton.duality import gap_goal
from riskbound.solvers.newton.exact import exact_direction
from riskbound.solvers.newton.minimise import Solver, Start, follow, from_sample
from riskbound.solvers.newton.preconditioners import from_diagonal
from riskbound.solvers.newton.proofs import Checked, Proved
from riskbound.solvers.newton.proximal import FIRST_SET, ActiveSetNewton, ProximalNewton
from riskbound.solvers.newton.routes import Shape
from riskbound.solvers.solution import Solution, Status

SAMPLE_TOL, SAMPLE_STEPS = 1e-4, 25
ROWS_PER_PARAMETER = 100  # In a sample whose Hessian is good enough for the first step.
FLOAT32_TOL, FLOAT32_PIVOT = 1e-6, 1e-2  # The least that allow a Hessian in float32.
MAX_WORKING = 5000  # Parameters. Each partition's part of the Hessian then takes 200 MB.


def minimise_partitioned(
    objective: PartitionedObjective,
    start: Floats | Point | None = None,
    *,
    tol: float,
    max_iter: int,
) -> Solution:
    """Minimise from θ = `start`, or else from the optimum of the design's sample."""
    design, goal = objective.design, gap_goal(objective, tol)

    def descend(direction: Direction, start: Start, max_iter: int, _: float) -> Solution:
        return newton(objective, start, direction, tol, max_iter, objective.is_short)

    def subsample(plain: Start, *_: float) -> Solution:
        evaluate = objective.estimated_at if _sample_will_serve(objective) else objective.at
        return from_sample(
            objective.sampled, evaluate, plain, tol=SAMPLE_TOL, max_iter=SAMPLE_STEPS
        )

    def proximal(*limits: Any) -> Solution:
        direction = _on_partitions(objective, ProximalNewton(objective, formed=True))
        return descend(direction if is_hinge else Checked(objective, direction, tol, goal), *limits)

    def active_set(*limits: Any) -> Solution:
        return descend(Proved(objective, ActiveSetNewton, tol, goal), *limits)

    is_hinge = isinstance(objective.sampled.loss, SquaredHingeLoss)
    solvers: dict[str, Solver] = {
        "subsample": subsample,
        "newton": lambda *limits: descend(direction_of(objective, tol), *limits),
        "newton-cg": lambda *limits: descend(direction_of(objective, tol), *limits),
        "proximal-newton": proximal,
        "active-set": proximal if is_hinge else active_set,
        "working-sets": lambda start, max_iter, _: _by_working_sets(
            objective, start, tol, max_iter
        ),
    }
    shape = Shape(
        design.n_rows,
        design.n_columns,
        objective.shape[0],
        has_l1=objective.l1 is not None,
        is_wild=design.is_wild,
        is_partitioned=True,
        is_warm=start is not None,
        wants_exact=objective.formed,
    )
    return follow(
        routes.plan(shape), solvers, objective.start() if start is None else start, max_iter
    )


def direction_of(objective: PartitionedObjective, tol: float) -> Direction:
    """For an objective with no L1 term."""
    if objective.formed:
        direction = _on_partitions(objective, exact_direction(objective))
    else:
        direction = _on_partitions(objective, TruncatedNewton(objective, tol, _diagonal))
    if isinstance(objective.sampled.loss, SquaredHingeLoss):  # Its caller finds the gap itself.
        return direction
    return Proved(objective, lambda _: direction, tol, gap_goal(objective, tol))


def _on_partitions(objective: PartitionedObjective, usual: Direction) -> Direction:
    def direction(point: Point) -> Step:
        step, objective.precise = usual(point), not _float32_will_serve(objective, point)
        return step._replace(trusted=False) if point.curvature.is_estimate else step

    return direction


def _sample_will_serve(objective: PartitionedObjective) -> bool:
    """Whether the sample's Hessian gives as good a first step as the true one.

    Its error is of the same order as that of the sample's optimum, so the step still squares the
    latter. That fails for a column that owes its variance to a few rows.
    """
    design, weights = objective.design, objective.design.sample.weights
    effective_rows = weights.sum() ** 2 / (weights @ weights)
    return (
        objective.formed
        and len(weights) < design.n_rows
        and effective_rows >= ROWS_PER_PARAMETER * objective.n_parameters
        and bool(np.all(design.reach <= SPIKY * design.scale))
    )


def _float32_will_serve(objective: PartitionedObjective, point: Point) -> bool:
    """For the next Hessian, which takes half the time then. The gradient is always in float64."""
    return (
        objective.formed
        and not objective.design.is_wild
        and objective.tol >= FLOAT32_TOL
        and 1e-10 < objective.mean_weight < 1e10
        and SymmetricSolver(objective.hessian(point)).least_pivot > FLOAT32_PIVOT
    )


def _diagonal(objective: PartitionedObjective, point: Point) -> Operator:
    return from_diagonal(objective, point, point.curvature.matrices.copy())


def _by_working_sets(
    objective: PartitionedObjective, start: Start, tol: float, max_iter: int
) -> Solution:
    """An L1 fit of wide data: fit some features, and add those that then want to move."""
    design, penalty, l1 = objective.design, objective.penalty, objective.l1
    assert isinstance(penalty, QuadraticPenalty)
    point = start if isinstance(start, Point) else objective.at(start)
    features: Ints = np.arange(0)
    solution, spent = None, 0
    while True:
        theta = point.theta.reshape(objective.shape)
        excess = (np.abs(point.gradient) - l1).reshape(objective.shape).max(axis=0)[design.slopes]
        excess[theta[:, design.slopes].any(axis=0)] = np.inf
        if solution and (not solution.converged or np.all(np.delete(excess, features) <= 0)):
            return replace(solution, coef=point.theta, iterations=spent, state=point)
        if solution and spent >= max_iter:
            return Solution(point.theta, Status.ITERATION_LIMIT, np.inf, spent, point)
        features = _working_set(excess, len(theta))
        columns = np.r_[: int(design.intercept), features + design.intercept]
        part = PartitionedObjective(
            design.features(features),
            objective.loss_of,
            penalty.take(features),
            formed=True,
            tol=objective.tol,
        )
        solution = minimise_partitioned(
            part, theta[:, columns].ravel(), tol=tol, max_iter=max_iter - spent
        )
        theta = np.zeros(objective.shape)
        theta[:, columns] = solution.coef.reshape(part.shape)
        point, spent = objective.at(theta.ravel()), spent + solution.iterations


def _working_set(excess: Floats, n_scores: int) -> Ints:
    used, room = np.count_nonzero(np.isinf(excess)), MAX_WORKING // n_scores
    if used >= room:
        raise InputError(
            f"On partitioned data an L1 fit is limited to {MAX_WORKING:,} coefficients that are "
            "not 0. Lower C, or use the L2 penalty."
        )
    size = min(room, 2 * used + FIRST_SET // n_scores + 1, max(1, np.count_nonzero(excess > 0)))
    return np.sort(np.argsort(-excess, kind="stable")[:size])
