"""Fits from `logit`, in the real consumers."""

from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import riskbound as rb
from riskbound import export
from riskbound.formats.export.lowering import formula_terms
from riskbound.formats.export.lowering.formula_functions import ROW_WISE
from riskbound.formula import functions
from riskbound.runtime.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(seed, rows=400):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "x": rng.normal(size=rows).round(2),
            "z": rng.uniform(0.5, 9, rows).round(1),
            "k": rng.integers(1, 5, rows),
            "g": rng.choice(["a", "b", "Other's"], rows),
            "h": rng.choice(["a", "b"], rows),
            "flag": rng.random(rows) < 0.4,
            "day": [date(2020, 1, 1) + timedelta(int(k)) for k in rng.integers(900, size=rows)],
            "y": rng.choice(["no", "yes"], rows),
            "kind": rng.choice([3, 5, 8], rows),
        }
    )


@cache
def fitted(formula, offset=None):
    return rb.logit(formula, table(0), offset=offset)


@cache
def awkward_rows():
    rows = table(1, 60)
    for at, name in enumerate(rows.columns):
        rows[at, name] = None
    changes = [
        ("g", "new"),
        ("g", "B"),
        ("k", 9),
        ("z", 0),
        ("z", -2),
        ("z", 30),
        ("z", 3),
        ("x", 7),
    ]
    for at, (name, value) in enumerate(
        [*changes, ("x", -6), ("x", 0), ("x", 0.5), ("z", 1000)], 10
    ):
        rows[at, name] = value
    return rows


def assert_same(consumer, fit, rows):
    found, chances = consumer(fit, rows), fit.predict(rows)
    chances = np.c_[1 - chances, chances] if chances.ndim == 1 else chances
    np.testing.assert_allclose(found[:, 1:].cast(pl.Float64), chances, 0, 1e-10)
    scored = ~np.isnan(chances[:, 0])
    labels = np.array(fit.classes)[chances.argmax(axis=1)]
    assert found["prediction"].filter(scored).to_list() == labels[scored].tolist()
    assert set(found["prediction"].filter(~scored)) <= {None, "", np.iinfo(np.int64).min}


FORMULAS = [
    "y ~ x * g + flag + day + g:h",
    "kind ~ 0 + g + x:flag + offset(log(z))",
    "y ~ x + I(2 * x) + I(x^2) + I(1 / z) + I(z^0.3) + sqrt(z) + exp(-z) + I(k - mean(z))",
    "y ~ log(z, 3) + floor(log10(z)) + log2(k) + log1p(k) + expm1(x) + abs(x) + sign(x) + tanh(x)",
    "y ~ sin(z) + cos(z) + tan(x / 9) + round(x) + round(z, -1) + ceiling(z) + I(k %% 2 + z %/% 2)",
    "y ~ pmin(x, 1) + pmax(x, z, 2) + np.clip(z, 2, 5) + ifelse(k > 2, x, z) + np.square(k)",
    "y ~ factor(k) + relevel(g, 'b') + cut(z, c(0, 3, 6, 10)) + C(h, Treatment('b'))",
    "y ~ cut(x, c(-Inf, 0, 0.5, Inf), right = FALSE) + factor(k, levels = c(4, 3, 2, 1))",
    "y ~ I(g == 'b') + I(x > 0 & z <= 3 | !flag) + I(k %in% c(1, 4)) + ifelse(x != 0.5, 'u', 'v')",
    "y ~ I(z * (g %in% c('a', 'b'))) + factor(round(x > 0, 1) / 10 + 0.2) + as.numeric(flag)",
    "y ~ poly(x, 3) + poly(k, 2, raw = TRUE) + scale(log(z)) + center(day) + standardize(x * k)",
    "y ~ ns(z, 3) * flag + bs(x, df = 5) + cr(day, df = 3, constraints = 'center')",
    "y ~ factor(k, labels = c('u', 'v', 'v', 'w')) + factor(x > 0, c(T, F), c('up', 'down'))",
    "y ~ cut(z, c(0, 3, 6, 10), labels = c('m', 'n', 'm')) + factor(flag, labels = c('p', 'q'))",
]


