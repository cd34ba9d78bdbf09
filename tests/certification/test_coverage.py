"""The whole public fit, repeated where the true risk is known, and again with faults planted.

`python -m benchmarks.coverage` runs the same scenarios 1,000 times each.
"""

import math
from dataclasses import replace

import numpy as np
import pytest
from fixed_split import split_rows
from known_risk import (
    NOISE,
    PLANE,
    SCENARIOS,
    WIDE,
    MeanDifference,
    OnDraws,
    allowed_violations,
    scenario,
    slacks,
)
from scipy.stats import binom
from sklearn.base import BaseEstimator, ClassifierMixin

from riskbound import SVC, CertifiedClassifier, LogisticRegression
from riskbound.certification import certificate
from riskbound.certification.bounds.theorems import compression, pac_bayes
from riskbound.certification.data.dependence import Dependence, Holdout
from riskbound.certification.fitting import methods
from riskbound.runtime.errors import InputError
from riskbound.theory.pac_bayes import gibbs_bound

TRIALS = {
    "holdout": 100,
    "holdout-grid": 40,
    "groups": 40,
    "default-search": 4,
    "default-groups": 4,
    "shortcuts": 10,
}
LEAKY_PRIOR = scenario(NOISE, 100, LogisticRegression(), method="pac-bayes", set_aside=0.2)
TRUNCATED = scenario(PLANE, 300, SVC(gamma=1.0, max_iter=3), method="compression")


def fails(run, trials):
    """Whether a bound is violated more often than chance allows."""
    violations = 0
    for slack in slacks(run, trials):
        violations += (slack < 0).any()
        if violations > allowed_violations(trials):
            return True
    return False


def test_allowed_counts():
    assert [allowed_violations(1000), allowed_violations(4000)] == [73, 244]


@pytest.mark.parametrize("name", SCENARIOS)
def test_bound_holds(name):
    assert not fails(SCENARIOS[name], TRIALS.get(name, 20))


class Obedient(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return X[:, 0].astype(int)


def worst_violation_rate(rows=200):
    """Exactly, over every true risk: the fit is run once for each possible count of errors."""
    held_out, y, bounds = split_rows(rows, 0.1, 0)[1], np.arange(rows) % 2, []
    for errors in range(len(held_out) + 1):
        X = np.c_[y ^ np.isin(np.arange(rows), held_out[:errors]), np.arange(rows)]
        bounds.append(CertifiedClassifier(Obedient(), holdout=0.1).fit(X, y).certificate_.bound)
    risks = np.nextafter([bound for bound in bounds if bound < 1], 1)
    return max(binom.pmf(np.flatnonzero(bounds < p), len(held_out), p).sum() for p in risks)


@pytest.mark.usefixtures("fixed_places")
def test_the_bound_spends_exactly_its_share_of_the_risk():
    assert 0.04 - 1e-6 < worst_violation_rate() <= 0.04


@pytest.mark.usefixtures("fixed_places")
def test_the_normal_approximation_is_caught(monkeypatch):
    def normal(k, m, log_delta):
        return min(1.0, (k + 1.645 * math.sqrt(k * (m - k) / m)) / m + 1e-9)

    monkeypatch.setattr(certificate, "binomial_upper_limit", normal)
    assert worst_violation_rate() > 0.05


@pytest.mark.parametrize("name", ["holdout-grid", "per-class"])
def test_an_undivided_delta_is_caught(monkeypatch, name):
    monkeypatch.setattr(certificate, "log_risk", lambda confidence, _: math.log(1 - confidence))
    assert fails(SCENARIOS[name], 100)


def test_the_best_of_five_seeds_is_caught():
    def run(rng):
        X, y = WIDE.draw(rng, 600)
        fits = [OnDraws(MeanDifference(), random_state=s).fit(X, y) for s in range(5)]
        best = min(fits, key=lambda model: model.certificate_.bound)
        return WIDE.wrong(best).mean(), best.certificate_.bound

    assert fails(run, 200)


def test_training_errors_in_the_binomial_limit_are_caught(monkeypatch):
    by_holdout, everyone = methods.by_holdout, np.arange(300)
    monkeypatch.setattr(
        methods,
        "by_holdout",
        lambda task, rows, ties, _: by_holdout(task, rows, ties, Holdout(everyone, (everyone,))),
    )
    assert fails(SCENARIOS["holdout"], 100)


def test_features_selected_with_all_labels_are_caught():
    def run(rng):
        X, y = NOISE.draw(rng, 60)
        kept = np.abs(y @ X) > np.quantile(np.abs(y @ X), 0.75)
        model = CertifiedClassifier(MeanDifference(), holdout=0.4).fit(X[:, kept], y)
        return np.mean(model.predict(NOISE.X[:, kept]) != NOISE.y), model.certificate_.bound

    assert fails(run, 100)


def test_rows_present_three_times_are_caught():
    def run(rng):
        X, y = (np.repeat(part, 3, axis=0) for part in NOISE.draw(rng, 50))
        model = CertifiedClassifier(MeanDifference(), independent=True).fit(X, y)
        return NOISE.wrong(model).mean(), model.certificate_.bound

    assert fails(run, 100)


def test_counting_every_row_of_a_group_is_caught(monkeypatch):
    monkeypatch.setattr(Dependence, "_counted", lambda _, rows: [np.flatnonzero(rows)])
    assert fails(SCENARIOS["groups"], 40)


def test_a_prior_fitted_on_the_counted_rows_is_caught(monkeypatch):
    assert not fails(LEAKY_PRIOR, 10)
    prove = pac_bayes.prove

    def leaky(model, sample, log_delta):
        return prove(model, replace(sample, aside=np.arange(len(sample.y))), log_delta)

    monkeypatch.setattr(pac_bayes, "THEOREM", replace(pac_bayes.THEOREM, prove=leaky))
    assert fails(LEAKY_PRIOR, 10)


def test_the_gibbs_bound_for_the_deployed_classifier_is_caught(monkeypatch):
    def gibbs(margins, kl, log_delta, theta):
        return gibbs_bound(margins, kl, log_delta=log_delta)

    monkeypatch.setattr(pac_bayes, "pac_bayes_bound", gibbs)
    assert fails(SCENARIOS["pac-bayes"], 20)


def test_the_support_vectors_of_a_truncated_solver_are_caught(monkeypatch):
    with pytest.raises(InputError, match="duality gap"):
        fails(TRUNCATED, 20)
    solve = compression.solve

    def trusting(*arguments):
        machine = solve(*arguments)
        return replace(machine, drift=0.0, kept=machine.solution.coef != 0)

    monkeypatch.setattr(compression, "solve", trusting)
    assert fails(TRUNCATED, 20)
