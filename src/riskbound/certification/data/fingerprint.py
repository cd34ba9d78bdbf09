"""Recognise the rows that a model was fitted on, since they certify nothing.

Coarse data repeats by chance, so a familiar row proves nothing by itself. But the held-out rows
were new to the training part, and show how often a new row is found there by chance; and the other
way round. A batch that is found much more often than that is not new.
"""

import zlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import fisher_exact

from riskbound.certification.data.rows import count_rows
from riskbound.design.rows import as_rows
from riskbound.runtime.arrays import Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import first_step
from riskbound.runtime.threads import spans
from riskbound.tables.drift import unwatched
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.io.frames import as_frame, as_text, is_frame

Hashes = NDArray[np.unsignedinteger]  # A model keeps 32 bits of each.

_MOST_HASHES = 2**15  # For each part: 128 kB. The least hashes are a random sample of the rows.
_FALSE_ALARM = 1e-3  # For each part.
_HARMLESS_SHARE = 0.01  # Seen rows lower the error count by at most their share of it.
_FEWEST_ROWS_FOR_CHECKSUM = 20  # Fewer coarse rows might all repeat by chance.
_BLOCK_CELLS = 2**20


class DependentRowsError(InputError):
    """The rows given for a certificate are not independent, and no bound allows for that."""


class SeenRowsError(DependentRowsError):
    """The rows given for a certificate are substantially those that the model was fitted on."""


@dataclass(frozen=True)
class Part:
    """A sample of one part's rows, and how often the other part's rows are among them."""

    hashes: Hashes
    coverage: float  # The share of this part's own rows that the sample recognises.
    chance_hits: int
    chance_rows: int

    def under_any_of(self, n_labels: int) -> Self:
        """A new row that repeats a known one has its label too with probability Σp² ≥ 1/K. So
        chance finds a row under some label at most K times as often as under its own."""
        return replace(self, chance_hits=min(n_labels * self.chance_hits, self.chance_rows))

    def after_drift(self, odds_ratio: float) -> Self:
        """For a source that may have moved towards common rows, which are likelier to be here."""
        known = self.coverage * self.chance_rows
        raised, missed = odds_ratio * self.chance_hits, known - self.chance_hits
        hits = int(known * raised / (raised + missed)) if missed > 0 else self.chance_rows
        return replace(self, chance_hits=hits)

    def is_in(
        self, batch: Hashes, harmless: float = _HARMLESS_SHARE, level: float = _FALSE_ALARM
    ) -> bool:
        """A row of `batch` may have several hashes, of which any will do."""
        hits = _count_among(batch, self.hashes)
        chance = self.chance_hits / self.chance_rows
        if hits / len(batch) - chance <= harmless * max(0.0, self.coverage - chance):
            return False
        counts = [
            [hits, self.chance_hits],
            [len(batch) - hits, self.chance_rows - self.chance_hits],
        ]
        return fisher_exact(counts, alternative="greater").pvalue < level


@dataclass(frozen=True)
class Fingerprint:
    training: Part
    held_out: Part
    checksum: int  # Of all rows in any order, for data so coarse that every row is familiar.

    @classmethod
    def of(cls, training: Any, held_out: Any) -> Self:
        """From the hashes of both parts: one pass to find the least, and one to count them."""
        training, held_out = as_rows(training), as_rows(held_out)
        sides = training.positions.map(lambda _, *pair: pair, training, held_out)
        least = sides.map(lambda pair: tuple(map(_least, pair))).fold(
            lambda left, right: tuple(map(_least, left, right))
        )
        counts, checksum = sides.map(partial(_occurrences, least)).fold()
        parts = (
            Part(
                least[own], counts[own][own] / counts[own][2], counts[other][own], counts[other][2]
            )
            for own, other in ((0, 1), (1, 0))
        )
        return cls(next(parts), next(parts), checksum % 2**64)

    @property
    def repeated_share(self) -> float:
        """The share of held-out rows that are also in the training part."""
        return self.training.chance_hits / self.training.chance_rows / self.training.coverage

    @property
    def whole(self) -> Part:
        """Both parts as one. The larger gives the rate of chance."""
        larger, other = sorted((self.training, self.held_out), key=lambda part: part.chance_rows)
        hashes = np.union1d(larger.hashes, other.hashes)
        if larger.coverage < 1:
            hashes = hashes[hashes <= larger.hashes[-1]]
        return replace(larger, hashes=hashes)

    def is_of(self, batch: Hashes) -> bool:
        """Whether these are all the rows of the fit, and no others."""
        return len(batch) >= _FEWEST_ROWS_FOR_CHECKSUM and _checksum(batch) == self.checksum

    def refuse_seen(self, batch: Hashes) -> None:
        if self.is_of(batch):
            finding = "These are the rows that the model was fitted on"
        elif self.training.is_in(batch):
            finding = "These rows include some that the model was fitted on, beyond chance repeats"
        elif self.held_out.is_in(batch):
            finding = "These rows include some that the model was chosen on, beyond chance repeats"
        else:
            return
        raise SeenRowsError(
            f"{finding}, so its error on them is too optimistic and bounds nothing. "
            "Give rows that it has not seen."
        )

    def refuse_relabelled(self, batch: Hashes) -> None:
        """A row is hashed with its label, so `batch` has a column for each label."""
        for part in self.training, self.held_out:
            if part.under_any_of(batch.shape[1]).is_in(batch):
                raise SeenRowsError(
                    "These rows include some that the model was fitted or chosen on, with other "
                    "labels, so they are not new and bound nothing. Give rows that it has not seen."
                )


