"""The plot of structural risk minimisation: what each candidate erred, paid and promised."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.transforms import offset_copy

from riskbound.certification.describe import (
    best_of_each,
    candidates,
    chosen_result,
    family_name,
    identify,
    in_words,
    varied,
)
from riskbound.plot.canvas import axes_or_new, short_label
from riskbound.runtime.errors import InputError

_RISK, _TERM, _BOUND, _CHOSEN, _FAINT = "#5b93d3", "#8793a3", "#16406f", "#d9701e", "#f3f5f8"
_SHORTEST_CURVE = 2.5  # Candidates in the average curve. With fewer, bars are easier to read.
_MEASURES = {"cost": "Mean cost of a row", "log_loss": "Log loss", "empirical_risk": "Error rate"}
_MOST_BARS = 14
_MOST_TICKS = 12
_TICK_INCHES = 0.15  # For a label turned on its side.
_LETTER_INCHES = 0.07


class Point(NamedTuple):
    """A candidate that was scored. Under validation its bound is NaN."""

    family: str
    settings: dict[str, Any]
    name: str
    risk: float
    bound: float
    is_chosen: bool


def structural_risk(model: Any, ax: Axes | None = None) -> Axes:
    """Plot each candidate's empirical risk, its confidence term, and their sum, the bound.

    One varying parameter gives one set of curves. A grid gives a set for each value of its other
    parameters, side by side. Scattered candidates are drawn as bars, the best first.

    Parameters
    ----------
    model : CertifiedClassifier
        Fitted. Candidates that failed, or that the search skipped, are left out. With `cost`, the
        risk is the mean cost of a row. A choice by validation has no bounds, so only its loss is
        drawn, and of the default search only the best on each kind of basis.
    ax : Axes, optional
        By default, that of a new figure.
    """
    if not hasattr(model, "results_"):
        raise InputError(f"structural_risk takes a fitted CertifiedClassifier, not {model!r}.")
    points = _scored_points(model)
    ax = axes_or_new(ax, size=(8, 4))
    inches = ax.get_position().width * ax.get_figure(root=True).get_figwidth()  # type: ignore[union-attr]
    curves = _as_curves(points)
    if curves and (len(curves) == 1 or _fit_side_by_side(curves, inches)):
        _draw_curves(ax, curves, inches)
        rates: Axis = ax.yaxis
    else:
        _draw_bars(ax, points, inches)
        rates = ax.xaxis
    if (measure := _measure(model)) == "empirical_risk":
        rates.set_major_formatter(lambda rate, _: f"{100 * rate:.4g}%")
    rates.set_label_text(_MEASURES[measure])
    rates.grid(color="#e6e9ee")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _measure(model: Any) -> str:
    return next(key for key in _MEASURES if key in chosen_result(model))


def _scored_points(model: Any) -> list[Point]:
    chosen, tried = chosen_result(model), candidates(model)
    risk, bound = _measure(model), "bound" if model.cost is None else "cost_bound"
    return [
        Point(
            family_name(estimator),
            identify(estimator)["parameters"] | varied(estimator, result["params"]),
            in_words(estimator, result["params"]),
            result[risk],
            math.nan if result.get(bound) is None else result[bound],
            result is chosen,
        )
        for estimator, result in (
            tried if model.selection_ == "bound" else best_of_each(tried, chosen)
        )
        if result["status"] == "fitted"
    ]


class _Curve(NamedTuple):
    title: str
    parameter: str
    points: list[Point]


def _as_curves(points: Sequence[Point]) -> list[_Curve]:
    """Each family runs along the parameter that takes most values, for each value of the rest."""
    curves, families = [], list(dict.fromkeys(point.family for point in points))
    for family in families:
        own = [point for point in points if point.family == family]
        names = dict.fromkeys(name for point in own for name in point.settings)
        counts = {name: len({repr(p.settings.get(name)) for p in own}) for name in names}
        along = max(names, key=counts.__getitem__, default="")
        others = [name for name in names if name != along and counts[name] > 1]
        own.sort(key=partial(_order_by, [*others, along]))
        for title, members in groupby(own, partial(_title, others, len(families) > 1)):
            curves.append(_Curve(title, along, list(members)))
    return curves if len(points) >= _SHORTEST_CURVE * len(curves) else []


def _title(names: Sequence[str], with_family: bool, point: Point) -> str:
    settings = [f"{name}={_written(point.settings.get(name))}" for name in names]
    return "\n".join(short_label(line, 24) for line in [point.family] * with_family + settings)


def _order_by(names: Sequence[str], point: Point) -> list[tuple[float, str]]:
    return [_order(point.settings.get(name)) for name in names]


def _order(value: object) -> tuple[float, str]:
    return (float(value), "") if isinstance(value, Real) else (math.inf, str(value))


def _written(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _fit_side_by_side(curves: Sequence[_Curve], inches: float) -> bool:
    places = sum(len(curve.points) + 1 for curve in curves)
    return inches / places >= _TICK_INCHES / 2 and all(
        len(line) * _LETTER_INCHES <= 1.5 * inches * (len(curve.points) + 1) / places
        for curve in curves
        for line in curve.title.splitlines()
    )


def _draw_curves(ax: Axes, curves: Sequence[_Curve], inches: float) -> None:
    """Candidates stand at even steps, as the nested classes of the theory do."""
    starts = np.cumsum([0, *(len(curve.points) + 1 for curve in curves)])
    ticks: dict[int, str] = {}
    most = _MOST_TICKS if len(curves) == 1 else inches / _TICK_INCHES
    every = math.ceil(starts[-1] / most)
    for index, (curve, start) in enumerate(zip(curves, starts, strict=False)):
        x = start + np.arange(len(curve.points))
        risk, bound = np.array([(point.risk, point.bound) for point in curve.points]).T
        series = [("Empirical risk", risk, _RISK, "s-")]
        if not np.isnan(bound).all():
            series += [
                ("Confidence term", bound - risk, _TERM, "^--"),
                ("Bound", bound, _BOUND, "o-"),
            ]
        for label, y, colour, style in series:
            ax.plot(x, y, style, color=colour, markersize=3.5, label=None if index else label)
        for at, point in zip(x, curve.points, strict=True):
            if (at - start) % every == 0:
                ticks[at] = short_label(_written(point.settings.get(curve.parameter)), 14)
            if point.is_chosen:
                chosen = at, point.risk if math.isnan(point.bound) else point.bound
        if index % 2:
            ax.axvspan(x[0] - 1, x[-1] + 1, color=_FAINT, linewidth=0, zorder=0)
        for height, line in enumerate(reversed(curve.title.splitlines())):
            ax.annotate(
                line,
                (x.mean(), 1),
                (0, 3 + 10 * height),
                ax.get_xaxis_transform(),
                "offset points",
                ha="center",
                fontsize="small",
                parse_math=False,
            )
    ax.plot(*chosen, "o", ms=12, mfc="none", mec=_CHOSEN, mew=2, label="Chosen", clip_on=False)
    crowded = sum(len(tick) + 1 for tick in ticks.values()) * _LETTER_INCHES > 0.75 * inches
    ax.set_xticks(list(ticks), list(ticks.values()), rotation=90 * crowded, parse_math=False)
    parameters = dict.fromkeys(curve.parameter for curve in curves)
    ax.set_xlabel(short_label(" or ".join(parameters), 40), parse_math=False)
    margin = 1 if len(curves) > 1 else 0.4
    ax.set(xlim=(-margin, starts[-1] - 2 + margin), ylim=(0, 1.04 * ax.get_ylim()[1]))
    _legend(ax, inches, lines=max(len(curve.title.splitlines()) for curve in curves))


def _draw_bars(ax: Axes, points: Sequence[Point], inches: float) -> None:
    def rank(point: Point) -> tuple[bool, float]:
        return not point.is_chosen, point.risk if math.isnan(point.bound) else point.bound

    shown = sorted(points, key=rank)[:_MOST_BARS]
    y, thickness = np.arange(len(shown)), min(0.62, 0.1 * len(shown))
    risk, bound = np.array([(point.risk, point.bound) for point in shown]).T
    ax.barh(y, risk, thickness, color=_RISK, label="Empirical risk")
    if not np.isnan(bound).all():
        ax.barh(y, bound - risk, thickness, risk, color="#d3d9e1", label="Confidence term")
        ax.plot(bound, y, "o", color=_BOUND, markersize=4, label="Bound")
    ax.plot(rank(shown[0])[1], 0, "o", ms=12, mfc="none", mec=_CHOSEN, mew=2, label="Chosen")
    letters = int(0.75 * inches / _LETTER_INCHES)
    labels = [short_label(point.name, min(letters, 48)) for point in shown]
    ax.set_yticks(y, labels, parse_math=False, fontsize="medium" if letters > 40 else "x-small")
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=max(2, int(inches)))
    ax.set(xlim=(0, 1.04 * ax.get_xlim()[1]), ylim=(len(shown) - 0.4, -0.7))
    if len(shown) < len(points):
        ax.set_ylabel(f"The best {len(shown)} of {len(points):,}")
    _legend(ax, inches, lines=0)


def _legend(ax: Axes, inches: float, lines: int) -> None:
    """Above the axes and the `lines` of text that stand on them."""

    handles = dict(zip(*reversed(ax.get_legend_handles_labels()), strict=True))
    labels = [n for n in ("Empirical risk", "Confidence term", "Bound", "Chosen") if n in handles]
    ax.legend(
        [handles[label] for label in labels],
        labels,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        bbox_transform=offset_copy(
            ax.transAxes, ax.get_figure(root=True), y=4 + 10 * lines, units="points"
        ),
        ncols=4 if inches > 5 else 2,
        frameon=False,
        borderaxespad=0,
    )
