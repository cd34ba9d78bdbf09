"""LDA and QDA, against R, scikit-learn and the Gaussian densities themselves."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs
from scipy import sparse
from scipy.linalg import eigh
from scipy.special import log_softmax
from scipy.stats import multivariate_normal
from sklearn import discriminant_analysis as peer
from sklearn.base import clone
from sklearn.covariance import OAS
from sklearn.datasets import load_iris
from sklearn.preprocessing import StandardScaler
from versions import has, peer_from

from riskbound import LinearDiscriminantAnalysis as LDA
from riskbound import QuadraticDiscriminantAnalysis as QDA
from riskbound import certify, load, save
from riskbound.cli import main
from riskbound.models import qda
from riskbound.runtime.errors import DataWarning
from riskbound.solvers.linalg import routes

GOLDEN = json.loads(Path(__file__).with_name("lda_golden.json").read_text())

seeds = st.integers(0, 10**6)
each_storage = pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
each_model = pytest.mark.parametrize("model", [LDA(), QDA()], ids=repr)
allow_flat = pytest.mark.filterwarnings("ignore:The classes barely vary")
allow_singular = pytest.mark.filterwarnings("ignore:The covariance of class")


def uneven(n_rows=90, width=4, n_classes=3, seed=0):
    """Classes that differ in size and spread, on correlated and shifted columns."""
    rng = np.random.default_rng(seed)
    X, y = blobs(n_rows, width, n_classes + 1, seed=seed, spread=2)
    y = np.minimum(y, n_classes - 1)
    mixing = np.eye(width) + rng.random((width, width)) / width
    return (X * (1 + y[:, None] / 4)) @ mixing + rng.normal(size=width), y


def scatters(X, y):
    means = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])[y]
    return (X - means).T @ (X - means), (means - X.mean(axis=0)).T @ (means - X.mean(axis=0))


def posteriors(X, means, covariances, priors):
    """The logarithms, by Bayes' rule."""
    densities = [
        multivariate_normal(*each).logpdf(X) for each in zip(means, covariances, strict=True)
    ]
    return log_softmax(np.transpose(densities) + np.log(priors), axis=1)


@pytest.mark.parametrize("name", ["iris", "vehicle"])
def test_agrees_with_r(name, request):
    if name == "iris":
        X, y = load_iris(return_X_y=True)
    else:
        table = pl.read_csv(request.getfixturevalue("data") / "tables/vehicle.csv")
        X, y = table.drop("Class").to_numpy(), table["Class"].to_numpy()
    golden, model = GOLDEN[name], LDA(store_covariance=True).fit(X, y)
    signs = np.sign(np.sum(model.scalings_ * golden["scaling"], axis=0))
    separations = np.diag(model.scalings_.T @ model.between_scatter_ @ model.scalings_)
    for ours, key in [
        (model.priors_, "prior"),
        (model.means_, "means"),
        (model.scalings_ * signs, "scaling"),
        (np.sqrt(separations / (len(model.classes_) - 1)), "svd"),
        (model.predict_proba(X[:5]), "posterior_first5"),
        (model.transform(X[:5]) * signs, "scores_first5"),
    ]:
        assert_allclose(ours, golden[key], rtol=1e-8, err_msg=key)


