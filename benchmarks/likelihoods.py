"""`logit` beside statsmodels, for counts, an ordered outcome and matched sets.

    python -m benchmarks.likelihoods [--rows 100000] [--ours] [name ...]

Each time runs from a pandas data frame and a formula to the standard errors. Ours is the median of
three fits after a first. statsmodels is timed once, after a small fit, with the quickest of its
optimisers that were tried.
"""

import argparse
import statistics
import time
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from riskbound import logit

TERMS = " + ".join([*(f"x{j}" for j in range(7)), "g"])  # Ten slopes.


def simulated(rows):
    rng = np.random.default_rng(0)
    X, g = rng.normal(size=(rows, 7)), rng.integers(4, size=rows)
    score = X @ np.linspace(0.5, -0.5, 7) + 0.2 * g
    latent, n = score + rng.logistic(size=rows), rng.integers(1, 30, rows)
    table = pd.DataFrame(X).add_prefix("x").assign(g=np.array(list("abcd"))[g])
    table["k"] = rng.binomial(n, 1 / (1 + np.exp(-score)))
    table["rest"] = n - table["k"]
    table["grade"] = pd.Categorical(np.digitize(latent, [-1, 0, 1, 2]), ordered=True)
    utilities = (score + rng.gumbel(size=rows)).reshape(-1, 4)
    table["case"] = 1 * (utilities == utilities.max(axis=1, keepdims=True)).ravel()
    return table.assign(id=np.arange(rows) // 4)


def counts(table):
    return sm.GLM.from_formula(f"k + rest ~ {TERMS}", table, family=sm.families.Binomial()).fit()


def ordered(table):
    model = OrderedModel.from_formula(f"grade ~ {TERMS}", table, distr="logit")
    return model.fit(method="lbfgs", disp=False)


def matched(table):
    X = pd.get_dummies(table[TERMS.split(" + ")], drop_first=True, dtype=float)
    return ConditionalLogit(table["case"], X, groups=table["id"]).fit(disp=False)


RACES = {
    "counts": (f"cbind(k, rest) ~ {TERMS}", counts),
    "ordered": (f"grade ~ {TERMS}", ordered),
    "matched": (f"case ~ {TERMS} + strata(id)", matched),
}


def timed(errors_of, *arguments):
    start = time.perf_counter()
    errors = errors_of(*arguments)
    return time.perf_counter() - start, errors


def ours(formula, table):
    fit = logit(formula, table)
    return fit.se[fit.terms.index("x0")]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.likelihoods")
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(RACES))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--ours", action="store_true", help="leave statsmodels out")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    table = simulated(arguments.rows // 4 * 4)
    print(
        "| Model | riskbound | statsmodels | Ratio | An error differs by |\n|---|--:|--:|--:|--:|"
    )
    for name in arguments.names or RACES:
        formula, peer = RACES[name]
        times, errors = zip(*[timed(ours, formula, table) for _ in range(4)][1:], strict=True)
        cells = [name, f"{(own := statistics.median(times)):.3g} s"]
        if not arguments.ours:
            peer(table[:400])  # So that its imports are not timed.
            theirs, error = timed(lambda fit: fit(table).bse["x0"], peer)
            cells += [
                f"{theirs:.3g} s",
                f"{theirs / own:.1f}×",
                f"{abs(error / errors[0] - 1):.0e}",
            ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
