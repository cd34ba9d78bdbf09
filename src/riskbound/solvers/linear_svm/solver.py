"""Linear support vector machines: runs the stages that `routes.py` plans.

Whichever stage gives the answer, it is judged by its duality gap or by LIBSVM's violation.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from threading import RLock
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse

from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Matrix
from riskbound.solvers.linear_svm import routes, smooth
from riskbound.solvers.linear_svm.augmented import augmented_lagrangian
from riskbound.solvers.linear_svm.dual_cd import dual_coordinate_descent
from riskbound.solvers.linear_svm.finite_newton import FiniteNewton
from riskbound.solvers.linear_svm.gram_smo import GramSMO
from riskbound.solvers.linear_svm.interior import interior_point, purified_interior_point
from riskbound.solvers.linear_svm.primal_dual import (
    PrimalDualPoint,
    StoppingRule,
    complete,
    examine,
)
from riskbound.solvers.linear_svm.raw_rows import RawRows
from riskbound.solvers.solution import Solution, Stage, Status

NEAR = 0.1  # A stage that ran out with a wider relative gap gives no better a start than none.
ROUGH = 1e-8  # A small problem with a larger violation on its raw rows goes on, standardised.

Shared = TypeVar("Shared")


class LinearSVMSolver:
    """Fits machines to one X, whose hinges may differ only in their signs.

    X must be float32 or float64, and canonical CSR if it is sparse.
    """

    def __init__(
        self,
        X: Matrix,
        *,
        intercept: bool = True,
        l1: bool = False,
        n_machines: int = 1,
        allows_smo: bool = True,
    ) -> None:
        self._X = X if issparse(X) or l1 else np.ascontiguousarray(X)
        self._intercept, self._lock, self._shared = intercept, RLock(), dict[type, Any]()
        n_rows, n_features = X.shape  # The size of a sparse matrix is that of its stored values.
        shape = routes.Shape(n_rows, n_features, X.size, issparse(X))
        self._shape = shape._replace(
            l1=l1, n_machines=n_machines, allows_smo=allows_smo and intercept
        )

    def _once(self, kind: type[Shared], *arguments: Any, **options: Any) -> Shared:
        """What the first fit to need it makes, and the others share."""
        with self._lock:
            if kind not in self._shared:
                self._shared[kind] = kind(*arguments, **options)
        return self._shared[kind]

    @property
    def _design(self) -> Design:
        return self._once(Design, self._X, intercept=self._intercept, robust=True)

    @property
    def _raw_rows(self) -> RawRows:
        return self._once(RawRows, self._X, intercept=self._intercept)

    def solve(
        self, hinge: Hinge, rule: StoppingRule, max_iter: int, start: PrimalDualPoint | None = None
    ) -> Solution:
        """Minimise the penalty plus the loss. An iteration is a Newton step or a pass over X."""
        loss = "squared_hinge" if hinge.squared else "hinge"
        loss = "hard_margin" if math.isinf(hinge.C) else loss
        shape = self._shape._replace(loss=loss, max_iter=max_iter)
        if hinge.diagonal_shift and not shape.l1:
            curvature = hinge.C * float(hinge.weights @ self._raw_rows.squared_norms) / shape.n_rows
            shape = shape._replace(row_curvature=curvature)
        rule = rule._replace(polished=shape.is_polished and not shape.l1)
        tried, spent = dict[str, Solution](), 0
        for stage in self._stages(shape):
            budget = int(min(stage.budget, max_iter - spent))
            last = tried[stage.name] = self._run(stage.name, hinge, rule, budget, start)
            spent, point = spent + last.iterations, last.state
            rough = rule.polished and stage.name in routes.ON_RAW_ROWS and point.violation > ROUGH
            if last.status is Status.UNBOUNDED:
                return replace(last, iterations=spent, stages=tuple(tried))
            if last.converged and not rough:
                last = rule.solution(self._as_scored(hinge, point), Status.IMPRECISE, spent)
                if last.converged or stage.name not in routes.ON_RAW_ROWS:
                    return replace(last, stages=tuple(tried))
            if spent >= max_iter:
                break
            if last.status is Status.STALLED or point.duality_gap < NEAR * point.objective:
                start = point
        best = min(reversed(tried.values()), key=lambda solution: solution.optimality)
        failure = Status.ITERATION_LIMIT if spent >= max_iter else Status.STALLED
        point = self._as_scored(hinge, best.state)
        return replace(rule.solution(point, failure, spent), stages=tuple(tried))

    def _as_scored(self, hinge: Hinge, point: PrimalDualPoint) -> PrimalDualPoint:
        """A smooth loss does not feel the rounding of the scores, but one with a corner does."""
        if hinge.diagonal_shift or not math.isfinite(point.objective):
            return point
        return self._raw_rows.despite_rounding(hinge, point)

    def _stages(self, shape: routes.Shape) -> Iterator[Stage]:
        """The plan. X is searched for wild values only if the stages on raw rows fall short."""
        yield from (stage for stage in routes.plan(shape) if stage.name in routes.ON_RAW_ROWS)
        stages = routes.plan(shape._replace(is_wild=self._design.is_wild))
        yield from (stage for stage in stages if stage.name not in routes.ON_RAW_ROWS)

    def _run(
        self, name: str, hinge: Hinge, rule: StoppingRule, steps: int, start: PrimalDualPoint | None
    ) -> Solution:
        if name in routes.ON_RAW_ROWS:
            return self._run_on_raw_rows(name, hinge, rule, steps)
        problem = (self._design, hinge, rule, steps)
        match name:
            case routes.NEWTON:
                return smooth.newton(*problem)
            case routes.PROXIMAL_NEWTON:
                return smooth.proximal_newton(*problem, self._shape)
            case routes.LASSO_INTERIOR_POINT:
                return smooth.lasso_interior_point(*problem, self._X, start)
            case routes.AUGMENTED_LAGRANGIAN:
                return augmented_lagrangian(*problem, start)
            case routes.INTERIOR_POINT:
                return _interior_point_with_crossover(*problem)
        return purified_interior_point(*problem, damped=name == routes.DAMPED)

    def _run_on_raw_rows(self, name: str, hinge: Hinge, rule: StoppingRule, steps: int) -> Solution:
        data = self._raw_rows
        if not data.is_moderate:  # The design names a NaN, and rescales anything else.
            return _no_solution(self._design, hinge, rule, Status.ITERATION_LIMIT)
        if math.isinf(hinge.C) and _has_conflicting_rows(self._design, hinge):
            return _no_solution(self._design, hinge, rule, Status.UNBOUNDED)
        if name == routes.FINITE_NEWTON:
            return self._once(FiniteNewton, data, hinge.weights).solve(hinge, rule, steps)
        if name == routes.GRAM_SMO:
            return self._once(GramSMO, data, hinge).solve(hinge, rule, steps)
        return dual_coordinate_descent(data, hinge, rule, steps, use_cg=name == routes.DUAL_CD_CG)


def _no_solution(design: Design, hinge: Hinge, rule: StoppingRule, status: Status) -> Solution:
    zeros = np.zeros(design.n_rows)
    origin = complete(hinge, None, np.zeros(design.n_features), zeros, zeros)
    return rule.solution(origin, status, 0)


def _interior_point_with_crossover(
    design: Design, hinge: Hinge, rule: StoppingRule, max_steps: int
) -> Solution:
    """The augmented Lagrangian method finishes, since it puts α exactly on its bounds."""
    theta, alpha, steps, *_ = interior_point(design, hinge, max_steps)
    start = examine(design, hinge, theta, alpha)
    solution = augmented_lagrangian(design, hinge, rule, max_steps - steps, start)
    return replace(solution, iterations=steps + solution.iterations)


def _has_conflicting_rows(design: Design, hinge: Hinge) -> bool:
    """Whether a row is in both classes: the usual, and slowly found, bar to a wide hard margin."""
    probe = np.random.default_rng(0).normal(size=design.n_columns)
    keys = design.chosen_scores(np.arange(design.n_rows), probe)
    ones, others = np.flatnonzero(hinge.signs > 0), np.flatnonzero(hinge.signs < 0)
    _, left, right = np.intersect1d(keys[ones], keys[others], return_indices=True)
    pairs = np.c_[ones[left], others[right]]
    return any(np.array_equal(*design.block(pair)) for pair in pairs)
