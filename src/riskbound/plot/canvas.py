"""What the figures share: axes, colours, legends, the model, and the points of each class."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import leaves

# From Okabe and Ito's palette, and Tol's. A marker or a dash pattern repeats what the colour says.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#6b6b6b", "#332288", "#999933", "#882255"),
)
MARKERS = "o^sDvPX<>"  # Nine of these and ten colours tell 90 classes apart.
DASHES: tuple[Any, ...] = ("-", "--", "-.", (0, (1, 1)))
INK, FAINT = "#222222", "#c8ccd2"
TITLE: dict[str, Any] = {"loc": "left", "fontsize": "medium", "parse_math": False, "usetex": False}

MOST_INSIDE = 6  # A longer legend would hide the data, so it goes beside the axes.
_LEGEND_ROWS = 16
_LETTERS = 28
_MOST_TICKS, _MOST_LONG_TICKS = 7, 5
# From fine to coarse: the multiples of each power of ten at which a scale of ratios may be marked.
_RATIO_TICKS = (np.arange(1, 10, 0.5), [1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1])


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def line_style(k: int) -> dict[str, Any]:
    return {"color": colour(k), "linestyle": DASHES[k % len(DASHES)], "linewidth": 1.8}


def axes_or_new(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # It picks a backend, and keeps every figure alive.

    return pyplot.figure(figsize=size, layout="constrained").add_subplot()


def ratio_ticks(low: float, high: float) -> Floats:
    """The finest round ratios that do not crowd each other. 1 is always among them."""
    powers = 10.0 ** np.arange(-6, 7)
    choices = [np.arange(1, 40) / 20, np.arange(1, 20) / 10, np.arange(1, 20) / 4]
    choices += [np.outer(powers, steps).ravel() for steps in _RATIO_TICKS]
    most = _MOST_TICKS if max(-low, high) < math.log(1000) else _MOST_LONG_TICKS
    for ticks in [*choices, powers[::2], 10.0 ** np.arange(-8, 9, 4)]:
        inside = ticks[(np.log(ticks) >= low) & (np.log(ticks) <= high)]
        reaches = np.log(ticks[0]) <= low and np.log(ticks[-1]) >= high
        if reaches and np.diff(np.log(inside)).min(initial=np.inf) > (high - low) / most:
            break
    return inside


def short_label(text: str, letters: int) -> str:
    """Cut in the middle, since long names often differ only at their ends."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    tail = (letters - 1) // 3
    return text if len(text) <= letters else f"{text[: letters - 1 - tail]}…{text[-tail:]}"


def finish(ax: Axes, x_name: str, y_name: str, drawn: Sequence[Any], **place: Any) -> Axes:
    """Name the axes, and list what was `drawn` by its labels. No text is read as mathematics."""
    plain: dict[str, Any] = {"parse_math": False, "usetex": False}
    ax.set_xlabel(short_label(x_name, 2 * _LETTERS), **plain)
    ax.set_ylabel(short_label(y_name, 2 * _LETTERS), **plain)
    if not drawn:
        return ax
    place = {"loc": "best", "framealpha": 0.9, "edgecolor": FAINT} | place
    if len(drawn) > MOST_INSIDE:
        columns = -(-len(drawn) // _LEGEND_ROWS)
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": columns, "frameon": False}
    labels = [short_label(artist.get_label(), _LETTERS) for artist in drawn]
    for text in ax.legend(drawn, labels, fontsize="small", **place).get_texts():
        text.set(**plain)
    return ax


def innermost(model: Any, X: Any) -> tuple[Any, Any]:
    """The fitted classifier at the end of `model`, and the rows X as they reach it."""
    if not hasattr(model, "classes_"):
        raise InputError(f"The plot needs a fitted classifier, and {model!r} is not one.")
    *steps, classifier = leaves(model, third_party=True)
    return classifier, reduce(lambda rows, step: step.transform(rows), steps, X)


def class_positions(classes: np.ndarray, y: Any, n_rows: int) -> tuple[list[Any], Ints]:
    """The model's classes and then any others in y, and each row's position among them."""
    labels = np.asarray(y).ravel().tolist()
    if len(labels) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but y has {len(labels):,} labels.")
    positions = {label: k for k, label in enumerate(dict.fromkeys([*classes.tolist(), *labels]))}
    return list(positions), np.array([positions[label] for label in labels])


def marker_area(n_points: int) -> float:
    return float(np.clip(400 / np.sqrt(n_points), 3, 26))


def scatter_classes(ax: Axes, points: Floats, names: Sequence[Any], positions: Ints) -> list[Any]:
    """Draws the rarest class last, so that it is not buried. Returns legend entries."""
    area, entries = marker_area(len(points)), {}
    for k in np.argsort(-np.bincount(positions, minlength=len(names)), kind="stable"):
        style: dict[str, Any] = {"color": colour(k), "marker": MARKERS[k % len(MARKERS)]}
        across, up = points[positions == k].T
        ax.scatter(across, up, s=area, ec="white", lw=area / 60, zorder=3, **style)
        entries[k] = ax.plot([], [], linestyle="none", markersize=5, **style)[0]
        entries[k].set_label(str(names[k]))
    return [entries[k] for k in sorted(entries)]
