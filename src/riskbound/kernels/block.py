"""Rows of a kernel matrix that lie in a table, and their weighted sums."""

from typing import NamedTuple

import numpy as np

from riskbound.kernels.tiles import RowSource
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit
from riskbound.runtime.threads import parallel_map, spans

TASK_VALUES = 2**19
SHORTEST_RUN = 512  # Of a row. Memory is slow to read in shorter pieces.


class KernelBlock(NamedTuple):
    """A square part of K. With a `row_source`, rows are filled on demand, in the order of need."""

    table: Floats
    diagonal: Floats
    row_source: RowSource | None
    slots: Ints  # Where each row is in the table, or −1.

    @classmethod
    def of(cls, table: Floats) -> "KernelBlock":
        return cls(table, table.diagonal().astype(np.float64), None, np.arange(len(table)))

    def product(self, sources: Ints, weights: Floats) -> Floats:
        """K[:, sources] · weights, summed in float64. Those rows must have been filled."""
        slots, sums = self.slots[sources], np.zeros(len(self.slots))
        if len(slots) * len(sums) <= TASK_VALUES:
            add_rows(self.table, slots, weights, 0, sums)
        else:
            parallel_map(
                lambda task: add_rows(self.table, slots, weights, task.start, sums[task]),
                spans(len(sums), max(SHORTEST_RUN, TASK_VALUES // len(slots))),
            )
        return sums


@jit
def gather_rows(table: Floats, slots: Ints, chosen: Ints, order: Ints, block: Floats) -> None:
    """The `chosen` columns of some rows, padded with zeros. A slot of −1 is passed over.

    `order` sorts the columns, so that the processor can prefetch them.
    """
    columns, places = np.empty(len(order), np.uintp), np.empty(len(order), np.uintp)
    for j in range(len(order)):
        columns[j], places[j] = chosen[order[j]], order[j]
    for i in range(len(slots)):
        row, into = table[max(slots[i], 0)], block[i]
        for j in range(len(chosen) if slots[i] >= 0 else 0):
            into[places[j]] = row[columns[j]]
        for j in range(len(chosen), block.shape[1]):
            block[i, j] = 0.0


@jit
def add_rows(table: Floats, slots: Ints, weights: Floats, start: int, sums: Floats) -> None:
    """Four rows at a time, since storing the sums is what takes longest."""
    stop, last = start + len(sums), len(slots) - 1
    for j in range(0, len(slots), 4):
        a, b = table[slots[j], start:stop], table[slots[min(j + 1, last)], start:stop]
        c, d = (
            table[slots[min(j + 2, last)], start:stop],
            table[slots[min(j + 3, last)], start:stop],
        )
        s, t = weights[j], weights[min(j + 1, last)] * (j + 1 <= last)
        u, v = (
            weights[min(j + 2, last)] * (j + 2 <= last),
            weights[min(j + 3, last)] * (j + 3 <= last),
        )
        for i in range(len(sums)):
            sums[i] += s * a[i] + t * b[i] + u * c[i] + v * d[i]
