"""Models of tables: gaps, levels, dates, column types, hostile text and great widths."""

import re
import sqlite3
from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import issparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, StandardScaler
from versions import polars_names

import riskbound as rb
from riskbound import export
from riskbound.basis import GaussianBasis, NystroemBasis, PolynomialBasis
from riskbound.runtime.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")

HOSTILE = [
    "it's",
    'say "no"',
    "back\\slash\\",
    "\\'; DROP TABLE data; --",
    "/* open",
    "two\nlines\r\n.quit",
    "{0} %s $1 ? :name $$",
    "(.*|[",
    "Ünï 数据 🙂",
]


def fit(X, y, *steps):
    return make_pipeline(rb.TableEncoder(), *steps or [rb.LogisticRegression()]).fit(X, y)


def customers(seed, rows=300):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame(
        {
            "age": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, rng.normal(40, 9, rows))),
            "visits": rng.poisson(3, rows),
            "balance": rng.standard_cauchy(rows) * 100,
            "plan": rng.choice(["basic", "Plus", "pro", "NA", ""], rows),
            "town": [f"town {k}" for k in rng.geometric(0.15, rows)],
            "member": rng.random(rows) < 0.5,
            "paperless": rng.choice(["yes", "no"], rows),
            "joined": [date(2020, 1, 1) + timedelta(int(k)) for k in rng.integers(900, size=rows)],
            "seen": [
                datetime(2024, 1, 1) + timedelta(0, int(k)) for k in rng.integers(9e4, size=rows)
            ],
            "country": ["fr"] * rows,
        }
    )
    visits, plan, member = (X[name].to_numpy() for name in ["visits", "plan", "member"])
    risk = visits + 2 * (plan == "pro") - member + rng.logistic(size=rows)
    return X, np.array(["low", "mid", "high"])[np.digitize(risk, [2, 4])]


@cache
def customer_model(scaled):
    return fit(*customers(0), *[StandardScaler()] * scaled, rb.LogisticRegression())


@pytest.mark.parametrize("scaled", [False, True])
def test_a_table_with_new_gaps_and_levels(consumer, agrees, scaled):
    X = customers(1)[0].drop("country")
    for at, name in enumerate(X.columns):
        X[at, name] = None
    X[20, "plan"], X[21, "town"], X[22, "balance"] = "gold", "nowhere", -1e140
    agrees(consumer(customer_model(scaled), X), customer_model(scaled), X)


def test_a_kernel_model_of_a_table(onnx_runtime, agrees):
    model, X = fit(*customers(0), rb.SVC(probability=True)), customers(1)[0]
    agrees(onnx_runtime(model, X), model, X)


def test_a_column_may_come_in_another_type(consumer, agrees):
    X = customers(1)[0].with_columns(
        pl.col("age").cast(pl.Float32),
        pl.col("balance").cast(pl.Decimal(18, 6)),
        pl.col("member").cast(pl.Int64),
        paperless=pl.col("paperless") == "yes",
    )
    agrees(consumer(customer_model(False), X), customer_model(False), X)


def level_model(levels, name="level"):
    """Each level has a share of events of its own, so any mismatch shows."""
    count = len(levels) + 3
    y = np.arange(count) <= np.arange(len(levels))[:, None]
    x = np.random.default_rng(0).normal(size=y.size)
    return fit(
        pl.DataFrame({name: [each for each in levels for _ in range(count)], "x": x}), y.ravel()
    )


def spelt(texts, name="level"):
    return pl.DataFrame({name: pl.Series(texts, dtype=pl.String)}).with_columns(x=0.5)


@cache
def model_of_awkward_levels():
    return level_model(["a", "A", "b", "Na", "NA", "7", "2.5", "École", "St. Ives", ">50K", "None"])


def test_levels_are_matched_as_predict_matches_them(consumer, agrees):
    model = model_of_awkward_levels()
    texts = ["a", "A", "A.", "B", " b\t", "Na", "na", "NA", " NA ", "?", "", " ", ".", None]
    texts += [
        "7.0",
        "2.5",
        "ÉCOLE",
        "école",
        "sT. iVES\xa0",
        ">50K.",
        ">50k",
        "NONE",
        "Null",
        "new",
    ]
    agrees(consumer(model, spelt(texts)), model, spelt(texts))


def test_a_gap_is_not_taken_for_a_level_that_looks_like_it(consumer, agrees):
    model, rows = level_model(["Na", "K", "nulL"]), spelt(["Na", "NA", "null", "nulL", "", None])
    agrees(consumer(model, rows), model, rows)


def test_a_rare_spelling_is_an_unseen_level_and_verification_says_so(consumer, tmp_path):
    model, rows = model_of_awkward_levels(), spelt(["b", "St.   Ives", "unseen"])
    found = consumer(model, rows)
    assert found.row(1) == pytest.approx(found.row(2), abs=1e-14)
    to = {"to": "onnx"} if consumer.name == "onnx" else {"to": "sql", "dialect": consumer.name}
    with pytest.raises(InputError, match=r"(?s)1 of 3 rows, first on row 2.*spelling"):
        export(model, tmp_path / "model", verify=rows, **to)
    assert not any(tmp_path.iterdir())


