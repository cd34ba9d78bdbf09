"""How a column of categories is encoded."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import polars as pl

from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.notices import counted, notify
from riskbound.tables.columns.levels import count_spellings, levels_of, report_merged
from riskbound.tables.columns.reader import as_words
from riskbound.tables.drift import DriftCounts
from riskbound.tables.io.frames import as_text
from riskbound.tables.parsing.gaps import GAPS, MARKERS
from riskbound.tables.parsing.matching import (
    are_truth_values,
    loose_key,
    match_levels,
    truth_value,
)

# A level with fewer rows than this has an effect that is mostly noise. In a short list of levels
# each is still kept, since a reader expects to find them all.
FEWEST_ROWS = 5
_SHORT_LIST = 10
_NOTABLE_SHARE = 0.05  # Pooling fewer of the rows than this is routine.
_FEW_CELLS = 500  # Python goes through these sooner than Polars can be called.
# From all 32 bits, which old files hold, an account's number could be found by trying every one.
_CHECKSUM_MASK = 0xFFFF
_NO_LEVEL = "Scored as none of the known levels."


@dataclass(frozen=True)
class CategoryColumn:
    """One 0/1 indicator for each level, one for the pooled rare levels, and one for gaps.

    Indicators are not scaled: two rows that differ in a category are then as far apart as two
    rows typically are in a standardised number, however rare the levels.
    """

    name: str
    levels: tuple[str, ...]
    is_pooled: bool
    has_gaps: bool
    baseline: str | None = None  # "no" has no indicator, so that yes and no encode as 1 and 0 do.
    rare: tuple[int, ...] = ()  # Checksums of the pooled levels, which may be people's names.
    words: tuple[str, ...] = ()  # Markers, such as NA, that are levels here.
    declared: tuple[str, ...] = ()  # Further text that stands for a gap.

    @classmethod
    def learn(
        cls, column: pl.Series, max_levels: int, declared: tuple[str, ...] = ()
    ) -> Self | None:
        """From a typed column. None if it is the same in every row."""
        text = column if column.dtype == pl.String else as_words(as_text(column))
        spellings, counts = count_spellings(text), Counter[str]()
        levels = levels_of(spellings, is_declared=column.dtype != pl.String)
        for spelling, count in spellings.items():
            counts[levels[spelling]] += count
        if not are_truth_values(counts):
            report_merged(f"Column {column.name!r}", levels)
        has_gaps = text.has_nulls()
        if len(counts) + has_gaps < 2:
            return None
        if len(counts) == 2 and are_truth_values(counts):
            no, yes = sorted(counts, key=lambda level: truth_value(level) or 0)
            return cls(column.name, (yes,), False, has_gaps, baseline=no, declared=declared)
        kept = set(counts)
        common = {level for level, count in counts.most_common(max_levels) if count >= FEWEST_ROWS}
        if len(counts) > max_levels or len(counts) > max(_SHORT_LIST, len(common) + 1):
            kept = common
            # Pooling would leave nothing of a declared category. Mere text may be people's names.
            if not kept and not has_gaps and column.dtype != pl.String:
                kept = {level for level, _ in counts.most_common(max_levels)}
        rare = sorted({_checksum(level) for level in counts if level not in kept})
        if sum(counts[level] for level in counts.keys() - kept) > _NOTABLE_SHARE * counts.total():
            notify(
                f"Column {column.name!r} has {len(counts):,} levels. "
                + (f"The rarest {len(counts) - len(kept):,}" if kept else "All are rare, and so")
                + " count as one."
            )
        words = tuple(each for each in MARKERS if each in spellings)
        return cls(
            column.name,
            tuple(sorted(kept)),
            bool(rare),
            has_gaps,
            None,
            tuple(rare),
            words,
            declared,
        )

    @property
    def gaps(self) -> list[str]:
        return [text for text in [*GAPS, *self.declared] if text not in self.words]

    @property
    def features(self) -> list[str]:
        return [
            *(f"{self.name}={level}" for level in self.levels),
            *[f"{self.name} is rare"] * self.is_pooled,
            *[f"{self.name} is missing"] * self.has_gaps,
        ]

    @property
    def summary(self) -> str:
        notes = ["rare ones pooled"] * self.is_pooled + ["gaps"] * self.has_gaps
        if self.baseline is not None:
            return ", ".join(["true or false", *notes])
        return ", ".join(["category", counted(len(self.levels), "level"), *notes])

    def codes(self, column: pl.Series, drift: DriftCounts | None = None) -> Ints:
        """The feature that is 1 in each row, or −1 for none."""
        known = [*self.levels, *[self.baseline] * (self.baseline is not None)]
        spellings, rows = _distinct(column, self.gaps)
        gaps = np.array([each is None for each in spellings], bool)
        matches = np.full(len(spellings), -1)
        matches[~gaps] = match_levels(filter(None, spellings), known)
        others = (matches < 0) & ~gaps
        codes = np.where(matches < len(self.levels), matches, -1)
        if self.is_pooled:
            codes[others] = len(self.levels)
        if self.has_gaps:
            codes[gaps] = len(self.levels) + self.is_pooled
        if drift is not None:
            if self.is_pooled and not self.levels:
                others[:] = False  # The model asks only whether the cell is filled.
            elif self.is_pooled:
                checksums = [_checksum(level) for level in compress(spellings, others)]
                others[others] = ~np.isin(checksums, np.bitwise_and(self.rare, _CHECKSUM_MASK))
            nothing = _NO_LEVEL if self.baseline is None else f"Scored as {self.baseline!r}."
            outcome = "Scored as a rare level." if self.is_pooled else nothing
            report_unseen(drift, self.name, spellings, rows, others, outcome)
            drift.add_gaps(self.name, gaps[rows], self.has_gaps, nothing)
        return codes[rows]


def distinct_spellings(column: pl.Series, gaps: Collection[str] = GAPS) -> tuple[pl.Series, Ints]:
    """The distinct cells as trimmed text, with null for gaps, and each row's place among them."""
    spellings, rows = _distinct(column, gaps)
    return pl.Series(column.name, spellings, pl.String), rows


def _distinct(column: pl.Series, gaps: Collection[str]) -> tuple[list[Any], Ints]:
    text = column if column.dtype == pl.String else as_text(column)
    if len(text) <= _FEW_CELLS:
        places: dict[str, int] = {}
        rows = np.array([places.setdefault(x or "", len(places)) for x in text.to_list()], np.int64)
        trimmed = [each.strip() for each in places]
    else:
        distinct = (text := text.fill_null("")).unique(maintain_order=True)
        rows = text.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
        trimmed = distinct.str.strip_chars().to_list()
    gaps = set(gaps)
    return [None if each in gaps else each for each in trimmed], rows


def report_unseen(
    drift: DriftCounts,
    name: str,
    spellings: Iterable[Any],
    rows: Ints,
    unseen: Bools,
    outcome: str,
) -> None:
    if unseen.any():
        finding, examples = "has a level unseen in training", compress(spellings, unseen)
        drift.add(name, finding, outcome, unseen[rows], examples)


def _checksum(level: str) -> int:
    return zlib.crc32(str(loose_key(level)).encode()) & _CHECKSUM_MASK
