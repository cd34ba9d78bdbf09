"""Estimates and their errors from rows in partitions."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from riskbound.design.design import Design
from riskbound.design.partitioned import LabelledBlock, PartitionedDesign, Survey
from riskbound.inference.columns import Basis, independent_columns
from riskbound.inference.cone import MOST_TAKEN
from riskbound.inference.estimate import (
    MAX_ITERATIONS,
    TOLERANCE,
    Estimate,
    Optimum,
    approximated,
    inverse,
    require_columns,
    require_room,
)
from riskbound.inference.existence import MOST_FACTORED, warn_of_aliases, warn_of_separation
from riskbound.inference.likelihoods.multinomial import Multinomial
from riskbound.inference.sample import PartitionedSample, Sample
from riskbound.inference.sandwich import gradient_squares
from riskbound.inference.separation import growth
from riskbound.inference.study import Study
from riskbound.objectives.objective import Point
from riskbound.objectives.pairs import against_reference
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats, dense
from riskbound.runtime.errors import InputError
from riskbound.solvers.linalg.condensed import Scatter, exactly_dependent
from riskbound.solvers.linalg.symmetric import WEAK, SymmetricSolver
from riskbound.solvers.newton.descent import Step, newton
from riskbound.solvers.newton.partitioned import direction_of, minimise_partitioned
from riskbound.solvers.newton.proofs import count_deficits
from riskbound.solvers.solution import Solution, Status

VISIBLE_TOL = 1e-4  # Much closer to a separated fit's limit, rounding hides that it still moves.
# A step that gains less than this share of a row's weight, or of the value, and yet moves a score
# far, would give that score a standard error in the hundreds.
NO_GAIN_OF_A_ROW, NO_GAIN = 1e-7, 1e-12
FAR_MOVE = 10.0  # Of a score. It takes over 30 for a probability to be lost in rounding.


def estimate_partitioned(
    sample: PartitionedSample, penalty: Penalty | None, study: Study
) -> Estimate:
    """By maximum likelihood, or under a prior. Its basis has the design of a sample."""
    require_room(sample.design.n_columns, sample.n_classes)
    design, basis = sample.design, Basis.of_all_columns(sample.design.sampled)
    if penalty is None and (independent := independent_partitioned(design)):
        design, basis = _on_basis(design, require_columns(independent))
    objective = sample.objective(design, penalty)
    solution, drift = checked_minimum(objective, None, TOLERANCE, MAX_ITERATIONS)
    if drift is not None:
        drift = drift @ basis.to_coef.T / np.linalg.norm(basis.to_coef, axis=1)
        names = [study.columns[j] for j in basis.kept]
        raise InputError(
            f"The classes are separated: {growth(drift, study.classes, names, design.slopes)} "
            "Infinite estimates are reported only for a table in memory. Merge or drop those "
            "terms, or give a prior, such as StudentTPrior()."
        )
    model = Multinomial(sample, basis)
    if penalty:
        return approximated(model, objective, solution)
    theta, value = solution.coef, solution.state.value
    covariance, optima = inverse(objective.hessian(solution.state)), [Optimum(theta, value)]
    found = Estimate(model, "ml", objective, theta, covariance, 2 * value, solution, optima)
    if study.robust:
        meat = design.total(partial(_gradient_squares, sample.n_classes, theta))
        found.robust_covariance = covariance @ meat @ covariance
    return found


def checked_fit(
    objective: PartitionedObjective,
    start: Floats | None,
    max_iter: int,
    classes: list[Any],
    names: list[str],
) -> Solution:
    """An estimator's fit, with a warning if its optimum is infinite or not unique."""
    design = objective.design
    is_tested = not objective.penalty and objective.n_parameters <= MOST_FACTORED
    if is_tested and (basis := independent_partitioned(design)):
        warn_of_aliases(basis, names)
    solution, drift = checked_minimum(objective, start, objective.tol, max_iter)
    if drift is not None:
        finding = growth(against_reference(drift), classes, names, design.slopes)
        warn_of_separation(f"The classes are separated: {finding}", "Use a finite C.")
    return solution


