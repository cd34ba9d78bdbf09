"""The report of a monitor: its verdict, each rate's history, and the stability of the inputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from riskbound.certification.certificate import percent
from riskbound.certification.evidence.limits import limits_of
from riskbound.certification.explaining.stability import LARGE, MODERATE
from riskbound.inference.layout import Grid, Row
from riskbound.monitoring.monitor import Monitor
from riskbound.monitoring.state import DETAILED_BATCHES
from riskbound.monitoring.status import Status
from riskbound.monitoring.watches import Watch
from riskbound.plot.canvas import finish, line_style, short_label
from riskbound.report.blocks import Block, Caution, Code, Facts, Gallery, Page, Section, Verdict
from riskbound.report.provenance import Command, run_facts, this_run
from riskbound.report.subject import Subject
from riskbound.report.svg import BLUE, GREY, ORANGE, square_figure, wide_figure
from riskbound.report.tables import MOST_IN_SECTION, abridged, bars
from riskbound.runtime.errors import InputError
from riskbound.tables.layout import Layout

_LOWEST, _HEADROOM = 1e-3, 1e4  # The evidence is drawn from this, to so many times its level.
_TRACED_COLUMNS = 4
_UNCERTIFIED = "Observed, not certified"
_ABOUT_RATES = (
    "Each point is the rate observed in one batch. A point beyond the limit may be chance, which "
    "is why the alarm goes by the evidence of all the batches."
)
_ABOUT_EVIDENCE = (
    "The evidence is what a bet against the limit has won. While the rate is within its limit the "
    "bet is at best fair, so it seldom wins much. Extreme values are cut off."
)
_MOST_MARKED = 60  # Batches. More are drawn as a line alone.


def monitor_page(monitor: Monitor, status: Status, command: Command) -> Page:
    if not status.batches:
        raise InputError("The monitor has had no batch, so it has nothing to report. Update it.")
    subject, run = Subject(monitor._watched.model), this_run(command)
    sections = [
        Section("alarm", "Alarm", list(_alarm(monitor, status))),
        *_rates(status),
        _stability(status),
        _batches(status),
        Section("reproduction", "Reproduction", [_reproduction(monitor, run)]),
    ]
    name, target = subject.name, subject.layout.target
    return Page(
        "Monitoring report",
        f"Predicting {target}" if target else "A classifier in use",
        [name[:1].upper() + name[1:], _count(len(status.batches)), run["date"][:10]],
        sections,
    )


def _count(batches: int) -> str:
    return "1 batch" if batches == 1 else f"{batches:,} batches"


def _alarm(monitor: Monitor, status: Status) -> Iterator[Block]:
    sentences, lead = [*status._verdict(), status._about_batch()], _count(len(status.batches))
    if status.alarm:
        first = min(rate["raised"] for rate in status.rates if rate["raised"])
        yield Verdict("weak", f"After {lead}", f"Alarm, since batch {first}", sentences)
    elif status._has_evidence:
        yield Verdict("good", f"After {lead}", "No alarm", sentences)
    else:
        yield Verdict("plain", f"After {lead}", "No rate has been tested", sentences)
    if status._has_evidence:
        yield status._rates_table()
    if (certificate := monitor._watched.certificate) is None or status.risk is None:
        return
    # An old certificate gave each of its bounds the whole risk.
    wrong = status.risk * (1 if certificate._is_joint else len(limits_of(certificate)))
    has_known = any(rate["groups"] == "known" for rate in status.rates)
    yield Facts(
        {
            "Certificate": str(certificate),
            "Risk": (
                f"While every rate is within its limit, the chance of ever raising an alarm is at "
                f"most {100 * status.risk:.6g}%, for all the rates and batches together. The "
                "certificate may itself be wrong, so an unchanged source raises one with a chance "
                f"of at most {100 * min(status.risk + wrong, 1):.6g}%."
            ),
            "Assumes": [
                "Whether a row has a label, or is given at all, does not depend on its outcome.",
                "Rows are independent, but for the groups, copies and runs that are allowed for.",
            ],
            "Known groups": "The certificate is for new groups. Those that the model was fitted on "
            "are held to the same limits, though nothing was promised of them. So the second of "
            "those chances does not cover their alarms." * has_known,
        }
    )


def _rates(status: Status) -> Iterator[Section]:
    last, watched = len(status.batches), list(zip(status._watches, status.rates, strict=True))
    for groups in None, "new", "known":
        pairs = [pair for pair in watched if pair[0].groups == groups and pair[1]["history"]]
        figures = [
            square_figure(
                watch.limit.title[:1].upper() + watch.limit.title[1:],
                f"{'It should' if groups == 'known' else 'Certified to'} be {watch.limit.promise}."
                + (f" The alarm was raised at batch {rate['raised']}." if rate["raised"] else ""),
                partial(_draw_rate, watch, rate, last),
            )
            for watch, rate in pairs
        ]
        if figures:
            draw = partial(_draw_evidence, pairs, last)
            evidence = wide_figure("Evidence against each limit", _ABOUT_EVIDENCE, draw)
            title = f"Rates in {groups} groups" if groups else "Certified rates"
            yield Section(groups or "rates", title, [_ABOUT_RATES, Gallery(figures), evidence])


def _series(rate: dict[str, Any], key: str) -> tuple[np.ndarray, np.ndarray]:
    batches, values = np.array([(each["batch"], each[key]) for each in rate["history"]]).T
    return batches, values


def _by_batch(ax: Axes, first: int, last: int) -> dict[str, Any]:
    """Returns the style of a line's points."""
    room = max(0.5, 0.02 * (last - first))
    ax.set(xlim=(first - room, last + room), xlabel="Batch")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.grid(axis="y")
    return {"marker": "o" if last - first < _MOST_MARKED else "", "markersize": 3.5}


