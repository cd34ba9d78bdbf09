"""Models in use whose true rates are known, and are exactly those of their certificates.

A scenario has a model, its certificate, and a function from a generator to a life: the arguments
of `Monitor.update` for one batch after another.
"""

import warnings
from dataclasses import replace
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.integrate import quad
from scipy.special import expit, ndtr
from scipy.stats import norm

from riskbound import DataWarning, Monitor, certify

ERROR, ROWS = 0.1, 500
RARE, GAP = 0.01, 2.5  # The share of the rare class, and how far its scores lie from the others'.


class Sign:
    classes_ = np.array([0, 1])

    def predict(self, X):
        return (np.asarray(X)[:, 0] > 0).astype(int)


class Chances(Sign):
    def predict_proba(self, X):
        chances = expit(GAP * np.asarray(X)[:, 0] - GAP**2 / 2 + np.log(RARE / (1 - RARE)))
        return np.c_[1 - chances, chances]


class Scenario(NamedTuple):
    model: Any
    certificate: Any
    life: Any

    def first_alarm(self, seed, n_batches):
        """The number of the batch that raised it, or None."""
        monitor = Monitor(self.model, certificate=self.certificate)
        batches = islice(self.life(np.random.default_rng(seed)), n_batches)
        return next(
            (at for at, each in enumerate(batches, 1) if monitor.update(**each).alarm), None
        )


def rows(rng, wrong):
    X = rng.normal(size=(len(wrong), 2))
    return {"X": X, "y": (X[:, 0] > 0) ^ wrong}


def at_the_limit(life):
    first = next(life(np.random.default_rng(10**9)))
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return Scenario(Sign(), replace(certify(Sign(), **first), bound=ERROR), life)


def independent():
    def life(rng):
        while True:
            yield rows(rng, rng.random(ROWS) < ERROR)

    return at_the_limit(life)


def costs():
    plain = independent()
    prices = {"false_negative_cost": 5.0, "false_positive_cost": 1.0, "positive": 1}
    certificate = replace(plain.certificate, cost_bound=3 * ERROR, details=prices)
    return plain._replace(certificate=certificate)


def rare_class():
    """Recall, the false-alarm rate, precision, the error rate, the AUC and the Brier score."""

    def life(rng, size=ROWS):
        while True:
            y = (rng.random(size) < RARE).astype(int)
            yield {"X": rng.normal(size=(size, 2)) + GAP * np.c_[y, 0 * y], "y": y}

    def squared_error(x, label):
        chance = Chances().predict_proba([[x]])[0, 1]
        return (chance - label) ** 2 * norm.pdf(x - GAP * label) * (RARE if label else 1 - RARE)

    found = certify(
        Chances(), **next(life(np.random.default_rng(0), 20_000)), require={"recall": 0.8}
    )
    cut = (np.log(found.threshold / (1 - found.threshold) * (1 - RARE) / RARE) + GAP**2 / 2) / GAP
    recall, fpr = ndtr(GAP - cut), ndtr(-cut)
    caught, raised = RARE * recall, (1 - RARE) * fpr
    rates = {"recall": recall, "fpr": fpr, "precision": caught / (caught + raised)}
    rates["auc"] = ndtr(GAP / 2**0.5)
    rates["brier"] = sum(quad(squared_error, -9, 12, (label,))[0] for label in (0, 1))
    return Scenario(Chances(), replace(found, bound=RARE - caught + raised, rates=rates), life)


def returning_groups():
    """The same customers come back each month. Some are always hard, and those have more rows."""

    def life(rng):
        chances = rng.beta(0.1, 0.9, 300)
        while True:
            groups = np.repeat(np.arange(300), 1 + 3 * (chances > 0.5))
            yield rows(rng, rng.random(len(groups)) < chances[groups]) | {"groups": groups}

    return at_the_limit(life)


def copies():
    """A wrong row is there five times, and a tenth of each batch's rows come again in the next."""

    def life(rng):
        earlier = rows(rng, np.zeros(0, bool))
        while True:
            new = rows(rng, wrong := rng.random(300) < ERROR)
            copied = np.repeat(np.arange(300), 1 + 4 * wrong)
            yield {key: np.concatenate([new[key][copied], earlier[key][:30]]) for key in new}
            earlier = new

    return at_the_limit(life)


def runs():
    """Each row keeps the last one's outcome with probability 0.8, so nine rows count as one."""

    def life(rng, size=ROWS):
        for at in count():
            is_drawn = np.append(True, rng.random(size - 1) > 0.8)
            found = rows(rng, (rng.random(size) < ERROR)[np.cumsum(is_drawn) - 1])
            hours = np.datetime64("2025-01-01", "ms") + 3_600_000 * (at * size + np.arange(size))
            yield found | {"X": pl.DataFrame(found["X"]).with_columns(time=hours)}

    return at_the_limit(life)


SCENARIOS = {
    each.__name__.replace("_", "-"): each
    for each in (independent, costs, rare_class, returning_groups, copies, runs)
}
