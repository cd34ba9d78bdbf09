"""`riskbound show`."""

from pathlib import Path

from riskbound.cli.destinations import check_destination
from riskbound.cli.file_kinds import REPORT
from riskbound.cli.invocation import command_line
from riskbound.cli.output import print_json, print_page, say, say_written


def show(
    model: Path, /, *, report: Path | None = None, force: bool = False, json: bool = False
) -> None:
    """Describe a saved model: its columns, its candidates and its certificate.

    Parameters
    ----------
    model
        A model file.
    report
        Where to write an HTML report.
    force
        Let the report replace a file of another kind.
    json
        Print the description as JSON, as `fit --json` or `logit --json` does.
    """
    check_destination(report, REPORT, model, force=force)
    from riskbound.cli.summary import Model
    from riskbound.formats.model_file import load
    from riskbound.formats.privacy import about_rows, rows_held
    from riskbound.formula.fit import LogitFit

    saved = load(model)
    opened = None if isinstance(saved, LogitFit) else Model.of(saved, model)
    if report is not None:
        from riskbound.report.html import write_page
        from riskbound.report.pages import page_of

        write_page(page_of(saved, command=command_line()), report)
    if opened is None:
        summary = saved.summary()
        print_page(summary.to_json() if json else summary.to_text())
    elif json:
        print_json(opened.as_json())
    else:
        opened.describe()
        opened.describe_data()
        opened.describe_columns()
        if forms := rows_held(saved):
            say()
            say(about_rows(model, forms))
    if not json:
        say_written(None, report)
