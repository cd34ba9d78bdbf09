"""Split and hash labelled rows in partitions."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskbound.certification.data.content import plain_columns
from riskbound.certification.data.dependence import latest_start
from riskbound.certification.data.fingerprint import hash_inputs, hash_rows
from riskbound.certification.data.rows import SPLIT_STREAM, as_labels, require_both_sides
from riskbound.certification.data.survey import Survey
from riskbound.design.partitioned import classes_of
from riskbound.design.parts import Parts
from riskbound.design.pieces import take
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.tables.checks.chronology import Times, read_times

_PROBED_ROWS = 32  # Of a partition, to see that its rows are in the order that they were.


class _Count(NamedTuple):
    training: Counter[Any]
    held_out: Counter[Any]
    order: int


Rule = Callable[[Any, int], tuple[Bools, Bools]]  # A partition's training and held-out rows.


def labelled_parts(X: Any, y: Any, weights: Any) -> Parts:
    if y is None:
        raise InputError("Certification requires y to be passed, but the target y is None.")
    parts = Parts.of(X)
    weights = None if weights is None else parts.beside(weights, "sample_weight")
    return parts.like(parts.head()).checked(_labelled, parts.beside(y, "y"), weights)


def split_parts(
    rows: Parts, holdout: float, seed: int, survey: Survey
) -> tuple[list[Parts], list[Counter[Any]]]:
    """The training and the held-out rows, and their counts by class.

    The latest rows are held out, or else each by a coin of its own.

    Given their number, those rows are a uniform draw from all the rows. A fixed share of each
    partition would not be: if the rows are sorted by class, that is a stratified split.
    """
    rule: Rule = partial(_by_coins, holdout, [seed, SPLIT_STREAM, survey.checksum])
    if (times := survey.times) is not None:
        rule = partial(_by_time, times.name, times.order, latest_start(times.values, holdout))
    counts = rows.map(partial(_count, rule), rows.positions).collect()
    counts = [count or _Count(Counter(), Counter(), 0) for count in counts]
    orders = Parts([count.order for count in counts])

    sides: list[Parts] = []
    totals: list[Counter[Any]] = []
    for held in False, True:
        tallies = [count.held_out if held else count.training for count in counts]
        chosen = rows.map(partial(_chosen, rule, held), rows.positions, orders)
        sides.append(chosen.with_lengths(np.array([tally.total() for tally in tallies])))
        totals.append(sum(tallies, Counter()))
    n_training, n_held = (each.total() for each in totals)
    require_both_sides(n_training + n_held, holdout, n_training, n_held)
    return sides, totals


def period_of(rows: Parts, times: Times) -> Times:
    """The first and the last time of these rows."""
    ends = rows.map(partial(_ends, times.name, times.order)).fold(np.append)
    return times._replace(values=_extremes(ends))


def hash_parts(model: Any, codes: dict[Any, int], X: Parts, y: Parts) -> Parts:
    return X.map(lambda rows, labels: hash_inputs(model, rows, coded(labels, codes)), y)


def coded(y: np.ndarray, codes: dict[Any, int]) -> Ints:
    labels, places = classes_of(y)
    return np.array([codes[label] for label in labels.tolist()])[places]


def _labelled(X: Any, y: Any, weights: Any) -> tuple[Any, ...]:
    return X, as_labels(y, X.shape[0]), weights


def _by_coins(holdout: float, entropy: list[int], X: Any, position: int) -> tuple[Bools, Bools]:
    is_held = np.random.default_rng([*entropy, position]).random(X.shape[0]) < holdout
    return ~is_held, is_held


def _by_time(name: Any, order: Any, start: float, X: Any, position: int) -> tuple[Bools, Bools]:
    times = _times(name, order, X)
    return times < start, times >= start


def _times(name: str, order: Any, X: Any) -> Floats:
    return read_times(plain_columns(X)[name], order).values


def _ends(name: Any, order: Any, rows: tuple[Any, ...]) -> Floats:
    return _extremes(_times(name, order, rows[0]))


def _extremes(times: Floats) -> Floats:
    """Gaps are passed over."""
    return np.array([np.fmin.reduce(times), np.fmax.reduce(times)])


def _order(X: Any) -> int:
    rows = np.linspace(0, X.shape[0] - 1, _PROBED_ROWS).astype(np.intp)
    return int(hash_rows(take(X, rows), rows).sum(dtype=np.uint64))


def _count(rule: Rule, rows: tuple[Any, ...], position: int) -> _Count:
    X, y, _ = rows
    classes, codes = classes_of(y)
    counts = (np.bincount(codes[side], None, len(classes)).tolist() for side in rule(X, position))
    training, held_out = (+Counter(dict(zip(classes.tolist(), c, strict=True))) for c in counts)
    return _Count(training, held_out, _order(X))


def _chosen(
    rule: Rule, held: bool, rows: tuple[Any, ...], position: int, order: int
) -> tuple[Any, ...] | None:
    if _order(rows[0]) != order:
        raise InputError(
            f"Partition {position} has other rows, or another order, each time that it is "
            "computed, so held-out rows could be trained on. Persist the collection, or write it "
            "to files, after any shuffle or random sample."
        )
    chosen = np.flatnonzero(rule(rows[0], position)[held])
    return take(rows, chosen) if len(chosen) else None
