"""Required rates: their validity, their thresholds, and what they go with."""

import pickle
from types import SimpleNamespace
from unittest.mock import patch

import known_rates
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known_rates import SOURCES, Lookup, outcomes
from known_risk import allowed_violations
from numpy.testing import assert_array_equal
from scipy.stats import beta, binom
from sklearn import metrics, svm
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskbound as rb
from riskbound.certification.certificate import percent_at_least, percent_at_most
from riskbound.certification.describe import about_threshold
from riskbound.certification.evidence.losses import row_losses
from riskbound.certification.evidence.marks import mark
from riskbound.certification.explaining.card import cutoff_of, points_of

TARGETS = {"recall": 0.9, "fpr": 0.05, "precision": 0.8, "answered-error": 0.05, "coverage": 0.95}
FLAGS = ("recall", "fpr", "precision")
SMOOTH, ALONE = SOURCES["smooth"], {"independent": True}


def draw(n_rows, seed=0, labels=("no", "yes")):
    rng = np.random.default_rng(seed)
    codes = rng.integers(len(labels), size=n_rows)
    return rng.normal(size=(n_rows, 3)) + 1.7 * np.eye(3)[codes], np.array(labels)[codes]


def asked(name, positive="yes"):
    return {"require": {name: TARGETS[name]}, "positive": positive if name in FLAGS else None}


def fit(X, y, name, positive="yes", family="logistic", **options):
    return rb.CertifiedClassifier(family=family, **asked(name, positive), **options).fit(X, y)


def rows_asked_for(refusal):
    return int(str(refusal.value).split("take about ")[1].split()[0].replace(",", ""))


def observed(model, X, y, positive):
    """Each rate, from nothing but what the model returns."""
    predicted = model.predict(X)
    is_answered, flagged = np.not_equal(predicted, None), predicted == positive
    found = {
        "error": np.mean(predicted != y),
        "recall": metrics.recall_score(y == positive, flagged),
        "fpr": flagged[y != positive].mean(),
        "precision": metrics.precision_score(y == positive, flagged),
        "answered": is_answered.mean(),
        "answered-error": np.mean((predicted != y)[is_answered]),
    }
    if hasattr(model, "predict_set"):
        found["coverage"] = model.predict_set(X)[y[:, None] == model.classes_].mean()
    return found


def assert_holds(model, certificate, X, y, positive="yes"):
    """On so many new rows that they are all but the truth. The required rate is not wasted."""
    true = observed(model, X, y, positive)
    assert true["error"] <= certificate.bound
    for name in certificate.rates.keys() & true.keys():
        sign = 1 if name in ("fpr", "answered-error") else -1
        assert sign * (true[name] - certificate.rates[name]) < 0.02
    for name, target in list(certificate.details["require"].items())[:1]:
        assert true[name] == pytest.approx(target, abs=0.1)


@pytest.mark.parametrize(
    ("require", "source", "rows"),
    [
        ({"recall": 0.9}, "smooth", 500),
        ({"recall": 0.8}, "rare", 3000),
        ({"fpr": 0.05}, "ties", 500),
        ({"fpr": 0.05}, "five classes", 500),
        ({"precision": 0.8}, "smooth", 1000),
        ({"answered-error": 0.1}, "five classes", 500),
        ({"coverage": 0.9}, "five classes, ties", 500),
    ],
)
def test_all_statements_hold_together(require, source, rows):
    found = outcomes(known_rates.on_scores, SOURCES[source], require, rows, 60)
    assert found[:, 0].sum() > 50
    assert found[:, 2].sum() <= allowed_violations(60)


def test_a_precision_that_no_threshold_has_is_seldom_certified():
    found = outcomes(known_rates.on_scores, SOURCES["no signal"], {"precision": 0.51}, 500, 100)
    assert found[:, 0].sum() <= allowed_violations(100)


