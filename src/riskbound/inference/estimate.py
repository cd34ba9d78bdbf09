"""Estimates with their covariance: by maximum likelihood, by Firth's method, or under a prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from riskbound.design.design import Design
from riskbound.inference.columns import Basis, independent_columns
from riskbound.inference.cone import Cone
from riskbound.inference.firth import corrected_intercepts, firth_maxima
from riskbound.inference.likelihoods.base import MAX_ITERATIONS, TOLERANCE, Likelihood
from riskbound.inference.likelihoods.matched import Matched, within_sets
from riskbound.inference.likelihoods.multinomial import Multinomial
from riskbound.inference.likelihoods.ordered import Ordered
from riskbound.inference.margins import Margins
from riskbound.inference.sample import PartitionedSample, Sample
from riskbound.objectives.firth import FirthObjective
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import SoftmaxLoss
from riskbound.objectives.objective import Objective, Point
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.objectives.posterior import Posterior
from riskbound.objectives.priors import Penalty, QuadraticPenalty
from riskbound.objectives.restricted import Curved, Restricted
from riskbound.runtime.arrays import Bools, Floats, dense
from riskbound.runtime.errors import InputError
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.newton.descent import Step, newton
from riskbound.solvers.newton.exact import newton_step
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.solution import Solution

MAX_COEFFICIENTS = 5000  # The covariance alone then takes 200 MB.
MOST_FLAT_COLUMNS = 1000  # More cannot be tested for separation in reasonable time.
LEAST_PIVOT = 1e-11  # An information matrix nearer to singular gives errors of under four digits.


class Optimum(NamedTuple):
    theta: Floats
    value: float


@dataclass
class Estimate:
    """θ and its covariance are laid out as the likelihood says.

    Under separation they are those of the limiting model, and θ is orthogonal to the cone.
    """

    likelihood: Likelihood[Sample | PartitionedSample]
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

    @property
    def sample(self) -> Sample | PartitionedSample:
        return self.likelihood.sample

    @property
    def basis(self) -> Basis:
        return self.likelihood.basis

    def in_memory(self, what: str) -> Sample:
        """The sample, for a result that needs each of its rows."""
        if not isinstance(self.sample, Sample):
            raise InputError(
                f"This fit's rows are in partitions, and the {what} would need them in memory. "
                "Fit a sample of the table for that."
            )
        return self.sample

    def fitted(self) -> Floats:
        """Each class's probability in each row of the sample, of shape (classes, rows)."""
        return self.likelihood.fitted(self.theta, self.cone)

    def scores(self) -> Callable[[slice], Floats]:
        """For some rows of the sample, what one copy of each adds to the gradient in θ."""
        return self.likelihood.scores(self.theta, self.cone)

    @property
    def contrasts(self) -> Floats:
        """The matrix that takes θ to the coefficients."""
        return self.likelihood.contrasts

    @cached_property
    def infinite(self) -> Bools:
        return self.cone.moves(self.contrasts) if self.cone else np.zeros(len(self.theta), bool)

    @cached_property
    def coef(self) -> Floats:
        coef = self.contrasts @ self.theta
        if self.cone:
            coef[self.infinite] = [self.cone.limit(each) for each in self.contrasts[self.infinite]]
        return coef


def likelihood_of(
    sample: Sample, drop_aliased: bool = True
) -> Likelihood[Sample | PartitionedSample]:
    require_room(sample.X.shape[1] + sample.intercept, 2 if sample.ordered else sample.n_classes)
    X = sample.X if sample.sets is None else within_sets(dense(sample.X), sample.sets.of_rows)
    design = Design(X, intercept=sample.intercept, robust=True)
    basis = independent_columns(X, design) if drop_aliased else Basis.of_all_columns(design)
    if sample.sets is not None and not len(basis.kept):
        raise InputError("No column varies within a matched set, so there is nothing to estimate.")
    kind = Matched if sample.sets is not None else Ordered if sample.ordered else Multinomial
    return kind(sample, require_columns(basis))


