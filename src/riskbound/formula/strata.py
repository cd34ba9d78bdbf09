"""The matched sets that strata() names, and which of them say anything."""

from dataclasses import replace

import numpy as np
import polars as pl

from riskbound.formula.columns import ColumnSource, read
from riskbound.formula.outcomes import Outcome
from riskbound.formula.syntax import Node
from riskbound.formula.values import Factor
from riskbound.inference.sample import Units
from riskbound.inference.study import Study
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, notify
from riskbound.tables.parsing.matching import require_names


def ranks(identifiers: pl.Series) -> np.ndarray:
    """Long identifiers differ in digits that a float does not hold."""
    return identifiers.rank("dense").to_numpy()


def numbered(*keys: np.ndarray) -> Ints:
    """Each row's combination of the keys, counted from 0."""
    first, *others = (np.unique(key, return_inverse=True)[1] for key in keys)
    for other in others:
        first = np.unique(first * (other.max() + 1) + other, return_inverse=True)[1]
    return first


def sets_in(source: ColumnSource, strata: list[Node]) -> Ints:
    """Each row's set, or −1 if it names none."""
    keys, gaps = [], np.zeros(source.n_rows, bool)
    wanted = list(dict.fromkeys(node.value for node in strata))
    for name in require_names(wanted, source.names, "The table"):
        value, own, _ = read(series := source.series(name))
        keys.append(value.codes if isinstance(value, Factor) else ranks(series))
        gaps |= own
    return np.where(gaps, -1, numbered(*keys))


def informative_rows(sets: Ints, outcome: Outcome, node: Node) -> Ints:
    """Those of the sets that have both a case and a control."""
    if (count := len(outcome.classes.levels)) > 2:
        raise node.error(f"Matched sets need an outcome with two values, and this has {count}.")
    rows, labels, _ = outcome.cells()
    cells = 2 * (sets if rows is None else sets[rows]) + labels
    sizes = np.bincount(cells, minlength=2 * (sets.max() + 1))
    has_both = np.minimum(sizes[::2], sizes[1::2]) > 0
    if not has_both.any():
        raise InputError(
            "No matched set has both a case and a control. In strata(), name the column that the "
            "rows of one set share."
        )
    return np.flatnonzero(has_both[sets])


def described(study: Study, strata: list[Node], sets: Ints, kept: Ints) -> Study:
    """The study with its sets counted. There is also a notice of any that are left out."""
    sizes = np.bincount(sets[kept])
    sizes = sizes[sizes > 0]
    span = f"{sizes.min():,} to " * bool(np.ptp(sizes)) + counted(int(sizes.max()), "row")
    text = f"{len(sizes):,} by {', '.join(map(str, strata))}, of {span}"
    if left := int(sets.max()) + 1 - len(sizes):
        which = f"{counted(left, 'set')} ({counted(len(sets) - len(kept), 'row')})"
        notify(f"Left out {which} with no case or no control, since such a set says nothing.")
        text += f"; {which} with no case or no control left out"
    return replace(study, strata=text, sets=len(sizes), dropped_sets=left)


def as_units(sets: Ints, weights: Floats, clusters: Ints | None) -> Units:
    firsts = np.unique(sets, return_index=True)[1]
    if np.any(weights != weights[firsts][sets]):
        raise InputError(
            "With strata(), a weight counts copies of a whole set, so it must be the same in all "
            "its rows. To count the members that a row stands for, write cbind(cases, controls)."
        )
    if clusters is not None and np.any(clusters != clusters[firsts][sets]):
        raise InputError("A matched set lies in several clusters. Each must lie within one.")
    return Units(sets, weights[firsts])
