"""How often the certificate of an operating point fails, where the true rates are known exactly.

    python -m benchmarks.operating_validity [--runs 2000] [--fits 200]

The first table sets thresholds on scores, with the code that `fit` and `certify` use. The second
is of whole fits to related rows. A valid certificate exceeds the allowed count once in 1,000 runs.
"""

import argparse
import sys
import warnings

from tests import known_rates
from tests.known_rates import SOURCES, outcomes
from tests.known_risk import allowed_violations

# The requirement, the source, and the held-out rows.
ON_SCORES = [
    ({"recall": 0.9}, "smooth", 1000),
    ({"recall": 0.9}, "ties", 1000),
    ({"recall": 0.8}, "rare", 3000),
    ({"recall": 0.9}, "no signal", 300),
    ({"recall": 0.9}, "five classes", 1000),
    ({"fpr": 0.05}, "smooth", 1000),
    ({"fpr": 0.05}, "ties", 1000),
    ({"fpr": 0.01}, "rare", 3000),
    ({"fpr": 0.05}, "five classes", 1000),
    ({"precision": 0.8}, "smooth", 1000),
    ({"precision": 0.8}, "ties", 1000),
    ({"precision": 0.3}, "rare", 3000),
    ({"precision": 0.75}, "noisy top", 2000),
    ({"precision": 0.505}, "no signal", 1000),
    ({"recall": 0.8, "fpr": 0.25}, "smooth", 1000),
    ({"answered-error": 0.05}, "smooth", 1000),
    ({"answered-error": 0.05}, "ties", 1000),
    ({"answered-error": 0.1}, "five classes", 1000),
    ({"coverage": 0.9}, "five classes", 1000),
    ({"coverage": 0.9}, "five classes, ties", 1000),
]
RELATED = {
    "groups": known_rates.in_groups,
    "copies": known_rates.with_copies,
    "time": known_rates.in_time,
    "time, in runs": known_rates.in_runs,
}
FITTED = [
    {"recall": 0.9},
    {"fpr": 0.05},
    {"precision": 0.8},
    {"answered-error": 0.08},
    {"coverage": 0.95},
]


def table(lines, runs):
    """Whether any line failed too often."""
    print("\n| Required | Rows | Certified | Required rate false | Any statement false |")
    print("|---" * 5 + "|")
    has_failed = False
    for require, words, *arguments in lines:
        found = outcomes(arguments[0], arguments[1], require, arguments[2], runs)
        has_failed |= found[:, 2].sum() > allowed_violations(runs)
        asked = ", ".join(f"{name}={target}" for name, target in require.items())
        shares = " | ".join(f"{share:.1%}" for share in found.mean(axis=0))
        print(f"| {asked} | {words} | {shares} |", flush=True)
    return has_failed


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operating_validity")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--fits", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    on_scores = [
        (require, f"{rows:,}, {name}", known_rates.on_scores, SOURCES[name], rows)
        for require, name, rows in ON_SCORES
    ]
    fitted = [
        (require, name, run, SOURCES["smooth"], 500)
        for name, run in RELATED.items()
        for require in FITTED
    ]
    tables = [(on_scores, arguments.runs), (fitted, arguments.fits)]
    return int(sum(table(lines, runs) for lines, runs in tables if runs) > 0)


if __name__ == "__main__":
    sys.exit(main())
