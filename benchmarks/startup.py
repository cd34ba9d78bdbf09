"""python -m benchmarks.startup [PYTHON]: whole processes, beside the same script on scikit-learn.

PYTHON belongs to the environment to time, which is best a fresh install outside the checkout.
A first run has an empty cache. The two libraries take turns, and each time is a median.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

REPEATS = 7
FIT = """
import numpy as np
from {home} import {model}
X = np.random.default_rng(0).normal(size={shape})
{model}().fit(X, X[:, 0] + X[:, 1] > 2.5).predict(X)
"""
FITS = [
    ("SVC", "sklearn.svm", (500, 10)),
    ("SVC", "sklearn.svm", (10_000, 20)),
    ("LogisticRegression", "sklearn.linear_model", (10_000, 20)),
]
SAMPLES = Path(__file__).parents[1] / "tests/formats/samples/format-1"
COMMANDS = [
    ["--help"],
    ["demo"],
    ["predict", SAMPLES / "svm.rbm", SAMPLES / "rows.csv"],
]


def seconds(command, cache=None):
    with TemporaryDirectory() as empty:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache or empty}
        variables.pop("PYTHONPATH", None)
        start = time.perf_counter()
        subprocess.run(command, env=variables, cwd=empty, check=True, capture_output=True)
        return time.perf_counter() - start


def main(python=sys.executable):
    print("| Process | First | Later | scikit-learn's | First ÷ it | Later ÷ it |")
    with TemporaryDirectory() as cache:
        for model, peer, shape in FITS:
            ours, theirs = (
                [python, "-c", FIT.format(home=home, model=model, shape=shape)]
                for home in ("riskbound", peer)
            )
            first = seconds(ours)
            seconds(ours, cache)
            turns = [(seconds(ours, cache), seconds(theirs)) for _ in range(REPEATS)]
            later, other = map(median, zip(*turns, strict=True))
            times = " | ".join(f"{each:.2f} s" for each in (first, later, other))
            ratios = f"{first / other:.2f} | {later / other:.2f}"
            print(f"| `{model}`, {shape[0]:,} × {shape[1]} | {times} | {ratios} |", flush=True)
        for arguments in COMMANDS:
            command = [python, "-m", "riskbound", *arguments]
            first, later = seconds(command), median(seconds(command, cache) for _ in range(3))
            print(f"| `riskbound {arguments[0]}` | {first:.2f} s | {later:.2f} s | | | |")


if __name__ == "__main__":
    main(*sys.argv[1:])
