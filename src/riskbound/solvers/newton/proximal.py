"""Proximal Newton (Lee, Sun and Saunders, 2014), for objectives with an L1 term.

Each step minimises the smooth part's quadratic model plus the L1 term itself, so zeros are exact.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.solvers.newton.active_set import lasso_step
from riskbound.solvers.newton.coordinate import Lasso, solve_lasso
from riskbound.solvers.newton.descent import Step
from riskbound.solvers.newton.exact import hessian_root
from riskbound.solvers.newton.routes import FEW_COEFFICIENTS

FIRST_SET = 500  # Coefficients in the first working set. Each set has room to double its nonzeros.
MOST_ACTIVE = 2000  # Coefficients in the active-set method's working set.
SCORE_STEP = 2.0  # A coefficient may double, or move the score of any row but a wild one so far.


class ProximalNewton:
    """With `formed`, the Hessian is formed. Else the model is kept as sparse columns of X."""

    def __init__(self, objective: PenalisedObjective, *, formed: bool) -> None:
        assert objective.l1 is not None
        self._objective, self._l1, self._formed = objective, objective.l1, formed

    def __call__(self, point: Point) -> Step:
        target, solved = self._by_hessian(point) if self._formed else self._by_columns(point)
        return self._step(point, target - point.theta, solved)

    def _step(self, point: Point, direction: Floats, solved: bool) -> Step:
        theta, target = point.theta, point.theta + direction
        growth = np.where(theta * target > 0, np.sign(theta) * direction, abs(target) - abs(theta))
        # Summed term by term, since slope and penalty nearly cancel in each.
        changes = point.gradient * direction + self._l1 * growth
        return Step(direction, -float(changes.sum()), solved)

    def _radius(self, point: Point) -> Floats:
        """A column whose rows are all well fitted has no curvature, and would take a huge step."""
        design = self._objective.design
        radius = np.full(self._objective.shape, np.inf)
        reach = np.maximum(design.reach / design.scale, 1e-300)
        radius[:, design.slopes] = SCORE_STEP / np.where(design.wild, 1.0, reach)
        return np.maximum(radius.ravel(), np.abs(point.theta))

    def _by_hessian(self, point: Point) -> tuple[Floats, bool]:
        hessian = self._objective.hessian(point)
        units = np.sqrt(np.diag(hessian))
        balanced = hessian / np.maximum(np.outer(units, units), 1e-300)
        factor, pivots, rank, _ = lapack.dpstrf(balanced)
        root = sparse.csc_array(np.triu(factor)[:rank, np.argsort(pivots)] * units)
        lasso = Lasso(
            point.gradient, root, np.ones(rank), 1e-13 * units**2, self._l1, self._radius(point)
        )
        return solve_lasso(lasso, point.theta, exact=True)

    def _by_columns(self, point: Point) -> tuple[Floats, bool]:
        assert isinstance(self._objective, LinearObjective)
        objective, design = self._objective, self._objective.design
        working, complete = self._working_set(point)
        scores, columns = np.divmod(working, design.n_columns)
        values, centres = design.uncentred_columns(columns - design.intercept)
        row_weights, mixing = objective.loss.curvature_rows(point.curvature)
        model = _lift(values, scores, objective.shape[0], mixing)
        gradient = point.gradient[working]

        if design.intercept:
            # The intercepts are minimised out, which centres the columns but leaves them sparse.
            each = np.arange(objective.shape[0])
            ones = _lift(
                sparse.csc_array(np.ones((design.n_rows, len(each)))), each, len(each), mixing
            )
            weighted = ones.T @ sparse.diags_array(row_weights)
            spread, axes = np.linalg.eigh((weighted @ ones).toarray())
            kept = spread > 1e-12 * spread[-1]
            whiten = (axes[:, kept] / np.sqrt(spread[kept])).T
            overlap = whiten @ (model.T @ weighted.T.toarray()).T
            intercept_slopes = point.gradient[:: design.n_columns]
            gradient += centres * intercept_slopes[scores] - whiten @ intercept_slopes @ overlap
            model = sparse.vstack([model, sparse.csc_array(overlap)], format="csc")
            row_weights = np.r_[row_weights, -np.ones(len(overlap))]

        ridge = objective.penalty_diagonal(point.theta).ravel()[working]
        lasso = Lasso(
            gradient, model, row_weights, ridge, self._l1[working], self._radius(point)[working]
        )
        target = point.theta.copy()
        target[working], solved = solve_lasso(lasso, point.theta[working], exact=False)
        if design.intercept:
            change = target[working] - point.theta[working]
            target[:: design.n_columns] += np.bincount(scores, centres * change, len(each))
            target[:: design.n_columns] -= (whiten @ intercept_slopes + overlap @ change) @ whiten
        return target, solved and complete

    def _working_set(self, point: Point, first: int = FIRST_SET) -> tuple[Ints, bool]:
        """The nonzero slopes and the zeros that most want to move, and whether that is all."""
        excess = np.where(point.theta != 0, np.inf, np.abs(point.gradient) - self._l1)
        if self._objective.design.intercept:
            excess[:: self._objective.design.n_columns] = 0
        wanting = np.flatnonzero(excess > 0)
        size = first + 2 * np.count_nonzero(point.theta)
        if len(wanting) <= size:
            return wanting, True
        return np.sort(wanting[np.argpartition(-excess[wanting], size)[:size]]), False


class ActiveSetNewton(ProximalNewton):
    """The same steps, found exactly however ill conditioned the columns are, at a higher cost."""

    def __init__(self, objective: PenalisedObjective) -> None:
        super().__init__(objective, formed=False)

    def __call__(self, point: Point) -> Step:
        objective, design = self._objective, self._objective.design
        part, chosen, complete = objective, np.arange(objective.n_parameters), True
        if isinstance(objective, LinearObjective) and objective.n_parameters > FEW_COEFFICIENTS:
            working, complete = self._working_set(point, FEW_COEFFICIENTS // 4)
            features = np.union1d(working % design.n_columns - design.intercept, 0)
            if len(chosen := objective.positions(features)) > MOST_ACTIVE:
                return super().__call__(point)
            part = objective.with_features(features)
        here = replace(point, theta=point.theta[chosen], gradient=point.gradient[chosen])
        terms = (here.gradient, self._l1[chosen], here.theta, self._radius(point)[chosen])
        direction = np.zeros(objective.n_parameters)
        direction[chosen], solved = lasso_step(hessian_root(part, here), *terms)
        # On a working set, the zeros outside it may want to move after the step.
        return self._step(point, direction, solved and complete)._replace(
            exact=solved and (part is objective or design.n_features == len(features))
        )


def _lift(columns: Matrix, scores: Ints, n_scores: int, mixing: Floats | None) -> Matrix:
    """Columns of X, each acting on one score, as columns over the loss's curvature rows."""
    if mixing is None:
        return columns
    n_rows, width = columns.shape
    score = np.repeat(scores, np.diff(columns.indptr))
    own = (columns.data, columns.indices + score * n_rows, columns.indptr)
    mixed = (columns.data * mixing[score, columns.indices], columns.indices, columns.indptr)
    parts = (
        sparse.csc_array(own, (n_scores * n_rows, width)),
        sparse.csc_array(mixed, columns.shape),
    )
    return sparse.vstack(parts, format="csc")
