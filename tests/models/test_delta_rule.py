import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from versions import peer_strength

from riskbound import DeltaRuleClassifier, LeastSquaresClassifier, load, save
from riskbound.cli import main
from riskbound.runtime.errors import InputError

RULES = [{}, {"activation": "logistic"}, {"activation": "tanh"}, {"loss": "cross_entropy"}]
each_rule = pytest.mark.parametrize("rule", RULES, ids=repr)
stopping_early = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def one_hot(y):
    table = np.eye(y.max() + 1)[y]
    return table[:, 1:] if table.shape[1] == 2 else table


def least_squares_scores(X, y, weights=1.0):
    Z = np.c_[np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)]
    roots = np.sqrt(weights * np.ones(len(X)))[:, None]
    return np.squeeze(Z @ np.linalg.lstsq(Z * roots, (2 * one_hot(y) - 1) * roots)[0])


def errors_and_deltas(rule, scores, targets):
    """Straight from the definitions."""
    if rule.get("loss"):
        if scores.shape[1] > 1:
            return -(targets * log_softmax(scores, 1)).sum(1), softmax(scores, 1) - targets
        return (np.logaddexp(0, scores) - targets * scores).sum(1), expit(scores) - targets
    miss, slope = {
        None: (scores - (2 * targets - 1), 1),
        "logistic": (expit(scores) - targets, expit(scores) * expit(-scores)),
        "tanh": (np.tanh(scores) - (2 * targets - 1), 1 - np.tanh(scores) ** 2),
    }[rule.get("activation")]
    return (miss**2).sum(1) / 2, miss * slope


@given(seed=st.integers(0, 10**6), n_classes=st.integers(2, 4))
def test_converges_to_the_closed_form_whatever_the_units(seed, n_classes):
    X, y = blobs(80, 4, n_classes, seed=seed)
    X, weights = X * [1e-5, 1, 1e4, 1e6] + [0, 1e3, 0, 1.7e9], 0.1 + np.arange(80) % 5
    model = DeltaRuleClassifier(tol=1e-9).fit(X, y, sample_weight=weights)
    assert model.converged_
    assert_allclose(model.decision_function(X), least_squares_scores(X, y, weights), atol=1e-7)
    assert np.all(np.diff(model.error_history_) < 1e-12)


@pytest.mark.parametrize("learning_rate", ["adaptive", "constant"])
def test_the_limit_is_the_least_squares_classifier(learning_rate):
    X, y = blobs(100, 4, 3)
    ours = DeltaRuleClassifier(learning_rate=learning_rate, tol=1e-11).fit(X, y)
    closed = LeastSquaresClassifier().fit(X, y)
    assert_allclose(ours.coef_, closed.coef_, atol=1e-9)
    assert_allclose(ours.intercept_, closed.intercept_, atol=1e-9)


def test_momentum_reaches_the_optimum_where_the_plain_rule_crawls():
    X, y = blobs(200, 6)
    X = X + 10 * X.sum(axis=1, keepdims=True)
    model = DeltaRuleClassifier(max_iter=2000).fit(X, y)
    assert_allclose(model.decision_function(X), least_squares_scores(X, y), atol=1e-4)
    with pytest.warns(ConvergenceWarning, match="learning_rate='adaptive'"):
        assert model.set_params(learning_rate="constant").fit(X, y).optimality_ > 0.1


@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_small_batches_reach_the_closed_form_and_optimality_is_the_distance(batch_size, form):
    X, y = blobs(200, 5, density=0.5)
    model = DeltaRuleClassifier(batch_size=batch_size, tol=1e-3).fit(form(X), y)
    distance = np.sqrt(np.mean((model.decision_function(X) - least_squares_scores(X, y)) ** 2))
    assert distance == pytest.approx(model.optimality_)
    assert distance <= 1e-3


