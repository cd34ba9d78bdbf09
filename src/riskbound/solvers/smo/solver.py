"""Sequential minimal optimisation (Platt, 1998) over working sets (Joachims, 1999), to

    minimise  ½ βᵀKβ − linear_termᵀβ + ε Σ|β|   subject to   lower ≤ β ≤ upper,

and perhaps with Σβ fixed, or both Σβ and Σ|β|. For a support vector classifier β = yα, the linear
term is y, and the box is between 0 and yC. Regression has ε, and the ν machines fix Σ|β|.

The work is done in float32 while that makes progress. The answer is always judged in float64,
and a failed check is the start of the next pass, as in iterative refinement.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskbound.kernels.cache import is_worth_caching
from riskbound.kernels.gram import Gram, Product
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined
from riskbound.solvers.smo import routes
from riskbound.solvers.smo.decomposition import Decomposition, is_lost_in_rounding
from riskbound.solvers.smo.optimality import Form
from riskbound.solvers.smo.routes import POLISHED_ROWS
from riskbound.solvers.smo.working_set import Variables
from riskbound.solvers.solution import Solution, Status

AIM = 0.75  # Of tol, which leaves room for rounding.
POLISHED = 1e-11  # The violation that counts as full precision.
ROUGH = 0.05  # The tolerance from which speed is taken to matter more than digits.
NEGLIGIBLE = 1e-8  # Of the tolerance: rounding that is not worth a check.
FINEST = 1e-12  # Of the size of the scores. Float64 could not confirm a smaller violation.
MAX_SETBACKS = 4  # Float64 passes that fail to halve the violation.


@dataclass(frozen=True)
class BoxQP:
    gram: Gram
    linear_term: Floats
    lower: Floats
    upper: Floats
    fixed_sum: bool = True
    # Either of these needs a fixed sum, and 0 in the box.
    epsilon: float = 0.0
    fixed_norm: bool = False


class Multipliers(NamedTuple):
    """The state of a solution."""

    neg_gradient: Floats  # linear_term − Kβ.
    intercept: float  # The multiplier of the constraint on the sum.
    epsilon: float = 0.0  # And that of the constraint on the norm.


class Limits(NamedTuple):
    tol: float
    max_steps: int
    cache_megabytes: float

    def for_scores_of(self, size: float) -> "Limits":
        """LIBSVM's absolute tolerance would pass any answer whose scores are small enough."""
        return self._replace(tol=max(self.tol * min(1.0, size or 1.0), FINEST * size))

    def after(self, solution: Solution) -> "Limits":
        return self._replace(max_steps=self.max_steps - solution.iterations)

    def solve(self, problem: BoxQP, start: Floats | None = None) -> Solution:
        return smo(problem, start, **self._asdict())


