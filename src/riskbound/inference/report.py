"""The tables of a fit, and the sentences around them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from riskbound.inference import wording
from riskbound.inference.columns import extreme_values
from riskbound.inference.counts import is_overdispersed
from riskbound.inference.layout import Page
from riskbound.inference.separation import Separation
from riskbound.inference.study import Study
from riskbound.inference.table import (
    Cell,
    Record,
    ResultTable,
    decimals,
    number,
    p_value,
    rounded,
    text,
    with_interval,
)
from riskbound.inference.validation import MEASURES, Validation
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.json_text import to_json

FEW_EVENTS = 10  # For each slope (Peduzzi and others, 1996).
DOUBTED = 0.05  # The p-value below which an assumption is questioned.
NO_P_VALUES = "A prior or penalty shrinks the estimates, so p-values would mislead."
NOT_SMOOTH = "An L1 penalty has no curvature at 0 to take errors from. Use a smooth prior."
_BASES = "These replace the odds ratios that are left blank, which mean nothing alone."
_METHODS = {
    "ml": "maximum likelihood",
    "firth": "Firth's method",
    "flic": "Firth's method, with the intercept corrected (FLIC)",
    "prior": "the posterior mode",
}


class Coefficients(NamedTuple):
    study: Study
    terms: list[str]
    coef: Floats
    se: Floats
    ends: Floats
    p: Floats | None
    level: float
    kind: str  # "profile", "wald" or "posterior"
    method: str
    n_cuts: int = 0  # The last terms are cut-points, which have no odds ratio and no test.
    bases: Sequence[str] = ()  # The terms, such as a spline's, whose odds ratios mean nothing.
    remarks: Sequence[str] = ()

    def joined(self, other: Self) -> Self:
        """With the other's terms after these."""
        return self._replace(
            terms=self.terms + other.terms,
            coef=np.concatenate([self.coef, other.coef], axis=-1),
            se=np.concatenate([self.se, other.se], axis=-1),
            ends=np.concatenate([self.ends, other.ends], axis=-2),
            p=None if self.p is None or other.p is None else np.concatenate([self.p, other.p], -1),
            remarks=list(dict.fromkeys([*self.remarks, *other.remarks])),
        )

    def only(self, names: Mapping[str, str]) -> Self:
        """These terms, in this order, under their new names."""
        at = [self.terms.index(term) for term in names]
        return self._replace(
            terms=list(names.values()),
            n_cuts=0,
            bases=(),
            coef=self.coef[..., at],
            se=self.se[..., at],
            ends=self.ends[..., at, :],
            p=None if self.p is None else self.p[..., at],
        )

    def columns(self) -> dict[str, Any]:
        classes = self.study.classes[1 : None if self.study.is_multinomial else 2]
        lower, upper = self.ends.reshape(-1, 2).T
        columns = {"class": np.repeat(classes, len(self.terms))} if len(classes) > 1 else {}
        columns |= {"term": np.tile(self.terms, len(classes)), "coef": self.coef.ravel()}
        columns |= {"se": self.se.ravel(), "lower": lower, "upper": upper}
        with np.errstate(over="ignore"):
            columns["odds_ratio"] = np.exp(columns["coef"])
            columns |= {"odds_ratio_lower": np.exp(lower), "odds_ratio_upper": np.exp(upper)}
        if self.p is not None:
            columns["p"] = self.p.flatten()
        for name in columns.keys() - {"class", "term", "coef", "se", "lower", "upper"}:
            columns[name][len(lower) - self.n_cuts :] = np.nan
            columns[name][np.isin(columns["term"], self.bases) & (name != "p")] = np.nan
        return columns

    def shown(self) -> dict[str, Cell]:
        interval = "" if np.isnan(self.ends).all() else f" ({percent(self.level)} interval)"
        odds = with_interval("odds_ratio", "odds_ratio_lower", "odds_ratio_upper")
        shown: dict[str, Cell] = {
            f"odds ratio{interval}": lambda row: "" if row["term"] in self.bases else odds(row)
        }
        return shown if self.p is None else shown | {"p": p_value}

    def subheading(self) -> Cell | None:
        if not self.study.is_multinomial:
            return None
        return lambda row: f"{row['class']} against {self.study.classes[0]}"

    def notes(self) -> list[str]:
        if self.kind == "posterior":
            how = "Posterior intervals are by Laplace's approximation."
            return [NOT_SMOOTH if np.isnan(self.se).all() else how, NO_P_VALUES]
        if self.kind == "wald":
            return [f"Intervals and p-values are Wald's, from {_errors(self.study)} errors."]
        penalised = "" if self.method == "ml" else "penalised "
        note = f"Intervals are by {penalised}profile likelihood; p-values by likelihood ratio."
        is_refitted = self.method == "flic" and "(Intercept)" in self.terms
        return [note + " Those of the intercept are Wald's." * is_refitted]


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
            "standard_errors": _errors(study),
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
        gaps = f" ({_pairs(study.missing, ': ')})" if study.dropped else ""
        lines = {
            "Formula": study.formula,
            "Outcome": f"{study.outcome}; {wording.outcome_totals(study, facts.class_totals)}",
            "Reference levels": _pairs(study.references, " = "),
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


def ratio_names(coefficients: Coefficients, contrasts: Coefficients | None) -> list[str]:
    names = coefficients.terms[: len(coefficients.terms) - coefficients.n_cuts]
    first = next((at for at, name in enumerate(names) if name in coefficients.bases), len(names))
    rest = (name for name in names[first:] if name not in coefficients.bases)
    return [*names[:first], *(contrasts.terms if contrasts else ()), *rest]


def readable(
    coefficients: Coefficients, contrasts: Coefficients | None, names: Mapping[str, str]
) -> Coefficients:
    return (coefficients.joined(contrasts) if contrasts else coefficients).only(names)


def odds_ratios(coefficients: Coefficients) -> ResultTable:
    study, notes = coefficients.study, [*coefficients.notes(), *coefficients.remarks]
    notes += [wording.ORDERED_ODDS] * study.ordered
    if study.references:
        notes.append(f"Reference levels: {_pairs(study.references, ' = ')}.")
    return _ratios(coefficients, f"Odds ratios for {outcome(study)}", notes)


def contrast_table(contrasts: Coefficients, notes: Sequence[str] | None = None) -> ResultTable:
    """Without `notes`, it has all that it needs to stand alone."""
    if notes is None:
        notes = [*contrasts.notes(), *contrasts.remarks]
        notes += [wording.ORDERED_ODDS] * contrasts.study.ordered
    return _ratios(contrasts, f"Contrasts for {outcome(contrasts.study)}", notes, "coef", "se")


def _ratios(
    coefficients: Coefficients, title: str, notes: Sequence[str], *more: str
) -> ResultTable:
    """Here `lower` and `upper` are ends for the odds ratio."""
    given = coefficients.columns()
    columns: dict[str, Any] = {
        name: given[name] for name in ("class", "term", *more, "odds_ratio") if name in given
    }
    columns |= {"lower": given["odds_ratio_lower"], "upper": given["odds_ratio_upper"]}
    heading, *_ = coefficients.shown()
    shown = {"term": text("term"), heading: with_interval("odds_ratio")}
    if "p" in given:
        columns["p"], shown["p"] = given["p"], p_value
    return ResultTable(title, columns, shown, notes, coefficients.subheading())


def term_tests(
    study: Study, kind: str, method: str, freedom: Ints, squares: Floats, p: Floats
) -> ResultTable:
    name = "Likelihood-ratio" if method == "ml" else "Penalised likelihood-ratio"
    nested = any(term.containing for term in study.terms)
    return ResultTable(
        f"{'Wald' if kind == 'wald' else name} tests",
        {"term": [term.name for term in study.terms], "df": freedom, "chi2": squares, "p": p},
        {"term": text("term"), "df": text("df"), "χ²": decimals("chi2"), "p": p_value},
        ["Each term is tested without the interactions that contain it."] * nested,
    )


def validation(found: Validation, resamples: int, study: Study) -> ResultTable:
    several = len(study.classes) > 2
    columns: dict[str, Any] = {"class": np.repeat(study.classes, len(MEASURES))} if several else {}
    columns["measure"] = MEASURES * len(found.apparent)
    columns |= {"apparent": found.apparent.ravel(), "optimism": found.optimism.ravel()}
    columns["corrected"] = columns["apparent"] - columns["optimism"]
    shown = {"measure": text("measure")}
    shown |= {name: decimals(name) for name in ("apparent", "optimism", "corrected")}
    units = "clusters" if study.cluster else "trials" if study.groups else "rows"
    notes = [f"From {found.used:,} bootstrap resamples of the {units}."]
    if found.used < resamples:
        notes.append(f"Another {resamples - found.used:,} lacked a class, and were left out.")
    if found.separated:
        remedy = wording.separation_remedy(study)
        notes.append(f"In {found.separated:,} the classes were separated. {remedy}")
    subheading = (lambda row: f"{row['class']} against the rest") if several else None
    return ResultTable("Performance on new rows", columns, shown, notes, subheading)


def outcome(study: Study) -> str:
    has_event = len(study.classes) == 2 and not study.groups
    return f"{study.outcome} = {study.classes[1]}" if has_event else study.outcome


def percent(level: float) -> str:
    return f"{100 * level:.6g}%"


def _coefficient(row: Record) -> str:
    signs = {math.inf: "+∞"}
    return "±∞" if math.isnan(row["coef"]) else signs.get(row["coef"], rounded(row["coef"], 4))


def _errors(study: Study) -> str:
    return "cluster-robust" if study.cluster else "robust" if study.robust else "model-based"


def _pairs(values: Mapping[str, object], link: str) -> str:
    return ", ".join(f"{name}{link}{value}" for name, value in values.items())
