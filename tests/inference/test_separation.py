import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog, minimize_scalar
from scipy.special import expit, log_expit
from scipy.stats import chi2
from sklearn.exceptions import ConvergenceWarning

from riskbound import LogisticRegression, logit
from riskbound.inference import cone
from riskbound.inference.separation import SeparationWarning
from riskbound.runtime.errors import DataWarning

QUASI = {"x": np.r_[[0] * 8, [1] * 4], "y": np.r_[[1] * 3, [0] * 5, [1] * 4]}


def limits_by_brute_force(X, y):
    """Two linear programmes for each coefficient. 0 stands for a finite one."""
    classes, Z = np.eye(y.max() + 1)[:, 1:], np.c_[np.ones(len(X)), X]
    A = np.vstack([np.kron(classes[own] - classes, row) for own, row in zip(y, Z, strict=True)])

    def reaches(direction):
        return linprog(-direction, -A, np.zeros(len(A)), bounds=(-1, 1)).fun < -1e-7

    return [[[0, -np.inf], [np.inf, np.nan]][reaches(e)][reaches(-e)] for e in np.eye(A.shape[1])]


@given(st.integers(0, 10_000))
def test_limits_equal_those_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    n, width = rng.integers(6, 40), rng.integers(1, 4)
    X = np.where(
        rng.random(width) < 0.6, rng.random((n, width)) < 0.3, rng.integers(-3, 4, (n, width))
    )
    scores = X @ rng.normal(0, 2, (width, rng.integers(2, 4)))
    y = np.unique((scores + rng.gumbel(size=scores.shape)).argmax(axis=1), return_inverse=True)[1]
    assume(y.any() and np.linalg.matrix_rank(np.c_[np.ones(n), X]) > width)
    units = 10.0 ** rng.integers(-6, 7, width)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = logit("y ~ .", {f"x{j}": x for j, x in enumerate((X * units).T)} | {"y": y})
        model = LogisticRegression(C=np.inf).fit(X * units, y)
    expected = limits_by_brute_force(X, y)
    assert_array_equal(np.where(np.isfinite(fit.coef), 0, fit.coef).ravel(), expected)
    assert bool(fit.separation) == any(expected) == (not model.converged_)
    assert [each.category for each in caught] == [SeparationWarning] * 2 * any(expected)
    if len(expected) <= 4:
        lower, upper = fit.confint().reshape(-1, 2).T
        assert_array_equal((lower <= 0) & (upper >= 0), fit.summary()["p"] > 0.05)


def test_quasi_complete_separation():
    with pytest.warns(SeparationWarning, match=r"Quasi-complete.* x \(\+∞\)"):
        fit = logit("y ~ x", QUASI)
    assert fit.separation == {"x": np.inf}
    assert_allclose([fit.coef, fit.se], [[np.log(3 / 5), np.inf], [np.sqrt(1 / 3 + 1 / 5), np.inf]])
    assert_allclose(fit.predict({"x": [0, 1]}), [3 / 8, 1])
    assert fit.predict_interval({"x": [1]})["lower"] == 0

    def deviance(slope):
        signs = 2 * QUASI["y"] - 1
        return minimize_scalar(lambda a: -2 * log_expit(signs * (a + slope * QUASI["x"])).sum()).fun

    lower, upper = fit.confint()[1]
    assert upper == np.inf
    assert_allclose(fit.deviance, deviance(60))
    assert_allclose(deviance(lower) - fit.deviance, chi2.ppf(0.95, 1))
    assert_allclose(fit.lr_tests()["chi2"], deviance(0) - fit.deviance)


def test_complete_separation_and_an_undetermined_sign():
    with pytest.warns(SeparationWarning, match=r"Complete.*\(Intercept\) \(either sign\)"):
        fit = logit("y ~ x", {"x": [-2, -1, 1, 2], "y": [1, 1, 0, 0]})
    assert fit.separation.complete
    assert_array_equal(fit.coef, [np.nan, -np.inf])
    assert fit.deviance == pytest.approx(0)
    assert fit.confint()[0].tolist() == [-np.inf, np.inf]
    assert "±∞" in str(fit)


@pytest.mark.parametrize(("gap", "separated"), [(1e-6, True), (0, True), (-1e-6, False)])
def test_a_hair_decides(gap, separated):
    with warnings.catch_warnings(action="ignore", category=SeparationWarning):
        fit = logit("y ~ x", {"x": [1, 2, 3, 3 + gap, 4, 5], "y": [0, 0, 0, 1, 1, 1]})
    assert bool(fit.separation) == separated
    assert fit.separation.complete == (gap > 0)


def many_rows():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(40_000, 30)), np.zeros(40_000)]
    y = 1 * (rng.random(len(X)) < expit(4 * X[:, 0]))
    X[np.flatnonzero(y == 0)[:2], -1] = 1
    return X, y


def test_a_sound_fit_needs_no_linear_programme(monkeypatch):
    monkeypatch.delattr(cone, "_solve")
    X, y = many_rows()
    assert LogisticRegression(C=np.inf).fit(X[:, :-1], y).converged_


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array])
def test_the_estimator_finds_two_separated_rows_among_many(form):
    X, y = many_rows()
    with pytest.warns(ConvergenceWarning, match=r"infinite for x30 \(-∞\)\..*firth=True"):
        model = LogisticRegression(C=np.inf).fit(form(X), y)
    assert not model.converged_
    assert np.isfinite(model.coef_).all()
    summary, rest = model.summary(form(X), y), X[:, -1] == 0
    other = sm.Logit(y[rest], sm.add_constant(X[rest, :-1])).fit(disp=0)
    assert_allclose(
        [summary["coef"], summary["se"]],
        np.c_[[other.params, other.bse], [-np.inf, np.inf]],
        atol=1e-7,
    )


def test_wide_sparse_data():
    X = sparse.random_array(
        (200, 3000), density=0.02, random_state=np.random.default_rng(0), format="csr"
    )
    y = np.arange(200) % 2
    with pytest.warns(DataWarning, match="more columns"), pytest.warns(SeparationWarning):
        assert LogisticRegression(C=np.inf).fit(X, y).score(X, y) == 1


def test_a_one_sided_level_among_thousands():
    levels, y = np.arange(8400) // 4, np.arange(8400) % 2
    X = sparse.csr_array((np.ones(8400), (np.arange(8400), levels)))
    model = LogisticRegression(C=np.inf, fit_intercept=False)
    assert model.fit(X, y).converged_
    with pytest.warns(SeparationWarning, match=r"led by x7 \(\+∞\)\."):
        model.fit(X, y | (levels == 7))
