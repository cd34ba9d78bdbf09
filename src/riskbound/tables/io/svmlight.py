"""The svmlight format: on each line a label, then `index:value` for every value that is not 0."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed
from riskbound.tables.drift import Tally
from riskbound.tables.io.limits import LARGEST_INDEX
from riskbound.tables.io.source import FileSource, block_size
from riskbound.tables.io.text import split_lines

_LINE = r"^([^\s:;]+\s+)?(qid:\d+\s*|\d+:[^\s:,;]+\s*)+$"
_BARE_LABEL = r"^[-+.\d]*$"


def is_svmlight(source: FileSource) -> bool:
    """Whether most of the first lines, bare labels aside, have the form."""
    if source.kind != "text" or source.options.separator is not None:
        return False
    lines = _first_lines(source)
    matches = lines.filter(~lines.str.contains(_BARE_LABEL)).str.contains(_LINE)
    return matches.any() and (matches.sum() > len(matches) / 2 or matches[0])


def has_only_labels(source: FileSource) -> bool:
    """As an svmlight file has where every row is all zeros."""
    return source.kind == "text" and _first_lines(source).str.contains(_BARE_LABEL).all()


def _first_lines(source: FileSource) -> pl.Series:
    return pl.Series(
        [line.partition("#")[0].strip() for line in source.first_lines], dtype=pl.String
    )


@dataclass(frozen=True)
class SparseRows:
    """Some lines of a file, with the indices as they are written."""

    labels: pl.Series  # Text; null on a line that has none.
    queries: pl.Series  # Likewise, what follows qid:.
    lines: pl.Series
    rows: Ints
    indices: Ints
    values: Floats

    def matrix(self, index_base: int, width: int, unknown: Tally) -> Matrix:
        """A CSR matrix. The lines that have other indices are added to `unknown`."""
        columns = self.indices - index_base
        known = (columns >= 0) & (columns < width)
        if not known.all():
            lines = self.lines.gather(np.unique(self.rows[~known]))
            unknown.add(lines, map(str, np.unique(self.indices[~known])))
        places = self.rows[known].astype(np.int32), columns[known].astype(np.int32)
        return sparse.csr_matrix((self.values[known], places), shape=(len(self.labels), width))


def svmlight_chunks(source: FileSource) -> Iterator[SparseRows]:
    is_empty = True
    for line, block in source.blocks(block_size(1), source.options.skip or 0):
        if len((rows := parse_svmlight(block, source.name, line)).lines):
            is_empty = False
            yield rows
    if is_empty:
        raise InputError(f"{source.name} has no rows.")


def index_base(chunks: Iterable[SparseRows]) -> int:
    return 0 if any((rows.indices == 0).any() for rows in chunks) else 1


def describe_unknown(unknown: Tally, source: str, base: int, width: int) -> str:
    return (
        f"{source}: ignored the values at index {listed(unknown.values)} in "
        f"{counted(unknown.count, 'row')} ({unknown.where('line')}). The model has features "
        f"{base} to {width + base - 1}; check that the file is numbered in the same way."
    )


def parse_svmlight(text: str, source: str, first_line: int = 1) -> SparseRows:
    token, line = pl.col("token"), pl.col("line")
    records = (
        split_lines(text)
        .to_frame("token")
        .with_columns(token.str.replace("#.*", ""), line=pl.int_range(pl.len()) + first_line)
        .with_columns(token.str.extract_all(r"\S+"), query=token.str.extract(r"qid:(\S+)"))
        .filter(token.list.len() > 0)
        .with_columns(label=token.list.first().str.extract("^([^:]+)$"))
        .with_row_index("row")
    )
    pair = token.str.splitn(":", 2).struct
    entries = (
        records.select("row", line, token.list.slice(pl.col("label").is_not_null().cast(pl.Int64)))
        .explode("token", empty_as_null=False)
        .filter(~token.str.starts_with("qid:"))
        .with_columns(
            index=pair[0].cast(pl.Int64, strict=False), value=pair[1].cast(pl.Float64, strict=False)
        )
    )

    def refuse(table: pl.DataFrame, fault: pl.Expr, column: str, complaint: str) -> None:
        if len(found := table.filter(fault)):
            culprit = listed([found[column][0]])
            raise InputError(f"{source}, line {found['line'][0]}: {culprit} {complaint}")

    index, value, label = pl.col("index"), pl.col("value"), pl.col("label")
    malformed = value.is_null() | (index < 0).fill_null(True)
    refuse(entries, malformed, "token", "is not of the form index:number. Mend or remove it.")
    too_large = f"has an index over {LARGEST_INDEX:,}, the limit. Number the features in turn."
    refuse(entries, index > LARGEST_INDEX, "token", too_large)
    refuse(entries, ~value.is_finite(), "token", "is not finite. Give a number, or remove the row.")
    rows, indices = entries["row"].to_numpy(), entries["index"].to_numpy()
    if ((np.diff(indices) <= 0) & (np.diff(rows) == 0)).any():  # Ascending indices cannot repeat.
        repeated = ~pl.struct("row", "index").is_first_distinct()
        refuse(entries, repeated, "token", "repeats an index. Give each feature once.")
    refuse(records, label.str.contains(","), "label", "is several labels. Give each row one.")
    not_finite = ~label.cast(pl.Float64, strict=False).is_finite()
    refuse(records, not_finite, "label", "cannot be a label. Give a class, or remove the row.")
    values = entries["value"].to_numpy()
    return SparseRows(records["label"], records["query"], records["line"], rows, indices, values)
