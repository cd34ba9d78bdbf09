"""Open a table in whichever format its file has."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from riskbound.design.pieces import require_same_columns
from riskbound.runtime.errors import InputError, NoRowsError
from riskbound.tables.io.arff import is_arff, open_arff
from riskbound.tables.io.chunk import Chunk, Skipped
from riskbound.tables.io.delimited import open_delimited
from riskbound.tables.io.outline import HeaderTest
from riskbound.tables.io.parquet import open_parquet
from riskbound.tables.io.patterns import partition_of
from riskbound.tables.io.source import FileSource, Folder
from riskbound.tables.io.statistical import open_statistical
from riskbound.tables.io.table import FileTable


def open_table(source: FileSource, is_header: HeaderTest) -> FileTable:
    if isinstance(source, Folder):
        return _open_folder(source, is_header)
    table = _open_file(source, is_header)
    if not source.is_part or table.outline.header is None:
        return table
    partition = {k: v for k, v in partition_of(source.path).items() if k not in table.columns}
    return replace(table, partition=partition)


def _open_file(source: FileSource, is_header: HeaderTest) -> FileTable:
    if source.kind == "parquet":
        return open_parquet(source)
    if source.kind == "workbook":
        from riskbound.tables.io.workbook import open_workbook  # Few runs need its library.

        return open_workbook(source, is_header)
    if source.kind != "text":
        return open_statistical(source)
    if is_arff(source):
        return open_arff(source)
    if source.first_lines and source.first_lines[0].lstrip().startswith(('{"', '[{"', "<?xml")):
        raise InputError(f"{source.name} is JSON or XML. Save the table as CSV or Parquet.")
    return open_delimited(source, is_header)


def _open_folder(folder: Folder, is_header: HeaderTest) -> FileTable:
    """Rows are counted through all the files."""
    tables: list[FileTable] = []
    for file in folder.files:
        options = folder.options
        if tables:
            options = replace(options, header=tables[0].outline.header is not None)
        with suppress(NoRowsError):
            part = FileSource(file, str(file), options, is_part=True)
            part.expected = folder.expected
            tables.append(open_table(part, is_header))
            require_same_columns(sorted(tables[0].columns), sorted(tables[-1].columns), str(file))
    if not tables:
        raise NoRowsError(f"Every file of {folder.name} is empty.")
    first, names = tables[0], tables[0].columns

    def read(_: Skipped) -> Iterator[Chunk]:
        start = 1
        for table in tables:
            with suppress(NoRowsError):
                for chunk in table.chunks():
                    yield Chunk.numbered(chunk.cells.select(names), start)
                    start += len(chunk.lines)

    def count_rows() -> int:
        return sum(table.count_rows() for table in tables)

    header = first.outline.header and [*first.outline.header, *first.partition]
    outline = replace(first.outline, columns=names, header=header)
    return FileTable(folder, outline, first.separator, read, count_rows, is_tidy=True)
