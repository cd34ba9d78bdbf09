"""Refuse rows that a monitor has had before, unless their labels are new."""

from typing import NamedTuple, Self

import numpy as np

from riskbound.certification.data.fingerprint import Hashes, SeenRowsError, mix
from riskbound.monitoring.batch import UNLABELLED, Batch
from riskbound.monitoring.memory import RowCounts
from riskbound.monitoring.state import Ledger, State
from riskbound.runtime.arrays import Bools

_MOST_UNFINISHED = 2**17  # Hashes, of the latest batches that were partly labelled.


class SeenBatchError(SeenRowsError):
    """The monitor has had these rows, and they would count twice."""


class Novelty(NamedTuple):
    """What is new in a batch."""

    batch: Batch
    repeats: int | None  # The earlier batch that had just these rows, with fewer labels.
    has_new_rows: bool
    is_fresh: Bools  # The rows whose labels have not been counted.

    @classmethod
    def of(cls, batch: Batch, state: State, repeated_share: float, is_snapshot: bool) -> Self:
        """`repeated_share` is that of the training rows. A snapshot has a row for each group.

        Its groups may well be as they were, and no group counts twice, so it may overlap the
        earlier ones, unless it only adds to them.
        """
        rows, is_fresh = batch.hashes, batch.codes != UNLABELLED

        def same_as(ledger: Ledger, hashes: Hashes) -> int | None:
            return ledger.checksums.same_as(hashes, min(ledger.rows.repeated_share, repeated_share))

        def overlap(ledger: Ledger, hashes: Hashes, whole: Hashes) -> str | None:
            if is_snapshot and not ledger.rows.grew_into(hashes):
                return None
            if number := ledger.checksums.part_of(whole):
                return f"include all those of {_named(state, number)}"
            is_largely_seen = ledger.rows.overlaps(hashes)
            return "largely repeat earlier ones, beyond chance" if is_largely_seen else None

        repeats = same_as(state.scored, rows)
        seen = f"are those of {_named(state, repeats)}" if repeats else None
        seen = seen or overlap(state.scored, rows, rows)
        if not is_fresh.any():
            if seen:
                raise SeenBatchError(f"These rows {seen}, and bring no labels. Give new rows.")
            return cls(batch, None, True, is_fresh)

        labelled = _with_labels(batch)
        if number := same_as(state.labelled, labelled):
            raise SeenBatchError(
                f"These rows and labels are those of {_named(state, number)}, and count only once."
            )
        earlier = state.unfinished.get(repeats or 0)
        if earlier and (is_left := earlier.lacks(labelled)) is not None:
            is_fresh[is_fresh] = is_left
            labelled = labelled[is_left]
        if counted := overlap(state.labelled, rows[is_fresh], labelled):
            raise SeenBatchError(
                f"The labelled rows {counted}, and would count twice. Give only the rows whose "
                "labels are new."
            )
        return cls(batch, repeats, not seen, is_fresh)

    def remember(self, state: State, number: int) -> None:
        rows, labelled = self.batch.hashes, _with_labels(self.batch)
        if self.has_new_rows:
            state.scored.rows.add(rows)
        if self.repeats is None:
            state.scored.checksums.add(number, rows)
        if len(labelled):
            state.labelled.rows.add(rows[self.is_fresh])
            state.labelled.checksums.add(number, labelled)
            state.unfinished.pop(self.repeats or 0, None)
        if 0 < len(labelled) < len(rows):
            state.unfinished[self.repeats or number] = counts = RowCounts()
            counts.add(labelled)
        while sum(len(each.hashes) for each in state.unfinished.values()) > _MOST_UNFINISHED:
            del state.unfinished[next(iter(state.unfinished))]


def _with_labels(batch: Batch) -> Hashes:
    is_labelled = batch.codes != UNLABELLED
    return mix(batch.hashes[is_labelled] + batch.codes[is_labelled].astype(np.uint64))


def _named(state: State, number: int) -> str:
    name = state.batches[number - 1]["name"]
    return f"batch {number}" + (f" ({name})" if name else "")
