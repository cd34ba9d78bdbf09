"""What a part of a formula can evaluate to, besides constants and arrays of numbers or truths."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed
from riskbound.tables.parsing.matching import match_levels


class Unusable(InputError):
    """A function's arguments are wrong. Whoever knows where the call is adds the place."""


@dataclass(frozen=True)
class Factor:
    levels: list[Any]  # Text, numbers or truths; the reference first.
    codes: Ints  # Positions among the levels; −1 for none of them.

    @classmethod
    def of(cls, value: Any) -> "Factor":
        if isinstance(value, Factor):
            return value
        if not isinstance(value, np.ndarray):
            raise Unusable("A single column is needed here.")
        levels, codes = np.unique(value, return_inverse=True)
        codes[value != value] = -1
        plain = [_as_level(level) for level in levels.tolist() if level == level]
        places = {level: at for at, level in enumerate(dict.fromkeys(plain))}
        return cls(plain, codes).recoded(list(places), map(places.__getitem__, plain))

    def position(self, level: object) -> int:
        level = int(level) if isinstance(level, float) and level.is_integer() else level
        if (position := match_levels([level], self.levels)[0]) < 0:
            raise Unusable(
                f"There is no level {level!r}. The levels are {listed(self.levels, 10)}."
            )
        return position

    def recoded(self, levels: list[Any], places: Iterable[int]) -> "Factor":
        """With other `levels`, among which the present ones have these `places`, or −1."""
        return Factor(levels, np.array([*places, -1])[self.codes])

    def reordered(self, positions: list[int]) -> "Factor":
        """Only the levels at these positions, in this order."""
        new_codes = np.full(len(self.levels) + 1, -1)
        new_codes[positions] = np.arange(len(positions))
        return Factor([self.levels[at] for at in positions], new_codes[self.codes])

    def with_reference(self, position: int) -> "Factor":
        return self.reordered([position, *(k for k in range(len(self.levels)) if k != position)])

    def without_unused(self) -> "Factor":
        return self.reordered(np.flatnonzero(np.bincount(self.codes + 1)[1:]).tolist())


@dataclass(frozen=True)
class Expansion:
    """Several columns of numbers, such as a spline's, which are named by their count from 1."""

    matrix: Floats


@dataclass(frozen=True)
class Gappy:
    """A value that is missing in some rows. Numbers are NaN there, and categories have no level."""

    value: Any
    gaps: Bools

    @classmethod
    def of(cls, value: Any, gaps: Bools) -> Any:
        """The plain value, if nothing is missing."""
        return cls(value, gaps) if gaps.any() else value

    @classmethod
    def around(cls, present: Any, gaps: Bools) -> Any:
        """From the value in the other rows. A constant, such as their mean, has no gaps."""

        def spread(values: Any, blank: Any) -> Any:
            result = np.full((len(gaps), *values.shape[1:]), blank, values.dtype)
            result[~gaps] = values
            return result

        if isinstance(present, Factor):
            return cls(Factor(present.levels, spread(present.codes, -1)), gaps)
        if isinstance(present, Expansion):
            return cls(Expansion(spread(present.matrix, np.nan)), gaps)
        if isinstance(present, np.ndarray) and present.ndim:
            return cls(spread(present, False if present.dtype == bool else np.nan), gaps)
        return present


def split_gaps(value: Any) -> tuple[Any, Any]:
    """The value in every row, and its gaps or False."""
    return (value.value, value.gaps) if isinstance(value, Gappy) else (value, np.False_)


def present(value: Any) -> Any:
    """The value in the rows that have one."""
    return take(value.value, ~value.gaps) if isinstance(value, Gappy) else value


def take(value: Any, rows: Any) -> Any:
    """A constant is the same in any rows."""
    match value:
        case Gappy():
            return Gappy.of(take(value.value, rows), value.gaps[rows])
        case Factor():
            return Factor(value.levels, value.codes[rows])
        case Expansion():
            return Expansion(value.matrix[rows])
    return value[rows] if isinstance(value, np.ndarray) else value


@dataclass(frozen=True)
class Memory:
    """What one call in a formula has learnt from the training rows, as plain data."""

    state: dict[str, Any]
    weights: Floats | None  # Those of the training rows; None for any other rows.

    def recall(self, key: str, learn: Callable[[Floats], Any]) -> Any:
        if self.weights is not None and key not in self.state:
            self.state[key] = np.asarray(learn(self.weights)).tolist()
        return self.state[key]


def _as_level(value: Any) -> Any:
    """As in R, numbers that print alike are one level: 0.1 + 0.2 is 0.3."""
    if not isinstance(value, float):
        return value
    if 2**53 <= abs(value) < np.inf:
        raise Unusable("Codes this long lose digits as numbers. Make the column text.")
    value = value if value.is_integer() else float(level_name(value))
    return int(value) if value.is_integer() else value


def level_name(level: object) -> str:
    if isinstance(level, bool):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def numbers(value: Any) -> Any:
    if isinstance(value, Factor | str | Expansion):
        found = "several columns" if isinstance(value, Expansion) else "text or categories"
        raise Unusable(f"Numbers are needed here, not {found}.")
    return np.asarray(value, dtype=np.float64)


def column(value: Any) -> Floats:
    if not isinstance(value, np.ndarray | Factor | Expansion) or not numbers(value).ndim:
        raise Unusable("A column is needed here, not a constant.")
    return numbers(value)


def whole(value: Any, name: str, least: int, most: int = 100) -> int:
    if not isinstance(value, float | int) or not least <= value <= most or value % 1:
        raise Unusable(f"{name} must be a whole number from {least} to {most}.")
    return int(value)
