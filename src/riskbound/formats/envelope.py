"""What surrounds the body of a binary file, so that damage is never mistaken for age.

It is a signature, the format's version, the body's length, the body, and a SHA-256 of all that.
This is the same in every version.
"""

import hashlib
import struct
from dataclasses import dataclass

from riskbound.runtime.errors import InputError
from riskbound.runtime.version import __version__

_HEADER = struct.Struct("<8sIQ")
_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Envelope:
    letters: bytes  # Three, which tell this kind of file.
    version: int  # The one that is written, and the newest that is read.
    name: str
    remedy: str  # For damage.
    error: type[InputError] = InputError

    @property
    def _signature(self) -> bytes:
        """As in PNG, the odd bytes show whether the file was sent as text."""
        return b"\x89" + self.letters + b"\r\n\x1a\n"

    def seal(self, body: bytes, version: int | None = None) -> bytes:
        version = self.version if version is None else version
        content = _HEADER.pack(self._signature, version, len(body)) + body
        return content + hashlib.sha256(content).digest()

    def unseal(self, raw: bytes, source: str) -> tuple[int, bytes]:
        """The format's version, and the body."""
        if not raw:
            raise self.damaged(source, "it is empty")
        if not raw.startswith(self._signature[:4]):
            hint = " It looks like a pickle, which is never loaded." if raw[0] == 0x80 else ""
            raise self.error(f"{source} is not {self.name}.{hint}")
        if len(raw) < _HEADER.size + _DIGEST_BYTES:
            raise self.damaged(source, "it is cut short")
        signature, version, length = _HEADER.unpack_from(raw)
        expected = _HEADER.size + length + _DIGEST_BYTES
        if signature != self._signature:
            raise self.damaged(
                source, "its first bytes were changed, as by a transfer in text mode"
            )
        if len(raw) < expected:
            raise self.damaged(source, f"it is cut short, at {len(raw):,} of {expected:,} bytes")
        if hashlib.sha256(raw[:-_DIGEST_BYTES]).digest() != raw[-_DIGEST_BYTES:]:
            raise self.damaged(source, "its checksum does not match")
        if version > self.version:
            raise self.error(
                f"{source} is in the newer format {version}, and riskbound {__version__} reads "
                f"formats up to {self.version}. Upgrade riskbound."
            )
        return version, raw[_HEADER.size : -_DIGEST_BYTES]

    def damaged(self, source: str, reason: str) -> InputError:
        return self.error(f"{source} is damaged: {reason}. {self.remedy}")
