"""The parts that a report is made of. All their strings are text, and the template escapes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

from riskbound.inference.layout import Grid

Tone = Literal["good", "weak", "plain"]


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Facts:
    """Named values. Those that are empty are left out."""

    pairs: Mapping[str, "str | Code | list[str] | None"]
    title: str = ""


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Matrix:
    """Each cell is a count and its share of the row."""

    labels: Sequence[str]
    headings: Sequence[str]
    cells: Sequence[Sequence[tuple[int, float]]]
    note: str


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    svg: Markup
    narrow_svg: Markup | None = None  # A figure as wide as the page is drawn again for a phone.


@dataclass(frozen=True)
class Gallery:
    figures: Sequence[Figure]


@dataclass(frozen=True)
class Gauge:
    label: str
    value: str
    length: float  # A percentage of the longest.
    style: Literal["seen", "bound", "guess"]


@dataclass(frozen=True)
class Verdict:
    """What a reader should know if they read nothing else."""

    tone: Tone
    lead: str
    headline: str
    sentences: Sequence[str]
    gauges: Sequence[Gauge] = ()


Block = str | Caution | Facts | Grid | Matrix | Figure | Gallery | Verdict


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    blocks: Sequence[Block]
    appendix: Sequence[Grid] = ()  # Whole tables, of which `blocks` show a part.
    standing: str = ""  # Whether its figures are certified or only observed.


@dataclass(frozen=True)
class Page:
    kind: str
    title: str
    byline: Sequence[str | None]
    sections: Sequence[Section] = ()
