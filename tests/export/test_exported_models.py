"""Every kind of model and step, in the real consumers."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)
from versions import has

import riskbound as rb
from riskbound.basis import GaussianBasis, NystroemBasis, PolynomialBasis, SigmoidBasis
from riskbound.certification.wrappers.costs import Costs, Thresholded
from riskbound.certification.wrappers.subsampled import Subsampled
from riskbound.formats import registry
from riskbound.formats.export.lowering.decisions import DECISIONS
from riskbound.formats.export.lowering.steps import STEPS


def sample(n_classes, seed=0, rows=120):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    scores = X @ np.random.default_rng(9).normal(size=(4, n_classes))
    return X * [1, 2, 0.5, 1] + 1, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1) * 10 - 5


LINEAR = {
    "logistic": rb.LogisticRegression(),
    "linear svc": rb.LinearSVC(),
    "lda": rb.LinearDiscriminantAnalysis(),
    "qda": rb.QuadraticDiscriminantAnalysis(),
    "least squares": rb.LeastSquaresClassifier(),
    "ridge": rb.RidgeClassifier(),
    "ridge with its best alpha": rb.RidgeClassifierCV(),
    "logistic with its best C": rb.LogisticRegressionCV(Cs=2, cv=2),
    "delta rule": rb.DeltaRuleClassifier(),
    "delta rule with odds": rb.DeltaRuleClassifier(loss="cross_entropy"),
    "svc": rb.SVC(kernel="linear"),
    "calibrated svc": rb.SVC(kernel="linear", probability=True),
}


@cache
def fitted(name, n_classes):
    return clone(LINEAR[name]).fit(*sample(n_classes))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", LINEAR)
def test_classifiers(consumer, agrees, name, n_classes):
    model, rows = fitted(name, n_classes), sample(n_classes, seed=1)[0]
    agrees(consumer(model, rows), model, rows)


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
def test_kernel_machines(onnx_runtime, agrees, kernel, n_classes, probability):
    model = rb.SVC(kernel=kernel, gamma=0.1, coef0=-0.3, probability=probability)
    rows = sample(n_classes, seed=1, rows=500)[0]
    agrees(onnx_runtime(model.fit(*sample(n_classes)), rows), model, rows)


def test_tied_votes_go_to_the_higher_total_score(consumer, agrees):
    model = fitted("svc", 4)
    rows = np.random.default_rng(2).normal(1, 0.5, size=(400, 4))
    wins = np.round(model.decision_function(rows))
    assert (wins.argmax(axis=1) != model.decision_function(rows).argmax(axis=1)).any()
    agrees(consumer(model, rows), model, rows)


def test_a_kernel_keeps_its_digits_far_from_the_origin(onnx_runtime, agrees):
    X, y = sample(2)
    model = rb.SVC(gamma=0.3).fit(X + 1e6, y)
    agrees(onnx_runtime(model, X + 1e6), model, X + 1e6)


def test_a_model_of_sparse_rows(onnx_runtime, agrees):
    X, y = sample(3)
    X = csr_matrix(X * (X > 1))
    model = make_pipeline(rb.TableEncoder(), rb.SVC()).fit(X, y)
    agrees(onnx_runtime(model, X), model, X)


def test_one_scaled_column_stays_in_float64(onnx_runtime, agrees):
    """onnxruntime would fold a scalar factor into the product beside it, in float32."""
    X, y = sample(2)
    model = make_pipeline(StandardScaler(), rb.LogisticRegression()).fit(X[:, :1], y)
    agrees(onnx_runtime(model, X[:, :1]), model, X[:, :1], 1e-14)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_extreme_scores_neither_overflow_nor_underflow(consumer, agrees, n_classes):
    model = fitted("logistic", n_classes)
    rows = sample(2)[0][:40] * np.logspace(1, 100, 40)[:, None]
    agrees(consumer(model, rows), model, rows)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_gap_that_no_step_fills_gives_no_prediction(consumer, n_classes):
    rows = pl.DataFrame(sample(2)[0][:3], [f"column_{j}" for j in (1, 2, 3, 4)])
    rows = rows.with_columns(column_2=pl.Series([1.0, None, np.nan]))
    found = consumer(fitted("logistic", n_classes), rows)
    nothing = np.iinfo(np.int64).min if consumer.name == "onnx" else None
    assert found["prediction"].to_list()[1:] == [nothing] * 2
    assert np.isnan(found[:, 1:].to_numpy()).all(axis=1).tolist() == [False, True, True]


CLIP = {"clip": True} if has("scikit-learn", "1.8") else {}
STEPS_TRIED = {
    "standard": [StandardScaler(), StandardScaler(with_mean=False), StandardScaler(with_std=False)],
    "robust": [RobustScaler(), "passthrough", RobustScaler(with_centering=False)],
    "clipped": [MinMaxScaler((-3, 2), clip=True), MaxAbsScaler(**CLIP), MinMaxScaler()],
    "l1": [Normalizer("l1")],
    "l2": [Normalizer()],
    "max": [Normalizer("max")],
    "encoder later": [make_pipeline(MaxAbsScaler(), rb.TableEncoder())],
    "fisher": [rb.LinearDiscriminantAnalysis(n_components=1)],
    "polynomial": [PolynomialBasis(3)],
    "gaussian": [GaussianBasis(8)],
    "sigmoid": [SigmoidBasis(8)],
    "nystroem": [NystroemBasis(8), StandardScaler()],
    "nystroem poly": [NystroemBasis(8, kernel="poly", coef0=1)],
}


@pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")
@pytest.mark.parametrize("name", STEPS_TRIED)
def test_steps(consumer, agrees, name):
    model = clone(make_pipeline(*STEPS_TRIED[name], rb.LogisticRegression())).fit(*sample(3))
    rows = np.vstack([2 * sample(3, seed=1, rows=40)[0], np.zeros(4), np.full(4, 40)])
    agrees(consumer(model, rows), model, rows, 1e-10)


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize(
    ("step", "gap"),
    [
        (SimpleImputer(add_indicator=True), np.nan),
        (SimpleImputer(strategy="median", keep_empty_features=True), np.nan),
        (SimpleImputer(missing_values=-9, add_indicator=True), -9),
        (MissingIndicator(), np.nan),
    ],
    ids=["marked", "median", "coded", "indicator"],
)
def test_imputers(consumer, agrees, step, gap):
    X, y = sample(2)
    X[::3, 0] = X[:, 1] = X[y > 0, 3] = gap
    model = make_pipeline(clone(step), rb.LogisticRegression()).fit(X, y)
    agrees(consumer(model, X), model, X)


@pytest.mark.parametrize("targets", [1, 2])
def test_regression(consumer, targets):
    X = sample(2)[0]
    model = rb.LinearRegression().fit(X[:, :2], X[:, 2 : 2 + targets].squeeze())
    np.testing.assert_allclose(consumer(model, X[:, :2]), np.c_[model.predict(X[:, :2])], 1e-12)


@pytest.mark.parametrize("name", ["logistic", "svc"])
def test_wrappers_and_a_cost_threshold(consumer, agrees, name):
    X, y = sample(2)
    inner = Thresholded(Subsampled(LINEAR[name], 80), Costs(8.0, 1.0, 5))
    model = rb.CertifiedClassifier(make_pipeline(StandardScaler(), inner)).fit(X, y)
    assert abs(model.best_estimator_[-1].threshold_) > 0.1
    agrees(consumer(model, X), model, X)


@cache
def rounded():
    return rb.CertifiedClassifier(rb.LogisticRegression(), method="occam").fit(*sample(2, rows=300))


@pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")
def test_occam_s_model_goes_out_with_its_rounded_weights(consumer, agrees):
    model, rows = rounded(), sample(2, seed=1)[0]
    agrees(consumer(model, rows), model, rows)


@pytest.mark.parametrize(
    "model",
    [
        rb.LinearDiscriminantAnalysis(priors=[0, 1]),
        rb.LinearDiscriminantAnalysis(priors=[0.5, 0, 0.5]),
        rb.QuadraticDiscriminantAnalysis(priors=[1, 0]),
    ],
    ids=["lda", "lda of three", "qda"],
)
def test_a_class_with_the_prior_zero(consumer, agrees, model):
    X, y = sample(len(model.priors))
    model = clone(model).fit(X, y)
    agrees(consumer(model, X), model, X)


def test_every_estimator_that_can_be_saved_can_be_exported():
    classes = {name: record.cls for name, record in registry.RECORDS.items()}
    estimators = {name for name, kind in classes.items() if hasattr(kind, "fit")}
    wrappers = "CertifiedClassifier", "Subsampled", "Thresholded", "sklearn.Pipeline"
    assert estimators == {*DECISIONS, *STEPS, *wrappers, "OperatingPoint"}
