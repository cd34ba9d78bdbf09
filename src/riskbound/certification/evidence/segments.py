"""A classifier's counts within each level or band of a column, for checks of fairness."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl

from riskbound.certification.data.content import plain_columns
from riskbound.certification.data.rows import count_rows
from riskbound.certification.evidence.outputs import Outputs
from riskbound.certification.evidence.ranking import Ranking, roundest
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.certification.wrappers.operating import ABSTAINED
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import recording
from riskbound.tables.columns.reader import typed
from riskbound.tables.encoding.categorical import CategoryColumn, distinct_spellings
from riskbound.tables.encoding.numeric import as_floats
from riskbound.tables.io.frames import as_frame, has_names, is_frame, require_plain
from riskbound.tables.parsing.codes import find_codes
from riskbound.tables.parsing.gaps import SYMBOLS
from riskbound.tables.parsing.matching import are_positional, find_column, level_key, match_names

FEWEST_IN_SEGMENT = 20  # Fewer say next to nothing of the model, and too much of themselves.
MOST_SEGMENTS = 20
_MOST_UNBANDED, _BANDS, _LEEWAY = 10, 5, 0.03  # A band's edge may move by that share of the rows.
_MISSING, _OTHERS, _ALL = "(missing)", "(others)", "(all)"


@dataclass(frozen=True)
class By:
    """The columns that divide some rows into segments."""

    columns: Sequence[pl.Series] = ()
    inputs: Sequence[str] = ()  # The names of the columns of X.
    subjects: Ints | None = None  # For each row, a number that it shares with its group or copies.

    @classmethod
    def of(cls, by: Any, X: Any) -> Self:
        """`by` names columns of X, or is a mapping, table or named series of other columns."""
        if by is None:
            return cls()
        inputs = nw.from_native(X).columns if has_names(X) else []
        if is_frame(by):
            columns = plain_columns(by).get_columns()
        elif isinstance(by, Mapping):
            columns = [_as_column(str(name), values) for name, values in by.items()]
        elif isinstance(name := getattr(by, "name", None), str):
            columns = [_as_column(name, by)]
        else:
            columns = _named(names_in(by), X)
        for column in columns:
            if len(require_plain(column)) != count_rows(X):
                raise InputError(
                    f"X has {count_rows(X):,} rows, but {column.name!r} in by has {len(column):,}."
                )
        return cls(list({column.name: column for column in columns}.values()), inputs)

    def take(self, rows: Ints) -> Self:
        subjects = None if self.subjects is None else self.subjects[rows]
        return replace(self, columns=[each[rows] for each in self.columns], subjects=subjects)

    def counts(self, outputs: Outputs, truth: Ints) -> list[dict[str, Any]]:
        """As `Evidence.segments` holds them."""
        found, encoder = [], encoder_of(outputs.fitted)
        encodings = {each.name: each for each in encoder._columns} if encoder else {}
        for column in self.columns:
            (used,) = match_names([column.name], list(encodings or self.inputs))
            is_category = isinstance(encodings.get(used or ""), CategoryColumn)
            names, codes, host = _pooled(*_levels(column, is_category), self.subjects)
            sizes = np.bincount(codes) * [name != _OTHERS for name in names]
            about = {
                "column": column.name,
                "used": used is not None or (False if self._would_know(column.name) else None),
                "names": names,
                "host": host,
                "reference": int(sizes.argmax()),
            }
            found.append(about | _tallies(codes, len(names), outputs, truth))
        return found

    def _would_know(self, name: str) -> bool:
        """Where X has no names of its own, a column with a name may be any of them."""
        return bool(self.inputs) and (are_positional([name]) or not are_positional(self.inputs))


def names_in(by: Any) -> list[str]:
    names = [by] if isinstance(by, str) else by
    if not (isinstance(names, list | tuple) and all(isinstance(each, str) for each in names)):
        raise InputError(
            "by takes the names of columns of X. For rows in memory it also takes other columns "
            "with their names, as in by={'sex': values}."
        )
    return list(names)


def _named(names: list[str], X: Any) -> list[pl.Series]:
    if not names:
        return []
    if not has_names(X):
        raise InputError(
            f"X has no named columns, so no {names[0]!r}. Give by={{{names[0]!r}: values}}."
        )
    table = plain_columns(X)
    return [table[find_column(name, table.columns, "X")] for name in names]


def _as_column(name: str, values: Any) -> pl.Series:
    if nw.dependencies.is_into_series(values):
        return as_frame(values.to_frame()).to_series().alias(name)
    cells = values if isinstance(values, np.ndarray) else np.array(values, object)
    if cells.ndim != 1:
        raise InputError(f"{name!r} in by needs one value for each row.")
    return as_frame(cells[:, None]).to_series().alias(name)


def _levels(cells: pl.Series, is_category: bool) -> tuple[list[str], Ints]:
    """The names of the levels or bands, of which the last is for gaps, and each row's place."""
    if cells.dtype == pl.Duration:
        cells = pl.Series(as_floats(cells, is_date=False))
    try:
        with catching(), recording(quietly=True):
            column = cells if is_category else typed(cells)
    except InputError:  # Such as amounts in two currencies, which can still be levels.
        column = cells
    if column.dtype.is_numeric() and not is_category:
        x = column.cast(pl.Float64).to_numpy()
        x = np.where(np.isfinite(x), x, np.nan)
        if len(np.unique(x)) > _MOST_UNBANDED:
            return _bands(np.where(np.isin(x, find_codes(x)), np.nan, x), "{:.15g}".format)
    elif column.dtype in (pl.Date, pl.Datetime) and column.n_unique() > _MOST_UNBANDED:
        return _bands(column.cast(pl.Date).to_physical().cast(pl.Float64).to_numpy(), _day)
    spellings, rows = distinct_spellings(column, SYMBOLS)
    counts, texts = np.bincount(rows), spellings.to_list()
    commonest: dict[str, str] = {}
    for at in sorted(np.flatnonzero(spellings.is_not_null()), key=lambda k: (-counts[k], texts[k])):
        commonest.setdefault(level_key(texts[at]), texts[at])
    names = sorted(commonest.values(), key=float if column.dtype.is_numeric() else str.casefold)
    places = {level_key(name): at for at, name in enumerate(names)}
    codes = [len(names) if text is None else places[level_key(text)] for text in texts]
    return [*names, _MISSING], np.array(codes)[rows]


