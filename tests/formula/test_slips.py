"""Habits from other tools, which must not give a wrong answer in silence."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from riskbound import TableEncoder, logit
from riskbound.inference.separation import SeparationWarning
from riskbound.runtime.errors import DataWarning, InputError

rng = np.random.default_rng(0)
N = 200
TABLE = pd.DataFrame(
    {"x": rng.normal(size=N), "k": rng.integers(1, 4, N), "y": rng.integers(0, 2, N)}
)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y + k ~ x", {}, "cbind"),
        ("y ~ I(0 < x < 1)", {}, "do not chain"),
        ("y ~ I(x > 0 and k > 1)", {}, "Write '&'"),
        ("y ~ I(log(x) > 0)", {}, "not a number"),
        ("y ~ factor(k + 2^53)", {}, "lose digits"),
        ("y ~ x", {"robust": "HC3"}, "HC0"),
        ("y ~ x", {"weights": TABLE.k[::-1]}, "in another order"),
    ],
)
def test_refused(formula, options, message):
    with pytest.raises(InputError, match=message):
        logit(formula, TABLE, **options)


def test_values_in_the_tables_order_are_taken():
    part = TABLE[::-2]
    for weights in part.k, part.k.tolist(), part.k.reset_index(drop=True):
        assert_allclose(
            logit("y ~ x", part, weights=weights).se, logit("y ~ x", part, weights="k").se
        )


def test_alpha_in_place_of_the_level():
    with pytest.warns(DataWarning, match="Did you mean 0.95"):
        logit("y ~ x", TABLE).confint(0.05)


def test_numbers_that_print_alike_are_one_level():
    table = TABLE.assign(dose=np.choose(TABLE.k - 1, [0.3, 0.1 + 0.2, 0.5]))
    fit = logit("y ~ factor(dose)", table)
    assert fit.terms == ["(Intercept)", "factor(dose)0.5"]
    assert_allclose(fit.coef, logit("y ~ I(k == 3)", table).coef)


@pytest.mark.parametrize(
    ("column", "unit"),
    [(TABLE.k.map(Decimal), 1), (pd.to_timedelta(TABLE.k, unit="min"), 60)],
    ids=["decimal", "duration"],
)
def test_decimals_and_durations_are_numbers(column, unit):
    table = TABLE.assign(k=column)
    assert_allclose(logit("y ~ k", table).coef * [1, unit], logit("y ~ k", TABLE).coef)
    assert_allclose(*(TableEncoder().fit_transform(each[["k"]]) for each in (table, TABLE)))


def test_a_question_mark_among_few_numbers_is_a_gap():
    with pytest.warns(DataWarning):
        fit = logit("y ~ k", TABLE.assign(k=["?", *map(str, TABLE.k[1:])]))
    assert_allclose(fit.coef, logit("y ~ k", TABLE[1:]).coef)


def test_a_reference_finds_its_variable():
    assert logit("factor(k) ~ x", TABLE, reference={"k": 2}).classes == [2, 1, 3]
    fit = logit("y ~ factor(k) + I(k > 1):x", TABLE, reference={"k": 3})
    assert fit.terms[1:3] == ["factor(k)1", "factor(k)2"]


def test_effects_of_aliased_columns_are_unknown():
    table = TABLE.assign(g=np.where(TABLE.k > 1, "b", "a"), copy=1.0 * (TABLE.k > 1))
    with pytest.warns(DataWarning, match="aliased"):
        effects = logit("y ~ x + g + copy", table).marginal_effects()
    expected = logit("y ~ x + g", table).marginal_effects()
    for name in "effect", "se":
        assert_allclose(effects[name], [expected[name][0], np.nan, np.nan])
    assert "aliased" in effects.to_text()


def test_labels_name_the_levels_and_the_term_takes_its_columns_name():
    plain = logit("y ~ factor(k) * x", TABLE)
    named = logit("y ~ factor(k, labels = c('White', 'Black', 'Other')) * x", TABLE)
    assert named.terms == ["(Intercept)", "kBlack", "kOther", "x", "kBlack:x", "kOther:x"]
    assert list(named.lr_tests()["term"]) == ["k", "x", "k:x"]
    assert "Reference levels: k = White" in str(named)
    assert_allclose(named.coef, plain.coef)
    some = TABLE[TABLE.k == 3]  # Without the other levels, it is still the third.
    assert_allclose(named.predict(some), plain.predict(some))
    assert_allclose(named.marginal_effects()["effect"], plain.marginal_effects()["effect"])


@pytest.mark.parametrize(
    ("term", "name"),
    [
        ("factor(k, labels = c('one', 'more', 'more'))", "kmore"),
        ("factor(k, c(1, 3, 2, 9), labels = c('one', 'more', 'more', 'absent'))", "kmore"),
        ("factor(k > 1, labels = c('No', 'Yes'))", "kYes"),
        ("cut(k, c(0, 1, Inf), labels = c('Low', 'High'))", "kHigh"),
    ],
)
def test_labels_may_merge_levels(term, name):
    fit = logit(f"y ~ {term}", TABLE)
    assert fit.terms[1:] == [name]
    assert_allclose(fit.coef, logit("y ~ I(k > 1)", TABLE).coef)
    (effect,) = fit.marginal_effects()["effect"]
    assert effect == pytest.approx(TABLE.y[TABLE.k > 1].mean() - TABLE.y[TABLE.k == 1].mean())


def test_effects_use_the_labels_and_their_reference():
    fit = logit("y ~ factor(k, labels = c('a', 'b', 'c'))", TABLE, reference={"k": "c"})
    effects, rates = fit.marginal_effects(), TABLE.groupby("k").y.mean()
    assert list(effects["term"]) == ["k: a against c", "k: b against c"]
    assert_allclose(effects["effect"], rates[[1, 2]] - rates[3])


def test_too_few_labels():
    with pytest.raises(InputError, match="in this order: '1', '2', '3'"):
        logit("y ~ factor(k, labels = c('a', 'b'))", TABLE)


def test_a_column_that_the_outcome_was_made_from_is_named():
    with pytest.warns(SeparationWarning, match="Column 'x' alone tells the outcome"):
        logit("y ~ .", TABLE.assign(y=TABLE.x < 0.3))
