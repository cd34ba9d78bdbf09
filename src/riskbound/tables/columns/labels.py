"""A file's column of labels as classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.columns.cells import are_slips, stray_cells
from riskbound.tables.columns.levels import count_spellings, levels_of, report_merged
from riskbound.tables.columns.reader import as_words
from riskbound.tables.columns.rules import are_sections, kind_of
from riskbound.tables.io.limits import MOST_CLASSES
from riskbound.tables.parsing.codes import find_codes, looks_like_code
from riskbound.tables.parsing.gaps import are_gaps_among_values
from riskbound.tables.parsing.matching import are_truth_values, match_levels
from riskbound.tables.parsing.number_text import parse_either, parse_number, parse_numbers

_MOST_CLASSES_UNQUESTIONED = 20
_MOST_FRACTIONS_UNQUESTIONED = 5
_NO_ANSWER = r"(?i)^([-–—.]+|\.[a-z]|missing)$"  # Beside yes and no. "Unknown" may be a class.


def non_labels(labels: pl.Series, seeks_codes: bool = True) -> list[str]:
    """The text in a training column that is no class, as it would be no value in a feature."""
    distinct = labels.drop_nulls().unique().sort()
    gaps = distinct.filter(as_words(distinct).is_null()).to_list()
    blanks = distinct.filter(distinct.str.contains(_NO_ANSWER)).to_list()
    if blanks and are_truth_values(set(distinct) - {*gaps, *blanks} or {""}):
        return gaps + blanks
    if kind_of(labels) != "number":
        return gaps
    values = parse_either(labels)
    if not are_slips(stray_cells(labels, values), values):
        return gaps
    codes = find_codes(values.to_numpy()) if seeks_codes else ()
    return labels.filter(values.is_in(codes).fill_null(True)).drop_nulls().unique().sort().to_list()


def non_classes(labels: pl.Series, classes: Iterable[object]) -> list[str]:
    """The same for new rows, where any of the model's classes is a label."""
    distinct = labels.drop_nulls().unique().sort()
    return [
        text
        for text, at, is_gap in zip(
            distinct, match_levels(distinct, classes), are_gaps_among_values(distinct), strict=True
        )
        if at < 0 and (is_gap or looks_like_code(parse_number(text) or 0.0))
    ]


def labelled_rows(
    labels: pl.Series, gaps: list[str], lines: pl.Series, source: str, unit: str = "line"
) -> np.ndarray:
    labelled = ~labels.is_in(gaps).fill_null(True)
    if not labelled.any():
        raise InputError(f"No row of {source} has a label.")
    if len(unlabelled := lines.filter(~labelled)):
        notify(
            f"{source}: left out {counted(len(unlabelled), 'row')} with no label, "
            f"the first on {unit} {unlabelled[0]}.{taken_for_gaps(gaps)}"
        )
    return labelled.to_numpy()


def taken_for_gaps(gaps: list[str]) -> str:
    shown = [text for text in gaps if text]
    remedy = "If it is a class, name the target with --categorical."
    return f" That includes {listed(shown)}. {remedy}" if shown else ""


def as_classes(
    labels: pl.Series, decimal_comma: bool, where: str, is_declared: bool = False
) -> tuple[np.ndarray, dict[Any, str]]:
    """y, and the spelling of each class that `str` would write otherwise.

    Whole numbers become integers, and other labels stay text: 1.2 and 1.7 are two classes.
    """
    counts = count_spellings(labels)
    texts = pl.Series(list(counts))  # The commonest spelling of a class stands for it.
    numbers = parse_numbers(texts, decimal_comma, plain=True)
    is_numeric = not numbers.has_nulls() and (numbers.abs() < 2**53).all()
    is_numeric = is_numeric and not (texts.str.contains("^0[0-9]").any() or are_sections(texts))
    is_whole = is_numeric and (numbers % 1 == 0).all()
    key_of: dict[str, Any] = levels_of(counts, is_declared)
    if is_numeric:
        key_of = dict(zip(texts, numbers.cast(pl.Int64) if is_whole else numbers, strict=True))
    spelling_of = {key_of[text]: text for text in reversed(counts)}

    if len(spelling_of) == 1:
        raise InputError(
            f"{where} has only one class, {listed(texts[:1])}. A classifier needs two."
        )
    _question_measurements(len(spelling_of), len(labels), is_numeric, is_whole, where)
    if not is_numeric:
        report_merged(where, key_of)
    if is_whole:
        spellings = {key: text for key, text in sorted(spelling_of.items()) if text != str(key)}
        return labels.replace_strict(key_of, return_dtype=pl.Int64).to_numpy(), spellings
    classes = np.array([spelling_of[key_of[text]] for text in counts])
    return classes[labels.cast(pl.Enum(texts)).to_physical().to_numpy()], {}


def _question_measurements(
    n_classes: int, n_rows: int, is_numeric: bool, is_whole: bool, where: str
) -> None:
    found = f"{where} has {n_classes:,} different labels in {n_rows:,} rows"
    remedy = "Choose a column of classes, or group the values."
    has_fractions = is_numeric and not is_whole
    if n_classes > _MOST_CLASSES_UNQUESTIONED and (n_classes > n_rows / 2 or has_fractions):
        raise InputError(
            f"{found}, so it looks continuous: it holds measurements or identifiers. {remedy}"
        )
    if n_classes > MOST_CLASSES:
        raise InputError(f"{found}, and the limit is {MOST_CLASSES:,} classes. {remedy}")
    usual = _MOST_FRACTIONS_UNQUESTIONED if has_fractions else _MOST_CLASSES_UNQUESTIONED
    if is_numeric and n_classes > usual:
        notify(
            f"{found}, so it looks continuous. Each value counts as a class of its own, and a near "
            "miss as an error. If they are measurements, group them."
        )
