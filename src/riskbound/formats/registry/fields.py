"""The fields and checks that several groups of records share."""

from typing import Any

import numpy as np

from riskbound.formats.field_types import (
    FieldType,
    anything,
    array,
    size,
)
from riskbound.formats.records import Fitted

_HIGHEST_DEGREE = 10**5  # A kernel's power is taken by repeated products, which Ctrl-C cannot stop.


def settings(names: str) -> dict[str, FieldType]:
    """An estimator takes any value, and checks it when it is fitted."""
    return dict.fromkeys(names.split(), anything)


def always(**types: FieldType) -> dict[str, Fitted]:
    return {name: Fitted(field_type) for name, field_type in types.items()}


def sometimes(**types: FieldType) -> dict[str, Fitted]:
    return {name: Fitted(field_type, is_optional=True) for name, field_type in types.items()}


def private(fields: dict[str, Fitted]) -> dict[str, Fitted]:
    return {name: field._replace(attribute=f"_{name}") for name, field in fields.items()}


def _are_names(names: Any, sizes: dict[str, int]) -> bool:
    is_listed = array("d", kinds="OU")(names, sizes)
    return is_listed and len({name for name in names if isinstance(name, str)}) == len(names)


def are_classes(classes: Any, sizes: dict[str, int]) -> bool:
    return array("k")(classes, sizes) and len(classes) >= 2


def has_known_kernel(model: Any) -> bool:
    if model.kernel == "poly":
        return 0 <= model.degree <= _HIGHEST_DEGREE
    return model.kernel in ("rbf", "linear", "sigmoid", "precomputed")


def are_rising(values: Any) -> bool:
    return bool(np.isfinite(values).all() and (np.diff(values) > 0).all())


INPUT = always(n_features_in=size("d")) | sometimes(feature_names_in=_are_names)
CLASSIFIER = INPUT | always(classes=are_classes)
