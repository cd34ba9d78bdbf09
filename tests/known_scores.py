"""Scores whose true AUC and Brier score are known, for tests and benchmarks.

A scenario takes a random generator, and returns how far each bound is on the safe side of the
truth. A negative figure is a failure.
"""

import warnings
from datetime import date, timedelta
from functools import cache, partial

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtr, ndtri
from sklearn.base import BaseEstimator, ClassifierMixin

from riskbound import CertifiedClassifier, certify
from riskbound.theory import auc_lower_limit, betting_lower_limit

DELTA = 0.05
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS /= WEIGHTS.sum()
DISTANCE, PREVALENCE, ROWS = 1.5, 0.2, 600


# The functions, with the whole risk.


def normal(auc, events, others, rng, spread=1.0, identical=True):
    is_event = np.arange(events + others) < events
    noise = rng.normal(size=len(is_event))
    scores = np.where(is_event, spread * noise + np.hypot(1, spread) * ndtri(auc), noise)
    return [auc - auc_lower_limit(is_event, scores, DELTA, identical=identical)]


def levels(high, low, events, others, rng):
    """Each class has these chances of each of a few scores."""
    scores = np.r_[rng.choice(len(high), events, p=high), rng.choice(len(low), others, p=low)]
    auc = np.dot(high, np.cumsum(low) - np.divide(low, 2))
    return [auc - auc_lower_limit(np.arange(len(scores)) < events, scores, DELTA)]


def brier(shift, slope, rows, rng, boldness=1.0):
    """The true log odds are normal, and the model states `boldness` times them."""
    odds = shift + slope * rng.normal(size=rows)
    losses = (expit(boldness * odds) - (rng.random(rows) < expit(odds))) ** 2
    true, stated = (expit(each * (shift + slope * NODES)) for each in (1, boldness))
    truth = WEIGHTS @ (true * (1 - stated) ** 2 + (1 - true) * stated**2)
    return [1 - betting_lower_limit(1 - losses, DELTA) - truth]


FUNCTIONS = {
    "AUC 0.9; 50 events, 950 others": partial(normal, 0.9, 50, 950),
    "AUC 0.9; 200, 800": partial(normal, 0.9, 200, 800),
    "AUC 0.9; 500, 500": partial(normal, 0.9, 500, 500),
    "AUC 0.9; 200, 800; as for a series": partial(normal, 0.9, 200, 800, identical=False),
    "AUC 0.98; 50, 950": partial(normal, 0.98, 50, 950),
    "AUC 0.7; 10, 990": partial(normal, 0.7, 10, 990),
    "AUC 0.8; 200, 800; the events' scores 3 times as spread": partial(
        normal, 0.8, 200, 800, spread=3
    ),
    "AUC 0.825; 200, 800; three tied scores": partial(
        levels, [0.1, 0.3, 0.6], [0.6, 0.3, 0.1], 200, 800
    ),
    "AUC 0.9; 100, 900; an event beats all others or none": partial(
        levels, [0.1, 0, 0.9], [0, 1, 0], 100, 900
    ),
    "Brier score; 1,000 rows": partial(brier, 0, 2.5, 1000),
    "Brier score; 1,000 rows; a rare class": partial(brier, -4.5, 1.5, 1000),
    "Brier score; 200 rows; too sure": partial(brier, 0, 2, 200, boldness=3),
}


# Whole certificates.


class Column(ClassifierMixin, BaseEstimator):
    """Its log odds are those of one column, if an event adds `DISTANCE` to a normal variable."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X=None, y=None):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        x = X["x"].to_numpy() if isinstance(X, pl.DataFrame) else X[:, self.column]
        return np.c_[1 - chance(x), chance(x)]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def chance(x):
    return expit(logit(PREVALENCE) + DISTANCE * (x - DISTANCE / 2))


def truths(means, y, weights=None):
    """The error rate, AUC and Brier score of rows whose column is normal about these means."""
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights
    cut = DISTANCE / 2 - logit(PREVALENCE) / DISTANCE
    error = weights @ ndtr(np.where(y, cut - means, means - cut))
    auc = ndtr((means[y == 1, None] - means[y == 0]) / 2**0.5).mean()
    return error, auc, weights @ (chance(means[:, None] + NODES) - y[:, None]) ** 2 @ WEIGHTS


@cache
def usual_truths():
    return truths(np.array([0, DISTANCE]), np.arange(2), np.array([1 - PREVALENCE, PREVALENCE]))


def margins(certificate, truth=None):
    error, auc, score = truth or usual_truths()
    rates = certificate.rates
    return [rates["brier"] - score, auc - rates["auc"], certificate.bound - error]


def draw(rng, rows=ROWS, columns=4):
    y = (rng.random(rows) < PREVALENCE).astype(int)
    return rng.normal(size=(rows, columns)) + DISTANCE * y[:, None], y


def independent(rng):
    return margins(certify(Column().fit(), *draw(rng), independent=True))


def required(rng):
    found = certify(Column().fit(), *draw(rng), require={"recall": 0.8}, independent=True)
    cut = DISTANCE / 2 + (logit(found.threshold) - logit(PREVALENCE)) / DISTANCE
    return [*margins(found)[:2], ndtr(DISTANCE - cut) - found.rates["recall"]]


def grouped(rng):
    """Each of 150 groups has ten rows, which are nearly the same."""
    X, y = (each.repeat(10, axis=0) for each in draw(rng, 150))
    X = 0.99 * (X - DISTANCE * y[:, None]) + 0.0199**0.5 * rng.normal(size=X.shape)
    groups = np.arange(len(y)) // 10
    return margins(certify(Column().fit(), X + DISTANCE * y[:, None], y, groups=groups))


def copied(rng):
    X, y = (each.repeat(8, axis=0) for each in draw(rng, 200))
    return margins(certify(Column().fit(), X, y))


def series(x, y):
    days = pl.date_range(date(2020, 1, 1), date(2020, 1, 1) + timedelta(len(y) - 1), eager=True)
    certificate = certify(Column().fit(), pl.DataFrame({"day": days, "x": x}), y)
    assert "period" in certificate.details
    return certificate


def drifting(rng):
    """The column loses its power in the course of the period."""
    y = draw(rng)[1]
    means = y * np.linspace(2 * DISTANCE, 0, ROWS)
    return margins(series(means + rng.normal(size=ROWS), y), truths(means, y))


def in_runs(rng):
    """The labels last ten days each, and the noise about twenty."""
    y = draw(rng, 200)[1].repeat(10)
    noise = lfilter([0.19**0.5], [1, -0.9], rng.normal(size=len(y) + 100))[100:]
    return margins(series(DISTANCE * y + noise, y))


def chosen(rng):
    """Sixteen candidates are equally good, and the luckiest wins."""
    model = CertifiedClassifier(Column(), {"column": range(16)}, holdout=0.9, independent=True)
    return margins(model.fit(*draw(rng, columns=16)).certificate_)


CERTIFICATES = {
    "Independent rows": independent,
    "A required recall": required,
    "Groups of near copies": grouped,
    "Every row eight times": copied,
    "A period with drift": drifting,
    "A series with runs": in_runs,
    "The best of 16 by its bound": chosen,
}


def slacks(scenario, runs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.array([scenario(np.random.default_rng([7, run])) for run in range(runs)])
