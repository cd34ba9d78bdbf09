"""How often the check of units refuses a real segment, and how often it catches a changed column.

RISKBOUND_DATA=FOLDER python -m benchmarks.units
"""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from riskbound import read_table
from riskbound.tables.encoding.numeric import learn_numbers
from riskbound.tables.encoding.units import TrainingRange

FACTORS = (1000, 100, 12, 2.2, 1 / 2.2, 0.1, 0.01, 0.001)
MOST_SEGMENTS = 150  # For each table and size of training.


def is_refused(seen: TrainingRange, x: np.ndarray) -> bool:
    x = x[~np.isnan(x)]
    return seen.change(x[x != 0], len(x)) is not None


def segments(table: pl.DataFrame, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Small random batches, the rows of each level, and both ends of each column of numbers."""
    for size in (1, 2, 3, 5, 10, 20, 50) * 3:
        yield rng.permutation(len(table))[:size]
    for column in table:
        if column.n_unique() <= 30:
            levels = column.drop_nulls().unique().sort()
            yield from ((column == level).arg_true().to_numpy() for level in levels)
        elif column.dtype.is_numeric():
            order = column.arg_sort(nulls_last=True)[: column.count()].to_numpy()
            for size in (max(1, int(share * len(order))) for share in (0.01, 0.05, 0.25)):
                yield from (order[:size], order[-size:])


def trials(
    old: pl.DataFrame, new: pl.DataFrame, rng: np.random.Generator
) -> Iterator[tuple[str, bool]]:
    numbers = [(column, {}) for column in old if column.dtype.is_numeric()]
    learnt = learn_numbers(numbers) if numbers else {}
    seen = {name: learnt[name].seen for name in old.columns if name in learnt}
    values = {name: new[name].cast(pl.Float64).to_numpy() for name in seen}
    batches = list(segments(new, rng)) if seen else []
    for at in rng.permutation(len(batches))[:MOST_SEGMENTS]:
        yield "segments", any(is_refused(seen[name], values[name][batches[at]]) for name in seen)
    for name in seen:
        x = values[name][:500]
        if old[name].n_unique() >= 10 and np.count_nonzero(np.nan_to_num(x)) >= 30:
            yield from ((f"times {f:.3g}", is_refused(seen[name], f * x)) for f in FACTORS)


def main() -> None:
    warnings.simplefilter("ignore")
    rng, counts = np.random.default_rng(2), Counter[tuple[str, bool]]()
    for path in sorted(Path(os.environ["RISKBOUND_DATA"], "tables").iterdir()):
        table = read_table(path)
        table = table[rng.permutation(len(table))]
        for size in sorted({min(len(table) // 2, 300), len(table) // 2}):
            counts.update(trials(table[:size], table[size:][:20_000], rng))
    for kind in dict.fromkeys(kind for kind, _ in counts):
        refused = counts[kind, True]
        print(f"{kind}: {refused:,} of {refused + counts[kind, False]:,} refused")


if __name__ == "__main__":
    main()
