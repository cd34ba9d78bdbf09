"""Least-squares regression, with an optional ridge."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import svdvals
from sklearn import linear_model
from sklearn.utils import Tags

from riskbound.design.parts import by_partition
from riskbound.models.convergence import record_convergence
from riskbound.models.drop_in import DropInMixin
from riskbound.models.least_squares_fit import CONSTRAINTS, REMEDY, fit_least_squares
from riskbound.models.linear_scores import linear_scores
from riskbound.models.partitioned import condensed_regression
from riskbound.models.scoring import score
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.threads import threads
from riskbound.solvers.linalg.least_squares import Spectrum


class LinearRegression(DropInMixin, linear_model.LinearRegression):
    """Minimises Σ weight · (y − x·w − b)² + alpha ‖w‖². Of equally good w, the shortest is chosen.

    A replacement for scikit-learn's class of the same name, and with `alpha` for its `Ridge`.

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
        to within rounding, whatever its units. None with `alpha`, `positive` or large sparse data.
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

    coef_: Floats
    intercept_: Any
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
        targets = np.ascontiguousarray(outputs.reshape(len(outputs), -1).T)
        solution = fit_least_squares(self, X, targets, weights, bool(self.positive))
        if outputs.ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        if not self.fit_intercept:
            self.intercept_ = 0.0
        self._keep_spectrum(solution.state, min(X.shape))
        record_convergence(self, solution, REMEDY)
        return self

    @by_partition
    def predict(self, X: Matrix) -> Floats:
        """X·coef_ᵀ + intercept_."""
        return linear_scores(self, X)

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs."""
        return score(self, super().score, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _keep_spectrum(self, spectrum: Spectrum | None, length: int) -> None:
        self.rank_ = self.singular_ = None
        if spectrum is not None:
            with threads(self.n_jobs):
                values = svdvals(spectrum.root, check_finite=False)[: spectrum.rank]
            self.rank_, self.singular_ = spectrum.rank, np.pad(values, (0, length - len(values)))
