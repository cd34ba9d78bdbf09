"""The tables of how well a classifier ranks: AUC, Gini and KS, the deciles and the cut-offs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from riskbound.certification.certificate import percent
from riskbound.certification.evidence.observed import Figures
from riskbound.certification.evidence.wording import UNKNOWN, Estimate, three_places
from riskbound.inference.layout import Grid, Row
from riskbound.report.blocks import Block

Spell = Callable[[Any], str]


def ranking_table(figures: Figures, spell: Spell) -> Grid:
    rows = [
        Row(
            [
                spell(each["class"]),
                *(Estimate.of(each[name], three_places) for name in ("auc", "gini")),
                UNKNOWN if each["ks"] is None else three_places(each["ks"]),
                three_places(each["average_precision"]),
            ]
        )
        for each in figures["ranking"]
    ]
    note = (
        "Each class is set against the rest. "
        * (len(rows) > 1)
        + "The AUC is the chance that a row of the class outscores another row, and Gini is "
        "2 × AUC − 1. Any range below them is DeLong's approximate 95% interval. KS is the widest "
        "gap between the two distributions of the score."
    )
    return Grid("AUC, Gini and KS", ["Class", "AUC", "Gini", "KS", "Average precision"], rows, note)


def gains_tables(figures: Figures, spell: Spell) -> Iterator[Block]:
    event, rule = spell(figures["event"]), "≥" if figures["flags"] == ">=" else "≤"
    score = f"p_{event}" if figures["score"] == "probability" else figures["score"]
    source = f"The score is the column {score}, as riskbound predict writes it."
    if figures["score"] == "decision_function":
        source = (
            "The score is decision_function in Python. For one that riskbound predict writes, fit "
            "with --probability."
        )
    for table in (
        _deciles(figures["deciles"], event, rule),
        _cutoffs(figures["cutoffs"], event, rule),
    ):
        yield replace(table, note=f"{source} {table.note}")


def _cutoff(line: Figures, rule: str) -> str:
    return f"{rule} {line['cutoff']!r}".removesuffix(".0")


def _deciles(deciles: list[Figures], event: str, rule: str) -> Grid:
    has_chances = deciles[0]["predicted"] is not None
    columns = {
        "Decile": [str(k + 1) for k in range(len(deciles))],
        "Score": [*(_cutoff(each, rule) for each in deciles[:-1]), "the rest"],
        "Rows": [f"{each['rows']:,}" for each in deciles],
        "Events": [f"{each['events']:,}" for each in deciles],
        "Event rate": [percent(each["rate"]) for each in deciles],
        "Predicted rate": has_chances and [percent(each["predicted"]) for each in deciles],
        "Lift": [f"{each['lift']:.2f}" for each in deciles],
        "Events so far": [percent(each["recall"]) for each in deciles],
        "Lift so far": [f"{each['cumulative_lift']:.2f}" for each in deciles],
        "KS so far": [three_places(each["ks"]) for each in deciles],
    }
    shown = {heading: cells for heading, cells in columns.items() if cells}
    note = (
        f"An event is a row of “{event}”, and the likeliest come first. Lift is the event rate "
        "over that of all the rows. “So far” counts this decile and those above it."
    )
    sizes = [each["rows"] for each in deciles]
    if len(deciles) < 10 or max(sizes) - min(sizes) > 1:
        note += " Rows with equal scores stay together, so these are not exactly tenths."
    return Grid("Deciles", list(shown), [Row(x) for x in zip(*shown.values(), strict=True)], note)


def _cutoffs(cutoffs: list[Figures], event: str, rule: str) -> Grid:
    rates = "flagged", "recall", "fpr", "precision", "error"
    rows = [
        Row(
            [
                "The model's rule" if line["cutoff"] is None else _cutoff(line, rule),
                f"{line['rows']:,}",
                *(UNKNOWN if line[name] is None else percent(line[name]) for name in rates),
            ],
            detail="in use"
            if line["own"] and line["cutoff"] is not None
            else "at KS" * line["is_ks"],
            chosen=line["own"],
        )
        for line in cutoffs
    ]
    headings = ["Score", "Rows flagged", "Share flagged", "Recall", "False-alarm rate", "Precision"]
    note = (
        f"Each line flags as “{event}” the rows whose score meets the cut-off, and its errors are "
        "the misses and the false alarms. A cut-off that is picked from this table has no "
        "certificate. To have one, fit with --require."
    )
    return Grid("Cut-offs", [*headings, "Error rate"], rows, note)