@pytest.mark.parametrize("n_classes", [2, 4])
@peer_from("1.9")
def test_scikit_learn_differs_only_by_its_divisor(n_classes):
    X, y = uneven(n_classes=n_classes)
    ours = LDA(store_covariance=True).fit(X, y)
    theirs = peer.LinearDiscriminantAnalysis(store_covariance=True).fit(X, y)
    ratio = (len(y) - n_classes) / len(y)
    assert_allclose(ours.covariance_ * ratio, theirs.covariance_, strict=True)
    assert_allclose(ours.coef_, theirs.coef_ * ratio, strict=True)
    assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)) * ratio**0.5, strict=True)
    for name in ("means_", "priors_", "xbar_", "explained_variance_ratio_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), strict=True)


@each_storage
@pytest.mark.parametrize("name", ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"])
@pytest.mark.parametrize("shape", [(90, 4), (24, 40)])
@pytest.mark.parametrize("priors", [None, [0.6, 0.3, 0.1]], ids=repr)
@pytest.mark.parametrize(
    "options",
    [{"shrinkage": 0.2}, {"shrinkage": 1}, {"shrinkage": "auto"}, {"covariance_estimator": OAS()}],
    ids=repr,
)
def test_regularised_models_are_scikit_learns(stored, name, shape, priors, options):
    if name != LDA.__name__ and not has("scikit-learn", "1.8"):
        pytest.skip("scikit-learn's QDA has no shrinkage yet")
    X, y = uneven(*shape)
    X[:, 0], X[y == 0, 1] = 5 * X[:, 0], 0.0
    ours = (LDA if name == LDA.__name__ else QDA)(priors=priors, **options).fit(stored(X), y)
    theirs = getattr(peer, name)(solver="eigen", priors=priors, **options).fit(X, y)
    assert_allclose(
        ours.predict_log_proba(X), log_softmax(theirs.decision_function(X), 1), atol=1e-7
    )


@given(seed=seeds, n_classes=st.integers(2, 6))
def test_the_axes_maximise_fishers_criterion(seed, n_classes):
    X, y = uneven(90, 3, n_classes, seed)
    model = LDA(store_covariance=True).fit(X, y)
    within, between = scatters(X, y)
    assert_allclose(model.within_scatter_, within, atol=1e-9)
    assert_allclose(model.between_scatter_, between, atol=1e-9)
    criteria = eigh(between, within)[0][::-1][: n_classes - 1]
    within, between = (each / (len(y) - n_classes) for each in scatters(model.transform(X), y))
    assert_allclose(within, np.eye(len(criteria)), atol=1e-10)
    assert_allclose(between, np.diag(criteria), atol=1e-10)
    assert_allclose(model.explained_variance_ratio_, criteria / criteria.sum(), atol=1e-10)


def test_two_classes_point_to_the_second_and_may_be_split_at_the_mean():
    X, y = uneven(n_classes=2)
    bayes, mean = LDA().fit(X, y), LDA(threshold="mean").fit(X, y)
    direction = np.linalg.solve(scatters(X, y)[0], X[y == 1].mean(0) - X[y == 0].mean(0))
    assert_allclose(mean.coef_[0], direction * (len(y) - 2))
    assert_allclose(mean.intercept_, -mean.coef_ @ X.mean(axis=0))
    assert_allclose(bayes.intercept_, np.log(2) - mean.coef_ @ bayes.means_.mean(axis=0))
    assert bayes.scalings_[:, 0] @ direction > 0


def test_fewer_components_are_the_first_axes_and_leave_the_classifier_alone():
    X, y = uneven(n_classes=4)
    few, every = LDA(n_components=2).set_output(transform="polars").fit(X, y), LDA().fit(X, y)
    assert few.transform(X).columns == [f"lineardiscriminantanalysis{i}" for i in range(2)]
    assert_allclose(few.transform(X), every.transform(sparse.csr_array(X))[:, :2])
    assert_array_equal(few.coef_, every.coef_)


@given(seed=seeds, n_classes=st.integers(2, 5), given_priors=st.booleans())
def test_the_probabilities_are_bayes_rule_for_gaussian_classes(seed, n_classes, given_priors):
    X, y = uneven(90, 3, n_classes, seed)
    priors = np.random.default_rng(seed).dirichlet(np.ones(n_classes)) if given_priors else None
    parts = [X[y == label] for label in range(n_classes)]
    means, own = [part.mean(0) for part in parts], [np.cov(part.T, ddof=0) for part in parts]
    shared = [scatters(X, y)[0] / (len(y) - n_classes)] * n_classes
    for model, covariances in [(LDA(priors=priors), shared), (QDA(priors=priors), own)]:
        right = posteriors(X, means, covariances, priors if given_priors else np.bincount(y))
        assert_allclose(model.fit(X, y).predict_log_proba(X), right, atol=1e-9)


@pytest.mark.parametrize("reg_param", [0, 0.3])
@peer_from("1.9")
def test_qdas_attributes_are_scikit_learns(reg_param):
    X, y = uneven()
    ours = QDA(reg_param=reg_param, store_covariance=True).fit(X, y)
    theirs = peer.QuadraticDiscriminantAnalysis(reg_param=reg_param, store_covariance=True)
    theirs.fit(X, y)
    for name in ("means_", "priors_", "scalings_", "covariance_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), strict=True)
    assert_allclose(np.abs(ours.rotations_), np.abs(theirs.rotations_), atol=1e-10)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))


@each_model
@each_storage
@given(seed=seeds)
def test_the_units_of_the_columns_do_not_matter(model, stored, seed):
    rng, (X, y) = np.random.default_rng(seed), uneven(seed=seed)
    moved = stored((X + 10.0 ** rng.integers(0, 6, 4)) * 10.0 ** rng.integers(-9, 9, 4))
    right = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(clone(model).fit(moved, y).predict_proba(moved), right, atol=1e-6)


@each_model
@pytest.mark.parametrize("name", ["timestamp", "age_income"])
def test_unscaled_columns(model, cases, name):
    table = np.loadtxt(cases / f"{name}.csv", delimiter=",", skiprows=1)
    X, y = table[:, :-1], table[:, -1]
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    right = clone(model).fit(scaled, y).predict_proba(scaled)
    assert_allclose(clone(model).fit(X, y).predict_proba(X), right, atol=1e-9)


@each_model
@each_storage
@allow_singular
def test_redundant_columns_change_nothing(model, stored):
    X, y = uneven()
    more = stored(np.c_[X, np.full(len(y), 3.0), X[:, 0] - 2 * X[:, 1], X[:, 2]])
    right = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(clone(model).fit(more, y).predict_proba(more), right, atol=1e-9)


def test_nearly_redundant_columns_keep_their_information():
    X, y = uneven()
    hidden = np.c_[X[:, 0], X[:, :1] + 1e-7 * X[:, 1:]]
    right = LDA().fit(X, y).predict_proba(X)
    assert_allclose(LDA().fit(hidden, y).predict_proba(hidden), right, atol=1e-6)


@each_storage
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("rotated", [False, True])
def test_a_direction_that_separates_perfectly_is_kept(stored, n_classes, rotated):
    rng = np.random.default_rng(0)
    y = np.arange(120) % n_classes
    X = np.c_[y, rng.normal(size=(120, 3))]
    X = stored(X @ np.linalg.qr(rng.normal(size=(4, 4)))[0] if rotated else X)
    with pytest.warns(DataWarning, match="barely vary along 1 .*gives the class away"):
        model = LDA().fit(X[:60], y[:60])
    assert_array_equal(model.predict(X[60:]), y[60:])
    assert abs(np.corrcoef(model.transform(X)[:, 0], y)[0, 1]) > 1 - 1e-9


def test_a_column_that_gives_one_class_away_leaves_the_others_their_own_axis():
    X, y = uneven()
    with pytest.warns(DataWarning, match="barely vary"):
        model = LDA().fit(leaky := np.c_[X, y == 0], y)
    odds = np.diff(model.decision_function(leaky)[y > 0, 1:])
    assert_allclose(odds, np.diff(LDA().fit(X, y).decision_function(X)[y > 0, 1:]), atol=1e-6)


@each_storage
def test_more_columns_than_rows(stored):
    X, y = blobs(230, 300, 3, spread=8)
    with pytest.warns(DataWarning, match="set shrinkage"):
        model = LDA().fit(stored(X[:30]), y[:30])
    assert model.score(X[:30], y[:30]) == 1
    assert model.score(X[30:], y[30:]) > 0.9


@allow_flat
@allow_singular
@each_model
@given(seed=seeds, shape=st.sampled_from([(15, 20), (15, 6)]))
def test_float32_is_float64_however_uneven_the_weights(model, seed, shape):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-3, 4, shape) + 2.0 ** rng.integers(0, 15, shape[1]), np.arange(15) % 2
    X[-1], weights = X[0], 10 ** rng.uniform(-4, 4, 15)
    single, double = (clone(model).fit(each, y, weights) for each in (np.float32(X), X))
    assert_allclose(single.predict_proba(X), double.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("shrinkage", [None, 0.1])
def test_large_sparse_data_needs_no_covariance_matrix(monkeypatch, shrinkage):
    X, y = blobs(200, 30, 3, density=0.3, spread=4)
    right = LDA(shrinkage=shrinkage).fit(X, y).predict_proba(X)
    monkeypatch.setattr(routes, "MAX_SPARSE_SIDE", 0)
    model = LDA(shrinkage=shrinkage).fit(sparse.csr_array(X), y)
    assert 0 < model.optimality_ <= 1e-6
    assert_allclose(model.predict_proba(X), right, atol=1e-4)


@pytest.mark.parametrize("shrinkage", [0.1, "auto"])
def test_large_wide_sparse_data_needs_no_matrix_of_rows(monkeypatch, shrinkage):
    X, y = blobs(40, 300, 3, density=0.2, spread=4)
    right = LDA(shrinkage=shrinkage).fit(X, y).coef_
    monkeypatch.setattr(routes, "MAX_SPARSE_SIDE", 0)
    model = LDA(shrinkage=shrinkage).fit(sparse.csr_array(X), y)
    assert_allclose(model.coef_, right, atol=1e-5 * abs(right).max())


@pytest.mark.parametrize("closeness", [1, 0.03, 1e-4])
def test_the_float32_shortcut_loses_no_digits(closeness):
    width = routes.FLOAT32_COLUMNS + 3 * routes.FLOAT32_COLUMNS_PER_CLASS
    X, y = blobs(routes.FLOAT32_ROWS_PER_COLUMN * (width + 3), width, 3, spread=3)
    mixed = np.c_[X[:, 0], X[:, 0] + closeness * X[:, 1], X[:, 2:]]
    parts = [X[y == label].mean(axis=0) for label in range(3)]
    slopes = np.linalg.solve(scatters(X, y)[0] / (len(y) - 3), np.transpose(parts))
    right = log_softmax(X @ slopes - np.diag(parts @ slopes) / 2, axis=1)
    alone, shared = (LDA(n_jobs=n).fit(mixed, y) for n in (1, 2))
    assert_allclose(alone.predict_log_proba(mixed), right, atol=1e-8)
    assert_array_equal(alone.coef_, shared.coef_)


def test_classes_with_one_mean_are_told_apart_by_their_priors_alone():
    X, y = np.array([[-1.0, 5], [1, 5], [-2, 5], [2, 5], [0, 5]]), np.array([0, 0, 1, 1, 1])
    for columns in (X, X[:, 1:]):
        model = LDA().fit(columns, y)
        assert_allclose(model.predict_proba(columns), np.tile([0.4, 0.6], (5, 1)))
        assert not model.transform(columns).any()


def test_a_singular_class_is_regularised_and_named():
    X, y = uneven()
    X[y == 1, 0] = 0.5
    labels = np.array(["a", "b", "c"])[y]
    with pytest.warns(DataWarning, match="class 'b' is singular.*reg_param"):
        model = QDA(store_covariance=True).fit(X, labels)
    assert_allclose(model.covariance_[0], np.cov(X[y == 0].T, ddof=0))
    assert_allclose(model.covariance_[1][0, 0], 1e-4 * scatters(X, y)[0][0, 0] / len(y))
    assert set(model.predict(X[y == 1])) == {"b"}


@allow_singular
@pytest.mark.parametrize("reg_param", [0, 0.1])
def test_wide_qda_in_the_span_of_the_rows_is_the_same_model(monkeypatch, reg_param):
    X, y = blobs(60, 40, 3, spread=6)
    X *= np.logspace(-1, 1, 40)
    right = QDA(reg_param=reg_param).fit(X[:20], y[:20]).predict_log_proba(X)
    monkeypatch.setattr(qda, "MIN_SPANNED", 0)
    model = QDA(reg_param=reg_param).fit(X[:20], y[:20])
    assert model.rotations_[0].shape == (40, 19)
    assert_allclose(model.predict_log_proba(X), right, rtol=1e-6, atol=1e-6)


@allow_flat
@allow_singular
@pytest.mark.parametrize("model", [LDA, QDA])
@pytest.mark.parametrize("options", [{}, {"shrinkage": 0.3}, {"shrinkage": "auto"}], ids=repr)
@given(seed=seeds, width=st.sampled_from([3, 30]))
def test_weights_repeat_rows_however_the_model_is_regularised(model, options, seed, width):
    X, y = uneven(24, width, 2, seed)
    weights = np.random.default_rng(seed).integers(1, 4, len(y))
    repeated = model(**options).fit(X.repeat(weights, axis=0), y.repeat(weights))
    weighted = model(**options).fit(X, y, weights)
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), 1e-6, 1e-7)


