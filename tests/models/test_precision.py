"""Float32 in gives float32 out, where that loses nothing that shows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from optimality import shortfall
from problems import blobs
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone

from riskbound import (
    LinearDiscriminantAnalysis,
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifierCV,
    load,
    save,
)

ROUNDED = [
    LogisticRegression(),
    LinearDiscriminantAnalysis(),
    LinearRegression(),
    Ridge(),
    RidgeClassifierCV(),
]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", [LogisticRegression, LinearDiscriminantAnalysis])
def test_float32_rows_give_float32_answers(kind, form, classes, tmp_path):
    X, y = blobs(4000, 20, classes)
    X = form(np.float32(X))
    save(kind().fit(X, y), tmp_path / "model.rbm")
    model, double = load(tmp_path / "model.rbm"), kind().fit(X.astype(float), y)
    assert model.coef_.dtype == model.intercept_.dtype == np.float32
    methods = ("decision_function", "predict_proba", "predict_log_proba", "transform")
    for method in (method for method in methods if hasattr(model, method)):
        assert getattr(model, method)(X).dtype == np.float32
        assert getattr(model, method)(X.astype(float)).dtype == np.float64
        assert_allclose(getattr(model, method)(X), getattr(double, method)(X), atol=1e-3)


@given(st.integers(0, 7), st.integers(-12, 2), st.integers(-30, 30))
def test_rounding_never_shows_in_the_scores(offset, strength, unit):
    X, y = blobs(150, 4, 2)
    X = np.float32((np.round(4 * X) + 10**offset) * 2.0**unit)
    model = LogisticRegression(C=10.0**strength / 4.0**unit, tol=1e-9)
    single = model.fit(X, y).decision_function(X)
    double = model.fit(np.float64(X), y).decision_function(X)
    assert np.abs(single - double).mean() <= 2e-5 * double.std() + 1e-15


@pytest.mark.parametrize("model", ROUNDED, ids=repr)
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_ordinary_tables_in_their_own_units_give_float32(name, model):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert clone(model).fit(np.float32(X), y).coef_.dtype == np.float32


@pytest.mark.parametrize("model", ROUNDED, ids=repr)
@pytest.mark.parametrize("gap", [1e-1, 1e-2, 1e-3, 1e-4])
def test_rounding_never_costs_the_optimum(gap, model):
    """Large slopes cancel on columns that nearly repeat."""
    X, y = blobs(200, 3, 2)
    X, weights = np.float32(np.c_[X[:, :2], X[:, 0] + gap * X[:, 2]]), np.full(200, 1e9)
    assert shortfall(clone(model).fit(X, y, weights), X, y, weights) <= 1


def test_scores_that_float32_cannot_hold_keep_their_digits():
    X, y = blobs(150, 4, 2)
    model = LogisticRegression().fit(np.float32(X), y)
    huge = np.float32(3e38 * np.sign(model.coef_))
    assert_array_equal(model.decision_function(huge), model.decision_function(np.float64(huge)))
