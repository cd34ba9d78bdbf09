"""What every kernel machine shares: its Gram matrix, its support vectors, and their sums."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, column_or_1d

from riskbound.kernels.expansion import STAGING_VALUES, Expansion
from riskbound.kernels.gamma import resolve_gamma
from riskbound.kernels.gram import Gram, KernelGram, MatrixGram
from riskbound.kernels.kernel import Kernel
from riskbound.kernels.points import moments, sparse_centre
from riskbound.models.inputs import scoring_data, training_data
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense
from riskbound.runtime.errors import InputError
from riskbound.runtime.memory import usable_bytes
from riskbound.runtime.sklearn_compat import Interval, StrOptions, num_samples, safe_indexing
from riskbound.runtime.threads import joining_threads, parallel_map, spans

_HARMLESS_BYTES = 2**25
_KERNELS = {"linear", "poly", "rbf", "sigmoid", "precomputed"}
C_RANGE = [Interval(Real, 0, None, closed="right")]
NU_RANGE = [Interval(Real, 0, 1, closed="right")]

# Given an RBF kernel and whether float64 is needed: its matrix over X, if that is at hand.
SharedGram = Callable[[Kernel, bool], Gram | None]

# Kept outside the models, so that predicting changes nothing that is copied, pickled or saved.
_EXPANSIONS: "WeakKeyDictionary[KernelMachine, tuple[Any, Any, Any]]" = WeakKeyDictionary()
_KNOWN_SUMS: "WeakKeyDictionary[KernelMachine, tuple[Any, Any]]" = WeakKeyDictionary()


class Start(NamedTuple):
    """The multipliers at some C, from which a fit at another can begin."""

    C: float
    beta: Floats  # Its last axis is the rows that count.
    holds_for_larger_C: bool = False  # As it does if no multiplier is at its bound.

    def at(self, C: float, weights: Floats) -> Floats:
        """Rows that were at their bound mostly stay there, so they move with it."""
        sizes, bounds = np.abs(self.beta), C * weights
        stay = (sizes >= (1 - 1e-9) * self.C * weights) & np.isfinite(bounds)
        return np.sign(self.beta) * np.where(stay, bounds, np.minimum(sizes, bounds))


@contextmanager
def knowing_sums(model: "KernelMachine", X: Any, sums: Callable[[], Floats]) -> Iterator[None]:
    """Let a scorer have the model's kernel sums on this very X, which a search can find sooner."""
    _KNOWN_SUMS[model] = X, sums
    try:
        yield
    finally:
        del _KNOWN_SUMS[model]