@settings(max_examples=10)
@given(st.lists(st.text("aAbB.'\\ É\n-", min_size=1, max_size=3), min_size=3, max_size=8))
def test_any_level_seen_in_training_is_recognised(consumer, agrees, levels):
    levels = [" ".join(level.split()) for level in ["zz", *levels]]
    model = level_model(levels)
    agrees(consumer(model, spelt(levels)), model, spelt(levels))


def test_hostile_names_levels_and_labels_stay_text(consumer, agrees):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({name: rng.choice(HOSTILE, 200) for name in [*HOSTILE, "t0", "prediction"]})
    model = fit(X, rng.choice(HOSTILE, 200).astype(object))
    agrees(consumer(model, X), model, X)


def test_hostile_table_and_kept_columns(database):
    model = level_model(["u", "v", "w"])
    rows = spelt(["u", "w"]).with_columns(pl.Series(name, [1, 2]) for name in HOSTILE)
    found = database(model, rows, table='my "table"; --', keep=[*HOSTILE, "level"])
    assert found.columns == [*HOSTILE, "level", "prediction", "p_False", "p_True"]
    assert found[:, :-3].rows() == [(1,) * len(HOSTILE) + ("u",), (2,) * len(HOSTILE) + ("w",)]


def test_backslashes_stay_text_under_old_postgresql_settings(database, agrees):
    if database.name == "postgresql":
        database.connection.execute("SET standard_conforming_strings = off")
    model = level_model(HOSTILE)
    agrees(database(model, spelt(HOSTILE)), model, spelt(HOSTILE))
    if database.name == "postgresql":
        database.connection.execute("RESET standard_conforming_strings")


def test_nul_in_a_level(consumer, agrees):
    model = level_model(["ab\0cd", "ab", "ab\0ce"])
    rows = spelt(["ab"] if consumer.name == "postgresql" else ["ab\0cd", "ab", "AB\0ce", "ab\0x"])
    agrees(consumer(model, rows), model, rows)


@pytest.mark.parametrize("to", ["onnx", "sql"])
def test_nul_in_a_name_is_refused(tmp_path, to):
    with pytest.raises(InputError, match="Rename"):
        export(level_model(["u", "v", "w"], name="a\0b"), tmp_path / "model", to)


@pytest.mark.parametrize(
    ("dialect", "names"), [("sqlite", ["Age", "age"]), ("postgresql", ["n" * 70, "n" * 71])]
)
def test_names_that_an_engine_confuses_are_refused(tmp_path, dialect, names):
    model = rb.LogisticRegression().fit(pl.DataFrame(np.eye(2), names), [0, 1])
    with pytest.raises(InputError, match="for the same column"):
        export(model, tmp_path / "model", "sql", dialect=dialect)


def test_names_that_only_postgresql_tells_apart_cannot_be_verified(tmp_path):
    model = rb.LogisticRegression().fit(X := pl.DataFrame(np.eye(2), ["Age", "age"]), [0, 1])
    export(model, tmp_path / "model", "sql", dialect="postgresql")
    with pytest.raises(InputError, match=r"Cannot verify.*DuckDB takes 'Age' and 'age'"):
        export(model, tmp_path / "model", "sql", dialect="postgresql", verify=X)


def test_a_column_that_the_table_lacks_is_an_error(database):
    with pytest.raises(Exception, match="level"):
        database(level_model(["u", "v", "w"]), spelt(["u"], name="other"))


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_reads_numbers_that_were_imported_as_text(database, agrees):
    X = customers(1)[0][:5].with_columns(age=pl.Series(["41", " 3.5e1", "", "NA", "?"]))
    agrees(database(customer_model(False), X), customer_model(False), X)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("age", "1,200"),
        ("age", "$12"),
        ("joined", "31/01/2021"),
        ("joined", 44197),
        ("seen", "now"),
    ],
)
def test_sqlite_stops_at_a_cell_that_it_would_misread(database, name, cell):
    X = customers(1)[0][:1].with_columns(pl.Series(name, [cell]))
    with pytest.raises(sqlite3.OperationalError, match=f"Not a .*: {re.escape(str(cell))}"):
        database(customer_model(False), X)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_reads_times_with_zones_and_fractions(database, agrees):
    times = ["", " 10:30", "T10:30:59.999999", " 10:30:07.25+02:00", "T10:30:07Z", " 10:30-05:30"]
    X = customers(1)[0][:6].with_columns(seen=pl.Series([f"2024-01-01{each}" for each in times]))
    agrees(database(customer_model(False), X), customer_model(False), X)


def test_times_in_a_zone_count_from_utc(consumer, agrees):
    zoned = pl.col("seen").dt.replace_time_zone("Asia/Kolkata")
    X = customers(1)[0][:20].with_columns(zoned + timedelta(microseconds=123_456))
    agrees(consumer(customer_model(False), X), customer_model(False), X)


