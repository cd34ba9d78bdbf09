"""Find columns that know the outcome, as a cancellation date does for churn."""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from riskbound.runtime.arrays import Bools, Ints
from riskbound.tables.encoding.categorical import CategoryColumn, distinct_spellings
from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.parsing.gaps import is_gap_among_values
from riskbound.tables.parsing.matching import truth_value

_MOST_ROWS = 20_000
_MOST_CLASSES = 100  # With more, y is taken for a measurement.
# A column alone must remove this share of the errors of guessing the commonest class. Honest
# ones come near it: a mushroom's odour removes 97%.
_ERRORS_REMOVED = 0.98
_FEWEST_ERRORS = 10  # Ten rows and ten others are separated by chance once in 90,000 columns.
_NOTHING = re.compile(r"(?i)not? \w+|n\.?/?a\.?|-1")  # Such as "not applicable" and "no reason".
_MOST_LEAKS = 10  # More are the nature of the data, as with the pixels that only one digit inks.


class _Pattern(NamedTuple):
    """A column that is filled in a share s of one class's rows, and hardly ever in the others."""

    least_share: float
    contrast: float  # The others' share is at most s² over this: the rarer, the more exclusive.

    def holds(self, filled: Bools, classes: Ints) -> bool:
        if not 0 < np.count_nonzero(filled) <= len(filled) - _FEWEST_ERRORS:
            return False
        rows = np.bincount(classes)
        own = np.bincount(classes[filled], minlength=len(rows))
        others, other_rows, share = own.sum() - own, rows.sum() - rows, own / rows
        allowed = share**2 / self.contrast * other_rows
        is_common = (share >= self.least_share) & (own >= _FEWEST_ERRORS)
        # With too few other rows to allow even half of one, an empty column there shows nothing.
        is_exclusive = (np.maximum(others, 0.5) <= allowed) & (others <= own / 4)
        return bool((is_common & is_exclusive).any())


# Honest columns that stay: the word "george", in 28% of personal mail and 0.4% of spam; a foul
# smell, in 55% of poisonous mushrooms and no others; a test that is right 99 times in 100.
_ENTRY, _FLAG = _Pattern(0.2, 50), _Pattern(0.6, 200)


class Leaks(NamedTuple):
    after_outcome: list[str]  # Filled for one class, and blank or 0 for the rest.
    decisive: list[str]  # Right about nearly every row, which an honest column may be too.


def find_leaks(table: pl.DataFrame, encodings: list[Any], y: Any) -> Leaks:
    """From a sample of the rows. A table's only column is all that there is to learn from."""
    rows, classes = _sample(y, table.height)
    found = Leaks([], [])
    sample = table[rows]
    for encoding in encodings if len(rows) and len(encodings) > 1 else ():
        column = sample[encoding.name]
        is_number = isinstance(encoding, NumberColumn)
        values = encoding.values(column) if is_number else encoding.codes(column)
        if _follows_outcome(encoding, column, values, classes):
            found.after_outcome.append(encoding.name)
        elif _is_decisive(values, is_number, classes):
            found.decisive.append(encoding.name)
    if len(found.after_outcome) > min(_MOST_LEAKS, len(encodings) - 1):
        return Leaks([], found.decisive)
    return found


def _sample(y: Any, n_rows: int) -> tuple[Ints, Ints]:
    """Some rows and their classes, or none if the labels could not show a leak."""
    labels, nothing = np.asarray(y), (np.arange(0), np.arange(0))
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        return nothing
    # A stride could fall in step with a pattern in the rows.
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _MOST_ROWS), replace=False)
    names, classes = np.unique(labels.ravel()[rows].astype(str), return_inverse=True)
    has_classes = len(names) <= min(_MOST_CLASSES, len(rows) / 2)
    return (rows, classes) if has_classes and _guessing(classes) >= _FEWEST_ERRORS else nothing


def _guessing(classes: Ints) -> int:
    return len(classes) - int(np.bincount(classes).max())


def _follows_outcome(encoding: Any, column: pl.Series, values: np.ndarray, classes: Ints) -> bool:
    if isinstance(encoding, CategoryColumn):
        gaps, zeros = _empty_levels(column)
    else:
        gaps, zeros = np.isnan(values), values == _placeholder(values)
    # A closing date is blank for one class and filled for all the others.
    if _ENTRY.holds(~gaps, classes) or _FLAG.holds(gaps, classes):
        return True
    filled = ~gaps & ~zeros
    if filled.any() and np.ptp(values[filled]) > 0:
        return _ENTRY.holds(filled, classes)
    # Among many classes, a flag that marks one is ordinary: only birds have feathers.
    return classes.max() == 1 and _FLAG.holds(filled, classes)


def _placeholder(values: np.ndarray) -> float:
    """0, or what stands in for it among many values: −1, or the last day of the year 9999."""
    known = np.sort(values[~np.isnan(values)])
    if np.count_nonzero(np.diff(known)) < _FEWEST_ERRORS or not known.all():
        return 0.0
    return max(known[0], known[-1], key=lambda end: np.count_nonzero(known == end))


def _empty_levels(column: pl.Series) -> tuple[Bools, Bools]:
    """The rows that are blank, and those that say 0, no or none."""
    spellings, rows = distinct_spellings(column)
    texts = spellings.to_list()
    is_blank = np.array([each is None for each in texts])
    says_no = [
        bool(x and (truth_value(x) == 0 or is_gap_among_values(x) or _NOTHING.fullmatch(x)))
        for x in texts
    ]
    return is_blank[rows], np.array(says_no)[rows]


def _is_decisive(values: np.ndarray, is_ordered: bool, classes: Ints) -> bool:
    """Each distinct value predicts its commonest class."""
    distinct, groups = np.unique(values, return_inverse=True)
    counts = _cross_table(groups, classes)
    errors = len(values) - counts.max(axis=1).sum()
    # Distinct values are all pure, so the rule pays for each piece that it has to memorise.
    if is_ordered:
        runs = 1 + np.count_nonzero(np.diff(counts.argmax(axis=1)[~np.isnan(distinct)]))
        errors += max(0, runs - counts.shape[1])
    else:
        errors += max(0, np.count_nonzero(counts.sum(axis=1) == 1) - counts.shape[1])
    return bool(errors <= (1 - _ERRORS_REMOVED) * _guessing(classes))


def _cross_table(groups: Ints, classes: Ints) -> Ints:
    height, width = groups.max() + 1, classes.max() + 1
    return np.bincount(groups * width + classes, minlength=height * width).reshape(height, width)
