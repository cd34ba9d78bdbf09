"""The rates that are watched, and what a batch's labelled rows add to the evidence against each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from riskbound.certification.certificate import Certificate
from riskbound.certification.evidence.limits import Limit, Losses, limits_of
from riskbound.monitoring.e_process import Observed
from riskbound.runtime.arrays import Bools, Ints


class Watch(NamedTuple):
    limit: Limit
    groups: str | None  # "new" or "known", for a model that remembers those of its fit.

    @property
    def key(self) -> str:
        return self.limit.name if self.groups is None else f"{self.limit.name}/{self.groups}"

    @property
    def title(self) -> str:
        return self.limit.title + (f" in {self.groups} groups" if self.groups else "")


def watches_of(certificate: Certificate | None, knows_groups: bool) -> list[Watch]:
    """A model does better on groups that it knows, which would hide how it does on the others."""
    limits = [] if certificate is None else limits_of(certificate)
    kinds = ["new", "known"] if knows_groups else [None]
    return [Watch(limit, groups) for groups in kinds for limit in limits]


def observe(
    watches: Sequence[Watch],
    losses: Losses,
    tests: Sequence[Ints],
    is_new: Bools,
    last_counted: Sequence[Ints],  # Of every row, for each test.
    is_series: bool,
) -> Iterator[tuple[Watch, list[Observed]]]:
    """Each watch that the rows say anything about, with what it observes in each of the `tests`."""
    for groups in dict.fromkeys(watch.groups for watch in watches):
        own = [rows[is_new[rows] != (groups == "known")] for rows in tests]
        found = [
            _observed(losses, rows, last[rows], is_series)
            for rows, last in zip(own, last_counted, strict=True)
        ]
        for watch in (watch for watch in watches if watch.groups == groups):
            observed = [each[watch.limit.name] for each in found]
            if any(len(each.losses) for each in observed):
                yield watch, observed


def _observed(losses: Losses, rows: Ints, last: Ints, is_series: bool) -> dict[str, Observed]:
    """A loss may be of several rows, so those are together that were last counted together."""
    visits = np.unique(last) if len(last) else np.zeros(1, np.int64)
    parts = [losses.of(rows[last == visit]) for visit in visits]
    length = losses.run_length(rows) if is_series else 1.0
    return {
        name: Observed(
            np.concatenate([part[name] for part in parts]),
            np.repeat(visits, [len(part[name]) for part in parts]),
            length,
        )
        for name in parts[0]
    }
