"""Linear support vector machines: runs the stages that `routes.py` plans.

Whichever stage gives the answer, it is judged by its duality gap or by LIBSVM's violation.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import issparse

from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Matrix
from riskbound.solvers.linear_svm import routes, smooth
from riskbound.solvers.linear_svm.augmented import augmented_lagrangian
from riskbound.solvers.linear_svm.dual_cd import DualCoordinateDescent
from riskbound.solvers.linear_svm.interior import interior_point, purified_interior_point
from riskbound.solvers.linear_svm.primal_dual import (
    PrimalDualPoint,
    StoppingRule,
    complete,
    examine,
)
from riskbound.solvers.solution import Solution, Stage, Status

NEAR = 0.1  # A stage that ran out with a wider relative gap gives no better a start than none.


class LinearSVMSolver:
    """Fits machines to one X, which must be float32 or float64, and canonical CSR if sparse."""

    def __init__(self, X: Matrix, *, intercept: bool = True, l1: bool = False) -> None:
        self._X = X if issparse(X) or l1 else np.ascontiguousarray(X)
        self._intercept = intercept
        n_rows, n_features = X.shape  # The size of a sparse matrix is that of its stored values.
        self._shape = routes.Shape(n_rows, n_features, X.size, issparse(X), l1=l1)

    @cached_property
    def _design(self) -> Design:
        return Design(self._X, intercept=self._intercept, robust=True)

    @cached_property
    def _dual_cd(self) -> DualCoordinateDescent:
        method = DualCoordinateDescent(self._X, intercept=self._intercept)
        if not np.isfinite(method.squared_norms.sum()):
            _ = self._design  # Names the value that is not finite.
        return method

    def solve(
        self, hinge: Hinge, rule: StoppingRule, max_iter: int, start: PrimalDualPoint | None = None
    ) -> Solution:
        """Minimise the penalty plus the loss. An iteration is a Newton step or a pass over X."""
        loss = "squared_hinge" if hinge.squared else "hinge"
        loss = "hard_margin" if math.isinf(hinge.C) else loss
        shape = self._shape._replace(loss=loss, max_iter=max_iter)
        rule = replace(rule, polished=shape.is_polished and not shape.l1)
        tried, spent = dict[str, Solution](), 0
        for stage in self._stages(shape):
            budget = int(min(stage.budget, max_iter - spent))
            last = tried[stage.name] = self._run(stage.name, hinge, rule, budget, start)
            spent += last.iterations
            if last.converged or last.status is Status.UNBOUNDED:
                return replace(last, iterations=spent, stages=tuple(tried))
            if spent >= max_iter:
                break
            point = last.state
            if last.status is Status.STALLED or point.duality_gap < NEAR * point.objective:
                start = point
        best = min(reversed(tried.values()), key=lambda solution: solution.optimality)
        failure = Status.ITERATION_LIMIT if spent >= max_iter else Status.STALLED
        return replace(best, status=failure, iterations=spent, stages=tuple(tried))

    def _stages(self, shape: routes.Shape) -> Iterator[Stage]:
        """The plan. X is searched for wild values only if the stages on raw rows fall short."""
        yield from (stage for stage in routes.plan(shape) if stage.name in routes.ON_RAW_ROWS)
        stages = routes.plan(shape._replace(is_wild=self._design.is_wild))
        yield from (stage for stage in stages if stage.name not in routes.ON_RAW_ROWS)

    def _run(
        self, name: str, hinge: Hinge, rule: StoppingRule, steps: int, start: PrimalDualPoint | None
    ) -> Solution:
        if name in (routes.DUAL_CD, routes.DUAL_CD_CG):
            if math.isinf(hinge.C) and _has_conflicting_rows(self._design, hinge):
                zeros = np.zeros(len(hinge.signs))
                nothing = complete(hinge, None, np.zeros(self._X.shape[1]), zeros, zeros)
                return rule.solution(nothing, Status.UNBOUNDED, 0)
            return self._dual_cd.solve(hinge, rule, steps, name == routes.DUAL_CD_CG)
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
