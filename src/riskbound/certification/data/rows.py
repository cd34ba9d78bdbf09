"""Split and select rows, whatever container they come in."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils import column_or_1d

from riskbound.design.parts import refuse_unpaired
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted
from riskbound.tables.io.frames import is_frame
from riskbound.tables.parsing.matching import match_levels

# Keeps the split independent of a shuffle that the user made with the same seed.
SPLIT_STREAM = 0x72626D


class Labelled(NamedTuple):
    """Rows in memory."""

    X: Any
    y: np.ndarray
    weights: Floats | None
    truth: Ints  # Each row's position among the classes.

    def take(self, rows: Ints) -> "Labelled":
        weights = None if self.weights is None else self.weights[rows]
        return Labelled(take_rows(self.X, rows), self.y[rows], weights, self.truth[rows])


def count_held_out(count: int, holdout: float) -> int:
    return max(1, round(count * holdout))


def require_both_sides(n_rows: int, holdout: float, n_training: int, *n_tested: int) -> None:
    if n_training < 2 or not all(n_tested):
        raise InputError(
            f"With {counted(n_rows, 'sample')} and a share of {holdout} kept apart, too few rows "
            f"are left to {'train' if n_training < 2 else 'test'} on. Give more distinct rows, or "
            "another share."
        )


def first_of_each(rows: Ints, codes: np.ndarray | None) -> Ints:
    """Of these rows, in their order, those whose code has not come before."""
    return rows if codes is None else rows[np.sort(np.unique(codes[rows], return_index=True)[1])]


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Ints) -> Any:
    """A copy, which a step that works in place may write to."""
    if is_frame(X):
        taken = nw.from_native(X)[rows]
        # Asked for all its rows, pandas returns a view, which scikit-learn makes writeable.
        return (taken.clone() if len(rows) == len(X) else taken).to_native()
    if sparse.issparse(X):
        return X.tocsr()[rows]
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return np.asarray(X)[rows]


def take_columns(kernel: Any, columns: Ints) -> Any:
    return (kernel.tocsr() if sparse.issparse(kernel) else np.asarray(kernel))[:, columns]


def as_labels(y: Any, n_rows: int, name: str = "y", may_lack: bool = False) -> np.ndarray:
    """One label for each row, and none missing unless it `may_lack` some."""
    if y is None:
        raise InputError("Certification requires y to be passed, but the target y is None.")
    refuse_unpaired(**{name: y})
    labels = np.asarray(y)
    labels = column_or_1d(labels, warn=True) if labels.shape[1:] == (1,) else labels
    if labels.shape != (n_rows,):
        raise InputError(
            f"X has {counted(n_rows, 'row')}, but {name} has the shape {labels.shape}."
        )
    if not n_rows:
        raise InputError("X has no rows.")
    if not may_lack and (missing := missing_labels(labels)).any():
        raise InputError(
            f"{name} is missing, NaN or infinity in {counted(int(missing.sum()), 'row')}, the "
            f"first at position {missing.argmax()}. Drop those rows."
        )
    return labels


def missing_labels(labels: np.ndarray) -> Bools:
    if labels.dtype.kind == "O":
        return np.array([not isinstance(label, str) and _is_gap(label) for label in labels])
    return ~np.isfinite(labels) if labels.dtype.kind == "f" else np.zeros(len(labels), bool)


def _is_gap(label: object) -> bool:
    return str(label) in ("None", "nan", "<NA>", "NaT")


def place_labels(labels: np.ndarray, classes: list[Any]) -> Ints:
    """Each distinct label's position in `classes`, to which the unknown ones are appended."""
    positions = np.array(match_levels(labels.tolist(), classes), np.int64)
    unknown = positions < 0
    positions[unknown] = len(classes) + np.arange(unknown.sum())
    classes.extend(labels[unknown].tolist())
    return positions


def weight_arguments(estimator: Any, weights: Floats | None) -> dict[str, Any]:
    """The keyword that takes `weights` to the last step's `fit`."""
    if weights is None:
        return {}
    prefix = ""
    while isinstance(estimator, Pipeline):
        prefix, estimator = f"{prefix}{estimator.steps[-1][0]}__", estimator[-1]
    return {f"{prefix}sample_weight": weights}
