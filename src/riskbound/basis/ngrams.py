"""Text as the word and character n-grams that it holds.

A text is first folded: its letters lowered, its words parted by one space, and a space put at each
end. Every n-gram is then a piece of that string, and a feature only asks whether it is there. So
any engine that can search a string can compute the features.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from riskbound.runtime.arrays import Floats, Matrix

# These part words. Any other sign, such as £ or !, stays in its word, since it may tell something.
SEPARATORS = ' \t\n\r\xa0.,;:?()[]"/…“”¿、。，'
_LENGTHS = range(3, 6)  # Of the character n-grams, with the spaces around a word.
_SHORTER = "\u2e80"  # From here on a character is a syllable or a word, so two are an n-gram too.
_CONTACT = re.compile(r"\d{5}|\S@\S")  # Of a telephone, an account or an e-mail address.
_LONGEST_WORD = 300  # Characters. The rest of a longer one gives no n-grams.


class _Folding(dict[int, str]):
    """A letter at a time, since no engine knows the rules that `str.lower` has for whole words."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        lower = " " if letter in SEPARATORS else letter.lower()
        return self.setdefault(code, lower if len(lower) == 1 else letter)


_FOLDING = _Folding()


def words_in(text: str | None) -> list[str]:
    return [word for word in (text or "").translate(_FOLDING).split(" ") if word]


@dataclass(frozen=True)
class Vocabulary:
    """Each n-gram is weighted by its inverse document frequency, and each row has the length 1."""

    ngrams: tuple[str, ...]
    weights: Floats

    @classmethod
    def learn(
        cls, texts: Iterable[str | None], most: int, fewest_rows: int, groups: Any = None
    ) -> Self:
        """The commonest n-grams among those in `fewest_rows` texts, and in as many `groups`.

        Copies of a text count once.
        """
        folded = [tuple(words_in(text)) for text in texts]
        distinct = {words: at for at, words in enumerate(dict.fromkeys(folded))}
        # A piece is in no more texts than its words together, which spares counting most pieces.
        bounds = Counter[str]()
        for word, count in Counter(chain.from_iterable(map(set, distinct))).items():
            bounds.update(dict.fromkeys(_pieces(word), count))
        bounds.update(chain.from_iterable(set(_pairs(words)) for words in distinct))
        likely = sorted(ngram for ngram, count in bounds.items() if count >= fewest_rows)
        likely = [ngram for ngram in likely if not _CONTACT.search(ngram)]
        found = cls(tuple(likely), np.ones(len(likely)))._found(list(distinct))
        rows = found.sum(axis=0)
        if groups is not None:
            places = np.unique(groups, return_inverse=True)[1], [distinct[each] for each in folded]
            written = sparse.csr_array((np.ones(len(folded)), places)) @ found
            rows *= (written > 0).sum(axis=0) >= fewest_rows
        commonest = np.argsort(-rows, kind="stable")[:most]
        kept = np.sort(commonest[rows[commonest] >= fewest_rows])
        return cls(
            tuple(likely[j] for j in kept), 1 + np.log((1 + len(distinct)) / (1 + rows[kept]))
        )

    def __call__(self, texts: Iterable[str | None]) -> Matrix:
        found = self._found(list(map(words_in, texts)))
        found.data = self.weights[found.indices]
        lengths = np.sqrt(found.power(2).sum(axis=1))
        found.data /= np.repeat(lengths, np.diff(found.indptr))
        return sparse.csr_matrix(found)

    def foldings(self) -> dict[str, str]:
        """What each character becomes, of those that folding changes and that could then match."""
        letters, folding = {" ", *"".join(self.ngrams)}, _Folding()
        cased = (
            c for c in map(chr, range(sys.maxunicode // 8)) if c.lower() != c
        )  # All are early.
        pairs = ((each, folding[ord(each)]) for each in chain(SEPARATORS, cased))
        return {old: new for old, new in pairs if new != old and new in letters}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {ngram: at for at, ngram in enumerate(self.ngrams)}

    def _found(self, texts: Sequence[Sequence[str]]) -> Matrix:
        """1 where a text holds an n-gram. Each distinct word is cut into pieces only once."""
        words = {word: at for at, word in enumerate(dict.fromkeys(chain.from_iterable(texts)))}
        pieces = _incidence(map(_pieces, words), self._places)
        found = _incidence(texts, words) @ pieces + _incidence(map(_pairs, texts), self._places)
        found.sort_indices()
        found.data[:] = 1
        return found


def _pieces(word: str) -> set[str]:
    padded = f" {word} "
    head, shortest = padded[:_LONGEST_WORD], 2 if max(word) >= _SHORTER else _LENGTHS.start
    lengths = range(shortest, _LENGTHS.stop)
    return {padded, *(head[at : at + n] for n in lengths for at in range(len(head) - n + 1))}


def _pairs(words: Sequence[str]) -> Iterator[str]:
    return (f" {first} {second} " for first, second in pairwise(words))


def _incidence(rows: Iterable[Iterable[str]], places: dict[str, int]) -> Matrix:
    known = [[places[each] for each in row if each in places] for row in rows]
    starts = np.cumsum([0, *map(len, known)])
    columns = np.fromiter(chain.from_iterable(known), np.int32, starts[-1])
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(known), len(places)))
