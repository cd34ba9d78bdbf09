"""The hold-out split of rows in partitions."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskbound.certification.fingerprint import hash_rows
from riskbound.certification.rows import SPLIT_STREAM, as_labels
from riskbound.design.partitioned import classes_of
from riskbound.design.parts import Parts
from riskbound.design.pieces import take
from riskbound.runtime.arrays import Bools
from riskbound.runtime.errors import InputError

_PROBED_ROWS = 32  # Of a partition, to see that its rows are in the order that they were.


class Side(NamedTuple):
    """One side of the split."""

    rows: Parts  # Of X, y, and the weights or None.
    class_rows: Counter[Any]

    @property
    def n_rows(self) -> int:
        return self.class_rows.total()


class _Count(NamedTuple):
    training: Counter[Any]
    held_out: Counter[Any]
    order: int


def split_parts(X: Any, y: Any, weights: Any, holdout: float, seed: int) -> tuple[Side, Side]:
    """The training and the held-out rows. Each row is held out by a coin of its own.

    Given their number, those rows are a uniform draw from all the rows. A fixed share of each
    partition would not be: if the rows are sorted by class, that is a stratified split.
    """
    if y is None:
        raise InputError("Certification requires y to be passed, but the target y is None.")
    parts = Parts.of(X)
    weights = None if weights is None else parts.beside(weights, "sample_weight")
    rows = parts.like(parts.head()).checked(_labelled, parts.beside(y, "y"), weights)
    counts = rows.map(partial(_count, holdout, seed), parts.positions).collect()
    counts = [count or _Count(Counter(), Counter(), 0) for count in counts]
    orders = Parts([count.order for count in counts])

    def side(held: bool) -> Side:
        chosen = rows.map(partial(_chosen, holdout, seed, held), parts.positions, orders)
        tallies = [count.held_out if held else count.training for count in counts]
        chosen.lengths = np.array([tally.total() for tally in tallies])
        return Side(chosen, sum(tallies, Counter()))

    training, held_out = side(False), side(True)
    if training.n_rows < 2 or not held_out.n_rows:
        raise InputError(
            f"With {training.n_rows + held_out.n_rows} rows and a share of {holdout} kept apart, "
            "one side of the split has too few. Give more rows, or another share."
        )
    return training, held_out


def _labelled(X: Any, y: Any, weights: Any) -> tuple[Any, ...]:
    return X, as_labels(y, X.shape[0]), weights


def _is_held_out(holdout: float, seed: int, n_rows: int, position: int) -> Bools:
    return np.random.default_rng([seed, SPLIT_STREAM, position]).random(n_rows) < holdout


def _order(X: Any) -> int:
    rows = np.linspace(0, X.shape[0] - 1, _PROBED_ROWS).astype(np.intp)
    return int(hash_rows(take(X, rows), rows).sum(dtype=np.uint64))


def _count(holdout: float, seed: int, rows: tuple[Any, ...], position: int) -> _Count:
    X, y, _ = rows
    (classes, codes), held = classes_of(y), _is_held_out(holdout, seed, len(y), position)
    counts = (np.bincount(codes[side], None, len(classes)).tolist() for side in (~held, held))
    training, held_out = (+Counter(dict(zip(classes.tolist(), c, strict=True))) for c in counts)
    return _Count(training, held_out, _order(X))


def _chosen(
    holdout: float, seed: int, held: bool, rows: tuple[Any, ...], position: int, order: int
) -> tuple[Any, ...] | None:
    if _order(rows[0]) != order:
        raise InputError(
            f"Partition {position} has other rows, or another order, each time that it is "
            "computed, so held-out rows could be trained on. Persist the collection, or write it "
            "to files, after any shuffle or random sample."
        )
    chosen = np.flatnonzero(_is_held_out(holdout, seed, len(rows[1]), position) == held)
    return take(rows, chosen) if len(chosen) else None
