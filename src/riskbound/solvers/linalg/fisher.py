"""Fisher's axes: the directions w that maximise wᵀBw / wᵀΣw, for between- and within-class spread.

They lie in the span of Σ⁻¹(class means), and so does the Gaussian classifier. Cholesky's factor of
Σ gives that span if Σ is well conditioned. Otherwise a regression of the classes on Z gives it,
since adding B to Σ does not change the span (Hastie, Tibshirani and Buja, Flexible discriminant
analysis by optimal scoring, 1994). The regression needs no inverse of Σ, so it also finds the
directions along which the classes do not vary at all, and it works for any number of columns.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.linalg import eigh, qr, svd
from scipy.linalg import cho_solve, lapack

from riskbound.design.moments import CANCELLED, WeightedRows
from riskbound.runtime.arrays import Floats, Ints
from riskbound.solvers.linalg import routes
from riskbound.solvers.linalg.factors import ROUGHLY_CONDITIONED, WELL_CONDITIONED, cholesky
from riskbound.solvers.linalg.least_squares import least_squares
from riskbound.solvers.linalg.refinement import ROUGH_GOAL, refine
from riskbound.solvers.solution import CLOSED_FORM, Solution

REGRESSION_TOL = 1e-6
TIED = 1e-7  # Axes whose separations agree this closely have no order of their own.
NO_SEPARATION = 1e-10


@dataclass(frozen=True)
class PooledCovariance:
    """Σ = factor · (the scatter of `rows` about their class means) + diag(ridge), in Z's units."""

    rows: WeightedRows
    labels: Ints
    means: Floats
    factor: float
    ridge: Floats

    @property
    def totals(self) -> Floats:
        return self.rows.class_totals(self.labels)

    def matrix(self, precise: bool = True) -> Floats:
        matrix = self.factor * self.rows.scatter(self.means, self.totals, precise)
        matrix.flat[:: len(matrix) + 1] += self.ridge
        return matrix

    def times(self, directions: Floats) -> Floats:
        """directions · Σ, in one pass over the rows."""
        centres = directions @ self.means.T

        def weighted_deviations(block: slice, scores: Floats) -> float:
            scores -= centres[:, self.labels[block]]
            scores *= self.rows.weights[block]
            return 0.0

        theta = np.c_[np.zeros(len(directions)), directions]
        products = self.rows.design.sweep(theta, weighted_deviations)[1][:, 1:]
        return self.factor * products + directions * self.ridge


class Subspace(NamedTuple):
    """Directions whose span holds Fisher's axes."""

    directions: Floats  # (directions, features)
    within: Floats  # The covariance of the projections on them.
    solution: Solution = CLOSED_FORM


class Axes(NamedTuple):
    directions: Floats  # (axes, features), best first. Each has variance 1 within the classes.
    separations: Floats  # The standard deviation of the class means along each.
    n_flat: int  # How many have had their variance raised to the floor.


def subspace(pooled: PooledCovariance, formed: bool = False) -> Subspace:
    """`formed` says that the caller has already paid for `pooled.matrix()`."""
    solvers = {
        "cholesky-float32": lambda: _by_cholesky(pooled, precise=False),
        "cholesky": lambda: _by_cholesky(pooled, precise=True),
        "regression": lambda: _by_regression(pooled),
    }
    route = routes.plan_discriminant(routes.Shape.of(pooled.rows), len(pooled.means), formed)
    space, stages = routes.first_to_succeed(route, solvers)
    return space._replace(solution=replace(space.solution, stages=stages + space.solution.stages))


