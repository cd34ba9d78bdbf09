"""Operating points on sources whose true rates are known exactly.

A source is a finite population of rows, each with its scores and its chance of each class, so every
rate at every threshold is a weighted sum. A model reads a row's scores by the row's number.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from riskbound import CertifiedClassifier, InputError
from riskbound.certification.bounds.operating import operate
from riskbound.certification.bounds.thresholds import Tests as HeldOut
from riskbound.certification.rates import RATES
from riskbound.certification.wrappers.operating import OperatingPoint, Requirement

CONFIDENCE, POSITIVE = 0.95, 1


class Lookup(ClassifierMixin, BaseEstimator):
    """The first column of X is the number of a row of `scores`."""

    def __init__(self, scores):
        self.scores = scores

    def fit(self, X=None, y=None):
        self.classes_ = np.arange(self.scores.shape[1])
        return self

    def predict_proba(self, X):
        return self.scores[np.asarray(X)[:, 0].astype(int)]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


@dataclass(frozen=True)
class Source:
    scores: np.ndarray  # By row and class.
    shares: np.ndarray  # Of the whole population, by row and class.

    def draw(self, rng, n_rows):
        ends = self.shares.cumsum()
        rows, y = np.divmod(
            np.searchsorted(ends, rng.random(n_rows) * ends[-1]), self.shares.shape[1]
        )
        return rows[:, None], y

    def rates(self, name, threshold):
        """At the operating point of that name. It is worked out apart from the library's code."""
        scores, shares = self.scores, self.shares
        answers, found = scores.argmax(axis=1), {}
        if name == "coverage":
            sets = scores >= threshold
            found = {"coverage": shares[sets].sum(), "set size": shares.sum(axis=1) @ sets.sum(1)}
        elif name == "answered-error":
            answers = np.where(scores.max(axis=1) >= threshold, answers, -1)
        else:
            others = np.where(np.arange(scores.shape[1]) == POSITIVE, -1, scores).argmax(axis=1)
            answers = np.where(flags := scores[:, POSITIVE] >= threshold, POSITIVE, others)
            caught, flagged = shares[flags, POSITIVE].sum(), shares[flags].sum()
            prevalence = shares[:, POSITIVE].sum()
            found["recall"], found["fpr"] = (
                caught / prevalence,
                (flagged - caught) / (1 - prevalence),
            )
            found["precision"] = caught / flagged if flagged else 1.0
        wrong = shares * (answers[:, None] != np.arange(scores.shape[1]))
        if name == "answered-error":
            found["answered"] = answered = shares[answers >= 0].sum()
            found[name] = wrong[answers >= 0].sum() / answered if answered else 0.0
        return found | {"error": wrong.sum(), "classes": wrong.sum(axis=0) / shares.sum(axis=0)}

    def failures(self, certificate):
        """Whether the required rate's bound is false, and whether any statement is."""
        name = next(iter(certificate.details["require"]))
        true, slack = self.rates(name, certificate.threshold), 1e-12
        failed = {
            each: RATES[each].as_loss(true[each]) > RATES[each].as_loss(bound) + slack
            for each, bound in certificate.rates.items()
            if each in true
        }
        others = [true["error"] > certificate.bound + slack]
        others += [
            true["classes"][k] > bound + slack for k, bound in certificate.class_bounds.items()
        ]
        if "recall" in true:
            beats = true["recall"] > true["fpr"]
        else:
            beats = true.get("answered-error", true["error"]) < 1 - self.shares.sum(axis=0).max()
        others.append(certificate.beats_guessing and not beats)
        return failed[name], any([*failed.values(), *others])


def two_classes(offset=-1.5, slope=2.5, levels=None, top=None):
    """With `levels` the scores tie. With `top`, the highest 2% are right only that often."""
    z = np.linspace(-4, 4, 4001)
    chances = scores = expit(offset + slope * z)
    scores = scores if levels is None else np.round(scores * levels) / levels
    chances = chances if top is None else np.where(z > 2.05, top, chances)
    shares = np.exp(-(z**2) / 2)[:, None] * np.c_[1 - chances, chances]
    return Source(np.c_[1 - scores, scores], shares / shares.sum())


