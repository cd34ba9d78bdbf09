"""The odds ratio along one column of a fit from `logit`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from riskbound.formula import contrasts
from riskbound.formula.fit import LogitFit
from riskbound.formula.settings import as_date
from riskbound.inference.report import outcome, percent
from riskbound.plot import canvas
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError

POINTS = 121
MOST_CURVES = 10
WIDEST_BAND = np.log(5)  # How far beyond the curves a band may stretch the axis.
WIDEST_RATIO = np.log(1e4)


def odds_ratio_curve(
    fit: LogitFit,
    column: str,
    against: Any = None,
    *,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The odds ratio of each value of a column against one of them, with its pointwise Wald band.

    Parameters
    ----------
    fit : a fit from `logit`
        It may have been loaded from a file.
    column : str
        One of numbers or dates. The curve spans its range in the fitted rows.
    against : optional
        The value at which the odds ratio is 1; by default the median.
    at : dict, optional
        As in `LogitFit.contrast`. A list of values gives a curve for each.
    level : float
        The coverage of the band.
    ax : Axes, optional
        By default, that of a new figure.
    """
    if not isinstance(fit, LogitFit):
        raise InputError(f"The curve needs a fit from logit, not a {type(fit).__name__}.")
    ax = draw_curves(fit, column, against, at, level, ax)
    title = (
        f"Odds of {'higher ' * fit._study.ordered}{outcome(fit._study)}, with {percent(level)} band"
    )
    ax.set_title(canvas.short_label(title, 70), **canvas.TITLE)
    return ax


def draw_curves(
    fit: LogitFit, column: str, against: Any, at: Any, level: float, ax: Axes | None
) -> Axes:
    fit._require_errors()
    settings = fit._settings()
    name = settings.column_named(column)
    profile = settings.encoding.profiles[name]
    if profile["kind"] in ("text", "truth") or name in contrasts.factors(settings.encoding):
        raise InputError(f"{name!r} has levels, not a curve. Use fit.contrast().")
    bases = (
        [settings.usual(name)]
        if against is None
        else settings.read({name: against}, "against")[name]
    )
    if len(bases) > 1 or bases[0] is None:
        raise InputError("against must be one value.")
    low, high = profile["range"]
    grid = np.union1d(np.linspace(low, high, POINTS), np.array(bases))
    held = settings.read({} if at is None else at, "at")
    differences = contrasts.differences(settings, {name: grid.tolist()}, {name: bases}, held)
    found = fit._contrasts(differences, level, "wald")
    curves, ends = found.coef.reshape(-1, len(grid)), found.ends.reshape(-1, len(grid), 2)
    if len(curves) > MOST_CURVES:
        raise InputError(f"That makes {len(curves)} curves, and {MOST_CURVES} is the most.")
    if np.isfinite(curves).sum() <= len(curves):
        raise InputError(f"The odds ratios for {name!r} have no finite estimates to draw.")

    ax, drawn = canvas.axes_or_new(ax), []
    x: Any = [as_date(value, profile) or value for value in grid]
    classes = [f"{k} against {fit.classes[0]}" for k in fit.classes[1:]]
    places = [each.held for each in differences[:: len(grid)]]
    labels = [
        "; ".join(filter(None, [k * fit._study.is_multinomial, place * (len(places) > 1)]))
        for k in classes[: len(curves) // len(places)]
        for place in places
    ]
    for k, (curve, band, label) in enumerate(zip(curves, ends, labels, strict=True)):
        ax.fill_between(x, *_ratios(band.T), color=canvas.colour(k), alpha=0.16, linewidth=0)
        drawn += ax.plot(x, _ratios(curve), label=label, **canvas.line_style(k))
    ax.axhline(1, color=canvas.INK, linewidth=0.7)
    ax.plot(x[np.searchsorted(grid, bases[0])], 1, "o", color=canvas.INK, markersize=4)
    if as_date(grid[0], profile):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    _scale(ax, curves, ends)
    ax.margins(x=0)
    across = name + (f", at {places[0]}" if len(places) == 1 and places[0] else "")
    base = settings.spelt(name, bases[0])
    return canvas.finish(ax, across, f"Odds ratio against {base}", drawn if len(drawn) > 1 else [])


def _ratios(logs: Floats) -> Floats:
    return np.exp(np.where(np.isfinite(logs), logs.clip(-300, 300), np.nan))


def _scale(ax: Axes, curves: Floats, ends: Floats) -> None:
    """A band that flares where the rows are few must not flatten the curve."""
    curves, ends = (np.r_[0.0, each[np.isfinite(each)]] for each in (curves, ends))
    low = max(ends.min(), curves.min() - WIDEST_BAND, -WIDEST_RATIO)
    high = min(ends.max(), curves.max() + WIDEST_BAND, WIDEST_RATIO)
    room = 0.04 * (high - low) or 0.1
    ax.set_yscale("log")
    ax.set_ylim(*_ratios(np.array([low - room, high + room])))
    ticks = canvas.ratio_ticks(low - room, high + room)
    ax.set_yticks(ticks, [f"{tick:,g}" for tick in ticks])
    ax.set_yticks([], minor=True)
