"""What the rows hold, as numbers and hashes that do not depend on how the table was saved."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array

from riskbound.certification.data.fingerprint import as_numbers, as_single, mix, row_sums
from riskbound.certification.data.rows import SPLIT_STREAM
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.notices import recording
from riskbound.runtime.threads import spans
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.encoding.categorical import distinct_spellings
from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.io.frames import as_frame, is_frame
from riskbound.tables.parsing.codes import find_codes
from riskbound.tables.parsing.matching import assign_roles, level_key, truth_value

_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Content:
    values: Matrix
    names: list[str] | None  # Of the columns, if a `TableEncoder` chose them.
    hashes: NDArray[np.uint64]  # Equal for equal rows, in whatever order the columns are.

    @classmethod
    def of(cls, X: Any, encoder: TableEncoder | None) -> Self:
        """With an encoder, only the columns that it uses count: a row number does not."""
        if getattr(X, "shape", ())[1:] == (0,):
            check_array(X)  # For its refusal, in scikit-learn's words.
        if encoder is None or sparse.issparse(X):
            values, names = as_numbers(X), None
        elif hasattr(encoder, "dropped_"):
            values, names = cell_values(X, encoder), [each.name for each in encoder._columns]
        else:
            values, names = _before_a_fit(as_frame(X), encoder)
        return cls(values, names, row_sums(values, _column_ranks(values)))

    def shuffled(self, truth: Ints, seed: int) -> tuple[Ints, np.random.Generator]:
        """The rows in random order, and a generator for any further draws.

        A seed alone would hold out the same places of every file, which is not random if the file
        is sorted. So a checksum of the rows joins the seed, and they are first put in one order.
        """
        labelled = mix(self.hashes + truth.astype(np.uint64))
        generator = np.random.default_rng([seed, SPLIT_STREAM, int(labelled.sum())])
        return generator.permutation(np.argsort(labelled, kind="stable")), generator


def plain_columns(X: Any) -> pl.DataFrame:
    """Any table. Another library's model may take lists in its cells, which become text."""
    if not is_frame(X):
        return as_frame(X)
    frame = nw.from_native(X, eager_only=True)
    odd = [name for name, kind in frame.schema.items() if kind.is_nested() or kind == nw.Binary]
    texts = {name: list(map(repr, frame[name].to_list())) for name in odd}
    series = (nw.new_series(*each, backend=frame.implementation) for each in texts.items())
    return as_frame(frame.with_columns(*series).to_native() if odd else X)


def fitted_to(X: Any, encoder: TableEncoder | None) -> TableEncoder | None:
    if encoder is None or sparse.issparse(X):
        return None
    with recording(quietly=True):  # The fit on the training part will say what there is to say.
        return encoder if hasattr(encoder, "dropped_") else clone(encoder).fit(X)


def _before_a_fit(table: pl.DataFrame, encoder: TableEncoder) -> tuple[Matrix, list[str]]:
    """Floats that vary and hold no code are used as they are, so the encoder judges the rest."""
    given = encoder._roles
    roles = assign_roles(table.columns, **given)
    plain = [name for name, kind in table.schema.items() if kind.is_float() and name not in roles]
    seeks_codes = encoder.missing is None  # Declared ones may be in any column.
    plain = [name for name in plain if seeks_codes and not find_codes(table[name].to_numpy())]
    floats = as_single(table.select(plain).to_numpy()).reshape(table.height, len(plain))
    # The first stays with the rest, since an encoder refuses a table with no column of use.
    spared = np.flatnonzero((floats != floats[0]).any(axis=0))[1:]
    others = table.drop(names := [plain[j] for j in spared])
    named = {role: [name for name in roles if roles[name] == role] for role in given}
    fitted: Any = fitted_to(others, clone(encoder).set_params(**named))
    values = np.hstack([cell_values(others, fitted), floats[:, spared]])
    return values, [*(each.name for each in fitted._columns), *names]


def cell_values(X: Any, encoder: TableEncoder | None) -> Matrix:
    """A number for each cell that the encoder reads, before any scaling or pooling."""
    if encoder is None or not encoder._columns:
        return as_numbers(X)
    columns = encoder._find_columns(X)
    values = np.empty((len(columns[0]), len(columns)), np.float32, order="F")
    for j, (encoding, column) in enumerate(zip(encoder._columns, columns, strict=True)):
        read = encoding.values if isinstance(encoding, NumberColumn) else level_checksums
        values[:, j] = as_single(read(column))
    return values


def level_checksums(column: pl.Series) -> Floats:
    spellings, rows = distinct_spellings(column)
    return np.array([np.nan if each is None else _level(each) for each in spellings])[rows]


def _level(spelling: str) -> int:
    """Yes, TRUE and 1 are alike. 24 bits survive the rounding to float32."""
    truth = truth_value(spelling)
    return zlib.crc32(level_key(spelling).encode()) >> 8 if truth is None else truth


def _column_ranks(values: Matrix) -> Ints:
    """A place for each column that depends on what it holds, and not on where it is."""
    sums = np.zeros(values.shape[1], np.uint64)
    if sparse.issparse(values):
        np.add.at(sums, values.indices, as_single(values.data).view(np.uint32))
    else:
        for rows in spans(len(values), _BLOCK_CELLS // len(sums)):
            sums += as_single(values[rows]).view(np.uint32).sum(axis=0, dtype=np.uint64)
    return np.argsort(np.argsort(sums, kind="stable"))
