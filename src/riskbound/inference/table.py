"""Tables of results, which hold full precision and print as a journal would."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from riskbound.inference.layout import Grid, Page, Row, as_html, as_latex, as_markdown, as_text
from riskbound.runtime.json_text import to_json

LONGEST_SHOWN = 200  # Longer tables print only their ends. Exports are always whole.
END_ROWS = 10

Record = dict[str, Any]
Cell = Callable[[Record], str]


class ResultTable:
    """`table["p"]` is a column as an array. The table prints well in a terminal and a notebook."""

    def __init__(
        self,
        title: str,
        columns: Mapping[str, Any],
        shown: Mapping[str, Cell],
        notes: Sequence[str] = (),
        subheading: Cell | None = None,
    ) -> None:
        self._title, self._shown, self._notes, self._subheading = title, shown, notes, subheading
        self._columns = {name: np.array(values) for name, values in columns.items()}

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def __getitem__(self, column: str) -> np.ndarray:
        if not isinstance(column, str) or column not in self._columns:
            raise KeyError(f"No column {column!r}. The columns are {', '.join(self._columns)}.")
        return self._columns[column]

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __repr__(self) -> str:
        return as_text(self._page(whole=False))

    def _repr_html_(self) -> str:
        return as_html(self._page(whole=False))

    def to_frame(self, library: str = "polars") -> Any:
        """A data frame of "polars", "pandas" or "pyarrow"."""
        import narwhals

        return narwhals.from_dict(self._columns, backend=library).to_native()  # type: ignore[arg-type]

    def to_text(self) -> str:
        return as_text(self._page())

    def to_markdown(self) -> str:
        return as_markdown(self._page())

    def to_html(self) -> str:
        return as_html(self._page())

    def to_latex(self) -> str:
        return as_latex(self._page())

    def to_json(self) -> str:
        """A list with an object for each row. Infinities are "inf" and "-inf"; NaN is null."""
        return to_json(self._rows())

    def _rows(self, positions: slice = slice(None)) -> list[Record]:
        columns = (values[positions].tolist() for values in self._columns.values())
        return [dict(zip(self._columns, row, strict=True)) for row in zip(*columns, strict=True)]

    def _page(self, whole: bool = True) -> Page:
        return [self._grid(whole), self._notes]

    def _grid(self, whole: bool) -> Grid:
        if whole or len(self) <= LONGEST_SHOWN:
            return Grid(self._title, list(self._shown), self._lines(slice(None)))
        gap = f"{len(self) - 2 * END_ROWS:,} more rows"
        lines: list[Row | str] = [
            *self._lines(slice(END_ROWS)),
            gap,
            *self._lines(slice(-END_ROWS, None)),
        ]
        return Grid(self._title, list(self._shown), lines)

    def _lines(self, positions: slice) -> list[Row | str]:
        lines: list[Row | str] = []
        current = None
        for row in self._rows(positions):
            if self._subheading and self._subheading(row) != current:
                lines.append(current := self._subheading(row))
            lines.append(Row([cell(row) for cell in self._shown.values()]))
        return lines


def text(column: str) -> Cell:
    return lambda row: str(row[column])


def number(column: str, digits: int = 4) -> Cell:
    return lambda row: rounded(row[column], digits)


def decimals(column: str, places: int = 3) -> Cell:
    return lambda row: f"{row[column]:.{places}f}" if math.isfinite(row[column]) else "n/a"


def p_value(row: Record) -> str:
    return "<0.0001" if row["p"] < 1e-4 else rounded(row["p"], 2)


def with_interval(column: str, lower: str = "lower", upper: str = "upper") -> Cell:
    """`18.7 (1.84 to 2578)`: three digits, or as many more as it takes to show the width."""

    def cell(row: Record) -> str:
        value, low, high = row[column], row[lower], row[upper]
        if math.isnan(low) and math.isnan(high):
            return rounded(value, 3)
        digits = 3
        if 0 < high - low < abs(value):
            digits = min(8, max(3, _exponent(value) - _exponent(high - low) + 2))
        if column == "odds_ratio":  # "1.00" would hide on which side of 1 the interval ends.
            while digits < 5 and any(
                end != 1 and rounded(end, digits) == rounded(1, digits) for end in (low, high)
            ):
                digits += 1
        return f"{rounded(value, digits)} ({rounded(low, digits)} to {rounded(high, digits)})"

    return cell


def rounded(value: float, digits: int) -> str:
    """To significant digits, but with no whole number's digits replaced by zeros."""
    if not math.isfinite(value) or value == 0:
        return {math.inf: "∞", -math.inf: "-∞", 0: "0"}.get(value, "n/a")
    exponent = _exponent(float(f"{value:.{digits - 1}e}"))
    if not -5 < exponent < 6:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(0, digits - 1 - exponent)}f}"


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value))) if 0 < abs(value) < math.inf else 0
