"""The observed figures as tables of text, for the terminal and the report."""

from collections.abc import Callable
from typing import Self

from riskbound.certification.certificate import percent
from riskbound.certification.evidence.observed import Figures

RATE_HEADINGS = {
    "base_rate": "Base rate",
    "flagged": "Flagged",
    "answered": "Answered",
    "answered-error": "Error of answers",
    "error": "Error rate",
    "coverage": "Coverage",
    "recall": "Recall",
    "fpr": "False-alarm rate",
    "precision": "Precision",
    "auc": "AUC",
}
UNKNOWN = "n/a"
three_places = "{:.3f}".format


class Estimate(str):
    """A figure, under which the report sets its `interval`."""

    interval = ""

    @classmethod
    def of(cls, estimate: Figures | None, spell: Callable[[float], str] = percent) -> Self:
        text = cls(UNKNOWN if estimate is None else spell(estimate["value"]))
        if estimate is not None and estimate["low"] is not None:
            text.interval = "–".join(spell(estimate[end]).rstrip("%") for end in ("low", "high"))
        return text


def segment_table(segments: Figures) -> tuple[list[str], list[list[str]]]:
    """The headings and the rows, for one column."""
    rates = list(segments["lowest_to_highest"])
    rows = [
        [segment_name(level), f"{level['rows']:,}"]
        + [Estimate.of(level[name], three_places if name == "auc" else percent) for name in rates]
        for level in segments["levels"]
    ]
    if len(rows) > 1:
        ratios = segments["lowest_to_highest"].values()
        rows.append(
            ["Lowest / highest", "", *(UNKNOWN if x is None else f"{x:.2f}" for x in ratios)]
        )
    return [segments["column"], "Rows", *(RATE_HEADINGS[name] for name in rates)], rows


def segment_name(level: Figures) -> str:
    return level["name"] + " (with rarer values)" * level["holds_rarer"]


def about_use(segments: Figures) -> str:
    name = repr(segments["column"])
    if segments["used"] is None:
        return f"The model's columns have no names, so it is not known whether {name} is one."
    if segments["used"]:
        return f"{name} is one of the model's inputs. To keep it out, drop it and fit again."
    return f"{name} is not one of the model's inputs, though they may stand in for it."


def about_scores(figures: Figures) -> str | None:
    """The main figures of the scores, in a sentence."""
    found = {}
    if figures["event"] is not None and len(figures["ranking"]) == 1:
        (ranking,) = figures["ranking"]
        found = {"AUC": ranking["auc"]["value"], "Gini": ranking["gini"]["value"]}
        found["KS"] = ranking["ks"]
    found["Brier score"] = figures["calibration"] and figures["calibration"]["brier"]
    parts = [f"{name} {value:.3f}" for name, value in found.items() if value is not None]
    return f"Observed, and not certified: {', '.join(parts)}." if parts else None
