"""What a classifier's predictions rest on: odds ratios, margins and permutation importance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from riskbound.inference.layout import Grid, Row
from riskbound.inference.table import rounded
from riskbound.report.blocks import Figure
from riskbound.report.odds import Contrast
from riskbound.report.svg import GREY, ORANGE, PALE_BLUE, wide_figure
from riskbound.report.tables import MOST_IN_APPENDIX, MOST_IN_SECTION, abridged, bars, forest
from riskbound.runtime.notices import counted

_MOST_IMPORTANT = 15
_MARGINS = {
    "score": "A row's margin is its score, signed to be positive on the side of its true class.",
    "duel": "Each pair of classes has its own boundary. A row's margin is its least score among "
    "the pairs with its true class, so a row may lose one pair and still win the vote.",
    "lead": "A row's margin is the lead of its true class's score over the best of the others.",
}


def odds_table(
    contrasts: Sequence[Contrast], names: Sequence[str], event: int | None, reference: int
) -> tuple[Grid, list[Grid]]:
    """`names` are the model's own classes. With two, `event` says whose odds are shown."""
    effects = np.array([contrast.effect for contrast in contrasts]).T
    if len(effects) == 1:
        title, groups = f"Odds ratios for “{names[event or 0]}”", [""]
        effects = effects if event else -effects
    else:
        title = f"Odds ratios against “{names[reference]}”"
        groups = [f"{name} against {names[reference]}" for name in np.delete(names, reference)]
        effects = np.delete(effects - effects[reference], reference, axis=0)
    strongest = np.argsort(-np.abs(effects).ravel(), kind="stable")

    def table(chosen: np.ndarray) -> Grid:
        axis, marks = forest(effects.ravel()[chosen])
        rows: list[Row | str] = []
        current = ""
        for k, j, mark in zip(*np.divmod(chosen, len(contrasts)), marks, strict=True):
            if groups[k] != current:
                rows.append(current := groups[k])
            with np.errstate(over="ignore"):
                ratio = rounded(np.exp(effects[k, j]), 3)
            rows.append(Row([contrasts[j].column, ratio], contrasts[j].change, mark))
        return Grid(title, ["Column and change", "Odds ratio"], rows, axis=axis)

    note = "The scale is logarithmic."
    first = strongest[:MOST_IN_SECTION]
    part = table(first[np.argsort(first // len(contrasts), kind="stable")])
    if effects.size <= MOST_IN_SECTION:
        return replace(part, note=note), []
    rest = "all" if effects.size <= MOST_IN_APPENDIX else f"{MOST_IN_APPENDIX:,}"
    note += (
        f" These are the {MOST_IN_SECTION} of {effects.size:,} that are farthest from 1; "
        f"the appendix has {rest}."
    )
    return replace(part, note=note), [table(np.sort(strongest[:MOST_IN_APPENDIX]))]


def importance_table(found: Mapping[str, Any], rows_are: str) -> tuple[Grid, list[Grid]]:
    order = np.argsort(-found["mean"], kind="stable")
    by_area = found["measure"] == "auc"
    unit, digits = (1, 3) if by_area else (100, 1)
    means, spreads = unit * found["mean"][order], unit * found["spread"][order]
    axis, marks = bars(means, spreads)
    rows = [
        Row([found["names"][j], f"{mean:z.{digits}f} ± {spread:.{digits}f}"], mark=mark)
        for j, mean, spread, mark in zip(order, means, spreads, marks, strict=True)
    ]
    note = (
        f"How much worse the model does on {found['rows']:,} {rows_are} when one column is "
        f"shuffled: the mean and standard deviation of {counted(found['repeats'], 'shuffle')}. "
        "Columns that carry the same information hide each other's worth."
    )
    if len(rows) < found["columns"]:
        note += f" Of {found['columns']:,} columns, only {len(rows):,} were tried."
    headings = ["Column", "Fall in AUC" if by_area else "Rise in error, points"]
    table = Grid("Permutation importance", headings, rows, note, axis=axis)
    shown = rows if len(rows) <= MOST_IN_SECTION else rows[:_MOST_IMPORTANT]
    return abridged(table, shown, "top")


def margin_figure(margins: Mapping[str, Any], rows_are: str, is_hinge: bool) -> Figure:
    """`is_hinge` says that the scores are an SVM's own, whose margin ends at 1."""
    caption = f"{_MARGINS[margins['kind']]} The end bars hold the farthest of the {rows_are} too."
    if is_hinge:
        caption += " Rows to the left of the dashed line are inside the SVM's margin, or wrong."
    draw = partial(_draw_margins, margins, is_hinge)
    return wide_figure("Margin distribution", caption, draw, height=2.6)


def _draw_margins(margins: Mapping[str, Any], is_hinge: bool, ax: Axes) -> None:
    edges, right, wrong = margins["edges"], margins["right"], margins["wrong"]
    bar = partial(ax.bar, (edges[:-1] + edges[1:]) / 2, width=0.9 * np.diff(edges))
    bar(right, bottom=wrong, color=PALE_BLUE, label=f"Right ({right.sum():,})")
    bar(wrong, color=ORANGE, label=f"Wrong ({wrong.sum():,})")
    ax.axvline(0, color="#1b2533", linewidth=0.9)
    if is_hinge:
        ax.axvline(1, color=GREY, linewidth=0.9, linestyle="--")
    ax.set(xlabel="Margin", ylabel="Rows", ylim=(0, 1.05 * (right + wrong).max()))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.grid(axis="y")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
