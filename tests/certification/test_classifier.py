import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fixed_split import split_rows
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.stats import beta
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from riskbound import SVC, CertifiedClassifier, LogisticRegression, TableEncoder
from riskbound.certification.fitting import choosing
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.progress import listening

pytestmark = pytest.mark.usefixtures("fixed_places")

X, y = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
TRAINING, HELD_OUT = split_rows(len(y), 0.2, 0)
GRID = {"logisticregression__C": [0.001, 0.1, 10]}


def pipeline():
    return make_pipeline(TableEncoder(), LogisticRegression())


def test_certificate_is_the_binomial_limit_of_the_deployed_model():
    model = CertifiedClassifier(pipeline(), GRID, confidence=0.9).fit(X, y)
    certificate = model.certificate_
    wrong = model.predict(X[HELD_OUT]) != y[HELD_OUT]
    assert (certificate.errors, certificate.rows, certificate.candidates) == (wrong.sum(), 60, 3)
    assert certificate.bound == pytest.approx(beta.isf(0.08 / 3, wrong.sum() + 1, (~wrong).sum()))
    assert certificate.bound == min(result["bound"] for result in model.results_)
    for label, bound in certificate.class_bounds.items():
        within = wrong[y[HELD_OUT] == label]
        assert bound == pytest.approx(beta.isf(0.01 / 9, within.sum() + 1, (~within).sum()))
    assert str(certificate).startswith("With 90% confidence")


def test_every_candidate_equals_a_plain_fit_on_the_training_part():
    grid = [
        GRID,
        {"tableencoder": [StandardScaler(), "passthrough"], "logisticregression": [SVC()]},
    ]
    model = CertifiedClassifier(pipeline(), grid).fit(X, y)
    assert len(model.results_) == 5
    for result in model.results_:
        plain = pipeline().set_params(**clone(result["params"], safe=False))
        plain.fit(X[TRAINING], y[TRAINING])
        assert result["errors"] == (plain.predict(X[HELD_OUT]) != y[HELD_OUT]).sum()
        if result["params"] == model.best_params_:
            assert_array_equal(model.decision_function(X), plain.decision_function(X))
    assert not hasattr(grid[1]["logisticregression"][0], "classes_")


def test_held_out_rows_have_no_influence_on_the_fit():
    X_changed, y_changed = X.copy(), y.copy()
    X_changed[HELD_OUT] *= -100
    y_changed[HELD_OUT] = 0
    models = [
        CertifiedClassifier(pipeline()).fit(*data) for data in ((X, y), (X_changed, y_changed))
    ]
    assert_array_equal(models[0].decision_function(X), models[1].decision_function(X))
    searches = [CertifiedClassifier().fit(*data) for data in ((X, y), (X_changed, y_changed))]
    # The rows may lead the search elsewhere, but only over the same weighted lattice.
    first, second = ({repr(r["params"]): r["weight"] for r in each.results_} for each in searches)
    assert len(first.keys() & second.keys()) >= 7
    assert all(first[key] == second[key] for key in first.keys() & second.keys())
    assert len({each.certificate_.candidates for each in searches}) == 1


def test_shared_preprocessing_is_fitted_once(monkeypatch):
    sizes, fit = [], TableEncoder.fit
    monkeypatch.setattr(
        TableEncoder, "fit", lambda self, X, y=None, **_: sizes.append(len(X)) or fit(self, X)
    )
    CertifiedClassifier(pipeline(), GRID | {"tableencoder__max_levels": [5, 9]}).fit(X, y)
    assert sizes == [300, 240, 240]  # The first only finds which columns tell rows apart.


def test_a_classifier_that_also_transforms_is_not_taken_for_preprocessing():
    stack = StackingClassifier([("bayes", MultinomialNB())], cv=2)
    assert type(CertifiedClassifier(stack).fit(abs(X), y).best_estimator_) is StackingClassifier


def test_weights_train_the_model_but_do_not_enter_the_bound():
    weights = np.where(y == 0, 50.0, 1.0)
    model = CertifiedClassifier(pipeline()).fit(X, y, sample_weight=weights)
    plain = pipeline().fit(
        X[TRAINING], y[TRAINING], logisticregression__sample_weight=weights[TRAINING]
    )
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert model.certificate_.errors == (plain.predict(X[HELD_OUT]) != y[HELD_OUT]).sum()


def test_a_class_absent_from_training_counts_as_errors():
    labels = y.copy()
    labels[HELD_OUT[:2]] = 9
    with pytest.warns(DataWarning, match="held out: '9'"):
        certificate = CertifiedClassifier(pipeline()).fit(X, labels).certificate_
    assert (certificate.class_errors[9], certificate.class_bounds[9]) == (2, 1.0)


def test_a_class_absent_from_the_held_out_part_has_no_bound():
    labels = y.copy()
    labels[TRAINING[:5]] = 9
    assert CertifiedClassifier(pipeline()).fit(X, labels).certificate_.class_bounds[9] == 1


