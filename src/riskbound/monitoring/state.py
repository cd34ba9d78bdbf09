"""All that a monitor has learnt, and the file that holds it.

The file's body is zlib of a line of JSON, a line feed, and the bytes of the arrays. A field that is
added to any class here, or renamed, makes a new format.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from riskbound.certification.explaining.stability import Reference
from riskbound.formats.atomic import replacing
from riskbound.formats.codec import decode, encode
from riskbound.formats.envelope import Envelope
from riskbound.monitoring.e_process import EProcess
from riskbound.monitoring.memory import Checksums, GroupVisits, RowCounts
from riskbound.runtime.errors import InputError
from riskbound.runtime.version import __version__
from riskbound.tables.io.text import read_bytes

DETAILED_BATCHES = 12  # The earlier ones keep only their least stable column.
FORMAT = 1
ENVELOPE = Envelope(
    b"RBS",
    FORMAT,
    "a state of riskbound monitor, and is left as it is. Give the state another name",
    "Restore a copy, or start a new state and give it the batches again.",
)


@dataclass
class Ledger:
    rows: RowCounts = field(default_factory=RowCounts)
    checksums: Checksums = field(default_factory=Checksums)


@dataclass
class State:
    """It holds counts, figures and hashes, never a row or a name from one."""

    model: str  # A digest.
    batches: list[dict[str, Any]] = field(default_factory=list)
    # By rate: its process, and each batch's number, rows, mean loss and logarithm of the evidence.
    processes: dict[str, EProcess] = field(default_factory=dict)
    histories: dict[str, list[list[Any]]] = field(default_factory=dict)
    scored: Ledger = field(default_factory=Ledger)  # Every row.
    labelled: Ledger = field(default_factory=Ledger)
    unfinished: dict[int, RowCounts] = field(default_factory=dict)  # Of partly labelled batches.
    groups: GroupVisits = field(default_factory=GroupVisits)
    reference: Reference | None = None  # For a model that has none.

    @classmethod
    def read(cls, path: Path, model: str) -> Self:
        """A new state if there is no file, or an empty one such as `mktemp` leaves."""
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Give the state the name of a file.")
        if not path.exists() or not path.stat().st_size:
            return cls(model)
        _, body = ENVELOPE.unseal(read_bytes(path), str(path))
        try:
            text, _, arrays = zlib.decompress(body).partition(b"\n")
            state = cls._from_data(decode(json.loads(text)["state"], memoryview(arrays)))
        except (zlib.error, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ENVELOPE.damaged(str(path), f"its contents are malformed ({error})") from error
        if state.model != model:
            raise InputError(
                f"{path} is the state of another model, or of another certificate. Give that "
                "model, or start a new state under another name."
            )
        return state

    @classmethod
    def _from_data(cls, data: dict[str, Any]) -> Self:
        def ledger(rows: dict[str, Any], checksums: dict[str, Any]) -> Ledger:
            return Ledger(RowCounts(**rows), Checksums(**checksums))

        parts: dict[str, Any] = {
            "processes": {name: EProcess(**each) for name, each in data["processes"].items()},
            "scored": ledger(**data["scored"]),
            "labelled": ledger(**data["labelled"]),
            "unfinished": {at: RowCounts(**each) for at, each in data["unfinished"].items()},
            "groups": GroupVisits(**data["groups"]),
            "reference": data["reference"] and Reference(**data["reference"]),
        }
        return cls(**data | parts)

    def write(self, path: Path) -> None:
        block = bytearray()
        document = {"written_by": __version__, "state": encode(asdict(self), block, "the state")}
        body = json.dumps(document, allow_nan=False).encode() + b"\n" + block
        try:
            with replacing(path) as file:
                file.write(ENVELOPE.seal(zlib.compress(body, level=1)))
        except OSError as error:  # That of a full disk names no file.
            raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def updating(path: Path, model: str) -> Iterator[State]:
    """The state, which is saved if the block ends well. Any other run waits for its turn.

    The lock is on a file of its own, since the state's is replaced. It ends with its process.
    """
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    with FileLock(target.with_name(f".{target.name}.lock")):
        yield (state := State.read(path, model))
        state.write(path)
