"""python -m benchmarks.startup: what a new process waits for, with and without compiled code."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

FIT = """
import numpy as np
from {home} import {model}
X = np.random.default_rng(0).normal(size=(10_000, 20))
{model}().fit(X, X[:, 0] + X[:, 1] > 2.5)
"""
PEERS = {"SVC": "sklearn.svm", "LogisticRegression": "sklearn.linear_model"}
WORKER_THREADS = """
from joblib import Parallel, delayed
def count():
    from riskbound.runtime.threads import thread_count, threads
    with threads():
        return thread_count()
print("Threads in each of two joblib workers:", Parallel(2)(delayed(count)() for _ in range(2)))
"""


def seconds(*arguments, repeats=3, **variables):
    def once():
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def main():
    print(f"import riskbound: {seconds('-c', 'import riskbound'):.2f} s")
    print(f"riskbound --help: {seconds('-m', 'riskbound', '--help'):.2f} s")
    for model, peer in PEERS.items():
        ours, theirs = (FIT.format(home=home, model=model) for home in ("riskbound", peer))
        with TemporaryDirectory() as cache:
            first = seconds("-c", ours, repeats=1, NUMBA_CACHE_DIR=cache)
            later = seconds("-c", ours, NUMBA_CACHE_DIR=cache)
        print(
            f"{model}, a process with one fit: {first:.1f} s the first time, {later:.2f} s later; "
            f"scikit-learn {seconds('-c', theirs):.2f} s",
            flush=True,
        )
    subprocess.run([sys.executable, "-c", WORKER_THREADS], check=True)


if __name__ == "__main__":
    main()
