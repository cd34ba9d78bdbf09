"""Our thresholds beside MAPIE's, on the same scores and at the same confidence.

    python -m benchmarks.operating_peers [--runs 60]

Each figure is the mean of the true value of what a target costs, and a refusal counts as the rule
that takes no model. `fit` and `certify` keep a fifth of the risk for their other statements, while
"alone" spends it all on the one rate, as MAPIE does. Of the thresholds that MAPIE finds valid, the
best is taken. For precision and abstention, `fit` and MAPIE's split sequence get the same inner
rows, and `certify` and MAPIE's other methods get none.
"""

import argparse
import warnings
from contextlib import suppress

import numpy as np
from mapie.risk_control import BinaryClassificationController
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.default_search import load
from riskbound import InputError, LogisticRegression, TableEncoder, certify
from riskbound.certification.bounds.thresholds import required_risk
from riskbound.certification.rates import RATES
from riskbound.certification.wrappers.operating import Requirement
from tests.known_rates import CONFIDENCE, POSITIVE, SOURCES, Lookup, certified, of_rows

# For each required rate: what it costs, and the threshold of the rule that takes no model.
COSTS = {
    "recall": ("fpr", 0.0),
    "fpr": ("recall", 2.0),
    "precision": ("recall", 2.0),
    "answered-error": ("answered", 2.0),
    "coverage": ("set size", 0.0),
}
METHODS = {"MAPIE": "bonferroni_holm", "Fixed": "fixed_sequence", "Split": "split_fixed_sequence"}
REAL = {
    "hmeq": LogisticRegression(),
    "taiwan": LogisticRegression(),
    "adult": HistGradientBoostingClassifier(random_state=0),
    "spam": HistGradientBoostingClassifier(random_state=0),
    "letter": LogisticRegression(),
}
# The required rate, its target, the scores, and the held-out rows.
CASES = [
    ("recall", 0.9, "smooth", 1000),
    ("recall", 0.9, "ties", 1000),
    ("recall", 0.8, "rare", 3000),
    ("recall", 0.9, "hmeq", 1000),
    ("recall", 0.95, "adult", 3000),
    ("fpr", 0.05, "smooth", 1000),
    ("fpr", 0.05, "taiwan", 3000),
    ("fpr", 0.01, "spam", 1000),
    ("precision", 0.8, "smooth", 1000),
    ("precision", 0.8, "ties", 1000),
    ("precision", 0.75, "noisy top", 2000),
    ("precision", 0.75, "hmeq", 1000),
    ("precision", 0.9, "adult", 3000),
    ("answered-error", 0.05, "smooth", 1000),
    ("answered-error", 0.02, "adult", 3000),
    ("answered-error", 0.05, "letter", 1000),
    ("coverage", 0.9, "five classes", 1000),
    ("coverage", 0.95, "letter", 1000),
]


def real_scores(name):
    """A model is fitted on half the rows, and its scores on the other half are the population."""
    X, labels = load(name)
    y = np.unique(labels, return_inverse=True)[1]
    fitted, scored = np.array_split(np.random.default_rng(0).permutation(len(y)), 2)
    model = make_pipeline(TableEncoder(), REAL[name]).fit(X[fitted], y[fitted])
    return of_rows(model.predict_proba(X[scored]), y[scored])


def as_two_classes(name, source, X, y):
    """MAPIE's risk, and the scores and labels on which it is the required rate."""
    scores = source.scores[X[:, 0]]
    if name == "answered-error":
        return "precision", scores.max(axis=1), 1 * (scores.argmax(axis=1) == y)
    if name == "coverage":
        return "recall", scores[np.arange(len(y)), y], np.ones_like(y)
    return name, scores[:, POSITIVE], 1 * (y == POSITIVE)


def mapie(method, name, target, source, held_out, inner):
    risk, scores, y = as_two_classes(name, source, *held_out)
    level = 1 - target if name == "answered-error" else target
    controller = BinaryClassificationController(
        lambda p: np.c_[1 - p, p], risk, level, CONFIDENCE, risk, fwer_method=method
    )
    if method == "split_fixed_sequence":
        controller.learn_fixed_sequence_order(*as_two_classes(name, source, *inner)[1:])
    valid = controller.calibrate(scores, y).valid_predict_params
    return (max if risk == "recall" else min)(valid) if len(valid) else None


def by_certify(require, source, X, y):
    with suppress(InputError):
        return certify(Lookup(source.scores).fit(), X, y, require=require, independent=True)
    return None


def thresholds(name, target, source, n_rows, seed):
    """By column. A monotone rate needs no inner rows, so it has fewer."""
    rng, require = np.random.default_rng(seed), {name: target}
    rows, asked = (
        (source.draw(rng, n_rows), source.draw(rng, 2 * n_rows)),
        Requirement(require, None),
    )
    alone = 1 - (1 - CONFIDENCE) / required_risk(asked, 0.0)
    ours = {
        "fit": certified(source, require, *rows),
        "Alone": certified(source, require, *rows, alone),
    }
    methods = list(METHODS)[:2]
    if not asked.is_monotone:
        ours["certify"], methods = by_certify(require, source, *rows[0]), list(METHODS)
    theirs = {column: mapie(METHODS[column], name, target, source, *rows) for column in methods}
    return {column: each and each.threshold for column, each in ours.items()} | theirs


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operating_peers")
    parser.add_argument("--runs", type=int, default=60)
    runs = parser.parse_args().runs
    warnings.simplefilter("ignore")
    sources = SOURCES | {name: real_scores(name) for name in REAL}
    missed = {column: [] for column in ("fit", "Alone", "certify", *METHODS)}
    print(f"| Required | Rows, scores | Cost | {' | '.join(missed)} |\n{'|---' * 9}|")
    for name, target, scores, n_rows in CASES:
        source, (cost, useless), loss = sources[scores], COSTS[name], RATES[name].as_loss
        costs = {column: [] for column in missed}
        for seed in range(runs):
            for column, found in thresholds(name, target, source, n_rows, seed).items():
                true = source.rates(name, useless if found is None else found)
                costs[column].append(true[cost])
                missed[column].append(loss(true[name]) > loss(target))
        figures = " | ".join(f"{np.mean(each):.3f}" if each else "" for each in costs.values())
        print(f"| {name}={target} | {n_rows:,}, {scores} | {cost} | {figures} |", flush=True)
    shares = " | ".join(f"{np.mean(each):.1%}" for each in missed.values())
    print(f"| Target missed | All | | {shares} |")


if __name__ == "__main__":
    main()