@pytest.mark.filterwarnings("ignore::riskbound.DataWarning")
@pytest.mark.parametrize("run", ["in_groups", "with_copies", "in_time", "in_runs"])
@pytest.mark.parametrize("name", ["recall", "answered-error"])
def test_related_rows_are_allowed_for(run, name):
    target = {"recall": 0.9, "answered-error": 0.12}[name]
    found = outcomes(getattr(known_rates, run), SMOOTH, {name: target}, 400, 5)
    assert found[:, 0].sum() >= 3
    assert found[:, 2].sum() <= 1


@pytest.mark.filterwarnings("ignore::riskbound.DataWarning")
@pytest.mark.parametrize("require", [{"coverage": 0.9}, {"answered-error": 0.2}], ids=str)
def test_oversampling_does_not_make_guessing_look_bad(require):
    rng = np.random.default_rng(0)
    y = (rng.random(6000) < 0.08) * 1
    X, rows = rng.normal(size=(6000, 4)) + 1.2 * np.eye(4)[y], np.arange(6000).repeat(1 + 10 * y)
    model = rb.CertifiedClassifier(family="logistic", require=require).fit(X[rows], y[rows])
    assert observed(model, X, y, 1)["answered-error"] > 1.5 * y.mean()
    assert not model.certificate_.beats_guessing


@pytest.mark.filterwarnings("ignore::riskbound.DataWarning")
def test_groups_count_once_and_runs_count_less():
    rng = np.random.default_rng(0)
    assert known_rates.in_groups(SMOOTH, {"recall": 0.9}, 400, rng).rows == 400
    in_runs = known_rates.in_runs(SMOOTH, {"recall": 0.9}, 400, rng)
    missed, positives = in_runs.details["counts"]["recall"]
    assert in_runs.details["run_length"] > 5
    assert missed < 0.8 * binom.ppf(0.04, positives, 0.1)


@pytest.mark.parametrize("name", ["recall", "fpr"])
def test_the_rank_rule_and_its_bounds_are_as_the_manual_says(name):
    rng = np.random.default_rng(0)
    y = np.r_[np.ones(200, int), np.zeros(800, int)]
    p = 1 / (1 + np.exp(-rng.normal(2 * y - 1)))
    model, X = Lookup(np.c_[1 - p, p]).fit(), np.arange(1000)[:, None]
    found = rb.certify(
        model, X, y, require={name: {"recall": 0.9, "fpr": 0.1}[name]}, independent=True
    )

    def upper(k, n, risk):
        return beta.isf(risk, k + 1, n - k)

    missed, raised = np.sum(p[:200] < found.threshold), np.sum(p[200:] >= found.threshold)
    own, n_own = (missed, 200) if name == "recall" else (raised, 800)
    assert binom.cdf(own, n_own, 0.1) <= 0.04 < binom.cdf(own + 1, n_own, 0.1)
    risk = 0.05 * 0.16 / 3
    M = upper(missed, 200, 0.04 if name == "recall" else 2 * risk)
    F = upper(raised, 800, 0.04 if name == "fpr" else 2 * risk)
    low, high = 1 - upper(800, 1000, risk / 2), upper(200, 1000, risk / 2)
    precision = low * (1 - M) / (low * (1 - M) + (1 - low) * F)
    assert [found.rates[each] for each in FLAGS] == pytest.approx([1 - M, F, precision])
    assert found.bound == pytest.approx(max(P * M + (1 - P) * F for P in (low, high)))
    assert found.class_bounds == pytest.approx({0: F, 1: M})
    assert (found.errors, found.beats_guessing) == (missed + raised, True)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(TARGETS)),
    st.sampled_from([8, 100, None]),
    st.sampled_from([np.float32, np.float64]),
    st.integers(0, 1000),
)
def test_rounding_moves_no_tied_score_across_the_threshold(name, levels, dtype, seed):
    source = known_rates.two_classes(slope=4, levels=levels)
    scores, (X, y) = source.scores.astype(dtype), source.draw(np.random.default_rng(seed), 3000)
    model = Lookup(scores).fit()
    threshold = rb.certify(model, X, y, **asked(name, 1), independent=True).threshold
    assert len(repr(threshold)) <= 10
    if levels is not None or name in ("recall", "fpr"):
        decisive = scores[X[y == (name == "recall"), 0], 1] if levels is None else scores
        nearest = np.abs(decisive.astype(float) - threshold).min()
        assert nearest > 2e-6 * min(threshold, 1 - threshold) or threshold == 0


