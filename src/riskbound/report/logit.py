"""The report of a fit from `logit`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riskbound.certification.evidence.evidence import Evidence
from riskbound.formula.encoding import Encoding
from riskbound.formula.fit import LogitFit
from riskbound.inference.layout import Grid, Row
from riskbound.inference.report import Summary, outcome, percent
from riskbound.inference.table import ResultTable, rounded
from riskbound.inference.wording import ORDERED_ODDS
from riskbound.report.blocks import Block, Caution, Code, Facts, Page, Section, Verdict
from riskbound.report.logit_evidence import FOLDS, cross_validated
from riskbound.report.performance import confusion, curves
from riskbound.report.provenance import Command, run_facts, this_run
from riskbound.report.tables import forest
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed
from riskbound.tables.layout import Layout

_MOST_INFLUENTIAL = 5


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
        slopes = self._slopes()
        lower, upper = self.summary["lower"][slopes], self.summary["upper"][slopes]
        if np.isnan(lower).all():
            return "There are no intervals." if len(slopes) else "There is only an intercept."
        level = percent(self.summary._coefficients.level)
        kind = "posterior interval" if self.fit.method == "prior" else "interval"
        clear = (lower > 0) | (upper < 0)
        text = (
            f"For {clear.sum():,} of {counted(len(slopes), 'odds ratio')}, the {level} {kind} "
            "excludes 1."
        )
        if not self.fit._study.is_multinomial:
            terms = self.summary["term"][slopes]
            for way, found in ("Above", lower > 0), ("Below", upper < 0):
                text += f" {way} 1: {listed(terms[found])}." * bool(found.any())
        return text

    def _slopes(self) -> np.ndarray:
        terms = self.summary["term"][: len(self.summary) - self.fit._study.n_cuts]
        return np.flatnonzero(terms != "(Intercept)")

    def _data(self) -> Iterator[Block]:
        lines = list(self.summary._introduction())[2:]  # After the method and the formula.
        pairs: Any = {"File": self.layout.source}
        yield Facts(pairs | dict(line.split(": ", 1) for line in lines))
        yield from map(Caution, self.layout.notices)
        encoding = self.fit._encoding
        if rows := [Row([name, _read_as(name, encoding)]) for name in encoding.profiles]:
            yield Grid("Columns", ["Column", "Read as"], rows, names=2)

    def _odds_ratios(self) -> Iterator[Block]:
        summary, slopes = self.summary, self._slopes()
        if not len(slopes):
            yield "A model with only an intercept has no odds ratios."
            return
        coefficients, everything = summary._coefficients, summary._rows()
        ends = np.c_[summary["lower"], summary["upper"]]
        axis, marks = forest(summary["coef"][slopes], ends[slopes])
        shown, group = coefficients.shown(), coefficients.subheading()
        rows: list[Row | str] = []
        for position, mark in zip(slopes, marks, strict=True):
            row = everything[position]
            if group and position % len(self.fit.terms) == slopes[0]:
                rows.append(group(row))
            rows.append(Row([row["term"], *(cell(row) for cell in shown.values())], mark=mark))
        notes = ["The scale is logarithmic.", *coefficients.notes()]
        notes += [ORDERED_ODDS] * self.fit._study.ordered
        if any(mark.line and not 0 <= min(mark.line) <= max(mark.line) <= 100 for mark in marks):
            notes.insert(1, "An arrow marks an interval that runs off it.")
        yield (
            "An odds ratio is the factor by which the odds change when its term rises by 1, or "
            "against the reference level, with the other terms held fixed. That of a term which "
            "is part of an interaction, a spline or a polynomial cannot be read alone."
        )
        title = f"Odds ratios for {outcome(self.fit._study)}"
        yield Grid(title, _headings(["term", *shown]), rows, " ".join(notes), axis=axis)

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
        tables = [summary._tests, summary._assumption, self.extras.get("effects")]
        yield from map(_table, filter(None, tables))

    def _performance(self) -> Iterator[Block]:
        found = self.evidence or cross_validated(self.fit)
        if isinstance(found, str):
            yield f"There are no cross-validated ROC or calibration curves, since {found}."
        else:
            yield self._about(found)
            names = [str(label) for label in found.classes]
            yield from curves(found, names, event=1 if len(self.fit.classes) == 2 else None)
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
        try:
            influence = fit.influence()
        except InputError:  # A saved fit has no rows, and a lasso has no errors.
            return
        worst = np.argsort(-influence["cooks_distance"], kind="stable")[:_MOST_INFLUENTIAL]
        columns = {name: influence[name][worst] for name in influence.columns}
        columns["row"] += 1
        yield replace(
            _table(ResultTable("The most influential rows", columns, influence._shown)),
            note="Rows count from 1, after any header. Deleting a row whose Cook's distance is "
            "near 1 would move the coefficients by about a standard error.",
        )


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
        if name in encoding.levels and any(node.value == column for node in variable.names())
    ]
    return f"number{unit}, {low:.6g} to {high:.6g}{''.join(factors)}"
