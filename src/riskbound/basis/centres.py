"""Choosing rows as the centres of kernels, and the kernels' width."""

import warnings
from collections.abc import Iterator
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_random_state

from riskbound.runtime.arrays import Ints, Matrix
from riskbound.runtime.errors import DataWarning
from riskbound.runtime.sklearn_compat import Interval, StrOptions
from riskbound.runtime.threads import spans

SAMPLING: dict[str, list[Any]] = {
    "n_components": [Interval(Integral, 1, None, closed="left")],
    "random_state": ["random_state"],
    "n_jobs": [Integral, None],
}
GAMMA = [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="neither")]

_ROWS_AT_ONCE = 256


def choose_centres(X: Matrix, count: int, random_state: Any) -> Matrix:
    """The first `count` distinct rows of a shuffle, so that a larger count only adds to them."""
    order = check_random_state(random_state).permutation(X.shape[0])
    chosen = list(islice(_distinct_rows(X, order), count))
    if len(chosen) < count:
        warnings.warn(
            f"X has only {len(chosen):,} distinct rows, so there are as many basis functions, and "
            f"not n_components={count}. Lower n_components.",
            DataWarning,
            stacklevel=4,
        )
    return X[chosen].astype(np.float64, copy=False)


def _distinct_rows(X: Matrix, order: Ints) -> Iterator[int]:
    seen = set()
    for part in spans(len(order), _ROWS_AT_ONCE):
        block = csr_array(X[order[part]])
        for row, start, stop in zip(order[part], block.indptr, block.indptr[1:], strict=False):
            key = block.indices[start:stop].tobytes(), block.data[start:stop].tobytes()
            if key not in seen:
                seen.add(key)
                yield row
