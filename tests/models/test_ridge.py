"""The ridge estimators, against scikit-learn, exact arithmetic, and fits with a row deleted."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import riskbound
from riskbound import DataWarning, InputError, Ridge, RidgeClassifier, RidgeClassifierCV, RidgeCV

ALPHAS = [0.03, 1.0, 30.0]


def problem(n_rows, n_columns, n_targets=None, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.7) + 0.0
    y = X @ rng.normal(size=(n_columns, n_targets or 1)) + rng.normal(3, size=(n_rows, 1))
    return X, y if n_targets else y[:, 0], rng.uniform(0.2, 3, n_rows)


def assert_alike(ours, X, y, weights, names=(), given=lambda X: X):
    settings = {k: v for k, v in ours.get_params().items() if k not in ("n_jobs", "verbose")}
    theirs = getattr(linear_model, type(ours).__name__)(**settings).fit(X, y, weights)
    ours.fit(given(X), y, weights)
    for name in ("coef_", "intercept_", *names):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-7, 1e-9, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@parametrize_with_checks([Ridge(), RidgeClassifier(), RidgeCV(), RidgeClassifierCV()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


shapes = st.sampled_from([(40, 3), (13, 11), (12, 11), (12, 12), (15, 40)])
forms = st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array])


@given(shapes, st.sampled_from([None, 1, 3]), forms, st.booleans(), st.booleans())
def test_regression_is_scikit_learns(shape, n_targets, form, intercept, is_weighted):
    X, y, weights = problem(*shape, n_targets)
    given = X, y, weights if is_weighted else None
    assert_alike(
        Ridge(np.array(ALPHAS[: n_targets or 1]), fit_intercept=intercept), *given, given=form
    )
    for scoring in None, "neg_mean_absolute_error":
        model = RidgeCV(ALPHAS, fit_intercept=intercept, scoring=scoring, store_cv_results=True)
        model.set_params(alpha_per_target=n_targets == 3 and is_weighted)
        assert_alike(model, *given, ["alpha_", "best_score_", "cv_results_"], form)


@given(st.integers(2, 4), forms, st.sampled_from([None, "balanced", {0: 3.0}]), st.booleans())
def test_classification_is_scikit_learns(n_classes, form, class_weight, is_multilabel):
    X, y = blobs(60, 5, n_classes)
    if is_multilabel:
        y, class_weight = np.c_[y == 0, y > 0, X[:, 0] > 0].astype(int), None
    assert_alike(RidgeClassifier(class_weight=class_weight), X, y, None, ["classes_"], form)
    model = RidgeClassifierCV(ALPHAS, class_weight=class_weight, store_cv_results=True)
    assert_alike(model, X, y, None, ["alpha_", "best_score_", "cv_results_"], form)


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_folds_are_scikit_learns(scoring):
    X, y, _ = problem(50, 20)
    names = ["alpha_", "best_score_"]
    assert_alike(RidgeCV([0, *ALPHAS], cv=4, scoring=scoring), X, y, None, names)
    assert_alike(RidgeClassifierCV(ALPHAS, cv=3, scoring=scoring), X, 1 * (y > 3), None, names)


def test_groups_are_routed_to_the_splitter():
    (X, y, _), groups = problem(40, 4), np.arange(40) % 4
    listed = RidgeCV(cv=list(GroupKFold(2).split(X, y, groups))).fit(X, y)
    with pytest.raises(InputError, match="enable_metadata_routing"):
        RidgeCV(cv=GroupKFold(2)).fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        assert RidgeCV(cv=GroupKFold(2)).fit(X, y, groups=groups).best_score_ == listed.best_score_


def exact_left_out(X, y, weights, alpha):
    """Each row's prediction by the fit to the others, in 80 digits."""
    with mpmath.workdps(80):
        Z, found = mpmath.matrix(np.c_[np.ones(len(y)), X].tolist()), []
        weighted = Z.T * mpmath.diag(weights.tolist())
        gram = weighted * Z + mpmath.diag([0] + [alpha] * X.shape[1])
        right = weighted * mpmath.matrix(y.tolist())
        for i in range(len(y)):
            coef = mpmath.lu_solve(gram - weighted[:, i] * Z[i, :], right - weighted[:, i] * y[i])
            found.append(float((Z[i, :] * coef)[0]))
    return found


def _wild_cell(X):
    X[0, 0] = 1e9
    return X


