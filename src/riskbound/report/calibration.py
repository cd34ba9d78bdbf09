"""The tables that set a classifier's probabilities against what happened."""

from collections.abc import Iterator

from riskbound.certification.certificate import percent
from riskbound.certification.evidence.observed import Figures
from riskbound.certification.evidence.wording import Estimate
from riskbound.inference.layout import Grid, Row
from riskbound.report.blocks import Block, Facts

_SIGNIFICANT = 0.05


def calibration_tables(found: Figures) -> Iterator[Block]:
    is_event, rate, brier = found["of"] == "event", Estimate.of(found["rate"]), found["brier"]
    base = found["rate"]["value"]
    scale = (
        f"where always giving the base rate scores {base * (1 - base):.4f}"
        if is_event
        else "as half the squared distance of all the probabilities from the truth"
    )
    yield Facts(
        {
            "Probability": None
            if is_event
            else "That of each row's likeliest class, against how often that class was right.",
            "On average": f"{percent(found['predicted'])} predicted, and {rate} observed "
            f"(95% interval {rate.interval}%).",
            "Mean gap": f"{100 * found['mean_gap']:.2f} percentage points between the two, over "
            "the groups below.",
            "Hosmer–Lemeshow": None if found["p_value"] is None else _verdict(found["p_value"]),
            "Brier score": None if brier is None else f"{brier:.4f}, {scale}.",
        }
    )
    rows = []
    for k, each in enumerate(reversed(found["bins"])):
        seen = Estimate.of(each["rate"])
        counts = f"{each['rows']:,}", f"{each['rows'] * each['predicted']:,.1f}"
        shares = percent(each["predicted"]), str(seen), f"{seen.interval}%"
        is_off = not each["rate"]["low"] <= each["predicted"] <= each["rate"]["high"]
        rows.append(Row([str(k + 1), *counts, f"{each['events']:,}", *shares], "outside" * is_off))
    headings = ["Group", "Rows", "Expected", "Events" if is_event else "Right"]
    note = (
        "The highest probabilities come first. “Outside” marks a predicted rate that lies outside "
        "the interval, as up to one in twenty does by chance."
    )
    headings += ["Predicted rate", "Observed rate", "95% interval"]
    yield Grid("Predicted and observed", headings, rows, note)


def _verdict(p_value: float) -> str:
    figure = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    if p_value < _SIGNIFICANT:
        return f"{figure}: the gaps are larger than chance explains, though they may be small."
    return f"{figure}: chance may explain the gaps."
