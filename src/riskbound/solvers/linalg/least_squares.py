"""Linear least squares: minimise Σ weight · (target − θz)² + ridge · ‖units ∘ slopes‖².

Where many θ do equally well, the one with the least ‖units ∘ slopes‖ is chosen. A factorisation of
the smaller side of Z gives a first solution, and corrections from its residuals remove the
factorisation's rounding error (Björck, Numerical Methods for Least Squares Problems, 2.9 and 6.6).
Sparse data with no small side is left to conjugate gradients (the same book, 7.4), which start from
a solution of the rows' equations if X is wide.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lstsq, qr, solve_triangular
from scipy.optimize import nnls

from riskbound.design.moments import EPSILON, WeightedRows, require_square
from riskbound.design.precise import PreciseDesign
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import report_progress
from riskbound.runtime.threads import parallel_map
from riskbound.solvers.forecast import Forecast
from riskbound.solvers.linalg import routes
from riskbound.solvers.linalg.dual_sweeps import dual_slopes
from riskbound.solvers.linalg.factors import (
    LEAST_EIGENVALUE,
    Factor,
    by_cholesky,
    by_reflections,
    cholesky,
    factorise,
    row_span,
)
from riskbound.solvers.linalg.refinement import refine
from riskbound.solvers.linalg.row_equations import row_amounts
from riskbound.solvers.solution import Solution, Status

CHEAP_PRECISION = 1e4  # Values in Z, for which extra digits cost nothing worth saving.
# A ridge gives most directions of wide data one eigenvalue, so only heavy columns are scaled.
DATA_SHARE = 0.1
PLAIN_STEPS = 1000  # Of conjugate gradients, before they give up the least norm for speed.
SCALED_STEPS = 4000
FINEST = 1e-12  # Below this, their gradient is rounding error.
LEAST_STEPS, LATELY = 10, 5  # The latest steps are so many, plus one in so many of all.
ROW_SLACK = 0.1  # The rows' equations are solved this much finer, to leave the slopes no work.
DUAL_SLACK, FINEST_DUAL = 0.05, 1e-10  # The same for the dual's gap, and the least `tol` for it.
NNLS_STEPS_PER_COLUMN = 30
WILDEST_DEPENDENT = 5e12  # Spreads. Beside such a value, the rest of a column passes for rounding.


class Spectrum(NamedTuple):
    """The state of a direct solution with no ridge."""

    rank: int
    root: Floats  # Has the singular values of the centred, weighted features times 1 / units.


@dataclass(frozen=True)
class _Problem:
    rows: WeightedRows
    targets: Floats  # Centred if there is an intercept, and of size about 1.
    ridge: float
    units: Floats

    @cached_property
    def penalty(self) -> Floats:
        """For each column of Z."""
        return np.r_[np.zeros(int(self.rows.design.intercept)), self.ridge * self.units**2]

    def zeros(self) -> Floats:
        return np.zeros((len(self.targets), self.rows.design.n_columns))

    def completed(self, slopes: Floats) -> Floats:
        """θ, with the intercept that centres the scores."""
        return (
            np.hstack([slopes @ -self.rows.mean[:, None], slopes])
            if self.rows.design.intercept
            else slopes
        )

    def mix_of_rows(self, amounts: Floats) -> Floats:
        """θ with slopes that are these amounts of the weighted rows. They must be centred."""
        sums = self.rows.products(amounts * np.sqrt(self.rows.weights))
        return self.completed(sums[:, self.rows.design.slopes] / self.units**2)

    def spectrum(self, rank: int, root: Callable[[], Floats]) -> Spectrum | None:
        return None if self.ridge else Spectrum(rank, root())


def least_squares(
    rows: WeightedRows,
    targets: Floats,
    *,
    tol: float,
    ridge: float = 0.0,
    units: Floats | None = None,
    positive: bool = False,
    may_iterate: bool = False,
) -> Solution:
    """θ on Z for targets of shape (outputs, rows). By default the norm is that of X's slopes.

    Only conjugate gradients use `tol`. With `may_iterate`, they are tried first wherever they may
    be quicker than a factorisation. With `positive`, no slope is negative.
    """
    design = rows.design
    centred, level, sizes = standardised(targets, rows.weights, design.intercept)
    problem = _Problem(rows, centred, ridge, 1 / design.scale if units is None else units)
    steps = routes.steps_before_factorising(rows, len(targets)) if may_iterate else 0

    solvers = {
        "dual-cg": lambda: _from_the_dual(problem, tol, steps),
        "short-cg": lambda: _by_few_steps(problem, problem.zeros(), tol, steps),
        "cholesky": lambda: _by_cholesky(problem),
        "qr": lambda: _by_columns(problem, by_reflections(rows, problem.penalty)),
        "row-cholesky": lambda: _by_rows(problem),
        "row-qr": lambda: _in_row_span(problem),
        "cg": lambda: _by_conjugate_gradients(problem, tol),
        "nnls": lambda: _not_negative(problem),
    }
    n_ridges = len(targets) if ridge and units is None else 0
    route = routes.plan_least_squares(routes.Shape.of(rows), positive, steps, n_ridges)
    solution, stages = routes.first_to_succeed(route, solvers)
    theta = solution.coef * sizes
    theta[:, : int(design.intercept)] += level
    return replace(solution, coef=theta, stages=stages)


def standardised(
    targets: Floats, weights: Floats, intercept: bool
) -> tuple[Floats, Floats, Floats]:
    """The targets less their levels and over their sizes, with those two as columns."""
    # Distances from the first keep their digits however large the mean is.
    levels = targets[:, :1] * intercept
    centred = targets - levels
    if intercept:
        levels += centred @ (weights / weights.sum())[:, None]
        np.subtract(targets, levels, out=centred)
    reaches = np.maximum(centred.max(axis=1), -centred.min(axis=1))
    sizes = np.ldexp(1.0, np.frexp(reaches[:, None])[1])
    centred /= sizes
    return centred, levels, sizes


def _by_cholesky(problem: _Problem) -> Solution | None:
    factor = by_cholesky(problem.rows, problem.penalty)
    return _by_columns(problem, factor) if factor else None


def _by_columns(problem: _Problem, factor: Factor) -> Solution:
    rows, targets, design = problem.rows, problem.targets, problem.rows.design
    if len(factor.dependent) and rows.reaches.max() > WILDEST_DEPENDENT:
        raise InputError(
            f"Column {rows.reaches.argmax()} of X has values so extreme that rounding hides "
            "whether the columns depend on each other. Remove any code for a missing value, or "
            "take a logarithm."
        )
    cheap = design.n_rows * design.n_columns <= CHEAP_PRECISION
    precise = PreciseDesign(rows) if factor.orthogonal or cheap else None

    def weighted_residuals(block: slice, scores: Floats) -> float:
        np.subtract(targets[:, block], scores, out=scores)
        scores *= rows.weights[block]
        return 0.0

    def correction(theta: Floats) -> Floats:
        if precise:
            descent = precise.descent(targets, theta)
        else:
            descent = design.sweep(theta, weighted_residuals)[1]
        return factor.solve(descent - problem.penalty * theta)

    solution = refine(correction, problem.zeros())
    if len(factor.dependent):
        solution = refine(correction, _shortest(problem, solution.coef, factor.null))
    rank = len(factor.kept) - design.intercept
    state = problem.spectrum(rank, lambda: factor.centred_root(design.intercept) / problem.units)
    return replace(solution, state=state)


def _shortest(problem: _Problem, theta: Floats, null: Floats) -> Floats:
    """The θ of least norm among those with the same scores."""
    slopes = problem.rows.design.slopes
    moves = null[:, slopes] * problem.units
    lengths = np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), np.finfo(float).tiny)
    amounts = lstsq((moves / lengths).T, (theta[:, slopes] * problem.units).T, check_finite=False)
    return theta - (amounts[0] / lengths).T @ null


def _by_rows(problem: _Problem) -> Solution | None:
    """With more columns than rows, the slopes are a mix of the rows: solve for its amounts."""
    rows, design, ridge = problem.rows, problem.rows.design, problem.ridge
    gram, lengths = rows.row_gram(1 / problem.units)
    roots = np.sqrt(rows.weights)
    # Centring leaves one direction with no curvature. The residuals have no part along it.
    flat = roots / np.sqrt(rows.total) * design.intercept
    gram += np.outer(flat, flat * np.mean(lengths**2))
    gram[np.diag_indices_from(gram)] += ridge
    triangle = cholesky(gram, np.sqrt(lengths**2 + ridge))
    if triangle is None:
        return None
    amounts = np.zeros(problem.targets.shape)

    def correction(theta: Floats) -> Floats:
        residuals = (problem.targets - design.scores(theta)) * roots - ridge * amounts
        more = cho_solve((triangle, False), residuals.T, check_finite=False).T
        more -= np.outer(more @ flat, flat)
        amounts[:] += more
        return problem.mix_of_rows(more)

    rank = design.n_rows - design.intercept
    state = problem.spectrum(rank, lambda: triangle - np.outer(triangle @ flat, flat))
    return replace(refine(correction, problem.zeros()), state=state)


def _in_row_span(problem: _Problem) -> Solution:
    """An orthonormal basis changes neither the ridge nor which solution is shortest."""
    basis, coordinates = row_span(problem.rows, 1 / problem.units)
    rank = basis.shape[1]
    stacked = np.vstack([coordinates, np.sqrt(problem.ridge) * np.eye(rank)])
    reflections, triangle = qr(stacked, mode="economic", check_finite=False)
    design, roots = problem.rows.design, np.sqrt(problem.rows.weights)
    theta, length = problem.zeros(), np.sqrt(problem.rows.total)

    def correction(_: Floats) -> Floats:
        """Sized by the change in the fit, since slopes may be free to move without changing it."""
        residuals = (problem.targets - design.scores(theta)) * roots
        penalty_residuals = (
            -np.sqrt(problem.ridge) * (theta[:, design.slopes] * problem.units) @ basis
        )
        change = np.hstack([residuals, penalty_residuals]) @ reflections
        slopes = (basis @ solve_triangular(triangle, change.T)).T / problem.units
        theta[:] += problem.completed(slopes)
        return change / length

    state = problem.spectrum(rank, lambda: triangle)
    if not rank:
        return Solution(theta, Status.CONVERGED, 0.0, 0, state)
    return replace(refine(correction, np.zeros((len(theta), rank))), coef=theta, state=state)


def _start(problem: _Problem, tol: float) -> Floats:
    """For conjugate gradients. If X is wide, the solution with at least a trace of a ridge."""
    rows, factors = problem.rows, 1 / problem.units
    if rows.varies.sum() <= rows.design.n_rows:
        return problem.zeros()
    mean_diagonal = rows.squares[rows.design.slopes] @ factors**2 / rows.design.n_rows
    ridge = max(problem.ridge, LEAST_EIGENVALUE * mean_diagonal)
    targets, goal = problem.targets * np.sqrt(rows.weights), np.clip(ROW_SLACK * tol, FINEST, 0.5)
    theta = problem.mix_of_rows(row_amounts(rows, factors, ridge, targets, goal))
    errors = (problem.targets - rows.design.scores(theta)) ** 2 @ rows.weights
    helps = errors + theta**2 @ problem.penalty < np.sum(targets**2, axis=1)
    return np.where(helps[:, None], theta, 0.0)


def _from_the_dual(problem: _Problem, tol: float, steps: int) -> Solution | None:
    """Sweeps of the dual give only a start, which conjugate gradients finish and judge."""
    rows, design = problem.rows, problem.rows.design
    goal = DUAL_SLACK * max(tol, FINEST_DUAL) ** 2

    def swept(target: Floats) -> Floats | None:
        with np.errstate(all="ignore"):
            X, costs = design.storage.matrix, rows.weights / problem.ridge
            return dual_slopes(X, target, costs, design.intercept, goal, steps / 2)

    found = parallel_map(swept, list(problem.targets))
    if any(slopes is None for slopes in found):
        return None
    start = problem.completed(np.array(found) * design.scale * rows.varies)
    return _by_few_steps(problem, start, tol, steps)


def _by_few_steps(problem: _Problem, start: Floats, tol: float, steps: int) -> Solution | None:
    metric = problem.units**2
    if problem.ridge:
        metric = problem.ridge * metric + DATA_SHARE * _curvatures(problem)
    found = _conjugate_gradients(problem, start, tol, [(metric, steps)], gives_up=True)
    return found if found.converged else None


def _by_conjugate_gradients(problem: _Problem, tol: float) -> Solution:
    """Steps in the problem's own units keep to the least norm, but bad scales slow them down."""
    stages = [(_curvatures(problem), SCALED_STEPS)]
    if not problem.ridge:
        stages.insert(0, (problem.units**2, PLAIN_STEPS))
    return _conjugate_gradients(problem, _start(problem, tol), tol, stages)


