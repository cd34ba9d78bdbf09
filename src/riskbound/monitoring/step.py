"""Add one batch to a state. All that can refuse the batch comes before the first change."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskbound.certification.data.dependence import OVERRIDE, Dependence
from riskbound.certification.data.fingerprint import (
    DependentRowsError,
    Hashes,
    remembers_rows,
)
from riskbound.certification.data.groups import Groups
from riskbound.certification.evidence.marks import Marks
from riskbound.certification.explaining.stability import Reference
from riskbound.certification.wrappers.formula import LogitClassifier
from riskbound.design.pieces import draw_positions
from riskbound.monitoring.batch import UNLABELLED, Batch, Sample
from riskbound.monitoring.e_process import EProcess, Observed
from riskbound.monitoring.memory import HARMLESS_SHARE
from riskbound.monitoring.repeats import Novelty, refuse_rows_of_fit, refuse_whole_fit
from riskbound.monitoring.state import DETAILED_BATCHES, State
from riskbound.monitoring.watched import Watched
from riskbound.monitoring.watches import Watch, observe
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.notices import notify
from riskbound.tables.drift import unwatched

_MOST_COMPARED = 50_000  # Rows, for the stability index.
_FEWEST_IN_REFERENCE = 200
_DRIFT = 10.0  # By how much a change in the source may raise the odds that a row is familiar.


class _Counted(NamedTuple):
    rows: int = 0
    errors: int = 0
    observed: tuple[tuple[Watch, list[Observed]], ...] = ()
    groups: Hashes | None = None


def add_batch(
    state: State, watched: Watched, batch: Batch, about: dict[str, Any], independent: bool
) -> None:
    sample, n_labelled = batch.sample, int(np.count_nonzero(batch.codes != UNLABELLED))
    with unwatched():  # The stability of each column says what is odd about the rows.
        reference, stability = _stability(state, watched, sample)
        drift = 1.0 if _is_steady(stability["columns"]) else _DRIFT
        novelty = Novelty.of(batch, state, watched.repeated_share, drift)
        if remembers_rows(watched.model):
            refuse_rows_of_fit(watched.model, batch, drift)
        counted = _count(state, watched, novelty, independent)
    _warn_of(batch, n_labelled)

    number, state.reference = len(state.batches) + 1, reference
    novelty.remember(state, number)
    if counted.groups is not None:
        state.groups.add(number, counted.groups)
    for watch, tests in counted.observed:
        process = state.processes.setdefault(watch.key, EProcess())
        process.add(watch.limit.loss, number, tests, bool(state.groups))
        losses = max((each.losses for each in tests), key=len)
        entry = [number, len(losses), float(losses.mean()), process.log_evidence]
        state.histories.setdefault(watch.key, []).append(entry)
    sizes = {"rows": len(batch.codes), "labelled": n_labelled, "scored": counted.rows}
    outcome = {"errors": counted.errors, "repeats": novelty.repeats}
    state.batches.append({"number": number} | about | sizes | outcome | stability)
    if number > DETAILED_BATCHES:
        old = state.batches[-DETAILED_BATCHES - 1]
        state.batches[-DETAILED_BATCHES - 1] = old | {"columns": old["columns"][:1]}


def _count(state: State, watched: Watched, novelty: Novelty, independent: bool) -> _Counted:
    """Of the rows whose labels are new."""
    sample = novelty.batch.sample
    sample = _scorable(watched, sample.take(np.flatnonzero(novelty.is_fresh[sample.places])))
    if not len(sample.y):
        return _Counted()
    marks = watched.mark(sample.X, sample.y)
    if remembers_rows(watched.model):
        refuse_whole_fit(watched.model, marks)
    found = _Counted(len(marks.wrong), int(marks.wrong.sum()))
    if watched.certificate is None:
        return found
    dependence = _dependence(watched, marks, sample.groups, independent)
    tests = dependence.tests(np.ones(found.rows, bool))
    never, names = np.zeros(found.rows, int), None
    last = [never] * len(tests)
    if (groups := dependence.groups) is not None:
        names = watched.keyed(groups.hashes())
        last = [state.groups.of(names)[groups.codes]] * len(tests)
    elif not dependence.is_declared:
        has_copies = len(tests) > 1 or "copies" in watched.details
        is_copy = state.labelled.rows.copies_among(novelty.batch.hashes[sample.places], has_copies)
        if is_copy.any():  # The first test takes repeats for copies, and the last for chance.
            tests, last = (tests[0], tests[-1]), [_last_counted(state, is_copy), never]
    is_series = dependence.is_series or ("period" in watched.details and not dependence.is_declared)
    is_new, losses = marks.are_new(dependence), watched.losses(marks)
    observed = observe(watched.watches, losses, tests, is_new, last, is_series)
    return found._replace(observed=tuple(observed), groups=names)


def _scorable(watched: Watched, sample: Sample) -> Sample:
    may_lack = isinstance(watched.model, LogitClassifier) and len(sample.y)
    return sample.take(watched.model.scorable(sample.X)) if may_lack else sample


def _dependence(watched: Watched, marks: Marks, groups: Any, independent: bool) -> Dependence:
    dependence = marks.dependence(groups, independent)
    is_overruled = independent and getattr(marks.fitted, "_group_column", None)  # If only found.
    if (found := dependence.groups) is not None:
        if found.column and not watched.needs_groups:
            notify(f"{found.finding()} One random row of each is counted. {OVERRIDE}")
    elif not independent and (cells := watched.group_cells(marks.X)) is not None:
        dependence = replace(dependence, groups=Groups.in_column(cells, is_identifier=True))
    elif watched.needs_groups and not is_overruled:
        raise DependentRowsError(
            "The certificate is for groups of rows, and without theirs these rows could raise a "
            "false alarm. Give the groups too, with --group or groups=."
        )
    dependence.refuse_altered()
    return dependence


def _last_counted(state: State, is_copy: Bools) -> Ints:
    """A few copies of earlier rows count in no product, so that the products can still be summed.

    Many count in the one that starts now. Coarse rows would otherwise soon all be left out.
    """
    previous = len(state.batches)
    return is_copy * (previous if is_copy.mean() > HARMLESS_SHARE else previous + 1)


def _stability(
    state: State, watched: Watched, sample: Sample
) -> tuple[Reference | None, dict[str, Any]]:
    """The reference that the state is to keep, and the batch's figures."""
    X = watched.inputs(sample.take(draw_positions(len(sample.y), _MOST_COMPARED)).X)
    if (reference := watched.reference or state.reference) is None:
        is_enough = len(sample.y) >= _FEWEST_IN_REFERENCE
        first = Reference.of(watched.predictor, X, X) if is_enough else None
        return first, {"score": None, "columns": []}
    score, columns = reference.compare(watched.predictor, X)
    return state.reference, {"score": score, "columns": columns}


def _is_steady(columns: list[dict[str, Any]]) -> bool:
    return bool(columns) and all(each["psi"] <= each["chance"] for each in columns)


def _warn_of(batch: Batch, n_labelled: int) -> None:
    n_rows, n_sampled = len(batch.codes), len(batch.sample.y)
    if 0 < n_labelled < n_rows:
        notify(
            f"Only {n_labelled:,} of the {n_rows:,} rows have a label. The alarm is valid only if "
            "having one does not depend on the outcome, as it does when bad outcomes come sooner."
        )
    if n_sampled < n_rows:
        notify(f"Of the {n_rows:,} rows, a random {n_sampled:,} were used.")