@pytest.mark.parametrize("labels", [("no", "yes"), ("yes", "zero"), ("a", "yes", "z")])
@pytest.mark.parametrize("name", TARGETS)
def test_a_fit_meets_its_target_and_new_rows_renew_it(name, labels, tmp_path):
    rb.save(fit(*draw(4000, 0, labels), name), tmp_path / "model.rbm")
    model, (X, y) = rb.load(tmp_path / "model.rbm"), draw(20_000, 1, labels)
    assert_holds(model, model.certificate_, X, y)
    assert hasattr(model, "predict_set") == (name == "coverage")

    renewed, true = rb.certify(model, X, y, independent=True), observed(model, X, y, "yes")
    assert renewed.threshold == model.certificate_.threshold
    assert renewed.errors / renewed.rows == pytest.approx(true["error"]) == 1 - model.score(X, y)
    losses = row_losses(mark(model, X, y))
    for each in renewed.details["counts"]:
        is_loss = each in ("fpr", "answered-error")
        assert losses[each].mean() == pytest.approx(true[each] if is_loss else 1 - true[each])
        assert 0 < (renewed.rates[each] - true[each]) * (1 if is_loss else -1) < 0.025


class OnlyProbabilities:
    """It has no `predict`, no `classes_` and no base class, and works in float32."""

    def __init__(self, model):
        self.model = model

    def predict_proba(self, X):
        return self.model.predict_proba(X).astype(np.float32)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("kind", ["boosting", "svm", "pairwise", "bare"])
def test_certify_takes_any_library_s_model_and_leaves_it_alone(kind, name):
    labels = ("a", "yes", "z") if kind == "pairwise" else ("yes", "zero")
    model = {
        "boosting": HistGradientBoostingClassifier(max_iter=10, max_depth=3),
        "svm": svm.SVC(kernel="linear"),
        "pairwise": svm.SVC(kernel="linear", decision_function_shape="ovo"),
        "bare": LogisticRegression(),
    }[kind].fit(*draw(300, 0, labels))
    model = OnlyProbabilities(model) if kind == "bare" else model
    before = pickle.dumps(model)
    certificate = rb.certify(model, *draw(2500, 1, labels), **asked(name))
    X, y = draw(6000, 2, labels)
    applied = rb.apply_threshold(model, certificate)
    assert_holds(applied, certificate, X, y)
    assert pickle.dumps(model) == before
    if name in FLAGS and kind != "pairwise":
        scores = -model.decision_function(X) if kind == "svm" else model.predict_proba(X)[:, 0]
        assert_array_equal(applied.predict(X) == "yes", scores >= certificate.threshold)


@pytest.mark.parametrize("name", ["recall", "answered-error", "coverage"])
def test_a_threshold_is_found_inside_a_pipeline_and_a_search(name, tmp_path):
    (X, y), new = draw(1500), draw(1500, 1)
    model = rb.CertifiedClassifier(family="logistic", **asked(name))
    pipeline = make_pipeline(StandardScaler(), model).fit(5 * X, y)
    scaled = pipeline[0].transform(5 * new[0]), new[1]
    assert rb.certify(pipeline, 5 * new[0], new[1]).rates == rb.certify(model, *scaled).rates
    search = GridSearchCV(model, {"holdout": [0.4]}, cv=2).fit(X, y)
    assert rb.certify(search, *new).rates == rb.certify(search.best_estimator_, *new).rates

    certificate = rb.certify(pipeline, 5 * new[0], new[1], **asked("fpr"))
    for each in (pipeline, rb.apply_threshold(pipeline, certificate)):
        assert not rb.export(each, tmp_path / "m", "sql", verify=5 * new[0]).verification.ties


