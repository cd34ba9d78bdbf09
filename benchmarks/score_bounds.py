"""How often the bounds on the AUC and the Brier score fail, and how loose they are.

    python -m benchmarks.score_bounds [--runs 2000]

The truth is known in each run. Slack is the mean distance from a bound to the truth. "Any" also
counts a failure of the bound on the error rate, or on the required recall.
"""

import argparse
import sys

from tests.known_risk import allowed_violations
from tests.known_scores import CERTIFICATES, FUNCTIONS, slacks


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.score_bounds")
    parser.add_argument("--runs", type=int, default=2000)
    runs, worst = parser.parse_args().runs, 0
    print("| The function, at δ = 0.05 | Failed | Slack |\n|---|---|---|")
    for name, scenario in FUNCTIONS.items():
        found = slacks(scenario, runs)
        worst = max(worst, failed := (found < 0).sum())
        print(f"| {name} | {failed / runs:.2%} | {found.mean():.4f} |", flush=True)
    print("\n| A certificate at 95% | AUC failed | Its slack | Brier failed | Its slack | Any |")
    print("|---|---|---|---|---|---|")
    for name, scenario in CERTIFICATES.items():
        found = slacks(scenario, runs)
        worst = max(worst, failed := (found < 0).any(axis=1).sum())
        cells = (f"{(found[:, j] < 0).mean():.2%} | {found[:, j].mean():.3f}" for j in (1, 0))
        print(f"| {name} | {' | '.join(cells)} | {failed / runs:.2%} |", flush=True)
    return int(worst > allowed_violations(runs))


if __name__ == "__main__":
    sys.exit(main())