def _draw_rate(watch: Watch, rate: dict[str, Any], last: int, ax: Axes) -> None:
    limit, (batches, observed) = watch.limit, _series(rate, "observed")
    ax.plot(batches, observed, color=BLUE, lw=1.4, clip_on=False, **_by_batch(ax, 1, last))
    ax.axhline(limit.bound, color=ORANGE, lw=1.2)
    ends = np.append(observed, limit.bound)
    room = 0.2 * (np.ptp(ends) or 0.1)
    low, high = max(ends.min() - room, 0), min(ends.max() + room, max(limit.scale, ends.max()))
    ax.axhspan(limit.bound, high if limit.is_upper else low, color=ORANGE, alpha=0.08, lw=0)
    ax.set_ylim(low, high)
    if rate["raised"]:
        at = observed[batches == rate["raised"]]
        ax.plot(rate["raised"], at, "o", ms=9, mfc="none", mec=ORANGE, mew=1.6, clip_on=False)
    if limit.is_share:
        ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))


def _draw_evidence(pairs: list[tuple[Watch, dict[str, Any]]], last: int, ax: Axes) -> None:
    level, points, lines = pairs[0][1]["level"], _by_batch(ax, 1, last), []
    highest = min(max(_series(rate, "evidence")[1].max() for _, rate in pairs), level * _HEADROOM)
    for k, (watch, rate) in enumerate(pairs):
        batches, evidence = _series(rate, "evidence")
        shown = evidence.clip(_LOWEST, level * _HEADROOM)
        lines += ax.plot(batches, shown, label=watch.limit.title, **line_style(k), **points)
    ax.axhline(level, color="#1b2533", lw=1)
    _label_line(ax, level, f"Alarm at {level:,.4g}")
    ax.set(yscale="log", ylim=(_LOWEST / 2, 3 * max(highest, 10 * level)))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    ax.yaxis.set_minor_locator(NullLocator())
    _finish(ax, "Evidence", lines)


def _label_line(ax: Axes, height: float, text: str) -> None:
    place = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
    ax.annotate(text, (0, height), (4, 3), fontsize="small", **place)  # type: ignore[arg-type]


def _finish(ax: Axes, y_name: str, lines: list[Any]) -> None:
    """The legend is above the axes, where it hides no line."""
    is_wide = ax.figure.bbox.width > 1.5 * ax.figure.bbox.height
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3 if is_wide else 2}
    finish(ax, "Batch", y_name, lines, **place)


