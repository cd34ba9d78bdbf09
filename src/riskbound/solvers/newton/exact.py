"""The exact Newton direction: for the logistic loss, iteratively reweighted least squares."""

from functools import partial

import numpy as np

from riskbound.objectives.objective import Objective, Point
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.runtime.arrays import Floats
from riskbound.solvers.linalg.symmetric import EPSILON, Operator, SymmetricSolver
from riskbound.solvers.newton.descent import Direction, Step

UNPENALISED_NOISE = 1e-13
LONGEST_STEP = 100.0  # In θ, which is on standardised columns. Beyond it, θ may double.


def negligible_slope(objective: Objective, point: Point) -> float:
    """A bound on the squared rounding error of a gradient, in units of the curvature."""
    return 1e-24 * objective.size(point)


def _column_noise(objective: PenalisedObjective) -> Floats:
    """The share of each column that may be rounding. Only a ridge keeps that from being fitted."""
    design = objective.design
    noise = np.ones(objective.shape)
    noise[:, design.slopes] += np.abs(design.centre) / design.scale * (not objective.has_ridge)
    return noise.ravel() * (8 * EPSILON if objective.has_ridge else UNPENALISED_NOISE)


def exact_direction(objective: Objective) -> Direction:
    def direction(point: Point) -> Step:
        solver = SymmetricSolver(hessian := objective.hessian(point))
        negligible = negligible_slope(objective, point)
        if isinstance(objective, PenalisedObjective) and solver.is_unsure(
            point.gradient, 0.0 if objective.has_ridge or objective.design.is_wild else negligible
        ):
            ascent = _remeasured(objective, point, hessian, solver)(point.gradient)
        else:
            ascent = solver.solve(point.gradient, negligible)
        return Step(-ascent, float(point.gradient @ ascent), exact=True)

    return direction


def bounded_direction(objective: Objective) -> Direction:
    """Newton's direction with a ridge in proportion to the gradient (Polyak, 2009).

    A start far from the optimum has almost no curvature, and a plain step could go anywhere.
    """

    def direction(point: Point) -> Step:
        hessian = objective.hessian(point)
        longest = max(LONGEST_STEP, float(np.linalg.norm(point.theta)))
        hessian[np.diag_indices_from(hessian)] += np.linalg.norm(point.gradient) / longest
        return newton_step(objective, point, hessian)

    return direction


def newton_step(objective: Objective, point: Point, hessian: Floats) -> Step:
    ascent = SymmetricSolver(hessian).solve(point.gradient, negligible_slope(objective, point))
    return Step(-ascent, float(point.gradient @ ascent))


def hessian_root(objective: PenalisedObjective, point: Point) -> Floats:
    """A square R with RᵀR the Hessian, which keeps the directions that the Hessian loses."""
    hessian = objective.hessian(point)
    values, vectors, units = SymmetricSolver(hessian).axes(_along(objective, point, hessian))
    return (vectors * np.sqrt(values)).T / units * (hessian.diagonal() > 0)


def inverse_hessian(objective: PenalisedObjective, point: Point) -> Operator:
    solver = SymmetricSolver(hessian := objective.hessian(point))
    return solver.solve if solver.is_definite else _remeasured(objective, point, hessian, solver)


def _remeasured(
    objective: PenalisedObjective, point: Point, hessian: Floats, solver: SymmetricSolver
) -> Operator:
    values, vectors, units = solver.axes(_along(objective, point, hessian))
    known = values > _column_noise(objective) ** 2 @ vectors**2
    vectors = vectors[:, known] * units[:, None]
    return lambda vector: vectors @ (vector @ vectors / values[known])


def _along(objective: PenalisedObjective, point: Point, hessian: Floats) -> Operator:
    return partial(objective.curvature_along, point, diagonal=hessian.diagonal())
