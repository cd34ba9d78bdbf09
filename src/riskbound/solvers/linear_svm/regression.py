"""Linear support vector regression, as a machine that has each row once on either side.

    max(0, |y − score| − ε) = max(0, y − ε − score) + max(0, score − y − ε)

At most one term is positive, so the same holds for the squares. Each is a hinge with an offset.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.solvers.linalg.ridge import RidgeSolver
from riskbound.solvers.linear_svm.primal_dual import StoppingRule
from riskbound.solvers.linear_svm.solver import LinearSVMSolver
from riskbound.solvers.solution import Solution, Status

FAR = 30.0  # Times the targets' spread. Those further out are first brought in to this distance.


class Tube(NamedTuple):
    """C Σ weight · max(0, |target − score| − epsilon), or the same with each term squared."""

    targets: Floats
    weights: Floats
    C: float
    epsilon: float
    squared: bool


def fit_tube(X: Matrix, tube: Tube, intercept: bool, tol: float, max_iter: int) -> Solution:
    """Minimise ½‖w‖² plus the loss. The coefficients are the intercept and then the slopes.

    The absolute loss of a wild target would make any fit's relative gap small. But the optimum
    depends only on which side of the tube it lies, so it is clipped for as long as that holds.
    """
    if tube.squared and not tube.epsilon:
        ridge = RidgeSolver(X, tube.targets[None], tube.weights, intercept).solve(0.5 / tube.C, tol)
        return replace(ridge, coef=ridge.coef[0])
    level = float(np.median(tube.targets)) if intercept else 0.0
    centred = tube.targets - level
    distances = np.abs(centred) - tube.epsilon
    spread = float(np.median(distances[distances > 0])) if distances.max() > 0 else 0.0
    middle = (centred.max() + centred.min()) / 2 * intercept
    if np.abs(centred - middle).max() <= tube.epsilon:  # No loss, and so no slopes.
        Design(X)  # It refuses NaN.
        return Solution(np.r_[level + middle, np.zeros(X.shape[1])], Status.CONVERGED, 0.0, 1)
    twice = sparse.vstack([X, X], format="csr") if sparse.issparse(X) else np.vstack([X, X])
    solver = LinearSVMSolver(twice, intercept=intercept)
    limit, spent = np.inf if tube.squared else FAR * spread + tube.epsilon, 0
    while True:
        clipped = np.clip(centred, -limit, limit)
        found = _solved(solver, tube._replace(targets=clipped), spread, tol, max_iter - spent)
        spent, far = spent + found.iterations, np.flatnonzero(clipped != centred)
        scores = np.sign(centred[far]) * (X[far] @ found.coef[1:] + found.coef[0])
        if not found.converged or np.all(scores < (limit - tube.epsilon) / 2):
            found.coef[0] += level
            return replace(found, iterations=spent)
        limit *= FAR


def _solved(
    solver: LinearSVMSolver, tube: Tube, spread: float, tol: float, max_iter: int
) -> Solution:
    """In units of the targets' spread, since the solvers expect margins of about 1."""
    unit = float(np.ldexp(1.0, np.frexp(spread)[1]))
    signs = np.repeat([1.0, -1.0], len(tube.targets))
    offsets = 1 - (signs * np.tile(tube.targets, 2) - tube.epsilon) / unit
    C = tube.C if tube.squared else tube.C / unit
    hinge = Hinge(signs, np.tile(tube.weights, 2), C, tube.squared, offsets)
    found = solver.solve(hinge, StoppingRule(tol), max_iter)
    return replace(found, coef=unit * np.r_[found.state.intercept, found.coef], state=None)
