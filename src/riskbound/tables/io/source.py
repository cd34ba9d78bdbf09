"""A file or standard input, which can be read from its start as often as is needed."""

import codecs
import hashlib
import re
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from riskbound.runtime.errors import InputError, NoRowsError
from riskbound.runtime.notices import notify
from riskbound.runtime.paths import at_home
from riskbound.tables.io.fork_guard import require_polars
from riskbound.tables.io.limits import MOST_UNPACKED_BYTES
from riskbound.tables.io.packing import DAMAGE, unpacker
from riskbound.tables.io.patterns import part_files
from riskbound.tables.io.text import (
    CODE_PAGES,
    STANDARD_INPUT,
    UNICODE,
    FilePath,
    encoding_of,
    reading,
    source_name,
    text_blocks,
)
from riskbound.tables.layout import Layout
from riskbound.tables.options import FileOptions

BLOCK_SIZE = 2**22  # Characters: enough to keep Polars busy, and a few tens of megabytes as cells.

_SIGNATURES = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb"PAR1\x15": "parquet",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "Stata",
    rb"\$FL[23]@": "SPSS",
    rb"\x00{12}\xc2\xea\x81\x60": "SAS",
    rb"HEADER RECORD\*{7}LIB": "SAS transport",
}
_HEAD_BYTES = 4096
_HEAD_BLOCK_SIZE = 2**16
_FIRST_LINES, _MOST_SNIFFED = 200, 2**22
_CHARACTERS_A_COLUMN = 2000  # Each column of a chunk costs as much time as this much text.


@dataclass(frozen=True)
class Expected:
    """What the target, a formula or a model tells of a file before it is read."""

    columns: Collection[str] = ()  # They show which sheet is meant.
    numbers: Collection[str] = ()  # Those that a model reads as numbers, and not as value labels.
    words: Collection[str] = ()  # Those that it reads as categories.
    times: Collection[str] = ()  # Those of the numbers that are dates or times of day.
    sheet: str | None = None
    encoding: str | None = None  # Unless the file is in Unicode.


def block_size(width: int) -> int:
    return max(BLOCK_SIZE, min(width * _CHARACTERS_A_COLUMN, 8 * BLOCK_SIZE))


@contextmanager
def open_source(
    path: FilePath, options: FileOptions | None = None, *, is_part: bool = False
) -> Iterator["FileSource"]:
    """A pipe is first copied to disk, since a late row may settle how an early one is read."""
    options = options or FileOptions()
    options.check()
    require_polars()
    is_standard = str(path) == STANDARD_INPUT
    if is_standard and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("Nothing is piped to standard input. Give a file's name in place of -.")
    if not is_standard and (file := at_home(path)).is_file():
        yield FileSource(file, str(path), options, is_part)
        return
    if not is_standard and (files := part_files(Path(path))):
        yield Folder(files, str(path), options)
        return
    with (
        nullcontext(sys.stdin.buffer) if is_standard else reading(path) as pipe,
        TemporaryDirectory(prefix="riskbound-") as folder,
    ):
        with (file := Path(folder, "input")).open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield FileSource(file, source_name(path), options)


