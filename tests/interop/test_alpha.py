"""`alpha` is 1 / `C` wherever either is read, whichever of them scikit-learn has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs
from sklearn import linear_model
from sklearn.base import clone
from versions import has, peer_from

import riskbound as rb
from riskbound import InputError, LogisticRegression, LogisticRegressionCV, to_sklearn
from riskbound.certification.describe import in_words
from riskbound.certification.search.plan import Plan

X, y = blobs(90, 4, 2, spread=1)
CHOICE = "coef_ intercept_ alpha_ alphas_ C_ Cs_ l1_ratio_ l1_ratios_ scores_ coefs_paths_"
TIGHT = {"cv": 3, "scoring": "neg_log_loss", "solver": "newton-cg", "tol": 1e-10}


@pytest.mark.parametrize(("alpha", "C"), [(4.0, 0.25), (0, np.inf)])
def test_alpha_is_one_over_c_and_the_copy_fits_the_same_again(alpha, C):
    model, expected = LogisticRegression(alpha=alpha), LogisticRegression(C=C).fit(X, y)
    assert_array_equal(model.fit(X, y).coef_, expected.coef_)
    assert str(model.summary(X, y)) == str(expected.summary(X, y))
    assert in_words(model) == in_words(expected)
    name, value = ("alpha", alpha) if has("scikit-learn", "1.10") else ("C", C)
    for theirs in to_sklearn(model), to_sklearn(expected):
        assert getattr(theirs, name) == value
        if alpha:
            assert_allclose(clone(theirs).set_params(tol=1e-9).fit(X, y).coef_, model.coef_, 1e-4)


def test_a_path_and_a_search_move_along_alpha():
    (found,) = LogisticRegression(alpha=9.0).path(X, y, [2.0])
    assert_allclose(found.coef_, LogisticRegression(C=2.0).fit(X, y).coef_)
    plan = Plan(LogisticRegression(), {"alpha": [0.1, 1.0, 10.0]})
    assert list(plan.rays(1))[:2] == [[0], [2]]


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(alpha=1.0, C=2.0),
        LogisticRegression(alpha=1.0, firth=True),
        LogisticRegression(alpha=1.0, prior=rb.LaplacePrior(1.0)),
        LogisticRegressionCV(alphas=3, Cs=[1.0]),
        LogisticRegressionCV(alphas=[1.0, -1.0]),
    ],
    ids=repr,
)
def test_an_alpha_that_cannot_be_used_is_refused(model):
    with pytest.raises(InputError, match="alpha"):
        model.fit(X, y)


def test_alphas_are_one_over_cs_and_outlive_a_file(tmp_path):
    rb.save(LogisticRegressionCV(alphas=[8.0, 0.5]).fit(X, y), tmp_path / "model.rbm")
    model, expected = rb.load(tmp_path / "model.rbm"), LogisticRegressionCV(Cs=[0.125, 2]).fit(X, y)
    for name in "coef_", "alpha_", "alphas_", "C_", "Cs_":
        assert_array_equal(getattr(model, name), getattr(expected, name))
    name, grid = ("alphas", [8, 0.5]) if has("scikit-learn", "1.10") else ("Cs", [0.125, 2])
    for each in model, expected:
        assert_array_equal(getattr(to_sklearn(each), name), grid)


@peer_from("1.10")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"alphas": 3},
        {"alphas": [30, 3, 0], "refit": False},
        {"Cs": [0.03, 0.3, 5], "refit": False},
        {"alphas": [5, 0.5], "l1_ratios": [0.8, 0.2], "solver": "saga", "max_iter": 10**4},
    ],
    ids=repr,
)
def test_a_copy_and_a_patched_fit_have_the_newest_attributes(options, classes, patched):
    X, y = blobs(90, 4, classes, spread=1)
    theirs = linear_model.LogisticRegressionCV(**TIGHT | options, random_state=0)
    fits = clone(theirs).fit(X, y), to_sklearn(LogisticRegressionCV(**TIGHT | options).fit(X, y))
    rb.unpatch_sklearn()
    theirs.fit(X, y)
    for found in fits:
        assert found.converged_
        assert vars(found).keys() >= vars(theirs).keys()
        assert found.n_iter_.shape == theirs.n_iter_.shape
        for name in CHOICE.split():
            assert_allclose(getattr(found, name), getattr(theirs, name), atol=2e-5, strict=True)


@peer_from("1.10")
@pytest.mark.parametrize("given", [{"alpha": 4.0}, {"C": 0.25}], ids=repr)
def test_the_patch_reads_either_and_refuses_both(given, patched):
    model = linear_model.LogisticRegression(**given).fit(X, y)
    assert_array_equal(model.coef_, LogisticRegression(C=0.25).fit(X, y).coef_)
    with pytest.raises(ValueError, match="not both"):
        model.set_params(alpha=4.0, C=1.0).fit(X, y)


@peer_from("1.10")
def test_the_patch_keeps_scores_that_are_weighted_by_class(patched):
    model = linear_model.LogisticRegressionCV(alphas=2, class_weight={0: 5}, **TIGHT)
    found = clone(model).fit(X, y).scores_
    rb.unpatch_sklearn()
    assert_allclose(found, model.fit(X, y).scores_)
    ours = LogisticRegressionCV(alphas=2, class_weight={0: 5}, **TIGHT).fit(X, y)
    assert not np.allclose(found, to_sklearn(ours).scores_, atol=0.01)
