"""How a text file separates and quotes its fields, as its first lines show.

Of two readings, the better is the one that gives more lines the same number of fields.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from riskbound.tables.options import QUOTES, FileOptions
from riskbound.tables.parsing.gaps import GAPS

_DELIMITERS = "\t;|,"  # A tie goes to the earlier: commas also occur in text and in numbers.
_COMMA_NUMBER = re.compile(r"-?\d+(,\d+)?")
_GUTTER = re.compile(r"[ \t]*\t[ \t]*|  +")
_NUMBER_FIELD = re.compile(r"(^|\s)[-+]?[\d.]+(\s|$)")
_FEWEST_SINGLE_QUOTED = 0.05  # Of the lines. Free text has some 'quoted' cells too.


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # A space stands for any run of spaces and tabs.
    quote: str | None = '"'
    has_gutters: bool = False  # A single space is then part of a field, as in New York.
    has_escapes: bool = False  # A backslash then takes the meaning from a quote or a delimiter.

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        csv.field_size_limit(2**31 - 1)
        if self.has_gutters:
            lines = (_GUTTER.sub("\t", line.strip()) + "\n" for line in lines)
        elif self.delimiter == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        if self.has_escapes:  # Any other backslash stays, as in MySQL's \N.
            lines = (self._backslash.sub(lambda m: m[1] or "\\\\", line) for line in lines)
        return csv.reader(
            lines,
            delimiter="\t" if self.has_gutters else self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.has_escapes else None,
            skipinitialspace=True,
            strict=strict,
        )

    @cached_property
    def _backslash(self) -> re.Pattern[str]:
        return re.compile(rf"(\\[\\\"'\n{re.escape(self.delimiter)}])|\\")

    def regularity(self, lines: list[str], strict: bool = False) -> float:
        """The share of records that have the commonest width. `strict` also counts bad quoting."""
        reader, widths = self.reader(lines, strict), []
        while reader.line_num < len(lines):
            try:
                widths.append(len(next(reader)))
            except (csv.Error, StopIteration):
                widths.append(0)
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values(), default=0) / len(widths)

    def with_escapes_shown(self, text: str) -> "Dialect":
        """It has them if they mend the text, which they do not in a path that ends in one."""
        escapes = (f"\\{each}" for each in (self.quote, self.delimiter) if each)
        if self.has_escapes or "\\" not in text or not any(each in text for each in escapes):
            return self
        lines, escaping = text.splitlines(keepends=True), replace(self, has_escapes=True)
        return escaping if escaping.regularity(lines, True) > self.regularity(lines, True) else self

    def quoted_and_bare(self, lines: list[str]) -> tuple[list[str], list[str]]:
        """The filled fields of each sort. A field of several lines is not understood."""
        quote, end = re.escape(self.quote or "\0"), re.escape(self.delimiter)
        within = rf"(?:[^{quote}\\]|{quote}{quote}|\\.)*+"
        field = re.compile(rf" *(?:{quote}({within}){quote} *(?:{end}|$)|([^{end}]+))")
        found = [each for line in lines for each in field.findall(line[:10_000])]
        return [q for q, _ in found if q], [b.strip() for _, b in found if b.strip()]


def sniff(lines: list[str], options: FileOptions) -> Dialect:
    lines = [line + "\n" for line in lines] or ["\n"]
    quote = QUOTES[options.quote or "double"]
    dialect = _separated(lines, options.delimiter, quote)
    if options.quote is None and any("'" in line for line in lines):
        single = _separated(lines, options.delimiter, "'")
        dialect = single if _is_single_quoted(lines, single, dialect) else dialect
    return dialect.with_escapes_shown("".join(lines))


def quoting_style(dialect: Dialect, lines: list[str]) -> str:
    """What the rows have in quotes: "all" cells, all "text" as R has, or only "some"."""
    quoted, bare = dialect.quoted_and_bare([line for line in lines if dialect.delimiter in line])
    if not quoted or any(cell not in GAPS and _is_word(cell) for cell in bare):
        return "some"
    return "text" if bare or all(map(_is_word, quoted)) else "all"


def _is_word(cell: str) -> bool:
    return cell not in ("TRUE", "FALSE") and re.search(r"[^\W\deE]", cell) is not None


def _separated(lines: list[str], delimiter: str | None, quote: str | None) -> Dialect:
    def best(dialects: Iterable[Dialect], lines: list[str] = lines) -> tuple[float, Dialect]:
        return max(((each.regularity(lines), each) for each in dialects), key=lambda pair: pair[0])

    aligned = [Dialect(" ", quote), Dialect(" ", quote, has_gutters=True)]
    if delimiter is not None:
        return best(aligned)[1] if delimiter == " " else Dialect(delimiter, quote)
    if hint := re.fullmatch(r'"?sep=([^"])"?\s*', lines[0]):  # Excel's own way to say it.
        return Dialect(hint[1], quote)
    if (
        lines[1:]
        and "," not in lines[0]
        and all(_COMMA_NUMBER.fullmatch(x[:-1]) for x in lines[1:])
    ):
        return Dialect(";", quote)  # One name, over one column with decimal commas.
    score, dialect = best(Dialect(each, quote) for each in _DELIMITERS)
    if score < 0.5:
        score, spaced = best(aligned)
        return spaced if score > 0.7 else dialect
    if dialect.delimiter == "\t" and score < 1:
        return best([dialect, *aligned], _without_prose(lines))[1]
    return dialect


def _without_prose(lines: list[str]) -> list[str]:
    """A title may have as many words as the table has columns. A header lies just above numbers."""
    has_number = [_NUMBER_FIELD.search(line) is not None for line in lines[1:]] + [False]
    return [line for line, below in zip(lines, has_number, strict=True) if below or "\t" in line]


def _is_single_quoted(lines: list[str], single: Dialect, double: Dialect) -> bool:
    lines = [line.rstrip("\n") for line in lines]
    quoted, bare = single.quoted_and_bare(lines)
    if len(quoted) <= len(double.quoted_and_bare(lines)[0]) or any(x[0] == "'" for x in bare):
        return False
    gain = single.regularity(lines) - double.regularity(lines)
    return gain > 0 or (gain == 0 and len(quoted) >= _FEWEST_SINGLE_QUOTED * len(lines))
