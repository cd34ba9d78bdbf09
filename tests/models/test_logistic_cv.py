"""`LogisticRegressionCV`, against scikit-learn's at a tight tolerance and against single fits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from optimality import shortfall
from problems import blobs
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks
from versions import has, peer_from, peer_strength

from riskbound import InputError, LogisticRegression, LogisticRegressionCV, SeparationWarning

FITTED = ["coef_", "intercept_", "C_", "Cs_", "l1_ratio_", "l1_ratios_", "scores_", "coefs_paths_"]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@parametrize_with_checks([LogisticRegressionCV(Cs=3, cv=3)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = list(ours.values()), list(theirs.values())
    assert np.shape(ours) == np.shape(theirs)
    assert_allclose(np.array(ours, float), np.array(theirs, float), atol=2e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_log_loss", "use_legacy_attributes": False, "l1_ratios": [0.0]},
        {"scoring": "neg_log_loss", "refit": False, "fit_intercept": False},
        {"scoring": "balanced_accuracy", "class_weight": "balanced"},
        {"scoring": "neg_log_loss", "l1_ratios": [0.8, 0.2], "solver": "saga", "max_iter": 10**4},
    ],
    ids=repr,
)
@peer_from("1.8")
def test_every_attribute_is_scikit_learns(n_classes, options):
    X, y = blobs(90, 4, n_classes, spread=1)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"Cs": [1, 0.2, 5], "cv": 3, "solver": "newton-cg", "tol": 1e-10} | options
    if has("scikit-learn", "1.10"):  # Its defaults for these two are not ours.
        options = {"use_legacy_attributes": True, "l1_ratios": [0.0]} | options
    ours = LogisticRegressionCV(**options).fit(X, y, weights)
    theirs = linear_model.LogisticRegressionCV(**options, random_state=0).fit(X, y, weights)
    for name in FITTED:
        assert_same(getattr(ours, name), getattr(theirs, name))
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_same(ours.score(X, y), theirs.score(X, y))


@settings(max_examples=8)
@given(
    shape=st.sampled_from([(60, 3, 2), (1500, 30, 2), (900, 14, 4), (24, 70, 3)]),
    spread=st.sampled_from([1, 6]),
    form=st.sampled_from([np.asarray, np.float32, sparse.csr_array]),
    seed=st.integers(0, 10**6),
)
def test_each_fit_of_each_fold_is_at_its_optimum(shape, spread, form, seed):
    X, y = blobs(*shape, seed=seed, spread=spread)
    X, fit = form(X), LogisticRegression()
    model = LogisticRegressionCV(Cs=5, cv=3, use_legacy_attributes=False).fit(X, y)
    train = list(StratifiedKFold(3).split(X, y))[seed % 3][0]
    for fit.C, coef in zip(model.Cs_, model.coefs_paths_[seed % 3, 0], strict=True):
        fit.classes_, fit.coef_, fit.intercept_ = model.classes_, coef[:, :-1], coef[:, -1]
        assert shortfall(fit, X[train], y[train]) <= 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fold_never_predicts_a_class_that_it_lacks(n_classes):
    X, y = blobs(30 * n_classes, 3, n_classes, spread=8)
    order = np.argsort(y)
    model = LogisticRegressionCV(Cs=2, cv=KFold(n_classes), use_legacy_attributes=False)
    assert model.fit(X[order], y[order]).scores_.max() < 0.35
    assert model.converged_


def test_an_infinite_c_is_no_penalty():
    X, y = blobs(200, 3, spread=1)
    model = LogisticRegressionCV(Cs=[np.inf]).fit(X, y)
    assert_allclose(
        model.coef_,
        linear_model.LogisticRegression(**peer_strength(1e12), tol=1e-10).fit(X, y).coef_,
        1e-5,
    )
    with pytest.warns(SeparationWarning):
        assert not model.fit(np.c_[X, y], y).converged_


def test_stopping_short_is_reported():
    with pytest.warns(ConvergenceWarning, match="stopped short.*Raise max_iter"):
        assert not LogisticRegressionCV(max_iter=1).fit(*blobs(300, 5)).converged_


def test_the_number_of_threads_changes_no_bit():
    X, y = blobs(4000, 40, 3)
    one, two = (LogisticRegressionCV(Cs=4, n_jobs=n).fit(X, y).coefs_paths_[0] for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize(
    "wrong", [{"Cs": [1, 0]}, {"Cs": []}, {"l1_ratios": [2]}, {"cv": [([], [0])]}], ids=repr
)
def test_a_wrong_argument_is_refused_by_name(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        LogisticRegressionCV(**wrong).fit(*blobs(30, 3))


def test_one_number_may_be_the_weight_of_every_row():
    X, y = blobs(60, 3)
    one, each = (LogisticRegressionCV(Cs=2).fit(X, y, given) for given in (2.0, np.full(60, 2.0)))
    assert_allclose(one.scores_[1], each.scores_[1])
