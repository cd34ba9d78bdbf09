"""Which text an export takes for which level.

No engine can run `predict`'s rules for matching levels, but all can trim text and lower its ASCII
letters. So `predict`'s own matcher is asked about each likely spelling, and its answers are kept.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np

from riskbound.runtime.errors import InputError
from riskbound.tables.parsing.gaps import GAPS
from riskbound.tables.parsing.matching import TRUTH_VALUES, loose_key, match_levels, truth_value

BLANKS = " \t\n\r\xa0"  # Trimmed from both ends of a cell.

Key = TypeVar("Key")


@dataclass(frozen=True)
class Spellings:
    """The code of each trimmed text: the position of its level, or `other`, or `gap`."""

    exact: dict[str, int] = field(default_factory=dict)
    folded: dict[str, int] = field(default_factory=dict)  # Lowered, less any final full stops.
    other: int = 0
    numbers: dict[float, int] = field(default_factory=dict)  # For all other text, such as 12.00.

    @property
    def gap(self) -> int:
        return self.other + 1

    @classmethod
    def learn(
        cls,
        column: str,
        levels: Sequence[str],
        gaps_differ: bool = True,
        gaps: Sequence[str] = GAPS,
    ) -> Self:
        """No text is in both tables, so an engine may try them in either order.

        Unless `gaps_differ` from other text in their effect, their spellings are left out.
        """
        own, other = _positions(column, levels), len(levels)
        groups: dict[str, dict[str, None]] = defaultdict(dict)
        for level in [*own, *gaps]:
            for text in _likely_spellings(level):
                groups[text.rstrip(".").lower()][text] = None
        texts = [text for group in groups.values() for text in group]
        found = zip(texts, match_levels(texts, levels), strict=True)
        codes = {text: other if at < 0 else at for text, at in found}
        codes |= dict.fromkeys(gaps, other + gaps_differ) | own  # A level may be NA.

        exact: dict[str, int] = {}
        folded: dict[str, int] = {}
        for key, group in groups.items():
            if key.isascii() and len({codes[text] for text in group}) == 1:
                folded[key] = codes[next(iter(group))]
            else:  # Case matters here, as with the grades a and A, or with NA and Na.
                exact |= {text: codes[text] for text in group}
        return cls(_without(exact, other), _without(folded, other), other, _numbers(levels))


def by_code(codes: dict[Key, int]) -> dict[int, list[Key]]:
    texts = defaultdict(list)
    for text, code in codes.items():
        texts[code].append(text)
    return texts


def _positions(column: str, levels: Sequence[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for at, level in enumerate(levels):
        if (twin := positions.setdefault(level.strip(BLANKS), at)) != at:
            raise InputError(
                f"Column {column!r} has the levels {levels[twin]!r} and {level!r}, which an export "
                "cannot tell apart, because it trims spaces. Trim the column, and fit again."
            )
    return positions


def _number(level: str) -> str | float:
    return loose_key(level) if (truth := truth_value(level)) is None else truth


def _numbers(levels: Sequence[str]) -> dict[float, int]:
    """A number stands for a level if it does so with any count of zeros after its point."""
    numbers = [float(each) for each in map(_number, levels) if not isinstance(each, str)]
    padded = (np.format_float_positional(each) + "0" * 20 for each in numbers)
    return {n: at for n, at in zip(numbers, match_levels(padded, levels), strict=True) if at >= 0}


def _likely_spellings(level: str) -> list[str]:
    forms = [level, level.rstrip("."), " ".join(level.split())]
    if not isinstance(number := _number(level), str):  # As a column of another type would write it.
        forms += [repr(float(number)), repr(float(number)).removesuffix(".0")]
        forms += [word for word, value in TRUTH_VALUES.items() if value == number]
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    return [case(form) + end for form in forms for case in cases for end in ("", ".")]


def _without(codes: dict[str, int], default: int) -> dict[str, int]:
    return {text: code for text, code in codes.items() if code != default}
