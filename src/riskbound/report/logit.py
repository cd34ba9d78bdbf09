"""The report of a fit from `logit`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.observed import observed
from riskbound.formula import contrasts
from riskbound.formula.encoding import Encoding
from riskbound.formula.fit import LogitFit
from riskbound.formula.gaps import outside_is_na
from riskbound.inference.check_tables import numbered_from_one
from riskbound.inference.layout import Grid, Row
from riskbound.inference.report import Coefficients, outcome, percent
from riskbound.inference.summary import Summary
from riskbound.inference.table import ResultTable, rounded
from riskbound.inference.wording import ORDERED_ODDS
from riskbound.plot.odds import draw_curves
from riskbound.plot.residuals import panels
from riskbound.report.blocks import (
    Block,
    Caution,
    Code,
    Facts,
    Figure,
    Gallery,
    Page,
    Section,
    Verdict,
)
from riskbound.report.logit_evidence import FOLDS, cross_validated
from riskbound.report.performance import confusion, curves
from riskbound.report.provenance import Command, run_facts, this_run
from riskbound.report.ranking import ranking_table
from riskbound.report.svg import square_figure
from riskbound.report.tables import forest
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, recording
from riskbound.tables.layout import Layout

_MOST_CURVES, _MOST_LINES = 12, 4


@dataclass(frozen=True)
class LogitReport:
    fit: LogitFit
    summary: Summary
    command: Command = None
    layout: Layout = field(default_factory=Layout)
    extras: Mapping[str, ResultTable] = field(default_factory=dict)  # As in the JSON.
    evidence: Evidence | None = None  # On rows that the caller gave.

    def page(self) -> Page:
        run, rows = this_run(self.command), counted(self.fit._rows, "row")
        return Page(
            "Logistic regression report",
            f"The odds of {outcome(self.fit._study)}",
            [self._method(), self.layout.source, rows, run["date"][:10]],
            [
                Section("summary", "Summary", list(self._findings())),
                Section("data", "Data", list(self._data())),
                Section("odds", "Odds ratios", list(self._odds_ratios())),
                Section("coefficients", "Coefficients and tests", list(self._coefficients())),
                Section("checks", "Checks", list(self._checks())),
                Section("performance", "Performance", list(self._performance())),
                Section("convergence", "Convergence", list(self._convergence())),
                Section("reproduction", "Reproduction", list(self._reproduction(run))),
            ],
        )

    @property
    def _unit(self) -> str:
        study = self.fit._study
        return "trial" if study.groups else "observation" if study.weights else "row"

    def _method(self) -> str:
        return next(self.summary._introduction())

    def _findings(self) -> Iterator[Block]:
        fit, totals = self.fit, self.fit._class_totals
        unit = f"{self._unit}s"
        if len(fit.classes) == 2:
            lead = "Events in" if fit._study.groups else f"{outcome(fit._study)} in"
            headline = f"{totals[1]:,.10g} of {totals.sum():,.10g} {unit}"
        else:
            how = "in their order" if fit._study.ordered else f"each against {fit.classes[0]}"
            lead = f"{counted(len(fit.classes), 'class')}, {how}, in"
            headline = f"{totals.sum():,.10g} {unit}"
        sentences = [
            self._clear_effects(),
            "This fit describes associations in these rows. It uses them all, and carries no "
            "certificate of its error on new rows.",
        ]
        tone: Any = "weak" if fit.separation or not fit.converged else "plain"
        yield Verdict(tone, lead, headline, sentences)
        yield from map(Caution, self.summary._cautions())
        yield Facts({"Formula": Code(fit._study.formula or ""), "Fit": self.summary._goodness()})

    def _clear_effects(self) -> str:
        ratios = self._ratios.columns()
        if np.isnan(ratios["lower"]).all():
            return (
                "There are no intervals." if self._ratios.terms else "There is only an intercept."
            )
        kind = "posterior interval" if self.fit.method == "prior" else "interval"
        above, below = ratios["lower"] > 0, ratios["upper"] < 0
        text = (
            f"For {np.sum(above | below):,} of {counted(len(above), 'odds ratio')}, the "
            f"{percent(self._ratios.level)} {kind} excludes 1."
        )
        if not self.fit._study.is_multinomial:
            for way, found in ("Above", above), ("Below", below):
                text += f" {way} 1: {listed(ratios['term'][found])}." * bool(found.any())
        return text

    @cached_property
    def _ratios(self) -> Coefficients:
        ratios = self.summary._odds_ratios()
        return ratios.only({name: name for name in ratios.terms if name != "(Intercept)"})

    def _data(self) -> Iterator[Block]:
        lines = list(self.summary._introduction())[2:]  # After the method and the formula.
        pairs: Any = {"File": self.layout.source}
        yield Facts(pairs | dict(line.split(": ", 1) for line in lines))
        yield from map(Caution, self.layout.notices)
        encoding = self.fit._encoding
        if rows := [Row([name, _read_as(name, encoding)]) for name in encoding.profiles]:
            yield Grid("Columns", ["Column", "Read as"], rows, names=2)

    def _odds_ratios(self) -> Iterator[Block]:
        ratios = self._ratios
        if not ratios.terms:
            yield "A model with only an intercept has no odds ratios."
            return
        axis, marks = forest(ratios.coef.ravel(), ratios.ends.reshape(-1, 2))
        shown, group = ratios.shown(), ratios.subheading()
        rows: list[Row | str] = []
        for row, mark in zip(ResultTable("", ratios.columns(), {})._rows(), marks, strict=True):
            if group and row["term"] == ratios.terms[0]:
                rows.append(group(row))
            rows.append(Row([row["term"], *(cell(row) for cell in shown.values())], mark=mark))
        notes = ["The scale is logarithmic.", *ratios.notes(), *ratios.remarks]
        notes += [ORDERED_ODDS] * self.fit._study.ordered
        if any(mark.line and not 0 <= min(mark.line) <= max(mark.line) <= 100 for mark in marks):
            notes.insert(1, "An arrow marks an interval that runs off it.")
        yield (
            "An odds ratio is the factor by which the odds change when its term rises by 1, or "
            "against the reference level, with the other terms held fixed. That of a term which "
            "is part of an interaction holds where the other terms in it are 0 or at their "
            "reference. A spline or a polynomial is shown by contrasts between its values."
        )
        title = f"Odds ratios for {outcome(self.fit._study)}"
        yield Grid(title, _headings(["term", *shown]), rows, " ".join(notes), axis=axis)
        if figures := list(self._curves()):
            yield Gallery(figures)

    def _curves(self) -> Iterator[Figure]:
        """None for a fit that was saved with no usual values, or that has no finite errors."""
        fit, level = self.fit, self._ratios.level
        curved = contrasts.curved_columns(fit._encoding) if self.summary._coefficients.bases else []
        for name in curved[:_MOST_CURVES]:
            at = contrasts.modifiers(fit._settings(), name)
            sets = len(fit.classes) - 1 if fit._study.is_multinomial else 1
            at = at if sets * prod(map(len, at.values())) <= _MOST_LINES else {}
            caption = f"Against its median, with a {percent(level)} Wald band for each value."
            with suppress(InputError), recording(quietly=True):
                draw = partial(draw_curves, fit, name, None, at, level)
                yield square_figure(f"Odds ratio by {name}", caption, draw)

    def _checks(self) -> Iterator[Block]:
        if self.fit._study.terms:
            yield _attempted(self.fit.vif)
        yield _attempted(self.fit.goodness_of_fit)
        try:
            rows = self.fit.influence()
        except InputError as refusal:
            yield str(refusal)
            return
        yield _table(numbered_from_one(rows, only_worst=True))
        parts = panels(self.fit, numbered_from_one(rows))
        yield Gallery([square_figure(*part) for part in parts])

    def _coefficients(self) -> Iterator[Block]:
        summary = self.summary
        shown = {
            name: summary._shown[name] for name in ("term", "coef", "SE") if name in summary._shown
        }
        if "SE" in shown:
            shown[f"{percent(summary._coefficients.level)} interval"] = lambda row: " to ".join(
                rounded(row[end], 4) for end in ("lower", "upper")
            )
        title = "Coefficients, as log odds"
        yield _table(ResultTable(title, summary._columns, shown, (), summary._subheading))
        tables = [
            summary._tests,
            summary._assumption,
            *map(self.extras.get, ["comparison", "effects"]),
        ]
        yield from map(_table, filter(None, tables))

    def _performance(self) -> Iterator[Block]:
        found = self.evidence or cross_validated(self.fit)
        if isinstance(found, str):
            yield f"There are no cross-validated ROC or calibration curves, since {found}."
        else:
            yield self._about(found)
            names = [str(label) for label in found.classes]
            event = 1 if len(self.fit.classes) == 2 else None
            yield from curves(found, names, event)
            if (figures := observed(found, event and found.classes[event]))["ranking"]:
                yield ranking_table(figures, str)
            yield (
                f"Predicting the likeliest class is wrong on {found.errors:,} of {found.rows:,}: "
                f"{found.errors / found.rows:.1%}. Always guessing the commonest is wrong on "
                f"{1 - found.class_rows.max() / found.rows:.1%}."
            )
            yield from confusion(found, names)
        if validation := self.extras.get("validation"):
            yield (
                "The bootstrap estimates how much a score on the fitted rows flatters. The "
                "corrected scores are estimates, not bounds."
            )
            yield _table(validation)

    def _about(self, evidence: Evidence) -> str:
        if self.evidence:
            return (
                f"These are the {counted(evidence.rows, 'row')} given for this report. The fit "
                "keeps no record of its own rows, so there is no bound, and the figures are too "
                "good if it has seen these."
            )
        unit = self._unit
        dealt = "clusters" if self.fit._study.cluster else f"{unit}s"
        return (
            f"The {dealt} were dealt into {FOLDS} folds, and each {unit} was predicted by a refit "
            "without its fold. These are estimates, not bounds, and they do not allow for having "
            "chosen the formula on the same rows."
        )

    def _reproduction(self, run: dict[str, Any]) -> Iterator[Block]:
        if self.fit._estimate is None:
            yield "A saved fit records neither its command nor its data. These are of this page."
        yield run_facts("", run, self.layout)

    def _convergence(self) -> Iterator[Block]:
        fit, estimate = self.fit, self.fit._estimate
        if not fit.converged:
            yield Caution("The solver stopped short of the optimum. Do not rely on this fit.")
        elif fit.separation:
            yield Caution(
                "The likelihood has no maximum. The finite coefficients are those of the limit "
                "that it approaches."
            )
        else:
            yield "The solver reached the optimum."
        yield Facts(
            {
                "Newton decrement": f"{estimate.solution.optimality:.2g}" if estimate else None,
                "Separation": str(fit.separation) if fit.method == "ml" else None,
                "Aliased columns": ", ".join(fit.aliased) or "None.",
            }
        )


def _attempted(check: Callable[[], ResultTable]) -> Block:
    """The table, or why there is none."""
    try:
        table = check()
    except InputError as refusal:
        return str(refusal)
    return _table(table) if len(table) else " ".join(table._notes)


def _table(table: ResultTable) -> Grid:
    grid = table._grid(whole=True)
    return replace(grid, headings=_headings(grid.headings), note=" ".join(table._notes))


def _headings(names: Any) -> list[str]:
    names = ["coefficient" if name == "coef" else name for name in names]
    return [name if len(name) <= 2 else name[0].upper() + name[1:] for name in names]


def _read_as(column: str, encoding: Encoding) -> str:
    profile = encoding.profiles[column]
    if profile["kind"] == "text":
        return f"category: {listed(profile['levels'], 12)}"
    if profile["kind"] == "truth":
        return "true or false"
    low, high = profile["range"]
    unit = "" if profile["kind"] == "number" else f" of {profile['kind']}"
    factors = [
        f"; as categories in {name}"
        for name, variable in encoding.formula.variables.items()
        if name in encoding.levels and any(node.value == column for node in outside_is_na(variable))
    ]
    return f"number{unit}, {low:.6g} to {high:.6g}{''.join(factors)}"