def _by_cholesky(pooled: PooledCovariance, precise: bool) -> Subspace | None:
    rows, live = pooled.rows, pooled.rows.varies
    squares = rows.summed_lengths[1:] ** 2 + rows.noise[1:] ** 2 / WELL_CONDITIONED
    lengths = np.sqrt(pooled.factor * squares + pooled.ridge)[live]
    least = WELL_CONDITIONED if precise else ROUGHLY_CONDITIONED
    matrix = pooled.matrix(precise)
    triangle = cholesky(matrix if live.all() else matrix[np.ix_(live, live)], lengths, least)
    if triangle is None:
        return None
    contrasts = (pooled.means[1:] - pooled.means[0])[:, live]
    reflections, sizes, *_ = lapack.dgeqrf(lapack.dtrtrs(triangle, contrasts.T, trans=1)[0])
    basis = lapack.dorgqr(reflections[:, : len(sizes)], sizes)[0]
    directions = np.zeros((basis.shape[1], len(live)))
    directions[:, live] = lapack.dtrtrs(triangle, basis)[0].T
    if precise:
        return Subspace(directions, np.eye(len(directions)))

    wanted = basis.T @ triangle  # Mixes of the contrasts: what directions · Σ should come to.

    def correction(directions: Floats) -> Floats:
        step = np.zeros_like(directions)
        step[:, live] = cho_solve(
            (triangle, False), (wanted - pooled.times(directions)[:, live]).T
        ).T
        return step

    solution = refine(correction, directions, ROUGH_GOAL)
    within = solution.coef[:, live] @ wanted.T
    return Subspace(solution.coef, (within + within.T) / 2) if solution.converged else None


def _by_regression(pooled: PooledCovariance) -> Subspace:
    rows, labels, totals = pooled.rows, pooled.labels, pooled.totals
    # Orthonormal contrasts of the classes, and no more than the features can tell apart.
    roots = np.sqrt(totals)[:, None]
    spanning = np.c_[np.ones(len(totals)), pooled.means[:, : len(totals) - 1]] * roots
    codes = qr(spanning)[0][:, 1:] / roots
    if pooled.ridge.any():
        ridge, units = 1 / pooled.factor, np.sqrt(pooled.ridge)
    else:  # The least norm is taken on standardised columns, so that their units do not matter.
        ridge, units = 0.0, np.sqrt(np.where(rows.varies, rows.variance, 1.0))
    regression = least_squares(
        rows, codes.T[:, labels], tol=REGRESSION_TOL, ridge=ridge, units=units
    )

    directions = regression.coef[:, 1:]
    scores = rows.design.scores(np.c_[np.zeros(len(directions)), directions])
    scores -= (directions @ pooled.means.T)[:, labels]
    scores *= np.sqrt(pooled.factor * rows.weights)
    within = scores @ scores.T + (directions * pooled.ridge) @ directions.T
    return Subspace(directions, within, regression)


def fisher_axes(
    space: Subspace, means: Floats, shares: Floats, priors: Floats, floor: float
) -> Axes:
    """Along each axis the classes get at least `floor` of the rows' whole standard deviation.

    `shares` weigh the classes in that whole, and `priors` weigh them in Fisher's criterion.
    """
    means = means @ space.directions.T
    spread = (means - shares @ means) * np.sqrt(shares)[:, None]
    whitener = _whitener(space.within + spread.T @ spread)
    if not whitener.size:
        return Axes(space.directions[:0], np.zeros(0), 0)
    variances, rotation = eigh(whitener.T @ space.within @ whitener)
    least = max(floor**2, CANCELLED)
    whitener = whitener @ rotation / np.sqrt(np.maximum(variances, least))

    means = (means - priors @ means) @ whitener
    _, separations, rotation = svd(means * np.sqrt(priors)[:, None], full_matrices=False)
    rotation = _oriented(rotation.T, separations, means)
    separations[separations < NO_SEPARATION] = 0.0
    directions = (whitener @ rotation).T @ space.directions
    return Axes(directions, separations, int(np.count_nonzero(variances < least)))


def _whitener(covariance: Floats) -> Floats:
    """A with Aᵀ covariance A = I, on the directions that vary."""
    lengths = np.sqrt(np.diag(covariance))
    lengths[lengths == 0] = 1.0
    variances, vectors = eigh(covariance / lengths / lengths[:, None])
    varying = variances > CANCELLED
    return vectors[:, varying] / np.sqrt(variances[varying]) / lengths[:, None]


def _oriented(rotation: Floats, separations: Floats, means: Floats) -> Floats:
    """Turn each axis, or set of tied axes, to point away from the first classes."""
    starts = np.flatnonzero(separations[1:] < (1 - TIED) * separations[:-1]) + 1
    turned = rotation * np.where(means[0] @ rotation > 0, -1.0, 1.0)
    for first, stop in pairwise([0, *starts, len(separations)]):
        if stop > first + 1:
            turn, triangle = qr((means @ (tied := rotation[:, first:stop])).T, "complete")
            turned[:, first:stop] = tied @ turn * np.where(np.diag(triangle) > 0, -1.0, 1.0)
    return turned
