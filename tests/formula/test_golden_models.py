"""Counts, ordered outcomes and matched sets against R 4.2.2; see golden_models.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from riskbound import logit, read_table

GOLDEN = json.loads(Path(__file__).with_name("golden_models.json").read_text())


def close(ours, theirs):
    assert_allclose(ours, theirs, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("name", GOLDEN)
def test_against_r(name, request):
    golden = GOLDEN[name]
    table = golden.get("table") or read_table(
        request.getfixturevalue("data") / f"tables/{name}.csv"
    )
    weights = "w" if "table" in golden else "Freq"
    given = {"order": golden["order"], "weights": weights} if "order" in golden else {}
    fit = logit(golden["formula"], table, **given)
    assert fit.terms == golden["terms"]
    assert fit.converged
    assert not fit.separation
    fields = {"coef", "se", "deviance", "null_deviance", "aic", "bic", "df_residual", "dispersion"}
    for field in fields & golden.keys():
        close(getattr(fit, field), golden[field])
    close(fit.confint()[: len(golden["confint"])], golden["confint"])
    close(fit.lr_tests()["chi2"], golden["lr_tests"])
    for key, errors in ("robust", {"robust": True}), ("clustered", {"cluster": "ward"}):
        if key in golden:
            close(logit(golden["formula"], table, **given, **errors).se, golden[key])
    if "leverage" in golden:
        close(fit.influence()["leverage"], golden["leverage"])
        close(fit.predict(table), golden["fitted"])
    if "order" in golden:
        close(fit.proportional_odds_test()["chi2"], golden["proportional_odds"])
        found, outcome = fit.predict_interval(table), np.array(table[fit.formula.split()[0]])
        own = np.flatnonzero((found["class"] == outcome[found["row"]]) & (found["row"] < 10))
        own = own[np.argsort(found["row"][own])]
        close(np.c_[found["probability"], found["lower"], found["upper"]][own], golden["own_class"])
