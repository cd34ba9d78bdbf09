"""What a monitor remembers of earlier batches, in bounded space: hashes of rows and of groups."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import gammaln

from riskbound.certification.data.fingerprint import Hashes, Part
from riskbound.runtime.arrays import Bools, Ints

MOST_ROWS, MOST_GROUPS = 2**16, 2**18
_TOP = 2**64 - 1
_RARE = 4  # A row that is commoner than this says more about the source than about the batch.
HARMLESS_SHARE, FALSE_REFUSAL = 0.25, 1e-5
_FINE = 0.05  # Where fewer rows than this repeat by chance, a familiar row is taken for a copy.
# An earlier batch is recognised only if chance is less likely than this to have made it again.
_SAME_BY_CHANCE, _PART_BY_CHANCE = 1e-2, 1e-5


def _no_hashes() -> Hashes:
    return np.empty(0, np.uint64)


def _no_counts() -> Ints:
    return np.empty(0, np.int64)


@dataclass
class RowCounts:
    """How often each row has come. The least hashes are a random sample of the distinct rows."""

    hashes: Hashes = field(default_factory=_no_hashes)
    counts: Ints = field(default_factory=_no_counts)
    ceiling: int = _TOP  # Every row whose hash is no greater is here.

    def add(self, rows: Hashes) -> None:
        new, times = np.unique(rows[self.covers(rows)], return_counts=True)
        hashes, places = np.unique(np.r_[self.hashes, new], return_inverse=True)
        counts = np.bincount(places, np.r_[self.counts, times]).astype(np.int64)
        self.hashes, self.counts = hashes[:MOST_ROWS], counts[:MOST_ROWS]
        if len(hashes) > MOST_ROWS:
            self.ceiling = int(self.hashes[-1])

    def covers(self, rows: Hashes) -> Bools:
        return rows <= np.uint64(self.ceiling)

    def of(self, rows: Hashes) -> Ints:
        return _look_up(self.hashes, self.counts, rows)

    @property
    def repeated_share(self) -> float:
        """The chance that a new row is familiar, by Good and Turing's estimate, rounded up."""
        return 1 - np.count_nonzero(self.counts == 1) / (self.counts.sum() + 1)

    def copies_among(self, rows: Hashes, has_copies: bool) -> Bools:
        """Which rows may be copies of earlier ones."""
        is_suspect = has_copies or self.repeated_share < _FINE or self.overlaps(rows)
        return (self.of(rows) > 0) & is_suspect

    def overlaps(self, rows: Hashes, drift: float = 1.0) -> bool:
        """Whether many rows are familiar, beyond the rate at which the earlier ones repeat.

        Only rare rows are compared, since a drift towards common ones hardly affects those.
        """
        distinct, times = np.unique(rows[self.covers(rows)], return_counts=True)
        is_rare = (times <= _RARE) & (self.of(distinct) <= _RARE)
        n_rare = int(self.counts[self.counts <= _RARE + 1].sum())  # Each row with itself left out.
        if not (n_rare and is_rare.any()):
            return False
        repeated = n_rare - int(np.sum(self.counts == 1))  # They come in pairs, so count for half.
        earlier = Part(self.hashes, 1.0, repeated // 2, (n_rare + 1) // 2).after_drift(drift)
        return earlier.is_in(
            distinct[is_rare].repeat(times[is_rare]), HARMLESS_SHARE, FALSE_REFUSAL
        )

    def lacks(self, rows: Hashes) -> Bools | None:
        """Which rows are left once those here are taken out. None if some of those are absent."""
        order = np.argsort(rows, kind="stable")
        ordered, is_left = rows[order], np.empty(len(rows), bool)
        earlier_copies = np.arange(len(rows)) - np.searchsorted(ordered, ordered)
        is_left[order] = earlier_copies >= self.of(ordered)
        return is_left & self.covers(rows) if np.sum(~is_left) == self.counts.sum() else None

    def grew_into(self, rows: Hashes) -> bool:
        return (is_left := self.lacks(rows)) is not None and bool(is_left.any())


@dataclass
class Checksums:
    """The length of each batch, and the sum of its rows' hashes, which ignores their order."""

    batches: Ints = field(default_factory=_no_counts)
    lengths: Ints = field(default_factory=_no_counts)
    sums: Hashes = field(default_factory=_no_hashes)

    def add(self, batch: int, rows: Hashes) -> None:
        self.batches, self.lengths = np.r_[self.batches, batch], np.r_[self.lengths, len(rows)]
        self.sums = np.append(self.sums, rows.sum())

    def same_as(self, rows: Hashes, repeated_share: float) -> int | None:
        """The latest batch that had just these rows, unless they could all be chance repeats."""
        found = self.batches[(self.lengths == len(rows)) & (self.sums == rows.sum())]
        is_sure = len(found) and _log_chance(rows, repeated_share) < math.log(_SAME_BY_CHANCE)
        return int(found[-1]) if is_sure else None

    def part_of(self, rows: Hashes) -> int | None:
        """A batch with which these rows begin or end. That shows even in the coarsest data."""
        running, lengths = np.append(np.uint64(0), rows.cumsum()), self.lengths.clip(max=len(rows))
        heads, tails = running[lengths], running[-1] - running[len(rows) - lengths]
        for at in np.flatnonzero((heads == self.sums) | (tails == self.sums))[::-1]:
            part = rows[: lengths[at]] if heads[at] == self.sums[at] else rows[-lengths[at] :]
            if _log_chance(part, 1.0) < math.log(_PART_BY_CHANCE):
                return int(self.batches[at])
        return None


def _log_chance(rows: Hashes, repeated_share: float) -> float:
    """That new rows are just these. No source makes that likelier than their own frequencies do."""
    counts, n = np.unique(rows, return_counts=True)[1], len(rows)
    multinomial = gammaln(n + 1) - gammaln(counts + 1).sum() + counts @ np.log(counts / n)
    return min(multinomial, len(counts) * math.log(repeated_share))


@dataclass
class GroupVisits:
    """The latest batch in which each group was counted."""

    hashes: Hashes = field(default_factory=_no_hashes)
    batches: Ints = field(default_factory=_no_counts)
    forgotten: int = 0  # A group that is not here may have come as late as this.

    def of(self, groups: Hashes) -> Ints:
        return np.maximum(_look_up(self.hashes, self.batches, groups), self.forgotten)

    def add(self, batch: int, groups: Hashes) -> None:
        hashes, first = np.unique(np.r_[groups, self.hashes], return_index=True)
        batches = np.r_[np.full(len(groups), batch), self.batches][first]
        if len(hashes) > MOST_GROUPS:
            self.forgotten = int(np.sort(batches)[-MOST_GROUPS - 1])
        is_kept = batches > self.forgotten
        self.hashes, self.batches = hashes[is_kept], batches[is_kept]

    def __bool__(self) -> bool:
        return bool(len(self.hashes) or self.forgotten)


def _look_up(keys: Hashes, values: Ints, wanted: Hashes) -> Ints:
    """0 for a key that is absent."""
    if not len(keys):
        return np.zeros(len(wanted), np.int64)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0)
