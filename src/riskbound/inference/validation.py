"""How well a model will do on new rows, by the bootstrap's estimate of optimism.

The model is refitted to each resample. Its score there, less its score on the original rows, is
how much a score on the training rows flatters (Efron, 1983; Harrell, Lee and Mark, 1996).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from riskbound.design.design import Design
from riskbound.inference.estimate import MAX_ITERATIONS, Estimate, estimate, posterior
from riskbound.inference.prediction import Predictor
from riskbound.inference.sample import Sample
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss
from riskbound.runtime.arrays import Bools, Floats, dense
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import stage
from riskbound.solvers.newton.minimise import minimise

MEASURES = ("AUC", "calibration slope", "Brier score")
CERTAIN = 30.0  # The log odds at which a certain prediction counts.


class Validation(NamedTuple):
    """Arrays have a row for each class, or just for the event, and MEASURES as columns."""

    apparent: Floats
    optimism: Floats
    used: int  # The resamples that had every class.
    separated: int


def validate(fit: Estimate, resamples: int, rng: np.random.Generator) -> Validation:
    sample = fit.in_memory("bootstrap")
    if sample.sets is not None:
        raise InputError("A fit to matched sets gives no row a risk of its own to validate.")
    if fit.cone and sample.ordered:
        raise InputError("A fit with infinite estimates cannot be validated. Give a prior.")
    if fit.cone:
        raise InputError("A fit with infinite estimates cannot be validated. Use method='firth'.")
    X = dense(sample.X)

    gaps, separated = [], 0
    for index in range(resamples):
        weights = _resample(sample, rng)
        resample = sample.reweighted(weights)
        if resample.class_totals.all():
            with stage(index, resamples):
                refit = refitted(fit, resample)
                log_p = log_probabilities(refit, X, sample.offset)
                own = _scores(log_p, sample, weights)
                separated += bool(refit.cone)
                if refit.cone and not sample.ordered:
                    own[:, 1] = 1.0  # As for every maximum-likelihood fit, and so in the limit.
                gaps.append(own - _scores(log_p, sample, sample.weights))
    if not gaps:
        raise InputError("No resample had every class in it. Ask for more resamples.")
    apparent = _scores(log_probabilities(fit, X, sample.offset), sample, sample.weights)
    optimism = np.ma.masked_invalid(gaps).mean(axis=0).filled(np.nan)
    return Validation(apparent, optimism, len(gaps), separated)


def refitted(fit: Estimate, sample: Sample) -> Estimate:
    """By the same method or prior, on other rows."""
    return posterior(sample, fit.penalty) if fit.penalty else estimate(sample, fit.method)


def log_probabilities(fit: Estimate, X: Floats, offset: Floats | None) -> Floats:
    return Predictor.of(fit, fit.covariance).log_probabilities(X, offset)


def area_under_curve(scores: Floats, events: Bools, weights: Floats) -> float:
    """The chance that an event outscores a non-event, with a tie counting half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    hits, misses = np.bincount(ranks, weights * events), np.bincount(ranks, weights * ~events)
    return float(hits @ (np.cumsum(misses) - misses / 2) / (hits.sum() * misses.sum()))


def _resample(sample: Sample, rng: np.random.Generator) -> Floats:
    """New weights. Each copy of a row is drawn on its own, or each cluster as a whole."""
    if sample.clusters is None:
        total = sample.weights.sum()
        return rng.multinomial(round(total), sample.weights / total).astype(np.float64)
    count = int(sample.clusters.max()) + 1
    return sample.weights * rng.multinomial(count, np.full(count, 1 / count))[sample.clusters]


def _scores(log_p: Floats, sample: Sample, weights: Floats) -> Floats:
    """MEASURES for each class against the rest."""
    rows = weights > 0
    log_p, labels, weights = log_p[:, rows], sample.labels[rows], weights[rows]
    scores = []
    for k in range(sample.n_classes == 2, sample.n_classes):
        events = labels == k
        log_odds = log_p[k] - logsumexp(np.delete(log_p, k, axis=0), axis=0)
        log_odds = np.nan_to_num(log_odds, posinf=CERTAIN, neginf=-CERTAIN).round(11)
        area = area_under_curve(log_odds, events, weights)
        brier = np.average((np.exp(log_p[k]) - events) ** 2, weights=weights)
        scores.append([area, _calibration_slope(log_odds, events, weights), brier])
    return np.array(scores)


def _calibration_slope(log_odds: Floats, events: Bools, weights: Floats) -> float:
    """Cox's (1958) slope of the outcome on the predicted log odds; NaN where it has no value."""
    hits, misses = log_odds[events], log_odds[~events]
    if hits.min() >= misses.max() or hits.max() <= misses.min():
        return np.nan
    line = LinearObjective(Design(log_odds[:, None]), LogisticLoss(events.astype(int), weights))
    return float(line.to_coef(minimise(line, tol=1e-7, max_iter=MAX_ITERATIONS).coef)[0, 1])
