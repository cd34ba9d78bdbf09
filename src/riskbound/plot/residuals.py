"""One page of plots that check a fit from `logit`. Their size does not grow with the rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from scipy.special import betaincinv

from riskbound.formula.fit import LogitFit
from riskbound.formula.values import Factor, present, split_gaps, take
from riskbound.inference.cells import Cells
from riskbound.inference.goodness import MOST_GROUPS, risk_groups
from riskbound.inference.table import ResultTable
from riskbound.plot import canvas
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError

# With more points, each cell of a grid gets one, darker if it is full.
MOST_POINTS, GRID = 1500, 70
MOST_STEMS = 250
NAMED_ROWS = 3
MOST_COLUMNS, LEAST_VALUES, MOST_BINS = 2, 5, 40


class Panel(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Axes], object]


def checks(fit: LogitFit, figure: Figure | None = None) -> Figure:
    """Calibration, residuals, leverage and Cook's distance, on one page.

    Parameters
    ----------
    fit : a fit from `logit`
        It needs its rows, so a fit that was loaded from a file will not do.
    figure : Figure, optional
        An empty one. By default, a new one.
    """
    if not isinstance(fit, LogitFit):
        raise InputError(f"The checks need a fit from logit, not a {type(fit).__name__}.")
    parts = panels(fit, fit.influence())
    width = 2 if len(parts) == 4 else 3
    height = -(-len(parts) // width)
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(3.9 * width, 3.5 * height), layout="constrained")
    for at, part in enumerate(parts, start=1):
        part.draw(ax := figure.add_subplot(height, width, at))
        ax.set_title(part.title, **canvas.TITLE)
    return figure


def panels(fit: LogitFit, rows: ResultTable) -> list[Panel]:
    """`rows` is the table of influence, whose numbers name the rows."""
    cells = Cells(fit._with_rows("residuals"), "residuals")
    worst = np.argsort(-rows["cooks_distance"], kind="stable")[:NAMED_ROWS]
    fitted, meaning = np.arange(len(cells.chances)) @ cells.chances, "Fitted probability"
    if fit._study.is_multinomial:
        fitted, meaning = cells.chances.max(axis=0), "Fitted probability of the likeliest class"
    elif fit._study.ordered:
        fitted, meaning = fitted + 1, "Fitted mean rank of the class"
    return [
        Panel(
            "Observed and fitted",
            "Groups of the fitted rows, with 95% intervals. They should meet the diagonal.",
            partial(_calibration, cells, fit.classes),
        ),
        Panel(
            "Residuals",
            "Single outcomes lie on curves. Look at the rows that are farthest from 0.",
            partial(_cloud, fitted, rows["deviance_residual"], rows["row"], worst, meaning),
        ),
        Panel(
            "Leverage",
            "A row moves the fit if it has both a large residual and a high leverage.",
            partial(
                _cloud, rows["leverage"], rows["deviance_residual"], rows["row"], worst, "Leverage"
            ),
        ),
        Panel(
            "Cook's distance",
            "How far the coefficients would move without each row.",
            partial(_stems, rows["row"], rows["cooks_distance"], worst),
        ),
        *([] if fit._study.is_multinomial else _by_column(fit, cells)),
    ]


def _calibration(cells: Cells, classes: list[Any], ax: Axes) -> None:
    drawn, top = [], 0.0
    most = MOST_GROUPS * (2 if cells.trials.sum() > 1e4 else 1)
    for at, k in enumerate(range(len(classes) == 2, len(classes))):
        groups = risk_groups(cells.chances[k], cells.trials, most, least=1.0)
        parts = cells.trials, cells.counts[k], cells.expected[k]
        trials, events, expected = (np.bincount(groups, each) for each in parts)
        rates = events / trials
        ends = betaincinv(events + 0.5, trials - events + 0.5, [[0.025], [0.975]])  # Jeffreys's.
        style: dict[str, Any] = {
            "color": canvas.colour(at),
            "marker": canvas.MARKERS[at % len(canvas.MARKERS)],
        }
        ax.vlines(expected / trials, *ends, color=style["color"], linewidth=1, alpha=0.5)
        drawn += ax.plot(expected / trials, rates, ls="none", ms=4, label=str(classes[k]), **style)
        top = max(top, ends.max(), np.max(expected / trials))
    ax.plot([0, top], [0, top], color=canvas.INK, linewidth=0.7, zorder=1)
    canvas.finish(ax, "Fitted probability", "Observed share", drawn if len(drawn) > 1 else [])


def _cloud(x: Floats, y: Floats, numbers: Ints, worst: Ints, name: str, ax: Axes) -> None:
    shown = np.flatnonzero(np.isfinite(y))
    colours, area = np.tile(to_rgba(canvas.colour(0), 0.55), (len(shown), 1)), 11
    if len(shown) > MOST_POINTS:
        across, up = (
            (GRID * (v - v.min()) / (np.ptp(v) or 1)).astype(int) for v in (x[shown], y[shown])
        )
        _, firsts, counts = np.unique(
            across * (GRID + 1) + up, return_index=True, return_counts=True
        )
        shown, colours, area = shown[firsts], colours[firsts], 7
        colours[:, 3] = 0.35 + 0.65 * np.log(counts) / np.log(counts.max() + 1)
    ax.scatter(x[shown], y[shown], s=area, c=colours, linewidths=0)
    ax.axhline(0, color=canvas.INK, linewidth=0.7)
    _name_rows(ax, x[worst], y[worst], numbers[worst])
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    canvas.finish(ax, name, "Deviance residual", [])


def _stems(numbers: Ints, distances: Floats, worst: Ints, ax: Axes) -> None:
    """Of many neighbouring rows, the highest stands for all."""
    heights = np.where(np.isfinite(distances), distances, 0.0)
    parts = np.array_split(np.arange(len(heights)), min(len(heights), MOST_STEMS))
    shown = [part[heights[part].argmax()] for part in parts]
    ax.vlines(numbers[shown], 0, heights[shown], color=canvas.colour(0), linewidth=1.2)
    _name_rows(ax, numbers[worst], distances[worst], numbers[worst])
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    canvas.finish(ax, "Row", "Cook's distance", [])


def _name_rows(ax: Axes, x: Any, y: Floats, numbers: Ints) -> None:
    """Each name goes inwards from its point, and below any earlier name that it would cover."""
    ax.margins(0.06, 0.1)
    ax.plot(x, y, "o", color=canvas.colour(1), markersize=3.5)
    ax.autoscale_view()
    taken: list[Floats] = []
    for point, number in zip(np.c_[x, y], numbers, strict=True):
        if not np.isfinite(point).all():
            continue
        own = ax.transLimits.transform(point)
        side = -1 if own[0] > 0.5 else 1
        place = own + np.array([0.02 * side, 0.03])
        while any(
            np.all(np.abs(place - other) < [0.045 * len(str(number)), 0.06]) for other in taken
        ):
            place[1] -= 0.02
        taken.append(place)
        style: dict[str, Any] = {"ha": "right" if side < 0 else "left", "va": "center"}
        style["bbox"] = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
        ax.text(place[0], place[1], str(number), transform=ax.transAxes, fontsize="small", **style)


def _by_column(fit: LogitFit, cells: Cells) -> list[Panel]:
    """Binned residuals (Gelman and Hill, 2007), for the numbers along which they stray most."""
    ranks = np.arange(len(cells.chances))
    excess = ranks @ (cells.counts - cells.expected)
    variances = ranks**2 @ cells.expected - (ranks @ cells.expected) ** 2 / cells.trials
    count, found = int(np.clip(np.sqrt(cells.trials.sum()) / 1.5, 4, MOST_BINS)), []
    for name, profile in fit._encoding.profiles.items():
        column = take(fit._columns[name], cells.sample.firsts)
        x, gaps = present(column), split_gaps(column)[1]
        if isinstance(x, Factor) or profile["kind"] != "number":
            continue
        if len((ties := np.unique(x, return_inverse=True))[0]) < LEAST_VALUES:
            continue
        parts = [each[~gaps] if gaps.any() else each for each in (cells.trials, excess, variances)]
        sizes = np.bincount(ties[1], parts[0])
        bins = (count * (np.cumsum(sizes) - sizes / 2) / sizes.sum()).astype(int)
        bins = np.unique(bins, return_inverse=True)[1][ties[1]]
        trials, sums, spreads, totals = (np.bincount(bins, v) for v in (*parts, parts[0] * x))
        spreads = np.sqrt(np.maximum(spreads, 1e-12))
        misfit = (np.sum((sums / spreads) ** 2) - len(sums)) / np.sqrt(2 * len(sums))
        draw = partial(_binned, totals / trials, sums / trials, 2 * spreads / trials, name)
        caption = "Means of bins. About 19 in 20 should lie in the band. A bend calls for a spline."
        found.append(
            (-misfit, Panel(f"Residuals by {canvas.short_label(name, 24)}", caption, draw))
        )
    return [panel for _, panel in sorted(found, key=lambda each: each[0])[:MOST_COLUMNS]]


def _binned(x: Floats, means: Floats, reach: Floats, name: str, ax: Axes) -> None:
    ax.fill_between(x, -reach, reach, color=canvas.FAINT, alpha=0.5, linewidth=0)
    ax.axhline(0, color=canvas.INK, linewidth=0.7)
    ax.plot(x, means, "o", color=canvas.colour(0), markersize=3.5)
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    canvas.finish(ax, name, "Observed less fitted", [])