def _day(days: float) -> str:
    return str(date(1970, 1, 1) + timedelta(np.ceil(days)))


def _bands(x: Floats, spell: Callable[[float], str]) -> tuple[list[str], Ints]:
    """Of about equally many rows, between round numbers. A very common value may merge some."""
    known = np.sort(x[~np.isnan(x)])
    count = int(np.clip(len(known) // (2 * FEWEST_IN_SEGMENT), 1, _BANDS))
    edges: list[float] = []
    for share in np.arange(1, count) / count:
        places = len(known) * (share + _LEEWAY * np.array([-1, 0, 1]))
        low, wanted, high = known[places.astype(int)].tolist()
        if wanted == low:  # An edge may not part equal values, so it goes just above them.
            if (after := np.searchsorted(known, low, "right")) == len(known):
                low = float(known[max(0, np.searchsorted(known, low) - 1)])
            else:
                wanted = float(known[after])
        edge = roundest(wanted, low, max(wanted, high))
        taken = np.searchsorted(known, [edges[-1] if edges else -np.inf, edge, np.inf])
        if np.diff(taken).min() >= FEWEST_IN_SEGMENT:
            edges.append(edge)
    names = [f"{spell(low)} to under {spell(high)}" for low, high in pairwise(edges)]
    if edges:
        names = [f"under {spell(edges[0])}", *names, f"{spell(edges[-1])} and over"]
    names = names or ["(any value)"]
    codes = np.where(np.isnan(x), len(names), np.searchsorted(edges, x, "right"))
    return [*names, _MISSING], codes


def _pooled(
    names: list[str], codes: Ints, subjects: Ints | None
) -> tuple[list[str], Ints, int | None]:
    """Small levels lose their names, and are counted together.

    If they are few even together, the largest segment is their host. Were they left out, their
    counts would follow from the totals.
    """
    sizes = _sizes(codes, subjects, len(names))
    largest = np.argsort(-sizes, kind="stable")[:MOST_SEGMENTS]
    kept = np.sort(largest[sizes[largest] >= FEWEST_IN_SEGMENT])
    if not len(kept):
        return [_ALL], np.zeros_like(codes), None
    places = np.full(len(names), len(kept))
    places[kept] = np.arange(len(kept))
    names, codes = [names[at] for at in kept], places[codes]
    others = _sizes(codes, subjects, len(kept) + 1)[-1]
    if others >= FEWEST_IN_SEGMENT:
        return [*names, _OTHERS], codes, None
    host = int(places[largest[0]])
    return names, np.where(codes == len(kept), host, codes), host if others else None


def _sizes(codes: Ints, subjects: Ints | None, count: int) -> Ints:
    """One person's many rows count once."""
    distinct = codes if subjects is None else np.unique(subjects * count + codes) % count
    return np.bincount(distinct, minlength=count)


def _tallies(codes: Ints, count: int, outputs: Outputs, truth: Ints) -> dict[str, Any]:
    def tally(chosen: Any) -> Ints:
        return np.bincount(codes[chosen], minlength=count)

    predicted, ranks = outputs.predicted, outputs.ranks
    found: dict[str, Any] = {"rows": tally(slice(None)), "errors": tally(predicted != truth)}
    if outputs.may_abstain:
        found["abstained"] = tally(predicted == ABSTAINED)
    if (covered := outputs.covered(truth)) is not None:
        found["covered"] = tally(covered)
    found["classes"] = {}
    for j, k in outputs.events:
        events, areas = truth == k, np.full((2, count), np.nan)
        counts = {"events": events, "flagged": predicted == k, "hits": events & (predicted == k)}
        counts = {name: tally(chosen) for name, chosen in counts.items()}
        has_both = (counts["events"] > 0) & (counts["events"] < found["rows"])
        if ranks is not None:
            for at in np.flatnonzero(has_both):
                ranking = Ranking.of(ranks[codes == at, j], events[codes == at])
                areas[:, at] = ranking.auc, ranking.auc_error
        found["classes"][k] = counts | {"auc": areas[0], "auc_error": areas[1]}
    return found
