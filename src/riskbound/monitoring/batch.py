"""A batch of any length, as a hash of every row and a sample that fits in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from riskbound.certification.data.content import cell_values, plain_columns
from riskbound.certification.data.fingerprint import Hashes, row_sums
from riskbound.certification.data.rows import (
    as_labels,
    count_rows,
    missing_labels,
    place_labels,
    take_rows,
)
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.design.labels import label_codes
from riskbound.design.pieces import stack, take
from riskbound.monitoring.watched import Watched
from riskbound.runtime.arrays import Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import leaves
from riskbound.runtime.notices import listed
from riskbound.tables.encoding.numeric import as_floats, is_dated
from riskbound.tables.io.frames import as_frame, is_frame

UNLABELLED = -1
MOST_SAMPLED = 2**20
_MOST_CELLS, _MOST_FEATURES = 2**24, 2**26  # Of a sample as it is given, and as it is encoded.
_FEWEST_ENCODED = 2**16  # Wider features than these limits allow are sparse.
_SNAPSHOT = 1.25  # Rows for each group.


class Sample(NamedTuple):
    X: Any
    y: np.ndarray  # Of no meaning where a row has no label.
    groups: np.ndarray | None
    places: Ints  # Among all the rows.
    keys: Hashes  # Random. The rows with the least are kept.

    def take(self, rows: Ints) -> "Sample":
        if np.array_equal(rows, np.arange(len(self.y))):
            return self
        return Sample(take_rows(self.X, rows), *take(self[1:], rows))


class Batch(NamedTuple):
    hashes: Hashes  # Of the columns that the model uses, however they were saved.
    codes: Ints  # Each label's position among the classes.
    sample: Sample
    is_grouped: bool

    @property
    def is_snapshot(self) -> bool:
        """Whether it has about one row for each group. The rows of a group share their key."""
        keys = self.sample.keys
        return self.is_grouped and len(keys) <= _SNAPSHOT * len(np.unique(keys))


@dataclass(frozen=True)
class Gatherer:
    """Summarises chunks or partitions, in any order."""

    watched: Watched

    def piece(self, X: Any, y: Any, groups: Any, position: int) -> list[Batch]:
        n_rows, encoder = count_rows(X := self.watched.rows(X)), encoder_of(self.watched.predictor)
        with catching():
            values = cell_values(_table(X, encoder) if is_frame(X) else X, encoder)
        hashes = self.watched.keyed(row_sums(values, np.arange(values.shape[1])))
        y = np.zeros(n_rows) * np.nan if y is None else as_labels(y, n_rows, may_lack=True)
        groups = None if groups is None else as_labels(groups, n_rows, "groups")
        keys = np.random.default_rng(position).integers(2**64, size=n_rows, dtype=np.uint64)
        names = self.watched.group_cells(X) if groups is None else as_frame(groups[:, None])[:, 0]
        if names is not None:  # A group is sampled whole, so that large ones are no likelier to be.
            shared = names.cast(pl.String).hash().to_numpy()
            keys = np.where(names.is_null().to_numpy(), keys, shared)
        sample = Sample(X, y, groups, np.arange(n_rows), keys)
        is_grouped = names is not None and (groups is not None or self.watched.needs_groups)
        return [Batch(hashes, self._codes(y), sample, is_grouped)]

    def merge(self, left: list[Batch], right: list[Batch]) -> list[Batch]:
        return self._thinned(left + right, slack=2)

    def batch(self, pieces: list[Batch]) -> Batch:
        pieces = self._thinned(pieces, slack=1)
        if len(pieces) == 1:
            return pieces[0]
        if len({each.sample.groups is None for each in pieces}) > 1:
            raise InputError("Only some parts have the column of groups. Give it in all of them.")
        starts = np.cumsum([0, *(len(each.hashes) for each in pieces)])
        samples = (
            each.sample._replace(places=start + each.sample.places)
            for start, each in zip(starts[:-1], pieces, strict=True)
        )
        hashes, codes = (np.concatenate([each[at] for each in pieces]) for at in (0, 1))
        return Batch(hashes, codes, Sample(*stack(samples)), pieces[0].is_grouped)

    def _codes(self, y: np.ndarray) -> Ints:
        codes, is_labelled = np.full(len(y), UNLABELLED, np.int32), ~missing_labels(y)
        if is_labelled.any():
            classes = np.asarray(getattr(self.watched.model, "classes_", [])).tolist()
            labels, places = label_codes(y[is_labelled])
            positions = place_labels(labels, list(classes))
            if len(classes) == 2 and (positions > 1).any():  # Of more classes, a new one is likely.
                raise InputError(
                    f"Some rows are labelled {listed(labels[positions > 1])}, but the model's "
                    f"classes are {listed(classes)}. As errors they could raise a false alarm, "
                    "which would stay. Leave a label empty until it is known."
                )
            codes[is_labelled] = positions.clip(max=len(classes))[places]
        return codes

    def _thinned(self, pieces: Sequence[Batch], slack: int) -> list[Batch]:
        size = self._size(pieces[0].sample.X)
        if sum(len(each.sample.keys) for each in pieces) <= slack * size:
            return list(pieces)
        keys = np.concatenate([each.sample.keys for each in pieces])
        most = np.partition(keys, size - 1)[size - 1]
        return [
            each._replace(sample=each.sample.take(np.flatnonzero(each.sample.keys <= most)))
            for each in pieces
        ]

    def _size(self, X: Any) -> int:
        is_table = len(getattr(X, "shape", ())) == 2 and not sparse.issparse(X)
        features = max(getattr(step, "n_features_in_", 1) for step in leaves(self.watched.model))
        encoded = max(_FEWEST_ENCODED, _MOST_FEATURES // features)
        return min(MOST_SAMPLED, encoded, _MOST_CELLS // (X.shape[1] if is_table else 1))


def _table(X: Any, encoder: Any) -> pl.DataFrame:
    """With no encoder to read them, times would be hashed as Polars happens to spell them."""
    table = plain_columns(X)
    times = [] if encoder else [x for x in table if x.dtype.is_temporal()]
    return table.with_columns(pl.Series(x.name, as_floats(x, is_dated(x))) for x in times)
