"""Newton's method over partitions: the usual directions, chosen so that the passes are few."""

from dataclasses import replace

import numpy as np

from riskbound.objectives.losses import SquaredHingeLoss
from riskbound.objectives.objective import Point
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import listening
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.newton.conjugate import TruncatedNewton
from riskbound.solvers.newton.descent import Direction, Step, newton
from riskbound.solvers.newton.duality import Proved, gap_goal
from riskbound.solvers.newton.exact import exact_direction
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.newton.preconditioners import Operator, from_diagonal
from riskbound.solvers.newton.proximal import FIRST_SET, ActiveSetNewton, ProximalNewton
from riskbound.solvers.newton.sampling import SPIKY
from riskbound.solvers.solution import Solution, Status

PILOT_TOL, PILOT_STEPS = 1e-4, 25
PILOT_SLACK = 1.5  # All the rows' value at the sample's optimum may be this many times its own.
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
    first = _pilot(objective) if start is None else start
    if objective.l1 is not None and not objective.formed:
        return _by_working_sets(objective, objective.l1, first, tol, max_iter)
    return newton(objective, first, direction_of(objective, tol), tol, max_iter, objective.is_short)


def direction_of(objective: PartitionedObjective, tol: float) -> Direction:
    usual: Direction
    if objective.l1 is not None:
        usual = ProximalNewton(objective, objective.l1, formed=True)
    elif objective.formed:
        usual = exact_direction(objective)
    else:
        usual = TruncatedNewton(objective, _diagonal_preconditioner, tol)

    def direction(point: Point) -> Step:
        step, objective.precise = usual(point), not _float32_will_serve(objective, point)
        return step._replace(trusted=False) if point.curvature.is_estimate else step

    if isinstance(objective.sampled.loss, SquaredHingeLoss):  # Its caller finds the gap itself.
        return direction
    goal = gap_goal(objective, tol)
    if objective.l1 is None:
        return Proved(objective, lambda _: direction, tol, goal)
    quick = None if objective.design.is_wild else direction
    return Proved(objective, lambda _: ActiveSetNewton(objective), tol, goal, quick)


def _pilot(objective: PartitionedObjective) -> Floats | Point:
    plain = objective.start()
    with listening(None):
        pilot = minimise(
            objective.sampled, plain, tol=PILOT_TOL, max_iter=PILOT_STEPS, proved=False
        )
    if not pilot.converged:
        return plain
    point = (objective.estimated_at if _sample_will_serve(objective) else objective.at)(pilot.coef)
    # A sample that is separated, or too small for the columns, gives a start that is far out.
    return point if point.value < PILOT_SLACK * pilot.state.value else plain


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


def _diagonal_preconditioner(objective: PartitionedObjective, point: Point, _: bool) -> Operator:
    return from_diagonal(objective, point, point.curvature.matrices.copy())


def _by_working_sets(
    objective: PartitionedObjective, l1: Floats, start: Floats | Point, tol: float, max_iter: int
) -> Solution:
    """An L1 fit of wide data: fit some features, and add those that then want to move."""
    design, penalty = objective.design, objective.penalty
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
