"""What differs between SQLite, PostgreSQL and DuckDB, and how a user's text stays text in each."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from riskbound.runtime.errors import InputError
from riskbound.tables.parsing.gaps import GAPS

# A backslash is an escape under some settings, and line endings are changed in transit.
_UNSAFE = re.compile("([\x00-\x1f\x7f-\xa0\\\\])")
_RENAME = "Rename one of them, and fit again."


@dataclass(frozen=True)
class Dialect:
    """In each template, {0} stands for the operand."""

    title: str
    number: str  # A column as float64, with NULL for a gap.
    seconds: str  # A date or time, since 1970.
    text: str  # As bytes, whatever the column's collation.
    text_as_number: str  # NULL unless the text is a plain number.
    float_suffix: str  # Without it, a literal is an integer or a decimal.
    character: str
    position: str  # The function that finds one text in another.
    fence: str  # Ends a step that the planner must not copy into each place that uses it.
    most_columns: int | None
    longest_name: int | None = None  # In bytes. Longer ones are cut short.
    ignores_case: bool = True  # Of quoted names.
    holds_nul: bool = True
    stops_at_underflow: bool = False
    can_translate: bool = True  # If not, its lower() changes ASCII letters alone.

    def literal(self, value: float) -> str:
        digits = repr(float(value))
        if "inf" in digits:
            digits = digits.replace("inf", "1.7976931348623157e+308")
        if self.float_suffix != "e0" or "e" not in digits:
            digits += self.float_suffix
        return f"({digits})" if digits.startswith("-") else digits  # -- would begin a comment.

    def string(self, text: str) -> str:
        if "\0" in text and not self.holds_nul:
            raise InputError(f"{self.title} cannot hold the NUL in {text!r}. Rename it.")
        pieces = [
            f"{self.character}({ord(piece)})" if at % 2 else "'" + piece.replace("'", "''") + "'"
            for at, piece in enumerate(_UNSAFE.split(text))
            if piece or not text
        ]
        return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"

    def key(self, name: str) -> bytes:
        """Names with one key are one name to the engine."""
        key = name.encode()[: self.longest_name]
        return key.lower() if self.ignores_case else key

    def told_apart(self, names: list[str]) -> list[str]:
        """All the names that share a key end in their place, from 1, so none stands for another."""
        counts = Counter(map(self.key, names))
        if len(counts) == len(names):
            return names
        stems = (name.encode()[: self.longest_name and self.longest_name - 12] for name in names)
        return self.told_apart(
            [
                f"{stem.decode(errors='ignore')}_{place}" if counts[self.key(name)] > 1 else name
                for place, (name, stem) in enumerate(zip(names, stems, strict=True), 1)
            ]
        )

    def require_distinct(self, names: list[str], remedy: str = _RENAME) -> None:
        seen: dict[bytes, str] = {}
        for name in names:
            if (twin := seen.setdefault(self.key(name), name)) != name:
                raise InputError(
                    f"{self.title} takes {twin!r} and {name!r} for the same column. {remedy}"
                )


def quoted(name: str) -> str:
    if not name or "\0" in name:
        raise InputError(f"SQL has no way to write the name {name!r}. Rename it.")
    return '"' + name.replace('"', '""') + '"'


def _or_else_stop(reading: str, wanted: str) -> str:
    """In SQLite any column may hold text, and a cast would quietly read $12 as 0 and 1,200 as 1.

    A query cannot raise an error of its own, but the error for a bad JSON path quotes the path.
    """
    gaps = ", ".join(f"'{gap}'" for gap in GAPS)
    stop = f"json_extract('0', 'Not {wanted}: ' || {{0}})"
    return f"CASE {reading}\n    WHEN trim({{0}}) NOT IN ({gaps})\n    THEN {stop} END"


_DUCKDB = Dialect(
    title="DuckDB",
    number="NULLIF(CAST({0} AS DOUBLE PRECISION), 'NaN')",
    seconds="CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE PRECISION)",
    text='CAST({0} AS TEXT) COLLATE "C"',
    text_as_number="CASE WHEN {0} ~ '^[-+]?[0-9]*[.]?[0-9]+([eE][-+]?[0-9][0-9]?)?$' "
    "AND length({0}) < 200 THEN CAST({0} AS DOUBLE PRECISION) END",
    float_suffix="e0",
    character="chr",
    position="strpos",
    fence="",
    most_columns=None,
)
DIALECTS = {
    "sqlite": Dialect(
        title="SQLite",
        number=_or_else_stop("WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL)", "a number"),
        # The fraction of a second is read apart, since SQLite would round it to a millisecond.
        seconds=_or_else_stop(
            "WHEN {0} GLOB '[0-9][0-9][0-9][0-9]-*' AND date({0}) NOTNULL\n    THEN "
            "strftime('%s', substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789')) "
            "+ CAST('0' || substr({0}, 20) AS REAL)",
            "a date like 2024-01-31",
        ),
        text="CAST({0} AS TEXT)",
        text_as_number="CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL) END",
        float_suffix="",
        character="char",
        position="instr",
        can_translate=False,
        fence="LIMIT -1 OFFSET 0",
        most_columns=2000,
    ),
    # Written so that DuckDB can run it too, and so verify it.
    "postgresql": replace(
        _DUCKDB,
        title="PostgreSQL",
        float_suffix="::float8",
        fence="OFFSET 0",
        most_columns=1600,
        longest_name=63,
        ignores_case=False,
        holds_nul=False,
        stops_at_underflow=True,
    ),
    "duckdb": _DUCKDB,
}
