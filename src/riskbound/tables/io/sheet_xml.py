"""What a sheet's XML says and its reader does not: how far it reaches, and what is merged."""

import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO
from xml.etree import ElementTree

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.io.limits import MOST_SHEET_CELLS
from riskbound.tables.io.source import BLOCK_SIZE, FileSource

_FILLED_CELL = r'<(?:\w+:)?c r="[A-Z]{1,3}[0-9]{1,9}"(?:[^>]*[^/>])?>(?:</)?'
_MERGE = re.compile(r'mergeCell ref="([A-Z]{1,3})([0-9]{1,9}):[A-Z]{1,3}([0-9]{1,9})"')
_LONGEST_TAG = 200


@dataclass(frozen=True)
class Geometry:
    """Rows and columns count from 0."""

    left: int  # The first column with a filled cell, where the reader begins.
    merged: dict[int, set[tuple[int, int]]]  # By column: the first and last row of each range.


def sheet_parts(source: FileSource) -> dict[str, str]:
    """Each sheet's file in the archive. The older xls format has none, and small sheets."""
    if not zipfile.is_zipfile(source.path):
        return {}
    with zipfile.ZipFile(source.path) as archive:
        source.require_size(sum(part.file_size for part in archive.infolist()))
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{part}"))
            for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
    return {
        sheet.attrib["name"]: targets[value]
        for sheet in book.iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def geometry(source: FileSource, name: str, part: str) -> Geometry:
    """The reader takes memory for every cell up to the last, so too large a range is refused."""
    height, columns, merged = 0, set[int](), defaultdict[int, set[tuple[int, int]]](set)
    with zipfile.ZipFile(source.path) as archive, archive.open(part) as file:
        for text in _overlapping_blocks(file):
            for letters, top, bottom in _MERGE.findall(text):
                merged[_column(letters)].add((int(top) - 1, int(bottom) - 1))
            tags = pl.Series([text]).str.extract_all(_FILLED_CELL).explode(empty_as_null=False)
            if not len(places := tags.filter(~tags.str.ends_with("</")).str.extract(r'r="(\w+)"')):
                continue
            height = max(height, places.str.extract("([0-9]+)").cast(pl.Int64).sort()[-1])
            columns.update(map(_column, places.str.extract("([A-Z]+)").unique()))
            if height * (width := max(columns) + 1) > MOST_SHEET_CELLS:
                raise InputError(
                    f"The sheet {name!r} of {source.name} reaches row {height:,} and column "
                    f"{width:,}, and the limit is {MOST_SHEET_CELLS:,} cells. Delete any stray "
                    "cells outside the table, or save it as CSV."
                )
    return Geometry(min(columns, default=0), merged)


def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1])) - 1


def _overlapping_blocks(file: IO[bytes]) -> Iterator[str]:
    overlap = b""
    while block := file.read(BLOCK_SIZE):
        yield (overlap + block).decode("latin-1")
        overlap = block[-_LONGEST_TAG:]
