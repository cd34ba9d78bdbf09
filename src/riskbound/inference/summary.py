"""The summary of a fit, as a page and as JSON."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from riskbound.inference import wording
from riskbound.inference.columns import extreme_values
from riskbound.inference.counts import is_overdispersed
from riskbound.inference.layout import Page
from riskbound.inference.report import (
    Coefficients,
    contrast_table,
    kind_of_errors,
    pairs,
    percent,
    ratio_names,
    readable,
)
from riskbound.inference.separation import Separation
from riskbound.inference.table import (
    Record,
    ResultTable,
    number,
    rounded,
    text,
)
from riskbound.runtime.json_text import to_json

FEW_EVENTS = 10  # For each slope (Peduzzi and others, 1996).
DOUBTED = 0.05  # The p-value below which an assumption is questioned.
_BASES = "These replace the odds ratios that are left blank, which mean nothing alone."
_METHODS = {
    "ml": "maximum likelihood",
    "firth": "Firth's method",
    "flic": "Firth's method, with the intercept corrected (FLIC)",
    "prior": "the posterior mode",
}


class Facts(NamedTuple):
    method: str
    rows: int
    class_totals: list[float]
    whole_weights: bool
    converged: bool
    maxima: int
    squashed: list[str]
    aliased: list[str]
    separation: Separation
    deviance: float
    null_deviance: float
    aic: float
    bic: float
    log_evidence: float | None
    df_residual: float | None
    dispersion: float | None


class Summary(ResultTable):
    """The table of coefficients, which prints with all that a reader needs to judge it."""

    def __init__(
        self,
        facts: Facts,
        coefficients: Coefficients,
        tests: ResultTable | None,
        assumption: ResultTable | None = None,
        contrasts: Coefficients | None = None,
    ) -> None:
        """`assumption` holds the tests of proportional odds."""
        shown = {"term": text("term"), "coef": _coefficient, "SE": number("se")}
        if np.isnan(coefficients.se).all():
            del shown["SE"]
        shown |= coefficients.shown()
        columns, notes = coefficients.columns(), coefficients.notes()
        super().__init__("Coefficients", columns, shown, notes, coefficients.subheading())
        self._facts, self._study = facts, coefficients.study
        self._coefficients, self._tests, self._assumption = coefficients, tests, assumption
        self._contrasts = contrasts

    def _add(self, contrasts: Coefficients) -> None:
        both = self._contrasts.joined(contrasts) if self._contrasts else contrasts
        self._contrasts = both.only({name: name for name in both.terms})

    def _odds_ratios(self) -> Coefficients:
        """Every odds ratio that can be read, with the contrasts in the place of the bases."""
        own, contrasts = self._coefficients, self._contrasts
        return readable(own, contrasts, {name: name for name in ratio_names(own, contrasts)})

    def to_json(self) -> str:
        """One object, with the table as its "coefficients"."""
        return to_json(self._document())

    def _document(self) -> dict[str, Any]:
        facts, study = self._facts, self._study
        return {
            "formula": study.formula,
            "model": wording.model_key(study),
            "method": facts.method,
            "outcome": study.outcome,
            "classes": study.classes,
            "event": study.classes[1] if len(study.classes) == 2 else None,
            "references": study.references,
            "rows": facts.rows,
            "observations": sum(facts.class_totals),
            "dropped_rows": study.dropped,
            "sets": study.sets,
            "dropped_sets": study.dropped_sets,
            "converged": facts.converged,
            "separation": dict(facts.separation),
            "aliased": facts.aliased,
            "standard_errors": kind_of_errors(study),
            "intervals": self._coefficients.kind,
            "level": self._coefficients.level,
            "coefficients": self._rows(),
            "contrasts": self._contrasts and contrast_table(self._contrasts)._rows(),
            "tests": None if self._tests is None else self._tests._rows(),
            "proportional_odds_test": self._assumption and self._assumption._rows(),
            "deviance": facts.deviance,
            "df_residual": facts.df_residual,
            "dispersion": facts.dispersion,
            "null_deviance": facts.null_deviance,
            "aic": facts.aic,
            "bic": facts.bic,
            "log_evidence": facts.log_evidence,
            "notes": list(self._cautions()),
        }

    def _page(self, whole: bool = True) -> Page:
        tables: list[ResultTable] = [self]
        if cuts := self._coefficients.n_cuts:
            tables = wording.slopes_and_cut_points(self, cuts, percent(self._coefficients.level))
        if self._contrasts:
            notes = [_BASES] * bool(self._coefficients.bases) + [*self._contrasts.remarks]
            tables.append(contrast_table(self._contrasts, notes))
        tables += [each for each in (self._tests, self._assumption) if each is not None]
        parts = (part for table in tables for part in ResultTable._page(table, whole))
        page = [list(self._introduction()), *parts]
        return [*page, [self._goodness()], list(self._cautions())]

    def _introduction(self) -> Iterator[str]:
        facts, study = self._facts, self._study
        kind = wording.MODEL_NAMES[wording.model_key(study)]
        yield f"{kind} regression by {_METHODS[facts.method]}"
        gaps = f" ({pairs(study.missing, ': ')})" if study.dropped else ""
        lines = {
            "Formula": study.formula,
            "Outcome": f"{study.outcome}; {wording.outcome_totals(study, facts.class_totals)}",
            "Reference levels": pairs(study.references, " = "),
            "Rows": f"{facts.rows:,} used, {study.dropped:,} dropped for missing values{gaps}",
            "Frequency weights": study.weights
            and f"{study.weights}, {study.groups or sum(facts.class_totals):,.10g} in all",
            "Matched sets": study.strata,
            "Offset": study.offset,
            "Clusters": study.cluster,
            "Prior": study.prior,
        }
        yield from (f"{name}: {value}" for name, value in lines.items() if value)

    def _goodness(self) -> str:
        facts = self._facts
        freedom = f" on {facts.df_residual:,.10g} df" if facts.dispersion is not None else ""
        parts = [f"Deviance {facts.deviance:,.2f}{freedom} (null {facts.null_deviance:,.2f})"]
        if facts.method != "prior":
            parts += [f"AIC {facts.aic:,.2f}", f"BIC {facts.bic:,.2f}"]
        if facts.log_evidence is not None:
            parts.append(f"log evidence {facts.log_evidence:,.2f}")
        return ", ".join(parts)

    def _cautions(self) -> Iterator[str]:
        facts, coefficients = self._facts, self._coefficients
        if not facts.converged:
            yield "The fit did not converge. Do not rely on these numbers."
        if facts.squashed:
            yield extreme_values(facts.squashed)
        if facts.aliased:
            yield aliasing(facts.aliased)
        study = self._study
        yield from study.notes
        if (
            facts.dispersion
            and facts.df_residual
            and not study.robust
            and is_overdispersed(facts.dispersion, facts.deviance, facts.df_residual)
        ):
            yield wording.overdispersion(facts.dispersion)
        if self._assumption and (p := self._assumption["p"][0]) < DOUBTED:
            yield wording.unequal_slopes(p)
        slopes = len(coefficients.terms) - (coefficients.terms[0] == "(Intercept)")
        per_slope = min(facts.class_totals) / slopes if slopes else math.inf
        if facts.separation:
            yield f"{facts.separation} {wording.separation_remedy(study)}"
        elif facts.method == "ml" and wording.has_firth(study) and per_slope < FEW_EVENTS:
            yield (
                f"The rarest outcome has only {per_slope:.2g} cases for each slope, so odds ratios "
                f"may be too far from 1. {wording.FIRTH} removes most of that bias."
            )
        if facts.maxima > 1:
            yield (
                "The penalised likelihood has more than one maximum, and this is the highest that "
                "was found. Look for rows with extreme values."
            )
        if not facts.whole_weights and facts.method != "prior":
            yield "Weights are taken as counts of rows. For sampling weights the errors are wrong."
        if coefficients.kind == "wald" and not self._study.robust:
            yield "Profile intervals take longer, and are more accurate where events are few."


def aliasing(names: list[str]) -> str:
    return f"Dropped as aliased, since earlier columns explain them fully: {', '.join(names)}."


def _coefficient(row: Record) -> str:
    signs = {math.inf: "+∞"}
    return "±∞" if math.isnan(row["coef"]) else signs.get(row["coef"], rounded(row["coef"], 4))