def test_durations_count_days_and_times_of_day_nanoseconds(consumer, agrees):
    X, y = customers(0)
    X = X.select(wait=pl.col("seen") - pl.col("joined"), time=pl.col("seen").dt.time())
    model = fit(X, y)
    numbers = X.select(pl.col("wait") / timedelta(days=1), pl.col("time").cast(pl.Int64))
    agrees(consumer(model, numbers), model, X)


def test_a_wide_encoding_of_many_levels(consumer, agrees):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"town": [f"Town {k}" for k in rng.integers(300, size=3000)]})
    model = make_pipeline(rb.TableEncoder(280), rb.LogisticRegression())
    model.fit(X, rng.integers(2, size=3000))
    assert issparse(model[0].transform(X[:300]))
    agrees(consumer(model, X[:300]), model, X[:300])


@cache
def wide_model(width):
    X = np.random.default_rng(0).normal(size=(12, width))
    return make_pipeline(StandardScaler(), rb.LogisticRegression()).fit(X, np.arange(12) % 2), X


def test_more_terms_than_an_expression_may_be_deep(database, agrees):
    model, X = wide_model(1010)
    X = X.astype(np.float32)  # A PostgreSQL row has no room for as many doubles.
    rows = pl.DataFrame(X, [f"column_{j + 1}" for j in range(1010)], orient="row")
    agrees(database(model, rows), model, X.astype(np.float64))


def test_more_columns_than_an_engine_allows_are_refused(tmp_path):
    with pytest.raises(InputError, match="1,700 columns at once, and PostgreSQL allows 1,600"):
        export(wide_model(1700)[0], tmp_path / "model", "sql", dialect="postgresql")


@pytest.mark.parametrize("levels", [[6, 12, 120], [0.5, -1.25, 0], ["no", "yes"], ["007", "10"]])
@pytest.mark.parametrize("dtype", [pl.Decimal(18, 6), pl.String])
def test_a_category_held_as_decimal(consumer, agrees, levels, dtype):
    old = pl.DataFrame({"term": pl.Series(levels * 20, strict=False)})
    y = np.arange(len(old)) % len(levels)
    model = make_pipeline(rb.TableEncoder(categorical=["term"]), rb.LogisticRegression()).fit(
        old, y
    )
    held = pl.Series([6, 12, 120, 0.5, -1.25, 0, 1, 7, 10, 1200, 12.01], strict=False)
    rows = pl.DataFrame({"term": held.cast(pl.Decimal(18, 6)).cast(dtype)})
    agrees(consumer(model, rows), model, rows)


@pytest.mark.parametrize("labels", [["a", "A", "A_2"], ["é" * 40 + "x", "é" * 40 + "y", "z"]])
def test_each_class_has_a_column_of_its_own(database, agrees, labels):
    rows = pl.DataFrame({"x": np.arange(30.0)})
    model = rb.LogisticRegression().fit(rows, np.repeat(labels, 10))
    found = database(model, rows)
    agrees(found, model, rows)
    for name in found.columns:
        query = f'SELECT "{name}" FROM ({database.path.read_text()}) AS scores'
        assert [row[0] for row in database.connection.execute(query).fetchall()] == list(
            found[name]
        )


@pytest.mark.parametrize("keep", [["Prediction"], ["P_1"], ["id", "ID"]])
def test_kept_names_that_an_engine_confuses_are_refused(tmp_path, keep):
    model = rb.LogisticRegression().fit(np.arange(4.0)[:, None], [0, 1, 0, 1])
    with pytest.raises(InputError, match="for the same column"):
        export(model, tmp_path / "model", "sql", keep=keep)


TINY = pl.DataFrame(
    [(a, b) for a in (5e-324, -1e-200, 1e-110, 0, 0.5) for b in (1e-320, 1e-160, 1e-40, 40)],
    {"a": pl.Float64, "b": pl.Float64},
    orient="row",
)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [PolynomialBasis(4)],
        [MaxAbsScaler(), PolynomialBasis(3)],
        [Normalizer()],
        [GaussianBasis(4, gamma=0.15), PolynomialBasis(3)],
        [NystroemBasis(4, kernel="poly", degree=5)],
    ],
)
@polars_names
def test_tiny_terms(database, agrees, steps):
    rng = np.random.default_rng(0)
    old = pl.DataFrame(3 * rng.normal(size=(99, 2)), ["a", "b"])
    model = make_pipeline(*steps, rb.LogisticRegression(C=0.01)).fit(old, rng.integers(0, 3, 99))
    agrees(database(model, TINY), model, TINY, 1e-9)


@polars_names
def test_tiny_terms_of_a_formula(database):
    rng = np.random.default_rng(0)
    old = pl.DataFrame(rng.uniform(0.1, 3, (99, 2)), ["a", "b"])
    formula = "y ~ a * b + I(a^3) + I(abs(a)^2.5) + I(a / (b + 9)) + I(0.001^(9 * b))"
    fit = rb.logit(formula, old.with_columns(y=rng.integers(0, 2, 99)))
    np.testing.assert_allclose(database(fit, TINY)["p_1"], fit.predict(TINY), 1e-9, 1e-9)
