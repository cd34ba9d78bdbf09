"""Dask collections as the estimators' solvers take them."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from riskbound.design.design import Design
from riskbound.design.partitioned import LabelledBlock, PartitionedDesign, Survey, classes_of
from riskbound.design.parts import Parts, is_partitioned
from riskbound.design.pieces import by_rows, take
from riskbound.models.inputs import (
    ACCEPTED,
    Targets,
    canonical,
    counted_rows,
    read_targets,
    regression_data,
    text_explained,
    training_data,
)
from riskbound.runtime.arrays import Floats, Matrix, in_float64
from riskbound.runtime.errors import InputError
from riskbound.runtime.sklearn_compat import check_sample_weight, validate_data
from riskbound.solvers.linalg.condensed import Scatter, exactly_dependent

_COPIES = 3  # scikit-learn takes labels that hardly repeat for measurements.


def labelled_design(model: Any, X: Any, y: Any, weights: Any) -> tuple[PartitionedDesign, Any]:
    """The design, whose labels are positions and whose weights include the class's, and classes."""
    blocks = _blocks(model, X, y, weights)
    survey = Survey.of(blocks)
    labels, codes = classes_of(survey.sample.y)
    targets = _targets(labels, np.bincount(codes, survey.sample.weights), model.class_weight)
    is_held = blocks.is_held
    if not _are_positions(labels, targets):
        encode = partial(_encoded, targets.classes, targets.class_weights)
        blocks, survey = blocks.map(encode), survey._replace(samples=[encode(survey.sample)])
    # Dask would count a second reference to rows that it holds as a second copy, and spill them.
    blocks = blocks if is_held else blocks.kept(survey.n_bytes)
    intercept = bool(model.fit_intercept)
    return PartitionedDesign.of(blocks, survey, intercept=intercept, robust=True), targets.classes


def condensed_classes(model: Any, X: Any, y: Any, weights: Any) -> tuple[Matrix, Targets, int]:
    """Rows with each class's weight, mean and covariance, and how many they stand for.

    Rows in memory stand for themselves, and may still hold NaN. Partitions become a few rows.
    """
    class_weight = getattr(model, "class_weight", None)
    if not is_partitioned(X):
        X, labels = training_data(model, X, y, check_finite=False)
        targets = read_targets(labels, weights, class_weight)
        return counted_rows(X, targets), targets, len(targets.labels)
    blocks = _blocks(model, X, y, weights)
    found = blocks.checked(_class_scatters).fold(_joined_by_class)
    labels = classes_of(np.concatenate([label for label, _ in found.values()]))[0]
    totals = np.array([found[label][1].weight for label in labels.tolist()])
    targets = _targets(labels, totals, class_weight)
    scatters = [found[label][1] for label in targets.classes.tolist()]
    rows, row_weights = zip(*(scatter.rows() for scatter in scatters), strict=True)
    codes = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
    targets = replace(
        targets, rows=slice(None), labels=codes, sample_weights=np.concatenate(row_weights)
    )
    precision = max(scatter.precision for scatter in scatters)
    X = exactly_dependent(np.vstack(rows), targets.sample_weights, precision)
    return X, targets, sum(scatter.n_rows for scatter in scatters)


def condensed_regression(model: Any, X: Any, y: Any, weights: Any) -> tuple[Matrix, Floats, Floats]:
    """Rows of X and y, and their weights, with the same least-squares fit."""
    if not is_partitioned(X):
        return regression_data(model, X, y, weights)
    blocks = _blocks(model, X, y, weights, multi_output=True)
    scatter = blocks.checked(_joint_scatter).fold(Scatter.joined)
    rows, weights = scatter.rows()
    inputs, outputs = np.hsplit(rows, [model.n_features_in_])
    inputs = exactly_dependent(inputs, weights, scatter.precision)
    return inputs, outputs[:, 0] if np.ndim(y) == 1 else outputs, weights


