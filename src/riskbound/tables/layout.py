"""What a model remembers of its training file."""

from dataclasses import dataclass
from typing import Any

from riskbound.tables.options import DateOrder


@dataclass(frozen=True)
class Layout:
    """Enough to read the next file alike, and to say in a report which file this was."""

    target: str | None = None
    index_base: int | None = None  # For svmlight.
    spellings: dict[Any, str] | None = None  # Of classes that str() writes otherwise: +1.
    source: str | None = None  # The file's name, without its folder.
    sha256: str | None = None  # Of its bytes, as `sha256sum` gives it.
    columns: tuple[str, ...] = ()  # All of them, in order: they name those of a headerless file.
    weight: str | None = None
    group: str | None = None
    notices: tuple[str, ...] = ()  # What was skipped or assumed in reading it.
    separator: str | None = None
    decimal_commas: dict[str, bool] | None = None  # By column, as is the next.
    date_orders: dict[str, DateOrder] | None = None
    gaps: tuple[str, ...] = ()  # The columns that had some, if only in the held-out rows.
    encoding: str | None = None  # If the file was text.
    sheet: str | None = None
    missing: tuple[str, ...] = ()  # As `--missing` declared it.

    @staticmethod
    def of(model: Any) -> "Layout":
        """The one that `riskbound fit` left on the model. One fitted in Python has a blank."""
        return getattr(model, "_layout", None) or Layout()

    def spell(self, label: object) -> str:
        return (self.spellings or {}).get(label, str(label))
