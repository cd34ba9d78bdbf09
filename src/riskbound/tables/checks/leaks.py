"""Find columns that know the outcome, as a cancellation date does for churn."""

import re
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.tables.encoding.categorical import distinct_spellings
from riskbound.tables.encoding.matrix import Encoding
from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.encoding.text import TextColumn
from riskbound.tables.io.frames import as_text
from riskbound.tables.parsing import cellwise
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

    def holds(self, filled: Bools, classes: Ints) -> Bools:
        """For each column, which is a row of `filled`."""
        rows = np.bincount(classes)
        own = filled @ (classes[:, None] == np.arange(len(rows))).astype(float)
        others, other_rows, share = own.sum(axis=1)[:, None] - own, rows.sum() - rows, own / rows
        allowed = share**2 / self.contrast * other_rows
        is_common = (share >= self.least_share) & (own >= _FEWEST_ERRORS)
        # With too few other rows to allow even half of one, an empty column there shows nothing.
        is_exclusive = (np.maximum(others, 0.5) <= allowed) & (others <= own / 4)
        has_blanks = own.sum(axis=1) <= len(classes) - _FEWEST_ERRORS
        return has_blanks & (is_common & is_exclusive).any(axis=1)


# Honest columns that stay: the word "george", in 28% of personal mail and 0.4% of spam; a foul
# smell, in 55% of poisonous mushrooms and no others; a test that is right 99 times in 100.
_ENTRY, _FLAG = _Pattern(0.2, 50), _Pattern(0.6, 200)


class Leaks(NamedTuple):
    after_outcome: list[str]  # Filled for one class, and blank or 0 for the rest.
    decisive: list[str]  # Right about nearly every row, which an honest column may be too.


def find_leaks(table: pl.DataFrame, encodings: list[Encoding], y: Any) -> Leaks:
    """From a sample of the rows. A table's only column is all that there is to learn from."""
    rows, classes = _sample(y, table.height)
    found = Leaks([], [])
    if not len(rows) or len(encodings) < 2:
        return found
    sample = table[rows].to_dict()
    for group in cellwise.groups(encodings, len(rows) * (classes.max() + 1)):
        is_number = np.array([isinstance(each, NumberColumn) for each in group])
        values = np.array([_values(each, sample[each.name]) for each in group], np.float64)
        gaps, zeros = np.isnan(values), values == _placeholders(values)[:, None]
        for j in np.flatnonzero(~is_number).tolist():
            gaps[j], zeros[j] = _empty_levels(sample[group[j].name])
        follows, names = _follow_outcome(values, gaps, zeros, classes), [x.name for x in group]
        found.after_outcome.extend(compress(names, follows))
        found.decisive.extend(compress(names, ~follows & _are_decisive(values, is_number, classes)))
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


def _values(encoding: Encoding, column: pl.Series) -> np.ndarray:
    if isinstance(encoding, TextColumn):  # Only whether it is filled.
        return as_text(column).str.strip_chars().fill_null("").to_numpy() != ""
    return encoding.values(column) if isinstance(encoding, NumberColumn) else encoding.codes(column)


def _follow_outcome(values: Floats, gaps: Bools, zeros: Bools, classes: Ints) -> Bools:
    # A closing date is blank for one class and filled for all the others.
    by_gaps = _ENTRY.holds(~gaps, classes) | _FLAG.holds(gaps, classes)
    filled = ~gaps & ~zeros
    entries = np.where(filled, values, np.nan)
    is_varied = np.fmax.reduce(entries, axis=1) > np.fmin.reduce(entries, axis=1)
    # Among many classes, a flag that marks one is ordinary: only birds have feathers.
    as_flag = (classes.max() == 1) & _FLAG.holds(filled, classes)
    return by_gaps | np.where(is_varied, _ENTRY.holds(filled, classes), as_flag)


def _placeholders(values: Floats) -> Floats:
    """0, or what stands in for it among many values: −1, or the last day of the year 9999."""
    is_varied = (np.diff(np.sort(values)) > 0).sum(axis=1) >= _FEWEST_ERRORS
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    n_low, n_high = ((values == end[:, None]).sum(axis=1) for end in (low, high))
    return np.where(is_varied & values.all(axis=1), np.where(n_high > n_low, high, low), 0.0)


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


def _are_decisive(values: Floats, is_ordered: Bools, classes: Ints) -> Bools:
    """Each distinct value of a column predicts its commonest class."""
    order = np.argsort(values)
    ordered = np.take_along_axis(values, order, axis=1)
    is_new = np.ones(values.shape, bool)
    is_new[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) & ~np.isnan(ordered[:, :-1])
    # From here on, an entry for each distinct value of each column.
    columns, is_known = is_new.nonzero()[0], ~np.isnan(ordered[is_new])
    counts = _cross_table(classes[order.ravel()], is_new.cumsum() - 1)
    errors = len(classes) - np.bincount(columns, counts.max(axis=0))
    # Distinct values are all pure, so the rule pays for each piece that it has to memorise.
    turns = (np.diff(counts.argmax(axis=0)) != 0) & (np.diff(columns) == 0) & is_known[1:]
    runs = 1 + np.bincount(columns[1:], turns, len(values))
    pieces = np.where(is_ordered, runs, np.bincount(columns, counts.sum(axis=0) == 1))
    errors += np.maximum(0, pieces - len(counts))
    return errors <= (1 - _ERRORS_REMOVED) * _guessing(classes)


def _cross_table(classes: Ints, groups: Ints) -> Ints:
    height, width = classes.max() + 1, groups.max() + 1
    return np.bincount(classes * width + groups, minlength=height * width).reshape(height, width)