class FileSource:
    """`is_part` says that it is one of several files of a table."""

    def __init__(self, path: Path, name: str, options: FileOptions, is_part: bool = False) -> None:
        self.path, self.name, self.options, self.is_part = path, name, options, is_part
        self.expected = Expected()  # A caller that knows more sets it before any reading.
        self.sheet: str | None = None  # The one that was read.
        with reading(path) as file:
            self._unpack = unpacker(path, file.read(_HEAD_BYTES), name, options.sheet)
        with self._unpacked() as stream:
            head = stream.read(_HEAD_BYTES)
        self.kind = next(
            (kind for mark, kind in _SIGNATURES.items() if re.match(mark, head)), "text"
        )
        self._is_told = False
        if head.startswith(b"\x89RBM"):
            raise InputError(f"{name} is a model file. Give a table or an svmlight file here.")
        if len(head) < _HEAD_BYTES and not head.strip():
            raise NoRowsError(f"{name} is empty.")
        if self.kind != "text" and self._unpack:
            raise InputError(f"{name} is a compressed {self.kind} file. Unpack it first.")
        if options.sheet is not None and self.kind != "workbook" and not self._unpack:
            raise InputError(f"{name} is not a workbook, so it has no sheets. Drop --sheet.")

    @property
    def unit(self) -> str:
        """What a place in it is called."""
        return "line" if self.kind == "text" else "row"

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    @cached_property
    def sha256(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def encoding(self) -> str:
        if self.options.encoding:
            return self.options.encoding
        known = self.expected.encoding
        with self._unpacked() as stream:
            try:
                found = encoding_of(stream, CODE_PAGES if _is_unicode(known) else [str(known)])
            except ValueError:
                raise InputError(
                    f"The training file was in {known}. Give --encoding for {self.name} too."
                ) from None
        if found is None:
            raise InputError(
                f"{self.name} is not text. Give a CSV, Parquet, xlsx or svmlight file, or "
                "name its encoding with --encoding."
            )
        return found

    def layout(self) -> Layout:
        return Layout(
            source=Path(self.name).name,
            sha256=self.sha256,
            encoding=self.encoding if self.kind == "text" else None,
            sheet=self.sheet,
            missing=tuple(self.options.missing or ()),
        )

    @contextmanager
    def _unpacked(self) -> Iterator[IO[bytes]]:
        try:
            with self._unpack() if self._unpack else self.path.open("rb") as stream:
                yield stream
        except UnicodeError:
            raise InputError(
                f"{self.name} is not valid {self.encoding}. Name its encoding with --encoding."
            ) from None
        except DAMAGE as error:
            if not self._unpack:
                raise InputError(f"Cannot read {self.name}: {error}.") from None
            raise InputError(f"{self.name} is compressed, but cut short or damaged.") from None

    def blocks(self, size: int, skip: int = 0) -> Iterator[tuple[int, str]]:
        """The text past `skip` lines, as whole lines, each block with its first line's number."""
        encoding = self.encoding
        is_assumed = not self.options.encoding and _is_unicode(self.expected.encoding)
        with self._unpacked() as stream:
            for line, block in text_blocks(stream, encoding, size, skip, self.name):
                if is_assumed and not (self._is_told or _is_unicode(encoding) or block.isascii()):
                    self._is_told = True
                    word = next(w for w in re.split(r"[ \t\n,;|\"]", block) if not w.isascii())
                    notify(
                        f"{self.name} is not UTF-8, so it is read as {encoding}. If {word[:40]!r} "
                        "looks wrong, name its encoding with --encoding."
                    )
                yield line, block

    def head_blocks(self) -> Iterator[tuple[int, str]]:
        return self.blocks(_HEAD_BLOCK_SIZE, self.options.skip or 0)

    @cached_property
    def first_lines(self) -> list[str]:
        """Some that are not blank, to tell the format by."""
        lines, size = [], 0
        for _, block in self.head_blocks():
            lines += [line for line in block.split("\n") if line.strip()]
            size += len(block)
            if len(lines) >= _FIRST_LINES or (size > _MOST_SNIFFED and len(lines) > 2):
                break
        return lines[:_FIRST_LINES]

    def count_lines(self) -> int:
        """Without keeping any, so that a file too large to read whole is refused beforehand."""
        size, lines = 0 if self._unpack else self.path.stat().st_size, 0
        with self._unpacked() as stream:
            while size <= MOST_UNPACKED_BYTES and (block := stream.read(BLOCK_SIZE)):
                size, lines = max(size, stream.tell()), lines + block.count(b"\n")
        self.require_size(size)
        return lines

    def require_size(self, unpacked_bytes: int) -> None:
        if unpacked_bytes > MOST_UNPACKED_BYTES:
            raise InputError(
                f"{self.name} is over {MOST_UNPACKED_BYTES / 2**30:g} GiB unpacked, the limit for "
                "a file that is read whole. Give a sample of its rows."
            )


class Folder(FileSource):
    """Several files that are read as one. The first that is not empty shows their format."""

    def __init__(self, files: list[Path], name: str, options: FileOptions) -> None:
        self.files = [file for file in files if file.stat().st_size] or files
        super().__init__(self.files[0], name, options)

    @property
    def unit(self) -> str:
        return "row"

    @cached_property
    def sha256(self) -> str:
        sums = (FileSource(file, str(file), self.options).sha256 for file in self.files)
        return hashlib.sha256("".join(sums).encode()).hexdigest()


def _is_unicode(encoding: str | None) -> bool:
    return codecs.lookup(encoding or "utf-8").name in UNICODE
