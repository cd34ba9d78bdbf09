"""Splines, centroids, bins, text and scorecards, in the real consumers."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import riskbound as rb
from riskbound.basis import BinBasis, CentroidBasis, InteractionBasis, SplineBasis, TextBasis
from riskbound.certification.explaining.card import points_of
from riskbound.certification.search import bases

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")

WORDS = [
    "late",
    "LATE,",
    "It's",
    "ÉTÉ",
    "été",
    "(a|b)*",
    "\\n",
    "和平",
    "50%_",
    "İx",
    "ΟΔΟΣ",
    "{0}",
]


def table(seed, n_classes=2, rows=400):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    gaps = rng.choice([" ", ",  ", "\n", "\xa0", "... "], (rows, 5))
    notes = ["".join(np.char.add(rng.choice(WORDS, 5), each)) for each in gaps]
    X = pl.DataFrame(
        {
            "a": pl.Series(a).scatter(range(0, rows, 9), None),
            "b": np.exp(2 * b).round(1),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "note": pl.Series(notes).scatter([1, 2], [None, ""]),
        }
    )
    merit = a * b + a + b * (X["colour"] == "red").to_numpy() + rng.normal(size=rows) / 3
    return X, np.digitize(merit, [0, 1][: n_classes - 1])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "basis", [SplineBasis(6), InteractionBasis(3), CentroidBasis(20, metric="learned")], ids=repr
)
def test_splines_and_what_builds_on_them(consumer, agrees, basis, n_classes):
    encoder = rb.TableEncoder(text="note") if n_classes == 2 else rb.TableEncoder(drop="note")
    model = make_pipeline(encoder, clone(basis), rb.LogisticRegression()).fit(*table(0, n_classes))
    rows = table(1, rows=60)[0].with_columns(pl.col("a") * 3)
    agrees(consumer(model, rows), model, rows, 1e-9)


@pytest.mark.parametrize(
    "steps", [[BinBasis(), rb.LogisticRegression()], [rb.Scorecard()]], ids=str
)
def test_bins_even_on_their_cuts(consumer, agrees, steps):
    encoder = rb.TableEncoder(drop="note", standardise=False)
    model = clone(make_pipeline(encoder, *steps)).fit(*table(0))
    cuts = getattr(model[1], "bins_", model[1]).cuts_[1]
    rows = table(1, rows=60)[0].with_columns(b=pl.Series(np.resize(cuts, 60)).scatter(5, None))
    found = consumer(model, rows)
    agrees(found[:, :3], model, rows)
    assert found.width == 3 or found[:, 3].to_list() == points_of(model, rows).tolist()


def test_a_text_basis(consumer, agrees):
    (X, y), rows = table(0), table(1, rows=60)[0].select("note")
    model = make_pipeline(TextBasis(), rb.LogisticRegression(C=30)).fit(X.select("note"), y)
    agrees(consumer(model, rows), model, rows)


def test_sql_says_when_it_cannot_hold_the_text(tmp_path):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 9)) for _ in range(300)]
    texts = [" ".join(rng.choice(words, 12)) for _ in range(400)]
    model = make_pipeline(TextBasis(), rb.LogisticRegression(tol=0.1)).fit(
        texts, np.arange(400) % 50
    )
    with pytest.raises(rb.InputError, match=r"SQL cannot hold the n-grams.*ONNX instead"):
        rb.export(model, tmp_path / "model.sql", "sql")


@cache
def explained(family, n_classes):
    model = rb.CertifiedClassifier(rb.TableEncoder(drop="note"), family=family)
    return model.fit(*table(0, n_classes))


@pytest.mark.parametrize(
    ("family", "n_classes"), [("logistic", 3), ("additive", 2), ("scorecard", 2), ("auto", 3)]
)
@pytest.mark.parametrize("label", [None, 0])
def test_sql_gives_the_reasons_that_python_does(database, family, n_classes, label, monkeypatch):
    monkeypatch.setattr(bases, "_KERNEL_GAIN", np.inf)
    model, rows = explained(family, n_classes), table(1, rows=50)[0]
    assert (family == "auto") == isinstance(model.best_estimator_[-2], InteractionBasis)
    found = database(model, rows, reasons=2, reasons_for=label, verify=rows)
    assert found["reason_1", "reason_2"].rows() == [*map(tuple, model.reasons(rows, 2, of=label))]
    if family == "scorecard":
        assert found["points"].to_list() == points_of(model, rows).tolist()


@pytest.mark.parametrize("deepest", [2, 3, 5])
def test_any_term_may_be_given_a_name(database, deepest, monkeypatch):
    monkeypatch.setattr("riskbound.formats.export.sql.terms._DEEPEST", deepest)
    model, rows = explained("logistic", 3), table(1, rows=20)[0]
    found = database(model, rows, reasons=2)
    assert found["reason_1", "reason_2"].rows() == [*map(tuple, model.reasons(rows, 2))]