def test_a_model_with_nothing_but_probabilities_gets_a_report(tmp_path):
    bare = SimpleNamespace(predict_proba=LogisticRegression().fit(*draw(500)).predict_proba)
    applied = rb.apply_threshold(bare, rb.certify(bare, *draw(500, 1), **asked("recall")))
    rb.write_report(applied, tmp_path / "page.html", *draw(500, 2))
    assert "False-alarm rate" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("family", ["logistic", "linear-svm"])
def test_a_new_threshold_replaces_an_old_one(family, tmp_path):
    model, (X, y) = fit(*draw(1500), "recall", family=family), draw(6000, 2)
    with pytest.raises(ValueError, match="the model was fitted on"):
        rb.certify(model, *draw(1500), **asked("fpr"))
    certificate = rb.certify(model, *draw(2000, 1), **asked("fpr"))
    rb.save(rb.apply_threshold(model, certificate), tmp_path / "model.rbm")
    applied = rb.load(tmp_path / "model.rbm")
    assert applied.certificate_ == certificate
    assert_holds(applied, certificate, X, y)
    assert_holds(model, model.certificate_, X, y)


@pytest.mark.parametrize("positive", ["no", "yes"])
@pytest.mark.parametrize("family", ["linear-svm", "scorecard"])
def test_the_scores_the_card_and_scikit_learn_agree_with_predict(family, positive):
    model, (X, y) = fit(*draw(1500), "recall", positive, family), draw(3000, 1)
    predicted = model.predict(X)
    assert_holds(model, model.certificate_, X, y, positive)
    assert_array_equal(model.decision_function(X) > 0, predicted == "yes")
    if family == "scorecard":
        assert_array_equal(points_of(model, X) <= cutoff_of(model), predicted == positive)
    else:
        assert_array_equal(rb.to_sklearn(model).predict(X), predicted)


def test_reasons_are_for_the_flagged_one_of_many_classes():
    X, y = draw(1500, 0, ("a", "yes", "z"))
    model = fit(X, y, "recall")
    assert_array_equal(model.reasons(X[:50]), model.reasons(X[:50], of="yes"))
    with pytest.raises(ValueError, match="No class of scikit-learn's"):
        rb.to_sklearn(model)


def test_a_grid_weights_and_a_precomputed_kernel_go_with_a_required_rate():
    (X, y), (X_new, y_new) = draw(800), draw(3000, 1)
    machine = rb.SVC(kernel="precomputed", class_weight={"yes": 3})
    model = rb.CertifiedClassifier(machine, {"C": [0.01, 0.1]}, **asked("precision"), holdout=0.5)
    model = clone(model).fit(X @ X.T, y, sample_weight=1 + (X[:, 2] > 0))
    assert (model.selection_, model.certificate_.candidates) == ("validation", 1)
    assert_holds(model, model.certificate_, X_new @ X.T, y_new)
    certificate = rb.certify(model, X_new @ X.T, y_new, **asked("recall"))
    assert_holds(rb.apply_threshold(model, certificate), certificate, X_new @ X.T, y_new)


def test_further_targets_are_checked_at_the_first_one_s_threshold():
    model, rows = Lookup(SMOOTH.scores).fit(), SMOOTH.draw(np.random.default_rng(0), 2000)

    def certify(**require):
        return rb.certify(model, *rows, require=require, independent=True)

    found = certify(fpr=0.3, precision=0.5, recall=0.8)
    assert list(found.details["require"]) == list(FLAGS)
    assert (
        min(found.rates["recall"] - 0.8, 0.3 - found.rates["fpr"], found.rates["precision"] - 0.5)
        >= 0
    )
    raised, negatives = found.details["counts"]["fpr"]
    with pytest.raises(ValueError, match=r"false-alarm rate .* not shown.* about [\d,]+ rows"):
        certify(recall=0.8, fpr=raised / negatives + 0.01)
    with pytest.raises(ValueError, match="More rows may not help"):
        certify(recall=0.8, precision=0.9)
    assert certify(answered_error=0.08, answered=0.3).rates["answered"] >= 0.3


