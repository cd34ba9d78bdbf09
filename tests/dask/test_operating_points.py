"""Required rates for rows in partitions."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.utils import shuffle

import riskbound as rb

TARGETS = {"recall": 0.9, "fpr": 0.05, "precision": 0.85, "answered-error": 0.05, "coverage": 0.95}


def draw(seed, n_rows=6000):
    """Sorted by class, so that some partitions have no positive row."""
    rng = np.random.default_rng(seed)
    y = np.sort(rng.random(n_rows) < 0.3).astype(int)
    return rng.normal(size=(n_rows, 2)) + 1.5 * y[:, None], y


def in_parts(X, y):
    return da.from_array(X, (1500, -1)), da.from_array(y, 1500)


@pytest.mark.parametrize("name", TARGETS)
def test_a_fit_in_partitions_meets_its_target(name):
    model = rb.CertifiedClassifier(rb.LogisticRegression(), require={name: TARGETS[name]})
    certificate, (X, y) = model.fit(*in_parts(*draw(0))).certificate_, draw(1)
    assert model.predict(in_parts(X, y)[0]).compute().tolist() == model.predict(X).tolist()
    if name != "answered-error":
        assert (model._evidence.errors, model._evidence.rows) == (
            certificate.errors,
            certificate.rows,
        )
    renewed, in_memory = rb.certify(model, *in_parts(X, y)), rb.certify(model, X, y)
    assert renewed.details["counts"] == in_memory.details["counts"]
    assert renewed.rates[name] == in_memory.rates[name] == pytest.approx(TARGETS[name], abs=0.05)


@pytest.mark.parametrize("name", TARGETS)
def test_certify_finds_the_threshold_that_it_finds_in_memory(name):
    model, rows = rb.LogisticRegression().fit(*draw(0, 500)), draw(1)
    found, expected = (
        rb.certify(model, *each, require={name: TARGETS[name]}) for each in (in_parts(*rows), rows)
    )
    if name in ("precision", "answered-error"):  # Other rows fix the sequence.
        assert found.threshold == pytest.approx(expected.threshold, abs=0.05)
    else:
        assert (found.threshold, found.bound) == (expected.threshold, expected.bound)


@pytest.mark.parametrize("require", [None, {"recall": 0.9}, {"precision": 0.85}], ids=str)
def test_certify_keeps_to_the_period_of_rows_in_order_of_time(require):
    X, y = shuffle(*draw(1), random_state=0)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "step": np.arange(len(y)) // 60})
    model = rb.LogisticRegression().fit(table[::3], y[::3])
    parts = dd.from_pandas(table, 3), dd.from_pandas(pd.Series(y), 3)
    found, expected = (
        rb.certify(model, *each, time="step", require=require) for each in (parts, (table, y))
    )
    assert "in the period from" in found.population
    assert (found.population, found.errors) == (expected.population, expected.errors)


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="rows in all, in place of 6,000"):
        rb.CertifiedClassifier(require={"recall": 0.999}).fit(*in_parts(*draw(0)))
