"""The searches give what scikit-learn's, which share nothing, give around the same estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import model_selection, svm
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import riskbound as rb
from riskbound.kernels.distances import Distances
from riskbound.models.tuning import sharing

GRID = {"C": [100, 0.1, 1, 1e4], "gamma": [0.003, 0.03, "scale"]}
STEP_GRID = {f"last__{name}": values for name, values in GRID.items()}


def table(n_rows=150, n_columns=4, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=n_rows)
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def scaled(model, *more):
    return Pipeline([("scale", StandardScaler()), *more, ("last", model)])


def compare(model, grid, X, y, settings=None, atol=1e-6, kind="GridSearchCV", **params):
    settings = {"cv": 3, "return_train_score": True} | (settings or {})
    ours, theirs = (
        getattr(home, kind)(model, grid, **settings).fit(X.copy(), y, **params)
        for home in (rb, model_selection)
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert {name for name in vars(theirs) if name[0] != "_"} <= set(vars(ours))
    for name, expected in theirs.cv_results_.items():
        if name.startswith(("split", "mean_t")):
            assert_allclose(ours.cv_results_[name], expected, atol=atol, err_msg=name)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    if atol <= 1e-6 and ours.refit:
        assert ours.best_score_ == pytest.approx(theirs.best_score_)
    return ours, theirs


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@parametrize_with_checks([rb.GridSearchCV(rb.SVC(), {"C": [0.1, 1]}, cv=2, error_score="raise")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_columns", [4, 110])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_the_results_and_the_winner_are_scikit_learns(n_classes, n_columns, in_pipeline):
    X, y = table(150, n_columns, n_classes)
    model, grid = (scaled(rb.SVC()), STEP_GRID) if in_pipeline else (rb.SVC(), GRID)
    ours, theirs = compare(model, grid, X, y)
    assert ours.best_params_ == theirs.best_params_
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_large_wide_folds_read_one_table_and_match_libsvm(form, monkeypatch):
    (X, y), made = table(1300, 110), []
    monkeypatch.setattr(sharing, "Distances", lambda X: made.append(1) or Distances(X))
    grid, settings = {"C": [0.3, 10, 100], "gamma": [0.001, 0.02]}, {"cv": 3, "scoring": "roc_auc"}
    ours, alone = (
        rb.GridSearchCV(rb.SVC(), grid, n_jobs=count, **settings).fit(form(X), y).cv_results_
        for count in (2, 1)
    )
    theirs = model_selection.GridSearchCV(svm.SVC(), grid, **settings).fit(X, y).cv_results_
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=3e-4)
    assert_array_equal(ours["mean_test_score"], alone["mean_test_score"])
    assert made == [1, 1]


@pytest.mark.parametrize("n_columns", [4, 110])
@pytest.mark.parametrize(
    ("model", "grid", "n_classes"),
    [
        (rb.SVR(), GRID | {"C": [0.1, 10, 30], "epsilon": [0.1, 0.5]}, 0),
        (rb.NuSVR(), {"C": [1, 10, 1000], "nu": [0.3, 0.7]}, 0),
        (rb.NuSVC(), {"nu": [0.4, 0.6], "gamma": [0.1, 0.3]}, 3),
        (rb.SVC(), [{"kernel": ["linear", "poly", "sigmoid"], "C": [0.1, 1]}, GRID], 3),
    ],
    ids=["SVR", "NuSVR", "NuSVC", "kernels"],
)
def test_other_machines_with_weights(model, grid, n_classes, n_columns):
    X, y = table(120, n_columns, n_classes)
    compare(model, grid, X, y, sample_weight=np.random.default_rng(1).integers(4, size=120))


def test_one_class_without_labels():
    grid, scoring = {"nu": [0.1, 0.5], "gamma": [0.01, 0.1]}, lambda m, X: m.score_samples(X).mean()
    compare(rb.OneClassSVM(), grid, table(90, 110)[0], None, {"scoring": scoring})


def test_several_metrics_and_probabilities():
    settings = {"scoring": ["accuracy", "neg_log_loss"], "refit": "neg_log_loss"}
    compare(rb.SVC(probability=True), GRID, *table(90, 110, 3), settings, atol=2e-3)


def test_a_scorer_of_the_users_sees_the_whole_pipeline_and_the_raw_rows():
    X, y = table()
    X = pd.DataFrame(3 * X + 1, columns=list("abcd"))

    def scorer(model, X, y):
        return {
            "mean": model[0].mean_[0] + X["a"].sum(),
            "C": model[-1].C,
            "fit": model.score(X, y),
        }

    model = scaled(rb.SVC()).set_params(scale__copy=False)
    ours, _ = compare(
        model, STEP_GRID, X, y, {"scoring": scorer, "refit": "fit", "return_train_score": False}
    )
    assert list(ours.feature_names_in_) == list("abcd")


def test_a_grid_over_the_preprocessing_and_the_last_step():
    X, y = table()
    grid = [
        {"pca__n_components": [1, 0.99], "scale": ["passthrough", StandardScaler()], **STEP_GRID},
        {"last": [rb.LogisticRegression(), rb.SVC(), rb.SVC(gamma=3.0)], "last__C": [1, 10]},
    ]
    compare(scaled(rb.SVC(), ("pca", PCA())), grid, X, y, last__sample_weight=1.0 + y)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_step_that_treats_its_training_rows_apart():
    X, y = table()
    model = make_pipeline(TargetEncoder(random_state=0), rb.SVC())
    compare(model, {"svc__C": [1, 10]}, X.round(1), y)


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.GroupKFold(3),
        model_selection.TimeSeriesSplit(3),
        model_selection.ShuffleSplit(3, train_size=0.4, test_size=0.2, random_state=0),
        [(np.arange(150) % 3 != k, np.arange(150) % 3 == k) for k in range(3)],
        [(np.r_[0:90, 0:30], np.r_[80:150]), (np.r_[50:150], np.r_[0:50])],
    ],
    ids=["groups", "time", "shuffled", "masks", "repeated rows"],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_any_splitter(cv):
    compare(rb.SVC(), GRID, *table(150, 110), {"cv": cv}, groups=np.arange(150) % 7)


def test_folds_that_lack_different_classes():
    X, y = table(150, 4, 3)
    order = np.argsort(y)
    compare(rb.SVC(), GRID, X[order], y[order], {"cv": model_selection.KFold(3)})


def test_a_precomputed_kernel_and_a_random_search():
    X, y = table()
    compare(rb.SVC(kernel="precomputed"), {"C": [1, 10]}, rbf_kernel(X), y)
    spread = {"C": stats.loguniform(0.1, 100), "gamma": stats.loguniform(0.01, 1)}
    compare(rb.SVC(), spread, X, y, {"random_state": 0}, kind="RandomizedSearchCV")


def test_metadata_routing():
    X, y = table()
    with sklearn.config_context(enable_metadata_routing=True):
        model = rb.SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        compare(model, GRID, X, y, sample_weight=1.0 + 3 * y)


@pytest.mark.filterwarnings("ignore:One or more of the")
def test_failures_are_scored_or_raised():
    X, y = table()
    grid = [{"last__C": [-1, 1e6, "large", 1e7]}, {"pca__n_components": [99]}]
    with pytest.warns(FitFailedWarning, match="9 fits failed"):
        ours, _ = compare(scaled(rb.SVC(), ("pca", PCA())), grid, X, y)
    with pytest.raises(ValueError, match="'C' parameter"):
        clone(ours).set_params(error_score="raise").fit(X, y)


def test_to_sklearn_leaves_nothing_of_ours():
    X, y = table()
    search = rb.GridSearchCV(scaled(rb.SVC()), STEP_GRID, cv=2).fit(X, y)
    converted = rb.to_sklearn(search)
    assert b"riskbound" not in pickle.dumps(converted)
    assert_array_equal(converted.predict(X), search.predict(X))


def test_other_estimators_are_left_to_scikit_learn():
    compare(rb.LinearSVC(), {"C": [0.1, 1]}, *table())