def estimate(
    sample: Sample, method: str, start: Floats | None = None, max_iter: int = MAX_ITERATIONS
) -> Estimate:
    """`start` holds coefficients on all the columns, with shape (classes − 1, columns)."""
    model = likelihood_of(sample)
    if method != "ml":
        assert isinstance(model, Multinomial)
        return _firth(sample, model, method, max_iter)

    likelihood = model.objective()
    rough = model.approach(None if start is None else model.basis.to_theta(start), max_iter // 4)
    theta = rough.coef
    cone = model.cone(theta)
    if cone:
        limiting = model.objective(cone)
        plane = Restricted(limiting, np.zeros_like(theta), cone.span)
        solution, covariance = _polish(plane, theta @ plane.span)
        theta, covariance = plane.theta(solution.coef), plane.span @ covariance @ plane.span.T
    else:
        solution, covariance = _finish(likelihood, rough)
        theta = solution.coef
    deviance, optima = 2 * solution.state.value, [Optimum(theta, solution.state.value)]
    found = Estimate(model, "ml", likelihood, theta, covariance, deviance, solution, optima)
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
    model = likelihood_of(sample, drop_aliased=False)
    require_mode(sample, penalty)
    if not isinstance(model, Multinomial):
        return _smooth_posterior(model, penalty)
    loss = SoftmaxLoss(sample.labels, sample.n_classes, sample.weights) if symmetric else None
    objective = LinearObjective(model.basis.design, loss or sample.loss(), penalty)
    solution = minimise(objective, objective.start(start), tol=TOLERANCE, max_iter=MAX_ITERATIONS)
    return approximated(model, objective, solution, symmetric)


def approximated(
    model: Multinomial,
    objective: PenalisedObjective,
    solution: Solution,
    symmetric: bool = False,
) -> Estimate:
    """The posterior around the mode that `solution` holds."""
    sample, design, penalty = model.sample, objective.design, objective.penalty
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
    else:
        evidence = _log_evidence(model, penalty, mode, covariance, sample.n_classes - 1)
    deviance, optima = 2 * objective.loss_at(mode), [Optimum(mode.theta, mode.value)]
    found = Estimate(model, "prior", objective, theta, covariance, deviance, solution, optima)
    found.log_evidence, found.penalty = evidence, penalty
    return found


def _smooth_posterior(model: Likelihood[Sample | PartitionedSample], penalty: Penalty) -> Estimate:
    """For a likelihood with one set of slopes, which come first."""
    if penalty.l1 is not None:
        raise InputError(
            "Ordered outcomes and matched sets need a smooth prior: GaussianPrior or StudentTPrior."
        )
    objective = Posterior(model.objective(), penalty, model.contrasts[: len(penalty.mode)])
    rough = model.descend(objective, model.start(), MAX_ITERATIONS // 4)
    solution, covariance = _polish(objective, rough.coef)
    theta, mode = solution.coef, solution.state
    deviance, optima = 2 * mode.curvature.value, [Optimum(theta, mode.value)]
    found = Estimate(model, "prior", objective, theta, covariance, deviance, solution, optima)
    found.log_evidence, found.penalty = _log_evidence(model, penalty, mode, covariance, 1), penalty
    return found


def _log_evidence(
    model: Likelihood[Sample | PartitionedSample],
    penalty: Penalty,
    mode: Point,
    covariance: Floats,
    slope_sets: int,
) -> float | None:
    if not np.isfinite(covariance).all():
        return None
    volume = np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    per_set = penalty.log_normaliser() - np.log(model.basis.design.scale).sum()
    return float(volume - mode.value + slope_sets * per_set)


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


def _firth(sample: Sample, model: Multinomial, method: str, max_iter: int) -> Estimate:
    likelihood = model.objective()
    objective = FirthObjective(likelihood, sample.offset)
    margins = Margins(model.basis.design, sample.labels, sample.n_classes, shrunk=False)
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
    return Estimate(model, method, objective, theta, covariance, deviance, maxima[0], optima, steep)


def _finish(objective: Objective, found: Solution) -> tuple[Solution, Floats]:
    """`_polish`, whose own test is no proof, once the optimum has been proved."""
    if not found.converged and isinstance(objective, LinearObjective):
        found = minimise(objective, found.coef, tol=TOLERANCE, max_iter=MAX_ITERATIONS, exact=True)
    solution, covariance = _polish(objective, found.coef)
    if isinstance(objective, PenalisedObjective) and not found.converged:
        solution = replace(solution, status=found.status)
    return solution, covariance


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