class KernelMachine(BaseEstimator):
    """One or more functions Σ β · k(x, support vector) + intercept.

    A subclass solves its problem on `_gram`, passes the answer to `_keep_support`, and predicts
    from `_scores`. Each row of `dual_coef_` is one function, unless it overrides `_reduce`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions(_KERNELS), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "n_jobs": [Integral, None],
    }

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    cache_size: float
    verbose: int
    max_iter: int
    n_jobs: int | None
    intercept_: Floats
    _slopes: Floats  # Each function's w, with the linear kernel.

    @property
    def coef_(self) -> Matrix:
        """The weight vector of each function, for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available with the linear kernel.")
        check_is_fitted(self, "support_")
        coef = self._directions().T
        coef.flags.writeable = False  # An edit would leave it at odds with `dual_coef_`.
        return csr_matrix(coef) if issparse(self.support_vectors_) else coef

    @property
    def _opening(self) -> str:
        """How scikit-learn's warning starts at `max_iter`."""
        return (
            f"Solver terminated early (max_iter={self.max_iter}).  Consider pre-processing your "
            "data with StandardScaler or MinMaxScaler."
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _training_data(self, X: Any, y: ArrayLike) -> tuple[Matrix, np.ndarray]:
        for stale in ("support_", "_slopes", "_support_rows"):  # A refit that fails is no fit.
            self.__dict__.pop(stale, None)
        self._gamma = 0.0
        if not callable(self.kernel):
            return training_data(self, X, y)
        check_consistent_length(X, y)  # Its rows may be anything, such as strings.
        return X.tocsr() if issparse(X) else X, column_or_1d(y, warn=True)

    def _gram(
        self,
        X: Matrix,
        rows: Ints | slice,
        weights: Floats,
        shared: SharedGram | None = None,
        precise: bool = False,
    ) -> Gram:
        """The kernel between some `rows`, whose `weights` count in `gamma="scale"`.

        With `precise`, no float32 copy of the rows is made.
        """
        if callable(self.kernel):
            matrix = _called_kernel(self.kernel, X, X, (num_samples(X),) * 2)
        elif self.kernel == "precomputed":
            matrix = _dense_kernel(X)
            if X.shape[0] != X.shape[1]:
                raise InputError(f"A precomputed kernel matrix must be square, not {X.shape}.")
        else:
            n_rows, X = X.shape[0], X if isinstance(rows, slice) else X[rows]
            if self.kernel != "linear":
                self._gamma = resolve_gamma(self.gamma, X, weights)
            if shared and self.kernel == "rbf" and (gram := shared(self._kernel(), precise)):
                return gram.take(np.arange(n_rows)[rows])
            return KernelGram(self._kernel(), X, precise)
        return _symmetric_gram(matrix).take(np.arange(len(matrix))[rows])

    def _centre(self, X: Matrix, rows: Ints | slice) -> Floats | None:
        """With the linear kernel and Σβ = 0, a shift saves digits and moves only the intercept."""
        if self.kernel != "linear":
            return None
        counted = np.arange(X.shape[0])[rows]
        sample = X[counted[:: 1 + len(counted) // 256]]
        centre = sparse_centre(*moments(sample)) if issparse(X) else np.median(sample, axis=0)
        return None if issparse(X) and not centre.any() else centre.astype(np.float64)

    def _cache_megabytes(self, X: Matrix) -> float:
        """`cache_size`, or less if that would put the process near a limit on its memory."""
        if 8 * num_samples(X) ** 2 < _HARMLESS_BYTES:
            return self.cache_size
        return min(self.cache_size, usable_bytes() / 2 / 2**20)

    def _keep_support(self, X: Any, support: Ints, dual_coef: Floats, intercept: Floats) -> None:
        self.support_, self.support_vectors_ = support.astype(np.int32), np.empty((0, 0))
        if callable(self.kernel):
            self._support_rows = safe_indexing(X, self.support_)
        elif self.kernel != "precomputed":
            self.support_vectors_ = _rows_in_float64(X, self.support_)
        self.dual_coef_ = csr_matrix(dual_coef) if issparse(self.support_vectors_) else dual_coef
        self.intercept_, self.shape_fit_ = intercept, getattr(X, "shape", None) or (len(X),)

    def _scores(self, X: Matrix) -> Floats:
        """A column for each function."""
        if "support_" not in vars(self):
            check_is_fitted(self, "support_")
        rows, sums = _KNOWN_SUMS.get(self, (None, None))
        with joining_threads(self.n_jobs):
            return (sums() if sums and rows is X else self._kernel_sums(X)) + self.intercept_

    def _sums_in(self, gram: Gram, support: Ints, rows: Ints) -> Floats:
        """`_kernel_sums`, given where the support vectors and the rows are in a kernel matrix."""
        dual_coef = self._dual_coef()
        if len(dual_coef) == 1:
            return gram.product(support, dual_coef[0], rows)[:, None]

        def part(task: slice) -> Floats:
            return self._reduce(gram.between(rows[task], support)[:, : len(support)], dual_coef)

        return np.vstack(parallel_map(part, spans(len(rows), STAGING_VALUES // len(support))))

    def _kernel_sums(self, X: Matrix) -> Floats:
        if callable(self.kernel):
            if not len(self.support_):
                return np.zeros((num_samples(X), len(self.intercept_)))
            shape = (num_samples(X), len(self.support_))
            values = _called_kernel(self.kernel, X, self._support_rows, shape)
            return self._reduce(values, self._dual_coef())
        X = scoring_data(self, X)
        if self.kernel == "precomputed":
            return self._reduce(_dense_kernel(X)[:, self.support_], self._dual_coef())
        if self.kernel == "linear" or not len(self.support_):
            return X @ self._directions()
        expansion, dual_coef = self._expansion()
        if len(dual_coef) == 1:
            return expansion.sums(X)[:, None]
        return expansion.reduced(X, lambda values: self._reduce(values, dual_coef))

    def _reduce(self, values: Matrix, dual_coef: Floats) -> Floats:
        """Each function's Σ β · value, where `values` has a column for each support vector."""
        return values @ dual_coef.T

    def _expansion(self) -> tuple[Expansion, Floats]:
        """The packed support vectors and their dense coefficients, made again if either changes."""
        kernel, vectors = self._kernel(), self.support_vectors_
        expansion, weights, given = _EXPANSIONS.get(self, (None, None, None))
        if (
            given is not self.dual_coef_
            or expansion.vectors is not vectors
            or expansion.kernel != kernel
        ):
            weights = self._dual_coef()
            expansion = Expansion(kernel, vectors, weights[0] if len(weights) == 1 else None)
            _EXPANSIONS[self] = expansion, weights, self.dual_coef_
        return expansion, weights

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self._gamma, int(self.degree), float(self.coef0))

    def _dual_coef(self) -> Floats:
        return dense(self.dual_coef_)

    def _directions(self) -> Floats:
        """Σ β · support vector for each function. If w was solved for, that has more digits."""
        if "_slopes" in vars(self):
            return self._slopes.T
        return self._reduce(self.support_vectors_.T, self._dual_coef())


def _rows_in_float64(X: Matrix, rows: Ints) -> Matrix:
    """Fresh memory is slow to fill, so the threads share a large copy."""
    if issparse(X):
        return X[rows].astype(np.float64, copy=False)
    copy = np.empty((len(rows), X.shape[1]))
    parts = spans(len(rows), STAGING_VALUES // X.shape[1])
    parallel_map(lambda part: np.copyto(copy[part], X[rows[part]]), parts)
    return copy


def _symmetric_gram(matrix: Floats) -> Gram:
    gram = MatrixGram(matrix)
    sample = slice(None, None, max(1, len(matrix) // 512))
    if np.abs(matrix[sample, sample] - matrix[sample, sample].T).max() > 1e-4 * gram.magnitude():
        raise InputError(
            "The kernel matrix of the training rows is not symmetric. Pass k(X, X), or average "
            "the matrix with its transpose."
        )
    return gram


def _called_kernel(kernel: Any, left: Any, right: Any, shape: tuple[int, int]) -> Floats:
    """A user's kernel function on two sets of rows, checked."""
    values = np.asarray(dense(kernel(left, right)), dtype=np.float64)
    if values.shape != shape:
        raise InputError(
            f"The kernel function returned shape {values.shape}, not {shape}. Given two sets of "
            "rows, it must return a value for each pair."
        )
    if not np.isfinite(values).all():
        raise InputError("The kernel function returned NaN or infinity.")
    return values


def _dense_kernel(X: Matrix) -> Floats:
    if issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
    return X
