"""What a user can say about a file, where its contents do not. Light enough for `--help`."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from riskbound.runtime.errors import InputError

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Quote = Literal["double", "single", "none"]
MissingValues = Iterable[str | float] | str | float | None

QUOTES = {"double": '"', "single": "'", "none": None}
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file. Whatever is None is found from the contents."""

    sheet: str | None = None
    separator: str | None = None
    quote: Quote | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    last_year: int | None = None
    missing: list[str] | None = None

    @property
    def delimiter(self) -> str | None:
        return _NAMED_SEPARATORS.get(self.separator or "", self.separator)

    def check(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(
                f"The separator must be one character, 'tab' or 'space', not {self.separator!r}."
            )
        if self.skip is not None and not (isinstance(self.skip, int) and self.skip >= 0):
            raise InputError(f"skip must be a number of lines, not {self.skip!r}.")
        if self.last_year is not None and self.last_year not in range(1100, 9999):
            raise InputError(f"last_year must be a year such as 2030, not {self.last_year!r}.")
        if self.header is not None and not isinstance(self.header, bool):
            raise InputError(f"header must be True, False or None, not {self.header!r}.")
        for name, allowed in {
            "quote": Quote,
            "decimal": DecimalMark,
            "date_order": DateOrder,
        }.items():
            if (value := getattr(self, name)) not in (None, *get_args(allowed)):
                raise InputError(f"{name} must be one of {get_args(allowed)}, not {value!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"There is no text encoding {self.encoding!r}. Give a name such as cp1251."
            ) from None


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """What to make of columns, each given by its name or by its position from 1."""

    categorical: list[str] | None = None
    numeric: list[str] | None = None
    drop: list[str] | None = None

    @property
    def roles(self) -> dict[str, Iterable[str] | None]:
        return {"categorical": self.categorical, "numeric": self.numeric, "drop": self.drop}


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(ColumnRoles):
    """The same for a table that a `TableEncoder` will learn from."""

    text: list[str] | None = None
    weight: str | None = None
    log_scale: bool = True

    @property
    def roles(self) -> dict[str, Iterable[str] | None]:
        return super().roles | {"text": self.text}