@stopping_early
@each_rule
@pytest.mark.parametrize(("n_classes", "batch_size"), [(2, 1), (3, 7), (3, 30)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_update_is_the_textbooks(rule, n_classes, batch_size, form, monkeypatch):
    monkeypatch.setattr("riskbound.solvers.sgd.delta_error.CHUNK_VALUES", 50)
    X, y = blobs(30, 4, n_classes, density=0.5)
    Z, targets = np.c_[np.ones(30), (X - X.mean(axis=0)) / X.std(axis=0)], one_hot(y)
    theta = np.zeros((5, targets.shape[1]))
    for t, first in enumerate([*range(0, 30, batch_size)] * 2, start=1):
        rows = slice(first, first + batch_size)
        deltas = errors_and_deltas(rule, Z[rows] @ theta, targets[rows])[1]
        theta -= 0.1 / t**0.3 * Z[rows].T @ deltas / batch_size
    schedule = {"learning_rate": "invscaling", "eta0": 0.1, "power_t": 0.3}
    model = DeltaRuleClassifier(
        **rule, **schedule, batch_size=batch_size, shuffle=False, max_iter=2
    )
    assert_allclose(model.fit(form(X), y).decision_function(X), np.squeeze(Z @ theta), atol=1e-12)
    assert len(model.error_history_) == 3
    error = errors_and_deltas(rule, Z @ theta, targets)[0].mean()
    assert model.error_history_[-1] == pytest.approx(error)


@pytest.mark.parametrize("rule", RULES[1:3], ids=repr)
def test_a_squashed_error_is_at_its_minimum(rule):
    X, y = blobs(150, 3)
    model = DeltaRuleClassifier(**rule, learning_rate="constant").fit(X, y)

    def error(w):
        return errors_and_deltas(rule, (X @ w[1:] + w[0])[:, None], one_hot(y))[0].mean()

    assert model.error_history_[-1] == pytest.approx(minimize(error, np.zeros(4)).fun, rel=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_cross_entropy_gives_logistic_regression(n_classes, fit_intercept):
    X, y = blobs(200, 3, n_classes)
    ours = DeltaRuleClassifier("cross_entropy", fit_intercept=fit_intercept).fit(X, y)
    peer = LogisticRegression(**peer_strength(np.inf), tol=1e-10, fit_intercept=fit_intercept)
    peer.fit(X, y)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-4)
    assert not hasattr(DeltaRuleClassifier(), "predict_proba")


@stopping_early
@each_rule
@given(seed=st.integers(0, 10**6), batch_size=st.sampled_from([None, 1, 8]))
def test_the_default_rate_is_safe_with_heavy_tails(rule, seed, batch_size):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_cauchy((60, 1)) + rng.standard_cauchy((60, 5)) / 10, np.arange(60) % 3
    model = DeltaRuleClassifier(
        **rule, batch_size=batch_size, learning_rate="constant", max_iter=20
    )
    history = model.fit(X, y, sample_weight=rng.exponential(size=60)).error_history_
    assert np.all(np.diff(history) < 1e-12) if batch_size is None else max(history) < 5 * history[0]


@pytest.mark.parametrize("batch_size", [None, 1])
@pytest.mark.parametrize("eta0", [5.0, 1e300])
def test_divergence_is_reported_and_the_adaptive_rate_recovers(batch_size, eta0):
    X, y = blobs(100, 3)
    model = DeltaRuleClassifier(batch_size=batch_size, eta0=eta0, tol=1e-2)
    assert model.fit(X, y).converged_
    with pytest.warns(ConvergenceWarning, match="diverged.*Lower eta0 to 0"):
        model.set_params(learning_rate="constant").fit(X, y)
    assert not model.converged_
    assert np.isfinite([*model.coef_[0], *model.error_history_, model.optimality_]).all()


def test_a_saturated_activation_is_not_taken_for_an_optimum():
    model = DeltaRuleClassifier(activation="tanh", learning_rate="constant", eta0=1e9, max_iter=5)
    with pytest.warns(ConvergenceWarning, match="adaptive"):
        model.fit(*blobs(100, 3))


def test_a_signal_hidden_between_two_timestamps_is_not_missed_in_silence():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    start = rng.uniform(1.6e9, 1.7e9, 100).repeat(2)
    with pytest.warns(ConvergenceWarning, match="LeastSquaresClassifier"):
        DeltaRuleClassifier(max_iter=50).fit(np.c_[start, start + 60 * y], y)


def test_repeated_and_constant_columns_do_no_harm():
    X, y = blobs(100, 3)
    padded = np.c_[X, 2 * X[:, 0], np.full(100, 3.0)]
    scores = DeltaRuleClassifier().fit(padded, y).decision_function(padded)
    assert_allclose(scores, least_squares_scores(X, y), atol=1e-4)


@pytest.mark.parametrize("rule", RULES[1:], ids=repr)
@pytest.mark.parametrize("events_at_zero", [0, 3])
def test_separation_is_reported_even_when_the_gradient_has_faded(rule, events_at_zero):
    X, y = np.repeat([[0.0], [1.0]], [8, 4], axis=0), np.arange(12) >= 8 - events_at_zero
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        model = DeltaRuleClassifier(**rule, tol=1e-2, max_iter=500).fit(X, y)
    assert not model.converged_


def test_a_long_descent_towards_no_optimum_does_not_ask_for_more_epochs():
    with pytest.warns(ConvergenceWarning, match="no optimum"):
        DeltaRuleClassifier("cross_entropy", max_iter=1000).fit(*load_iris(return_X_y=True))


@pytest.mark.parametrize("options", [[], ["--probability"]], ids=repr)
def test_the_command_line_fits_certifies_and_saves_it(options, tmp_path):
    X, y = blobs(300, 3, 3, spread=2)
    table = pd.DataFrame(X, columns=list("abc"))
    data, saved = str(tmp_path / "rows.csv"), str(tmp_path / "model.rbm")
    table.assign(y=y).to_csv(data, index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["fit", data, "--target", "y", "--model", "delta-rule", "-o", saved, *options])
    model = load(saved)
    assert isinstance(model.best_estimator_[-1], DeltaRuleClassifier)
    assert model.best_estimator_[-1].converged_
    assert hasattr(model, "predict_proba") == bool(options)
    assert np.mean(model.predict(table).astype(int) != y) < model.certificate_.bound < 0.6


def test_wide_sparse_rows_are_fitted():
    X, y = blobs(60, 1500, density=0.05)
    for batch_size in (None, 1):
        model = DeltaRuleClassifier(batch_size=batch_size).fit(sparse.csr_array(X), y)
        assert_allclose(model.decision_function(X), 2 * y - 1, atol=1e-3)


@stopping_early
def test_partial_fit_on_the_same_rows_is_fit(tmp_path):
    X, y = blobs(50, 3, 3)
    settings = {"batch_size": 4, "shuffle": False, "learning_rate": "invscaling"}
    stream = DeltaRuleClassifier(**settings, max_iter=1).fit(X, y)
    save(stream.partial_fit(X, y), tmp_path / "model.rbm")
    stream = load(tmp_path / "model.rbm").partial_fit(X, y)
    whole = DeltaRuleClassifier(**settings, max_iter=3).fit(X, y)
    assert_allclose(stream.coef_, whole.coef_)
    assert_allclose(stream.error_history_, whole.error_history_)


@pytest.mark.parametrize(("part", "batch_size"), [(1, None), (25, None), (100, 1)])
def test_a_stream_of_raw_rows_approaches_the_closed_form(part, batch_size):
    X, y = blobs(200, 2, spread=3)
    X, weights = X * [1e3, 1e-2] + [1.7e9, 0], np.where(y, 3.0, 1.0)
    models = [DeltaRuleClassifier(batch_size=batch_size) for _ in range(2)]
    for model, rows in zip(models, [X, sparse.csr_array(X)], strict=True):
        for first in range(0, 200, part):
            now = slice(first, first + part)
            model.partial_fit(rows[now], y[now], classes=[0, 1], sample_weight=weights[now])
    scores = models[0].decision_function(X)
    assert np.sqrt(np.mean((scores - least_squares_scores(X, y, weights)) ** 2)) < 0.2
    assert_allclose(models[1].decision_function(X), scores, atol=1e-6)


def test_a_stream_skips_rows_of_weight_zero():
    X, y = blobs(60, 2, 3)
    model = DeltaRuleClassifier(class_weight={0: 0}).partial_fit(X[y == 0], y[y == 0], [0, 1, 2])
    without = DeltaRuleClassifier().partial_fit(X[y > 0], y[y > 0], [1, 2])
    assert_array_equal(model.partial_fit(X, y).predict(X), without.predict(X))


@pytest.mark.parametrize(
    ("settings", "classes", "message"),
    [
        ({}, None, "must list all the labels"),
        ({}, [0, 2], "label 1, which is not among"),
        ({"class_weight": "balanced"}, [0, 1], "give a dict"),
        ({"loss": "cross_entropy", "activation": "tanh"}, [0, 1], "needs probabilities"),
    ],
)
def test_a_wrong_stream_is_refused_by_name(settings, classes, message):
    with pytest.raises(InputError, match=message):
        DeltaRuleClassifier(**settings).partial_fit(*blobs(20, 2), classes=classes)
