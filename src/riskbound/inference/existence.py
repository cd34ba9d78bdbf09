"""An estimator's fit when its optimum may be infinite or not unique, with a warning if it is."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskbound.inference.columns import Basis, extreme_values, independent_columns, squashed_columns
from riskbound.inference.cone import MOST_TAKEN, find_cone
from riskbound.inference.estimate import estimate, require_mode
from riskbound.inference.margins import Margins
from riskbound.inference.sample import Sample
from riskbound.inference.separation import MOST_NAMED, SeparationWarning, describe, growth
from riskbound.inference.study import coefficient_name
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.pairs import against_reference, with_reference
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.solvers.newton.conjugate import newton_ascent
from riskbound.solvers.newton.preconditioners import diagonal_preconditioner
from riskbound.solvers.solution import Solution, Status

MOST_FACTORED = 2000  # Parameters. With more, the exact test would cost far more than the fit.
MOST_SIGNED = 60  # In a cone of more dimensions, the signs named are those of one direction in it.
FADING_RIDGES = (1e2, 1.0, 1e-2, 1e-4)  # Precisions on standardised columns.

Solver = Callable[[LinearObjective, Floats | None], Solution]


@dataclass(frozen=True)
class CheckedFit:
    """Methods return coefficients in the objective's shape, and the solution."""

    X: Matrix
    objective: LinearObjective
    labels: Ints
    classes: Sequence[object]
    columns: Sequence[str]

    def plain(self, solve: Solver, start: Floats | None) -> tuple[Floats, Solution]:
        """Under separation the coefficients are finite, and the status is UNBOUNDED."""
        objective, finding = self.objective, ""
        if objective.penalty:
            require_mode(self._sample(), objective.penalty)
            solution = solve(objective, start)
        elif objective.n_parameters > MOST_FACTORED:
            solution, finding = self._wide(solve, start)
        else:
            solution = solve(objective, start)
            finding = self._separation(objective.to_coef(solution.coef))
        if finding:
            against = f" Signs are against class {self.classes[0]}." * (len(self.classes) > 2)
            warn_of_separation(finding + against, "Use a finite C, or firth=True.")
            solution = replace(solution, status=Status.UNBOUNDED)
        return objective.to_coef(solution.coef), solution

    def firth(self, method: str, max_iter: int) -> tuple[Floats, Solution]:
        if self.objective.n_parameters > MOST_FACTORED:
            raise InputError(
                f"Firth's method is limited to {MOST_FACTORED:,} coefficients, and this model has "
                f"{self.objective.n_parameters:,}. Use a finite C instead."
            )
        found = estimate(self._sample(), method, max_iter=max(max_iter, 1))
        self._warn_of_columns(found.basis)
        coef = np.zeros((len(self.classes) - 1, len(self.columns)))
        coef[:, found.basis.kept] = found.coef.reshape(len(coef), -1)
        if len(coef) > 1:
            coef = with_reference(coef) - coef.sum(axis=0) / len(self.classes)
        return coef, found.solution

    def _sample(self) -> Sample:
        weights, intercept = self.objective.loss.weights, self.objective.design.intercept
        return Sample(self.X, self.labels, len(self.classes), weights, intercept)

    def _separation(self, coef: Floats) -> str:
        basis = independent_columns(self.X, self.objective.design)
        self._warn_of_columns(basis)
        if not len(basis.kept):
            return ""
        margins = Margins(basis.design, self.labels, len(self.classes))
        theta = basis.to_theta(against_reference(coef))
        if not (cone := find_cone(margins, self.objective.loss.weights, theta)):
            return ""
        contrasts = np.kron(np.eye(len(self.classes) - 1), basis.to_coef)
        moved = np.flatnonzero(cone.moves(contrasts))
        speeds = contrasts @ cone.direction / np.linalg.norm(contrasts, axis=1)
        exact, limits = cone.span.shape[1] <= MOST_SIGNED, {}
        for at in np.sort(moved[np.argsort(-np.abs(speeds[moved]))[:MOST_NAMED]]):
            score, column = divmod(at, len(basis.kept))
            name = coefficient_name(self.classes, score, self.columns[basis.kept[column]])
            limits[name] = cone.limit(contrasts[at]) if exact else np.copysign(np.inf, speeds[at])
        return describe(limits, len(moved), cone.complete)

    def _wide(self, solve: Solver, start: Floats | None) -> tuple[Solution, str]:
        """With no matrix to factorise: does some fit separate the classes, or is it still moving?

        Wide data is usually separable, which a fading ridge shows long before the plain fit would.
        """
        objective, design = self.objective, self.objective.design
        if design.n_columns > design.n_rows:
            _warn_not_unique(f"X has more columns ({design.n_features:,}) than rows to fix them")
        margins = Margins(design, self.labels, len(self.classes))
        for ridge in (*FADING_RIDGES, 0.0):
            penalty = QuadraticPenalty(0 * design.scale, ridge * design.scale**2) if ridge else None
            solution = solve(LinearObjective(design, objective.loss, penalty), start)
            start = solution.coef
            direction = against_reference(start.reshape(objective.shape))
            if margins.are_positive(direction):
                return solution, f"Complete separation: {self._growth(direction)}"
        if not solution.converged:
            return solution, ""

        # At a true optimum Newton's step is 0. Under separation it raises a margin by 1 for ever.
        point = objective.at(solution.coef)
        precondition = diagonal_preconditioner(objective, point)
        ascent, _ = newton_ascent(objective, point, precondition, lambda _, left, __: left <= 0.01)
        direction = against_reference(-ascent.reshape(objective.shape))
        if margins.of(direction).max() <= MOST_TAKEN:
            return solution, ""
        return solution, f"The classes appear to be separated: {self._growth(direction)}"

    def _growth(self, direction: Floats) -> str:
        return growth(direction, self.classes, self.columns, self.objective.design.slopes)

    def _warn_of_columns(self, basis: Basis) -> None:
        if squashed := [self.columns[j] for j in basis.kept[squashed_columns(basis.design)]]:
            warnings.warn(extreme_values(squashed), DataWarning, stacklevel=6)
        warn_of_aliases(basis, self.columns)


def warn_of_separation(finding: str, remedy: str) -> None:
    warnings.warn(
        f"{finding} coef_ is where the solver stopped: it can predict, but its size means "
        f"nothing. {remedy}",
        SeparationWarning,
        stacklevel=5,
    )


def warn_of_aliases(basis: Basis, columns: Sequence[str]) -> None:
    if count := len(basis.aliased):
        named = ", ".join(columns[j] for j in basis.aliased[:MOST_NAMED])
        more = f" and {count - MOST_NAMED:,} more" if count > MOST_NAMED else ""
        _warn_not_unique(f"Aliased, since earlier columns explain them fully: {named}{more}")


def _warn_not_unique(reason: str) -> None:
    warnings.warn(
        f"{reason}. So coef_ is one of many equally good answers. Drop the redundant columns, or "
        "use a finite C.",
        DataWarning,
        stacklevel=7,
    )
