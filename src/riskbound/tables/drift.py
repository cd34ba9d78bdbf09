"""What new rows hold that training did not, summed by column over any number of chunks."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.parsing import cellwise
from riskbound.tables.parsing.gaps import GAPS

_EXAMPLES = 3
_MOST_ALIKE = 3  # More columns than this with one finding share a message.
_MOST_NAMED = 12
_ROWS_TO_SHOW_A_SHIFT = 10

_current: ContextVar["DriftCounts | None"] = ContextVar("drift", default=None)


@dataclass
class Tally:
    """A count of rows, with the first few of them and of their values."""

    count: int = 0
    places: list[int] = field(default_factory=list)
    values: dict[str, None] = field(default_factory=dict)

    def add(self, places: ArrayLike, values: Iterable[str] = ()) -> None:
        places = np.asarray(places)
        self.count += len(places)
        self.places += places[: _EXAMPLES - len(self.places)].tolist()
        for value in values:
            if len(self.values) == _EXAMPLES:
                break
            self.values[value] = None

    def where(self, unit: str) -> str:
        """`line 2`, `lines 2, 5, 9, ...`."""
        places = ", ".join(map(str, self.places)) + ", ..." * (self.count > _EXAMPLES)
        return f"{unit}{'s' * (self.count > 1)} {places}"


class DriftCounts:
    """`unit` is what places count: a file's lines, or a table's rows from 1.

    Gaps are not counted in the columns of `known_gaps`, nor, unless `every_gap`, in those that had
    some when the encoder was fitted.
    """

    def __init__(
        self, unit: str = "row", *, every_gap: bool = False, known_gaps: Container[str] = ()
    ) -> None:
        self.unit, self.every_gap, self._known_gaps = unit, every_gap, known_gaps
        self.remarks: list[str] = []  # Findings that belong to no column.
        self.filled: Counter[str] = Counter()  # The rows of each column that have a value.
        self._tallies: dict[tuple[str, str, str], Tally] = defaultdict(Tally)
        self._majorities: dict[tuple[str, str, str], Tally] = defaultdict(Tally)
        self._places: Ints | None = None
        self._inspected: set[str] = set()

    @contextmanager
    def watching(self, places: ArrayLike | None = None) -> Iterator[None]:
        """Inside the block, an encoder that is given these rows reports here, and not at once."""
        self._places, self._inspected = None if places is None else np.asarray(places), set()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def first_look(self, column: str) -> bool:
        """False if these rows of the column are counted already: a model may encode them twice."""
        is_first = column not in self._inspected
        self._inspected.add(column)
        return is_first

    def add(
        self, column: str, finding: str, outcome: str, rows: Bools, values: Iterable[str] = ()
    ) -> None:
        if rows.any():
            self._tallies[column, finding, outcome].add(self._places_of(rows), values)

    def add_if_most(
        self, column: str, finding: str, outcome: str, rows: Bools, values: Iterable[str]
    ) -> None:
        """Rows that count, in place of those given to `add`, only if most `filled` rows do."""
        self._majorities[column, finding, outcome].add(self._places_of(rows), values)

    def add_gaps(self, column: str, gaps: Bools, had_gaps: bool, outcome: str) -> None:
        if column in self._known_gaps:
            return
        if not had_gaps:
            self.add(column, "had no gaps in training, but is missing", outcome, gaps)
        elif self.every_gap:
            self.add(column, "is missing", "Scored as the gaps in training were.", gaps)

    def _places_of(self, rows: Bools) -> Ints:
        return np.flatnonzero(rows) + 1 if self._places is None else self._places[rows]

    def messages(self, *, in_full: bool = False) -> list[str]:
        """Of many columns with one finding, only the worst is told in full, unless asked."""
        tallies = self._tallies | {
            key: tally
            for key, tally in self._majorities.items()
            if _ROWS_TO_SHOW_A_SHIFT <= self.filled[key[0]] < 2 * tally.count
        }
        alike: dict[tuple[str, str], list[tuple[str, Tally]]] = {}
        for column, finding, outcome in sorted(tallies, key=lambda key: (-tallies[key].count, key)):
            tally = tallies[column, finding, outcome]
            alike.setdefault((finding, outcome), []).append((column, tally))
        messages = []
        for (finding, outcome), columns in alike.items():
            told = [
                f"Column {column!r} {finding} in {counted(tally.count, 'row')} "
                f"({tally.where(self.unit)}){f': {listed(tally.values)}' if tally.values else ''}. "
                + outcome
                for column, tally in columns
            ]
            is_short = in_full or len(told) <= _MOST_ALIKE
            messages += told if is_short else [f"{told[0]} {_so_too(columns[1:])}"]
        return self.remarks + sorted(messages)

    def report(self) -> None:
        for message in self.messages():
            notify(message)


Drifts = Sequence[DriftCounts | None]  # For each column, where its findings go, if anywhere.


class _Unwatched(DriftCounts):
    def first_look(self, column: str) -> bool:
        return False


def unwatched() -> AbstractContextManager[None]:
    """Inside the block an encoder looks for nothing odd, since that is known or does not matter."""
    return _Unwatched().watching()


def columns_with_gaps(X: object) -> tuple[str, ...]:
    columns = X.get_columns() if isinstance(X, pl.DataFrame) else []
    texts = [each for each in columns if isinstance(each.dtype, pl.String)]
    marked = {x.name for x in compress(texts, cellwise.counts(lambda x: x.is_in(GAPS), texts))}
    marked |= {x.name for x in columns if x.dtype.is_float() and np.isnan(x.to_numpy()).any()}
    return tuple(each.name for each in columns if each.has_nulls() or each.name in marked)


def _so_too(columns: list[tuple[str, Tally]]) -> str:
    named = [f"{column!r} ({counted(tally.count, 'row')})" for column, tally in columns]
    rest = ", ..." * (len(named) > _MOST_NAMED)
    return f"So too in {len(named):,} more columns: {', '.join(named[:_MOST_NAMED])}{rest or '.'}"


@contextmanager
def counting_drift() -> Iterator[DriftCounts]:
    """The tally that is watching, or else a new one, which is reported as the block ends."""
    if (current := _current.get()) is not None:
        yield current
        return
    yield (own := DriftCounts())
    own.report()
