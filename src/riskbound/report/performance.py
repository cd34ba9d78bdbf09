"""The confusion matrix and the curves of some `Evidence`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import beta

from riskbound.certification.certificate import percent, percent_at_most
from riskbound.certification.evidence.evidence import Evidence
from riskbound.inference.layout import Grid, Row
from riskbound.plot.canvas import short_label
from riskbound.report.blocks import Block, Figure, Gallery, Matrix
from riskbound.report.svg import BLUE, GREY, ORANGE, PALE_BLUE, square_figure
from riskbound.runtime.notices import counted

Pair = tuple[float, float]

_MOST_IN_MATRIX = 30  # More columns do not fit a sheet.
_MOST_HEADING_LETTERS = 60  # In all of a matrix's headings. With more, the classes are numbered.
_MOST_CONFUSIONS = 20
_SIDES = (0.04, 0.08, 0.2, 0.4, 1)
_COLOURS = (ORANGE, BLUE, "#1b8a6b", "#8a4fb0")
_DASHES = ("-", "--", "-.", ":")  # For a printer without colour.


def confusion(
    evidence: Evidence,
    names: Sequence[str],
    bounds: Mapping[Any, float] | None = None,
    about_bounds: str = "",
) -> Iterator[Block]:
    yield _matrix(evidence, names) if len(names) <= _MOST_IN_MATRIX else _worst(evidence, names)
    right, totals = evidence.confusion.diagonal(), evidence.class_rows
    abstained = 0 if evidence.abstained is None else evidence.abstained
    columns = {"True class": names, "Rows": _counts(totals)}
    if evidence.abstained is not None:
        columns["No answer"] = _counts(evidence.abstained)
        about_bounds += " The error rate counts a row with no answer as an error."
    columns["Wrong"] = _counts(totals - right - abstained)
    columns["Error rate"] = [*map(_share, totals - right, totals)]
    if bounds:
        limits = (percent_at_most(bounds.get(k, 1.0)) for k in evidence.classes)
        columns["Certified: at most"] = list(limits)
    columns["Precision"] = [*map(_share, right, evidence.confusion.sum(axis=0))]
    note = f"{about_bounds} Precision is the share of a class's predictions that were right."
    rows = [Row(cells) for cells in zip(*columns.values(), strict=True)]
    yield Grid("Each class", list(columns), rows, note.strip())
    if evidence.sets is not None:
        yield _sets(evidence.sets, names)


def _sets(sets: Mapping[str, Any], names: Sequence[str]) -> Grid:
    rows = [
        Row([name, f"{n:,}", _share(covered, n), f"{size / n:.2f}" if n else "n/a"])
        for name, n, covered, size in zip(
            names, sets["rows"], sets["covered"], sets["size"], strict=True
        )
    ]
    total = sets["rows"].sum()
    empty, single = sets["by_size"][:2]
    note = (
        "Coverage is the share of rows whose set holds their class. It is certified for all the "
        f"rows together, and not for each class. Of the sets, {_share(empty, total)} are empty, "
        f"{_share(single, total)} hold one class, and {_share(total - empty - single, total)} more."
    )
    return Grid("Sets of classes", ["True class", "Rows", "Coverage", "Mean size"], rows, note)


def _counts(counts: np.ndarray) -> list[str]:
    return [f"{count:,}" for count in counts]


def _share(part: int, whole: int) -> str:
    return percent(part / whole) if whole else "n/a"


def _matrix(evidence: Evidence, names: Sequence[str]) -> Matrix:
    counts, more = evidence.confusion.toarray(), []
    if evidence.abstained is not None:
        counts, more = np.c_[counts, evidence.abstained], ["No answer"]
    shares = counts / np.maximum(evidence.class_rows, 1)[:, None]
    cells = [list(zip(*pair, strict=True)) for pair in zip(counts.tolist(), shares, strict=True)]
    note = f"Counts of {counted(evidence.rows, 'row')}, shaded by their share of the true class."
    if max(map(len, names)) * len(names) <= _MOST_HEADING_LETTERS:
        return Matrix(names, [*names, *more], cells, note)
    numbers = [str(k + 1) for k in range(len(names))]
    longest = 20 if len(names) > 8 else 60
    labels = [f"{short_label(name, longest)} ({k + 1})" for k, name in enumerate(names)]
    return Matrix(labels, [*numbers, *more], cells, f"{note} Columns are numbered as the rows are.")


def _worst(evidence: Evidence, names: Sequence[str]) -> Grid:
    cells, totals = evidence.confusion.tocoo(), evidence.class_rows
    mistakes = [each for each in zip(cells.data, *cells.coords, strict=True) if each[1] != each[2]]
    rows = [
        Row([names[true], names[said], f"{count:,}", _share(count, totals[true])])
        for count, true, said in sorted(mistakes, key=lambda each: -each[0])[:_MOST_CONFUSIONS]
    ]
    note = f"A matrix of {len(names):,} classes would not fit the page."
    headings = ["True class", "Predicted", "Rows", "Share of the true class"]
    return Grid("The commonest confusions", headings, rows, note, names=2)


def curves(
    evidence: Evidence, names: Sequence[str], event: int | None, rates: Mapping[str, float] = {}
) -> Iterator[Block]:
    """`event` is the class of interest. If it has no curve, each class is set against the rest.

    The certified `rates` of an operating point are drawn as the region that it lies in.
    """
    figures = []
    if evidence.curves:
        figures += _ranking_figures(evidence, names, event, rates)
    elif np.count_nonzero(evidence.class_rows) < 2:
        yield "These rows hold only one class, so there is no ROC or precision-recall curve."
    else:
        yield "The model gives no scores, so there is no ROC or precision-recall curve."
    if bins := evidence.calibration.get(event, evidence.calibration.get(None)):
        of = "the likeliest class" if None in evidence.calibration else _quoted(names, event)
        caption = (
            f"The predicted probability of {of} against how often it was true, in "
            f"{counted(len(bins['rows']), 'group')} of rows, with 95% intervals. Honest "
            "probabilities lie on the diagonal."
        ) + f" Brier score {bins['brier']:.3f}." * (None not in evidence.calibration)
        figures.append(square_figure("Calibration", caption, partial(_draw_calibration, bins)))
    if figures:
        yield Gallery(figures)
    if not evidence.calibration:
        yield (
            "The model gives no probabilities, so there is no calibration curve. "
            "To have them, fit it with --probability."
        )


def _quoted(names: Sequence[str], position: int | None) -> str:
    return f"“{names[position or 0]}”"


def _ranking_figures(
    evidence: Evidence, names: Sequence[str], event: int | None, rates: Mapping[str, float]
) -> list[Figure]:
    if event is not None and event in evidence.curves:
        curve, of = evidence.curves[event], _quoted(names, event)
        share = evidence.class_rows[event] / evidence.rows
        at = _operating_point(evidence, event)
        roc = f"Finding {of}. The area is {curve['auc']:.3f}, where guessing gives 0.5."
        precision = (
            f"The average precision is {curve['average_precision']:.3f}, where guessing gives "
            f"{share:.3f}."
        )
        mark = " The dot is the model's own threshold."
        boxes: list[Any] = [None, None]
        if evidence.abstained is not None:
            mark = " The dot is the model's own answers, where an abstention flags nothing."
        if "recall" in rates:
            mark += " Its true rates are certified to lie in the shaded box."
            recall = rates["recall"], 1
            boxes = [((0, rates["fpr"]), recall), (recall, (rates["precision"], 1))]
        roc, precision = roc + mark, precision + mark
        draw_roc = partial(_draw_one, curve["roc"], at["roc"], boxes[0], (0, 1))
        draw_precision = partial(
            _draw_one, curve["precision"], at["precision"], boxes[1], (share, share)
        )
    else:
        worst_first = sorted(evidence.curves, key=lambda k: evidence.curves[k]["auc"])
        auc, average = (
            np.mean([curve[key] for curve in evidence.curves.values()])
            for key in ("auc", "average_precision")
        )
        roc = f"{counted(len(worst_first), 'class')}, each against the rest. Mean area {auc:.3f}."
        if len(worst_first) > len(_COLOURS):
            roc += f" The {len(_COLOURS)} with the least area are named."
        precision = f"The same classes. Mean average precision {average:.3f}."
        named = [(names[k], evidence.curves[k]) for k in worst_first]
        draw_roc, draw_precision = (partial(_draw_many, named, key) for key in ("roc", "precision"))

    def labelled(draw: Any, x: str, y: str) -> Any:
        return lambda ax: draw(_square(ax, x, y))

    return [
        square_figure("ROC", roc, labelled(draw_roc, "False positive rate", "True positive rate")),
        square_figure(
            "Precision and recall", precision, labelled(draw_precision, "Recall", "Precision")
        ),
    ]


def _operating_point(evidence: Evidence, event: int) -> dict[str, Pair]:
    hits, events = evidence.confusion[event, event], evidence.class_rows[event]
    flagged = evidence.confusion.sum(axis=0)[event]
    return {
        "roc": ((flagged - hits) / (evidence.rows - events), hits / events),
        "precision": (hits / events, hits / flagged if flagged else np.nan),
    }


def _square(ax: Axes, x: str, y: str, side: float = 1.0) -> Axes:
    ticks, limits = np.linspace(0, side, 5), (-0.02 * side, 1.02 * side)
    labels = [f"{tick:g}" for tick in ticks]
    ax.set(xlim=limits, ylim=limits, xlabel=x, ylabel=y)
    ax.set_xticks(ticks, labels)
    ax.set_yticks(ticks, labels)
    ax.grid()
    return ax


def _draw_guessing(ax: Axes, ends: Pair) -> None:
    ax.plot([0, 1], ends, color=GREY, linewidth=0.9, linestyle="--")


def _draw_one(
    curve: np.ndarray, point: Pair, box: tuple[Pair, Pair] | None, guessing: Pair, ax: Axes
) -> None:
    if box is not None:
        ax.fill_between(box[0], *box[1], color=ORANGE, alpha=0.2, linewidth=0.8)
    _draw_guessing(ax, guessing)
    ax.plot(*curve, color=BLUE, linewidth=1.6)
    ax.plot(*point, "o", color=ORANGE, markeredgecolor="white", markersize=7, clip_on=False)


def _draw_many(named: Sequence[tuple[str, dict[str, Any]]], key: str, ax: Axes) -> None:
    for _, curve in named[len(_COLOURS) :]:
        ax.plot(*curve[key], color=PALE_BLUE, linewidth=0.6)
    lines = [
        ax.plot(*curve[key], color=colour, linestyle=dashes, linewidth=1.4)[0]
        for (_, curve), colour, dashes in zip(named, _COLOURS, _DASHES, strict=False)
    ]
    if key == "roc":
        # Given apart from their lines, labels may begin with an underscore.
        labels = [short_label(name, 14) for name, _ in named[: len(lines)]]
        ax.legend(lines, labels, loc="lower right")


def _draw_calibration(bins: Mapping[str, Any], ax: Axes) -> None:
    rows, hits = bins["rows"], bins["hits"]
    # Clopper and Pearson's interval. Its quantiles do not exist where it reaches 0 or 1.
    low = np.nan_to_num(beta.ppf(0.025, hits, rows - hits + 1), nan=0.0)
    high = np.nan_to_num(beta.ppf(0.975, hits + 1, rows - hits), nan=1.0)
    # A rare event's points would huddle in one corner of the unit square.
    side = next(
        side for side in _SIDES if side >= max(high.max(), bins["predicted"].max()) or side == 1
    )
    _draw_guessing(_square(ax, "Predicted probability", "Observed share", side), (0, 1))
    ax.vlines(bins["predicted"], low, high, color=PALE_BLUE, linewidth=1.5)
    ax.plot(bins["predicted"], hits / rows, "o-", color=BLUE, linewidth=1.2, markersize=4)
