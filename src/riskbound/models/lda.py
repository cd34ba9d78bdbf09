"""Fisher's linear discriminant, which is also the Gaussian model with a shared covariance."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import discriminant_analysis

from riskbound.design.design import Design
from riskbound.design.moments import BLOCK_VALUES, CANCELLED, EPSILON, WeightedRows
from riskbound.design.parts import by_partition, require_in_memory
from riskbound.models import gaussians
from riskbound.models.absent_classes import keeps_absent_classes, spread
from riskbound.models.convergence import record_convergence
from riskbound.models.drop_in import DropInMixin
from riskbound.models.inputs import Targets, scoring_data
from riskbound.models.linear_scores import LinearScoresMixin, LogOddsMixin
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.partitioned import condensed_classes
from riskbound.models.precision import in_precision_of, match_precision
from riskbound.runtime.arrays import Bools, Floats, Matrix
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import Interval, StrOptions
from riskbound.runtime.threads import spans, threads
from riskbound.solvers.linalg.fisher import Axes, PooledCovariance, Subspace, fisher_axes, subspace
from riskbound.solvers.linalg.routes import MAX_SPARSE_SIDE

_LOG_ODDS_TOL = 1e-4  # As for logistic regression by default. Here `tol` decides only the rank.
_MATRICES = ("covariance_", "within_scatter_", "between_scatter_")


class LinearDiscriminantAnalysis(
    DropInMixin,
    QuickCheckMixin,
    LogOddsMixin,
    LinearScoresMixin,
    discriminant_analysis.LinearDiscriminantAnalysis,
):
    """Gaussian classes with one covariance, and the projection that best separates them.

    A replacement for scikit-learn's class of the same name. With no regularisation the covariance
    is the within-class scatter over (rows − classes), as in R; scikit-learn divides by the rows.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        All give the same model. As in scikit-learn, the last two imply `store_covariance`, here
        up to 4,096 columns.
    shrinkage : float in [0, 1] or "auto", optional
        Shrink the covariance towards a multiple of the identity. "auto" shrinks each class's
        correlations by Ledoit and Wolf's amount.
    priors : array of shape (classes,), optional
        By default the classes' shares of the weight.
    n_components : int, optional
        The axes that `transform` returns; by default min(classes − 1, columns).
    store_covariance : bool, default=False
        Keep `covariance_`, `within_scatter_` and `between_scatter_`.
    tol : float, default=1e-4
        Along each axis, the classes are given at least this share of the whole standard deviation.
    covariance_estimator : estimator, optional
        Fitted to each class, in place of `shrinkage`.
    threshold : {"bayes", "mean"}, default="bayes"
        "bayes" is the Gaussian model's boundary. "mean", for two classes, puts it through the mean
        of all the rows, whatever the priors.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    verbose : bool, default=False
        Draw a progress bar.

    Attributes
    ----------
    classes_, coef_, intercept_, means_, priors_, xbar_, explained_variance_ratio_, covariance_
        As in scikit-learn.
    scalings_ : array of shape (columns, min(classes − 1, columns))
        Fisher's axes, best first, each with variance 1 within the classes.
    within_scatter_, between_scatter_ : arrays of shape (columns, columns)
        Σ weight · (x − class mean)(x − class mean)ᵀ, and the same of class mean − overall mean.
    converged_, optimality_, solver_
        As in `LinearRegression`. Only large sparse data can fail to converge.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **gaussians.CONSTRAINTS,
        "solver": [StrOptions({"svd", "lsqr", "eigen"})],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "threshold": [StrOptions({"bayes", "mean"})],
    }

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        threshold: str = "bayes",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.verbose = verbose

    @keeps_absent_classes
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._validate_params()
        if self.shrinkage == "auto" or self.covariance_estimator is not None:
            require_in_memory(
                X,
                "shrinkage='auto' and covariance_estimator need the rows in memory. For a Dask "
                "collection, give shrinkage as a number.",
            )
        X, targets, n_rows = condensed_classes(self, X, y, sample_weight)
        size = max(gaussians.sample_size(targets.weights), n_rows)
        n_axes = self._check_sizes(targets, size, X.shape[1])
        shares = gaussians.read_priors(None, targets)
        priors = shares if self.priors is None else gaussians.read_priors(self.priors, targets)
        stored = self.store_covariance or (self.solver != "svd" and X.shape[1] <= MAX_SPARSE_SIDE)

        with threads(self.n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
            design = Design(X)
            rows = WeightedRows(X, design, targets.weights)
            means = rows.class_means(targets.labels, len(priors))
            if self.covariance_estimator is None:
                pooled = self._pooled(rows, targets, size, means, priors)
                covariance = pooled.matrix() if stored else None
                space = subspace(pooled, formed=stored)
            else:
                covariance = self._estimated(rows, targets, priors)
                space = Subspace(np.eye(design.n_features), covariance)
            axes = fisher_axes(space, means, shares, priors, self.tol)
            self._keep_matrices(rows, means, shares, covariance if stored else None)

            self.classes_, self.priors_ = targets.classes, priors
            self.means_ = gaussians.class_centres(rows, targets, means)
            self.xbar_ = self.means_[0] + priors @ (self.means_ - self.means_[0])
            self._keep_classifier(design, axes, means, shares)
            self._keep_axes(design, axes, n_axes)
            match_precision(self, X, _LOG_ODDS_TOL)
        record_convergence(self, space.solution, "Set shrinkage, or raise it.")
        if axes.n_flat:
            warnings.warn(
                f"The classes barely vary along {axes.n_flat} of the discriminant axes, so these "
                "separate the training rows perfectly and the probabilities are near 0 or 1. Look "
                "for a column that gives the class away. With many columns, set shrinkage.",
                DataWarning,
                stacklevel=2,
            )
        return self

    @by_partition
    def transform(self, X: Matrix) -> Floats:
        """The rows' positions along Fisher's axes, measured from `xbar_`."""
        X = scoring_data(self, X)
        axes = self.scalings_[:, : self._n_features_out]
        if issparse(X):
            return in_precision_of(X @ axes - self.xbar_ @ axes, X, self.coef_)
        blocks = spans(len(X), max(64, BLOCK_VALUES // X.shape[1]))
        positions = np.vstack([(X[block] - self.xbar_) @ axes for block in blocks])
        return in_precision_of(positions, X, self.coef_)

    def _become_constant(self) -> None:
        super()._become_constant()
        self.priors_, self.means_ = np.ones(1), np.zeros((1, self.n_features_in_))
        self.xbar_, self.scalings_ = self.means_[0], np.zeros((self.n_features_in_, 0))
        self.explained_variance_ratio_ = np.zeros(0)

    def _make_room(self, present: Bools) -> None:
        super()._make_room(present)
        self.priors_ = spread(self.priors_, present, 0)
        self.means_ = spread(self.means_, present, self.xbar_)
        n_axes = min(len(present) - 1, self.n_features_in_)
        self.scalings_ = np.pad(self.scalings_, [(0, 0), (0, n_axes - self.scalings_.shape[1])])
        self._n_features_out = self.n_components or n_axes
        ratios = np.pad(self.explained_variance_ratio_, (0, n_axes))
        self.explained_variance_ratio_ = ratios[: self._n_features_out]

    def _check_sizes(self, targets: Targets, size: float, n_features: int) -> int:
        """The number of axes."""
        gaussians.check_regularisers(self)
        n_classes = len(targets.classes)
        n_axes = min(n_classes - 1, n_features)
        if size <= n_classes:
            raise InputError(
                "The number of samples must be more than the number of classes, or nothing shows "
                "how a class varies."
            )
        listed = n_classes if targets.present is None else len(targets.present)
        if (self.n_components or 0) > min(listed - 1, n_features):
            raise InputError(
                "n_components cannot be larger than min(n_features, n_classes - 1), which is "
                f"{n_axes} here."
            )
        if self.threshold == "mean" and n_classes > 2:
            raise InputError(
                f"threshold='mean' is for two classes, and y has {n_classes}. Use 'bayes'."
            )
        return n_axes

    def _pooled(
        self, rows: WeightedRows, targets: Targets, size: float, means: Floats, priors: Floats
    ) -> PooledCovariance:
        design, labels = rows.design, targets.labels
        plain = PooledCovariance(rows, labels, means, 1.0, np.zeros(design.n_features))
        if not self.shrinkage:
            unbiased = 1 - len(priors) / size
            return replace(plain, factor=1 / (rows.total * unbiased))

        def mixed(portions: Floats) -> PooledCovariance:
            """Σ portion · the class's own covariance."""
            factors = np.maximum(portions, EPSILON) / plain.totals
            relative = factors / factors.max()
            alike = relative.min() > 1 - CANCELLED
            reweighted = rows if alike else rows.reweighted(relative[labels])
            return replace(plain, rows=reweighted, factor=float(factors.max()))

        if self.shrinkage == "auto":
            classes = (gaussians.class_rows(rows.X, targets, k) for k in range(len(priors)))
            amounts, goals = map(np.array, zip(*map(gaussians.ledoit_wolf, classes), strict=True))
            ridge = (priors * amounts) @ goals / design.scale**2
            return replace(mixed(priors * (1 - amounts)), ridge=ridge)
        pooled, amount = mixed(priors), float(self.shrinkage)
        variances = pooled.factor * pooled.rows.within_squares(means, pooled.totals)
        level = np.mean(variances * design.scale**2)
        factor = pooled.factor * max(1 - amount, EPSILON)
        return replace(pooled, factor=factor, ridge=amount * level / design.scale**2)

    def _estimated(self, rows: WeightedRows, targets: Targets, priors: Floats) -> Floats:
        total = np.zeros(1)
        for label, prior in enumerate(priors):
            members = gaussians.class_rows(rows.X, targets, label)
            total = total + prior * gaussians.estimated_covariance(
                self.covariance_estimator, members
            )
        return total / np.outer(rows.design.scale, rows.design.scale)

    def _keep_matrices(
        self, rows: WeightedRows, means: Floats, shares: Floats, covariance: Floats | None
    ) -> None:
        for name in _MATRICES:  # An earlier fit may have left them.
            self.__dict__.pop(name, None)
        if covariance is None:
            return
        scale, totals = rows.design.scale, shares * rows.total
        self.covariance_ = covariance * np.outer(scale, scale)
        self.within_scatter_ = rows.scatter(means, totals) * np.outer(scale, scale)
        spread = (means - shares @ means) * scale * np.sqrt(totals)[:, None]
        self.between_scatter_ = spread.T @ spread

    def _keep_classifier(self, design: Design, axes: Axes, means: Floats, shares: Floats) -> None:
        origin = self.priors_ @ means
        centres = (means - origin) @ axes.directions.T
        slopes = centres @ axes.directions / design.scale
        # The levels are found in X's units, where a wild value has cost no other class its digits.
        # Half way between two means, the two classes' scores differ only by their priors.
        middles, odds = (self.means_ + self.means_[0]) / 2, gaussians.log_priors(self.priors_)
        levels = -np.sum((slopes - slopes[0]) * middles, axis=1)
        if len(means) == 2:
            slopes, levels, odds = np.diff(slopes, axis=0), levels[1:], np.diff(odds)
        else:
            levels -= slopes[0] @ (self.means_[0] + self.xbar_) / 2
        if self.threshold == "mean":
            levels, odds = -slopes @ (shares @ self.means_), np.zeros(1)
        self.coef_, self.intercept_ = slopes, levels + odds

    def _keep_axes(self, design: Design, axes: Axes, n_axes: int) -> None:
        """Axes along which the class means do not differ are arbitrary, and so are left at 0."""
        found = min(n_axes, np.count_nonzero(axes.separations))
        self.scalings_ = np.zeros((design.n_features, n_axes))
        self.scalings_[:, :found] = (axes.directions[:found] / design.scale).T
        ratios = np.zeros(n_axes)
        ratios[:found] = axes.separations[:found] ** 2 / np.sum(axes.separations**2)
        self._n_features_out = self.n_components or n_axes
        self.explained_variance_ratio_ = ratios[: self._n_features_out]
