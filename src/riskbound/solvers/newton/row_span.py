"""A problem with far more dense columns than rows, restated in the span of its rows.

Under a plain ridge the best slopes are a sum of the centred rows (Hastie and Tibshirani, 2004). In
an orthonormal basis of that span the rows' coordinates are a Cholesky factor of their products.
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from riskbound.design.design import Design
from riskbound.design.products import row_products
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Floats


class RowSpan:
    """Columns of very different sizes are rounded away, so its optimum is only a start."""

    def __init__(self, objective: LinearObjective) -> None:
        self._design = design = objective.design
        factor, pivots, rank, _ = lapack.dpstrf(row_products(design), lower=True)
        coordinates = np.tril(factor[:, :rank])
        self._basis, self._basis_rows = coordinates[:rank], pivots[:rank] - 1
        self.objective = LinearObjective(
            Design(coordinates[np.argsort(pivots)], intercept=design.intercept),
            objective.loss,
            QuadraticPenalty(np.zeros(rank), np.full(rank, objective.plain_ridge)),
        )

    def lift(self, theta: Floats) -> Floats:
        """The θ of the whole problem that gives the same scores as this θ of `objective`."""
        design, coef = self._design, self.objective.to_coef(theta)
        amounts = np.zeros((len(coef), design.n_rows))
        slopes = coef[:, design.slopes].T
        amounts[:, self._basis_rows] = solve_triangular(self._basis, slopes, "T", lower=True).T
        lifted = design.sums(amounts)
        lifted[:, design.slopes] *= design.scale**2
        lifted[:, : design.intercept] = coef[:, : design.intercept]
        return lifted.ravel()
