"""A page of text and grids, written as plain text, Markdown, HTML or LaTeX.

Everything on a page is text: each writer escapes all that its format would act on.
"""

import html
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from rich.cells import cell_len

WIDTH = 80


@dataclass(frozen=True)
class Axis:
    """The scale of a table's column of marks. Places are percentages of its width."""

    origin: float
    ticks: Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Mark:
    """A dot or the end of a bar, with a line through it. Beyond 0 to 100 there is an arrow."""

    style: Literal["dot", "bar"]
    place: float | None
    line: tuple[float, float] | None = None


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    detail: str = ""  # Follows the first cell, in a lighter type.
    mark: Mark | None = None
    chosen: bool = False


@dataclass(frozen=True)
class Grid:
    """The first `names` columns hold text, and the others figures. A string is a subheading.

    The writers here show the cells alone. The HTML report also draws details, marks and the axis.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Row | str]
    note: str = ""
    names: int = 1
    axis: Axis | None = None

    @property
    def lines(self) -> list[Sequence[str] | str]:
        return [row if isinstance(row, str) else row.cells for row in self.rows]


Page = Sequence[Grid | Sequence[str]]  # Grids, and paragraphs of short statements.

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # After \\ they would be options.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",  # LaTeX's default font has no straight quotes.
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        "∞": r"$\infty$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
        "−": "$-$",
        "±": r"$\pm$",
        "χ": r"$\chi$",
        "²": "$^2$",
    }
)


def as_text(page: Page) -> str:
    def paragraph(lines: Sequence[str]) -> str:
        wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        return "\n".join(wrapper.fill(visible(line)) for line in lines)

    def grid(grid: Grid) -> str:
        rows = [
            r if isinstance(r, str) else [*map(visible, r)] for r in [grid.headings, *grid.lines]
        ]
        columns = zip(*(row for row in rows if not isinstance(row, str)), strict=True)
        widths = [max(map(cell_len, column)) for column in columns]
        # Long names give way, by taking a line of their own, before the numbers do.
        widths[0] = min(widths[0], max(12, WIDTH - sum(widths[1:]) - 2 * len(widths[1:])))

        def line(row: Sequence[str] | str) -> str:
            if isinstance(row, str):
                return f"[{visible(row)}]"
            spare = widths[0] - cell_len(row[0])
            name = row[0] + (" " * spare if spare >= 0 else "\n" + " " * widths[0])
            cells = (" " * (w - cell_len(c)) + c for c, w in zip(row[1:], widths[1:], strict=True))
            return "  ".join([name, *cells]).rstrip()

        rule = "-" * (sum(widths) + 2 * len(widths[1:]))
        return "\n".join([paragraph([grid.title]), line(rows[0]), rule, *map(line, rows[1:])])

    return _write(page, paragraph, grid, "\n\n")


def as_markdown(page: Page) -> str:
    def escape(text: str) -> str:
        text = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", visible(text))
        return html.escape(text, quote=False)

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def grid(grid: Grid) -> str:
        others = len(grid.headings) - 1
        rows = (
            [f"**{escape(row)}**", *[""] * others] if isinstance(row, str) else [*map(escape, row)]
            for row in grid.lines
        )
        header = [[*map(escape, grid.headings)], [":--", *["--:"] * others]]
        return f"**{escape(grid.title)}**\n\n" + "\n".join(map(line, [*header, *rows]))

    return _write(page, lambda lines: "  \n".join(map(escape, lines)), grid, "\n\n")


def as_html(page: Page) -> str:
    def escape(text: str) -> str:
        # Notebooks typeset whatever lies between two dollar signs in one run of text.
        return html.escape(visible(text)).replace("$", "<span>$</span>")

    def cell(tag: str, text: str, side: str, more: str = "") -> str:
        style = f"text-align:{side};padding:0.15em 0.7em;white-space:nowrap"
        return f'<{tag} style="{style}"{more}>{escape(text)}</{tag}>'

    def grid(grid: Grid) -> str:
        def line(tag: str, row: Sequence[str] | str) -> str:
            if isinstance(row, str):
                return f"<tr>{cell('th', row, 'left', f' colspan={len(grid.headings)}')}</tr>"
            cells = (cell(tag, text, "right" if at else "left") for at, text in enumerate(row))
            return f"<tr>{''.join(cells)}</tr>"

        return "\n".join(
            [
                '<table style="border-collapse:collapse;margin:1em 0;'
                'font-variant-numeric:tabular-nums">',
                '<caption style="caption-side:top;text-align:left;font-weight:bold;'
                f'white-space:nowrap">{escape(grid.title)}</caption>',
                f'<thead style="border-bottom:1px solid">{line("th", grid.headings)}</thead>',
                "<tbody>",
                *(line("td", row) for row in grid.lines),
                "</tbody></table>",
            ]
        )

    body = _write(page, lambda lines: f"<p>{'<br>'.join(map(escape, lines))}</p>", grid, "\n")
    return f"<div>\n{body}\n</div>".encode("ascii", "xmlcharrefreplace").decode()


def as_latex(page: Page) -> str:
    """Needs no package."""

    def escape(text: str) -> str:
        return re.sub("-(?=-)", "-{}", visible(text).translate(_LATEX))  # -- would be a dash.

    def grid(grid: Grid) -> str:
        count = len(grid.headings)

        def line(row: Sequence[str] | str) -> str:
            if isinstance(row, str):
                return rf"\multicolumn{{{count}}}{{l}}{{\textbf{{{escape(row)}}}}} \\"
            cells = [re.sub(r"(?<![\w.])-(?=[\d$])", "$-$", escape(cell)) for cell in row[1:]]
            return " & ".join([escape(row[0]), *cells]).replace("$-$$", "$-") + r" \\"

        head = [rf"\noindent\begin{{tabular}}{{l{'r' * (count - 1)}}}", line(grid.title), r"\hline"]
        body = [line(grid.headings), r"\hline", *map(line, grid.lines)]
        return "\n".join([*head, *body, r"\hline", r"\end{tabular}"])

    def paragraph(lines: Sequence[str]) -> str:
        return r"\noindent " + " \\\\\n".join(map(escape, lines))

    return _write(page, paragraph, grid, "\n\n\\medskip\n")


def _write(
    page: Page, paragraph: Callable[[Sequence[str]], str], grid: Callable[[Grid], str], gap: str
) -> str:
    return gap.join(
        grid(each) if isinstance(each, Grid) else paragraph(each) for each in page if each
    )


def visible(text: str) -> str:
    """A line break or a terminal's escape code in a name is shown, not obeyed."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