def smo(
    problem: BoxQP,
    start: Floats | None = None,
    *,
    tol: float,
    max_steps: int,
    cache_megabytes: float,
) -> Solution:
    """Solve from a feasible `start` (by default 0) until no pair violates optimality by `tol`."""
    beta = np.zeros(len(problem.lower)) if start is None else start
    gram, ran = problem.gram, list[str]()
    shape = routes.Shape(
        len(beta),
        float32=not gram.is_precise,
        cached=is_worth_caching(gram, cache_megabytes),
        conic=bool(np.isinf(problem.upper - problem.lower).all()),
        sparse=gram.is_sparse,
        megabytes=cache_megabytes,
    )
    stages = routes.plan(shape)
    # The matrix with which the gradient was computed.
    seen_by = gram = gram.precise() if stages[0].name == routes.FLOAT64 else gram
    neg_gradient, support = problem.linear_term, beta.nonzero()[0]
    if len(support):
        neg_gradient = neg_gradient - gram.product(support, beta[support])
    unit = _gradient_unit(problem, beta, neg_gradient)
    linear_term, tol = problem.linear_term / unit, tol / unit
    goal = goal_for(tol, len(beta))
    variables = Variables(
        beta / unit, neg_gradient / unit, problem.lower / unit, problem.upper / unit
    )
    form = Form(problem.fixed_sum + problem.fixed_norm, problem.epsilon / unit)
    run = Decomposition(variables, linear_term, form, max_steps, shape)
    for stage in stages:
        ran.append(stage.name)
        gram = gram.precise() if stage.name == routes.FLOAT64 else gram
        if gram is not seen_by and variables.beta.any():
            _recompute(gram.product, linear_term, variables, np.arange(len(beta)))
        seen_by = gram
        if stage.name == routes.LAZY_GRADIENT:
            run.descend_lazily(gram, AIM * goal)
        elif (status := _refine(run, gram, goal, tol)) is not Status.STALLED:
            break

    end = run.optimality()
    violation = end.violation
    if status is not Status.UNBOUNDED:
        if gram.is_precise and is_lost_in_rounding(gram, variables.beta):
            status = Status.IMPRECISE
        elif violation <= tol:
            status = Status.CONVERGED
    intercept, epsilon = end.multipliers() if problem.fixed_sum else (0.0, 0.0)
    state = Multipliers(unit * variables.neg_gradient, unit * intercept, unit * epsilon)
    optimality = unit * max(violation, 0.0)
    return Solution(unit * variables.beta, status, optimality, run.steps, state, tuple(ran))


@inlined
def goal_for(tol: float, n_rows: int) -> float:
    """A small problem is solved to full precision, unless a rough fit is asked for."""
    return min(tol, POLISHED) if n_rows <= POLISHED_ROWS and tol < ROUGH else tol


def _gradient_unit(problem: BoxQP, start: Floats, neg_gradient: Floats) -> float:
    """A power of two by which to divide the problem, so that its gradient spans about ±1.

    The division is exact, and lets every threshold in this package be a plain number.
    """
    term = problem.linear_term
    size = (term.max() - term.min()) / 2 if problem.fixed_sum else np.abs(term).max()
    if not size:  # As in a one-class machine, where only the start gives a scale.
        largest = problem.gram.magnitude() * np.abs(start).sum()
        size = max(np.abs(neg_gradient).max(), 1e-4 * largest)  # The start's terms may cancel.
    return 2.0 ** round(math.log2(size)) if 0 < size < math.inf else 1.0


def _refine(run: Decomposition, gram: Gram, goal: float, tol: float) -> Status:
    """Descend in the precision of `gram`, and correct the gradient in float64, until they agree."""
    variables, best, setbacks = run.variables, math.inf, 0
    checked = variables.beta.copy()
    # A bound on the rounding in each gradient, as of that β.
    error = gram.rounding(checked) if checked.any() else np.zeros(len(checked))
    while True:
        status = run.descend(gram, AIM * goal)
        error += gram.rounding(variables.beta - checked)
        error[run.extrapolated], run.extrapolated[:] = np.inf, False
        checked = variables.beta.copy()
        if not error.max() <= NEGLIGIBLE * tol:
            doubtful = run.optimality().possible_extremes(error)
            _recompute(gram.precise_product, run.linear_term, variables, doubtful)
            error[doubtful] = 0.0
        violation = run.optimality().violation
        if status not in {Status.CONVERGED, Status.STALLED}:
            return status
        if violation <= goal:
            return Status.CONVERGED
        if status is Status.STALLED or violation > best / 2:
            setbacks += 1
            if not gram.is_precise or setbacks > MAX_SETBACKS or violation <= tol:
                return Status.STALLED
        best = min(best, violation)


def _recompute(product: Product, linear_term: Floats, variables: Variables, rows: Ints) -> None:
    support = variables.beta.nonzero()[0]
    sums = product(support, variables.beta[support], rows)
    variables.neg_gradient[rows] = linear_term[rows] - sums
