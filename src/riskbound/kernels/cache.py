"""A bounded store of kernel rows, for data so wide that reading beats computing again."""

from typing import Self, TypeGuard

import numpy as np

from riskbound.kernels.block import add_rows, gather_rows
from riskbound.kernels.gram import Gram, KernelGram
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit
from riskbound.runtime.simd import MAX_LANES, aligned, element
from riskbound.runtime.threads import parallel_map, spans

WORTH_CACHING = 100.0  # Multiply-adds for each value.
MIN_SLOTS = 32
GATHERED_ROWS = 128  # In one task.
STAGING_VALUES = 2**17  # New values are turned into rows while still in the processor's cache.


def is_worth_caching(gram: Gram, megabytes: float) -> TypeGuard[KernelGram]:
    if not isinstance(gram, KernelGram) or gram.cost < WORTH_CACHING:
        return False
    return _capacity(gram, megabytes) >= MIN_SLOTS * len(gram.rows)


def with_cache(gram: Gram, megabytes: float) -> Gram:
    """The same matrix, remembering rows if that pays."""
    if is_worth_caching(gram, megabytes):
        return CachedGram(gram, _capacity(gram, megabytes))
    return gram


def _capacity(gram: KernelGram, megabytes: float) -> int:
    return int(min(megabytes * 2**20 / gram.points.dtype.itemsize, len(gram.rows) ** 2))


class CachedGram(Gram):
    """Keeps the rows that `product` used last. Memory is touched only as it fills."""

    def __init__(self, gram: KernelGram, capacity: int) -> None:
        self._memory = np.empty(capacity, gram.points.dtype)
        self.is_precise, self.cost, self.worth_shrinking = gram.is_precise, gram.cost, False
        self._clock = 0
        self._lay_out(gram)

    def _lay_out(self, gram: KernelGram) -> None:
        self._gram, self.rows = gram, gram.rows
        n_rows = len(self.rows)
        n_slots = min(n_rows, len(self._memory) // n_rows)
        self._table = self._memory[: n_slots * n_rows].reshape(n_slots, n_rows)
        self._slot_of, self._owner = np.full(n_rows, -1), np.full(n_slots, -1)
        self._last_use = np.zeros(n_slots, np.int64)
        # While all rows fit, a short row saves nothing: reconstructing the gradient needs its end.
        self.worth_shrinking &= n_slots < n_rows

    def between(self, rows: Ints, columns: Ints) -> Floats:
        return self._gram.between(rows, columns)

    def block(self, chosen: Ints) -> Floats:
        slots = self._slot_of[chosen]
        missing = np.flatnonzero(slots < 0)
        corner = self._gram.block(chosen[missing])
        order = np.argsort(chosen)
        width = len(chosen) + -len(chosen) % MAX_LANES
        block = aligned(corner, len(chosen) * width).reshape(len(chosen), width)
        parallel_map(
            lambda part: gather_rows(self._table, slots[part], chosen, order, block[part]),
            spans(len(chosen), GATHERED_ROWS),
        )
        _complete(slots, missing, corner, block)
        return block

    def product(self, sources: Ints, weights: Floats, targets: Ints | None = None) -> Floats:
        if targets is not None:
            return self._gram.product(sources, weights, targets)
        sums = np.zeros(len(self.rows))
        for part in spans(len(sources), len(self._table)):
            self._add(sources[part], weights[part], sums)
        return sums

    def _add(self, sources: Ints, weights: Floats, sums: Floats) -> None:
        self._clock += 1
        slots = self._slot_of[sources]
        self._last_use[slots[slots >= 0]] = self._clock
        missing = sources[slots < 0]
        new_slots = self._allot(missing) if len(missing) else missing
        slots = self._slot_of[sources]
        points = self._gram.points
        panels = points.pack(self.rows[missing])

        def run(task: slice) -> None:
            step = max(48, STAGING_VALUES // max(1, len(missing)))
            for start in range(task.start, task.stop, step) if len(missing) else ():
                values = points.values(self.rows[start : min(start + step, task.stop)], panels)
                _store_columns(values, self._table, new_slots, start)
            add_rows(self._table, slots, weights, task.start, sums[task])

        reading = len(sources) * 4 / self.cost
        parallel_map(run, points.tasks(len(self.rows), len(missing) + reading))

    def _allot(self, rows: Ints) -> Ints:
        slots = np.argsort(self._last_use, kind="stable")[: len(rows)]
        evicted = self._owner[slots]
        self.worth_shrinking |= bool(np.any(evicted >= 0))
        self._slot_of[evicted[evicted >= 0]] = -1
        self._slot_of[rows], self._owner[slots], self._last_use[slots] = slots, rows, self._clock
        return slots

    def take(self, chosen: Ints) -> Self:
        """Narrow this matrix, in place, to rows given in rising order. Their values are kept."""
        slots = self._slot_of[chosen]
        kept = np.flatnonzero(slots >= 0)
        kept = kept[np.argsort(slots[kept])]
        last_use = self._last_use[slots[kept]]
        _compact(self._memory, len(self.rows), slots[kept], chosen)
        self._lay_out(self._gram.take(chosen))
        self._slot_of[kept] = np.arange(len(kept))
        self._owner[: len(kept)], self._last_use[: len(kept)] = kept, last_use
        return self

    def magnitude(self) -> float:
        return self._gram.magnitude()


@jit
def _complete(slots: Ints, missing: Ints, corner: Floats, block: Floats) -> None:
    """Fill in the rows that are not cached, by symmetry or from the `corner` between them."""
    for first in range(0, len(slots), 16):  # A cache line of each row at a time.
        for i in missing:
            for j in range(first, min(first + 16, len(slots))):
                if slots[j] >= 0:
                    block[i, j] = block[j, i]
    for a in range(len(missing)):
        for b in range(len(missing)):
            block[missing[a], missing[b]] = corner[a, b]


@jit
def _store_columns(values: Floats, table: Floats, slots: Ints, start: int) -> None:
    for j in range(len(slots)):
        row = table[slots[j], start : start + len(values)]
        for i in range(len(values)):
            row[i] = element(values, i * values.shape[1] + j)


@jit
def _compact(memory: Floats, old_length: int, slots: Ints, chosen: Ints) -> None:
    """Both `slots` and `chosen` rise, so no value is overwritten before it is read."""
    at = 0
    for slot in slots:
        for column in chosen:
            memory[at] = memory[slot * old_length + column]
            at += 1
