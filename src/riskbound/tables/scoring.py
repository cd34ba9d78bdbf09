"""A file to score, read in chunks by the model's schema instead of by guessing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import first_step
from riskbound.tables.alignment import Alignment, align, align_some, is_header
from riskbound.tables.columns.notation import Notation
from riskbound.tables.columns.shortcuts import plain_columns
from riskbound.tables.drift import DriftCounts, Tally
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.encoding.reading import Reading, check_unread
from riskbound.tables.io.frames import as_text, is_text, require_plain
from riskbound.tables.io.header import position_name
from riskbound.tables.io.opening import open_table
from riskbound.tables.io.source import Expected, FileSource, open_source
from riskbound.tables.io.svmlight import (
    describe_unknown,
    has_only_labels,
    index_base,
    is_svmlight,
    svmlight_chunks,
)
from riskbound.tables.io.table import FileTable
from riskbound.tables.io.text import FilePath
from riskbound.tables.layout import Layout
from riskbound.tables.options import FileOptions
from riskbound.tables.parsing.codes import are_new_codes
from riskbound.tables.parsing.gaps import Declared
from riskbound.tables.parsing.matching import find_columns, match_names
from riskbound.tables.training import group_names, refuse_infinity, segment_columns


@dataclass(frozen=True)
class Batch:
    X: Any  # As the model takes it.
    labels: pl.Series | None  # As text. None if the file does not show which column holds them.
    lines: pl.Series
    kept: pl.DataFrame  # Other columns that were asked for, as they are in the file.
    group_cells: pl.Series | None = None
    groups: np.ndarray | None = None  # Names. These and the checksum are only for a whole file.
    sha256: str = ""
    unit: str = "line"  # What `lines` count.
    by: pl.DataFrame = field(default_factory=pl.DataFrame)  # The columns that make segments.

    @property
    def with_kept(self) -> Any:
        return self.X.hstack(self.kept) if self.kept.width else self.X


def read_batch(
    path: FilePath,
    estimator: Any,
    layout: Layout,
    target: str | None = None,
    file_options: FileOptions | None = None,
    by: Sequence[str] = (),
) -> Batch:
    """All the rows of a file as the fitted `estimator` takes them."""
    with open_source(path, file_options) as source:
        drift = DriftCounts(source.unit)
        parts = list(read_batches(source, estimator, layout, drift, target, by=by, is_whole=True))
        drift.report()
        X = [part.X for part in parts]
        labels, lines, cells = (
            None if getattr(parts[0], name) is None else pl.concat(getattr(p, name) for p in parts)
            for name in ("labels", "lines", "group_cells")
        )
        assert lines is not None
        groups = None if cells is None else group_names(cells, lines, source)
        kept = pl.concat(part.kept for part in parts)
        whole = Batch(_joined(X), labels, lines, kept, cells, groups, source.sha256, source.unit)
        return replace(whole, by=pl.concat(part.by for part in parts))


def _joined(parts: list[Any]) -> Any:
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return pl.concat(parts) if isinstance(parts[0], pl.DataFrame) else np.concatenate(parts)


def read_batches(
    source: FileSource,
    estimator: Any,
    layout: Layout,
    drift: DriftCounts,
    target: str | None = None,
    keep: Sequence[str] = (),
    is_whole: bool = False,
    by: Sequence[str] = (),
    is_sampled: bool = False,
) -> Iterator[Batch]:
    """Cells that cannot be read are added to `drift`.

    `is_whole` says that the rows are judged together. All are then kept, unless `is_sampled`.
    """
    first = first_step(estimator)
    encodings = first._columns if isinstance(first, TableEncoder) else []
    names = list(getattr(first, "feature_names_in_", []))
    source.expected = Expected(encoding=layout.encoding)
    if layout.index_base is not None or is_svmlight(source):
        if names:
            raise _not_a_table(source)
        if keep:
            raise InputError(f"{source.name} is an svmlight file, which has no columns to keep.")
        if by:
            raise InputError(
                f"{source.name} is an svmlight file, with no named columns. Drop --by."
            )
        if is_whole and not is_sampled and source.kind == "text":
            source.count_lines()
        yield from _sparse_batches(source, first.n_features_in_, layout, drift)
        return

    takes_table = bool(names or encodings)
    # Columns that had no names in training may be found by position.
    names = names or [position_name(j) for j in range(first.n_features_in_)]
    readings = {each.name: _reading(each) for each in encodings}
    readings = readings or getattr(first, "readings", {})  # Those of a formula.
    takes_numbers = not readings
    readings = readings or dict.fromkeys(names, Reading("number"))
    source.expected = _expected(readings, layout)
    table = open_table(source, lambda rows: is_header(rows, [*names, *layout.columns]))
    if is_whole and not is_sampled:
        table.require_room()
    alignment = align(table, names, list(readings), layout, target)
    if is_whole:  # An identifier or a date that the model ignores shows how the rows are related.
        ignored = match_names(list(getattr(first, "dropped_", ())), table.columns)
        keep = [name for name in ignored if name and name not in (alignment.target, *readings)]
    for batch in _table_batches(table, alignment, readings, layout, drift, keep, is_whole, by):
        if takes_numbers:
            _note_gaps(batch, drift)
        yield batch if takes_table else replace(batch, X=batch.X.cast(pl.Float64).to_numpy())


def read_columns(
    source: FileSource,
    readings: Mapping[str, Reading],
    layout: Layout,
    drift: DriftCounts,
    keep: Sequence[str] = (),
) -> Iterator[Batch]:
    """The same for a model that names its columns itself."""
    names, source.expected = list(readings), _expected(readings, layout)
    if is_svmlight(source):
        raise _not_a_table(source)
    table = open_table(source, lambda rows: is_header(rows, names))
    return _table_batches(table, align_some(table, names), readings, layout, drift, keep)


def _expected(readings: Mapping[str, Reading], layout: Layout) -> Expected:
    words = [name for name, how in readings.items() if how.kind == "text"]
    times = [name for name, how in readings.items() if how.kind in ("date", "time")]
    return Expected(
        list(readings), readings.keys() - words, words, times, layout.sheet, layout.encoding
    )


def _reading(encoding: object) -> Reading:
    return encoding.reading if isinstance(encoding, NumberColumn) else Reading("text")


def _not_a_table(source: FileSource) -> InputError:
    return InputError(f"The model was fitted on a table, but {source.name} is an svmlight file.")


def _note_gaps(batch: Batch, drift: DriftCounts) -> None:
    """Where no encoder will."""
    with drift.watching(batch.lines):
        for column in batch.X:
            gaps = column.cast(pl.Float64).fill_nan(None).is_null().to_numpy()
            drift.add(column.name, "is missing", "Passed to the model as NaN.", gaps)


def _sparse_batches(
    source: FileSource, width: int, layout: Layout, drift: DriftCounts
) -> Iterator[Batch]:
    """A model brings its own base and width, since a file cannot show them."""
    if not (is_svmlight(source) or has_only_labels(source)):
        raise InputError(f"The model was fitted on an svmlight file, and {source.name} is not one.")
    base = index_base(svmlight_chunks(source)) if layout.index_base is None else layout.index_base
    unknown = Tally()
    for rows in svmlight_chunks(source):
        groups = rows.queries if layout.group else None
        yield Batch(
            rows.matrix(base, width, unknown), rows.labels, rows.lines, pl.DataFrame(), groups
        )
    if unknown.count:
        drift.remarks.append(describe_unknown(unknown, source.name, base, width))


def _table_batches(
    table: FileTable,
    alignment: Alignment,
    readings: Mapping[str, Reading],
    layout: Layout,
    drift: DriftCounts,
    keep: Sequence[str],
    is_whole: bool = False,
    by: Sequence[str] = (),
) -> Iterator[Batch]:
    kept = [name for each in keep for name in find_columns(each, table.columns, table.name)]
    by = segment_columns(by, table.columns, alignment.target, table.name)
    parser = _Parser(table, alignment.features, readings, layout, drift)
    # The model knows where NA is a level. A group that is NA has none.
    verbatim = [name for name in table.columns if name != alignment.group or name in parser.spared]
    for chunk in table.chunks(keep_empty=not is_whole, verbatim=verbatim):
        cells = chunk.cells
        with drift.watching(chunk.lines):
            X = parser.parsed(cells)
        refuse_infinity(X, chunk.lines, table)
        labels = None
        if alignment.target is not None:
            labels = parser.declared.emptied(as_text(require_plain(cells[alignment.target])))
        groups = None if alignment.group is None else cells[alignment.group]
        segments = pl.DataFrame([parser.declared.emptied(cells[name]) for name in by])
        asked = cells.select(list(dict.fromkeys(kept)))
        yield Batch(X, labels, chunk.lines, asked, groups, by=segments)


class _Parser:
    """Takes a table's chunks in turn. `found` has the file's name for each of the model's."""

    def __init__(
        self,
        table: FileTable,
        found: Mapping[str, str],
        readings: Mapping[str, Reading],
        layout: Layout,
        drift: DriftCounts,
    ) -> None:
        self._found, self._readings, self._drift = found, readings, drift
        self._options = options = table.source.options
        missing = [*layout.missing, *(options.missing or ())]
        self.declared = Declared.of(missing, table.columns, strict=False)
        self.spared = set(filter(self.declared.keeps_markers, table.columns))
        numbers, dates = (
            {found[name]: name for name, how in readings.items() if how.kind in kinds}
            for kinds in (("number", "flag"), ("date",))
        )
        frames = lambda: (each.cells for each in table.chunks(quietly=True))  # noqa: E731
        self._notation = Notation(options, table, frames, numbers, dates, layout)
        has_commas = any((layout.decimal_commas or {}).values()) or options.decimal == "comma"
        self._assumes_point = not has_commas and table.separator != ";"
        self._numbers, self._rows_before = numbers, 0

    def parsed(self, cells: pl.DataFrame) -> pl.DataFrame:
        columns = {name: self.declared.emptied(cells[self._found[name]]) for name in self._readings}
        texts = [x for x in columns.values() if x.name in self._numbers and x.dtype == pl.String]
        plain = plain_columns(texts, self._assumes_point).numbers
        columns |= {self._numbers[name]: x.cast(pl.Float64) for name, x in plain.items()}
        X = pl.DataFrame([self._column(column, name) for name, column in columns.items()])
        self._rows_before += cells.height
        return X

    def _column(self, cells: pl.Series, name: str) -> pl.Series:
        how, notation = self._readings[name], self._notation
        if how.kind != "text" and is_text(require_plain(cells)):
            text = cells.cast(pl.String)
            if how.kind == "date":
                cells = how.parse(text, False, notation.date_order(text), self._options.last_year)
            else:
                cells = how.parse(text, how.kind != "time" and notation.decimal_comma(text))
            check_unread(text.alias(name), cells, self._drift, self._rows_before)
        cells = cells.alias(name)
        has_codes = (how.codes or how.seeks_codes) and cells.dtype.is_numeric()
        return self._without_codes(cells, how) if has_codes else cells

    def _without_codes(self, column: pl.Series, how: Reading) -> pl.Series:
        """Here and not only in the model, so that they are not taken for a change of unit."""
        x = how.without_codes(column.cast(pl.Float64).to_numpy())
        seeks_codes = how.seeks_codes and not self.declared.speaks_of(self._found[column.name])
        if seeks_codes and (rows := are_new_codes(x, how.low, how.high)).any():
            outcome = "Read as missing. If it is a real value, give --missing none."
            examples = (f"{code:.10g}" for code in np.unique(x[rows]))
            self._drift.add(column.name, "has a code for missing", outcome, rows, examples)
            return pl.Series(column.name, np.where(rows, np.nan, x), nan_to_null=True)
        return pl.Series(column.name, x, nan_to_null=True) if how.codes else column
