"""Splines, centroids, bins, text and scorecards, in the real consumers."""

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import riskbound as rb
from riskbound.basis import BinBasis, CentroidBasis, InteractionBasis, SplineBasis, TextBasis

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
    agrees(consumer(model, rows), model, rows)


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