def _stability(status: Status) -> Section:
    found, *cautions = status._about_stability()
    blocks: list[Block] = [found, *map(Caution, cautions)]
    if not (shown := status._stability_rows()):
        return Section("stability", "Stability", blocks, standing=_UNCERTIFIED)
    if len(status.batches) > 1:
        caption = (
            "The columns are those that have moved most in the latest batch. A column's index is "
            "kept for the last twelve batches."
        )
        blocks.append(wide_figure("Stability by batch", caption, partial(_draw_stability, status)))
    psi = np.array([each["psi"] for each in shown])
    axis, marks = bars(np.append(psi, LARGE), np.zeros(len(psi) + 1))
    table = status._stability_table(shown)
    rows = [
        replace(row, mark=replace(mark, line=None))
        for row, mark in zip(table.rows, marks[:-1], strict=True)
        if isinstance(row, Row)
    ]
    title = f"Stability by column, in batch {len(status.batches)}"
    whole = replace(table, title=title, rows=rows, note=table.title, axis=axis)
    table, appendix = abridged(whole, rows[:MOST_IN_SECTION], "least stable")
    return Section("stability", "Stability", [*blocks, table], appendix, _UNCERTIFIED)


def _draw_stability(status: Status, ax: Axes) -> None:
    batches, lines = status.batches, []
    points = _by_batch(ax, 1, len(batches))
    traces = {"the score": [(each["number"], each["score"]) for each in batches]}
    for name in (each["name"] for each in batches[-1]["columns"][:_TRACED_COLUMNS]):
        found = (
            (x["number"], column) for x in batches[-DETAILED_BATCHES:] for column in x["columns"]
        )
        traces[f"{name} "] = [(number, each) for number, each in found if each["name"] == name]
    for k, (name, trace) in enumerate(traces.items()):
        if pairs := [(number, each["psi"]) for number, each in trace if each]:
            lines += ax.plot(*zip(*pairs, strict=True), label=name, **line_style(k), **points)
    for height, word in (MODERATE, "Moderate"), (LARGE, "Large"):
        ax.axhline(height, color=GREY, lw=0.8)
        if ax.dataLim.ymax < 2:
            _label_line(ax, height, word)
    ax.set_ylim(0, 1.15 * max(ax.dataLim.ymax, LARGE))
    _finish(ax, "PSI", lines)


def _batches(status: Status) -> Section:
    def row(batch: dict[str, Any]) -> Row:
        score, worst = batch["score"], next(iter(batch["columns"]), None)
        detail = [batch["name"], batch["repeats"] and f"labels for batch {batch['repeats']}"]
        cells = [
            str(batch["number"]),
            batch["date"][:10],
            f"{batch['rows']:,}",
            f"{batch['labelled']:,}",
            percent(batch["errors"] / batch["scored"]) if batch["scored"] else "",
            f"{score['psi']:.3f}" if score else "",
            f"{short_label(worst['name'], 20)}: {worst['psi']:.3f}" if worst else "",
        ]
        has_alarm = any(rate["raised"] == batch["number"] for rate in status.rates)
        return Row(cells, ", ".join(filter(None, detail)), chosen=has_alarm)

    rows = [row(batch) for batch in status.batches[::-1]]
    headings = ["Batch", "Added", "Rows", "Labelled", "Wrong", "Score's PSI", "Least stable column"]
    note = "A batch that raised the alarm for some rate is in bold." * status.alarm
    whole = Grid("The latest first", headings, rows, note)
    table, appendix = abridged(whole, rows[:MOST_IN_SECTION], "latest")
    return Section("batches", "Batches", [table], appendix)


def _reproduction(monitor: Monitor, run: dict[str, Any]) -> Facts:
    facts = dict(run_facts("", run, Layout()).pairs)
    del facts["SHA-256 of the data"]
    state = monitor._path and Code(monitor._path.name)
    return Facts(facts | {"State": state or "None: it was kept in memory."})
