"""`to_sklearn` gives scikit-learn's own classes, which predict the same."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from drop_ins import CASES, assert_same_answers, data_for, python
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.feature_selection import RFE
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import riskbound as rb
from riskbound import SVC, InputError, LinearSVC, LogisticRegression, to_sklearn
from riskbound.basis import GaussianBasis, NystroemBasis, PolynomialBasis, SigmoidBasis
from riskbound.interop.catalogue import our_class, their_class
from riskbound.runtime.arrays import dense


def converted(model):
    stored = pickle.dumps(to_sklearn(model))
    assert b"riskbound" not in stored
    return pickle.loads(stored)


@pytest.mark.parametrize(("name", "settings"), CASES, ids=str)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_each_class_becomes_its_namesake(name, settings, classes, form):
    model = our_class(name)(**settings)
    X, y, new = data_for(model, classes)
    named = (lambda X: form(X, columns=list("vwxyz"))) if form is pd.DataFrame else form
    theirs = converted(model.fit(named(X), y))
    assert type(theirs) is their_class(name)
    assert settings.items() <= theirs.get_params().items()
    is_dense_only = "Discriminant" in name and form is sparse.csr_array
    assert_same_answers(theirs, model, new if is_dense_only else named(new))
    theirs._validate_params()


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(l1_ratio=0.5),
        LogisticRegression(solver="liblinear"),
        LogisticRegression(prior=rb.StudentTPrior()),
        LogisticRegression(firth=True),
        rb.LinearRegression(alpha=3.0),
        rb.LinearDiscriminantAnalysis("lsqr", "auto"),
        rb.LeastSquaresClassifier(),
        rb.DeltaRuleClassifier(random_state=0),
        rb.DeltaRuleClassifier(loss="squared_error", random_state=0),
        make_pipeline(PolynomialBasis(3), LogisticRegression()),
        make_pipeline(GaussianBasis(20), LinearSVC()),
        make_pipeline(NystroemBasis(20, kernel="poly"), LinearSVC()),
        make_pipeline(make_column_transformer((rb.LinearDiscriminantAnalysis(), [0, 1])), SVC()),
        GridSearchCV(Pipeline([("last", SVC())]), {"last": [SVC(), LinearSVC()]}, cv=2),
        GridSearchCV(LogisticRegression(), {"prior": [rb.LaplacePrior(1.0), None]}, cv=2),
        rb.GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 3]}, cv=2),
        rb.RandomizedSearchCV(SVC(), {"C": [1, 3]}, n_iter=2, cv=2),
        CalibratedClassifierCV(SVC(), cv=2),
        StackingClassifier([("svm", SVC())], LogisticRegression(), cv=2),
        RFE(SVC(kernel="linear")),
        SVC(kernel=rbf_kernel),
    ],
    ids=lambda model: repr(model).partition(" at 0x")[0],
)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_other_models_and_whatever_holds_them(model, classes):
    X, y, new = data_for(model, classes)
    model = clone(model).fit(X, y)
    before = pickle.dumps(model)
    assert_same_answers(converted(model), model, new)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("cost", [None, {"fn": 5, "fp": 1}])
def test_a_certified_classifier_gives_its_winner(cost):
    X, y = blobs(300, 4, 2)
    pipeline = make_pipeline(StandardScaler(), SVC())
    model = rb.CertifiedClassifier(pipeline, {"svc__C": [1, 4]}, cost=cost).fit(X, y)
    assert_array_equal(converted(model).predict(X), model.predict(X))


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.filterwarnings("ignore::riskbound.DataWarning")
def test_a_table_encoder_of_numbers(is_named):
    X, y = blobs(300, 6, 2)
    X[:, 1], X[:, 2], X[:, 5] = np.exp(3 * X[:, 1]), 7, X[:, 5] > 0
    X[::9, 1] = X[::7, 3] = X[250, 0] = np.nan
    X = pd.DataFrame(X, columns=list("abcdef")) if is_named else X
    model = make_pipeline(rb.TableEncoder(), LogisticRegression()).fit(X[:200], y[:200])
    assert model[0]._columns[1].knee
    assert_same_answers(converted(model), model, X[list("fedcba")] if is_named else X)


def test_a_precomputed_kernel():
    X, y, new = data_for(SVC())
    model = SVC(kernel="precomputed").fit(rbf_kernel(X), y)
    assert_same_answers(converted(model), model, rbf_kernel(new, X))


@given(st.integers(0, 10**6), st.integers(2, 5), st.sampled_from(["rbf", "linear"]))
def test_tied_votes_and_absent_classes_are_kept(seed, classes, kernel):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(30, 2)), np.arange(30) % classes
    weights = rng.integers(1, 3, 30) * (rng.random(classes) < 0.7)[y] + (y == 0)
    model = SVC(kernel=kernel, C=10).fit(X, y, weights)
    new = rng.normal(size=(100, 2))
    is_clear = np.abs(model._pair_scores(new)).min(axis=1) > 1e-6
    if is_clear.any():
        assert_same_answers(to_sklearn(model), model, new[is_clear], atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_probabilities_of_two_classes_still_decide(form):
    X, y, new = data_for(SVC(), 2)
    model = SVC(probability=True).fit(form(X), y)
    theirs = converted(model)
    assert_same_answers(theirs, model, form(new), methods=("predict", "decision_function"))
    # LIBSVM couples the probabilities by an iteration that it stops early.
    assert_allclose(theirs.predict_proba(new), model.predict_proba(new), atol=0.01)


def test_probabilities_of_many_classes_still_decide():
    X, y, new = data_for(SVC(), 4)
    model = SVC(probability=True).fit(X, y)
    with pytest.warns(UserWarning, match="VotingClassifier"):
        theirs = converted(model)
    chances = model.predict_proba(new)
    assert_allclose(theirs.predict_proba(new), chances, atol=0.01)
    is_clear = np.diff(np.sort(chances))[:, -1] > 0.005
    assert_array_equal(theirs.predict(new[is_clear]), model.predict(new[is_clear]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_linear_kernel_on_unscaled_columns_keeps_its_digits(form, classes):
    X, y, new = data_for(SVC(), classes)
    X, new = (form(each * 100.0 ** np.arange(5)) for each in (X, new))
    model = SVC(kernel="linear").fit(X, y)
    theirs = converted(model)
    assert_same_answers(theirs, model, new)
    assert_allclose(dense(theirs.coef_), dense(model.coef_))
    assert set(theirs.support_) == set(model.support_)


def test_it_warns_where_scikit_learn_cannot_break_ties():
    X, y, new = data_for(SVC(), 4)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    with pytest.warns(UserWarning, match="tied votes"):
        assert_allclose(to_sklearn(model).decision_function(new), model.decision_function(new))


def test_the_copy_shares_no_array_and_a_linear_svm_holds_no_rows():
    X, y, _ = data_for(SVC())
    model = LinearSVC(loss="hinge").fit(X, y)
    theirs = to_sklearn(model)
    assert not np.shares_memory(theirs.coef_, model.coef_)
    assert model.support_vectors_[0].tobytes() not in pickle.dumps(theirs)


def test_what_cannot_be_converted_is_refused():
    class Mine(SVC):
        pass

    X, y, _ = data_for(SVC())
    for model, reason in [
        (SVC(), "not fitted"),
        (X, "needs a fitted estimator"),
        (Mine().fit(X, y), "subclass"),
        (make_pipeline(SigmoidBasis(5), SVC()).fit(X, y), "what SigmoidBasis does"),
        (rb.TableEncoder().fit(pd.DataFrame({"kind": y})), "what this TableEncoder does"),
    ]:
        with pytest.raises(InputError, match=reason):
            to_sklearn(model)


def test_the_pickle_loads_where_riskbound_cannot_be_imported():
    models = [our_class(name)(**settings) for name, settings in CASES]
    fitted = [model.fit(*data_for(model)[:2]) for model in models]
    new = data_for(SVC())[2]
    program = (
        "import pickle, sys; sys.modules['riskbound'] = None;"
        "models, X = pickle.loads(bytes.fromhex(input()));"
        "print(pickle.dumps([model.predict(X) for model in models]).hex())"
    )
    done = python("-c", program, input=pickle.dumps(([*map(to_sklearn, fitted)], new)).hex())
    for model, found in zip(fitted, pickle.loads(bytes.fromhex(done.stdout)), strict=True):
        assert found.tolist() == pytest.approx(model.predict(new).tolist())


@pytest.mark.filterwarnings("ignore:scikit-learn's SVC counts votes")
def test_a_calibrator_is_refused_if_it_would_be_given_other_scores():
    X, y, _ = data_for(SVC(), 3)
    model = CalibratedClassifierCV(make_pipeline(SVC(probability=True)), cv=2).fit(X, y)
    with pytest.raises(InputError, match="probability=False"):
        to_sklearn(model)


@pytest.mark.parametrize("wrapped", [lambda method: method, partial])
def test_a_method_of_one_of_ours_is_converted_with_it(wrapped):
    X, y, new = data_for(SVC())
    scores = FunctionTransformer(wrapped(SVC().fit(X, y).decision_function))
    model = make_pipeline(scores, LogisticRegression()).fit(X, y)
    assert_same_answers(converted(model), model, new)


def test_a_linear_regression_of_small_targets_keeps_its_digits():
    X, y, new = data_for(rb.SVR())
    model = rb.SVR(kernel="linear", C=1e-9, epsilon=0).fit(X + 1e7, 1e-9 * y)
    assert_allclose(converted(model).predict(new + 1e7), model.predict(new + 1e7), atol=1e-14)
