"""What each column does to the log odds: a curve with the rows' density, and a scorecard."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from riskbound.certification.explaining.card import Card, signed
from riskbound.certification.explaining.parts import ScoreParts
from riskbound.inference.layout import Grid, Row
from riskbound.plot.canvas import short_label
from riskbound.report.blocks import Block, Gallery
from riskbound.report.subject import Subject
from riskbound.report.svg import BLUE, GREY, ORANGE, square_figure
from riskbound.report.tables import bars
from riskbound.runtime.arrays import Floats
from riskbound.runtime.notices import listed
from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.encoding.text import LENGTH, TextColumn

_COLOURS = (BLUE, ORANGE, "#2e8b57", "#8e5bb5", "#c2405a", "#6b5b3e")
_DENSITY = "#c9d1db"
_MOST_FIGURES, _MOST_LEVELS, _MOST_WORDS = 15, 10, 20
_STRIP = 0.22  # Of a figure's height, for the density.


def effect_blocks(subject: Subject) -> Iterator[Block]:
    if not (effects := getattr(getattr(subject.model, "_profile", None), "effects", None)):
        return
    parts, names = ScoreParts(subject.estimator), subject.spelt(subject.classes)
    encodings = {each.name: each for each in parts.columns}
    drawn = [each for each in effects if "effects" in each][:_MOST_FIGURES]
    if subject.event is None:
        sizes = sum(np.square(each["effects"]).mean(axis=0) for each in drawn) + np.zeros(
            len(names)
        )
        shown = np.sort(np.argsort(-sizes, kind="stable")[: len(_COLOURS)])
        mixing, labels = np.eye(len(names))[:, shown], [names[k] for k in shown]
        whose = "each class" if len(shown) == len(names) else f"{len(shown)} of the classes"
    else:
        event = subject.classes.index(subject.event)
        mixing, labels, whose = np.array([[2.0 * event - 1]]), [""], f"“{names[event]}”"
    if drawn:
        yield _about(parts, whose, len(drawn))
        curves = [each["effects"] @ mixing for each in drawn]
        limits = min(0, *map(np.min, curves)), max(0, *map(np.max, curves))
        draw = partial(_draw, labels, limits)
        yield Gallery(
            [
                square_figure(
                    each["name"], "", partial(draw, encodings[each["name"]], each, y, not at)
                )
                for at, (each, y) in enumerate(zip(drawn, curves, strict=True))
            ]
        )
    for column, encoding in enumerate(parts.columns):
        if isinstance(encoding, TextColumn) and subject.event is not None:
            weights = parts.weights[: len(parts.owners)][parts.owners == column] @ mixing
            yield _words(encoding, weights[:, 0], whose)


def _about(parts: ScoreParts, whose: str, count: int) -> str:
    text = (
        f"Each figure shows what a column adds to the log odds of {whose}, beyond what it adds to "
        "the average training row. All have one scale, and the strongest column comes first. The "
        "grey bars show where the training rows lie: trust a curve little where they are few."
    )
    if count < len(parts.names):
        text += f" Of the {len(parts.names):,} columns, the figures show {count}."
    if len(parts.joint_columns):
        joint = listed(parts.names[at] for at in parts.joint_columns)
        text += (
            f" The effects of {joint} also depend on other columns, so their curves are averages "
            "over some training rows."
        )
    return text


def _draw(
    labels: Sequence[str],
    limits: tuple[float, float],
    encoding: Any,
    effect: dict[str, Any],
    curves: Floats,
    has_legend: bool,
    ax: Axes,
) -> None:
    room = 0.06 * (limits[1] - limits[0])
    low, high = limits[0] - room, limits[1] + room
    floor = low - _STRIP / (1 - _STRIP) * (high - low)
    draw = _draw_numbers if isinstance(encoding, NumberColumn) else _draw_levels
    places, widths, shares = draw(ax, encoding, effect, curves)
    ax.bar(places, shares / shares.max() * (low - floor), widths, floor, color=_DENSITY)
    ax.axhline(0, color=GREY, linewidth=0.7, zorder=1)
    ticks = np.asarray(MaxNLocator(5).tick_values(low, high))
    ax.set(yticks=ticks[(ticks >= low) & (ticks <= high)], ylim=(floor, high), ylabel="Log odds")
    ax.grid(axis="y")
    if has_legend and len(labels) > 1:
        keys = [ax.plot([], [], color=colour)[0] for colour in _COLOURS[: len(labels)]]
        names = [short_label(label, 12) for label in labels]
        style = {"fontsize": "small", "handlelength": 0.8, "columnspacing": 0.8, "borderaxespad": 0}
        ax.legend(keys, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, **style)


def _draw_numbers(
    ax: Axes, encoding: NumberColumn, effect: dict[str, Any], curves: Floats
) -> tuple[Floats, Floats, Floats]:
    """On the model's own scale, which is logarithmic for a heavy tail."""
    x, edges = encoding.warped(effect["values"]), encoding.warped(effect["edges"])
    is_discrete = len(edges) == 2 * len(x)
    places, widths, shares = (edges[1:] + edges[:-1]) / 2, 0.9 * np.diff(edges), effect["counts"]
    span = (edges[-1] - edges[0]) or 1.0
    ticks = _round_values(encoding, effect["values"], is_discrete)
    at, names = encoding.warped(ticks).tolist(), [_short(encoding, tick) for tick in ticks]
    for curve, colour in zip(curves.T, _COLOURS, strict=False):
        ax.plot(x, curve[: len(x)], ".-" if is_discrete else "-", color=colour, linewidth=1.6)
        if effect["levels"]:
            ax.plot(edges[-1] + 0.22 * span, curve[-1], "D", color=colour, markersize=4.5)
    if effect["levels"]:
        at, names = [*at, edges[-1] + 0.22 * span], [*names, "missing"]
        places, widths = np.r_[places, at[-1]], np.r_[widths, 0.06 * span]
        shares = np.r_[shares, effect["shares"]]
    ax.set_xticks(at, names, fontsize="small")
    return places, widths, shares


