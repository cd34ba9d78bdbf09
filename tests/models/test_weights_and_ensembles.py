"""Weights reach the labels, and a class that has none keeps its place."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.metrics import recall_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.class_weight import compute_sample_weight

import riskbound as rb

MODELS = [
    rb.LogisticRegression(),
    rb.SVC(),
    rb.SVC(probability=True),
    rb.SVC(kernel="linear"),
    rb.LinearSVC(),
    rb.LinearSVC(loss="hinge"),
    rb.LinearDiscriminantAnalysis(),
    rb.QuadraticDiscriminantAnalysis(reg_param=0.1),
    rb.LeastSquaresClassifier(),
    rb.DeltaRuleClassifier(),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
LABELS = np.array(list("abcd"))


def overlapping(n_classes, rows=120):
    rng = np.random.default_rng(0)
    codes = np.arange(rows) % n_classes
    return rng.normal(size=(rows, 3)) + np.eye(4, 3)[codes], LABELS[codes]


@pytest.mark.parametrize("shares", [[0.95], [0.8, 0.15]])
@pytest.mark.parametrize("given", ["by class", "by row", "by row, summing to 1"])
def test_weights_reach_the_labels_of_a_calibrated_svm(shares, given):
    shape = {"n_informative": 5, "n_classes": len(shares) + 1, "weights": shares, "class_sep": 0.6}
    X, y = make_classification(4000, 20, **shape, flip_y=0.02, random_state=1)
    (X, new), (y, truth) = np.split(X, [1500]), np.split(y, [1500])
    model, weights = rb.SVC(probability=True), compute_sample_weight("balanced", y)
    if given == "by class":
        model.set_params(class_weight="balanced").fit(X, y)
    else:
        total = weights.sum() if given.endswith("1") else 1
        model.set_params(C=total).fit(X, y, weights / total)
    peer = svm.SVC(class_weight="balanced").fit(X, y)
    ours, theirs = (recall_score(truth, m.predict(new), average=None) for m in (model, peer))
    assert ours[-1] > theirs[-1] - 0.05
    assert ours.mean() > theirs.mean() - 0.03
    assert_array_equal(model.predict(new), model.predict_proba(new).argmax(axis=1))


@each_model
@pytest.mark.parametrize(
    ("n_classes", "kept"), [(4, "acd"), (4, "bd"), (3, "ab"), (3, "b"), (2, "a"), (2, "b")]
)
def test_a_class_of_no_weight_keeps_its_place_and_never_wins(model, n_classes, kept, tmp_path):
    X, y = overlapping(n_classes)
    rows, new = np.isin(y, list(kept)), np.r_[X, 30 * X]
    model = clone(model).fit(X, y, sample_weight=rows)
    assert model.classes_.tolist() == LABELS[:n_classes].tolist()
    scores = model.decision_function(new)
    assert scores.shape == ((240,) if n_classes == 2 else (240, n_classes))
    assert np.isfinite(scores).all()
    without = clone(model).fit(X[rows], y[rows]) if len(kept) > 1 else None
    assert_array_equal(model.predict(new), without.predict(new) if without else kept)
    if hasattr(model, "predict_proba"):
        expected = np.zeros((120, n_classes))
        expected[:, np.isin(model.classes_, list(kept))] = (
            without.predict_proba(X) if without else 1
        )
        is_coupled = isinstance(model, rb.SVC) and len(kept) > 2  # Duels may contradict each other.
        assert_allclose(model.predict_proba(X), expected, atol=5e-3 if is_coupled else 1e-6)
    rb.save(model, tmp_path / "model")
    rb.export(rb.load(tmp_path / "model"), tmp_path / "export", "onnx", verify=X)


@pytest.mark.parametrize("kept", ["b", "bc"])
@pytest.mark.parametrize("kernel", ["rbf", "precomputed", rbf_kernel])
def test_other_forms_of_kernel(kernel, kept):
    X, y = overlapping(3)
    weights = np.isin(y, list(kept))
    expected = rb.SVC(gamma=1 / 3).fit(X, y, weights).decision_function(X)
    X = rbf_kernel(X) if kernel == "precomputed" else sparse.csr_matrix(X)
    found = rb.SVC(kernel=kernel, gamma=1 / 3).fit(X, y, weights).decision_function(X)
    assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("kind", [rb.LinearDiscriminantAnalysis, rb.QuadraticDiscriminantAnalysis])
def test_priors_may_name_a_class_of_no_weight(kind):
    X, y = overlapping(3)
    model = kind(priors=[0.5, 0.1, 0.4]).fit(X, y, y != "a")
    assert_allclose(model.priors_, [0, 0.2, 0.8], atol=1e-15)


def test_a_summary_leaves_out_a_class_of_no_weight():
    X, y = overlapping(3)
    model, rows = rb.LogisticRegression(C=np.inf), y != "a"
    found = model.fit(X, y, rows).summary(X, y, rows).to_json()
    assert found == model.fit(X[rows], y[rows]).summary(X, y, rows).to_json()


@pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")
@each_model
@pytest.mark.parametrize("n_classes", [2, 3])
def test_bagging_with_a_rare_class(model, n_classes):
    X, y = overlapping(n_classes - 1)
    y[:2] = "z"
    bag = BaggingClassifier(model, n_estimators=12, random_state=0).fit(X, y)
    assert any(not (drawn < 2).any() for drawn in bag.estimators_samples_)
    scores = bag.decision_function(X)
    assert scores.shape == ((120,) if n_classes == 2 else (120, 3))
    assert np.isfinite(scores).all()
    assert bag.score(X, y) > 0.6
    assert_allclose(bag.predict_proba(X).sum(axis=1), 1)


@pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning:sklearn")
@each_model
def test_boosting_and_one_against_the_rest(model):
    X, y = overlapping(3)
    boosted = AdaBoostClassifier(model, n_estimators=3).fit(X, y, (y != "a") * 1.0)
    assert "a" not in boosted.predict(X)
    assert OneVsRestClassifier(model).fit(X, y).score(X, y) > 0.5
