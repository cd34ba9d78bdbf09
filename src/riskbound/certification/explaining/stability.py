"""`Reference`: the distributions of a model's columns and score, and how far new rows differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import chdtri

from riskbound.certification.data.content import level_checksums, plain_columns
from riskbound.certification.data.fingerprint import as_array
from riskbound.certification.data.rows import count_rows
from riskbound.certification.wrappers.base import safe_from
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.nesting import leaves
from riskbound.tables.drift import unwatched
from riskbound.tables.encoding.categorical import CategoryColumn
from riskbound.tables.encoding.numeric import NumberColumn, as_floats, is_dated
from riskbound.tables.io.frames import as_text, is_frame
from riskbound.tables.io.header import position_name

MOST_COLUMNS = 1000
MODERATE, LARGE = 0.1, 0.25  # The customary limits of the index, in credit scoring.
FEWEST_ROWS = 40  # Of a reference: two bins.
_BINS, _ROWS_A_BIN = 10, 20
_MOST_LEVELS, _ROWS_A_LEVEL = 20, 10
_AROUND = np.arange(-2, 3)  # A cut is the mean of five values, so that it shows no single row.
_HEAVIER_TAIL, _HEAVIEST_TAIL = 1.5, 1.25  # Bins of few rows stray more than χ² says. Simulated.
_BY_CHANCE = 0.01  # How often any column of an unchanged batch may be said to have shifted.


class Column(NamedTuple):
    name: str
    kind: str  # "number", "date", "text" for the lengths of texts, or "category" for checksums.
    values: Floats  # NaN for a gap.


@dataclass(frozen=True)
class Reference:
    """It holds cuts and counts, never a row or a name of a level.

    Attributes
    ----------
    columns : list of dicts
        Each has its "name" and "kind", the "cuts" between its bins or the checksums of its common
        levels, and the "counts" of the bins. The last two bins are all the rest, and the gaps.
    score : dict or None
        The same of the score.
    width : int
        How many columns the model uses, which may be more than are kept.
    """

    columns: list[dict[str, Any]]
    score: dict[str, Any] | None
    width: int

    @classmethod
    def of(cls, model: Any, X: Any, X_scored: Any, first: Sequence[str] = ()) -> Self | None:
        """A model is too sure of its training rows, so the score should come from others.

        Of too many columns, those named `first` are kept, or those most often filled.
        """
        if count_rows(X) < FEWEST_ROWS:
            return None
        with catching(), unwatched():
            table = _Columns(model, X)
            kept = table.most_telling(first)
            score = _score(model, X_scored) if count_rows(X_scored) >= FEWEST_ROWS else None
            histograms = list(map(_histogram, table.named(kept)))
        return cls(histograms, score and _histogram(score), len(table.names))

    @property
    def is_sound(self) -> bool:
        histograms = filter(None, [*self.columns, self.score])
        return all(np.shape(each["counts"]) == (len(each["cuts"]) + 2,) for each in histograms)

    def compare(self, model: Any, X: Any) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
        """The stability of the score, and of each column from the least stable on."""
        known = {each["name"]: each for each in self.columns}
        risk = _BY_CHANCE / (1 + len(known))
        with catching(), unwatched():
            columns = [_stability(known[x.name], x, risk) for x in _Columns(model, X).named(known)]
            score = self.score and _score(model, X)
        columns.sort(key=lambda each: (each["shift"] not in ("large", "moderate"), -each["psi"]))
        return _stability(self.score, score, risk) if self.score and score else None, columns


def stability_index(expected: Ints, found: Ints) -> float:
    """Σ (p − q) ln(p/q). A bin that is empty on one side alone counts half a row there."""
    used = (expected + found) > 0
    p, q = (np.maximum(each[used], 0.5) for each in (found, expected))
    p, q = p / p.sum(), q / q.sum()
    return float((p - q) @ np.log(p / q))


def _stability(histogram: dict[str, Any], column: Column, risk: float) -> dict[str, Any]:
    expected, found = histogram["counts"], _counts(histogram, column.values)
    psi, bins = stability_index(expected, found), np.count_nonzero(expected + found)
    # Between two samples of one source, the index is about (1/m + 1/n) χ² with bins − 1 degrees.
    scale = float(1 / expected.sum() + 1 / found.sum())
    scale *= min(1 + _HEAVIER_TAIL * bins * scale, _HEAVIEST_TAIL)
    chance = float(scale * chdtri(max(bins - 1, 1), risk))
    shift = "large" if psi >= LARGE else "moderate" if psi >= MODERATE else "small"
    if shift != "small" and psi <= chance:
        shift = "unclear"
    elif shift != "small" and histogram["kind"] == "date" and found[-2] > found[:-1].sum() / 2:
        shift = "later"  # New rows mostly are.
    return {"name": histogram["name"], "psi": psi, "chance": chance, "shift": shift}


def _histogram(column: Column) -> dict[str, Any]:
    ordered = np.sort(_single(column.values[~np.isnan(column.values)]))
    cuts = _common_levels(ordered) if column.kind == "category" else _deciles(ordered)
    histogram = {"name": column.name, "kind": column.kind, "cuts": cuts}
    return histogram | {"counts": _counts(histogram, column.values)}


def _single(values: Floats) -> np.ndarray:
    """Rounding forgives the last digits, which a CSV round trip loses."""
    return values.clip(-1e38, 1e38).astype(np.float32)


def _common_levels(ordered: np.ndarray) -> np.ndarray:
    levels, counts = np.unique(ordered, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    return np.sort(levels[commonest[counts[commonest] >= _ROWS_A_LEVEL]])


def _deciles(ordered: np.ndarray) -> np.ndarray:
    """A value that many rows share has a bin to itself."""
    bins = min(_BINS, len(ordered) // _ROWS_A_BIN)
    near = ordered[np.arange(1, bins)[:, None] * len(ordered) // max(bins, 1) + _AROUND]
    cuts = near.mean(axis=1, dtype=np.float64).astype(np.float32)
    ties = np.searchsorted(ordered, cuts, "right") - np.searchsorted(ordered, cuts)
    shared = cuts[2 * bins * ties >= len(ordered)]
    return np.union1d(cuts, shared - np.spacing(np.abs(shared)).clip(np.finfo(np.float32).tiny))


def _counts(histogram: dict[str, Any], values: Floats) -> Ints:
    cuts, x = histogram["cuts"], _single(values)
    bins = np.searchsorted(cuts, x)
    if histogram["kind"] == "category":
        bins[np.append(cuts, np.nan)[bins] != x] = len(cuts)
    bins[np.isnan(x)] = len(cuts) + 1
    return np.bincount(bins, minlength=len(cuts) + 2)


def _score(model: Any, X: Any) -> Column:
    """With more than two classes, it is the class that scores highest."""
    for method in ("predict_proba", "decision_function"):
        try:
            scores = np.asarray(getattr(model, method)(safe_from(model, X)), np.float64)
        except Exception:  # A classifier need only give labels.
            continue
        if scores.ndim == 1 or scores.shape[1] <= 2:
            return Column("score", "number", scores.reshape(len(scores), -1)[:, -1])
        if getattr(leaves(model)[-1], "decision_function_shape", "ovr") == "ovr":
            return Column("score", "category", scores.argmax(axis=1).astype(np.float64))
    labels = pl.Series(list(map(str, model.predict(safe_from(model, X)))))
    return Column("score", "category", level_checksums(labels))


class _Columns:
    """The columns that a model uses, from any kind of rows. Each is read only when asked for."""

    def __init__(self, model: Any, X: Any) -> None:
        self._cells: Any
        encoder = encoder_of(model)
        self._encodings = encoder._columns if encoder else []
        if encoder and self._encodings:
            self._cells = encoder._find_columns(X.toarray() if sparse.issparse(X) else X)
            self.names = [each.name for each in self._encodings]
        elif sparse.issparse(X) or (not is_frame(X) and (X := as_array(X)).dtype.kind in "biuf"):
            self._cells = X.tocsc() if sparse.issparse(X) else X
            self.names = list(map(position_name, range(X.shape[1])))
        else:
            self._cells = plain_columns(X).get_columns()
            self.names = [each.name for each in self._cells]

    def most_telling(self, first: Sequence[str]) -> set[str]:
        if sparse.issparse(self._cells):
            order = np.argsort(-np.diff(self._cells.indptr), kind="stable")[:MOST_COLUMNS]
            return {self.names[at] for at in order}
        return set(list(dict.fromkeys([*first, *self.names]))[:MOST_COLUMNS])

    def named(self, names: Any) -> Iterator[Column]:
        return (Column(x, *self._read(at)) for at, x in enumerate(self.names) if x in names)

    def _read(self, at: int) -> tuple[str, Floats]:
        if sparse.issparse(cells := self._cells):
            span = slice(*cells.indptr[at : at + 2])
            filled = np.bincount(cells.indices[span], cells.data[span], cells.shape[0])
            return "number", filled.astype(np.float64)
        if not isinstance(cells, list):
            return "number", cells[:, at].astype(np.float64)
        column, encoding = cells[at], self._encodings[at] if self._encodings else None
        if isinstance(encoding, NumberColumn):
            return "date" if encoding.is_date else "number", encoding.values(column)
        if encoding is None and column.dtype.is_temporal():
            return "date" if is_dated(column) else "number", as_floats(column, is_dated(column))
        if encoding is None and column.dtype.is_numeric():
            return "number", column.cast(pl.Float64).to_numpy()
        # A model that takes one column of text, and has no encoder, reads documents.
        if isinstance(encoding, CategoryColumn) or (encoding is None and len(cells) > 1):
            return "category", level_checksums(column)
        return "text", as_text(column).str.len_chars().cast(pl.Float64).to_numpy()
