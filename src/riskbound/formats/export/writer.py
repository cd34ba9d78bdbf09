"""What an export format provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError


class Engine(Protocol):
    """Runs an export, so that it can be compared with the model."""

    name: str

    def run(self, columns: dict[str, Any]) -> tuple[list[Any], Floats]:
        """The labels, and a row of figures beside each. A regression has only figures.

        The figures end with a scorecard's points, and then each reason's position or −1.
        A column is an array of numbers, of seconds, or of text with None for NULL.
        """
        ...


class Output(NamedTuple):
    contents: Sequence[bytes]  # Of each of the writer's files.
    usage: str  # How to use them.


@dataclass(frozen=True)
class Writer:
    write: Callable[..., Output]  # Takes the plan, the files' paths and the options.
    # By what a file adds to the user's name for it: its description, and a pattern for its start.
    files: Mapping[str, tuple[str, bytes]]
    engine: Callable[..., Engine] | None = None  # Takes the plan, the first file and the options.
    options: Sequence[str] = ()

    def paths(self, path: Path) -> list[Path]:
        return [Path(f"{path}{suffix}") for suffix in self.files]


def required(module: str, purpose: str, remedy: str) -> Any:
    """An optional dependency."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"{purpose} needs {module}, which is not installed. {remedy}") from None
