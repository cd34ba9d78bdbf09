"""Fit one candidate to the training partitions, and count its errors on the held-out ones."""

from collections import Counter
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from riskbound.certification.certificate import Mistakes
from riskbound.certification.data.partitioned_split import Side
from riskbound.certification.data.rows import as_labels, weight_arguments
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.trials import Bench, Trial, assembled
from riskbound.certification.wrappers.costs import Costs, Thresholded
from riskbound.certification.wrappers.lookup import has_preprocessing, last_step, safe_from
from riskbound.design.partitioned import classes_of
from riskbound.design.pieces import by_rows
from riskbound.models.series import Series
from riskbound.runtime.arrays import Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import listening
from riskbound.tables.drift import unwatched

SAMPLED_ROWS = 20_000  # For a report's curves, and for a cost threshold that needs scores.

Pairs = Counter[tuple[Any, Any]]  # Rows, by true label and prediction.


class _Prepared:
    """Both sides as the last step takes them, held by the workers if they have room."""

    def __init__(self, candidate: Any, training: Side, held_out: Side) -> None:
        self.head = candidate[:-1] if has_preprocessing(candidate) else None
        with catching() as self.notices, listening(None):
            if self.head is not None:
                self.head.fit_transform(*training.rows.split(3)[:2])
        encode = partial(_encoded, self.head)
        sides = [side.rows.map(encode, same_rows=True) for side in (training, held_out)]
        n_bytes = sides[0].first(_bytes_a_row) * (training.n_rows + held_out.n_rows)
        self.training, self.held_out = (side.kept(n_bytes) for side in sides)

    @cached_property
    def sample(self) -> tuple[Any, ...]:
        return self.training.sample(SAMPLED_ROWS)


class PartitionedBench(Bench):
    def __init__(
        self,
        plan: Plan,
        training: Side,
        held_out: Side,
        costs: Costs | None,
        classes: list[Any],
        is_weighted: bool,
    ) -> None:
        self._plan, self._sides, self._is_weighted = plan, (training, held_out), is_weighted
        self.costs, self.classes, self.is_costly = costs, classes, True
        self.starts, self._group = {}, -1
        self.confusions: dict[int, Ints] = {}  # A row for each true class.

    def trial(self, index: int) -> Trial:
        if self._group != self._plan.preprocessing[index]:
            self._ready = _Prepared(self._plan.fresh(index), *self._sides)
            self._group = self._plan.preprocessing[index]
        prepared, model, parent = self._ready, self._plan.fresh(index), self.parent(index)
        rows: list[Any] = prepared.training.split(3)
        last, (X, y, weights) = last_step(model), rows
        arguments = weight_arguments(last, weights if self._is_weighted else None)
        start = None if parent is None else self.starts.get(parent)
        self.starts[index] = Series(X, y, []).fit(last, start, arguments)
        if self.costs is not None:
            X, y, weights = prepared.sample
            wrapper = Thresholded(clone(last), self.costs)
            last = wrapper.adopt(last, X, y, weight_arguments(last, weights))
        model = assembled(model, prepared.head, last)
        X, y, _ = prepared.held_out.split(3)
        confusion = self.confusions[index] = np.zeros((len(self.classes),) * 2, np.int64)
        for pair, count in X.map(partial(count_pairs, last), y).fold().items():
            confusion[tuple(map(self.classes.index, pair))] = count
        wrong: Any = Mistakes(int(confusion.sum() - confusion.trace()), int(confusion.sum()))
        return Trial(index, model=model, wrong=wrong, notices=list(prepared.notices))

    def by_class(self, trial: Trial) -> tuple[Ints, Ints]:
        """The errors and the rows."""
        rows = self.confusions[trial.index].sum(axis=1)
        return rows - self.confusions[trial.index].diagonal(), rows


def _encoded(head: Any, rows: tuple[Any, ...]) -> tuple[Any, ...]:
    # Rare levels land on either side by chance, and the bound accounts for them.
    with unwatched():
        return rows if head is None else (by_rows(head.transform(rows[0])), *rows[1:])


def _bytes_a_row(rows: tuple[Any, ...]) -> float:
    X = rows[0]
    return 16 + (12 * X.nnz / X.shape[0] if sparse.issparse(X) else 8 * X.shape[1])


def count_pairs(model: Any, X: Any, y: np.ndarray) -> Pairs:
    predicted = np.asarray(model.predict(safe_from(model, X)))
    if predicted.shape not in ((len(y),), (len(y), 1)):
        raise InputError(f"predict must return one label a row, not the shape {predicted.shape}.")
    (labels, truth), (outputs, codes) = (
        classes_of(as_labels(y, len(y))),
        classes_of(predicted.ravel()),
    )
    counts = np.bincount(truth * len(outputs) + codes)
    labels, outputs = labels.tolist(), outputs.tolist()
    return Counter(
        {
            (labels[at // len(outputs)], outputs[at % len(outputs)]): int(counts[at])
            for at in np.flatnonzero(counts)
        }
    )
