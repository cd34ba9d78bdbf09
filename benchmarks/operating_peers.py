"""Our thresholds beside MAPIE's, on the same scores and at the same confidence.

    python -m benchmarks.operating_peers [--runs 60]

Each figure is the mean of the true value of what a target costs. A refusal counts as the rule that
takes no model. MAPIE spends all the risk on the one rate, as "alone" does. "Certificate" is what
`fit` gives, which keeps a fifth of the risk for its other statements. MAPIE's sequence is its fixed
one for a monotone rate. For the others it is the better of that and its split sequence, which gets
the inner rows that we get. Of the thresholds that MAPIE finds valid, the best is taken.
"""

import argparse
import warnings

import numpy as np
from mapie.risk_control import BinaryClassificationController
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.default_search import load
from riskbound import LogisticRegression, TableEncoder
from riskbound.certification.bounds.thresholds import required_risk
from riskbound.certification.rates import RATES
from riskbound.certification.wrappers.operating import Requirement
from tests.known_rates import CONFIDENCE, POSITIVE, SOURCES, certified, of_rows

# For each required rate: what it costs, and the threshold of the rule that takes no model.
COSTS = {
    "recall": ("fpr", 0.0),
    "fpr": ("recall", 2.0),
    "precision": ("recall", 2.0),
    "answered-error": ("answered", 2.0),
    "coverage": ("set size", 0.0),
}
METHODS = ("bonferroni_holm", "fixed_sequence", "split_fixed_sequence")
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


def thresholds(name, target, source, n_rows, rng):
    rows, require = (source.draw(rng, n_rows), source.draw(rng, 2 * n_rows)), {name: target}
    alone = 1 - (1 - CONFIDENCE) / required_risk(Requirement(require, None), 0.0)
    ours = (certified(source, require, *rows, each) for each in (CONFIDENCE, alone))
    methods = METHODS[: 2 if Requirement(require, None).is_monotone else 3]
    theirs = (mapie(method, name, target, source, *rows) for method in methods)
    return [*(each and each.threshold for each in ours), *theirs]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operating_peers")
    parser.add_argument("--runs", type=int, default=60)
    runs = parser.parse_args().runs
    warnings.simplefilter("ignore")
    sources = SOURCES | {name: real_scores(name) for name in REAL}
    headings = "Required, Scores, Cost, Certificate, Alone, MAPIE's default, MAPIE's sequence"
    print(f"| {headings.replace(', ', ' | ')} |\n{'|---' * 7}|")
    missed = []
    for name, target, scores, n_rows in CASES:
        source, (cost, useless), loss = sources[scores], COSTS[name], RATES[name].as_loss
        found = (
            thresholds(name, target, source, n_rows, np.random.default_rng(seed))
            for seed in range(runs)
        )
        true = [[source.rates(name, useless if t is None else t) for t in run] for run in found]
        means = np.mean([[each[cost] for each in run] for run in true], axis=0)
        shown = [0, 1, 2, 3 + means[3:].argmax()]  # Where there are two sequences, more is better.
        missed += [[loss(run[at][name]) > loss(target) for at in shown] for run in true]
        figures = " | ".join(f"{mean:.3f}" for mean in means[shown])
        print(f"| {name}={target} | {n_rows:,}, {scores} | {cost} | {figures} |", flush=True)
    shares = " | ".join(f"{share:.1%}" for share in np.mean(missed, axis=0))
    print(f"| Target missed | All | | {shares} |")


if __name__ == "__main__":
    main()