def five_classes(levels=None):
    """The last class has about 1% of the rows."""
    logits = 3 * np.random.default_rng(0).normal(size=(4000, 5)) + [1, 0, 0, 0, -6]
    chances, scores = softmax(logits, axis=1), softmax(1.3 * logits, axis=1)
    scores = scores if levels is None else np.round(scores * levels) / levels
    return Source(scores, chances / chances.sum())


def of_rows(scores, y):
    """A model's scores on real rows, as the population."""
    return Source(scores, np.eye(scores.shape[1])[y] / len(y))


SOURCES = {
    "smooth": two_classes(),
    "ties": two_classes(levels=10),
    "rare": two_classes(-6.5),
    "noisy top": two_classes(top=0.5),
    "no signal": Source(two_classes().scores, two_classes(0, 0).shares),
    "five classes": five_classes(),
    "five classes, ties": five_classes(levels=10),
}


def certified(source, require, held_out, inner, confidence=CONFIDENCE):
    """As `fit` does it once its model is chosen. None if the target is refused."""
    classes = list(range(source.scores.shape[1]))
    asked = Requirement.of(require, POSITIVE, classes)
    point = OperatingPoint.around(Lookup(source.scores).fit(), asked)
    tests = HeldOut.in_memory(point.scored(*held_out, classes), [slice(None)], classes, False)
    try:
        start = None if asked.is_monotone else point.scored(*inner, classes)
        return operate(point, tests, confidence, start)[1]
    except InputError as refusal:
        return _unless_a_fault(refusal)


def _unless_a_fault(refusal):
    if not any(words in str(refusal) for words in ("is not shown", "already gives")):
        raise refusal


def on_scores(source, require, n_rows, rng):
    return certified(source, require, source.draw(rng, n_rows), source.draw(rng, 2 * n_rows))


def _fitted(source, require, X, y, rng, **related):
    """A further column tells apart the rows that are not copies."""
    positive = POSITIVE if require.keys() & {"recall", "fpr", "precision"} else None
    model = CertifiedClassifier(
        Lookup(source.scores), require=require, positive=positive, holdout=0.5
    )
    X = X if X.shape[1] > 1 else np.c_[X, rng.random(len(y))]
    try:
        return model.fit(X, y, **related).certificate_
    except InputError as refusal:
        return _unless_a_fault(refusal)


def in_groups(source, require, n_rows, rng):
    """Each group has one to five rows, all with one score and one label."""
    X, y = source.draw(rng, 2 * n_rows)
    groups = np.arange(len(y)).repeat(rng.integers(1, 6, len(y)))
    return _fitted(source, require, X[groups], y[groups], rng, groups=groups)


def with_copies(source, require, n_rows, rng):
    """The positive rows are oversampled, and nothing says so."""
    X, y = source.draw(rng, 3 * n_rows)
    rows = np.arange(len(y)).repeat(np.where(y == POSITIVE, 3, 1))
    return _fitted(source, require, np.c_[X, rng.random(len(y))][rows], y[rows], rng)


def in_time(source, require, n_rows, rng):
    """The earlier half comes from an easier source than the period that is certified."""
    early, late = two_classes(slope=4).draw(rng, n_rows), source.draw(rng, n_rows)
    X, y = (np.concatenate(each) for each in zip(early, late, strict=True))
    return _fitted(source, require, X % len(source.scores), y, rng, time=np.arange(len(y)))


def in_runs(source, require, n_rows, rng):
    """A row keeps the score and the label of the one before it four times in five."""
    n_rows *= 18
    kept = np.maximum.accumulate(np.arange(n_rows) * (rng.random(n_rows) < 0.2))
    X, y = source.draw(rng, n_rows)
    return _fitted(source, require, X[kept], y[kept], rng, time=np.arange(n_rows))


def outcomes(run, source, require, n_rows, runs):
    """By run: whether there was a certificate, and its two `failures`."""
    found = (run(source, require, n_rows, np.random.default_rng(seed)) for seed in range(runs))
    return np.array(
        [(False,) * 3 if each is None else (True, *source.failures(each)) for each in found]
    )