@each_model
def test_weights_that_sum_to_one_are_shares(model):
    X, y = uneven()
    shares = clone(model).fit(X, y, np.full(len(y), 1 / len(y)))
    assert_allclose(shares.predict_proba(X), clone(model).fit(X, y).predict_proba(X))


@each_model
def test_an_outlier_of_weight_zero_is_as_if_deleted(model):
    X, y = uneven()
    spoilt = clone(model).fit(np.r_[X, [[1e99] * 4]], np.r_[y, 0], np.arange(91) < 90)
    assert_array_equal(spoilt.decision_function(X), clone(model).fit(X, y).decision_function(X))


@each_model
def test_extreme_scores_have_finite_log_probabilities(model):
    X, y = uneven(n_classes=2)
    fitted = clone(model).fit(X, y)
    scores = fitted.decision_function(1e4 * X)
    far = abs(scores) > 800
    assert far.any()
    assert_allclose(fitted.predict_log_proba(1e4 * X).min(axis=1)[far], -abs(scores[far]))


@each_model
def test_priors_are_rescaled_and_a_prior_of_zero_rules_a_class_out(model):
    X, y = uneven()
    with pytest.warns(DataWarning, match="do not sum to 1"):
        fitted = clone(model).set_params(priors=[0, 1, 3]).fit(X, y)
    assert_allclose(fitted.priors_, [0, 0.25, 0.75])
    assert not fitted.predict_proba(X)[:, 0].any()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LDA(priors=[0.5, 0.5]), "each of the 3 classes"),
        (QDA(priors=[1, 1, -1]), "non-negative"),
        (LDA(n_components=3), "which is 2 here"),
        (LDA(threshold="mean"), "for two classes"),
        (LDA(shrinkage=2), "shrinkage"),
        (QDA(shrinkage=0.1, covariance_estimator=OAS()), "only one"),
        (QDA(covariance_estimator=StandardScaler()), "covariance_ attribute"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_argument_is_refused_by_name(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*uneven())


def test_one_row_for_each_class_is_refused():
    with pytest.raises(ValueError, match="more than the number of classes"):
        LDA().fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("model", [LDA(store_covariance=True), QDA()], ids=repr)
def test_covariances_too_large_for_memory_are_refused_beforehand(model):
    X = sparse.random_array(
        (5000, 500_000), density=1e-5, random_state=np.random.default_rng(0), format="csr"
    )
    with pytest.raises(ValueError, match=r"would take .* of memory"):
        model.fit(X, np.arange(5000) % 2)


@pytest.mark.parametrize(
    "model", [LDA("lsqr", "auto", n_components=1), QDA(priors=[0.2, 0.3, 0.5])], ids=repr
)
def test_a_saved_model_is_the_same_and_can_be_certified(model, tmp_path):
    X, y = uneven(400)
    save(model.fit(X[:200], y[:200]), tmp_path / "model.rbm")
    loaded = load(tmp_path / "model.rbm")
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    certificate = certify(loaded, X[200:], y[200:])
    assert certificate.errors == np.sum(model.predict(X[200:]) != y[200:])


@pytest.mark.parametrize("family", ["lda", "qda", "least-squares"])
def test_the_command_line_fits_certifies_and_saves(family, tmp_path, capsys):
    X, y = blobs(300, 3, 3, spread=6)
    table = pl.DataFrame(X).with_columns(kind=np.array(["a", "b", "c"])[y])
    table.write_csv(data := tmp_path / "rows.csv")
    saved = tmp_path / "model.rbm"
    with pytest.raises(SystemExit) as ending:
        main(["fit", str(data), "--target", "kind", "--model", family, "--json", "-o", str(saved)])
    assert ending.value.code == 0
    assert json.loads(capsys.readouterr().out)["certificate"]["bound"] < 0.3
    model = load(saved)
    initials = {"lda": "Linear", "qda": "Quadratic", "least-squares": "LeastSquares"}
    assert type(model.best_estimator_[-1]).__name__.startswith(initials[family])
    assert np.mean(model.predict(table.drop("kind")) == table["kind"].to_numpy()) > 0.85
