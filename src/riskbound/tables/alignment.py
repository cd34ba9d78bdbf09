"""Which of a new file's columns are the ones that a model knows."""

from collections.abc import Sequence
from dataclasses import dataclass

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.io.header import looks_like_header
from riskbound.tables.io.outline import Rows
from riskbound.tables.io.table import FileTable
from riskbound.tables.layout import Layout
from riskbound.tables.parsing.matching import (
    are_positional,
    find_column,
    match_names,
    require_names,
)


@dataclass(frozen=True)
class Alignment:
    features: dict[str, str]  # The file's column for each that the model needs.
    target: str | None
    group: str | None


def is_header(rows: Rows, names: Sequence[str]) -> bool:
    has_names = any(match_names(names, rows[0]))
    return has_names or (are_positional(names) and bool(looks_like_header(rows)))


def align(
    table: FileTable, names: list[str], needed: list[str], layout: Layout, target: str | None
) -> Alignment:
    """`names` are the columns that the model was given, and `needed` those that it uses."""
    if target is not None:
        target = find_column(target, table.columns, table.name)
    has_header = table.outline.header is not None
    if are_positional(names):
        by_name = has_header and all(match_names(names, table.columns))
    else:
        by_name = table.source.options.header is not False
    if not by_name:
        return _by_position(table, names, needed, layout, target)
    if not has_header and needed:
        raise InputError(
            f"The first row of {table.name} names none of the model's columns: {listed(needed)}. "
            "Add a header, or give --no-header if the columns are in the training order."
        )
    features = dict(zip(needed, require_names(needed, table.columns, table.name), strict=True))
    known = set(match_names(names, table.columns))
    spare = [name for name in table.columns if name not in known]
    if target is None and layout.target is not None:
        target = match_names([layout.target], spare)[0]
    elif target is None and len(spare) == 1:  # The model was given no name for it.
        target = spare[0]
    unused = [name for name in table.columns if name not in features.values()]
    return Alignment(features, target, layout.group and match_names([layout.group], unused)[0])


def align_some(table: FileTable, needed: list[str]) -> Alignment:
    """For a model that knows only the columns that it uses, and not the others' places."""
    if not are_positional(needed):
        if table.outline.header is None:
            raise InputError(
                f"The first row of {table.name} names none of the model's columns: "
                f"{listed(needed)}. Add a header like that of the training file."
            )
    elif needed and table.outline.header is None:
        notify(f"{table.name} has no header. Its columns must be where they were in training.")
    found = require_names(needed, table.columns, table.name)
    return Alignment(dict(zip(needed, found, strict=True)), None, None)


def _by_position(
    table: FileTable, names: list[str], needed: list[str], layout: Layout, target: str | None
) -> Alignment:
    """The file may have all the training file's columns, or lack its target, or all but X."""
    columns, head = list(table.columns), table.outline.head
    orders = [names]
    if target is not None:
        columns.remove(target)
    elif layout.columns:
        orders.append(list(layout.columns))
    orders.append([name for name in layout.columns if name != layout.target] or names)
    # A separator at the end of each line makes one more column, with nothing in it.
    ends_empty = bool(head) and not any(row[-1] for row in head) and target != table.columns[-1]
    if ends_empty and len(columns) > max(map(len, orders)):
        columns.pop()
    order = next((order for order in orders if len(order) == len(columns)), None)
    if order is None:
        raise InputError(
            f"{table.name} has {counted(len(table.columns), 'column')}, but the model takes "
            f"{len(names)}. It knows them by position, so they must be in the training order."
        )
    if table.outline.header is not None:
        notify(
            f"The model knows its columns by position, so the names in {table.name} are ignored."
        )
    found = dict(zip(order, columns, strict=True))
    features = {name: found[name] for name in needed}
    return Alignment(
        features, target or found.get(layout.target or ""), found.get(layout.group or "")
    )