@pytest.mark.parametrize("formula", FORMULAS, ids=range(len(FORMULAS)))
def test_formulas(consumer, formula):
    assert_same(consumer, fitted(formula), awkward_rows())


@pytest.mark.parametrize(
    ("formula", "order"),
    [
        ("kind ~ x * g + I(2 * x) + offset(log(z))", [8, 3, 5]),
        ("cut(x + k, c(-9, 1, 2, 3, 9)) ~ z + g + I(x > 2.5 - k) + I(k > 3 & x > 0)", True),
        ("cbind(k - 1, 4 - k) ~ x + g", None),
    ],
    ids=["ordered", "separated", "counts"],
)
def test_other_outcomes(consumer, formula, order):
    assert_same(consumer, rb.logit(formula, table(0), order=order), awkward_rows())


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ (ns(x, 3) + is.na(x)) * h + g + is.na(g) + flag + is.na(flag) + day + is.na(day)",
        "kind ~ is.na(z) + log(ifelse(is.na(z), median(z), z)) + ifelse(is.na(g), 'none', g):k",
        "y ~ I(!is.na(x) & x > k - 2) + I(is.na(flag) | flag) + ifelse(is.na(z), x, z)",
        "y ~ ifelse(is.na(x), 'none', cut(x, c(-9, 0, 5))) + factor(k) + is.na(k) + offset(k)",
        "y ~ ifelse(is.na(k), 'none', factor(k)) + ifelse(is.na(g), h, g) + is.na(log(x))",
    ],
    ids=range(5),
)
def test_gaps_that_are_kept(consumer, formula):
    rows, rng = table(0), np.random.default_rng(0)
    rows = rows.with_columns(
        pl.when(pl.Series(rng.random(400) > 0.15)).then(name).alias(name)
        for name in rows.columns[:7]
    )
    fit = rb.logit(formula, rows.with_columns(pl.col("z").fill_null(-999)), missing=[-999])
    new = pl.concat([awkward_rows(), rows[:60].with_columns(pl.col("z").fill_null(-999))])
    assert_same(consumer, fit, new)


def test_an_offset_column(consumer):
    assert_same(consumer, fitted("y ~ g", offset="x"), awkward_rows())


@pytest.mark.parametrize("outcome", ["y", "kind"])
def test_separation_gives_the_same_certainties(consumer, outcome):
    rows = table(0).with_columns(
        pl.when(g="b").then(pl.max(outcome)).otherwise(outcome).alias(outcome)
    )
    fit = rb.logit(f"{outcome} ~ x + g", rows)
    assert fit.separation
    assert_same(consumer, fit, awkward_rows())


def test_every_function_of_a_formula_is_provided_for():
    special = formula_terms._SUMMARIES | formula_terms._LINES | formula_terms._SPLINES
    known = {*ROW_WISE, *special, *formula_terms._KEEP_LEVELS, "poly", "cut"}
    constants = {"c", "Treatment", "contr.treatment"}
    assert {*functions._ALL_FUNCTIONS, *functions._OPERATORS} - known == constants


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("y ~ I(g == h)", "only be compared with constants"),
        ("y ~ I(factor(k) == 2)", "cannot be worked on further"),
        ("y ~ I(z %% 0.3)", "whole number"),
        ("y ~ 1", "no terms"),
    ],
)
def test_refusals(tmp_path, formula, reason):
    with pytest.raises(InputError, match=reason):
        export(fitted(formula), tmp_path / "model", "sql")


def test_an_offset_given_as_values_is_refused(tmp_path):
    fit = rb.logit("y ~ x", table(0), offset=np.ones(400))
    with pytest.raises(InputError, match=r"offset\(COLUMN\)"):
        export(fit, tmp_path / "model", "onnx")


def test_levels_that_differ_in_spaces_are_refused(tmp_path):
    fit = rb.logit(
        "y ~ g",
        table(0).with_columns(
            pl.col("g").replace("b", "a ").cast(pl.Enum(["a", "a ", "c"]), strict=False)
        ),
    )
    with pytest.raises(InputError, match="cannot tell apart"):
        export(fit, tmp_path / "model", "sql")