def _blocks(model: Any, X: Any, y: Any, weights: Any, multi_output: bool = False) -> Parts:
    if y is None:
        raise InputError(f"{type(model).__name__} requires y to be passed, but y is None.")
    parts = Parts.of(X)
    # An array tells its width, which saves computing one partition while the other workers wait.
    is_told = hasattr(X, "numblocks") and X.ndim == 2 and X.shape[1] > 0
    head = np.zeros((1, X.shape[1])) if is_told else parts.head()
    with text_explained():
        validate_data(model, head, ensure_all_finite=False, **ACCEPTED)
    given = [parts.beside(y, "y")]
    given += [] if weights is None else [parts.beside(weights, "sample_weight")]
    blocks = parts.like(head).checked(partial(_block, multi_output), *given)
    blocks.is_held = not hasattr(head, "columns") and all(each.is_held for each in given)
    return blocks


def _block(multi_output: bool, X: Any, y: np.ndarray, weights: Any = None) -> LabelledBlock | None:
    with text_explained():
        X = by_rows(canonical(check_array(X, ensure_all_finite=False, **ACCEPTED)))
    y = np.require(y[:, 0] if y.shape[1:] == (1,) else y, requirements=["C", "W"])
    if y.ndim > 1 and not multi_output:
        raise InputError(f"y must have one label a row, not the shape {y.shape}.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise InputError("y contains NaN or infinity. Drop the rows that have no target.")
    if weights is None:
        return LabelledBlock(X, y, _ones(len(y)))
    weights = check_sample_weight(weights, y)
    return _counted(LabelledBlock(X, y, in_float64(weights)))


@lru_cache(maxsize=2)
def _ones(count: int) -> Floats:
    """Shared between tasks. A worker unmaps what is freed, so new memory is slow."""
    return np.ones(count)


def _counted(block: LabelledBlock) -> Any:
    """A row of weight 0 is as if deleted."""
    if block.weights.all():
        return block
    return (
        LabelledBlock(*take(block, np.flatnonzero(block.weights))) if block.weights.any() else None
    )


def _targets(labels: np.ndarray, totals: np.ndarray, class_weight: Any) -> Targets:
    return read_targets(labels.repeat(_COPIES), totals.repeat(_COPIES), class_weight)


def _are_positions(labels: np.ndarray, targets: Targets) -> bool:
    """Whether `_encoded` would change nothing."""
    is_plain = labels.dtype == np.intp and np.all(targets.class_weights == 1)
    return bool(is_plain) and np.array_equal(targets.classes, range(len(labels)))


def _encoded(classes: np.ndarray, class_weights: Floats, block: LabelledBlock) -> Any:
    """A label that is not among the classes gets the weight 0."""
    labels, codes = classes_of(block.y)
    places = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    factors = class_weights[places] * (classes[places] == labels)
    weights = block.weights if np.all(factors == 1) else block.weights * factors[codes]
    return _counted(LabelledBlock(block.X, places[codes], weights))


def _class_scatters(block: LabelledBlock) -> dict[Any, tuple[np.ndarray, Scatter]]:
    """By label. Each comes with its label as an array too, which keeps its type."""
    classes, codes = classes_of(block.y)
    _require_finite(block.X)
    members = (np.flatnonzero(codes == k) for k in range(len(classes)))
    return {
        label: (classes[[k]], Scatter.of(block.X[rows], block.weights[rows]))
        for k, (label, rows) in enumerate(zip(classes.tolist(), members, strict=True))
    }


def _joined_by_class(left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
    shared = left.keys() & right.keys()
    return left | right | {k: (left[k][0], left[k][1].joined(right[k][1])) for k in shared}


def _joint_scatter(block: LabelledBlock) -> Scatter:
    X, y = block.X, np.asarray(block.y, np.float64).reshape(len(block.y), -1)
    _require_finite(X)
    both = sparse.hstack([X, y], format="csr") if sparse.issparse(X) else np.c_[X, y]
    return Scatter.of(canonical(both), block.weights)._replace(precision=np.finfo(X.dtype).eps)


def _require_finite(X: Any) -> None:
    with np.errstate(all="ignore"):
        if not np.isfinite(X.sum()):
            Design(X)  # It names the row and the column.
