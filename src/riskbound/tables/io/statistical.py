"""Stata, SPSS and SAS files, with their value labels and declared gaps."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.io.chunk import Chunk
from riskbound.tables.io.frames import narrowed
from riskbound.tables.io.source import FileSource
from riskbound.tables.io.table import FileTable, typed_table
from riskbound.tables.parsing.matching import match_names

_READERS = {
    "Stata": "read_dta",
    "SPSS": "read_sav",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
}


def open_statistical(source: FileSource) -> FileTable:
    cells, labels = _load(source)
    names, expected = cells.columns, source.expected
    numbers, known = (
        set(match_names([*each], names)) for each in (expected.numbers, expected.words)
    )

    def labelled(column: pl.Series) -> pl.Series:
        """Labels stand for the values if all have one. A few labels only annotate a scale."""
        own = {} if column.name in numbers else labels.get(column.name, {})
        values = column.drop_nulls().unique().to_list()
        if not own or not (column.name in known or all(value in own for value in values)):
            return column
        levels = {value: str(own.get(value, value)).strip() for value in values}
        in_order = dict.fromkeys(levels[value] for value in sorted(levels))
        return column.replace_strict(levels, default=None, return_dtype=pl.Enum(list(in_order)))

    def read(names: list[str]) -> Iterator[Chunk]:
        columns = (labelled(_plain(column)) for column in cells)
        yield Chunk.numbered(pl.DataFrame(dict(zip(names, columns, strict=True))))

    return typed_table(source, names, read, cells.height)


def _load(source: FileSource) -> tuple[pl.DataFrame, dict[str, dict[Any, str]]]:
    """The cells, with null for each declared gap, and each column's label for each value."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{source.name} is a {source.kind} file, which needs pyreadstat. "
            'In a checkout of riskbound, run: pip install ".[stats]"'
        ) from None
    source.require_size(source.path.stat().st_size)
    read = getattr(pyreadstat, _READERS[source.kind])
    try:
        cells, about = read(source.path, output_format="polars", encoding=source.options.encoding)
        labels = about.variable_value_labels
        # SAS keeps its labels in a catalogue beside the data.
        catalogues = source.path.with_suffix(".sas7bcat"), source.path.with_name("formats.sas7bcat")
        if source.kind == "SAS" and (found := [each for each in catalogues if each.is_file()]):
            formats = pyreadstat.read_sas7bcat(found[0], output_format="polars")[1].value_labels
            labels = {name: formats.get(key, {}) for name, key in about.variable_to_label.items()}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{source.name} is a {source.kind} file that cannot be read: {error}. Save it again, "
            "or name the encoding of its text with --encoding."
        ) from None
    return cells, labels


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.str.strip_chars().replace("", None)
    return narrowed(column.fill_nan(None)) if column.dtype.is_float() else column
