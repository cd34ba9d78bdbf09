"""The classes among some labels."""

import numpy as np

from riskbound.runtime.arrays import Ints
from riskbound.runtime.errors import InputError


def label_codes(y: np.ndarray) -> tuple[np.ndarray, Ints]:
    """The distinct labels in sorted order, and each row's position among them."""
    if y.dtype.kind in "iu" and len(y) and y.min() == 0 and y.max() < len(y):
        # Small whole numbers are counted, which is many times quicker than sorting them.
        codes = y.astype(np.intp)
        counts = np.bincount(codes)
        if not counts.all():
            codes = ((counts > 0).cumsum() - 1)[codes]
        return counts.nonzero()[0].astype(y.dtype), codes
    classes = distinct_labels(y)
    return classes, np.searchsorted(classes, y) if len(classes) > 1 else np.zeros(len(y), np.intp)


def distinct_labels(y: np.ndarray) -> np.ndarray:
    """In sorted order."""
    try:
        # Sorting a million strings takes seconds, and finding the distinct ones first does not.
        return np.unique(np.array(list(set(y)), object) if y.dtype == object else y)
    except TypeError:
        raise InputError(
            "Unknown label type: y mixes kinds of value, such as text with numbers or None. "
            "Drop the rows with no label, and give all the others one type."
        ) from None
