"""`save` and `load`.

Inside its envelope, a model file is zlib of a line of JSON, a line feed, and the arrays' bytes.
"""

import json
import os
import zlib
from typing import Any

from riskbound.formats.atomic import replacing
from riskbound.formats.codec import UnknownTypeError, decode, encode
from riskbound.formats.envelope import Envelope
from riskbound.formats.fitted import require_fitted
from riskbound.formats.migration import from_format_1
from riskbound.formats.privacy import rows_held
from riskbound.formats.records import TooNewError
from riskbound.formats.registry import name_of
from riskbound.formats.soundness import smoke_test
from riskbound.runtime.errors import InputError, ModelFileError
from riskbound.runtime.memory import usable_bytes
from riskbound.runtime.version import __version__
from riskbound.tables.io.text import read_bytes

FORMAT = 2

_ENVELOPE = Envelope(
    b"RBM", FORMAT, "a riskbound model file", "Copy it again, or fit a new model.", ModelFileError
)
seal, _unseal = _ENVELOPE.seal, _ENVELOPE.unseal
_HARMLESS_BYTES = 2**25


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, with its encoding and certificate, to one file that holds no code.

    The file is complete or untouched. A model that could not be loaded again is refused. If the
    model holds training rows, as an SVM does, only its owner can read the file.
    """
    block = bytearray()
    tree = encode(model, block, "the model")
    if not (isinstance(tree, dict) and "params" in tree):
        raise InputError(f"Cannot save a {type(model).__name__}. Call save(model, path).")
    require_fitted(model)
    text = json.dumps({"written_by": __version__, "model": tree}, allow_nan=False)
    try:
        smoke_test(decode(json.loads(text)["model"], memoryview(block)))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"This {type(model).__name__} could not be loaded again ({error}). If it was changed "
            "after it was fitted, fit it again."
        ) from error
    with replacing(path, private=bool(rows_held(model))) as file:
        file.write(seal(zlib.compress(text.encode() + b"\n" + block, level=1)))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `riskbound fit` wrote. No code from the file is run."""
    version, body = _unseal(read_bytes(path), str(path))
    payload = _inflate(body, str(path))
    try:
        end = payload.index(b"\n")
        document = json.loads(payload[:end])
        tree = from_format_1(document["model"]) if version == 1 else document["model"]
        model = decode(tree, memoryview(payload)[end + 1 :])
        if name_of(type(model)) is None:
            raise ValueError("no model")
        smoke_test(model)
    except UnknownTypeError as error:
        raise ModelFileError(
            f"{path} holds a {error}, which riskbound {__version__} does not know. "
            f"Upgrade to the release that wrote it, {document.get('written_by')}."
        ) from None
    except TooNewError as error:
        raise ModelFileError(f"{path} holds a {error}. Upgrade scikit-learn to load it.") from None
    except MemoryError:
        raise _too_large(str(path)) from None
    except Exception as error:  # Parts that do not fit together can fail in any way.
        raise ModelFileError(
            f"{path} is damaged: its contents are malformed ({error}). Fit a new model."
        ) from error
    return model


def _inflate(body: bytes, source: str) -> bytes:
    """A few megabytes can unpack to gigabytes, and the arrays then take as much again."""
    stream = zlib.decompressobj()
    try:
        payload = stream.decompress(body, room := max(_HARMLESS_BYTES, usable_bytes() // 2))
    except zlib.error:
        payload = b""
    if not stream.eof and len(payload) == room:
        raise _too_large(source)
    if not stream.eof:
        raise ModelFileError(f"{source} is damaged: its body is malformed. Fit a new model.")
    return payload


def _too_large(source: str) -> ModelFileError:
    return ModelFileError(
        f"{source} needs more memory than is usable. Load it on a larger machine."
    )
