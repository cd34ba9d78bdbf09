"""A few huge values must not stop a fit short of its optimum, on any route."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import shortfall
from problems import blobs
from scipy.sparse import csr_array

from riskbound import (
    SVC,
    LeastSquaresClassifier,
    LinearDiscriminantAnalysis,
    LinearSVC,
    LogisticRegression,
    QuadraticDiscriminantAnalysis,
)
from riskbound.design.design import Design
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import log_loss
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.errors import InputError
from riskbound.solvers.newton.minimise import minimise


def test_one_huge_cell():
    r = np.random.default_rng(0)
    X, W = r.normal(size=(3000, 200)), r.normal(size=(200, 2)) / 200**0.5
    W[0] = -2, 2
    y = (X @ W + r.gumbel(size=(3000, 2))).argmax(1)
    X[0, 0], y[0] = 999_999_999, 1
    model = LogisticRegression().fit(X, y)
    loss = -model.predict_log_proba(X)[np.arange(3000), y].sum()
    assert loss + (model.coef_**2).sum() / 2 < 791.5


def with_a_helpful_row(value, n_classes=2, shape=(200, 5), density=1.0):
    """The first row has a huge value that agrees with the others, and so costs nothing."""
    X, y = blobs(*shape, n_classes, density=density)
    X[:, 0] += 2 * (y == 1) * (X[:, 0] != 0)
    X[::3, 0] += 2 * (y[::3] == 1)
    X[0, 0], y[0] = value, 1
    return X, y


LINEAR = [
    LogisticRegression(),
    LogisticRegression(l1_ratio=0.5),
    LogisticRegression(l1_ratio=1),
    LogisticRegression(C=np.inf),
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC("l1"),
    SVC(kernel="linear"),
]


@pytest.mark.parametrize("model", LINEAR, ids=repr)
@pytest.mark.parametrize("value", [1e6, 1e12, 3e38])
def test_a_huge_value_that_suits_its_row_is_as_if_the_row_were_deleted(model, value):
    X, y = with_a_helpful_row(value)
    without = model.fit(X[1:], y[1:]).coef_.copy()
    assert_allclose(model.fit(X, y).coef_, without, atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("form", ["float32", "wide and sparse", "partitions"])
def test_a_huge_value_in_any_storage(form, sign, n_classes, l1_ratio):
    wide = {"shape": (60, 1700), "density": 0.02} if form == "wide and sparse" else {}
    X, y = with_a_helpful_row(sign * 1e10, n_classes, **wide)
    X = csr_array(X) if wide else X.astype(np.float32 if form == "float32" else np.float64)
    table = X, y, np.random.default_rng(0).uniform(0.5, 2, len(y))
    given = [da.from_array(each, 70) for each in table] if form == "partitions" else table
    assert shortfall(LogisticRegression(l1_ratio=l1_ratio).fit(*given), *table) <= 1


def test_the_decrement_alone_is_fooled_and_the_judge_and_the_gap_are_not():
    X, y = with_a_helpful_row(1e12)
    ridge = QuadraticPenalty(np.zeros(5), np.ones(5))
    design = Design(X, robust=True)
    objective = LinearObjective(design, log_loss(y, 2, np.ones(len(y))), ridge)
    fooled, proved = (minimise(objective, tol=1e-4, max_iter=100, proved=p) for p in (False, True))
    model = LogisticRegression().fit(X, y)
    for solution, is_optimal in ((fooled, False), (proved, True)):
        coef = objective.to_coef(solution.coef)
        model.intercept_, model.coef_ = coef[:, 0], coef[:, 1:]
        assert solution.converged
        assert (shortfall(model, X, y) <= 1) == is_optimal


def test_a_value_past_the_limit_is_refused():
    with pytest.raises(InputError, match="Column 0 of X has a value over 1e"):
        LogisticRegression().fit(*with_a_helpful_row(1e60))


CLOSED = [LinearDiscriminantAnalysis(), QuadraticDiscriminantAnalysis(), LeastSquaresClassifier()]


@pytest.mark.parametrize("model", [*CLOSED, LogisticRegression(C=np.inf)], ids=repr)
@pytest.mark.parametrize("spoiled", ["offset", "row"])
def test_float32_values_give_the_model_that_they_give_in_float64(model, spoiled):
    X, y = blobs(300, 3)
    if spoiled == "offset":
        X[:, 0] += 1.3e7
    else:
        X[0] *= 1e8
    X = X.astype(np.float32)
    exact = model.fit(X.astype(np.float64), y).decision_function(X[1:])
    assert_allclose(model.fit(X, y).decision_function(X[1:]), exact, rtol=1e-5, atol=1e-5)


def test_a_huge_value_in_one_class_leaves_the_other_its_gaussian():
    X, y = with_a_helpful_row(1e20)
    model = QuadraticDiscriminantAnalysis().fit(X, y)
    assert_allclose(model.means_[0], X[y == 0].mean(axis=0))
    assert shortfall(model, X, y) <= 1


@pytest.mark.parametrize(("width", "offset"), [(5, 3e4), (1, 1.7e9)])
def test_a_polynomial_kernel_that_rounding_swamps_is_refused(width, offset):
    X, y = blobs(400, width)
    with pytest.raises(InputError, match="rounding in float64 swamps the margin"):
        SVC(kernel="poly").fit(X + offset, y)
