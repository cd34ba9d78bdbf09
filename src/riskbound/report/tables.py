"""Tables with a column of marks, and tables too long for their section."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.ticker import MaxNLocator

from riskbound.inference.layout import Axis, Grid, Mark, Row
from riskbound.plot.canvas import ratio_ticks
from riskbound.runtime.arrays import Floats

MOST_IN_SECTION = 30
MOST_IN_APPENDIX = 2_000  # Some forty sheets.
_WIDEST_RATIO = 1e4  # Beyond this an arrow says as much as a longer line.


def forest(log_ratios: Floats, log_ends: Floats | None = None) -> tuple[Axis, list[Mark]]:
    """Ratios on a logarithmic scale, with their intervals if they have any."""
    values = np.r_[0.0, log_ratios, np.ravel([] if log_ends is None else log_ends)]
    limit = math.log(_WIDEST_RATIO)
    shown = values[np.isfinite(values)].clip(-limit, limit)
    # An endless interval needs room to be seen, even if all else is on the other side of 1.
    room = 0.2 * max(np.ptp(shown), 0.5)
    low = shown.min() - room * (0.25 + np.any(values == -np.inf))
    high = shown.max() + room * (0.25 + np.any(values == np.inf))

    def place(value: float) -> float:
        return float(np.clip(100 * (value - low) / (high - low), -1, 101))

    ticks = [(place(math.log(tick)), f"{tick:,g}") for tick in ratio_ticks(low, high)]
    ends = np.full((len(log_ratios), 2), np.nan) if log_ends is None else log_ends
    marks = [
        Mark(
            "dot",
            None if np.isnan(value) else place(value),
            None if np.isnan(pair).any() else (place(pair[0]), place(pair[1])),
        )
        for value, pair in zip(log_ratios, ends, strict=True)
    ]
    return Axis(place(0.0), ticks), marks


def bars(values: Floats, spreads: Floats) -> tuple[Axis, list[Mark]]:
    low, high = min(0.0, (values - spreads).min()), max(0.0, (values + spreads).max())
    high = high if high > low else 1.0

    def place(value: float) -> float:
        return float(100 * ((value - low) / (high - low)))

    steps = np.round(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high), 12) + 0.0
    ticks = [(place(tick), f"{tick:g}") for tick in steps if low <= tick <= high]
    marks = [
        Mark("bar", place(value), (place(value - spread), place(value + spread)))
        for value, spread in zip(values, spreads, strict=True)
    ]
    return Axis(place(0.0), ticks), marks


def abridged(table: Grid, part: Sequence[Row | str], which: str) -> tuple[Grid, list[Grid]]:
    """`table` with only the rows of `part`, and what the appendix should then hold."""
    shown, total = (sum(isinstance(row, Row) for row in rows) for rows in (part, table.rows))
    if shown == total:
        return table, []
    kept = table.rows[:MOST_IN_APPENDIX]
    rest = "all" if len(kept) == len(table.rows) else f"the first {len(kept):,}"
    note = f"These are the {which} {shown:,} of {total:,}; the appendix has {rest}. {table.note}"
    return replace(table, rows=part, note=note), [replace(table, rows=kept, note="")]
