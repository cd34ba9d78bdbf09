"""What a summary says differently for each kind of model."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from riskbound.inference.study import Study
from riskbound.inference.table import ResultTable, decimals, p_value, rounded, text
from riskbound.runtime.arrays import Floats

FIRTH = 'Firth\'s method (--method firth, or method="firth" in logit)'
MODEL_NAMES = {
    "binary": "Logistic",
    "multinomial": "Multinomial logistic",
    "ordered": "Proportional-odds logistic",
    "matched": "Conditional logistic",
}
ORDERED_ODDS = "An odds ratio above 1 means greater odds of the higher levels."


def model_key(study: Study) -> str:
    """As JSON gives it."""
    if study.ordered or study.strata:
        return "ordered" if study.ordered else "matched"
    return "multinomial" if study.is_multinomial else "binary"


def has_firth(study: Study) -> bool:
    return not (study.ordered or study.strata)


def separation_remedy(study: Study) -> str:
    cure = FIRTH if has_firth(study) else "A prior (prior=StudentTPrior() in logit)"
    return f"{cure} gives finite estimates."


def outcome_totals(study: Study, totals: Sequence[float]) -> str:
    if study.groups and len(totals) == 2:
        return f"{totals[1]:,.10g} events in {sum(totals):,.10g} trials"
    counts = [
        f"{label} ({total:,.10g})" for label, total in zip(study.classes, totals, strict=True)
    ]
    if study.ordered:
        return " < ".join(counts)
    return (
        f"{'event' if len(counts) == 2 else 'classes'} {', '.join(counts[1:])} against {counts[0]}"
    )


def slopes_and_cut_points(table: ResultTable, n_cuts: int, level: str) -> list[ResultTable]:
    """The coefficients of an ordered outcome, as the two tables in which they print."""
    slopes, cuts = (
        {name: table[name][rows] for name in table.columns}
        for rows in (slice(-n_cuts), slice(-n_cuts, None))
    )
    shown = {name: table._shown[name] for name in ("term", "coef", "SE") if name in table._shown}
    shown[f"{level} interval"] = lambda row: (
        f"{rounded(row['lower'], 4)} to {rounded(row['upper'], 4)}"
    )
    notes = ["The log odds of lying below a cut-point are its value less the sum of the terms."]
    tables = [ResultTable(table._title, slopes, table._shown, [ORDERED_ODDS])] * (
        len(table) > n_cuts
    )
    return [*tables, ResultTable("Cut-points", cuts, shown, [*notes, *table._notes])]


def parallel_slopes_table(study: Study, freedom: Floats, squares: Floats) -> ResultTable:
    p = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), squares), np.nan)
    terms = ["(all)", *(term.name for term in study.terms)]
    notes = ["A small p means that the odds ratios differ from one cut-point to the next."]
    if np.isnan(squares[freedom > 0]).any():
        notes.append("There is no test under separation, or with too many slopes for the data.")
    return ResultTable(
        f"{'Robust score' if study.robust else 'Score'} tests of proportional odds",
        {"term": terms, "df": freedom.astype(int), "chi2": squares, "p": p},
        {"term": text("term"), "df": text("df"), "χ²": decimals("chi2"), "p": p_value},
        notes,
    )


def unequal_slopes(p: float) -> str:
    return (
        f"The odds do not look proportional (p {'< 0.0001' if p < 1e-4 else f'= {p:.2g}'}), so an "
        "odds ratio may only average those at the cut-points. The multinomial model (--order "
        "none, or order=False in logit) does not assume that they are."
    )


def overdispersion(dispersion: float) -> str:
    return (
        f"The counts look overdispersed: Pearson's χ² is {dispersion:.3g} times its degrees of "
        "freedom. Unless a term is missing, the errors are too small. Robust errors (--robust, or "
        "robust=True in logit) allow for that."
    )
