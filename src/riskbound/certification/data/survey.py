"""What ties rows in partitions together, from one pass and two bounded samples."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskbound.certification.data.content import Content, cell_values, fitted_to, plain_columns
from riskbound.certification.data.copies import find_originals
from riskbound.certification.data.dependence import OVERRIDE, given_times
from riskbound.certification.data.fingerprint import row_sums
from riskbound.certification.data.groups import find_groups
from riskbound.design.partitioned import classes_of
from riskbound.design.parts import Parts
from riskbound.design.pieces import stack, take
from riskbound.runtime.errors import InputError
from riskbound.tables.checks.chronology import Times, find_times
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.io.frames import has_names
from riskbound.tables.schema_sample import sample_size

_MOST_SAMPLED = 20_000


class Survey(NamedTuple):
    checksum: int  # Of all the rows, in any order and partitioning.
    times: Times | None  # Of a sample.


def survey_parts(rows: Parts, encoder: TableEncoder | None, time: Any, independent: bool) -> Survey:
    """Groups and copies are refused, since their rows may lie in any of the partitions."""
    if not (time is None or isinstance(time, str)):
        raise InputError("With rows in partitions, give time as the name of a column.")
    size = min(_MOST_SAMPLED, sample_size(rows.head()[0].shape[1]))
    X, labels, _ = sample = rows.sample(size)
    table = plain_columns(X) if has_names(X) else None
    encoder = fitted_to(X, encoder)
    content, date_order = Content.of(X, encoder), encoder and encoder.date_order
    least = partial(_least_hashes, size)
    checksum, hashes, values, y = rows.map(partial(_hashed, encoder, least)).fold(least)
    times = None if time is None else given_times(time, table, X.shape[0], date_order)
    if independent:
        return Survey(checksum, times)
    if times is None and table is not None:
        times = find_times(table, date_order, content.values, classes_of(labels)[1])
    # In a sample of a long table few rows meet another of their group, but neighbours often do.
    first = rows.first(lambda each: take(each, np.arange(min(size, len(each[1])))))
    for some, labels, _ in sample, first:
        table = plain_columns(some) if has_names(some) else None
        if groups := find_groups(
            some, table, Content.of(some, encoder), classes_of(labels)[1], encoder
        ):
            raise InputError(
                f"Column {groups.column!r} repeats, so the rows form groups, and a bound for "
                f"groups needs them in memory. Give a single file, or one row of each. {OVERRIDE}"
            )
    scale = rows.lengths.sum() / len(hashes)
    if find_originals(values, hashes, classes_of(y)[1], scale) is not None:
        raise InputError(
            "Rows repeat more than chance explains, as when they are copied or oversampled, and a "
            "bound that allows for that needs the rows in memory. Give a single file, or remove "
            f"the copies. {OVERRIDE}"
        )
    return Survey(checksum, times)


def _hashed(encoder: TableEncoder | None, least: Any, rows: tuple[Any, ...]) -> tuple[Any, ...]:
    X, y, _ = rows
    values = cell_values(X, encoder)
    hashes = row_sums(values, np.arange(values.shape[1]))
    return least((int(hashes.sum()), hashes, values, y))


def _least_hashes(size: int, *summaries: tuple[Any, ...]) -> tuple[Any, ...]:
    """The rows with the least hashes are a random sample in which each has all its copies."""
    checksums, *rows = zip(*summaries, strict=True)
    joined = tuple(stack(list(each)) for each in rows)
    return sum(checksums) % 2**64, *take(joined, np.argsort(joined[0], kind="stable")[:size])
