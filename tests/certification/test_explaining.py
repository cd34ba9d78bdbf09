"""Effects, reasons and the scorecard say what the model does."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.pipeline import make_pipeline

from riskbound import CertifiedClassifier, InputError, Scorecard, TableEncoder
from riskbound.certification.explaining.card import card_of, points_of
from riskbound.certification.explaining.reasons import Reasons

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.DataWarning")

PLANS = {"basic": 1.0, "gold": -1.0, "plus": 0.0}


def customers(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    age, debt = rng.uniform(20, 80, rows).round(), rng.lognormal(8, 1.3, rows).round()
    plan, is_unknown = rng.choice([*PLANS], rows, p=[0.6, 0.2, 0.2]), rng.random(rows) < 0.1
    odds = ((age - 50) / 20) ** 2 + np.where(is_unknown, 2, np.log(debt) - 8) - 3
    odds += np.vectorize(PLANS.get)(plan)
    columns = {"age": age, "debt": np.where(is_unknown, np.nan, debt), "plan": plan}
    labels = np.where(rng.random(rows) < expit(odds), "bad", "good")
    return pl.DataFrame(columns | {"noise": rng.normal(size=rows)}), labels


@cache
def fitted(family):
    return CertifiedClassifier(family=family).fit(*customers(400 if family == "svm" else 3000))


def test_the_effects_are_the_true_ones():
    effects = {each["name"]: each for each in fitted("additive")._profile.effects}
    age, debt, plan = (-effects[name]["effects"][:, 0] for name in ("age", "debt", "plan"))
    assert list(effects)[::3] == ["debt", "noise"]
    assert_allclose(age, ((effects["age"]["values"] - 50) / 20) ** 2 - 0.75, atol=0.5)
    assert_allclose(plan, [0.6, -1.4, -0.4], atol=0.25)
    assert debt[-1] == pytest.approx(1.8, abs=0.6)  # The penalty draws it in.
    assert_allclose(effects["plan"]["shares"], [0.6, 0.2, 0.2], atol=0.03)


@pytest.mark.parametrize("family", ["logistic", "additive", "scorecard"])
def test_a_rise_is_what_is_lost_if_the_column_is_drawn_from_other_rows(family):
    model, others, rows = fitted(family), customers()[0], customers(3, seed=1)[0]
    rises = Reasons.of(model, 4).rises(rows)
    for at, row in enumerate(rows.iter_slices(1)):
        copies = row[[0] * len(others)]
        for column, found in zip(others, rises[at], strict=True):
            mixed = model.decision_function(copies.with_columns(column)).mean()
            assert found == pytest.approx(mixed - model.decision_function(row)[0], abs=0.06)


@pytest.mark.parametrize("family", ["additive", "scorecard", "svm"])
def test_reasons_name_what_raised_the_score_of_the_rare_class(family):
    rows = pl.DataFrame({"age": 50.0, "debt": [1e5, 100], "plan": ["gold", "basic"], "noise": 0.0})
    reasons = fitted(family).reasons(rows, 9)
    assert reasons[:, 0].tolist() == ["debt", "plan"]
    assert reasons[0, -1] is None
    assert fitted(family).reasons(rows, 1, of="good")[1, 0] == "debt"
    with pytest.raises(InputError, match="1 or more"):
        fitted(family).reasons(rows, 0)


def points_by_hand(lines, value):
    if value is None or value != value:
        return dict(lines)["missing"]
    for words, points in lines:
        if isinstance(value, str):
            holds = value in words.split(" | ") or words == "any other"
        else:
            limit = words.partition("under ")[2].replace(",", "")
            holds = not limit or value < float(limit)
        if holds:
            return points
    raise AssertionError(f"No bin holds {value!r}")


def test_the_printed_card_gives_every_rows_points():
    estimator, rows = fitted("scorecard").best_estimator_, customers(300, seed=1)[0]
    rows = rows.with_columns(
        rows["plan"].scatter([0, 1], ["new", None]), rows["age"].scatter(2, None)
    )
    card = card_of(estimator)
    by_hand = [
        card.base + sum(points_by_hand(lines, row[name]) for name, lines in card.columns.items())
        for row in rows.iter_rows(named=True)
    ]
    assert_array_equal(points_of(estimator, rows), by_hand)
    assert "against 'bad' are 50 to 1" in card.scale


def test_a_card_names_both_answers_and_breaks_a_long_list_of_levels():
    towns = [f"Town number {k}" for k in range(30)]
    X = pl.DataFrame({"owner": ["yes", "no", "no"] * 400, "town": np.repeat(towns, 40)})
    y = np.arange(1200) % 40 < np.where(np.arange(1200) < 400, 30, 8)
    y[::3] &= np.arange(400) % 2 == 0
    card = card_of(make_pipeline(TableEncoder(standardise=False), Scorecard()).fit(X, y))
    assert {"yes", "no"} <= dict(card.columns["owner"]).keys()
    lines = [words for words, _ in card.columns["town"]]
    assert set(towns[:10]) <= set(" | ".join(lines).split(" | "))
    assert max(map(len, lines)) <= 50


def test_a_scorecard_refuses_free_text():
    X = pl.DataFrame({"note": [f"note {k}" for k in range(60)], "a": np.arange(60) % 7})
    with pytest.raises(InputError, match="Free text cannot go on a scorecard"):
        CertifiedClassifier(TableEncoder(text="note"), family="scorecard").fit(X, np.arange(60) % 2)
