import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import inspection, metrics, svm
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from riskbound import TableEncoder
from riskbound.certification.evidence.evidence import Evidence
from riskbound.formats.codec import decode, encode


def problem(classes=2, rows=600, columns=6):
    return make_classification(
        rows, columns, n_informative=3, n_redundant=0, n_classes=classes,
        n_clusters_per_class=1, flip_y=0.1, shuffle=False, random_state=0,
    )  # fmt: skip


def evidence_of(model, X, y, importance=False):
    return Evidence.of(model, X, y, range(y.max() + 1), held_out=True, importance=importance)


class Given:
    """A classifier whose input is its score."""

    classes_ = np.array([0, 1])

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)

    def decision_function(self, X):
        return X[:, 0]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier(max_depth=3)])
def test_agrees_with_scikit_learn(model, classes):
    X, y = problem(classes)
    found, chances = evidence_of(model.fit(X, y), X, y), model.predict_proba(X)
    assert_array_equal(found.confusion.toarray(), metrics.confusion_matrix(y, model.predict(X)))
    assert (found.rows, found.errors) == (len(y), np.sum(model.predict(X) != y))
    for k in range(classes):
        curve, pair = found.curves[k], (y == k, chances[:, k])
        assert curve["auc"] == pytest.approx(metrics.roc_auc_score(*pair))
        assert curve["average_precision"] == pytest.approx(metrics.average_precision_score(*pair))
        assert np.trapezoid(*curve["roc"][::-1]) == pytest.approx(curve["auc"], abs=0.003)
    key, stated, events = (1, chances[:, 1], y == 1)
    if classes > 2:
        key, stated, events = None, chances.max(axis=1), chances.argmax(axis=1) == y
    bins = found.calibration[key]
    assert (bins["rows"].sum(), bins["hits"].sum()) == (len(y), events.sum())
    assert bins["rows"] @ bins["predicted"] == pytest.approx(stated.sum())
    assert bins["brier"] == pytest.approx(metrics.brier_score_loss(events, stated))


@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=1, max_size=40))
def test_ties_and_tiny_samples(pairs):
    scores, y = np.array(pairs).T
    found = Evidence.of(Given(), scores[:, None] * 1.0, y, [0, 1], held_out=True, importance=True)
    assert found.margins["wrong"].sum() == found.errors
    assert found.margins["right"].sum() == len(y) - found.errors
    assert 0 in found.margins["edges"]
    if len(set(y)) == 1:
        assert not found.curves
    else:
        assert found.curves[1]["auc"] == pytest.approx(metrics.roc_auc_score(y, scores))


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_the_margin_among_many_classes_is_the_narrowest_duel(shape):
    X, y = problem(3)
    model = svm.SVC(decision_function_shape=shape).fit(X, y)
    found = evidence_of(model, X, y)
    assert model.decision_function_shape == shape
    ab, ac, bc = model.set_params(decision_function_shape="ovo").decision_function(X).T
    narrowest = np.choose(y, np.minimum([ab, -ab, -ac], [ac, bc, -bc]))
    below = found.margins["edges"][:-1] < 0
    assert (found.margins["right"] + found.margins["wrong"])[below].sum() == np.sum(narrowest < 0)
    assert min(curve["auc"] for curve in found.curves.values()) > 0.8


def test_classes_that_the_model_never_saw():
    X, y = problem(4)
    names = np.array(["d", "c", "b", "a"])
    model = RidgeClassifier().fit(X[y != 1], names[y[y != 1]])
    found = Evidence.of(model, X, y, names, held_out=True, importance=False)
    expected = metrics.confusion_matrix(names[y], model.predict(X), labels=names)
    assert_array_equal(found.confusion.toarray(), expected)
    assert (sorted(found.curves), found.calibration) == ([0, 2, 3], {})
    assert found.margins["right"].sum() + found.margins["wrong"].sum() == np.sum(y != 1)


def test_a_classifier_with_only_labels_to_offer():
    class Broken(Given):
        def decision_function(self, X):
            raise RuntimeError

    X, y = problem()
    found = evidence_of(Broken(), X, y, importance=True)
    assert (found.curves, found.margins, found.importance["measure"]) == ({}, None, "error")
    assert not found.importance["mean"][1:].any()


@pytest.mark.parametrize(
    "container", [np.array, np.ndarray.tolist, sparse.csc_matrix, pd.DataFrame, pl.DataFrame]
)
@pytest.mark.parametrize(("classes", "scoring"), [(2, "roc_auc"), (3, "accuracy")])
def test_importance_agrees_with_scikit_learn(container, classes, scoring):
    X, y = problem(classes)
    model = LogisticRegression().fit(X, y)
    found = evidence_of(model, container(X), y, importance=True).importance
    peer = inspection.permutation_importance(model, X, y, scoring=scoring, random_state=0)
    assert_allclose(found["mean"], peer.importances_mean, atol=0.03)


def test_importance_is_by_input_column():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    table = {"noise": rng.normal(size=200), "same": 1, "word": np.array(["a", "b"])[y]}
    table = pd.DataFrame(table, index=rng.permutation(200))
    with pytest.warns(UserWarning, match="constant|gives the target away"):
        model = make_pipeline(TableEncoder(), LogisticRegression()).fit(table, y)
    found = evidence_of(model, table, y, importance=True).importance
    assert found["names"] == ["noise", "word"]
    assert_allclose(found["mean"], [0, 0.5], atol=0.05)


def test_importance_of_wide_data_tries_the_likeliest_columns():
    X = sparse.random_array(
        (100, 5000), density=0.002, random_state=np.random.default_rng(0)
    ).tolil()
    y = np.arange(100) % 2
    X[:, [4321]] = y[:, None]
    found = evidence_of(MultinomialNB().fit(X, y), X.tocsr(), y, importance=True).importance
    assert (len(found["names"]), found["columns"]) == (500, 5000)
    assert found["names"][found["mean"].argmax()] == "column_4322"


def test_documents_and_kernels_have_no_columns():
    texts, y = ["good film", "bad film"] * 10, np.arange(20) % 2
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(texts, y)
    assert evidence_of(model, texts, y, importance=True).importance is None
    kernel = np.eye(20)
    model = svm.SVC(kernel="precomputed").fit(kernel, y)
    assert evidence_of(model, kernel, y, importance=True).importance is None


def test_it_is_saved_whole_and_does_not_grow_with_the_rows():
    X, y = problem(rows=20_000, columns=3)
    found, block = evidence_of(LogisticRegression().fit(X, y), X, y, True), bytearray()
    again = decode(encode(found, block, ""), memoryview(block))
    assert len(block) < 10_000
    np.testing.assert_equal(vars(again) | {"confusion": 0}, vars(found) | {"confusion": 0})
    assert_array_equal(again.confusion.toarray(), found.confusion.toarray())
