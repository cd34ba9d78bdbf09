"""The rates within each segment of the rows, and their ratios."""

from collections.abc import Iterator

from riskbound.certification.evidence.observed import Figures
from riskbound.certification.evidence.segments import FEWEST_IN_SEGMENT, MOST_SEGMENTS
from riskbound.certification.evidence.wording import (
    Estimate,
    about_use,
    segment_name,
    segment_table,
)
from riskbound.inference.layout import Grid, Row
from riskbound.report.blocks import Block


def segment_tables(figures: Figures, event: str | None, rows_are: str) -> Iterator[Block]:
    total = sum(level["rows"] for level in figures["segments"][0]["levels"])
    text = f"These rates are of {total:,} {rows_are}, with a 95% interval under each. "
    if "flagged" in (rates := figures["segments"][0]["lowest_to_highest"]):
        text += (
            f"The base rate is the share of rows that are “{event}”, and a row is flagged if the "
            "model says so. "
        )
    if {"answered", "recall"} <= rates.keys():
        text += "A row with no answer is not flagged, so it counts against recall. "
    yield (
        f"{text}No bound of the certificate holds within a segment, and the rates of a small one "
        "are mostly chance. Values with fewer than "
        f"{FEWEST_IN_SEGMENT} rows, or beyond the {MOST_SEGMENTS} commonest, are not named."
    )
    for segments in figures["segments"]:
        headings, rows = segment_table(segments)
        count, name = len(segments["levels"]), segments["column"]
        lines = [Row(cells, chosen=k == count) for k, cells in enumerate(rows)]
        yield Grid(f"Rates by {name}", headings, lines, about_use(segments))
        if count > 1:
            yield _ratios(segments, [name, *headings[2:]])


def _ratios(segments: Figures, headings: list[str]) -> Grid:
    rates, reference = segments["lowest_to_highest"], segments["reference"]
    rows = [
        Row([segment_name(level), *(_ratio(level[name]) for name in rates)])
        for level in segments["levels"]
        if level["name"] != reference
    ]
    note = (
        f"Each rate is divided by that of “{reference}”, the largest segment. A star marks an "
        "interval that leaves out 1, as up to one in twenty does by chance."
    )
    return Grid(f"Ratios by {segments['column']}", headings, rows, note)


def _ratio(rate: Figures | None) -> Estimate:
    ratio = rate and rate["ratio"]
    plain = Estimate.of(ratio, "{:.2f}".format)
    if not (ratio and plain.interval) or ratio["low"] <= 1 <= ratio["high"]:
        return plain
    starred = Estimate(f"* {plain}")
    starred.interval = plain.interval
    return starred
