"""Whole public fits on sources whose true risk is known exactly, for tests and benchmarks.

A source is a finite list of rows, drawn from with replacement. The draws are independent, and any
classifier's true risk is its error on the list.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import polars as pl
from scipy.spatial import KDTree
from scipy.stats import binom
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riskbound import SVC, CertifiedClassifier, LogisticRegression, TableEncoder, certify
from riskbound.certification.search import splits
from riskbound.runtime.errors import DataWarning

DELTA = 0.05
FALSE_ALARMS = 1e-3
LISTED_ROWS = 3000
# Draws from a list repeat, which would be taken for copying and make most bounds easier to keep.
OnDraws = partial(CertifiedClassifier, independent=True)


@dataclass(frozen=True)
class Source:
    X: np.ndarray
    y: np.ndarray

    def draw(self, rng, rows):
        chosen = rng.integers(len(self.y), size=rows)
        return self.X[chosen], self.y[chosen]

    def take(self, rows):
        return Source(self.X[rows], self.y[rows])

    def wrong(self, model):
        return model.predict(self.X) != self.y


def clouds(width, distance):
    """Two Gaussian clouds. At distance 0 the labels are noise."""
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], LISTED_ROWS)
    return Source(rng.normal(size=(len(y), width)) + y[:, None] * distance / 2 / width**0.5, y)


def ring():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(LISTED_ROWS, 2))
    return Source(X, np.where(np.hypot(*X.T) + 0.25 * rng.normal(size=len(X)) > 1.2, 1, -1))


def near_misses():
    """Rows are far on the right side or barely on the wrong one, where random weights do better."""
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], LISTED_ROWS)
    reach = np.where(rng.random(len(y)) < 0.4, -1e-4, 10) * rng.uniform(1, 2, len(y))
    return Source((y * reach)[:, None], y)


WIDE, NOISE, PLANE, APART = clouds(48, 1.4), clouds(100, 0), clouds(2, 2.5), clouds(2, 6)
RING, NEAR_MISSES, FOUR = ring(), near_misses(), clouds(4, 1.4)
RARE = FOUR.take(np.flatnonzero((FOUR.y < 0) | (np.arange(LISTED_ROWS) % 8 == 0)))
COARSE = Source(np.sign(FOUR.X), FOUR.y)
# A few rows come again and again, which looks like copying, and is not.
POPULAR = FOUR.take(np.random.default_rng(0).zipf(1.3, LISTED_ROWS) % LISTED_ROWS)


class MeanDifference(ClassifierMixin, BaseEstimator):
    """A hyperplane on one of `blocks` sets of columns, so that candidates err independently."""

    def __init__(self, block=0, blocks=1):
        self.block, self.blocks = block, blocks

    def fit(self, X, y):
        self.classes_ = np.array([-1, 1])
        self.w_ = (y @ X) * (np.arange(X.shape[1]) % self.blocks == self.block)
        return self

    def decision_function(self, X):
        return X @ self.w_

    def predict(self, X):
        return np.where(self.decision_function(X) > 0, 1, -1)


class NearestRow(ClassifierMixin, BaseEstimator):
    """It remembers every row, so it gains the most from one that is on both sides of a split."""

    def fit(self, X, y):
        self.classes_, self.tree_, self.y_ = np.array([-1, 1]), KDTree(X), y
        return self

    def predict(self, X):
        return self.y_[self.tree_.query(X)[1]]


def among(candidates):
    return MeanDifference(blocks=candidates), {"block": range(candidates)}


# A scenario takes a random generator, and returns the true risks and the bounds issued for them.


def error_rate(source, rows, estimator, grid, rng, **settings):
    model = OnDraws(estimator, grid, **settings).fit(*source.draw(rng, rows))
    return source.wrong(model).mean(), model.certificate_.bound


def together(model, source, prices=(1, 1)):
    """Every statement of one certificate."""
    issued, wrong = model.certificate_, source.wrong(model)
    stakes = np.where(source.y > 0, *prices)
    guessing = min(np.mean(stakes * (source.y == label)) for label in (-1, 1))
    is_false_claim = issued.beats_guessing and np.mean(wrong * stakes) >= guessing
    risks = [wrong.mean(), is_false_claim, *(wrong[source.y == c].mean() for c in (-1, 1))]
    bounds = [issued.bound, 0, *issued.class_bounds.values()]
    if issued.cost_bound is None:
        return risks, bounds
    return [*risks, np.mean(wrong * stakes)], [*bounds, issued.cost_bound]


def each_class(rng):
    model = OnDraws(*among(16)).fit(*WIDE.draw(rng, 300))
    wrong, bounds = WIDE.wrong(model), model.certificate_.class_bounds
    return [wrong[WIDE.y == label].mean() for label in bounds], list(bounds.values())


def joint(rng):
    return together(OnDraws(MeanDifference()).fit(*RARE.draw(rng, 1000)), RARE)


def cost(rng):
    model = OnDraws(*among(2), cost={"fn": 3, "fp": 1}).fit(*WIDE.draw(rng, 300))
    return together(model, WIDE, prices=(3, 1))


def beats_guessing(rng):
    """The model errs on 20.1% and guessing on 20%, so the claim is a violation whenever made."""
    y = np.where(rng.random(1000) < 0.2, 1, -1)
    flipped = rng.random(1000) < np.where(y > 0, 0.1, 0.181 / 0.8)
    issued = certify(SimpleNamespace(predict=np.ravel), np.where(flipped, -y, y)[:, None], y)
    return [0.201, issued.beats_guessing], [issued.bound, 0]


def copied(source, times, rng, rows=300):
    """`times` for each row of the class −1, and of the class 1."""
    X, y = source.draw(rng, rows)
    copies = rng.permutation(np.repeat(np.arange(rows), np.where(y > 0, *times[::-1])))
    model = CertifiedClassifier(NearestRow()).fit(X[copies], y[copies])
    return source.wrong(model).mean(), model.certificate_.bound


def as_table(X, **more):
    return pl.DataFrame(X, [f"x{j}" for j in range(X.shape[1])], orient="row").with_columns(**more)


def on_tables(model, source, **more):
    return np.mean(model.predict(as_table(source.X, **more)) != source.y), model.certificate_.bound


def customers(rng):
    """Nothing says that `customer_id` marks groups, and the hard customers have the most rows."""
    X, y = FOUR.draw(rng, 200)
    names = np.repeat(np.arange(len(y)), np.where(y * X.sum(axis=1) > 0, 3, 8))
    table = as_table(X[names], customer_id=names, visit=rng.random(len(names)))
    model = CertifiedClassifier(make_pipeline(TableEncoder(), NearestRow())).fit(table, y[names])
    return on_tables(model, FOUR, visit=rng.random(len(FOUR.y)))


def drifting(rng, days=400):
    """Ever more labels are flipped. The truth is the mean error rate of the days held out."""
    (X, y), flips = FOUR.draw(rng, days), np.linspace(0, 0.6, days) ** 2
    dates = np.datetime64("2024-01-01") + np.arange(days)
    model = CertifiedClassifier(make_pipeline(TableEncoder(drop=["date"]), MeanDifference()))
    model.fit(as_table(X, date=dates), np.where(rng.random(days) < flips, -y, y))
    error, bound = on_tables(model, FOUR)
    flipped = flips[-days // 5 :].mean()
    return error * (1 - flipped) + (1 - error) * flipped, bound


def in_runs(rng, days=3000, length=25):
    """A coin sets the label for many days at once, so any model errs half of the time."""
    y = rng.choice([-1, 1], days // length).repeat(length)
    dates = np.datetime64("2024-01-01") + np.arange(days)
    table = as_table(rng.normal(size=(days, 1)), date=dates)
    return 0.5, CertifiedClassifier(DummyClassifier()).fit(table, y).certificate_.bound


def copied_for_a_theorem(rng):
    """The easy rows are there twice, which flatters a count of errors."""
    X, y = PLANE.draw(rng, 300)
    rows = np.repeat(np.arange(len(y)), 1 + (y * X.sum(axis=1) > 1.5))
    model = CertifiedClassifier(LogisticRegression(), method="occam").fit(X[rows], y[rows])
    return PLANE.wrong(model).mean(), model.certificate_.bound


def after_the_outcome(rng):
    X, y = FOUR.draw(rng, 400)
    refund = np.where((y > 0) & (rng.random(len(y)) < 0.9), rng.uniform(5, 50, len(y)), 0)
    model = CertifiedClassifier(make_pipeline(TableEncoder(), MeanDifference()))
    return on_tables(model.fit(as_table(X, refund=refund), y), FOUR, refund=0)


def sorted_by_class(rng):
    X, y = RARE.draw(rng, 2350)
    order = np.argsort(y, kind="stable")
    model = OnDraws(DummyClassifier()).fit(X[order], y[order])
    return RARE.wrong(model).mean(), model.certificate_.bound


def groups(rng):
    """A group is copies of one row. Easy rows have the most, so counting all would flatter."""
    X, y = WIDE.draw(rng, 200)
    names = np.repeat(np.arange(len(y)), np.where(y * X.sum(axis=1) > 0, 5, 1))
    model = OnDraws(MeanDifference()).fit(X[names], y[names], groups=names)
    return WIDE.wrong(model).mean(), model.certificate_.bound


def disagreement(rng):
    model = OnDraws(*among(2), method="disagreement")
    model.fit(*WIDE.draw(rng, 200), X_unlabelled=WIDE.draw(rng, 500)[0])
    return WIDE.wrong(model).mean(), model.certificate_.bound


def shortcuts(rng):
    """Warm starts and dropped candidates, which a table so small would not otherwise get."""
    with patch.object(splits, "COSTLY_ROWS", 0):
        return error_rate(RING, 200, SVC(), {"C": [0.1, 1, 10], "gamma": [0.01, 1]}, rng)


def by_default(source, rng, size=1):
    """Every statement of the default search's certificate. A group is `size` copies of a row."""
    X, y = source.draw(rng, 200)
    groups = np.arange(200).repeat(size)
    model = OnDraws().fit(X[groups], y[groups], groups=groups if size > 1 else None)
    return together(model, source)


