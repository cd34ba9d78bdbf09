"""The record of a fit from `logit`."""

import numpy as np

from riskbound.formats.field_types import (
    DICT,
    INTEGER,
    LIST,
    NUMBER,
    TEXT,
    TRUTH,
    each,
    either,
    floats,
    keys,
    named,
    of,
    or_none,
)
from riskbound.formats.records import DataRecord
from riskbound.formats.registry.fields import always

RECORDS = {
    "LogitFit": DataRecord(
        "riskbound.formula.fit:LogitFit",
        {},
        always(
            formula=TEXT,
            method=TEXT,
            classes=LIST,
            terms=each(TEXT),
            aliased=each(TEXT),
            converged=TRUTH,
            coef=of(np.ndarray),
            covariance=floats("coefficients", "coefficients"),
            se=of(np.ndarray),
            **dict.fromkeys(
                ("deviance", "null_deviance", "aic", "bic", "log_evidence"), or_none(NUMBER)
            ),
            known=DICT,
            rows=INTEGER,
            class_totals=floats(None),
            whole_weights=TRUTH,
            maxima=INTEGER,
            squashed=LIST,
            offset_argument=either(TEXT, TRUTH),
            separation=LIST,
            study=keys(
                "outcome classes columns terms formula references missing dropped weights offset "
                "cluster robust prior ordered groups strata sets dropped_sets notes"
            ),
            layout=or_none(named("Layout")),
            encoding=keys("text dot profiles states levels shares widths"),
            predictor=keys("intercept kept aliases to_coef theta covariance drift"),
        ),
    ),
}
