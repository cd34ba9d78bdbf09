"""Recognise what people and programs put below a table: totals, notes and a count of the rows."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from riskbound.tables.io.outline import Outline
from riskbound.tables.io.records import is_figure
from riskbound.tables.parsing.gaps import GAPS, is_gap_among_values

TOTAL, NOTE = "total row", "note"

TOTAL_WORD = (
    r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|итого|всего|合計|合计|总计)"
)
_TOTAL = re.compile(
    rf"({TOTAL_WORD}|average|avg|mean|median|mittelwert|moyenne)[:.]?( ?\(.*\))?", re.I
)
# Each of these may also name a case, such as a person or a firm.
_MAYBE_TOTAL = re.compile(
    rf"({TOTAL_WORD}|average|mean)\b.*|.* total|(all|overall|count|n|min|max|minimum|maximum"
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
        if self._counts_rows(filled):
            return NOTE
        at = next((j for j, cell in filled.items() if _TOTAL.fullmatch(cell)), min(filled))
        if at >= self._width:
            return NOTE if is_apart else None
        label, rest = filled[at], {j: cell for j, cell in filled.items() if j != at}
        others = [cell for cell in self._column(at) if cell != label]
        if len(others) < 2 or len(others) < len(self._column(at)) - 1 or is_figure(label):
            return None  # Too short a table to tell, or a level of its column, or a number.
        is_misplaced = self._holds_figures(at) and not is_gap_among_values(label)
        words = [
            j for j, cell in rest.items() if not (is_figure(cell) or is_gap_among_values(cell))
        ]

        if _TOTAL.fullmatch(label) and not any(j < at for j in words):
            return TOTAL
        if _MAYBE_TOTAL.fullmatch(label) and rest and not words:
            lacks_words = any(self._holds_words(j) for j in range(self._width) if j != at)
            if is_apart or is_misplaced or lacks_words:
                return TOTAL
        if len(words) < len(rest):  # It has figures, as a case would.
            is_sparse = len(fields) != self._width or len(filled) <= min(2, self._width / 2)
            return NOTE if is_sparse and (is_apart or is_misplaced) else None
        if rest and len(fields) == self._width and not any(map(self._holds_figures, words)):
            return NOTE if is_misplaced and _is_prose(label) else None
        if self._width == 1:
            return NOTE if is_misplaced and " " in label else None
        stands_out = _is_prose(label) and not any(map(_is_prose, others))
        return NOTE if is_apart or is_misplaced or stands_out or _NOTE.fullmatch(label) else None

    def heads_a_table(self, fields: Sequence[str]) -> bool:
        """Whether a row that stands apart holds names, with words where cases have figures."""
        filled = {j: cell for j, cell in enumerate(fields) if cell}
        if len(set(filled.values())) < max(2, len(filled)) or any(map(is_figure, filled.values())):
            return False
        misplaced = sum(
            self._holds_figures(j) and not is_gap_among_values(x) for j, x in filled.items()
        )
        is_narrower = any(
            len(self._column(j)) > 0.9 * len(self._head)
            for j in range(self._width)
            if j not in filled
        )
        return misplaced >= (1 if is_narrower else 2)

    def _counts_rows(self, filled: dict[int, str]) -> bool:
        """As `(150 rows)` does, which spaces may have cut into fields that no case has."""
        if not _ROW_COUNT.fullmatch(" ".join(filled.values())):
            return False
        (_, first), *rest = filled.items()
        are_new = all(j >= self._width or cell not in self._column(j)[:-1] for j, cell in rest)
        return not rest or (are_new and " " not in first)

    def _holds_figures(self, j: int) -> bool:
        cells = self._column(j)
        return sum(map(is_figure, cells)) > len(cells) / 2

    def _holds_words(self, j: int) -> bool:
        return len(self._column(j)) > len(self._head) / 2 and not self._holds_figures(j)


def _is_prose(cell: str) -> bool:
    return ": " in cell or cell.count(" ") > 2


def sums_those_above(cells: pl.DataFrame) -> bool:
    """Whether the last row is one of totals under any label or none, as AutoSum leaves it."""
    is_shown = False
    for column, cell in zip(cells, cells.row(-1), strict=True):
        if cell:
            values = column.cast(pl.Float64, strict=False).to_numpy()
            if np.isnan(values[-1]) and not is_figure(cell):
                continue
            with np.errstate(all="ignore"):
                if not np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-6, atol=0):
                    return False
            is_sum = np.count_nonzero(values[:-1] > 0) >= _FEWEST_SUMMED
            is_shown |= bool(is_sum and values[-1] > np.nanmax(values[:-1]))
    return is_shown
