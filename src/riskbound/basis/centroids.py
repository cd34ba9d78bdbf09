"""The additive basis, with a Gaussian kernel on centres that are averages of rows."""

from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from sklearn.utils import check_random_state

from riskbound.basis.curves import FEWEST_ROWS
from riskbound.basis.spline import KNOTS, SAMPLED_ROWS, SplineBasis, variances
from riskbound.kernels.expansion import Expansion
from riskbound.kernels.kernel import Kernel
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense
from riskbound.runtime.errors import InputError
from riskbound.runtime.memory import require_memory
from riskbound.runtime.sklearn_compat import Interval, StrOptions

MOST_COLUMNS, MOST_AXES = 800, 64
_METRIC_ROWS = 3000
_SHRINKAGE = 0.05  # Of the neighbours' scatter, towards a sphere.
_JITTER = 1e-4  # Keeps the centres' kernel matrix far enough from singular to factorise anywhere.
# The kernel's features have length 1 and need a C of tens, where a column needs a tenth.
_SIZE = 10.0


class CentroidBasis(SplineBasis):
    """A `SplineBasis` of degree 1, and Nyström's features of a Gaussian kernel. It holds no row.

    `fit` needs the classes. Each centre is the mean of some distinct rows of one class that lie
    close together, and no row has a part in two centres.

    Parameters
    ----------
    n_components : int, default=300
        The most centres.
    reach : float, default=1.0
        The kernel's gamma times the total variance. The greater it is, the narrower the kernel.
    metric : {"euclidean", "learned"}, default="euclidean"
        "learned" stretches the directions in which a row differs from its nearest neighbour of
        another class, and shrinks those in which it differs from that of its own. Either way,
        distances are measured along 64 principal axes at most.
    min_rows : int, default=5
        The rows that a centre averages.
    n_knots : int, default=20
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional

    Attributes
    ----------
    columns_, projection_
        The kernel is exp(−‖`X[:, columns_] @ projection_` − centre‖²).
    centres_ : array of shape (centres, axes)
    knots_, n_features_out_, n_features_in_, feature_names_in_
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KNOTS,
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "reach": [Interval(Real, 0, None, closed="neither")],
        "metric": [StrOptions({"euclidean", "learned"})],
        "min_rows": [Interval(Integral, FEWEST_ROWS, None, closed="left")],
        "random_state": ["random_state"],
    }
    _takes_classes, degree = True, 1
    _remedy = "Lower n_components, or transform fewer rows at a time."

    def __init__(
        self,
        n_components: int = 300,
        *,
        reach: float = 1.0,
        metric: str = "euclidean",
        min_rows: int = FEWEST_ROWS,
        n_knots: int = 20,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.reach = reach
        self.metric = metric
        self.min_rows = min_rows
        self.n_knots = n_knots
        self.random_state = random_state
        self.n_jobs = n_jobs

    @cached_property
    def _whitening(self) -> Floats:
        """It is large, so a file does not hold it."""
        return self._inverse_root()

    def _inverse_root(self) -> Floats:
        """K^(−½), as an inverse Cholesky factor."""
        count = len(self.centres_)
        what = f"Factorising the kernel matrix of {count:,} centres"
        require_memory(3 * 8 * count**2, what, self._remedy)
        gram = self._kernels().reduced(self.centres_, lambda values: values)
        factor = cholesky(gram + _JITTER * np.eye(count), overwrite_a=True)
        return np.ascontiguousarray(solve_triangular(factor, _SIZE * np.eye(count)))

    def _choose_for(self, X: Matrix, y: Ints) -> None:
        self._choose(X)
        rows = check_random_state(self.random_state).permutation(len(y))[:SAMPLED_ROWS]
        X, y = X[rows], y[rows]
        self.columns_ = np.sort(np.argsort(-variances(X), kind="stable")[:MOST_COLUMNS])
        X = dense(X[:, self.columns_]).astype(np.float64)
        distinct = np.sort(np.unique(_row_keys(X), return_index=True)[1])
        X, y, origin = X[distinct], y[distinct], X.mean(axis=0)
        X -= origin
        axes = _principal_axes(X[:_METRIC_ROWS])
        if self.metric == "learned":
            axes = axes @ _neighbour_metric(X[:_METRIC_ROWS] @ axes, y[:_METRIC_ROWS])
        points = X @ axes
        unit = np.sqrt(self.reach / (points.var(axis=0).sum() or 1.0))
        self.projection_ = unit * axes
        centroids = _centroids(points, y, int(self.n_components), int(self.min_rows))
        self.centres_ = unit * centroids + origin @ self.projection_
        self.n_features_out_ += len(self.centres_)
        self._whitening = self._inverse_root()

    def _kernels(self) -> Expansion:
        return Expansion(Kernel("rbf", 1.0), self.centres_)

    def _joint(self, X: Matrix) -> list[Floats]:
        return [self._kernel_sums(X, self._whitening)]

    def _joint_scores(self, X: Matrix, weights: Floats) -> Floats:
        return self._kernel_sums(X, self._whitening @ weights)

    def _kernel_sums(self, X: Matrix, weights: Floats) -> Floats:
        points = np.ascontiguousarray(X[:, self.columns_] @ self.projection_)
        return self._kernels().reduced(points, lambda values: values @ weights)

    def _names(self, inputs: np.ndarray) -> list[str]:
        return super()._names(inputs) + [f"kernel{j}" for j in range(len(self.centres_))]


def _row_keys(X: Floats) -> np.ndarray:
    return np.ascontiguousarray(X + 0.0).view(f"V{X.shape[1] * X.itemsize}").ravel()


def _principal_axes(X: Floats) -> Floats:
    if (width := X.shape[1]) <= MOST_AXES:
        return np.eye(width)
    return eigh(X.T @ X, subset_by_index=(width - MOST_AXES, width - 1))[1]


def _neighbour_metric(X: Floats, y: Ints) -> Floats:
    """Fisher's directions between nearest misses and nearest hits, each scaled by its ratio."""
    X, ends = X[np.argsort(y, kind="stable")], np.cumsum(np.unique(y, return_counts=True)[1])
    points, hits, misses = X.astype(np.float32), np.empty_like(X), np.empty_like(X)
    norms = np.square(points).sum(axis=1)
    for own in map(slice, np.r_[0, ends[:-1]], ends):
        distances = -2 * points[own] @ points.T  # Less a constant in each row.
        distances += norms
        np.fill_diagonal(distances[:, own], np.inf)
        hits[own] = X[own] - X[own][distances[:, own].argmin(axis=1)]
        distances[:, own] = np.inf
        misses[own] = X[own] - X[distances.argmin(axis=1)]
    # With few rows to a column, most of what the scatters show is chance.
    shrinkage, width = _SHRINKAGE + X.shape[1] / len(X), X.shape[1]
    sphere = shrinkage * (np.square(hits).sum() or 1.0) / width * np.eye(width)
    ratios, directions = eigh(misses.T @ misses + sphere, hits.T @ hits + sphere)
    return directions * np.sqrt(ratios)


def _centroids(X: Floats, y: Ints, count: int, size: int) -> Floats:
    """Each free row in turn takes the nearest free rows of its class, until too few are left."""
    members = {label: np.flatnonzero(y == label) for label in np.unique(y).tolist()}
    points = {label: X[rows] for label, rows in members.items()}
    norms = {label: np.square(each).sum(axis=1) for label, each in points.items()}
    free, is_free, found = np.bincount(y), np.ones(len(y), bool), list[Floats]()
    for row, label in enumerate(y.tolist()):
        if len(found) < count and is_free[row] and free[label] >= size:
            near = np.argpartition(norms[label] - points[label] @ (2 * X[row]), size - 1)[:size]
            norms[label][near], is_free[members[label][near]] = np.inf, False
            free[label] -= size
            found.append(points[label][near].mean(axis=0))
    if not found:
        raise InputError(
            f"A centre averages {size} distinct rows of one class, and no class has so many "
            f"among these {len(y)} samples. Give more rows, or use a SplineBasis."
        )
    return np.array(found)