def test_too_few_rows_are_refused_before_any_search_with_the_number_that_would_do():
    with (
        patch("riskbound.certification.fitting.methods.choose", side_effect=AssertionError),
        pytest.raises(ValueError, match=r"at least 321 held-out rows of 'yes'.* 3,200 rows in all"),
    ):
        rb.CertifiedClassifier(require={"recall": 0.99}, positive="yes").fit(*draw(1000))
    X, y = np.arange(700)[:, None], np.arange(700) < 321
    model = Lookup(np.c_[~y, y] + 0.0).fit()
    assert rb.certify(model, X, y, require={"recall": 0.99}).rates["recall"] >= 0.99
    with pytest.raises(ValueError, match="there are 320"):
        rb.certify(model, X[1:], y[1:], require={"recall": 0.99})


def test_the_rows_that_a_rare_class_asks_for_mostly_suffice():
    model, rng, enough = Lookup(SOURCES["rare"].scores).fit(), np.random.default_rng(0), []
    for _ in range(200):
        with pytest.raises(ValueError, match="at least 31 held-out rows") as refusal:
            rb.certify(model, *SOURCES["rare"].draw(rng, 700), require={"recall": 0.9}, **ALONE)
        enough.append(SOURCES["rare"].draw(rng, rows_asked_for(refusal))[1].sum() >= 31)
    assert 0.75 < np.mean(enough) < 0.95


def test_a_refusal_asks_for_groups_if_they_are_what_is_counted():
    (X, y), groups = draw(1000), np.arange(1000) // 20
    words = r"One row of each group is counted.* groups in all, in place of 50\. Give more groups"
    with pytest.raises(ValueError, match=words):
        rb.CertifiedClassifier(**asked("recall")).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match=words):
        rb.certify(LogisticRegression().fit(X, y), X, y, groups=groups, **asked("coverage"))


def test_the_rows_that_a_refused_precision_asks_for_mostly_suffice():
    model, rng = Lookup(SMOOTH.scores).fit(), np.random.default_rng(1)
    with pytest.raises(ValueError, match="precision of at least 90% is not shown") as refusal:
        rb.certify(model, *SMOOTH.draw(rng, 400), require={"precision": 0.9}, **ALONE)
    needed = rows_asked_for(refusal)
    assert 400 < needed < 20_000
    assert (
        outcomes(known_rates.on_scores, SMOOTH, {"precision": 0.9}, needed, 20)[:, 0].mean() > 0.7
    )


