"""The HTML report: one page that a model validator can read, file and print."""

import os
from typing import Any


def write_report(
    model: Any,
    path: str | os.PathLike[str],
    X: Any = None,
    y: Any = None,
    *,
    groups: Any = None,
    by: Any = None,
) -> None:
    """Write one self-contained HTML page about a fitted model.

    Parameters
    ----------
    model : CertifiedClassifier, any other fitted classifier, a fit from `logit`, or a `Monitor`
    path : path
        The file is complete or untouched.
    X, y : optional
        Labelled rows to report on, as `riskbound evaluate` does. There is no bound if the model
        recognises them as its own.
    groups : array, optional
        Which of those rows belong together, as in `certify`.
    by : str, list of str, mapping or table, optional
        The columns that divide those rows into segments, as in `observe`.
    """
    from riskbound.report.html import write_page
    from riskbound.report.pages import page_of

    write_page(page_of(model, X, y, groups, by=by), path)
