"""Refuse the rows of the fit, and those that a monitor has had, unless their labels are new."""

from typing import Any, NamedTuple, Self

import numpy as np

from riskbound.certification.data.fingerprint import Hashes, SeenRowsError, mix
from riskbound.certification.evidence.marks import Marks
from riskbound.monitoring.batch import UNLABELLED, Batch
from riskbound.monitoring.memory import FALSE_REFUSAL, HARMLESS_SHARE, RowCounts
from riskbound.monitoring.state import Ledger, State
from riskbound.runtime.arrays import Bools

_MOST_UNFINISHED = 2**17  # Hashes, of the latest batches that were partly labelled.
_HARMLESS_IN_SNAPSHOT = 0.95
_IF_PANEL = "If these are the same people at a later time, name them with --group or groups=."


class SeenBatchError(SeenRowsError):
    """The monitor has had these rows, and they would count twice."""


class Novelty(NamedTuple):
    """What is new in a batch."""

    batch: Batch
    repeats: int | None  # The earlier batch that had just these rows, with fewer labels.
    has_new_rows: bool
    is_fresh: Bools  # The rows whose labels have not been counted.

    @classmethod
    def of(cls, batch: Batch, state: State, repeated_share: float, drift: float) -> Self:
        """`repeated_share` is that of the training rows, and `drift` is as in `Part.after_drift`.

        The groups of a snapshot may well be as they were, and no group counts twice, so it may
        overlap the earlier ones, unless it only adds to them.
        """
        rows, is_fresh, is_snapshot = batch.hashes, batch.codes != UNLABELLED, batch.is_snapshot
        advice = "" if batch.is_grouped else f" {_IF_PANEL}"

        def same_as(ledger: Ledger, hashes: Hashes) -> int | None:
            return ledger.checksums.same_as(hashes, min(ledger.rows.repeated_share, repeated_share))

        def overlap(ledger: Ledger, hashes: Hashes, whole: Hashes) -> str | None:
            if is_snapshot and not ledger.rows.grew_into(hashes):
                return None
            if number := ledger.checksums.part_of(whole):
                return f"include all those of {_named(state, number)}"
            is_largely_seen = ledger.rows.overlaps(hashes, drift)
            return "largely repeat earlier ones, beyond chance" if is_largely_seen else None

        repeats = same_as(state.scored, rows)
        seen = f"are those of {_named(state, repeats)}" if repeats else None
        seen = seen or overlap(state.scored, rows, rows)
        if not is_fresh.any():
            if seen:
                raise SeenBatchError(
                    f"These rows {seen}, and bring no labels. Give new rows.{advice}"
                )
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
        elif repeats and not is_snapshot and _had_labels(state, repeats, rows[is_fresh]):
            raise SeenBatchError(
                f"These rows {seen}, with labels changed, and would count twice. To correct a "
                f"label, start a new state and give it the batches again.{advice}"
            )
        if counted := overlap(state.labelled, rows[is_fresh], labelled):
            raise SeenBatchError(
                f"The labelled rows {counted}, and would count twice. Give only the rows whose "
                f"labels are new.{advice}"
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


def refuse_rows_of_fit(model: Any, batch: Batch, drift: float) -> None:
    """Such rows can only delay an alarm. To refuse a changed source for them would prevent it.

    So a row that fills the batch, as a form's defaults may, counts once.
    """
    sample, harmless = batch.sample, _HARMLESS_IN_SNAPSHOT if batch.is_snapshot else HARMLESS_SHARE
    distinct = np.sort(np.unique(batch.hashes[sample.places], return_index=True)[1])
    hashes = model._hash_under_each_label(sample.take(distinct).X)
    fit = model._fingerprint.whole.under_any_of(hashes.shape[1]).after_drift(drift)
    if fit.is_in(hashes, harmless, FALSE_REFUSAL):
        raise SeenRowsError(
            "Many of these rows are those that the model was fitted or chosen on, so they would "
            "flatter it. Give rows that it has not seen." + f" {_IF_PANEL}" * (not batch.is_grouped)
        )


def refuse_whole_fit(model: Any, marks: Marks) -> None:
    """With its labels, the fit's table shows even in the coarsest data."""
    if model._fingerprint.is_of(model._hash_rows(marks.X, marks.truth)):
        raise SeenRowsError(
            "These are the rows that the model was fitted on. Give rows that it has not seen."
        )


def _had_labels(state: State, number: int, rows: Hashes) -> bool:
    """Whether some of these rows of an earlier batch may have counted with it."""
    given = (each for each in state.batches if number in (each["number"], each["repeats"]))
    return any(each["labelled"] for each in given) and bool(state.labelled.rows.of(rows).any())


def _with_labels(batch: Batch) -> Hashes:
    is_labelled = batch.codes != UNLABELLED
    return mix(batch.hashes[is_labelled] + batch.codes[is_labelled].astype(np.uint64))


def _named(state: State, number: int) -> str:
    name = state.batches[number - 1]["name"]
    return f"batch {number}" + (f" ({name})" if name else "")
