"""Estimates with their covariance: by maximum likelihood, by Firth's method, or under a prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from riskbound.design.design import Design
from riskbound.inference.columns import Basis, independent_columns
from riskbound.inference.cone import Cone, find_cone
from riskbound.inference.firth import corrected_intercepts, firth_maxima
from riskbound.inference.margins import Margins
from riskbound.inference.sample import PartitionedSample, Sample
from riskbound.objectives.firth import FirthObjective
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import SoftmaxLoss
from riskbound.objectives.objective import Objective, Point
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.objectives.priors import Penalty, QuadraticPenalty
from riskbound.objectives.restricted import Curved, LimitingLoss, Restricted
from riskbound.runtime.arrays import Bools, Floats
from riskbound.runtime.errors import InputError
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.newton.descent import Step, newton
from riskbound.solvers.newton.exact import negligible_slope
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.newton.partitioned import minimise_partitioned
from riskbound.solvers.solution import Solution

TOLERANCE = 1e-8
MAX_ITERATIONS = 200
MAX_COEFFICIENTS = 5000  # The covariance alone then takes 200 MB.
MOST_FLAT_COLUMNS = 1000  # More cannot be tested for separation in reasonable time.
LEAST_PIVOT = 1e-11  # An information matrix nearer to singular gives errors of under four digits.


class Optimum(NamedTuple):
    theta: Floats
    value: float


@dataclass
class Estimate:
    """θ and its covariance are flat over (classes − 1, columns of the basis).

    Under separation they are those of the limiting model, and θ is orthogonal to the cone.
    """

    sample: Sample | PartitionedSample
    basis: Basis
    method: str  # "ml", "firth", "flic" or "prior"
    objective: Curved  # What was minimised.
    theta: Floats
    covariance: Floats  # NaN if there is none to be had.
    deviance: float
    solution: Solution
    optima: list[Optimum]  # Of `objective`, the best first.
    steep: Floats | None = None  # Another start worth trying, if there may be other optima.
    cone: Cone | None = None  # None unless there is separation.
    limiting: Curved | None = None
    log_evidence: float | None = None
    penalty: Penalty | None = None
    robust_covariance: Floats | None = None  # Found beforehand if the rows are in partitions.

    def in_memory(self, what: str) -> Sample:
        """The sample, for a result that needs each of its rows."""
        if not isinstance(self.sample, Sample):
            raise InputError(
                f"This fit's rows are in partitions, and the {what} would need them in memory. "
                "Fit a sample of the table for that."
            )
        return self.sample

    @cached_property
    def contrasts(self) -> Floats:
        """The matrix that takes θ to the coefficients."""
        return np.kron(np.eye(self.sample.n_classes - 1), self.basis.to_coef)

    @cached_property
    def infinite(self) -> Bools:
        return self.cone.moves(self.contrasts) if self.cone else np.zeros(len(self.theta), bool)

    @cached_property
    def coef(self) -> Floats:
        coef = self.contrasts @ self.theta
        if self.cone:
            coef[self.infinite] = [self.cone.limit(each) for each in self.contrasts[self.infinite]]
        return coef


def estimate(
    sample: Sample, method: str, start: Floats | None = None, max_iter: int = MAX_ITERATIONS
) -> Estimate:
    """`start` holds coefficients on all the columns, with shape (classes − 1, columns)."""
    basis = require_columns(independent_columns(sample.X, _design(sample)))
    likelihood = LinearObjective(basis.design, sample.loss())
    if method != "ml":
        return _firth(sample, basis, likelihood, method, max_iter)

    theta = None if start is None else basis.to_theta(start)
    rough = minimise(likelihood, theta, tol=TOLERANCE, max_iter=max_iter // 4)
    theta = rough.coef
    margins = Margins(basis.design, sample.labels, sample.n_classes)
    cone = find_cone(margins, sample.weights, theta, sample.offset)
    if cone:
        loss = LimitingLoss(sample.labels, sample.weights, sample.offset, cone.strict)
        limiting = LinearObjective(basis.design, loss)
        plane = Restricted(limiting, np.zeros_like(theta), cone.span)
        solution, covariance = _polish(plane, theta @ plane.span)
        theta, covariance = plane.theta(solution.coef), plane.span @ covariance @ plane.span.T
    else:
        solution, covariance = _finish(likelihood, rough)
        theta = solution.coef
    deviance, optima = 2 * solution.state.value, [Optimum(theta, solution.state.value)]
    found = Estimate(sample, basis, "ml", likelihood, theta, covariance, deviance, solution, optima)
    if cone:
        found.cone, found.limiting = cone, limiting
    return found


def posterior(
    sample: Sample, penalty: Penalty, start: Floats | None = None, symmetric: bool = False
) -> Estimate:
    """The posterior mode and, if the prior is smooth, Laplace's approximation around it.

    The prior is on each class's slopes against the reference or, if `symmetric`, on the slopes of
    every class, as in LogisticRegression. The intercepts have the flat density 1.
    """
    design = _design(sample)
    require_mode(sample, penalty)
    loss = SoftmaxLoss(sample.labels, sample.n_classes, sample.weights) if symmetric else None
    objective = LinearObjective(design, loss or sample.loss(), penalty)
    solution = minimise(objective, objective.start(start), tol=TOLERANCE, max_iter=MAX_ITERATIONS)
    return approximated(sample, Basis.of_all_columns(design), objective, solution, symmetric)


def approximated(
    sample: Sample | PartitionedSample,
    basis: Basis,
    objective: PenalisedObjective,
    solution: Solution,
    symmetric: bool = False,
) -> Estimate:
    """The posterior around the mode that `solution` holds."""
    design, penalty = objective.design, objective.penalty
    assert penalty is not None
    covariance, evidence = np.full((objective.n_parameters,) * 2, np.nan), None
    if penalty.l1 is None:
        solution, covariance = _finish(objective, solution)
    theta, mode = solution.coef, objective.at(solution.coef)
    if symmetric:
        differences = np.eye(sample.n_classes)[1:] - np.eye(sample.n_classes)[0]
        against_reference = np.kron(differences, np.eye(design.n_columns))
        theta = against_reference @ theta
        covariance = against_reference @ covariance @ against_reference.T
    elif np.isfinite(covariance).all():
        per_class = penalty.log_normaliser() - np.log(design.scale).sum()
        volume = np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        evidence = float(volume - mode.value + (sample.n_classes - 1) * per_class)
    deviance, optima = 2 * objective.loss_at(mode), [Optimum(mode.theta, mode.value)]
    found = Estimate(
        sample, basis, "prior", objective, theta, covariance, deviance, solution, optima
    )
    found.log_evidence, found.penalty = evidence, penalty
    return found


def require_mode(sample: Sample, penalty: Penalty) -> None:
    """Where a prior is flat it cannot keep separated classes from infinity."""
    if not isinstance(penalty, QuadraticPenalty):
        return
    if penalty.precision.ndim == 2:
        units = 1 / np.sqrt(np.where(np.diag(penalty.precision) > 0, np.diag(penalty.precision), 1))
        flat = sample.X @ (units[:, None] * null_space(penalty.precision * np.outer(units, units)))
    else:
        strength = penalty.precision + (0 if penalty.l1 is None else penalty.l1)
        flat = sample.X[:, np.flatnonzero(strength == 0)]
    if 0 < flat.shape[1] <= MOST_FLAT_COLUMNS and estimate(replace(sample, X=flat), "ml").cone:
        raise InputError(
            "The classes are separated by columns on which the prior is flat, so there is no "
            "posterior mode. Give those columns a precision above 0."
        )


def null_deviance(sample: Sample | PartitionedSample) -> float:
    """That of the model with only the intercepts and the offset."""
    if not sample.has_offset:
        totals = sample.class_totals
        rates = totals / totals.sum() if sample.intercept else 1 / sample.n_classes
        return -2 * float(np.sum(totals * np.log(rates)))
    if isinstance(sample, PartitionedSample):
        objective = sample.objective(sample.design.without_features())
        found = minimise_partitioned(objective, tol=TOLERANCE, max_iter=MAX_ITERATIONS)
        return 2 * found.state.value
    ones = np.full((len(sample.labels), 1), float(sample.intercept))
    empty = LinearObjective(Design(ones, intercept=False), sample.loss())
    return 2 * minimise(empty, tol=TOLERANCE, max_iter=MAX_ITERATIONS, exact=True).state.value


def inverse(information: Floats) -> Floats:
    """NaN throughout if the matrix is not clearly positive definite."""
    if not SymmetricSolver(information).least_pivot > LEAST_PIVOT or 0 in np.diag(information):
        return np.full_like(information, np.nan)
    roots = np.sqrt(np.diag(information))
    units = np.outer(roots, roots)
    return np.linalg.inv(information / units) / units


def require_room(n_columns: int, n_classes: int) -> None:
    if (size := n_columns * (n_classes - 1)) > MAX_COEFFICIENTS:
        raise InputError(
            f"The model has {size:,} coefficients, and inference is limited to "
            f"{MAX_COEFFICIENTS:,}. A penalised LogisticRegression can still predict with so many."
        )


def require_columns(basis: Basis) -> Basis:
    if not len(basis.kept):
        raise InputError("The model has nothing to estimate: no intercept, and only zeros besides.")
    return basis


def _design(sample: Sample) -> Design:
    require_room(sample.X.shape[1] + sample.intercept, sample.n_classes)
    return Design(sample.X, intercept=sample.intercept, robust=True)


def _firth(
    sample: Sample, basis: Basis, likelihood: LinearObjective, method: str, max_iter: int
) -> Estimate:
    objective = FirthObjective(likelihood, sample.offset)
    margins = Margins(basis.design, sample.labels, sample.n_classes, shrunk=False)
    maxima, steep = firth_maxima(objective, margins, max_iter)
    theta = maxima[0].coef
    # As in brglm2, the errors are from the information itself, not from the penalised Hessian.
    covariance = inverse(objective.hessian(maxima[0].state))
    if method == "flic":
        if not sample.intercept:
            raise InputError("FLIC corrects the intercept, and this model has none.")
        theta, covariance = corrected_intercepts(objective, theta, covariance)
    optima = [Optimum(each.coef, each.state.value) for each in maxima]
    deviance = 2 * likelihood.at(theta).value
    return Estimate(
        sample, basis, method, objective, theta, covariance, deviance, maxima[0], optima, steep
    )


def _finish(objective: PenalisedObjective, found: Solution) -> tuple[Solution, Floats]:
    """`_polish`, whose own test is no proof, once the optimum has been proved."""
    if not found.converged and isinstance(objective, LinearObjective):
        found = minimise(objective, found.coef, tol=TOLERANCE, max_iter=MAX_ITERATIONS, exact=True)
    solution, covariance = _polish(objective, found.coef)
    return solution if found.converged else replace(solution, status=found.status), covariance


def _polish(objective: Objective, theta: Floats) -> tuple[Solution, Floats]:
    """Finish with exact Newton steps, usually one, and invert the Hessian of the last."""
    hessian: Floats = np.empty((0, 0))

    def direction(point: Point) -> Step:
        nonlocal hessian
        hessian = objective.hessian(point)
        return newton_step(objective, point, hessian)

    is_short = objective.is_short if isinstance(objective, PenalisedObjective) else lambda _: False
    solution = newton(objective, theta, direction, TOLERANCE, MAX_ITERATIONS, is_short)
    return solution, inverse(hessian)


def newton_step(objective: Objective, point: Point, hessian: Floats) -> Step:
    ascent = SymmetricSolver(hessian).solve(point.gradient, negligible_slope(objective, point))
    return Step(-ascent, float(point.gradient @ ascent))
