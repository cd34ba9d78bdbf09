"""Recognise what people and programs put below a table: totals, notes and a count of the rows."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from riskbound.tables.gaps import GAPS, are_gaps_among_values
from riskbound.tables.outline import Outline
from riskbound.tables.records import is_figure

TOTAL, NOTE = "total row", "note"

_TOTAL_WORD = (
    r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|итого|всего|合計|合计|总计)"
)
_TOTAL = re.compile(rf"({_TOTAL_WORD}|average|avg|mean|median|mittelwert|moyenne)[:.]?", re.I)
# Each of these may also name a case, such as a person or a firm.
_MAYBE_TOTAL = re.compile(
    rf"({_TOTAL_WORD}|average|mean)\b.*|.* total|(all|overall|count|n|min|max|minimum|maximum"
    r"|sd|std|stdev|std\.? ?dev|standard deviation|variance)[:.]?",
    re.I,
)
_ROW_COUNT = re.compile(
    r"[(\[]?\d[\d,.]* (rows?|row\(s\)|records?|lines?|Zeilen?|lignes?|filas?)\b.*", re.I | re.S
)
_NOTE = re.compile(
    r"(sources?|notes?|quelle|fuente|nb) ?:.*|(\*+|†|©|\(\d\) |copyright ).*\w.*"
    r"|(generated|exported|printed|created|downloaded|last updated) (on|by|at|from)\b.*"
    r"|\W*(end|eof|end of \w+)\W*",
    re.I | re.S,
)
_FEWEST_SUMMED = 4


class Footer:
    """Compares a table's last rows with its first."""

    def __init__(self, outline: Outline) -> None:
        self._width, self._head = len(outline.columns), outline.head
        self._column = cache(lambda j: [row[j] for row in self._head if row[j] not in GAPS])

    def kind(self, fields: Sequence[str], is_apart: bool) -> str | None:
        """TOTAL or NOTE, or None for what may be a case.

        `is_apart` says that a blank line or another part of the footer lies just above.
        """
        filled = {j: cell.strip() for j, cell in enumerate(fields) if cell.strip()}
        (first, label), *rest = filled.items()
        if first >= self._width:
            return NOTE if is_apart else None
        others = [cell for cell in self._column(first) if cell != label]
        if len(others) < 2 or len(others) < len(self._column(first)) - 1 or is_figure(label):
            return None  # Too short a table to tell, or a level of its column, or a number.
        is_misplaced = (
            self._holds_figures(first) and not are_gaps_among_values(pl.Series([label]))[0]
        )
        words = [j for j, cell in rest if not is_figure(cell) and cell not in [*GAPS, "-"]]
        if _TOTAL.fullmatch(label):
            return TOTAL
        if _MAYBE_TOTAL.fullmatch(label) and rest and not words:
            lacks_words = any(self._holds_words(j) for j in range(self._width) if j != first)
            if is_apart or is_misplaced or lacks_words:
                return TOTAL
        if _ROW_COUNT.fullmatch(label) and not rest:
            return NOTE
        is_prose = " " in label and (":" in label or label.count(" ") > 2)
        stands_out = not any(":" in cell or cell.count(" ") > 2 for cell in others)
        if len(words) < len(rest):  # It has figures, as a case would.
            is_sparse = len(fields) != self._width or len(filled) <= min(2, self._width / 2)
            return NOTE if is_sparse and (is_apart or is_misplaced) else None
        if rest and len(fields) == self._width and not any(map(self._holds_figures, words)):
            return NOTE if is_misplaced and is_prose else None
        if self._width == 1:
            return NOTE if is_misplaced and " " in label else None
        is_clear = is_misplaced or _NOTE.fullmatch(label) or (is_prose and stands_out)
        return NOTE if is_clear or is_apart else None

    def _holds_figures(self, j: int) -> bool:
        cells = self._column(j)
        return sum(map(is_figure, cells)) > len(cells) / 2

    def _holds_words(self, j: int) -> bool:
        return len(self._column(j)) > len(self._head) / 2 and not self._holds_figures(j)


def sums_those_above(cells: pl.DataFrame) -> bool:
    """Whether the last row is one of totals without a label, as a spreadsheet's AutoSum leaves."""
    is_shown = False
    for column, cell in zip(cells, cells.row(-1), strict=True):
        if cell:
            values = column.cast(pl.Float64, strict=False).to_numpy()
            with np.errstate(all="ignore"):
                if not np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-6, atol=0):
                    return False
            is_sum = np.count_nonzero(values[:-1] > 0) >= _FEWEST_SUMMED
            is_shown |= bool(is_sum and values[-1] > np.nanmax(values[:-1]))
    return is_shown
