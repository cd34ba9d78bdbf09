"""Which columns are free text, and how one is encoded."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from riskbound.basis.curves import FEWEST_ROWS
from riskbound.basis.ngrams import Vocabulary
from riskbound.runtime.arrays import Matrix
from riskbound.runtime.notices import counted
from riskbound.tables.io.frames import as_text
from riskbound.tables.parsing.number_text import sample

# Of a row's n-grams. Words then want about the penalty that standardised numbers do.
LENGTH = 6.0

_FEWEST_TEXTS = 20
_PHRASE, _SENTENCE = 2.5, 6  # Words in the mean cell.
_UNSPACED = 8  # Characters in the mean cell, of a script that has no spaces.
_PERSONAL = re.compile(r"(?i)name|addr|street|e.?mail")


@dataclass(frozen=True)
class TextColumn:
    """Word and character n-grams, as in `TextBasis`. A gap is a text with no words."""

    has_gaps: ClassVar[bool] = False

    name: str
    vocabulary: Vocabulary

    @classmethod
    def learn(cls, column: pl.Series, most: int, groups: Any) -> Self | None:
        """None if all its words are rare."""
        vocabulary = Vocabulary.learn(as_text(column).to_list(), most, FEWEST_ROWS, groups)
        return cls(column.name, vocabulary) if vocabulary.ngrams else None

    @property
    def features(self) -> list[str]:
        return [f"{self.name} has {ngram!r}" for ngram in self.vocabulary.ngrams]

    @property
    def summary(self) -> str:
        return f"free text, {counted(len(self.vocabulary.ngrams), 'n-gram')}"

    def encode(self, column: pl.Series) -> Matrix:
        return LENGTH * self.vocabulary(as_text(column).to_list())


def is_free_text(column: pl.Series, max_levels: int) -> bool:
    """Too many different phrases for a category. Names and addresses are no phrases."""
    if column.dtype != pl.String or _PERSONAL.search(column.name):
        return False
    filled = column.drop_nulls()
    if filled.n_unique() <= max(_FEWEST_TEXTS, min(max_levels, len(filled) / 2)):
        return False
    cells = sample(filled)
    words, small, unspaced = (
        np.mean(cells.str.count_matches(pattern).to_numpy())
        for pattern in (r"\b\p{L}+\b", r"\b\p{Ll}+\b", r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
    )
    is_spaced = np.mean(cells.str.contains(" ").to_numpy()) > 0.5
    capitalised = np.mean(cells.str.count_matches(r"\b\p{Lu}\p{L}*\b").to_numpy())
    is_prose = words >= _SENTENCE or (words >= _PHRASE and capitalised <= max(small, 1))
    return bool((is_spaced and is_prose) or unspaced >= _UNSPACED)