def remembers_rows(model: Any) -> bool:
    """Whether it is a fitted `CertifiedClassifier`."""
    return hasattr(model, "_fingerprint")


def _least(*hashes: Hashes | None) -> Hashes:
    present = [np.empty(0, np.uint32), *(each for each in hashes if each is not None)]
    ordered = np.sort(np.concatenate(present))  # Many times quicker than np.unique's hash table.
    return np.r_[ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]][:_MOST_HASHES].copy()


def _occurrences(least: tuple[Hashes, ...], pair: tuple[Hashes | None, ...]) -> tuple[Any, int]:
    """For each part: its rows among each part's least, and all its rows. Then their checksum."""
    present = [least[0][:0] if hashes is None else hashes for hashes in pair]
    counts = [(*(_count_among(hashes, kept) for kept in least), len(hashes)) for hashes in present]
    return tuple(counts), sum(map(_checksum, present))


def _count_among(hashes: Hashes, ordered: Hashes) -> int:
    is_found = hashes <= ordered[-1]
    candidates = hashes[is_found]
    is_found[is_found] = ordered[np.searchsorted(ordered, candidates)] == candidates
    return int(np.count_nonzero(is_found.any(axis=1) if is_found.ndim > 1 else is_found))


def hash_inputs(model: Any, X: Any, labels: Ints | None) -> Hashes:
    """Encoded rows are hashed if possible, so that column order and spelling do not matter."""
    if isinstance(first := first_step(model), TableEncoder):
        with unwatched():
            X = first.transform(X)
    return hash_rows(X, np.zeros(count_rows(X), np.intp) if labels is None else labels)


def hash_rows(X: Any, labels: Ints) -> Hashes:
    """The same for equal rows with equal labels, dense or sparse, on any machine."""
    values = as_numbers(X)
    sums = row_sums(values, np.arange(values.shape[1]))
    return (mix(sums + labels.astype(np.uint64)) >> np.uint64(32)).astype(np.uint32)


def as_numbers(X: Any) -> Matrix:
    """Any rows as a matrix, with a checksum in place of each text."""
    if sparse.issparse(X):
        return X.tocsr()
    if not is_frame(X) and (X := as_array(X)).dtype.kind in "biuf":
        return X
    return np.column_stack([_as_numbers(column) for column in as_frame(X)])


def row_sums(values: Matrix, places: Ints) -> NDArray[np.uint64]:
    """The sum of each row's hashed cells, with the columns taken to be in these `places`."""
    if sparse.issparse(values):
        cells = hash_cells(values.data, places[values.indices])
        running = np.cumsum(np.append(np.uint64(0), cells))
        return running[values.indptr[1:]] - running[values.indptr[:-1]]
    blocks = spans(len(values), _BLOCK_CELLS // len(places))
    return np.concatenate([hash_cells(values[rows], places).sum(axis=1) for rows in blocks])


def as_array(X: Any) -> np.ndarray:
    # A list of documents as fixed-width text would pad each to the length of the longest.
    is_text = isinstance(X, list | tuple) and isinstance(X[0], str)
    try:
        return np.asarray(X, dtype=object if is_text else None).reshape(len(X), -1)
    except ValueError:  # Rows of different lengths, which only the estimator understands.
        return np.array([[repr(row)] for row in X], dtype=object)


def _as_numbers(column: pl.Series) -> np.ndarray:
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy()
    text = as_text(column).fill_null("")
    # 24 bits survive the rounding to float32.
    codes = {cell: zlib.crc32(cell.encode()) >> 8 for cell in text.unique()}
    return text.replace_strict(codes, return_dtype=pl.Float64).to_numpy()


def as_single(values: np.ndarray) -> NDArray[np.float32]:
    """Rounding forgives the last digits, which a CSV round trip loses. A gap equals a gap."""
    with np.errstate(over="ignore"):
        return np.nan_to_num(values.astype(np.float32) + 0, copy=False, nan=-np.pi)


def hash_cells(values: np.ndarray, columns: Ints) -> NDArray[np.uint64]:
    """0 for a zero."""
    rounded = as_single(values)
    cells = rounded.view(np.uint32) | (columns.astype(np.uint64) << np.uint64(32))
    return mix(cells) * (rounded != 0)


def mix(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser. Saved fingerprints depend on it, so it must never change."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def _checksum(hashes: Hashes) -> int:
    return int(hashes.sum(dtype=np.uint64))
