"""Least-squares regression, with an optional ridge."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import linear_model

from riskbound.models.convergence import record_convergence
from riskbound.models.drop_in import DropInMixin
from riskbound.models.least_squares_fit import (
    CONSTRAINTS,
    REMEDY,
    in_rows,
    keep_regression,
    round_regression,
    solve_least_squares,
)
from riskbound.models.linear_regressor import LinearRegressorMixin
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.partitioned import condensed_regression
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.threads import threads
from riskbound.solvers.linalg.covariances import singular_values
from riskbound.solvers.linalg.least_squares import Spectrum


class LinearRegression(
    DropInMixin, QuickCheckMixin, LinearRegressorMixin, linear_model.LinearRegression
):
    """Minimises Σ weight · (y − x·w − b)² + alpha ‖w‖². Of equally good w, the shortest is chosen.

    A replacement for scikit-learn's class of the same name.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Accepted. X is never changed.
    tol : float, default=1e-6
        Bounds `optimality_` on large sparse data. Other fits are solved to full precision.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    positive : bool, default=False
        Allow no negative slope.
    alpha : float, default=0.0
        The strength of the ridge.
    verbose : bool, default=False
        Draw a progress bar.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    rank_, singular_ : int and array, or None
        Of the centred, weighted X. A column adds nothing to the rank only if it is a mix of others
        to within rounding, whatever its units. Both are None with `alpha` or `positive`, or after
        conjugate gradients, and `singular_` is None for any sparse X.
    solver_ : str
        The factorisations or iterations that ran, in order, such as "cholesky, qr".
    converged_ : bool
        If not, `fit` has warned.
    optimality_ : float
        The size of the last correction, relative to the solution. On large sparse data, the length
        of the gradient on standardised columns, relative to that of y.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONSTRAINTS,
        "copy_X": ["boolean"],
        "positive": ["boolean"],
    }

    rank_: int | None
    singular_: Floats | None

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        alpha: float = 0.0,
        verbose: int = 0,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.alpha = alpha
        self.verbose = verbose

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._validate_params()
        X, outputs, weights = condensed_regression(self, X, y, sample_weight)
        targets = in_rows(outputs)
        solution = solve_least_squares(self, X, targets, weights, float(self.alpha))
        keep_regression(self, solution.coef, outputs.ndim == 1, outputs.ndim == 1)
        round_regression(self, X, targets, weights, solution, self.tol)
        self._keep_spectrum(solution.state, X)
        record_convergence(self, solution, REMEDY)
        return self

    def _keep_spectrum(self, spectrum: Spectrum | None, X: Matrix) -> None:
        self.rank_, self.singular_ = None if spectrum is None else spectrum.rank, None
        if spectrum is not None and not issparse(X):  # They would take longer than a sparse fit.
            self.singular_ = np.zeros(min(X.shape), self.coef_.dtype)
            with threads(self.n_jobs):
                self.singular_[: spectrum.rank] = singular_values(spectrum.root, spectrum.rank)
