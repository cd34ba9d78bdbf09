"""Weka's ARFF files, dense or sparse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.io.chunk import Chunk
from riskbound.tables.io.source import BLOCK_SIZE, FileSource
from riskbound.tables.io.table import FileTable, typed_table

_DECLARATION = re.compile(r"\s*(@relation|@attribute)\s+(.*?)\s*", re.I)
_TYPE = re.compile(r"('[^']*'|\"[^\"]*\"|\S+)\s+(?:(date)\b|integer\b|real\b|numeric\b).*", re.I)
_ROW_WEIGHT = re.compile(r"\s*[^%@\s].*,\s*\{\s*[\d.eE+-]+\s*\}\s*")
_CELLS_A_CHUNK = 2**19


def is_arff(source: FileSource) -> bool:
    lines = (line.strip() for _, block in source.head_blocks() for line in block.split("\n"))
    first = next((line for line in lines if line and not line.startswith("%")), "")
    return re.match(r"@relation\s", first, re.I) is not None


def open_arff(source: FileSource) -> FileTable:
    lines = _Lines(source)
    with lines.refusing_faults():
        names, kinds = zip(*lines.parsed()["attributes"], strict=True)
    types = [pl.Float64 if kind == "NUMERIC" else pl.String for kind in kinds]

    def read(names: list[str]) -> Iterator[Chunk]:
        lines = _Lines(source)
        with lines.refusing_faults():
            rows = ((*row, lines.number) for row in lines.parsed()["data"])
            while some := list(islice(rows, 1 + _CELLS_A_CHUNK // len(names))):
                *columns, numbers = zip(*some, strict=True)
                cells = map(pl.Series, names, columns, types)
                yield Chunk(pl.DataFrame(list(map(_declared, cells, kinds))), pl.Series(numbers))

    return typed_table(source, names, read, source.count_lines())


def _declared(column: pl.Series, kind: str | list[str]) -> pl.Series:
    return column.cast(pl.Categorical) if isinstance(kind, list) else column


class _Lines:
    """A file's lines as the library takes them, and the number of the last that it took."""

    def __init__(self, source: FileSource) -> None:
        self._source, self.number = source, 0

    def __iter__(self) -> Iterator[str]:
        for first, block in self._source.blocks(BLOCK_SIZE):
            for self.number, line in enumerate(block.split("\n")[:-1], first):
                if "}" in line and _ROW_WEIGHT.fullmatch(line):
                    raise InputError(
                        f"{self._source.name}, line {self.number}: the row has a weight in braces. "
                        "Make the weights an attribute, and name it with --weight."
                    )
                yield _in_plain_form(line)

    def parsed(self) -> dict[str, Any]:
        import arff

        return arff.load(iter(self), return_type=arff.DENSE_GEN)

    @contextmanager
    def refusing_faults(self) -> Iterator[None]:
        from arff import ArffException

        try:
            yield
        except InputError:
            raise
        except (ArffException, ValueError) as error:
            fault = re.sub("(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
            raise InputError(
                f"{self._source.name}, line {self.number}: this is not valid ARFF ({fault}). "
                "Mend or remove the line."
            ) from None


def _in_plain_form(line: str) -> str:
    """The library lacks dates, rounds integers, and wants a space and no tab after a keyword."""
    if (declaration := _DECLARATION.fullmatch(line)) is None:
        return line
    keyword, rest = declaration.groups()
    if keyword.lower() == "@relation":
        return "@relation table"
    if typed := _TYPE.fullmatch(rest):
        rest = f"{typed[1]} {'string' if typed[2] else 'numeric'}"
    return f"{keyword} {rest}"