def test_a_failed_candidate_still_spends_its_share():
    with pytest.warns(FitFailedWarning, match="1 of 2"):
        model = CertifiedClassifier(LogisticRegression(), {"C": [-1, 1]}).fit(X, y)
    assert (model.best_params_, model.certificate_.candidates) == ({"C": 1}, 2)
    assert (model.results_[0]["status"], model.results_[0]["bound"]) == ("failed", None)
    assert "'C' parameter" in model.results_[0]["failure"]


def test_only_the_kept_models_warnings_are_shown():
    X_skewed = X @ np.triu(np.ones((6, 6)))
    with pytest.warns(ConvergenceWarning):
        CertifiedClassifier(LogisticRegression(max_iter=0)).fit(X_skewed, y)
    model = CertifiedClassifier(LogisticRegression(), {"max_iter": [0, 100]}).fit(X_skewed, y)
    assert model.best_estimator_.converged_


def test_a_drawn_seed_is_recorded():
    first = CertifiedClassifier(pipeline(), random_state=None).fit(X, y)
    again = CertifiedClassifier(pipeline(), random_state=first.random_state_).fit(X, y)
    assert again.certificate_ == first.certificate_


def test_precomputed_kernel_is_split_by_rows_and_columns():
    by_kernel = CertifiedClassifier(SVC(kernel="precomputed", tol=1e-6)).fit(X @ X.T, y)
    by_rows = CertifiedClassifier(SVC(kernel="linear", tol=1e-6)).fit(X, y)
    assert by_kernel.certificate_.bound == by_rows.certificate_.bound
    assert_array_equal(by_kernel.predict(-X @ X.T), by_rows.predict(-X))
    with pytest.raises(InputError, match="each of the 300 rows"):
        by_kernel.predict(X @ X[:240].T)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        sparse.coo_array,
        pl.DataFrame,
        lambda X: pd.DataFrame(X, index=-np.arange(300)),
    ],
)
def test_any_container(convert):
    tree = DecisionTreeClassifier(random_state=0)
    expected = CertifiedClassifier(tree).fit(X, y).certificate_
    labels = pd.Series(y, index=np.arange(300)[::-1])
    assert CertifiedClassifier(tree).fit(convert(X), labels).certificate_ == expected


def test_documents():
    texts = [f"number{i} {'good' if i % 2 else 'bad'}" for i in range(100)]
    model = CertifiedClassifier(make_pipeline(CountVectorizer(), MultinomialNB()))
    assert model.fit(texts, np.arange(100) % 2).certificate_.errors == 0


def test_offers_the_methods_of_the_model_kept():
    model = CertifiedClassifier(pipeline(), {"logisticregression": [SVC()]})
    with pytest.raises(NotFittedError):
        model.predict(X)
    copy = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert not hasattr(copy, "predict_proba")
    assert_array_equal(copy.decision_function(X), model.decision_function(X))


@pytest.mark.filterwarnings("ignore")
def test_follows_scikit_learns_protocol():
    results = check_estimator(CertifiedClassifier(LogisticRegression()), on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    # Repeating a row changes the split, so it cannot equal weighting it.
    assert failed <= {
        f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
    }


def test_progress_runs_to_the_end():
    reports = []
    with listening(reports.append):
        CertifiedClassifier(pipeline(), GRID).fit(X, y)
    assert {1 / 3, 2 / 3, 1} <= set(reports)


def test_on_many_rows_the_candidates_are_compared_on_a_sample(monkeypatch):
    monkeypatch.setattr(choosing, "MOST_COMPARED", 100)
    rings = np.random.default_rng(0).normal(size=(1000, 2))
    labels = (np.hypot(*rings.T) > 1.2).astype(int)
    labels[split_rows(1000, 0.2, 0)[0][0]] = 2
    model = CertifiedClassifier(family="additive").fit(rings, labels)
    assert len(model.best_estimator_["basis"].knots_[0]) < 8  # As suits a fold of 100 rows.
    assert model._n_fitted == 800
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.certificate_.bound < 0.2


@pytest.mark.parametrize(
    ("options", "features", "labels", "cause"),
    [
        ({"confidence": 95}, X, y, "confidence"),
        ({"holdout": 0}, X, y, "holdout"),
        ({"holdout": 0.999}, X, y, "too few rows"),
        ({"method": "bootstrap"}, X, y, "method"),
        ({"random_state": -1}, X, y, "seed"),
        ({"param_grid": {"D": [1]}}, X, y, "'D'"),
        ({"estimator": LinearRegression()}, X, y, "must be a classifier"),
        ({"estimator": SVC}, X, y, "must be a classifier"),
        ({"estimator": StandardScaler(), "param_grid": {"copy": [True]}}, X, y, "end in a class"),
        ({}, X, y * 0, "one class"),
        ({}, X, np.isin(np.arange(300), HELD_OUT), "training part has only one class"),
        ({}, X[:0], y[:0], "no rows"),
        ({}, X, y[1:], "300 rows"),
        ({}, X, np.where(y, y, np.nan), "y is missing"),
        ({}, X, np.where(y, "a", None), "y is missing"),
        ({}, X * np.nan, y, "NaN"),
    ],
)
def test_bad_input_is_named(options, features, labels, cause):
    with pytest.raises(ValueError, match=cause):
        CertifiedClassifier(**{"estimator": LogisticRegression()} | options).fit(features, labels)