SPOILERS = {
    "scales": lambda X: X * np.logspace(-4, 4, X.shape[1]),
    "offset": lambda X: X + 1e7,
    "wild cell": _wild_cell,
    "dummies of one row": lambda X: np.c_[X, np.eye(len(X))[:, :2]],
    "repeated columns": lambda X: 1e3 * np.c_[X, X[:, :2]],
    "repeated rows": lambda X: 1e3 * X[np.arange(len(X)) % (len(X) - 2)],
}


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("shape", [(14, 4), (7, 9)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_leaving_one_out_keeps_its_digits(spoiler, shape, form):
    X, y, weights = problem(*shape)
    X, weights[3] = SPOILERS[spoiler](X), 0
    model = RidgeCV([1e-10, 1.0], scoring="r2", store_cv_results=True).fit(form(X), y, weights)
    for alpha, found in zip(model.alphas, model.cv_results_.T, strict=True):
        assert_allclose(found, exact_left_out(X, y, weights, alpha), rtol=1e-4, atol=1e-4)
    assert_allclose(model.predict(X), Ridge(model.alpha_).fit(X, y, weights).predict(X), atol=1e-5)


def test_a_scorer_of_two_classes_sees_both():
    X, y = blobs(60, 3)
    model = RidgeClassifierCV([1.0], scoring="roc_auc", store_cv_results=True)
    model.fit(X, np.array(["no", "yes"])[y])
    assert model.best_score_ == roc_auc_score(y, model.cv_results_.ravel())


def test_scores_that_are_all_nan_are_reported():
    with pytest.warns(riskbound.DataWarning, match="NaN"):
        RidgeCV(scoring=lambda *_: np.nan).fit(*problem(20, 3))


@pytest.mark.parametrize("model", [Ridge(), RidgeCV(), RidgeClassifier(), RidgeClassifierCV()])
def test_float32_gives_float32(model):
    X, y = blobs(50, 4, 3)
    single = clone(model).fit(np.float32(X), y)
    assert single.coef_.dtype == single.intercept_.dtype == np.float32
    assert_allclose(single.coef_, model.fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_gram_matrix_in_float32_is_corrected(dtype):
    X, y, weights = problem(2500, 170)
    X = (X + X[:, :1] + 5).astype(dtype)
    ours = Ridge().fit(X, y, weights)
    assert ours.solver_ == "cholesky-float32"
    exact = linear_model.Ridge().fit(np.float64(X), y, weights)
    assert_allclose(ours.coef_, exact.coef_, atol=50 * np.finfo(dtype).eps + 1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("alpha", [3.0, 1e-4])
def test_wide_sparse_rows_are_swept_in_the_dual_unless_that_is_slow(alpha, dtype, intercept):
    rng = np.random.default_rng(0)
    X = sparse.random_array((750, 3000), density=0.003, format="csr", random_state=rng, dtype=dtype)
    X = sparse.vstack([X, X], format="csr")  # Under a weak ridge, copies must move together.
    y, weights = 5 + rng.normal(size=(1500, 2)), rng.uniform(0.5, 2, 1500)
    ours = Ridge(alpha, fit_intercept=intercept, tol=1e-8).fit(X, y, weights)
    assert ours.solver_.startswith("dual-cg")
    assert (ours.solver_ == "dual-cg") == (alpha > 1)
    exact = linear_model.Ridge(alpha, fit_intercept=intercept)
    exact.fit(np.float64(X.toarray()), y, weights)
    assert_allclose(ours.coef_, exact.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, exact.intercept_, atol=1e-5)


@pytest.mark.parametrize("shape", [(40, 5), (6, 5), (10, 30)])
def test_pooling_the_targets_changes_no_score(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=(shape[0], 3)) * [1, 30, 0.01]
    weights = np.r_[0, rng.uniform(0.5, 2, shape[0] - 1)]
    pooled, kept = (RidgeCV(store_cv_results=each).fit(X, y, weights) for each in (False, True))
    assert pooled.alpha_ == kept.alpha_
    assert pooled.best_score_ == pytest.approx(-kept.cv_results_.mean(axis=(0, 1)).min())


@pytest.mark.parametrize(("scales", "last"), [(0, "short-cg"), (3, "cholesky")])
def test_sparse_data_is_factorised_only_if_a_few_steps_will_not_do(scales, last):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1800, 700), density=0.02, format="csr", random_state=rng)
    X = sparse.csr_array(X * np.logspace(-scales, scales, 700))
    y = rng.normal(size=1800)
    ours = riskbound.LinearRegression().fit(X, y)
    assert ours.solver_.split(", ")[-1] == last
    exact = linear_model.Ridge(0, solver="svd").fit(X.toarray(), y)
    assert_allclose(ours.predict(X), exact.predict(X), atol=1e-4)


@pytest.mark.parametrize("model", [Ridge(), RidgeCV(), RidgeCV(cv=3)])
def test_the_number_of_threads_changes_no_bit(model):
    X, y, _ = problem(20_000, 40)
    one, two = (clone(model).set_params(n_jobs=n).fit(X, y).coef_ for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Ridge([1, 2]), "2 != 1"),
        (Ridge([-1.0]), "not negative"),
        (RidgeCV([]), "empty"),
        (RidgeCV([1, 0]), r"alphas\[1\] == 0"),
        (RidgeCV([1, np.nan]), "finite"),
        (RidgeCV(cv=2, store_cv_results=True), "incompatible"),
        (RidgeCV(cv=21), "cv cannot split"),
    ],
)
def test_a_wrong_argument_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*problem(20, 3)[:2])


