"""The labels of one part of a stream, which need not hold every class."""

from typing import Any

import numpy as np

from riskbound.models.inputs import Targets, read_targets
from riskbound.runtime.errors import InputError
from riskbound.runtime.sklearn_compat import check_sample_weight


def stream_classes(given: Any, known: np.ndarray | None) -> np.ndarray:
    """The sorted labels that may occur."""
    if given is None:
        if known is None:
            raise InputError("The first call to partial_fit must list all the labels as classes=.")
        return known
    classes = np.unique(given)
    if known is not None and not np.array_equal(classes, known):
        raise InputError(
            f"classes={classes.tolist()} is not the same as on the last call to partial_fit, which "
            f"had {known.tolist()}. To change them, start again with a new model."
        )
    return classes


def stream_targets(
    y: np.ndarray, classes: np.ndarray, sample_weight: Any, class_weight: Any
) -> Targets:
    if isinstance(class_weight, str):
        raise InputError(
            "class_weight='balanced' needs all the rows at once. For partial_fit, give a dict of "
            "weights, such as compute_class_weight finds from a sample."
        )
    known = np.isin(y, classes)
    if not known.all():
        raise InputError(
            f"y has the label {y[~known].tolist()[0]!r}, which is not among {classes.tolist()}. "
            "List every label as classes= in the first call to partial_fit."
        )
    counted = read_targets(classes, None, class_weight)
    weights = check_sample_weight(sample_weight, y)
    rows = np.flatnonzero(np.isin(y, counted.classes) & (weights > 0))
    labels = np.searchsorted(counted.classes, y[rows])
    return Targets(counted.classes, rows, labels, weights[rows], counted.class_weights)
