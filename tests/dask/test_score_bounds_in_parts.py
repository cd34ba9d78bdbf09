"""The bounds on the scores, and segments, for rows in partitions."""

import json

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from known_scores import Column, draw, usual_truths

import riskbound as rb


def test_a_sample_bounds_the_scores_of_rows_that_are_sorted():
    X, y = draw(np.random.default_rng(0), 30_000)
    order = np.argsort(X[:, 0])
    rates = rb.certify(Column().fit(), da.from_array(X[order], (8000, 4)), y[order]).rates
    _, auc, brier = usual_truths()
    assert 0 < auc - rates["auc"] < 0.025
    assert 0 < rates["brier"] - brier < 0.012


def test_a_series_in_partitions_has_neither():
    X, y = draw(np.random.default_rng(0))
    table = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "t": np.arange(len(y)) // 10, "y": y}), 3)
    model = rb.CertifiedClassifier(family="lda").fit(table[["x", "t"]], table.y, time="t")
    assert model.certificate_.rates == {}


def test_a_dropped_column_makes_segments(run, parts):
    options = ["--target", "y", "--model", "lda", "--drop", "x", "--by", "x", "--json"]
    found = json.loads(run("fit", parts / "*.parquet", *options)[1])
    (segments,) = found["observed"]["segments"]
    assert (segments["used"], len(segments["levels"]) > 2) == (False, True)
    assert found["certificate"]["rates"].keys() == {"auc", "brier"}
