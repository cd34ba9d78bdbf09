"""What every basis shares: checking the rows, refusing too large an output, and filling it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from riskbound.design.parts import Parts, by_partition, is_partitioned
from riskbound.models.inputs import read_labels
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.memory import require_memory
from riskbound.runtime.sklearn_compat import check_feature_names_in, validate_data
from riskbound.runtime.threads import parallel_map, spans, threads

BLOCK_VALUES = 2**20  # Of output. Each thread's scratch is a small multiple of this.
SAMPLE_ROWS, SAMPLE_ROWS_PER_COMPONENT = 20_000, 10  # A Dask collection is fitted by a sample.


class Basis(TransformerMixin, BaseEstimator, ABC):
    n_jobs: int | None
    n_features_out_: int
    _prefix: str  # Of the outputs' names.
    _takes_classes = False
    _remedy = "Lower n_components, or transform fewer rows at a time."

    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Choose the basis functions. `y` is used only by a basis that says so."""
        self._validate_params()
        if self._takes_classes and y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if is_partitioned(X):
            size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_COMPONENT * getattr(self, "n_components", 1))
            parts = Parts.of(X)
            labels = parts.beside(y, "y") if self._takes_classes else None
            X, y = parts.map(lambda *pair: pair, labels, same_rows=True).sample(size)
        X = self._rows(X, reset=True)
        with threads(self.n_jobs):
            if self._takes_classes:
                check_consistent_length(X, y := column_or_1d(y, warn=True))
                self._choose_for(X, read_labels(y)[1])
            else:
                self._choose(X)
        return self

    @by_partition
    def transform(self, X: Matrix) -> Matrix:
        """The value of each basis function at each row, in float64."""
        check_is_fitted(self, "n_features_out_")
        X = self._rows(X, reset=False)
        self._require_room(X)
        with threads(self.n_jobs):
            return self._expand(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each column of the output."""
        check_is_fitted(self, "n_features_out_")
        return np.array(self._names(check_feature_names_in(self, input_features)), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.required = True, self._takes_classes
        return tags

    @abstractmethod
    def _choose(self, X: Matrix) -> None:
        """Set the fitted attributes, `n_features_out_` among them."""

    def _choose_for(self, X: Matrix, y: Ints) -> object:
        """The same, for a basis that takes each row's position among the classes."""
        raise NotImplementedError

    @abstractmethod
    def _expand(self, X: Matrix) -> Matrix: ...

    def _names(self, inputs: np.ndarray) -> list[str]:
        return [f"{self._prefix}{j}" for j in range(self.n_features_out_)]

    def _output_bytes(self, X: Matrix) -> float:
        return 8 * X.shape[0] * self.n_features_out_

    def _require_room(self, X: Matrix) -> None:
        shape = f"{X.shape[0]:,} rows by {self.n_features_out_:,} columns"
        what = f"{type(self).__name__}'s output of {shape}"
        require_memory(self._output_bytes(X), what, self._remedy)

    def _by_blocks(self, X: Matrix, expand: Callable[[Matrix], Floats]) -> Floats:
        out = np.empty((X.shape[0], self.n_features_out_))

        def fill(rows: slice) -> None:
            out[rows] = expand(X[rows].astype(np.float64, copy=False))

        parallel_map(fill, spans(len(out), BLOCK_VALUES // self.n_features_out_))
        return out

    def _rows(self, X: Any, *, reset: bool) -> Matrix:
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
        try:
            X = validate_data(self, X, reset=reset, ensure_all_finite=finite, **options)
        except ValueError as error:
            if "could not convert string" in str(error):
                remedy = f"Put a TableEncoder before {type(self).__name__} in the pipeline."
                raise InputError(f"X holds text ({error}). {remedy}") from None
            raise
        if issparse(X) and not (X.has_canonical_format and X.data.all()):
            X = X.copy()
            X.sum_duplicates()
            X.eliminate_zeros()
        return X
