"""All that a search needs to know of where its rows are: in memory, or in partitions."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from riskbound.certification.data.counts import Count
from riskbound.certification.data.dependence import Holdout
from riskbound.certification.data.groups import Groups
from riskbound.certification.data.partitions import coded
from riskbound.certification.data.rows import Labelled, as_labels, take_columns
from riskbound.certification.search.trials import Trial
from riskbound.certification.wrappers.lookup import predictions
from riskbound.certification.wrappers.operating import OperatingPoint, Scored
from riskbound.design.partitioned import classes_of
from riskbound.design.parts import Parts
from riskbound.design.pieces import by_rows
from riskbound.design.rows import InMemory, Rows
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.progress import listening
from riskbound.tables.drift import unwatched
from riskbound.tables.encoder import TableEncoder

COSTLY_ROWS = 2000  # On fewer, a fit is too quick for shortcuts to pay.
SAMPLED_ROWS = 20_000  # For a report's curves, and for a cost threshold that needs scores.

Pairs = Counter[tuple[Any, Any]]  # Rows, by true label and prediction.


class Split(Protocol):
    """Each side is `Rows` of X, y, and the weights or None."""

    is_weighted: bool
    is_costly: bool  # Whether warm starts and pilots pay.
    most_gathered: int  # Rows that may be brought into memory at once.

    def encode(self, head: Any, takes_kernel: bool) -> tuple[Rows, Rows]:
        """Fit the preprocessing, if any, to the training side, and pass both sides through it."""

    def mark(self, trial: Trial, last: Any, held_out: Rows) -> None:
        """Note in `trial` the errors of its `last` step, on the encoded held-out side."""


class MemorySplit:
    """Each row's outcome is kept, since there may be several tests, or errors in runs."""

    def __init__(
        self, rows: Labelled, holdout: Holdout, n_classes: int, groups: Groups | None = None
    ) -> None:
        self._groups = groups
        self.rows, self.holdout, self._n_classes = rows, holdout, n_classes
        self.judged = holdout.judged
        self.is_weighted, self.most_gathered = rows.weights is not None, len(rows.y)
        self.is_costly = len(holdout.training) >= COSTLY_ROWS

    def encode(self, head: Any, takes_kernel: bool) -> tuple[Rows, Rows]:
        rows, training = self.rows, self.holdout.training
        if takes_kernel:
            if np.shape(rows.X) != (len(rows.y),) * 2:
                raise InputError(f"A precomputed kernel must be square, not {np.shape(rows.X)}.")
            rows = rows._replace(X=take_columns(rows.X, training))
        X, y, weights, _ = rows.take(training)
        X = X if head is None else self._fit_transform(head, X, y)
        X_held, y_held, *_ = rows.take(self.judged)
        with unwatched():
            X_held = X_held if head is None else head.transform(X_held)
        return InMemory((X, y, weights)), InMemory((X_held, y_held, None))

    def _fit_transform(self, head: Any, X: Any, y: np.ndarray) -> Any:
        """The encoder is told of the groups, so that it keeps no word that is one person's own."""
        if self._groups is None or not isinstance(head[0], TableEncoder):
            return head.fit_transform(X, y)
        X = head[0].fit_transform(X, y, groups=self._groups.codes[self.holdout.training])
        if len(head) > 1:
            X = (rest := head[1:]).fit_transform(X, y)
            head.steps[1:] = rest.steps  # A pipeline with a cache fits copies.
        return X

    def mark(self, trial: Trial, last: Any, held_out: Rows) -> None:
        X, y, _ = held_out.as_argument()
        trial.wrong = quiet_predictions(last, X) != y
        for test in self.holdout.tests:
            wrong, truth = trial.wrong[np.searchsorted(self.judged, test)], self.rows.truth[test]
            trial.counts.append(Count.of(wrong, truth, self._n_classes, self.holdout.is_series))


@dataclass
class PartitionedSplit:
    """The workers hold the encoded rows if they have room, and only counts come back."""

    sides: list[Parts]
    classes: list[Any]
    is_weighted: bool
    is_costly = True
    most_gathered = SAMPLED_ROWS

    def encode(self, head: Any, takes_kernel: bool) -> tuple[Rows, Rows]:
        if head is not None:
            with listening(None):
                head.fit_transform(*self.sides[0].split(3)[:2])
        training, held = (side.map(partial(_encoded, head), same_rows=True) for side in self.sides)
        n_bytes = training.first(_bytes_a_row) * (training.lengths.sum() + held.lengths.sum())
        return training.kept(n_bytes), held.kept(n_bytes)

    def mark(self, trial: Trial, last: Any, held_out: Rows) -> None:
        X, y, _ = held_out.split(3)
        confusion = trial.confusion = np.zeros((len(self.classes),) * 2, np.int64)
        for pair, count in X.map(partial(count_pairs, last), y).fold().items():
            confusion[tuple(map(self.classes.index, pair))] = count
        rows = confusion.sum(axis=1)
        trial.counts = [Count(rows - confusion.diagonal(), rows)]


def quiet_predictions(model: Any, X: Any) -> np.ndarray:
    # Rare levels land in the held-out part by chance, and the bound accounts for them.
    with catching(DataWarning):
        return predictions(model, X)


def count_pairs(model: Any, X: Any, y: np.ndarray) -> Pairs:
    outputs, codes = classes_of(predictions(model, X))
    labels, truth = classes_of(as_labels(y, len(y)))
    counts, width = np.bincount(truth * len(outputs) + codes), len(outputs)
    found = np.flatnonzero(counts)
    pairs = zip(labels[found // width].tolist(), outputs[found % width].tolist(), strict=True)
    return Counter(dict(zip(pairs, counts[found].tolist(), strict=True)))


def count_labels(y: np.ndarray) -> Pairs:
    """As `count_pairs`, for predictions that are all right."""
    labels, truth = classes_of(as_labels(y, len(y)))
    pairs = ((label, label) for label in labels.tolist())
    return Counter(dict(zip(pairs, np.bincount(truth).tolist(), strict=True)))


def scored_parts(
    point: OperatingPoint, rows: Parts, codes: dict[Any, int], classes: list[Any]
) -> Parts:
    """Labelled rows as `Scored`, which the workers hold if they have room."""

    def scored(part: tuple[Any, ...]) -> Scored:
        with catching(DataWarning), unwatched():
            return point.scored(part[0], coded(part[1], codes), classes)

    return rows.map(scored, same_rows=True).kept(8 * (4 + len(classes)) * rows.lengths.sum())


def _encoded(head: Any, rows: tuple[Any, ...]) -> tuple[Any, ...]:
    with unwatched():
        return rows if head is None else (by_rows(head.transform(rows[0])), *rows[1:])


def _bytes_a_row(rows: tuple[Any, ...]) -> float:
    X = rows[0]
    return 16 + (12 * X.nnz / X.shape[0] if sparse.issparse(X) else 8 * X.shape[1])
