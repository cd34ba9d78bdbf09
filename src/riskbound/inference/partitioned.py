"""Estimates and their errors from rows in partitions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from riskbound.design.design import Design
from riskbound.design.partitioned import Block, PartitionedDesign, Survey
from riskbound.design.storage import Moments
from riskbound.inference.columns import Basis, independent_columns
from riskbound.inference.cone import MOST_TAKEN
from riskbound.inference.diagnostics import gradient_squares
from riskbound.inference.estimate import (
    MAX_ITERATIONS,
    TOLERANCE,
    Estimate,
    Optimum,
    approximated,
    inverse,
    require_room,
)
from riskbound.inference.sample import Sample
from riskbound.inference.separation import leading_limits
from riskbound.inference.study import Study
from riskbound.objectives.losses import Loss
from riskbound.objectives.objective import Point
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.solvers.linalg.condensed import Scatter, exactly_dependent
from riskbound.solvers.newton.descent import Step, newton
from riskbound.solvers.newton.duality import count_deficits
from riskbound.solvers.newton.partitioned import direction_of, minimise_partitioned
from riskbound.solvers.solution import Solution, Status

VISIBLE_TOL = 1e-4  # Much closer to a separated fit's limit, rounding hides that it still moves.
# A step that gains less than this share of a row's weight, or of the value, and yet moves a score
# far, would give that score a standard error in the hundreds.
NO_GAIN_OF_A_ROW, NO_GAIN = 1e-7, 1e-12


@dataclass(frozen=True)
class PartitionedSample(Sample):
    """Its arrays are only the design's sample, whose weights add up to each class's total."""

    design: Any = None
    whole_weights: bool = True
    in_memory = False

    @classmethod
    def of(
        cls, design: PartitionedDesign, n_classes: int, whole_weights: bool
    ) -> "PartitionedSample":
        X, y, weights, offset = design.sample
        return cls(X, y, n_classes, weights, design.intercept, offset, None, design, whole_weights)

    @property
    def n_rows(self) -> int:
        return self.design.n_rows

    @property
    def has_whole_weights(self) -> bool:
        return self.whole_weights

    @property
    def class_totals(self) -> Floats:
        return np.round(super().class_totals) if self.whole_weights else super().class_totals

    def objective(self, design: Any, penalty: Penalty | None = None) -> PartitionedObjective:
        return PartitionedObjective(design, partial(_loss, self.n_classes), penalty, formed=True)


def estimate_partitioned(sample: Any, penalty: Penalty | None, study: Study) -> Estimate:
    """For a `PartitionedSample`: by maximum likelihood, or under a prior."""
    require_room(sample)
    design, basis = sample.design, Basis.of_all_columns(sample.design)
    if penalty is None:
        design, basis = _on_independent_columns(design)
    objective = sample.objective(design, penalty)
    solution, drift = checked_minimum(objective, None, TOLERANCE, MAX_ITERATIONS)
    if drift is not None:
        names = [study.columns[j] for j in basis.kept]
        finding = growth(drift, basis.to_coef, study.classes, names, design.intercept)
        raise InputError(
            f"{finding} Infinite estimates are reported only for a table in memory. Merge or drop "
            "those terms, or give a prior, such as StudentTPrior()."
        )
    if penalty:
        found = approximated(sample, objective, solution)
    else:
        theta, value = solution.coef, solution.state.value
        covariance, optima = inverse(objective.hessian(solution.state)), [Optimum(theta, value)]
        found = Estimate(
            sample, basis, "ml", objective, theta, covariance, 2 * value, solution, optima
        )
    found.basis = replace(basis, design=objective.sampled.design)
    if study.robust:
        meat = design.total(partial(_gradient_squares, sample.n_classes, found.theta))
        found.robust_covariance = found.covariance @ meat @ found.covariance
    if sample.offset is not None:
        found.null_deviance = _null_deviance(sample)
    return found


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
    least_gain = max(NO_GAIN_OF_A_ROW * objective.loss.weights[0], NO_GAIN * point.value)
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


def _keeps_masses(objective: PartitionedObjective, point: Point, step: Floats) -> bool:
    if objective.design.is_wild:  # Any step moves a wild row far, but its mass may have vanished.
        return not objective.summed(count_deficits, point, step / MOST_TAKEN)
    return objective.is_short(step) or objective.longest_move(step) < MOST_TAKEN


def _same(step: Step, _: object) -> Step:
    return step


def growth(drift: Floats, to_coef: Floats | None, classes: Any, names: Any, intercept: bool) -> str:
    """A sentence on the slopes that move most along `drift`, of shape (classes − 1, columns)."""
    if to_coef is not None:
        drift = drift @ to_coef.T / np.linalg.norm(to_coef, axis=1)
    slopes, names = drift[:, int(intercept) :], names[int(intercept) :]
    led = leading_limits(slopes, classes, names)
    return f"The classes are separated: the coefficients grow without limit, led by {led}."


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


def _on_independent_columns(design: PartitionedDesign) -> tuple[PartitionedDesign, Basis]:
    if (basis := independent_partitioned(design)) is None:
        return design, Basis.of_all_columns(design)
    if not len(basis.kept):
        raise InputError("The model has nothing to estimate: no intercept, and only zeros besides.")
    first = int(design.intercept)
    features, mixing = basis.kept[first:] - first, basis.to_coef[first:, first:]
    blocks = design.blocks.map(partial(_mixed, features, design.centre[features], mixing))
    mixed = PartitionedDesign.of(blocks, Survey.of(blocks), intercept=design.intercept, robust=True)
    to_coef = basis.to_coef.copy()
    to_coef[:first, first:] = -design.centre[features] @ mixing
    return mixed, replace(basis, to_coef=to_coef @ Basis.of_all_columns(mixed).to_coef)


def _mixed(features: Any, centre: Floats, mixing: Floats, block: Block) -> Block:
    X = block.X[:, features]
    return block._replace(X=((X.toarray() if issparse(X) else X) - centre) @ mixing)


def _sample(n_classes: int, block: Block) -> Sample:
    return Sample(block.X, block.y, n_classes, block.weights, offset=block.offset)


def _loss(n_classes: int, block: Block) -> Loss:
    return _sample(n_classes, block).loss()


def _gradient_squares(n_classes: int, theta: Floats, design: Design, block: Block) -> Floats:
    return gradient_squares(_sample(n_classes, block), design, np.array(theta))


def _null_deviance(sample: PartitionedSample) -> float:
    zero = np.zeros(1)
    empty = sample.design.changed(
        lambda block: block._replace(X=np.zeros((len(block.y), 1))), Moments(zero, zero, zero)
    )
    objective = sample.objective(empty)
    return 2 * minimise_partitioned(objective, tol=TOLERANCE, max_iter=MAX_ITERATIONS).state.value
