"""Permutation importance of the input columns (Breiman, 2001), at a bounded cost."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from riskbound.certification.data.rows import take_rows
from riskbound.certification.search.search import KERNEL_OVERHEAD
from riskbound.certification.wrappers.lookup import takes_kernel
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.nesting import core, first_step
from riskbound.runtime.threads import spans
from riskbound.tables.io.frames import is_frame
from riskbound.tables.io.header import position_name

# The work is counted, not timed, so that a report comes out the same on every machine.
_MOST_PREDICTIONS = 200_000
_MOST_CELLS = 5e7  # Predictions times the cells of a row.
_MOST_KERNEL_WORK = 1e11  # Predictions times support vectors times the cost of a kernel value.
_MOST_COLUMNS = 500
_FEWEST_ROWS, _MOST_ROWS = 200, 5_000
_FEWEST_REPEATS, _MOST_REPEATS = 2, 10
_CELLS_AT_ONCE = 2**21


def permutation_importance(
    fitted: Any,
    X: Any,
    truth: Ints,
    answer: Callable[[Any], np.ndarray],
    loss: Callable[[np.ndarray, Ints], float],
) -> dict[str, Any] | None:
    """How far `loss(answer(X), truth)` rises when one column is shuffled among the rows.

    Returns the "names" of the columns that were tried, of "columns" in all; the "mean" rise of
    each and its "spread" over "repeats" shuffles; and how many "rows" were used. None if `X` has
    no columns to shuffle, as a list of documents or a precomputed kernel has not.
    """
    if not (is_frame(X) or sparse.issparse(X) or (X := _as_matrix(X)) is not None):
        return None
    if len(truth) < 2 or (hasattr(fitted, "__sklearn_tags__") and takes_kernel(fitted)):
        return None
    names = _names(fitted, X)
    unused = getattr(first_step(fitted), "dropped_", {})
    used = np.flatnonzero([name not in unused for name in names])
    cells = max(1.0, X.nnz / X.shape[0]) if sparse.issparse(X) else len(names)
    budget = int(min(_MOST_PREDICTIONS, _MOST_CELLS / cells, _affordable(fitted, cells)))

    columns = used if len(used) <= _MOST_COLUMNS else _likeliest(X, truth, used)
    n_rows = np.clip(budget // (_FEWEST_REPEATS * len(columns)), _FEWEST_ROWS, _MOST_ROWS)
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(truth))[:n_rows])
    X, truth = take_rows(X, rows), truth[rows]
    repeats = int(np.clip(budget // (len(rows) * len(columns)), _FEWEST_REPEATS, _MOST_REPEATS))

    # Many shuffled copies go in one call, since a call to an encoder costs much for each column.
    shuffles, losses = np.repeat(columns, repeats), []
    for batch in spans(len(shuffles), max(1, int(_CELLS_AT_ONCE / (cells * len(rows))))):
        copies = [_shuffled(X, j, rng.permutation(len(rows))) for j in shuffles[batch].tolist()]
        losses += [loss(each, truth) for each in np.split(answer(_stacked(copies)), len(copies))]
    rises: Floats = np.reshape(losses, (len(columns), repeats)) - loss(answer(X), truth)
    if not np.isfinite(rises).all():
        return None
    return {
        "names": [names[j] for j in columns],
        "columns": len(used),
        "mean": rises.mean(axis=1),
        "spread": rises.std(axis=1, ddof=1),
        "repeats": repeats,
        "rows": len(rows),
    }


def _as_matrix(X: Any) -> np.ndarray | None:
    try:
        matrix = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    except ValueError:
        return None
    return np.asarray(matrix) if matrix.ndim == 2 else None


def _names(fitted: Any, X: Any) -> list[str]:
    if is_frame(X):
        return [str(name) for name in nw.from_native(X).columns]
    names = getattr(fitted, "feature_names_in_", map(position_name, range(X.shape[1])))
    return [str(name) for name in names]


def _affordable(fitted: Any, cells: float) -> float:
    """How many rows a kernel machine may predict."""
    vectors = max(1, len(getattr(core(fitted, third_party=True), "support_", ())))
    return _MOST_KERNEL_WORK / (vectors * (cells + KERNEL_OVERHEAD))


def _likeliest(X: Any, truth: Ints, used: Ints) -> Ints:
    """Of too many columns, the numeric ones whose means differ most between the classes."""
    if is_frame(X):
        numbers = nw.from_native(X).iter_columns()
        blank = np.zeros(len(truth))
        X = np.column_stack([c.to_numpy() if c.dtype.is_numeric() else blank for c in numbers])
    if X.dtype.kind not in "biuf":
        return used[:_MOST_COLUMNS]
    X = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else np.nan_to_num(X * 1.0)
    members = sparse.csr_array((np.ones(len(truth)), (truth, np.arange(len(truth)))))
    sums = members @ X
    by_chance = X.sum(axis=0) ** 2 / len(truth)
    between = (1 / np.maximum(members.sum(axis=1), 1)) @ (sums * sums) - by_chance
    share = np.nan_to_num(between / ((X * X).sum(axis=0) - by_chance))
    return np.sort(used[np.argsort(-share[used], kind="stable")[:_MOST_COLUMNS]])


def _shuffled(X: Any, column: int, order: Ints) -> Any:
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        return frame.with_columns(frame[:, column][order])
    if sparse.issparse(X):
        values, rows = X[:, [column]].toarray().ravel(), np.arange(len(order))
        at = rows, np.full_like(rows, column)
        return X - type(X)((values, at), X.shape) + type(X)((values[order], at), X.shape)
    shuffled = X.copy()
    shuffled[:, column] = X[order, column]
    return shuffled


def _stacked(copies: list[Any]) -> Any:
    if isinstance(copies[0], nw.DataFrame):
        return nw.concat(copies).to_native()
    return sparse.vstack(copies, "csr") if sparse.issparse(copies[0]) else np.vstack(copies)
