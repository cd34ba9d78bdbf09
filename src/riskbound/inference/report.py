"""The tables of a fit, and the sentences around them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from riskbound.inference import wording
from riskbound.inference.study import Study
from riskbound.inference.table import (
    Cell,
    ResultTable,
    decimals,
    p_value,
    text,
    with_interval,
)
from riskbound.inference.validation import MEASURES, Validation
from riskbound.runtime.arrays import Floats, Ints

NO_P_VALUES = "A prior or penalty shrinks the estimates, so p-values would mislead."
NOT_SMOOTH = "An L1 penalty has no curvature at 0 to take errors from. Use a smooth prior."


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
            return [f"Intervals and p-values are Wald's, from {kind_of_errors(self.study)} errors."]
        penalised = "" if self.method == "ml" else "penalised "
        note = f"Intervals are by {penalised}profile likelihood; p-values by likelihood ratio."
        is_refitted = self.method == "flic" and "(Intercept)" in self.terms
        return [note + " Those of the intercept are Wald's." * is_refitted]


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
        notes.append(f"Reference levels: {pairs(study.references, ' = ')}.")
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


def kind_of_errors(study: Study) -> str:
    return "cluster-robust" if study.cluster else "robust" if study.robust else "model-based"


def pairs(values: Mapping[str, object], link: str) -> str:
    return ", ".join(f"{name}{link}{value}" for name, value in values.items())
