"""`riskbound logit`."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from riskbound.cli.destinations import check_model_and_report
from riskbound.cli.invocation import command_line
from riskbound.cli.logit_contrasts import parse_contrast
from riskbound.cli.output import print_json, print_page, say_written
from riskbound.cli.table_options import ColumnRoles, DataPath, FileOptions
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import notify
from riskbound.runtime.progress import progress_bar

_QUICK_SIZE = 20  # With no more coefficients than this, a progress bar would only flash by.


def logit(
    data: DataPath,
    formula: str,
    /,
    *,
    method: Literal["ml", "firth", "flic"] = "ml",
    weights: Annotated[str | None, Parameter(alias="--weight")] = None,
    event: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    reference: list[str] | None = None,
    order: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    robust: bool = False,
    cluster: str | None = None,
    level: float = 0.95,
    intervals: Literal["profile", "wald"] | None = None,
    contrast: list[str] | None = None,
    compare: str | None = None,
    checks: bool = False,
    effects: bool = False,
    validate: bool = False,
    format: Literal["text", "markdown", "html", "latex"] = "text",
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    report: Path | None = None,
    force: bool = False,
    json: bool = False,
    columns: ColumnRoles | None = None,
    file: FileOptions | None = None,
) -> None:
    """Fit a logistic regression, and print its odds ratios, intervals and tests.

    Parameters
    ----------
    data
        A CSV, Parquet, Excel, ARFF, Stata, SPSS or SAS file, or - for standard input.
    formula
        In R's syntax, such as "low ~ age + factor(race) + smoke". Counts are written
        "cbind(dead, n - dead) ~ dose", and matched sets "case ~ exposed + strata(id)".
    method
        Maximum likelihood, Firth's bias reduction, or Firth's with the intercept corrected.
    weights
        The column that says how many times each row was observed, or a proportion's trials.
    event
        The value of a binary outcome whose odds are modelled; by default the later of the two.
    reference
        COLUMN=LEVEL: the reference level of a column, or of the outcome. May be repeated.
    order
        The outcome's levels, lowest first, for proportional odds. Repeat it, or join by commas.
        "none" says that they have no order.
    robust
        Use sandwich standard errors.
    cluster
        A column. The errors then allow for dependence among the rows that share its value.
    level
        The confidence level of the intervals.
    intervals
        By default profile likelihood, unless the table is large or the errors are robust.
    contrast
        Add the odds ratio between two settings, as in "age=60 vs 40" or "smoke=1 vs 0 at race=2".
        May be repeated.
    compare
        A smaller formula, to be fitted to the same rows and tested by the likelihood ratio.
    checks
        Add a test of fit, the variance inflation factors and the most influential rows.
    effects
        Add the average marginal effects.
    validate
        Add the AUC and calibration slope, corrected by 200 bootstrap resamples.
    format
        How to write the tables.
    output
        Where to save the fit, for `predict`, `show` and `export`.
    report
        Where to write an HTML report.
    force
        Let the fit or the report replace a file of another kind.
    json
        Print the results as JSON.
    """
    if json and format != "text":
        raise InputError("Give --json or --format, not both.")
    check_model_and_report(output, report, data, force=force)
    import riskbound
    from riskbound.formula.comparison import NotSmaller, updated
    from riskbound.formula.syntax import parse
    from riskbound.inference.check_tables import numbered_from_one
    from riskbound.tables.parsing.gaps import Declared
    from riskbound.tables.read import read_for_formula

    named = {node.value for side in parse(formula) for node in side.names()}
    named |= {name for name in (weights, cluster) if name}
    named |= {node.value for node in parse(compare)[1].names()} - {"."} if compare else set()
    file = file or FileOptions()
    table, layout = read_for_formula(data, named, file, columns or ColumnRoles())
    references = dict(_column_and_level(each, table.columns) for each in reference or [])
    outcome = parse(formula)[0]
    is_open = outcome.kind == "name" and event is None and outcome.value not in references
    fitted = partial(
        riskbound.logit,
        data=table,
        method=method,
        weights=weights,
        event=event,
        reference=references,
        order=_order(
            order, data, table.get_column(outcome.value, default=None) if is_open else None
        ),
        robust=robust,
        cluster=cluster,
        missing=Declared.of(file.missing, layout.columns).entries(table.columns),
    )
    fit = fitted(formula)
    fit._layout = replace(layout, notices=())
    with progress_bar("Intervals", shown=sys.stderr.isatty() and fit.coef.size > _QUICK_SIZE):
        summary, extras = fit.summary(level, intervals), {}
        for text in contrast or []:
            summary._add(
                fit._asked(*parse_contrast(text, list(fit._encoding.profiles)), level, intervals)
            )
    if compare:
        try:
            extras["comparison"] = fit.compare(compare)
        except NotSmaller:
            own = {name: references[name] for name in references.keys() & {str(outcome.value)}}
            extras["comparison"] = fit.compare(fitted(updated(compare, formula), reference=own))
    checked = _checks(fit) if checks else {}
    if checked.get("influence"):
        checked["influence"] = numbered_from_one(checked["influence"], only_worst=not json)
    if effects:
        extras["effects"] = fit.marginal_effects(level)
    if validate:
        with progress_bar("Resampling", shown=sys.stderr.isatty()):
            extras["validation"] = fit.validate()
    if output is not None:
        riskbound.save(fit, output)
    if report is not None:
        from riskbound.report.html import write_page
        from riskbound.report.logit import LogitReport

        write_page(LogitReport(fit, summary, command_line(), layout, extras).page(), report)
    if json:
        tables = (extras | checked).items()
        print_json(summary._document() | {name: _rows(each) for name, each in tables})
        return
    shown = [each for each in [summary, *extras.values(), *checked.values()] if each is not None]
    print_page("\n\n".join(getattr(each, f"to_{format}")() for each in shown))
    if format == "text":
        say_written(output, report)


def _order(given: list[str] | None, path: Path, outcome: Any) -> list[str] | bool | None:
    """That of `--order`, or else any that the file declares for the outcome's column."""
    import polars as pl

    from riskbound.tables.io.parquet import declared_order

    if given == ["none"]:
        return False
    if given:
        return given[0].split(",") if len(given) == 1 else given
    if outcome is None or outcome.dtype != pl.Categorical or outcome.drop_nulls().n_unique() < 3:
        return None
    return declared_order(path, outcome.name)


def _checks(fit: Any) -> dict[str, Any]:
    """A check that does not apply to this fit says why, and does not stop the others."""
    found = dict.fromkeys(["goodness_of_fit", "vif", "influence"])
    for name in found:
        try:
            found[name] = getattr(fit, name)()
        except InputError as refusal:
            notify(str(refusal))
    return found


def _rows(table: Any) -> Any:
    return None if table is None else table._rows()


def _column_and_level(pair: str, columns: list[str]) -> tuple[str, str]:
    """Either side may hold an equals sign, as in size=<=2.3."""
    if "=" not in pair:
        raise InputError(f"--reference takes COLUMN=LEVEL, not {pair!r}.")
    named = [name for name in columns if pair.startswith(f"{name}=")]
    column = max(named, key=len, default=pair.partition("=")[0])
    return column, pair[len(column) + 1 :]
