"""A folder, or a pattern such as parts/*.csv, as the files of one table."""

import glob
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from riskbound.runtime.errors import InputError
from riskbound.runtime.paths import at_home

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def part_files(data: Path) -> list[Path] | None:
    """The files in a folder, or that match a pattern. None if `data` is neither."""
    path = at_home(data)
    if path.is_dir():
        found = list(_contents(path))
    elif not path.exists() and glob.has_magic(str(path)):
        matches = map(Path, glob.glob(str(path), recursive=True))
        found = [file for each in matches for file in _itself_or_contents(each)]
    else:
        return None
    if not (files := sorted({each.absolute() for each in found if each.is_file()})):
        raise InputError(f"No file matches {data}. Check the name and the folder.")
    return files


def partition_of(file: Path) -> dict[str, str | None]:
    """The columns that Hive, Spark and pandas keep in the names of folders, as in plan=gold."""
    folders = takewhile(lambda folder: "=" in folder.name, file.parents)
    pairs = [folder.name.split("=", 1) for folder in folders][::-1]
    return {unquote(name): None if text == _NO_VALUE else unquote(text) for name, text in pairs}


def _contents(folder: Path) -> Iterator[Path]:
    for each in folder.iterdir():
        if "=" in each.name or not each.name.startswith("_"):
            yield from [] if each.name.startswith(".") else _itself_or_contents(each)


def _itself_or_contents(path: Path) -> Iterator[Path]:
    return _contents(path) if "=" in path.name and path.is_dir() else iter([path])
