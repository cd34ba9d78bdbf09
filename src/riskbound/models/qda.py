"""Gaussian classes, each with a covariance of its own."""

import warnings
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import discriminant_analysis
from sklearn.utils import Tags

from riskbound.design.design import Design
from riskbound.design.moments import BLOCK_VALUES, CANCELLED, SMALL_SIDE, SQUARES_HELD, WeightedRows
from riskbound.design.parts import by_partition
from riskbound.models import gaussians
from riskbound.models.absent_classes import NO_CHANCE, keeps_absent_classes
from riskbound.models.drop_in import DropInMixin
from riskbound.models.inputs import Targets, counted_rows, read_targets, scoring_data, training_data
from riskbound.models.linear_scores import AccuracyMixin, LogOddsMixin, winners
from riskbound.models.machines import threads_for
from riskbound.models.parameters import QuickCheckMixin
from riskbound.runtime.arrays import Bools, Floats, Ints, Matrix, dense
from riskbound.runtime.errors import DataWarning
from riskbound.runtime.memory import require_memory
from riskbound.runtime.progress import progress_bar, stage
from riskbound.runtime.sklearn_compat import Interval, StrOptions
from riskbound.runtime.threads import parallel_map, spans, threads
from riskbound.solvers.linalg.covariances import (
    Root,
    floored,
    mean_and_covariance,
    principal_axes,
    root_of,
    scatter_root,
    singular_axes,
)
from riskbound.solvers.linalg.factors import row_span

MIN_SPANNED = 1000  # With fewer columns, whole covariance matrices cost little.
NAMES_SHOWN = 5
VALUE_COST, AXES_COST = 100, 3000  # In multiply-adds: of a value of X, and of one of a covariance.


class _Gaussian(NamedTuple):
    mean: Floats
    variances: Floats  # The largest first.
    rotation: Floats
    singular: bool