def scenario(source, rows, estimator=None, grid=None, **settings):
    return partial(error_rate, source, rows, estimator, grid, **settings)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


SCENARIOS = {
    "holdout": scenario(WIDE, 300, MeanDifference()),
    "holdout-grid": scenario(WIDE, 300, *among(16)),
    "per-class": each_class,
    "groups": groups,
    "together": joint,
    "beats-guessing": beats_guessing,
    "cost": cost,
    "copies": partial(copied, FOUR, (3, 3)),
    "oversampled": partial(copied, RARE, (1, 8)),
    "coarse": partial(copied, COARSE, (1, 1), rows=1000),
    "coarse-copies": partial(copied, COARSE, (4, 4), rows=500),
    "popular-rows": partial(copied, POPULAR, (1, 1), rows=1000),
    "customers": customers,
    "in-time": drifting,
    "in-runs": in_runs,
    "occam-copies": copied_for_a_theorem,
    "after-the-outcome": after_the_outcome,
    "sorted-by-class": sorted_by_class,
    "default-search": partial(by_default, RING),
    "default-groups": partial(by_default, FOUR, size=4),
    "shortcuts": shortcuts,
    "disagreement": disagreement,
    "vc": scenario(PLANE, 300, scaled(LogisticRegression()), method="vc"),
    "occam": scenario(PLANE, 100, LogisticRegression(), {"C": [0.1, 10]}, method="occam"),
    "compression": scenario(APART, 100, scaled(SVC(C=100)), method="compression", set_aside=0.15),
    "compression-linear": scenario(APART, 60, SVC(kernel="linear", C=100), method="compression"),
    "pac-bayes": scenario(
        NEAR_MISSES, 500, LogisticRegression(fit_intercept=False), method="pac-bayes"
    ),
    "pac-bayes-kernel": scenario(PLANE, 300, SVC(gamma=0.1), method="pac-bayes", set_aside=0.3),
}


def allowed_violations(fits):
    return int(binom.isf(FALSE_ALARMS, fits, DELTA))


def slacks(run, fits):
    """For each fit, how far each bound is above its true risk."""
    for seed in range(fits):
        # Rows of a finite source repeat, by chance.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            risks, bounds = run(np.random.default_rng([seed, 5]))
        yield np.atleast_1d(bounds) - np.atleast_1d(risks)
