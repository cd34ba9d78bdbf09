"""The tables that check a fit, and the sentences around them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import chdtrc

from riskbound.inference.comparison import Comparison
from riskbound.inference.diagnostics import Influence
from riskbound.inference.goodness import Goodness
from riskbound.inference.study import Study
from riskbound.inference.table import Cell, ResultTable, decimals, number, p_value, rounded, text
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.notices import counted

MOST_INFLUENTIAL = 5


def influence(positions: Ints, found: Influence, study: Study) -> ResultTable:
    columns = {"row": positions} | {k: v for k, v in found._asdict().items() if v is not None}
    shown = {"row": text("row"), "fitted": number("fitted", 3)}
    shown = {name: cell for name, cell in shown.items() if name in columns}
    shown |= {
        "deviance res.": decimals("deviance_residual"),
        "Pearson res.": decimals("pearson_residual"),
    }
    shown |= {"leverage": number("leverage", 3), "Cook's distance": number("cooks_distance", 3)}
    distances = found.cooks_distance
    rows = ", ".join(
        f"{positions[at]} ({rounded(distances[at], 3)})" for at in _worst(distances, 3)
    )
    notes = [f"Cook's distance is greatest in rows {rows}."]
    notes += ["With unordered classes, a residual has no sign."] * study.is_multinomial
    notes += ["A row's figures are for all its weight."] * bool(study.weights)
    return ResultTable("Influence", columns, shown, notes)


def numbered_from_one(table: ResultTable, only_worst: bool = False) -> ResultTable:
    """The table of `influence`, for those who look its rows up in a file."""
    rows = _worst(table["cooks_distance"], MOST_INFLUENTIAL) if only_worst else slice(None)
    columns = {name: table[name][rows] for name in table.columns}
    note = (
        "Rows count from 1, after any header. Deleting a row whose Cook's distance is near 1 would "
        "move the coefficients by about a standard error."
    )
    title = "The most influential rows" if only_worst else table._title
    columns["row"] = columns["row"] + 1
    return ResultTable(title, columns, table._shown, [note, *table._notes[1:]])


def _worst(distances: Floats, count: int) -> Ints:
    """A row that a coefficient rests on alone has no distance, and comes first."""
    return np.argsort(-np.nan_to_num(distances, nan=np.inf), kind="stable")[:count]


def inflation(found: Floats, study: Study, aliased: Sequence[str]) -> ResultTable:
    freedom, factors = found.T
    columns = {"term": [term.name for term in study.terms], "df": freedom.astype(int)}
    columns |= {"gvif": factors, "se_factor": factors ** (1 / (2 * np.maximum(freedom, 1)))}
    shown = {"term": text("term"), "df": text("df"), "GVIF": number("gvif", 3)}
    shown["GVIF^(1/2df)"] = number("se_factor", 3)
    remarks = {
        "The last column is the factor by which a term's standard errors grow because it is "
        "correlated with the others.": True,
        "A term that is part of an interaction has a factor that depends on its zero or its "
        "reference level.": any(term.containing for term in study.terms),
        "Aliased columns are left out. Their own inflation is infinite.": aliased,
        "With no intercept, the factors also count what the columns' means share.": not (
            study.strata or "(Intercept)" in study.columns
        ),
        "These are of the posterior, so the prior has lowered them.": study.prior,
    }
    notes = [note for note, applies in remarks.items() if applies]
    return ResultTable("Variance inflation", columns, shown, notes)


def goodness(found: Goodness, study: Study) -> ResultTable:
    squares, count = np.array(found.squares, float), found.groups
    columns = {"test": np.array(found.tests, str), "groups": [count] * len(squares)}
    columns |= {"df": [found.freedom] * len(squares), "chi2": squares}
    columns["p"] = chdtrc(found.freedom, squares)
    risk = "each class's fitted probability" if len(study.classes) > 2 else "fitted probability"
    note = {
        "rows": f"The expected counts are those of the {count:,} rows.",
        "patterns": f"The expected counts are those of the {count:,} distinct rows of the model.",
        "risk": f"The rows are grouped by {risk}"
        f"{', and the test allows for the clusters' * bool(study.cluster)}.",
    }[found.grouping]
    notes = [
        note,
        "A small p shows a lack of fit. A large one does not prove a good fit.",
    ]
    if not found.tests:
        notes = [
            f"The model fits its {counted(count, 'group')} exactly, so there is nothing to test."
        ]
    shown = {"test": text("test"), "groups": text("groups"), "df": text("df")}
    return ResultTable(
        "Goodness of fit", columns, shown | {"χ²": decimals("chi2"), "p": p_value}, notes
    )


def comparison(found: Comparison, method: str, n_rows: int) -> ResultTable:
    """Laid out as R's `anova`."""
    freedom, square = found.sizes[1] - found.sizes[0], found.square
    columns: dict[str, Any] = {"formula": found.formulas, "coefficients": found.sizes}
    columns |= {"deviance": found.deviances, "aic": found.aics}
    columns |= {"df": [np.nan, freedom], "chi2": [np.nan, square]}
    columns["p"] = [np.nan, chdtrc(freedom, square)]

    def of_test(cell: Cell) -> Cell:
        return lambda row: "" if np.isnan(row["df"]) else cell(row)

    shown = {"model": lambda row: "smaller" if np.isnan(row["df"]) else "larger"}
    shown["coefficients"] = text("coefficients")
    shown |= {"deviance": decimals("deviance", 2), "AIC": decimals("aic", 2)}
    tests = {"df": decimals("df", 0), "χ²": decimals("chi2"), "p": p_value}
    shown |= {name: of_test(cell) for name, cell in tests.items()}
    is_firth = method != "ml"
    notes = [f"Smaller: {found.formulas[0]}", f"Larger: {found.formulas[1]}"]
    notes.append(f"Both are fitted to the same {counted(n_rows, 'row')}.")
    if is_firth:
        notes.append(
            "The test keeps the larger model's penalty, so χ² is not the fall in deviance."
        )
    if found.is_separated:
        notes.append("Some estimates are infinite, so the p-value is rough. Try Firth's method.")
    title = f"{'Penalised likelihood' if is_firth else 'Likelihood'}-ratio comparison"
    return ResultTable(title, columns, shown, notes)