@pytest.mark.parametrize("name", [None, "recall", "precision"])
def test_certify_takes_an_order_in_time_that_is_no_column(name):
    """Each score and label stands for five days running, and the rows come shuffled."""
    rng, options = np.random.default_rng(0), asked(name, 1) if name else {}
    (X, y), days = SMOOTH.draw(rng, 2000), rng.permutation(10_000)
    X, y = np.c_[X[days // 5], rng.random(len(days))], y[days // 5]
    found = rb.certify(Lookup(SMOOTH.scores).fit(), X, y, time=days, **options)
    assert found.details["run_length"] > 3
    assert found.details["period"] == ["1500" if name == "precision" else "0", "9999"]


@pytest.mark.parametrize(
    ("require", "words"),
    [
        ({"recall": 0.9}, "only flagging every row"),
        ({"fpr": 0.05}, "only flagging no row"),
        ({"precision": 0.1}, "Flagging every row already"),
        ({"coverage": 0.95}, "only a set of every class"),
        ({"answered-error": 0.05}, "More rows may not help"),
    ],
)
def test_a_rule_that_takes_no_model_is_refused(require, words):
    X, y = SMOOTH.draw(np.random.default_rng(0), 1000)
    with pytest.raises(ValueError, match=words):
        rb.certify(Lookup(np.full((4001, 2), 0.5)).fit(), X, y, require=require, independent=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"require": 0.9}, "a rate and its target"),
        ({"require": {}}, "a rate and its target"),
        ({"require": {"auc": 0.9}}, "cannot be required"),
        ({"require": {"recall": 90}}, "between 0 and 1"),
        ({"require": {"fpr": 0}}, "between 0 and 1"),
        ({"require": {"fpr": 1e-300}}, "billions of rows"),
        ({"require": {"recall": float("nan")}}, "between 0 and 1"),
        ({"require": {"answered": 0.5}}, "only together"),
        ({"require": {"answered-error": 0.1, "answered_error": 0.1}}, "twice"),
        ({"require": {"recall": 0.9, "coverage": 0.9}}, "cannot be required together"),
        ({"require": {"recall": 0.9}}, "Say which class"),
        (asked("recall", "maybe"), "not among the labels"),
        (asked("coverage") | {"positive": "yes"}, "has a meaning only"),
        (asked("recall") | {"cost": {"fn": 2, "fp": 1}}, "both set the threshold"),
        (asked("recall") | {"method": "vc"}, "Use method='holdout'"),
        (asked("recall") | {"selection": "bound"}, "chosen by validation"),
    ],
)
def test_what_makes_no_sense_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        rb.CertifiedClassifier(**options).fit(*draw(200))


def test_certify_and_apply_threshold_refuse_what_they_cannot_use():
    X, y = draw(1000)
    model = LogisticRegression().fit(*draw(100, 1))
    with pytest.raises(ValueError, match="neither predict_proba nor decision_function"):
        rb.certify(type("Labels", (), {"predict": model.predict})(), X, y, **asked("recall"))
    with pytest.raises(ValueError, match="has a meaning only"):
        rb.certify(model, X, y, positive="yes")
    with pytest.raises(ValueError, match="with a threshold"):
        rb.apply_threshold(model, rb.certify(model, X, y))
    with pytest.raises(ValueError, match="another model"):
        rb.apply_threshold(svm.SVC().fit(X[:50], y[:50]), rb.certify(model, X, y, **asked("fpr")))


def test_scores_that_are_infinite_or_no_number_break_no_promise():
    scores = np.r_[np.full(100, np.inf), np.arange(800.0), np.full(100, np.nan)]
    model = SimpleNamespace(classes_=[0, 1], decision_function=lambda X: scores[X[:, 0]])
    X, y = np.arange(1000)[:, None], np.arange(1000) % 2
    for require in {"fpr": 0.05}, {"recall": 0.95}:
        with pytest.raises(ValueError, match="takes no model"):
            rb.certify(model, X, y, require=require, independent=True)
    found = rb.certify(model, X, y, require={"recall": 0.8}, independent=True)
    assert not rb.apply_threshold(model, found).predict(X[900:]).any()
    assert "not shown to beat flagging rows at random" in str(found)


def test_the_rule_says_where_the_scores_are_moved_and_if_it_never_abstains():
    X, y = draw(1000)
    assert "moved to 0" in about_threshold(fit(X, y, "recall", family="linear-svm").certificate_)
    assert "moved" not in about_threshold(fit(X, y, "recall").certificate_)
    easy = rb.CertifiedClassifier(family="logistic", require={"answered-error": 0.4}).fit(X, y)
    assert "never abstains" in about_threshold(easy.certificate_)


def test_printed_bounds_are_rounded_to_the_safe_side():
    assert list(map(percent_at_least, [0.8999, 0.29, 0.99949, 0.0, 1.0])) == [
        "89.9%",
        "29.0%",
        "99.949%",
        "0.0%",
        "100.0%",
    ]
    assert list(map(percent_at_most, [0.07, 0.07001])) == ["7.0%", "7.1%"]