def _curvatures(problem: _Problem) -> Floats:
    rows = problem.rows
    penalty = problem.penalty[rows.design.slopes]
    return np.where(rows.varies, rows.total * rows.variance + penalty, np.inf)


def _conjugate_gradients(
    problem: _Problem,
    start: Floats,
    tol: float,
    stages: list[tuple[Floats, int]],
    gives_up: bool = False,
) -> Solution:
    """Each stage is a diagonal preconditioner, and the most steps to take with it.

    Optimality is the length of the gradient on standardised columns, over that of the targets.
    A small gradient can hide a long way still to go, so either the ridge must bound what is left
    to gain, or the latest steps must have gained little (Hestenes and Stiefel's estimate of the
    error). If it `gives_up`, it does so once its rate shows that the steps will not be enough.
    """
    rows, design = problem.rows, problem.rows.design
    penalty, inverse_curvatures = problem.penalty[design.slopes], 1 / _curvatures(problem)
    inverse_penalty = 1 / np.maximum(penalty, 1e-200)
    target_squares = np.maximum(problem.targets**2 @ rows.weights, np.finfo(float).tiny)
    slopes, residuals = start[:, design.slopes], problem.targets - design.scores(start)
    steps, optimality = 0, np.inf
    # What each step gained, over the targets' squares. At first, all that is left might be gained.
    gains = [(residuals**2 @ rows.weights + slopes**2 @ penalty) / target_squares]
    for metric, allowed in stages:
        search, previous, inverse = np.zeros_like(slopes), np.ones(len(slopes)), 1 / metric
        forecast = Forecast(allowed)
        for _ in range(allowed):
            descent = rows.products(residuals * rows.weights)[:, design.slopes] - penalty * slopes
            squares = descent**2
            errors = np.sqrt(squares @ inverse_curvatures / target_squares)
            left = np.sum(gains[-LEAST_STEPS - steps // LATELY :], axis=0)
            if problem.ridge:
                left = np.minimum(left, squares @ inverse_penalty / target_squares)
            optimality = float(errors.max())
            active = (errors > FINEST) & (np.maximum(errors, np.sqrt(left)) > tol)
            if not active.any():
                return Solution(problem.completed(slopes), Status.CONVERGED, optimality, steps)
            if gives_up and forecast.is_too_slow(1.0, optimality / max(tol, FINEST)):
                break
            report_progress(np.log(optimality) / np.log(np.clip(tol, EPSILON, 0.5)))
            current = np.where(active, squares @ inverse, 1.0)
            search *= (current / previous)[:, None]
            search += descent * inverse
            search[~active] = 0.0
            scores = design.scores(problem.completed(search))
            curvature = np.where(active, scores**2 @ rows.weights + search**2 @ penalty, 1.0)
            lengths = (current / curvature)[:, None]
            gains.append(active * current**2 / curvature / target_squares)
            slopes += lengths * search
            residuals -= lengths * scores
            previous, steps = current, steps + 1
    return Solution(problem.completed(slopes), Status.ITERATION_LIMIT, optimality, steps)


def _not_negative(problem: _Problem) -> Solution:
    """Lawson and Hanson's active sets, on ‖R(θ − the free optimum)‖² for a small root R.

    That differs from the objective by a constant, and leaves no residual for rounding to fit.
    """
    rows, design = problem.rows, problem.rows.design
    if rows.is_wide:
        root = rows.centred()
        if problem.ridge:
            require_square(design.n_features, "columns")
            root = np.vstack([root, np.diag(np.sqrt(problem.ridge) * problem.units)])
        free = _in_row_span(problem)
    else:
        factor = factorise(rows, problem.penalty)
        root, free = factor.centred_root(design.intercept), _by_columns(problem, factor)
    targets = free.coef[:, design.slopes] @ root.T
    slopes = np.zeros((len(targets), design.n_features))
    if root.any():
        limit = NNLS_STEPS_PER_COLUMN * design.n_features
        slopes[:] = [nnls(root, target, maxiter=limit)[0] for target in targets]
    return replace(free, coef=problem.completed(slopes), state=None)
