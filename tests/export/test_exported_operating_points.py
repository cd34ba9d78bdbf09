"""A threshold, an abstention and a set come out of every export as they do of `predict`."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

import riskbound as rb
from riskbound.formats.export.onnx.graph import NO_LABEL

CASES = [
    ("recall", 0.9, "logistic", 2),
    ("fpr", 0.1, "linear-svm", 2),
    ("recall", 0.8, "scorecard", 2),
    ("precision", 0.7, "logistic", 3),
    ("answered-error", 0.15, "logistic", 3),
    ("answered-error", 0.15, "linear-svm", 2),
    ("coverage", 0.9, "logistic", 3),
    ("coverage", 0.9, "linear-svm", 2),
]


def draw(n_classes, seed):
    """So coarse that many rows tie with the one that set the threshold."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=1200)
    return np.round(rng.normal(size=(len(y), 3)) + 1.6 * np.eye(3)[y]), y


@cache
def fitted(name, target, family, n_classes):
    positive = n_classes - 2 if name in ("recall", "fpr", "precision") else None
    options = {"require": {name: target}, "positive": positive, "independent": True}
    return rb.CertifiedClassifier(family=family, holdout=0.4, **options).fit(*draw(n_classes, 0))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_an_engine_gives_the_same_answers(case, consumer):
    model, X = fitted(*case), draw(case[-1], 1)[0][:300]
    found, predicted = consumer(model, X), model.predict(X).tolist()
    assert [None if each == NO_LABEL[int] else each for each in found["prediction"]] == predicted
    assert (None in predicted) == (case[0] == "answered-error")
    assert model.predict(X.astype(np.float32)).tolist() == predicted
    assert [model.predict(row[None])[0] for row in X[:10]] == predicted[:10]
    if case[0] == "coverage":
        assert_array_equal(found[:, -case[-1] :], model.predict_set(X))


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("to", ["sql", "onnx"])
def test_verification_passes(case, to, tmp_path):
    X = draw(case[-1], 1)[0]
    assert rb.export(fitted(*case), tmp_path / "out", to, verify=X).verification.ties == 0


def test_a_new_threshold_overrules_that_of_costs(consumer):
    model = rb.CertifiedClassifier(family="logistic", cost={"fn": 9, "fp": 1}, independent=True)
    X, y = draw(2, 1)
    certificate = rb.certify(model.fit(*draw(2, 0)), X + 0.5, y, require={"fpr": 0.1})
    applied = rb.apply_threshold(model, certificate)
    assert_array_equal(consumer(applied, X)["prediction"], applied.predict(X))
    assert rb.certify(applied, X, y).cost_bound is None


@pytest.mark.parametrize("require", [{"recall": 0.9}, {"coverage": 0.9}], ids=str)
def test_costs_overrule_a_threshold_inside(require, tmp_path):
    inner = rb.CertifiedClassifier(family="logistic", require=require, independent=True)
    model = rb.CertifiedClassifier(inner, cost={"fn": 1, "fp": 3}, independent=True)
    X, y = draw(2, 1)
    assert rb.export(model.fit(X, y), tmp_path / "out", "sql", verify=X).verification.ties == 0


@pytest.mark.parametrize("case", CASES[:2], ids=str)
def test_libsvm_applies_a_threshold(case, libsvm, tmp_path):
    X, y = draw(2, 1)
    rb.export(fitted(*case), tmp_path / "model", "libsvm")
    dump_svmlight_file(X, y, str(tmp_path / "rows"), zero_based=False)
    assert_array_equal(
        libsvm(tmp_path / "model", tmp_path / "rows")[:, 0], fitted(*case).predict(X)
    )


@pytest.mark.parametrize("case", CASES[3:], ids=str)
def test_libsvm_refuses_the_rest(case, tmp_path):
    with pytest.raises(rb.InputError, match="cannot abstain, give sets"):
        rb.export(fitted(*case), tmp_path / "model", "libsvm")
