"""The bounds on the AUC and the Brier score that go with a hold-out certificate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskbound.certification.certificate import GUESSING_SHARE, SCORES_SHARE, Certificate, log_risk
from riskbound.certification.data.counts import run_length
from riskbound.certification.evidence.outputs import Outputs
from riskbound.certification.evidence.ranking import Ranking
from riskbound.runtime.arrays import Ints
from riskbound.theory.betting import auc_lower_limit, betting_lower_limit

_PARTS = {"auc": 3, "brier": 1}  # Of their share, if there are both. People quote the first.


def with_score_bounds(
    certificate: Certificate, tests: Sequence[tuple[Outputs, Ints]], is_series: bool = False
) -> Certificate:
    """Each test is the model's outputs and the true classes. One is valid, so the weakest counts.

    The risk is divided by what the model offers, and never by what the rows turn out to hold.
    """
    model, n_classes = tests[0][0].fitted, len(tests[0][0].own)
    has_chances = hasattr(model, "predict_proba")
    offers = {
        "auc": n_classes == 2 and (has_chances or hasattr(model, "decision_function")),
        "brier": has_chances and n_classes > 0,
    }
    parts = {name: part for name, part in _PARTS.items() if offers[name]}
    runs = certificate.details.get("run_length", 1.0) if is_series else None
    rates, details = dict(certificate.rates), dict(certificate.details)
    if parts and certificate.threshold is None:  # An operating point leaves their share over.
        details["guessing_risk"] = (1 - certificate.confidence) * (GUESSING_SHARE - SCORES_SHARE)
    for name, part in parts.items():
        share = SCORES_SHARE * part / sum(parts.values())
        details[f"{name}_risk"] = (1 - certificate.confidence) * share
        log_delta = log_risk(certificate.confidence, certificate.weight * share)
        limit, weakest = (_auc, min) if name == "auc" else (_brier, max)
        limits = [limit(*test, log_delta, runs) for test in tests]
        if None not in limits:
            rates[name] = weakest(each for each in limits if each is not None)
    return replace(certificate, rates=rates, details=details)


# In a series, `runs` is the errors' run length. If L rows count as one, the wealth is that of L
# interleaved bets, whose geometric mean must reach 1/δ.


def _auc(outputs: Outputs, truth: Ints, log_delta: float, runs: float | None) -> float | None:
    if outputs.ranks is None or set(np.unique(truth)) != set(outputs.own):
        return None
    scores, events = outputs.ranks[:, 1], truth == outputs.own[1]
    if runs is not None:
        ranking = Ranking.of(scores, events)
        of_event, of_other = (each[ranking.steps] - ranking.auc for each in ranking.placements)
        influence = np.where(events, of_event / events.mean(), of_other / (1 - events.mean()))
        log_delta *= max(runs, run_length(influence))
    return auc_lower_limit(events, scores, log_delta=log_delta, identical=runs is None)


def _brier(outputs: Outputs, truth: Ints, log_delta: float, runs: float | None) -> float | None:
    if (losses := outputs.squared_errors(truth)) is None:
        return None
    log_delta *= 1 if runs is None else max(runs, run_length(losses))
    return 1 - betting_lower_limit(1 - losses, log_delta=log_delta)
