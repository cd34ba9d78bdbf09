"""How often `goodness_of_fit` rejects at 5%, on right models and on wrong ones.

python tools/goodness_size.py [STUDIES] [PART OF A CASE'S NAME]
"""

import sys
import warnings
from collections import Counter

import numpy as np
from scipy.special import expit, ndtr

from riskbound import logit
from riskbound.runtime.errors import InputError


def binary(rng, n, width=3, base=0.0, slope=0.7, square=0.0, skewed=False, **options):
    X = rng.lognormal(size=(width, n)) - 1.6 if skewed else rng.normal(size=(width, n))
    y = base + slope * X[:3].sum(axis=0) + square * X[0] ** 2 + rng.logistic(size=n) > 0
    return logit("y ~ .", {"y": y} | {f"x{j}": x for j, x in enumerate(X)}, **options)


def factors(rng, n, width):
    X = rng.integers(3, size=(width, n))
    y = 0.5 * (X - 1).sum(axis=0) + rng.logistic(size=n) > 0
    return logit("y ~ .", {"y": y} | {f"x{j}": x for j, x in enumerate(X)})


def counts(rng, rows, trials, reach):
    x = np.linspace(-reach, reach, rows)
    dead = rng.binomial(trials, expit(x))
    return logit("cbind(dead, alive) ~ x", {"dead": dead, "alive": trials - dead, "x": x})


def classes(rng, n, ordered):
    x, z = rng.normal(size=(2, n))
    if ordered:
        y = np.digitize(x + z / 2 + rng.logistic(size=n), [-1, 0.5, 2])
    else:
        y = np.argmax(rng.gumbel([0 * x, x, z - x / 2 - 1]), axis=0)
    return logit("y ~ x + z", {"y": y, "x": x, "z": z}, order=ordered)


def clustered(rng, clusters, size):
    """The rows of a cluster share half the variance of x and of the latent error."""
    x, error = (rng.normal(size=(2, clusters, 1)) + rng.normal(size=(2, clusters, size))) / 2**0.5
    table = {"y": (ndtr(error) < expit(x)).ravel(), "x": x.ravel()}
    return logit("y ~ x", table, cluster=np.repeat(np.arange(clusters), size))


CASES = {
    "60 rows": (binary, 60),
    "200 rows": (binary, 200),
    "200 rows, Firth": (lambda rng: binary(rng, 200, method="firth"),),
    "400 rows, 20 columns": (binary, 400, 20),
    "400 rows, strong effects": (binary, 400, 3, 0, 2.0),
    "400 rows, one skewed column": (binary, 400, 1, 0, 0.7, 0, True),
    "2,000 rows, 2% events": (binary, 2000, 3, -4.6),
    "5,000 rows": (binary, 5000),
    "300 rows in 9 patterns": (factors, 300, 2),
    "300 rows in 81 patterns": (factors, 300, 4),
    "25 counts of 100, to 0.7%": (counts, 25, 100, 5),
    "8 counts of 20": (counts, 8, 20, 1.5),
    "500 counts of 12": (counts, 500, 12, 0.5),
    "200 counts of 3": (counts, 200, 3, 2),
    "400 rows, 3 classes": (classes, 400, False),
    "400 rows, 4 ordered classes": (classes, 400, True),
    "30 clusters of 20": (clustered, 30, 20),
    "200 clusters of 10": (clustered, 200, 10),
    "wrong: 500 rows, square left out": (binary, 500, 1, -1, 1.0, 0.5),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    studies, part = int([*sys.argv, 1000][1]), "".join(sys.argv[2:])
    for name, (draw, *arguments) in (case for case in CASES.items() if part in case[0]):
        rng, made, rejected = np.random.default_rng(0), Counter(), Counter()
        for _ in range(studies):
            try:
                found = draw(rng, *arguments).goodness_of_fit()
            except InputError:
                continue
            made.update(found["test"].tolist())
            rejected.update(found["test"][found["p"] < 0.05].tolist())
        shares = (f"{test} {rejected[test] / n:.1%} of {n}" for test, n in made.items())
        print(f"{name}: {'; '.join(shares)}", flush=True)
