"""A table in many files, which the workers read a piece at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from riskbound.design.parts import Parts
from riskbound.design.pieces import require_same_columns
from riskbound.runtime.errors import InputError, NoRowsError
from riskbound.runtime.notices import counted, notify, recording
from riskbound.runtime.threads import spans
from riskbound.tables.columns.labels import as_classes, non_labels, taken_for_gaps
from riskbound.tables.columns.reader import ColumnReader
from riskbound.tables.io.chunk import Chunk
from riskbound.tables.io.frames import as_text, require_plain
from riskbound.tables.io.limits import MOST_CLASSES
from riskbound.tables.io.opening import open_table
from riskbound.tables.io.parquet import parquet_rows, parquet_schema
from riskbound.tables.io.records import is_figure
from riskbound.tables.io.source import FileSource
from riskbound.tables.io.svmlight import is_svmlight
from riskbound.tables.io.table import FileTable
from riskbound.tables.layout import Layout
from riskbound.tables.options import ColumnOptions, FileOptions
from riskbound.tables.parsing.gaps import Declared
from riskbound.tables.parsing.matching import assign_roles, choices, find_column
from riskbound.tables.training import (
    Training,
    encoder_for,
    feature_names,
    is_header,
    read_weights,
    refuse_infinity,
    segment_columns,
    unused,
)

PIECE_CELLS, PIECE_ROWS = 2**23, 2**17  # Of Parquet. A text file is one piece.
_MOST_NOTICES = 10
_LABELS_SHOWN = 2**17  # Rows that stand for all the labels, when the classes are settled.

Piece = tuple[str, int, int | None]  # A file, its first row, and how many rows unless all.


def read_training_parts(
    data: Path,
    files: list[Path],
    target: str | None,
    file_options: FileOptions | None,
    column_options: ColumnOptions | None,
    by: Sequence[str] = (),
) -> Training:
    """X, y and the weights are `Parts`. Text stays text, for the encoder to decide its type."""
    options, name = column_options or ColumnOptions(), str(data)
    file_options = FileOptions(**vars(file_options or FileOptions()))
    file_options.check()
    with recording() as notices:
        first, pieces = _pieces(files, target, file_options)
        if target is None:
            raise InputError(
                f"Say with --target which column of {name} to predict. {choices(first.columns)}"
            )
        target = find_column(target, first.columns, name)
        weight = options.weight and find_column(options.weight, first.columns, name)
        roles = assign_roles(first.columns, name, **options.roles)
        features = feature_names(first.columns, roles, name, target=target, weight=weight)
        by = segment_columns(by, first.columns, target, name)
        if first.source.kind != "parquet":
            file_options = replace(file_options, header=first.outline.header is not None)
        cells = Parts(pieces).map(partial(_read, Path.cwd(), file_options))
        labels, remarks = cells.map(partial(_count_labels, target)).fold(_joined_counts)
        for remark in remarks:
            notify(remark)
        declared = Declared.of(file_options.missing, first.columns)
        is_declared, where = roles.get(target) == "categorical", f"{name}, column {target!r},"
        classes, spellings = _classes(labels, where, is_declared, not declared.speaks_of(target))
    dropped = [each for each in features if roles.get(each) == "drop" and each not in by]
    rows = cells.map(partial(_training, features, dropped, target, weight, classes))
    X, y, weights = rows.split(3)
    layout = Layout(
        target=target,
        spellings=spellings,
        source=data.name,
        columns=tuple(first.columns),
        weight=weight,
        notices=tuple(notices),
        separator=first.separator,
        encoding=first.source.encoding if first.source.kind == "text" else None,
        missing=tuple(file_options.missing or ()),
    )
    encoder = encoder_for(pl.DataFrame(schema=features), roles, layout, declared).set_params(
        log_scale=options.log_scale,
        decimal=file_options.decimal or _decimal_mark(first),
        date_order=file_options.date_order,
        last_year=file_options.last_year,
    )
    return Training(X, y, layout, weights if weight else None, None, encoder, by)


def _decimal_mark(table: FileTable) -> str | None:
    """The encoder will see the cells, but not the separator that tells what 1,234 means."""
    cells = (cell for row in table.outline.head for cell in row if is_figure(cell))
    return "comma" if table.separator == ";" and any("," in cell for cell in cells) else None


def _pieces(
    files: list[Path], target: str | None, options: FileOptions
) -> tuple[FileTable, list[Piece]]:
    """Every file's columns are checked first, so that a mistake shows before a long read."""
    first, pieces, kinds = None, list[Piece](), dict[str, tuple[str, Path]]()
    for file in files:
        try:
            table = _open(FileSource(file, str(file), options, is_part=True), target)
        except NoRowsError:
            continue
        source = table.source
        first = first or table
        if source.kind != first.source.kind:
            raise InputError(f"{file} and {first.name} differ in format. Give parts of one kind.")
        require_same_columns(sorted(first.columns), sorted(table.columns), str(file))
        if source.kind != "parquet":
            options = replace(options, header=first.outline.header is not None)
            pieces.append((str(file), 0, None))
            continue
        _require_same_kinds(kinds, parquet_schema(source), file)
        step = min(PIECE_ROWS, PIECE_CELLS // len(table.columns))
        rows = spans(table.count_rows(), step)
        pieces += [(str(file), each.start, each.stop - each.start) for each in rows if each.stop]
    if first is None or not pieces:
        raise InputError("Every one of the files is empty.")
    return first, pieces


def _open(source: FileSource, target: str | None) -> FileTable:
    if source.kind not in ("text", "parquet") or is_svmlight(source):
        raise InputError(f"{source.name} is neither CSV nor Parquet, as a table's parts must be.")
    return open_table(source, lambda rows: is_header(rows, target, source.name))


def _require_same_kinds(seen: dict[str, tuple[str, Path]], schema: Any, file: Path) -> None:
    for name, dtype in schema.items():
        if dtype == pl.Null:
            continue
        is_number = dtype.is_numeric() or dtype == pl.Boolean
        kind = "numbers" if is_number else "dates or times" if dtype.is_temporal() else "text"
        usual, where = seen.setdefault(name, (kind, file))
        if kind != usual:
            raise InputError(
                f"Column {name!r} holds {kind} in {file}, but {usual} in {where}. Give it one type."
            )


def _read(
    here: Path, options: FileOptions, piece: Piece
) -> tuple[FileTable, Chunk, list[str]] | None:
    """A path is relative to the command's folder, which is `here`, and not to the worker's."""
    path, start, length = piece
    if not (here / path).exists():
        raise InputError(
            f"A worker cannot see {here / path}. Every machine must have the files at that path."
        )
    with recording(quietly=True) as notices:
        source = FileSource(here / path, path, options, is_part=True)
        table = open_table(source, lambda _: bool(options.header))
        declared = Declared.of(options.missing, table.columns)
        try:
            rows = (
                _all_rows(table, declared) if length is None else parquet_rows(table, start, length)
            )
        except NoRowsError:
            return None
    # Each file has its own list of categories.
    cells = rows.cells.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    cells = pl.DataFrame(list(map(declared.emptied, cells)))
    return (table, Chunk(cells, rows.lines), notices) if len(cells) else None


def _all_rows(table: FileTable, declared: Declared) -> Chunk:
    """Unlike `FileTable.whole`, this keeps empty columns, which other parts may fill."""
    table.require_room()
    chunks = list(table.chunks(verbatim=list(filter(declared.keeps_markers, table.columns))))
    return Chunk(pl.concat(c.cells for c in chunks), pl.concat(c.lines for c in chunks))


def _labels(rows: Chunk, target: str) -> pl.Series:
    return as_text(require_plain(rows.cells[target])).str.strip_chars().fill_null("")


def _count_labels(target: str, read: Any) -> tuple[Counter[Any], list[str]]:
    table, rows, notices = read
    refuse_infinity(rows.cells, rows.lines, table)
    counts = _labels(rows, target).alias("label").value_counts()
    return _joined_counts((Counter(dict(counts.iter_rows())), notices), (Counter(), []))


def _joined_counts(left: Any, right: Any) -> tuple[Counter[Any], list[str]]:
    if len(counts := left[0] + right[0]) > 2 * MOST_CLASSES:
        raise InputError(
            "The target has thousands of different labels, so it looks continuous. Choose a "
            "column of classes, or group the values."
        )
    return counts, [*dict.fromkeys(left[1] + right[1])][:_MOST_NOTICES]


def _classes(
    counts: Counter[str], where: str, is_declared: bool, seeks_codes: bool
) -> tuple[dict[str, Any], dict[Any, str]]:
    """The class of each spelling, and the spelling of each class that `str` writes otherwise."""
    share = min(1.0, _LABELS_SHOWN / max(1, counts.total()))
    repeats = np.ceil(share * np.array(list(counts.values()))).astype(int)
    labels = pl.Series(np.repeat(np.array(list(counts), str), repeats))
    gaps = [""] if is_declared else non_labels(labels, seeks_codes)
    if unlabelled := sum(counts[text] for text in gaps):
        rows = counted(unlabelled, "row")
        notify(f"{where} has no label in {rows}, which were left out.{taken_for_gaps(gaps)}")
    if not len(labels := labels.filter(~labels.is_in(gaps))):
        raise InputError(f"{where} has no label in any row.")
    y, spellings = as_classes(labels, False, where, is_declared)
    return dict(zip(labels.to_list(), y.tolist(), strict=True)), spellings


def _training(
    features: list[str],
    dropped: list[str],
    target: str,
    weight: str | None,
    classes: dict[str, Any],
    read: Any,
) -> tuple[Any, ...] | None:
    table, rows, _ = read
    labels = _labels(rows, target)
    if not len((rows := rows.filter(labelled := labels.is_in(list(classes)))).lines):
        return None
    codes = labels.filter(labelled).cast(pl.Enum(list(classes))).to_physical().to_numpy()
    X = rows.cells.select(features).with_columns(unused(rows.cells[name]) for name in dropped)
    weights = None
    if weight is not None:
        with recording(quietly=True):
            reader = ColumnReader([rows.cells[weight]], table.source.options, Declared(), table)
            weights = read_weights(reader, rows, weight, table)
    return X, np.array(list(classes.values()))[codes], weights