def _round_values(encoding: NumberColumn, values: Floats, is_discrete: bool) -> Floats:
    """A few that lie well apart."""
    if is_discrete and len(values) <= 4:
        return values
    is_whole = is_discrete and not (values.round(9) % 1).any()
    ticks = np.asarray(MaxNLocator(4, integer=is_whole).tick_values(values[0], values[-1]))
    if encoding.knee is not None and not encoding.is_date:
        low, high = encoding.warped(values[[0, -1]])
        even = encoding.unwarped(np.linspace(low, high, 9))
        ticks = np.unique([round(each) if is_whole else float(f"{each:.1g}") for each in even])
    slack = 1e-9 * np.ptp(values)
    ticks = ticks[(ticks >= values[0] - slack) & (ticks <= values[-1] + slack)]
    apart, kept = np.ptp(encoding.warped(values)) * (0.45 if encoding.is_date else 0.19), ticks[:1]
    for tick in ticks[1:]:
        if np.ptp(encoding.warped(np.array([kept[-1], tick]))) >= apart:
            kept = np.r_[kept, tick]
    return kept if len(kept) else values[[0, -1]]


def _short(encoding: NumberColumn, value: float) -> str:
    if encoding.is_date or encoding.is_time:
        return encoding.spell(value)
    for size, letter in (1e9, "bn"), (1e6, "m"), (1e3, "k"):
        if abs(value) >= max(size, 5000):
            return f"{value / size:.5g}{letter}"
    return f"{round(value, 12):z.5g}"


def _draw_levels(
    ax: Axes, _: Any, effect: dict[str, Any], curves: Floats
) -> tuple[Floats, Floats, Floats]:
    """The commonest, in order of their effect."""
    shares = np.array(effect["shares"])
    shown = np.argsort(-shares, kind="stable")[:_MOST_LEVELS]
    shown, places = (
        shown[np.argsort(curves[shown, 0], kind="stable")],
        np.arange(len(shown), dtype=float),
    )
    for curve, colour in zip(curves[shown].T, _COLOURS, strict=False):
        ax.plot(places, curve, "o", color=colour, markersize=5)
    names = [short_label(effect["levels"][at], 16) for at in shown]
    is_crowded = len(names) * max(map(len, names)) > 30
    turned: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(places, names, fontsize="small", **turned)
    ax.set_xlim(-0.6, len(shown) - 0.4)
    if len(shown) < len(shares):
        ax.set_xlabel(f"The commonest {len(shown)} of {len(shares):,} levels", fontsize="small")
    return places, np.full(len(shown), 0.6), shares[shown]


def _words(encoding: TextColumn, weights: Floats, whose: str) -> Grid:
    """A word brings its pieces with it, so each is scored as a text by itself."""
    vocabulary = encoding.vocabulary
    words = [each.strip() for each in vocabulary.ngrams if each[0] == each[-1] == " "]
    words = [word for word in words if " " not in word] or [
        each.strip() for each in vocabulary.ngrams
    ]
    effects = LENGTH * vocabulary(words) @ weights
    order = np.argsort(-effects, kind="stable")
    shown = (
        order
        if len(order) <= _MOST_WORDS
        else order[np.r_[: _MOST_WORDS // 2, -_MOST_WORDS // 2 : 0]]
    )
    axis, marks = bars(effects[shown], np.zeros(len(shown)))
    rows = [
        Row([words[j], f"{effects[j]:+.1f}"], mark=mark)
        for j, mark in zip(shown, marks, strict=True)
    ]
    note = f"What a text of that one word adds to the log odds of {whose}."
    return Grid(
        f"The strongest words in {encoding.name}", ["Word", "Log odds"], rows, note, axis=axis
    )


def card_table(card: Card) -> Grid:
    every = np.array([0, *(points for lines in card.columns.values() for _, points in lines)])
    axis, (_, *marks) = bars(every.astype(float), np.zeros(len(every)))
    rows: list[Row | str] = [Row(["Every row starts with", f"{card.base:,}"])]
    for name, lines in card.columns.items():
        rows.append(name)
        rows += [Row([words, signed(points)], mark=marks.pop(0)) for words, points in lines]
    unused = f" No points go to {listed(card.unused, 30)}." * bool(card.unused)
    return Grid("Scorecard", ["Bin", "Points"], rows, card.scale + unused, axis=axis)
