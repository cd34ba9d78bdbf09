"""What ties rows together: groups, time or copying. A split must keep tied rows on one side."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from riskbound.certification.certificate import (
    INDEPENDENT_GROUPS,
    INDEPENDENT_ROWS,
    ONE_PERIOD,
    Certificate,
)
from riskbound.certification.data.content import Content, plain_columns
from riskbound.certification.data.copies import find_originals, split_copies
from riskbound.certification.data.fingerprint import DependentRowsError
from riskbound.certification.data.groups import Groups, find_groups
from riskbound.certification.data.near_copies import made_from_others
from riskbound.certification.data.rows import count_held_out, first_of_each, require_both_sides
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, notify
from riskbound.tables.checks.chronology import Times, find_times, read_times
from riskbound.tables.checks.identifiers import without_row_names
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.io.frames import as_frame, has_names
from riskbound.tables.parsing.matching import find_column

_NOTABLE_REPEATS, _NOTABLE_COPIES = 0.1, 0.25
OVERRIDE = "If the rows are independent all the same, give --independent (independent=True)."


class Holdout(NamedTuple):
    training: Ints
    tests: tuple[Ints, ...]  # One of them is valid, so the largest of their bounds is.
    is_series: bool = False  # If so, each test is in order of time.

    @property
    def judged(self) -> Ints:
        return np.unique(np.concatenate(self.tests))


@dataclass(frozen=True)
class Dependence:
    order: Ints  # The rows, shuffled. Whatever is drawn at random is drawn along it.
    entropy: int
    groups: Groups | None = None
    times: Times | None = None
    originals: Ints | None = None  # For each row, a number that it shares with its copies.
    repeated_share: float = 0.0
    alteration: str | None = None  # How rows were made from others, if not by exact copying.
    is_declared: bool = False  # Nothing was looked for, since the rows are said to be independent.

    @classmethod
    def of(
        cls,
        X: Any,
        truth: Ints,
        encoder: TableEncoder | None,
        seed: int,
        groups: Groups | None = None,
        time: Any = None,
        independent: bool = False,
    ) -> Self:
        """Unless the rows are said to be `independent`, what was not given is looked for."""
        table = plain_columns(X) if has_names(X) else None
        features = table if encoder or table is None else without_row_names(table)
        content = Content.of(X if features is None else features, encoder)
        order, generator = content.shuffled(truth, seed)
        date_order = encoder and encoder.date_order
        times = None if time is None else given_times(time, table, len(truth), date_order)
        given = cls(order, int(generator.integers(2**63)), groups, times)
        if independent:
            return replace(given, is_declared=True)
        if groups is None:
            groups = find_groups(X, table, content, truth, encoder)
        if times is None and table is not None:
            times = find_times(table, date_order, content.values, truth)
        distinct = first_of_each(order, content.hashes)
        # Rows of one group, and neighbours in time, are alike for a known reason.
        unrelated = first_of_each(distinct, groups and groups.codes) if times is None else order[:0]
        return replace(
            given,
            groups=groups,
            times=times,
            originals=_originals(content, truth, order, groups),
            repeated_share=1 - len(distinct) / len(order),
            alteration=made_from_others(content.values, truth, unrelated),
        )

    @property
    def n_copies(self) -> int:
        return 0 if self.originals is None else len(self.order) - len(np.unique(self.originals))

    @property
    def without_copies(self) -> Ints:
        return first_of_each(self.order, self.originals)

    @property
    def subjects(self) -> Ints | None:
        """For each row, a number that it shares with its group, or else with its copies."""
        return self.originals if self.groups is None else self.groups.codes

    @property
    def is_series(self) -> bool:
        return self.times is not None

    def one_of_each_group(self) -> tuple[Ints, "Dependence"]:
        """Some rows, and what ties them still."""
        drawn = first_of_each(self.order, self.groups and self.groups.codes)
        rows = np.sort(drawn)
        copies = None if self.originals is None else np.unique(self.originals[rows], False, True)[1]
        return rows, Dependence(np.searchsorted(rows, drawn), self.entropy, originals=copies)

    def among(self, rows: Ints) -> "Dependence":
        """What ties these rows, which must be in rising order, when they are all that is left."""
        order = np.searchsorted(rows, self.order[np.isin(self.order, rows)])
        groups = self.groups and Groups.of(self.groups.codes[rows], len(rows))
        times = self.times and self.times._replace(values=self.times.values[rows])
        originals = None if self.originals is None else self.originals[rows]
        return Dependence(order, self.entropy + 1, groups, times, originals)

    def exchangeable(self, training: Ints) -> Bools:
        """Rows like the training part, to which the others are as new as new rows would be."""
        if self.originals is not None and self.n_copies >= len(self.order) / 2:
            return np.isin(self.originals, self.originals[training])
        if self.groups is not None:
            return np.isin(self.groups.codes, self.groups.codes[training])
        # The repeats may be due to chance after all, and the split has thinned them out.
        rows = training if self.originals is None else self.order[-len(training) :]
        return np.isin(np.arange(len(self.order)), rows)

    def tests(self, is_new: Bools) -> tuple[Ints, ...]:
        """The rows to count, when none is needed for training."""
        return tuple(map(self._in_order, self._counted(is_new)))

    def _in_order(self, rows: Ints) -> Ints:
        if self.times is None:
            return np.sort(rows)
        return rows[np.argsort(self.times.values[rows], kind="stable")]

    def _counted(self, is_eligible: Bools) -> list[Ints]:
        """One row of each group. If rows may be copies, both without the repeats and with them."""
        both = [self.without_copies, *[self.order] * (self.originals is not None)]
        codes = self.groups and self.groups.codes
        return [first_of_each(rows[is_eligible[rows]], codes) for rows in both]

    def split(self, holdout: float) -> Holdout:
        """It is not stratified, since that would not give binomial counts."""
        generator, order = np.random.default_rng(self.entropy), self.order
        if self.groups is not None or self.times is not None:
            sides = self._split_related(holdout, generator)
        elif self.originals is not None:
            # Numbered along the order, they are the same whichever way the file was sorted.
            _, first, codes = np.unique(self.originals[order], True, True)
            originals = np.argsort(np.argsort(first))[codes]
            sides = [order[rows] for rows in split_copies(originals, holdout, generator)]
        else:
            sides = np.split(order, [count_held_out(len(order), holdout)])[::-1]
        require_both_sides(len(order), holdout, *map(len, sides))
        return Holdout(np.sort(sides[0]), tuple(map(self._in_order, sides[1:])), self.is_series)

    def _split_related(self, holdout: float, generator: np.random.Generator) -> list[Ints]:
        """Train on early rows, and count late ones: one from each group that training lacks."""
        is_early = is_late = np.ones(len(self.order), bool)
        if self.times is not None:
            start = latest_start(self.times.values, holdout)
            is_early, is_late = self.times.values < start, self.times.values >= start
        if self.groups is not None:
            codes = self.groups.codes
            if self.times is None:
                self.groups.require_several()
            listed = codes[first_of_each(self.order, codes)]  # In an order that no renaming alters.
            is_divided = np.isin(listed, codes[is_early]) & np.isin(listed, codes[is_late])
            on_both_sides = generator.permutation(listed[is_divided])
            held = on_both_sides[: count_held_out(len(on_both_sides), holdout)]
            is_early = is_early & ~np.isin(codes, held)
            is_late = is_late & ~np.isin(codes, codes[is_early])
        distinct = self.without_copies
        return [distinct[is_early[distinct]], *self._counted(is_late)]

    def scoped(self, certificate: Certificate, counted_rows: Ints) -> Certificate:
        """The certificate, saying what it is a bound on and what it takes the repeats for."""
        first, *others = certificate.assumptions
        details = dict(certificate.details)
        if self.originals is not None:
            details["copies"] = self.n_copies
            others.append(
                f"{self._about_copies()}. The bound holds whether they are exact copies or "
                "independent draws."
            )
        elif self.groups is None and self.repeated_share > _NOTABLE_REPEATS:
            others.append(
                f"The {self.repeated_share:.0%} of the rows that repeat others do so by chance, "
                "as is likely with columns so coarse. Oversampling would void the bound."
            )
        assumptions = (first if self.groups is None else INDEPENDENT_GROUPS, *others)
        certificate = replace(certificate, assumptions=assumptions, details=details)
        if self.times is None:
            return certificate
        return in_period(certificate, self.times._replace(values=self.times.values[counted_rows]))

    def refuse_altered(self) -> None:
        if self.alteration is not None:
            raise DependentRowsError(
                f"Many rows are {self.alteration}, so they bound nothing. Give the original rows, "
                "and weigh a rare class with --cost or class_weight; or say with --group which "
                f"rows belong together. {OVERRIDE}"
            )

    def report_copies(self, treatment: str) -> None:
        """Most real tables have a few, which need no warning."""
        if self.originals is not None:
            notify(
                f"{self._about_copies()}, as when rows are copied or oversampled. {treatment} "
                + OVERRIDE,
                aloud=self.n_copies > _NOTABLE_COPIES * len(self.order),
            )

    def _about_copies(self) -> str:
        count = f"{self.n_copies:,} of the {len(self.order):,} rows"
        return f"{count} repeat others, which is more than chance explains"


def in_period(certificate: Certificate, times: Times) -> Certificate:
    """Independent rows of unlike error rates still bound their mean rate (Hoeffding, 1956)."""
    period = [times.spell(float(end(times.values))) for end in (np.nanmin, np.nanmax)]
    others = (each for each in certificate.assumptions if each != INDEPENDENT_ROWS[0])
    details, first = certificate.details | {"period": period}, ONE_PERIOD
    if "run_length" in details:
        first = (
            f"The errors come in runs, so {details['run_length']:.1f} rows count as one. That "
            "figure is an estimate, which makes the confidence approximate."
        )
    return replace(certificate, assumptions=(first, *others), details=details)


def report_times(times: Times) -> None:
    undated = np.count_nonzero(np.isnan(times.values))
    notify(
        f"The rows follow each other in time, by column {times.name!r}, so the latest are held "
        f"out{f', and {undated:,} without a time are left out' if undated else ''}. {OVERRIDE}"
    )


def latest_start(times: np.ndarray, holdout: float) -> float:
    """The time from which about that share of the rows is left. Equal times stay together."""
    distinct, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(distinct) < 2:
        raise InputError("Every row has the same time, so none is later than the others.")
    later = 1 - np.cumsum(counts[:-1]) / counts.sum()
    return distinct[1 + np.abs(later - holdout).argmin()]


def given_times(time: Any, table: pl.DataFrame | None, n_rows: int, date_order: Any) -> Times:
    if isinstance(time, str):
        if table is None:
            raise InputError(f"X has no named columns, so no {time!r}. Give a time for each row.")
        column = table[find_column(time, table.columns, "The table")]
    elif np.shape(time) != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but time has the shape {np.shape(time)}.")
    else:
        column = as_frame(np.asarray(time)[:, None]).to_series().alias("")
    times = read_times(column, date_order)
    if n_gaps := int(np.isnan(times.values).sum()):
        raise InputError(
            f"The time is missing in {counted(n_gaps, 'row')}. Give each row its time, or remove "
            "those rows."
        )
    return times


def _originals(content: Content, truth: Ints, order: Ints, groups: Groups | None) -> Ints | None:
    if groups is None:
        return find_originals(content.values, content.hashes, truth)
    # A group may repeat its own rows at will. Only copies in other groups tie the groups together.
    own = content.hashes + groups.codes.astype(np.uint64)
    rows = first_of_each(order, own)
    if (found := find_originals(content.values[rows], content.hashes[rows], truth[rows])) is None:
        return None
    ranks = np.argsort(own[rows])
    return found[ranks[np.searchsorted(own[rows], own, sorter=ranks)]]