@pytest.mark.parametrize("model", [Ridge(30), RidgeClassifier(30, class_weight="balanced")])
def test_partitions_give_the_same_fit(model):
    dask = pytest.importorskip("dask")
    arrays, (X, y) = pytest.importorskip("dask.array"), blobs(200, 4, 3)
    with dask.config.set(scheduler="sync"):
        parts = clone(model).fit(arrays.from_array(X, (70, 4)), arrays.from_array(y, 70))
    assert_allclose(parts.coef_, model.fit(X, y).coef_, atol=1e-10)


def test_several_labels_are_saved_and_converted_but_not_exported(tmp_path):
    X, _ = blobs(60, 4)
    model = RidgeClassifier().fit(X, 1 * (X[:, :2] > 0))
    riskbound.save(model, tmp_path / "model.rbm")
    for twin in riskbound.load(tmp_path / "model.rbm"), riskbound.to_sklearn(model):
        assert_array_equal(twin.predict(X), model.predict(X))
    with pytest.raises(InputError, match="several labels"):
        riskbound.export(model, tmp_path / "model.sql", to="sql")


def test_a_nan_is_named_by_its_row_unless_that_has_no_weight():
    X, y, weights = problem(30, 3)
    X[20, 1], weights[20] = np.nan, 0
    with pytest.raises(InputError, match="row 20, column 1"):
        RidgeCV(cv=3).fit(X, y)
    deleted = RidgeCV().fit(*(np.delete(each, 20, axis=0) for each in (X, y, weights)))
    assert_array_equal(RidgeCV().fit(X, y, weights).coef_, deleted.coef_)


@pytest.mark.parametrize("solver", ["svd", "sag"])
def test_the_attributes_describe_the_method_that_ran(solver):
    named, plain = (Ridge(solver=each).fit(*problem(30, 3)) for each in (solver, "auto"))
    assert (named.solver_, named.n_iter_.tolist()) == (plain.solver_, plain.n_iter_.tolist())


@pytest.mark.parametrize("kind", [RidgeClassifier, RidgeClassifierCV])
def test_one_class_is_always_predicted(kind, tmp_path):
    X, y = blobs(40, 3)
    by_weight = kind(class_weight="balanced").fit(X, y, sample_weight=y)
    assert_array_equal(by_weight.predict(X), 1)
    with pytest.warns(DataWarning, match="only one class"):
        model = kind(fit_intercept=False).fit(X, ["a"] * 40)
    riskbound.save(model, tmp_path / "model.rbm")
    for each in model, riskbound.load(tmp_path / "model.rbm"), riskbound.to_sklearn(model):
        assert_array_equal(each.predict(X), "a")


def test_a_splitter_and_a_scorer_see_the_data_frame():
    class ByYear:
        def split(self, X, y=None, groups=None):
            return [(np.flatnonzero(X.index < 2020), np.flatnonzero(X.index >= 2020))]

        def get_n_splits(self, *_, **__):
            return 1

    def scorer(model, X, y):
        return -(X["a"] * (y - model.predict(X))).abs().mean()

    X, y, _ = problem(30, 3)
    X = pd.DataFrame(X, range(2000, 2030), list("abc"))
    ours, theirs = (
        kind(ALPHAS, cv=ByYear(), scoring=scorer).fit(X, pd.Series(y, X.index))
        for kind in (RidgeCV, linear_model.RidgeCV)
    )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
