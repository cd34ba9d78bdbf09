"""The rows and columns that a classifier was fitted on, and what was done to them."""

from collections.abc import Iterator
from typing import Any

from riskbound.certification.describe import findings, use_of_rows
from riskbound.certification.wrappers.subsampled import Subsampled
from riskbound.inference.layout import Grid, Row
from riskbound.report.blocks import Block, Caution, Facts, Section
from riskbound.report.subject import Subject
from riskbound.report.tables import MOST_IN_SECTION, abridged
from riskbound.runtime.nesting import find
from riskbound.runtime.notices import counted, listed
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.encoding.categorical import CategoryColumn
from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.encoding.text import TextColumn

_FIRST_COLUMNS = 12
_MOST_CLASSES_NAMED = 30


def data_section(subject: Subject) -> Section:
    model, layout, first = subject.model, subject.layout, subject.steps[0]
    encoder = first if isinstance(first, TableEncoder) else None
    others = subject.steps[bool(encoder) : -1]
    evaluated = counted(subject.evaluation.rows, "row") if subject.evaluation else None
    facts = {
        "Evaluated on": evaluated and ", ".join(filter(None, [subject.source.source, evaluated])),
        "Fitted on": ", ".join(filter(None, [layout.source, _size(model)])),
        "Target": layout.target,
        "Compared with": subject.source.target,
        "Classes": listed(subject.spelt(subject.classes), _MOST_CLASSES_NAMED),
        "Groups": layout.group or getattr(model, "_group_column", None),
        "Split": _split(subject) if subject.was_searched else None,
        "Weights": layout.weight
        and f"{layout.weight}. They steer the fit; errors count as 1 each.",
        "Encoding": _encoding(encoder) if encoder else None,
        "Then" if encoder else "Preprocessing": [" ".join(repr(step).split()) for step in others],
    }
    blocks: list[Block] = [Facts(facts), *map(Caution, notices(subject))]
    if encoder is None or not encoder._columns:
        return Section("data", "Data", blocks)
    rows = [Row([name, f"left out: {reason}"]) for name, reason in encoder.dropped_.items()]
    rows += [Row([column.name, _treatment(column)]) for column in encoder._columns]
    order = {name: position for position, name in enumerate(encoder._input_names())}
    rows.sort(key=lambda row: order[row.cells[0]])
    whole = Grid("Columns", ["Column", "Read as"], rows, names=2)
    shown = rows if len(rows) <= MOST_IN_SECTION else rows[:_FIRST_COLUMNS]
    table, appendix = abridged(whole, shown, "first")
    return Section("data", "Data", [*blocks, table], appendix)


def notices(subject: Subject) -> Iterator[str]:
    """All that reading, encoding and scoring warned of."""
    training = findings(subject.model)
    if subject.evaluation is None:
        yield from training
    else:
        issued = subject.evaluation.certificate
        yield from (*subject.source.notices, *(issued.findings if issued else ()))
        yield from (f"In training: {notice}" for notice in training)


def _size(model: Any) -> str:
    sizes = {"row": getattr(model, "_n_rows", 0), "column": getattr(model, "n_features_in_", 0)}
    return " of ".join(counted(count, noun) for noun, count in sizes.items() if count)


def _split(subject: Subject) -> str:
    text = use_of_rows(subject.model)
    if sampled := find(subject.estimator, Subsampled):
        text += f" To save time, the classifier itself saw about {sampled.rows:,} of them."
    return text


def _encoding(encoder: TableEncoder) -> str:
    if not encoder._columns:
        is_scaled = encoder._sparse_factors is not None and (encoder._sparse_factors != 1).any()
        return (
            f"The columns are sparse, and were {'only scaled' if is_scaled else 'left as given'}."
        )
    treatments = {
        NumberColumn: "numbers are standardised"
        if encoder.standardise
        else "numbers stay as given",
        CategoryColumn: "categories become 0/1 indicators",
        TextColumn: "free text becomes n-grams",
    }
    columns = encoder._columns
    done = [text for kind, text in treatments.items() if any(isinstance(x, kind) for x in columns)]
    features = sum(len(column.features) for column in encoder._columns)
    return (
        f"{counted(len(encoder._columns), 'column')} make {counted(features, 'feature')}: "
        f"{', and '.join(done)}."
    )


def _treatment(column: Any) -> str:
    if not (isinstance(column, NumberColumn) and column.is_marked):
        return column.summary
    return f"{column.summary} (filled with {column.spell(column.fill)}, and marked)"
