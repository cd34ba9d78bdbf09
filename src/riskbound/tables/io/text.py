"""From bytes to blocks of whole lines."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.runtime.paths import at_home
from riskbound.tables.io.limits import LONGEST_LINE, MOST_UNPACKED_BYTES

FilePath = str | os.PathLike[str]

STANDARD_INPUT = "-"
UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
UNICODE += ["utf-32", "utf-32-le", "utf-32-be"]
# What Windows saves in Western Europe, Russia, Japan, China and Korea. With more to choose from,
# the few words in a table no longer tell them apart.
CODE_PAGES = ["cp1252", "cp1251", "cp932", "gb18030", "cp949"]
_SAMPLE_BYTES = 2**20
_WORD = re.compile(rb"[^\x01-?]+")


class MissingFileError(InputError, FileNotFoundError):
    """Bad input, which a Python caller also catches as they would from `open`."""


def source_name(path: FilePath) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


@contextmanager
def reading(path: FilePath) -> Iterator[IO[bytes]]:
    try:
        file = at_home(path).open("rb")
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist. Check the name and the folder.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        yield file


def read_bytes(path: FilePath) -> bytes:
    with reading(path) as file:
        return file.read()


def encoding_of(stream: IO[bytes], code_pages: list[str]) -> str | None:
    """Unicode or one of the code pages, or None if the bytes are no text."""
    import chardet

    sample = _sample(stream)
    return chardet.detect(
        sample,
        max_bytes=len(sample) + 1,
        include_encodings=UNICODE + code_pages,
        no_match_encoding=code_pages[0],
    )["encoding"]


def _sample(stream: IO[bytes]) -> bytes:
    """The first words that are not plain ASCII, however far down they are, each once.

    The detector knows prose, and a table's figures and repeats would drown the little that it has.
    """
    while stream.tell() < MOST_UNPACKED_BYTES and (block := stream.read(_SAMPLE_BYTES)):
        if b"\0" in block:  # Words cannot be cut out of these bytes.
            return block
        if not block.isascii():
            words = dict.fromkeys(_WORD.findall(block + stream.read(1024)))  # To the word's end.
            sample = b" ".join(word for word in words if not word.isascii())
            # At the very end, a closing quote would pass for the first half of a character.
            return sample + b"\n" * (sample[-1] < 0xA0)
    return b""


def text_blocks(
    stream: IO[bytes], encoding: str, size: int, skip: int, source: str
) -> Iterator[tuple[int, str]]:
    """Each block's first line number, and its lines, which all end in a line feed."""
    with io.TextIOWrapper(stream, encoding) as file:
        line = 1
        while line <= skip and _rest_of_line(file, line, source):
            line += 1
        while block := file.read(size):
            if not block.endswith("\n"):
                block += _rest_of_line(file, line + block.count("\n"), source)
            # DOS ends a file with Ctrl-Z. Files that were joined end to end each bring a mark.
            block = block.rstrip("\x1a").replace("\ufeff", "")
            yield line, block if block.endswith("\n") else block + "\n"
            line += block.count("\n")


def split_lines(block: str) -> pl.Series:
    return pl.Series([block.removesuffix("\n")]).str.split("\n").explode(empty_as_null=False)


def _rest_of_line(file: IO[str], line: int, source: str) -> str:
    if len(rest := file.readline(LONGEST_LINE)) == LONGEST_LINE:
        raise InputError(
            f"{source}, line {line}: over {LONGEST_LINE:,} characters, the limit for one line."
        )
    return rest