def checked_minimum(
    objective: PartitionedObjective, start: Floats | None, tol: float, max_iter: int
) -> tuple[Solution, Floats | None]:
    """The solution and, if the classes are separated, the direction in which it runs off.

    A Newton step that moves no margin by as much as 1 corrects the rows' probabilities into masses
    that balance, which proves that the optimum exists (see `cone`). Under separation every step
    moves some margin by 1, while its gain fades. `MOST_TAKEN` leaves room for a Hessian that was
    kept from a short step before.
    """
    if objective.l1 is not None:
        return minimise_partitioned(objective, start, tol=tol, max_iter=max_iter), None
    rough = minimise_partitioned(objective, start, tol=max(tol, VISIBLE_TOL), max_iter=max_iter)
    if not rough.converged:
        return rough, None
    point, direction = rough.state, direction_of(objective, tol)
    least_gain = max(NO_GAIN_OF_A_ROW * objective.mean_weight, NO_GAIN * point.value)
    if (drift := _lost_direction(objective, point, least_gain)) is not None:
        return replace(rough, status=Status.UNBOUNDED), drift
    for spent in range(rough.iterations - 1, max_iter):
        step = direction(point)
        if _keeps_masses(objective, point, step.direction):
            last = newton(objective, point, direction, tol, max_iter - spent, objective.is_short)
            return replace(last, iterations=spent + last.iterations), None
        if step.decrement <= least_gain:
            limit = Solution(point.theta, Status.UNBOUNDED, rough.optimality, spent + 1, point)
            return limit, step.direction.reshape(objective.shape)
        point = newton(objective, point, partial(_same, step), 0.0, 1).state
    return Solution(point.theta, Status.ITERATION_LIMIT, rough.optimality, max_iter, point), None


def _lost_direction(
    objective: PartitionedObjective, point: Point, least_gain: float
) -> Floats | None:
    """The part of θ that has already run off so far that rounding hides its gradient.

    Newton's step is then 0, which proves nothing. The Hessian is singular along that part, as it
    is along aliased columns, but those move no score.
    """
    if objective.penalty or objective.design.is_wild or not objective.formed:
        return None
    if SymmetricSolver(hessian := objective.hessian(point)).is_definite:
        return None
    values, vectors = np.linalg.eigh(hessian)
    flat = vectors[:, values < WEAK * values[-1]]
    drift = (flat @ (point.theta @ flat)).reshape(objective.shape)
    if objective.is_short(drift) or (move := objective.longest_move(drift)) < FAR_MOVE:
        return None
    return drift if objective.loss_along(point, drift[None]) <= least_gain * move**2 else None


def _keeps_masses(objective: PartitionedObjective, point: Point, step: Floats) -> bool:
    if objective.design.is_wild:  # Any step moves a wild row far, but its mass may have vanished.
        return not objective.summed(count_deficits, point, step / MOST_TAKEN)
    return objective.is_short(step) or objective.longest_move(step) < MOST_TAKEN


def _same(step: Step, _: object) -> Step:
    return step


def independent_partitioned(design: PartitionedDesign) -> Basis | None:
    """None if the columns are fit to use as they are, which the sample usually shows."""

    def examined(X: Any) -> Basis | None:
        own = Design(X, intercept=design.intercept, robust=True)
        basis = independent_columns(X, own)
        return None if basis.design is own else basis

    if examined(design.sample.X) is None:
        return None
    scatter = design.blocks.map(lambda b: Scatter.of(b.X, np.ones(len(b.y)))).fold(Scatter.joined)
    rows, weights = scatter.rows()
    return examined(exactly_dependent(rows, weights, scatter.precision))


def _on_basis(design: PartitionedDesign, basis: Basis) -> tuple[PartitionedDesign, Basis]:
    """The design whose columns are those of the basis, and the basis in its coordinates."""
    first = int(design.intercept)
    features, mixing = basis.kept[first:] - first, basis.to_coef[first:, first:]
    blocks = design.blocks.map(partial(_mixed, features, design.centre[features], mixing))
    mixed = PartitionedDesign.of(blocks, Survey.of(blocks), intercept=design.intercept, robust=True)
    to_coef = basis.to_coef.copy()
    to_coef[:first, first:] = -design.centre[features] @ mixing
    to_coef = to_coef @ Basis.of_all_columns(mixed.sampled).to_coef
    return mixed, replace(basis, design=mixed.sampled, to_coef=to_coef)


def _mixed(features: Any, centre: Floats, mixing: Floats, block: LabelledBlock) -> LabelledBlock:
    return block._replace(X=(dense(block.X[:, features]) - centre) @ mixing)


def _gradient_squares(
    n_classes: int, theta: Floats, design: Design, block: LabelledBlock
) -> Floats:
    sample = Sample.of(n_classes, block)
    scores = Multinomial(sample, Basis.of_all_columns(design)).scores(np.array(theta))
    return gradient_squares(sample, scores, len(theta))