class QuadraticDiscriminantAnalysis(
    DropInMixin,
    QuickCheckMixin,
    LogOddsMixin,
    AccuracyMixin,
    discriminant_analysis.QuadraticDiscriminantAnalysis,
):
    """Gaussian classes with separate covariances, estimated by maximum likelihood.

    A replacement for scikit-learn's class of the same name. The score of class k is
    ln priors_[k] − ½ Σⱼ [((x − means_[k]) · rotations_[k])ⱼ² / scalings_[k]ⱼ + ln scalings_[k]ⱼ].

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        Both give the same model.
    shrinkage : float in [0, 1] or "auto", optional
        Shrink each covariance towards a multiple of the identity. "auto" shrinks its correlations
        by Ledoit and Wolf's amount.
    priors : array of shape (classes,), optional
        By default the classes' shares of the weight.
    reg_param : float in [0, 1], default=0.0
        Each covariance S, after any shrinkage, becomes (1 − reg_param) · S + reg_param · I.
    store_covariance : bool, default=False
        Keep `covariance_`.
    tol : float, default=1e-4
        A class whose covariance is singular is given, in every direction, at least this share of
        the columns' pooled variance, and `fit` warns.
    covariance_estimator : estimator, optional
        Fitted to each class, in place of `shrinkage`.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    verbose : bool, default=False
        Draw a progress bar.

    Attributes
    ----------
    classes_, means_, priors_, rotations_, scalings_, covariance_
        As in scikit-learn. With over 1,000 columns and fewer rows than that, the rotations leave
        out the directions in which no row varies, since those cannot favour a class.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **gaussians.CONSTRAINTS,
        "solver": [StrOptions({"svd", "eigen"})],
        "reg_param": [Interval(Real, 0, 1, closed="both")],
    }

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    @keeps_absent_classes
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._validate_params()
        gaussians.check_regularisers(self)
        X, labels = training_data(self, X, y, check_finite=False)  # Design checks, in passing.
        targets = read_targets(labels, sample_weight, None)
        X = counted_rows(X, targets)
        priors = gaussians.read_priors(self.priors, targets)

        work = X.shape[1] ** 2 * (X.shape[0] + AXES_COST * len(priors)) + VALUE_COST * X.size
        with threads_for(work, self.n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
            whole = self.shrinkage or self.covariance_estimator is not None or self.store_covariance
            if X.shape[1] >= max(X.shape[0], MIN_SPANNED + 1) and not whole:
                fits = self._fits_in_span(X, targets)
            else:
                fits = self._fits(X, targets, partial(_pooled_deviations, X, targets))

        self.classes_, self.priors_ = targets.classes, priors
        self.means_ = np.array([each.mean for each in fits])
        self.scalings_ = [each.variances for each in fits]
        self.rotations_ = [each.rotation for each in fits]
        self.__dict__.pop("covariance_", None)
        if self.store_covariance:
            self.covariance_ = [(axes * variances) @ axes.T for _, variances, axes, _ in fits]
        _warn_of(targets.classes[[each.singular for each in fits]].tolist())
        return self

    @by_partition
    def decision_function(self, X: Matrix) -> Floats:
        """The log odds of `classes_[1]`, or with more classes a score for each."""
        X = scoring_data(self, X)

        def distances(rows: slice) -> Floats:
            block = dense(X[rows])
            squares = np.empty((len(block), len(self.classes_)))
            for k, (mean, rotation) in enumerate(zip(self.means_, self.rotations_, strict=True)):
                squares[:, k] = np.dot(block - mean, rotation) ** 2 @ (1 / self.scalings_[k])
            return squares

        with threads(self.n_jobs):
            blocks = spans(X.shape[0], max(256, BLOCK_VALUES // X.shape[1]))
            squares = np.vstack(parallel_map(distances, blocks))
        volumes = [np.log(variances).sum() for variances in self.scalings_]
        scores = gaussians.log_priors(self.priors_) - (squares + volumes) / 2
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @by_partition
    def predict(self, X: Matrix) -> np.ndarray:
        """The likeliest class of each row."""
        scores = self.decision_function(X)
        return self.classes_[winners(scores)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _become_constant(self: Any) -> None:
        self.priors_, self.means_ = np.ones(1), np.zeros((1, self.n_features_in_))
        self.scalings_, self.rotations_ = [np.ones(1)], [np.zeros((self.n_features_in_, 1))]

    def _make_room(self, present: Bools) -> None:
        """An absent class is the commonest one again, with next to no prior."""
        sources = np.where(present, np.cumsum(present) - 1, self.priors_.argmax())
        self.priors_ = self.priors_[sources] * np.where(present, 1, np.exp(-NO_CHANCE))
        self.means_ = self.means_[sources]
        for name in vars(self).keys() & {"scalings_", "rotations_", "covariance_"}:
            setattr(self, name, [getattr(self, name)[at] for at in sources])

    def _fits(self, X: Matrix, targets: Targets, units: Callable[[], Floats]) -> list[_Gaussian]:
        """A singular class's least variances are relative to the `units` of the columns."""
        n_classes, width = len(targets.classes), X.shape[1]
        if width > SMALL_SIDE:
            require_memory(
                8.0 * (n_classes * (2 + self.store_covariance) + SQUARES_HELD) * width**2,
                f"{n_classes} covariance matrices of {width:,} × {width:,}",
                "Use fewer columns, or LinearDiscriminantAnalysis.",
            )
        order = np.argsort(targets.labels, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(targets.labels))[:-1])
        fits = parallel_map(lambda rows: self._plain_fit(X, rows, targets.weights), members)
        if not (left := [label for label, fit in enumerate(fits) if fit is None]):
            return cast(list[_Gaussian], fits)
        deviations, floor, roots = units(), max(self.tol, CANCELLED), []
        for count, label in enumerate(left):
            with stage(count, len(left) + 1):
                rows = gaussians.class_rows(X, targets, label)
                roots.append((rows.design.centre + rows.mean * rows.design.scale, self._root(rows)))

        def from_root(found: tuple[Floats, Root]) -> _Gaussian:
            mean, (matrix, singular) = found
            _, values, axes = singular_axes(
                floored(matrix, deviations, floor) if singular else matrix
            )
            return _Gaussian(mean, values**2, axes, singular)

        others = iter(parallel_map(from_root, roots))
        return [fit or next(others) for fit in fits]

    def _plain_fit(self, X: Matrix, members: Ints, weights: Floats) -> _Gaussian | None:
        """From the covariance itself, if X is dense and that keeps enough digits."""
        if issparse(X) or self.covariance_estimator is not None or self.shrinkage == "auto":
            return None
        with np.errstate(all="ignore"):
            mean, matrix = mean_and_covariance(X, members, weights[members])
            amount = float(self.shrinkage or 0)
            ridge = (1 - self.reg_param) * amount * matrix.trace() / len(matrix) + self.reg_param
            matrix *= (1 - amount) * (1 - self.reg_param)
            matrix.flat[:: len(matrix) + 1] += ridge
        axes = principal_axes(matrix)
        return None if axes is None else _Gaussian(mean, *axes, False)

    def _fits_in_span(self, X: Matrix, targets: Targets) -> list[_Gaussian]:
        """Outside the span of the rows, all classes have one mean and one regularised variance."""
        rows, count = WeightedRows(X, Design(X), targets.weights), len(targets.classes)
        means = gaussians.class_centres(rows, targets, rows.class_means(targets.labels, count))
        # The identity that reg_param adds is in X's units.
        units = np.ones(X.shape[1]) if self.reg_param else _pooled_deviations(X, targets)
        basis, coordinates = row_span(rows, rows.design.scale / units)
        if not basis.size:  # All the rows are the same.
            return [_Gaussian(mean, np.zeros(0), basis, True) for mean in means]
        require_memory(
            8.0 * (count + SQUARES_HELD) * basis.size,
            f"{count} rotations of {basis.shape[0]:,} × {basis.shape[1]:,}",
            "Use fewer columns, or LinearDiscriminantAnalysis.",
        )
        positions = coordinates / np.sqrt(rows.weights)[:, None]
        spanned = self._fits(positions, targets, partial(np.ones, basis.shape[1]))

        def in_units_of_x(label: int) -> _Gaussian:
            _, variances, rotation, singular = spanned[label]
            whitener = basis @ (rotation / np.sqrt(variances)) / units[:, None]
            rotation, inverses, _ = singular_axes(whitener)
            return _Gaussian(means[label], inverses[::-1] ** -2, rotation[:, ::-1].copy(), singular)

        return parallel_map(in_units_of_x, range(count))

    def _root(self, rows: WeightedRows) -> Root:
        """R with RᵀR the class's regularised covariance, in X's units."""
        if self.covariance_estimator is not None:
            root = root_of(gaussians.estimated_covariance(self.covariance_estimator, rows))
        else:
            root = scatter_root(rows, regularised=bool(self.reg_param or self.shrinkage))
        if self.shrinkage == "auto":
            root = root.shrunk(*gaussians.ledoit_wolf(rows))
        elif self.shrinkage:
            level = np.sum(root.matrix**2) / rows.design.n_features
            root = root.shrunk(float(self.shrinkage), np.full(rows.design.n_features, level))
        return root.shrunk(self.reg_param, np.ones(rows.design.n_features))


def _pooled_deviations(X: Matrix, targets: Targets) -> Floats:
    """Each column's deviation within the classes, or failing that overall, or failing that 1."""
    rows = WeightedRows(X, Design(X), targets.weights)
    means = rows.class_means(targets.labels, len(targets.classes))
    within = rows.within_squares(means, rows.class_totals(targets.labels)) / rows.total
    variances = np.select([within > 0, rows.varies], [within, rows.variance], 1.0)
    return np.sqrt(variances) * rows.design.scale


def _warn_of(singular: list[Any]) -> None:
    if not singular:
        return
    names = ", ".join(map(repr, singular[:NAMES_SHOWN]))
    more = f" and {len(singular) - NAMES_SHOWN} more" if len(singular) > NAMES_SHOWN else ""
    warnings.warn(
        f"The covariance of class{'es' * (len(singular) > 1)} {names}{more} is singular: there are "
        "too few rows, or columns that are constant or collinear in the class. Its least variances "
        "were raised to tol times the pooled ones. Set reg_param or shrinkage instead.",
        DataWarning,
        stacklevel=3,
    )
