"""Compressed files and zip archives."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype"}  # Office files are zip archives too.
_ABOUT_THE_DATA = re.compile(r"(read_?me|licen[cs]e|index)(\..*)?|.*\.(md|pdf|names|html?)", re.I)


def unpacker(path: Path, head: bytes, name: str, member: str | None) -> Opener | None:
    """What opens the contents of a packed file; None for any other file."""
    for mark, decompress in _DECOMPRESSORS.items():
        if re.match(mark, head):
            return partial(decompress, path, "rb")
    if not head.startswith(b"PK\x03\x04"):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            files = [each.filename for each in archive.infolist() if not each.is_dir()]
    except DAMAGE:
        return None
    if _DOCUMENT_PARTS.intersection(files):
        return None
    return partial(_open_member, path, _chosen(files, member, name), name)


def _chosen(files: list[str], wanted: str | None, name: str) -> str:
    base = {file: PurePosixPath(file).name for file in files}
    files = [file for file in files if not base[file].startswith(".")]  # macOS adds these.
    if wanted is None:
        found = [file for file in files if not _ABOUT_THE_DATA.fullmatch(base[file])] or files
    else:
        found = [file for file in files if wanted in (file, base[file])]
    if len(found) != 1:
        raise InputError(
            f"{name} is a zip archive of {listed(files, 12) or 'no file'}. "
            "Give --sheet the name of the one file to read."
        )
    return found[0]


@contextmanager
def _open_member(path: Path, member: str, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        try:
            stream = archive.open(member)
        except RuntimeError:
            raise InputError(
                f"{name} has a password, or a compression that cannot be read. Unpack it first."
            ) from None
        with stream:
            yield stream
