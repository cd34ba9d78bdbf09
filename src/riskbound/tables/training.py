"""A file to train on: its features, its labels, and the layout that later files will share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, notify, recording
from riskbound.tables.columns.labels import as_classes, labelled_rows, non_labels
from riskbound.tables.columns.reader import ColumnReader
from riskbound.tables.drift import Tally
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.encoding.categorical import distinct_spellings
from riskbound.tables.io.chunk import Chunk
from riskbound.tables.io.frames import as_text, is_text, require_plain
from riskbound.tables.io.header import looks_like_header
from riskbound.tables.io.opening import open_table
from riskbound.tables.io.outline import Rows
from riskbound.tables.io.source import Expected, FileSource, open_source
from riskbound.tables.io.svmlight import index_base, is_svmlight, svmlight_chunks
from riskbound.tables.io.table import FileTable
from riskbound.tables.io.text import FilePath
from riskbound.tables.layout import Layout
from riskbound.tables.options import ColumnOptions, FileOptions
from riskbound.tables.parsing.gaps import GAPS, SYMBOLS, Declared
from riskbound.tables.parsing.matching import (
    assign_roles,
    choices,
    find_column,
    find_columns,
    group_name,
    match_names,
)
from riskbound.tables.read import read_whole

QUERY = "qid"  # The one group that an svmlight file has.


@dataclass(frozen=True)
class Training:
    """The labelled rows of a file.

    A column whose type is in doubt is still text in X. `encoder` decides it, and so it is decided
    from the training part alone.
    """

    X: Any
    y: Any  # An array, as the weights are, unless the rows are in `Parts`.
    layout: Layout
    weights: Any
    groups: np.ndarray | None  # Names, as `group_name` spells them.
    encoder: TableEncoder  # Unfitted.
    by: Any = None  # The columns that make segments, or their names if the rows are in `Parts`.


def read_training(
    path: FilePath,
    target: str | None,
    file_options: FileOptions | None = None,
    column_options: ColumnOptions | None = None,
    group: str | None = None,
    by: Sequence[str] = (),
) -> Training:
    """Rows without a label are dropped, with a warning."""
    with recording() as notices, open_source(path, file_options) as source:
        read = _from_svmlight if is_svmlight(source) else _from_table
        training = read(source, target, column_options or ColumnOptions(), group, by)
    return replace(training, layout=replace(training.layout, notices=tuple(notices)))


def _from_svmlight(
    source: FileSource,
    target: str | None,
    options: ColumnOptions,
    group: str | None,
    by: Sequence[str],
) -> Training:
    if target not in (None, "1"):
        raise InputError(
            f"{source.name} is an svmlight file, whose label comes first. Drop --target."
        )
    named = options.roles | {"weight": options.weight, "by": by}
    if flags := [f"--{name}" for name, value in named.items() if value]:
        raise InputError(
            f"{source.name} is an svmlight file, with no named columns. Drop {flags[0]}."
        )
    if source.options.missing:
        raise InputError(f"{source.name} is an svmlight file, which has no gaps. Drop --missing.")
    if group not in (None, QUERY):
        raise InputError(f"{source.name} is an svmlight file, whose only group is {QUERY}.")
    source.count_lines()
    chunks = list(svmlight_chunks(source))
    base = index_base(chunks)
    width = max(int(rows.indices.max(initial=base)) for rows in chunks) + 1 - base
    X = sparse.vstack([rows.matrix(base, width, Tally()) for rows in chunks], format="csr")
    labels, queries, lines = (
        pl.concat(getattr(rows, part) for rows in chunks) for part in ("labels", "queries", "lines")
    )
    labelled = labelled_rows(labels, GAPS, lines, source.name)
    y, spellings = as_classes(labels.filter(labelled), False, source.name)
    groups = None
    if group:
        groups = group_names(queries.alias(QUERY).filter(labelled), lines.filter(labelled), source)
    layout = replace(source.layout(), index_base=base, spellings=spellings, group=group)
    return Training(X if labelled.all() else X[labelled], y, layout, None, groups, TableEncoder())


def _from_table(
    source: FileSource,
    target: str | None,
    options: ColumnOptions,
    group: str | None,
    by: Sequence[str],
) -> Training:
    name, source.expected = source.name, Expected([target] if target else [])
    table = open_table(source, lambda rows: is_header(rows, target, name))
    if target is None:
        raise InputError(
            f"Say with --target which column of {name} to predict. {choices(table.columns)}"
        )
    if not target.isdecimal():  # A slip should show before a long read.
        find_column(target, table.columns, name)
    whole, declared = read_whole(table)
    columns = whole.cells.columns
    target, weight, group = (
        None if each is None else find_column(each, columns, name)
        for each in (target, options.weight, group)
    )
    assert target is not None
    by = segment_columns(by, columns, target, name)
    roles = assign_roles(columns, name, **options.roles)
    features = feature_names(columns, roles, name, target=target, weight=weight, group=group)

    labels = declared.emptied(as_text(require_plain(whole.cells[target])).str.strip_chars())
    is_declared = roles.get(target) == "categorical"
    gaps = [""] if is_declared else non_labels(labels, not declared.speaks_of(target))
    labelled = pl.Series(labelled_rows(labels, gaps, whole.lines, name, table.unit))
    rows, labels = whole.filter(labelled), labels.filter(labelled)
    reader = ColumnReader(rows.cells, source.options, declared, table)
    has_comma = reader.holds_numbers(target) and reader.notation.decimal_comma(labels)
    y, spellings = as_classes(labels, has_comma, f"{name}, column {target!r},", is_declared)
    X = pl.DataFrame([_feature(reader, each, roles.get(each)) for each in features])
    refuse_infinity(X, rows.lines, table)
    weights = None if weight is None else read_weights(reader, rows, weight, table)
    if weights is not None and not weights.any():
        raise InputError(f"{name}: every weight in column {weight!r} is 0.")
    groups = None if group is None else group_names(rows.cells[group], rows.lines, source)
    layout = replace(
        reader.layout(),
        columns=tuple(columns),
        target=target,
        spellings=spellings,
        weight=weight,
        group=group,
    )
    encoder = encoder_for(X, roles, layout, declared).set_params(
        log_scale=options.log_scale, last_year=source.options.last_year
    )
    segments = {each: X[each] if _is_typed(X, each, roles) else reader.cells(each) for each in by}
    return Training(X, y, layout, weights, groups, encoder, segments)


def _is_typed(X: pl.DataFrame, name: str, roles: dict[str, str]) -> bool:
    return name in X.columns and roles.get(name) != "drop"


def segment_columns(
    by: Sequence[str], columns: Sequence[str], target: str | None, source: str
) -> list[str]:
    """Those that --by names."""
    names = list(dict.fromkeys(name for each in by for name in find_columns(each, columns, source)))
    if target in names:
        raise InputError(f"Column {target!r} is the target, so --by cannot divide the rows by it.")
    return names


def is_header(rows: Rows, target: str | None, source: str) -> bool:
    shown = looks_like_header(rows)
    if target is None:
        return shown is not False
    if target.isdecimal():
        if shown is None:
            notify(
                f"{source}: the first row, {listed(rows[0], 3)}, is taken for data. If it names "
                "the columns, give --header."
            )
        return bool(shown)
    # Names such as 2023 and 2024 look like data, but a label would recur below.
    name = match_names([target], rows[0])[0]
    return shown is not False or (name is not None and not any(name in row for row in rows[1:]))


def feature_names(
    columns: list[str], roles: dict[str, str], source: str, **others: str | None
) -> list[str]:
    taken: dict[str, str] = {}
    for flag, name in others.items():
        clash = taken.get(name or "") or ("drop" if roles.get(name or "") == "drop" else None)
        if clash and (flag, clash) != ("group", "drop"):
            raise InputError(f"Column {name!r} is given for both --{clash} and --{flag}.")
        taken |= {name: flag} if name else {}
    if features := [name for name in columns if name not in taken]:
        return features
    raise InputError(f"{source} has no column besides {listed(taken)} to learn from.")


def _feature(reader: ColumnReader, name: str, role: str | None) -> pl.Series:
    """Numbers or dates if every part of the rows would show that, and else as it is."""
    if role == "drop":
        return unused(reader.cells(name))
    if role in ("categorical", "text"):
        return require_plain(reader.cells(name))
    return require_plain(reader.typed(name, role, doubts_stay=True))


def unused(cells: pl.Series) -> pl.Series:
    """A dropped column may hold anything. Names and dates stay, to show how rows are related."""
    if is_text(cells) or cells.dtype.is_integer() or cells.dtype.is_temporal():
        return cells
    return pl.repeat(None, len(cells), dtype=pl.Boolean, eager=True).alias(cells.name)


def encoder_for(
    X: pl.DataFrame, roles: dict[str, str], layout: Layout, declared: Declared
) -> TableEncoder:
    settings: dict[str, Any] = {}
    for name in X.columns:
        if name in roles:
            settings.setdefault(roles[name], []).append(name)
    # The held-out rows, or other columns, may be what shows how the text is written.
    text = {column.name for column in X if column.dtype == pl.String}
    if commas := [comma for name, comma in (layout.decimal_commas or {}).items() if name in text]:
        settings["decimal"] = "comma" if any(commas) else "point"
    settings["missing"] = declared.entries(X.columns) or None
    orders = Counter(order for name, order in (layout.date_orders or {}).items() if name in text)
    return TableEncoder(**settings, date_order=orders.most_common(1)[0][0] if orders else None)


def read_weights(reader: ColumnReader, rows: Chunk, name: str, table: FileTable) -> Floats:
    cells = rows.cells[name]
    values = reader.values(name) if reader.holds_numbers(name) else reader.numbers(name)
    assert values is not None
    weights = values.to_numpy(writable=True)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InputError(
            f"{table.source.place(rows.lines[int(bad[0])])}: the weight in column {name!r} "
            f"is {listed([cells[int(bad[0])]])}. Give each row a number, 0 or more."
        )
    return weights


def group_names(cells: pl.Series, lines: pl.Series, source: FileSource) -> np.ndarray:
    """Each row's group, under a name that it has in any file."""
    spellings, rows = distinct_spellings(require_plain(cells), SYMBOLS)
    if len(gaps := lines.filter(spellings.is_null().gather(rows))):
        raise InputError(
            f"{source.place(gaps[0])}: {cells.name!r} is missing. "
            "Give each row its group, or remove the row."
        )
    return np.array([group_name(each) for each in spellings], dtype=object)[rows]


def refuse_infinity(columns: pl.DataFrame, lines: pl.Series, table: FileTable) -> None:
    """The encoder refuses it too, but cannot name the line."""
    for column in columns:
        if column.dtype.is_float() and (rows := np.isinf(column.to_numpy())).any():
            line = lines[int(rows.argmax())]
            raise InputError(
                f"{table.source.place(line)}: column {column.name!r} is infinite. "
                "Give a finite number, or leave the cell empty."
            )
