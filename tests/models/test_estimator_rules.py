"""The rules that every estimator keeps."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from optimality import without_rounding
from problems import blobs
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from riskbound import (
    SVC,
    DeltaRuleClassifier,
    LeastSquaresClassifier,
    LinearDiscriminantAnalysis,
    LinearRegression,
    LinearSVC,
    LogisticRegression,
    QuadraticDiscriminantAnalysis,
)

GAUSSIANS = [LinearDiscriminantAnalysis(), QuadraticDiscriminantAnalysis()]
MODELS = [
    LogisticRegression(),
    SVC(),
    SVC(kernel="linear"),
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC("l1"),
    *GAUSSIANS,
    LeastSquaresClassifier(),
    DeltaRuleClassifier(),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
with_probabilities = pytest.mark.parametrize(
    "model", [LogisticRegression(), SVC(probability=True), *GAUSSIANS], ids=repr
)
# The tiny classes of these tests can leave a Gaussian model a singular covariance.
pytestmark = pytest.mark.filterwarnings("ignore:The covariance of class")


def each_model_with(argument):
    models = [model for model in MODELS if argument in model.get_params()]
    return pytest.mark.parametrize("model", models, ids=repr)


def scores(model, X, y, at=None, **fit_arguments):
    return clone(model).fit(X, y, **fit_arguments).decision_function(X if at is None else at)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@parametrize_with_checks(
    [*MODELS, SVC(kernel="precomputed"), LogisticRegression(l1_ratio=0.5), LinearRegression()]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def _wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def _unsorted_with_repeats(X):
    X = sparse.csr_array(X[:, ::-1])
    halves = (np.repeat(X.data / 2, 2), np.repeat(X.shape[1] - 1 - X.indices, 2), 2 * X.indptr)
    return sparse.csr_array(halves, shape=X.shape)


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "float32": np.float32,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": _read_only,
    "lists": np.ndarray.tolist,
    "csr": sparse.csr_matrix,
    "csr float32": lambda X: sparse.csr_array(np.float32(X)),
    "csc": sparse.csc_array,
    "64-bit indices": _wide_indices,
    "unsorted": _unsorted_with_repeats,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
}


@each_model
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("density", [0.2, 1.0])
def test_any_form_of_input_gives_the_same_model_and_is_unchanged(model, form, density):
    X, y = blobs(90, 20, 3, density=density)
    X = X.astype(np.float32).astype(np.float64)
    given_X = FORMS[form](X)
    before = pickle.loads(pickle.dumps(given_X))
    with without_rounding():
        exact = scores(model, given_X, y)
    assert_allclose(exact, scores(model, X, y), atol=1e-7)
    if form == "float32":
        assert_allclose(scores(model, given_X, y), exact, atol=1e-5)
    if sparse.issparse(given_X):
        assert_array_equal(given_X.indices, before.indices)
        assert_array_equal(given_X.data, before.data)
    else:
        assert_array_equal(np.asarray(given_X), np.asarray(before))


@each_model
@given(seed=st.integers(0, 10**6), n_classes=st.integers(2, 4), balanced=st.booleans())
def test_an_integer_weight_repeats_the_row(model, seed, n_classes, balanced):
    if balanced and "class_weight" in model.get_params():
        model = clone(model).set_params(class_weight="balanced")
    X, y = blobs(40, 3, n_classes, seed=seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(y))
    repeated = scores(model, X.repeat(weights, axis=0), y.repeat(weights), at=X)
    assert_allclose(scores(model, X, y, sample_weight=weights), repeated, atol=1e-7)


@each_model_with("class_weight")
def test_a_class_weight_weighs_each_of_its_rows(model):
    X, y = blobs(80, 3, 3)
    weighted = clone(model).set_params(class_weight={0: 3.0, 2: 0.5})
    by_row = np.array([3.0, 1.0, 0.5])[y]
    if isinstance(model, SVC):  # "scale" counts rows by their sample weights alone.
        model, weighted = clone(model).set_params(gamma=0.3), weighted.set_params(gamma=0.3)
    assert_allclose(scores(weighted, X, y), scores(model, X, y, sample_weight=by_row), atol=1e-7)


@pytest.mark.parametrize("model", [*MODELS, SVC(probability=True)], ids=repr)
def test_a_class_of_weight_zero_is_as_if_deleted(model):
    X, y = np.array([[0.0], [1], [10], [11], [20], [21]]), np.array(list("aabbcc"))
    by_row = clone(model).fit(X, y, sample_weight=y != "a")
    assert "".join(by_row.predict(X)) == "bbbbcc"
    assert list(by_row.classes_) == ["a", "b", "c"]
    if "class_weight" in model.get_params():
        by_class = clone(model).set_params(class_weight={"a": 0}).fit(X, y)
        assert "".join(by_class.predict(X)) == "bbbbcc"


@each_model
@pytest.mark.parametrize("coding", [[False, True], ["no", "yes"], [-1, 1], [0.0, 1.0]])
def test_the_coding_of_the_outcome_does_not_matter(model, coding):
    X, y = blobs(50, 3)
    assert_array_equal(scores(model, X, np.array(coding)[y]), scores(model, X, y))


@with_probabilities
@given(seed=st.integers(0, 10**6), n_classes=st.integers(2, 5))
def test_labels_scores_and_probabilities_agree(model, seed, n_classes):
    X, y = blobs(60, 2, n_classes, seed=seed)
    fitted, new = clone(model).fit(X, y), 3 * blobs(200, 2, seed=seed + 1)[0]
    labels, decisions = fitted.predict(new), fitted.decision_function(new)
    probabilities = fitted.predict_proba(new)
    assert_array_equal(labels, probabilities.argmax(axis=1))
    assert_array_equal(labels, decisions > 0 if n_classes == 2 else decisions.argmax(axis=1))
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(np.exp(fitted.predict_log_proba(new)), probabilities)


@pytest.mark.parametrize(
    ("model", "shape", "density"),
    [
        (LogisticRegression(), (30_000, 40, 2), 1.0),
        (LogisticRegression(), (4000, 100, 5), 1.0),
        (LogisticRegression(), (4000, 2000, 2), 0.05),
        (LogisticRegression(l1_ratio=1, C=0.05), (4000, 2000, 2), 0.05),
        (SVC(), (4000, 10, 2), 1.0),
        (SVC(cache_size=1), (1500, 120, 3), 1.0),
        (SVC(probability=True), (1500, 60, 4), 0.1),
        (SVC(kernel="linear"), (1500, 20, 2), 1.0),
        (LinearSVC(loss="hinge"), (30_000, 40, 3), 1.0),
        (LinearSVC(), (4000, 3000, 2), 0.02),
        (LinearDiscriminantAnalysis(), (30_000, 40, 3), 1.0),
        (QuadraticDiscriminantAnalysis(), (10_000, 40, 3), 1.0),
        (LeastSquaresClassifier(), (30_000, 40, 3), 0.3),
        (DeltaRuleClassifier(), (30_000, 40, 3), 1.0),
    ],
    ids=repr,
)
def test_the_number_of_threads_changes_no_bit(model, shape, density):
    X, y = blobs(*shape, density=density, spread=3)
    X = sparse.csr_array(X) if density < 1 else X
    alone, *others = (scores(clone(model).set_params(n_jobs=n), X, y) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other, alone)


@each_model
def test_works_inside_scikit_learns_tools(model):
    X, y = blobs(150, 4, 3, spread=6)
    pipeline = make_pipeline(StandardScaler(), model)
    argument = next(name for name in ("C", "shrinkage", "alpha", "tol") if hasattr(model, name))
    grid = {f"{pipeline.steps[-1][0]}__{argument}": [0.1, 1]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, y)
    calibrated = CalibratedClassifierCV(model, cv=3).fit(X, y)
    assert min(search.best_score_, calibrated.score(X, y)) > 0.9
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@each_model_with("max_iter")
def test_stopping_short_is_reported_with_a_remedy(model):
    X, y = blobs(300, 5)
    with pytest.warns(ConvergenceWarning, match="stopped short.*Raise max_iter"):
        fitted = clone(model).set_params(max_iter=1).fit(X, y)
    assert not fitted.converged_
    assert fitted.optimality_ > fitted.tol


@each_model
def test_verbose_draws_a_bar_on_standard_error(model, capsys):
    clone(model).set_params(verbose=True).fit(*blobs(60, 3, 3))
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert not printed.out


def _with(X, value):
    X = X.copy()
    X[3, 1] = value
    return X


@each_model
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (_with(X, np.nan), y), "NaN"),
        (lambda X, y: (sparse.csr_array(_with(X, np.nan)), y), "NaN"),
        (lambda X, y: (_with(X, -np.inf), y), "infinity"),
        (lambda X, y: (_with(X, 1e200), y), "too large|overflows"),
        (lambda X, y: (X, np.where(y, np.nan, 0)), "NaN"),
        (lambda X, y: (pd.DataFrame({"a": ["red"] * len(y)}), y), "text.*TableEncoder"),
        (lambda X, y: (X, 0 * y), "only one class"),
        (lambda X, y: (X[:0], y[:0]), "0 sample"),
        (lambda X, y: (X, y[1:]), "inconsistent numbers"),
        (lambda X, y: (X, y + 0.5), "continuous"),
        (lambda X, y: (X, np.array([None, "a"])[y]), "mixes kinds"),
        (lambda X, y: (X, y, y - 0.5), "Negative.*sample_weight"),
        (lambda X, y: (X, y, 0 * y), "zero"),
        (lambda X, y: (_with(X, np.nan), y, np.arange(len(y)) != 0), "NaN"),
    ],
)
def test_bad_data_is_refused_by_name(model, spoil, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(*spoil(*blobs(20, 3)))


@each_model
@pytest.mark.parametrize(
    "wrong",
    [{"C": 0}, {"C": np.nan}, {"tol": -1}, {"n_jobs": 0}, {"class_weight": {0: -1}}],
    ids=repr,
)
def test_a_wrong_argument_is_refused_by_name(model, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        clone(model).set_params(**wrong).fit(*blobs(20, 3))
