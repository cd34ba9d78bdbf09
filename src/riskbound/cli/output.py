"""Results on standard output. No text is ever read as markup."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

_WIDEST_PROSE = 100
_ASCII = str.maketrans({"∞": "Inf", "±": "+/-", "χ": "X", "²": "2"})


def say(text: str = "") -> None:
    """A paragraph: wrapped for a terminal, and left on one line for programs."""
    if sys.stdout.isatty():
        width = min(_WIDEST_PROSE, shutil.get_terminal_size().columns)
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    print(text)


def say_written(model: Path | None, report: Path | None) -> None:
    if model or report:
        say()
    if model:
        say(f"Saved to {model}.")
    if report:
        say(f"The report is in {report}.")


def say_if_private(model: Any, path: Path | None, aside: bool = False) -> None:
    """Of a model that was just saved. `aside` is for when standard output holds JSON."""
    from riskbound.formats.privacy import about_private_file, rows_held

    if path and (forms := rows_held(model)):
        text = about_private_file(path, forms)
        print(text, file=sys.stderr) if aside else say(text)


def print_page(page: str) -> None:
    print(page if "utf" in (sys.stdout.encoding or "utf").lower() else page.translate(_ASCII))


def print_json(value: Any) -> None:
    from riskbound.runtime.json_text import to_json

    print(to_json(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> None:
    """The first `names` columns hold text, and the others figures."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(
            Text(heading), justify="left" if index < names else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 1000)
    with console.capture() as captured:  # Rich would exit by itself on a broken pipe.
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
