"""A 5 × 5 grid of C and gamma on letter-2, against 5-fold GridSearchCV.

    python -m benchmarks.grid [--ours-only]

The peer takes about a quarter of an hour.
"""

import sys
import time

from sklearn import svm
from sklearn.model_selection import GridSearchCV, ParameterGrid

from benchmarks import datasets
from riskbound import SVC, CertifiedClassifier
from tests.fixed_split import split_rows

GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.01, 0.03, 0.1, 0.3, 1]}
FOLDS = 5


def timed(run):
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def every_candidate_once(X, y):
    """Our fits with nothing shared and nothing dropped."""
    training, held_out = split_rows(len(y), 0.2, 0)
    return min(
        (SVC(**params).fit(X[training], y[training]).predict(X[held_out]) != y[held_out]).sum()
        for params in ParameterGrid(GRID)
    )


def main(arguments):
    X, y = datasets.letter_2()
    CertifiedClassifier(SVC(), GRID).fit(X[:3000], y[:3000])  # Loads the compiled code.
    model, ours = timed(lambda: CertifiedClassifier(SVC(), GRID).fit(X, y))
    fits = sum(result["status"] == "fitted" for result in model.results_)
    print(f"riskbound: {ours:.1f} s, {fits} fits, {model.best_params_}. {model.certificate_}")
    fewest, plain = timed(lambda: every_candidate_once(X, y))
    print(f"Every candidate once, from cold: {plain:.1f} s; the best has {fewest} errors.")
    if "--ours-only" in arguments:
        return
    search = GridSearchCV(svm.SVC(cache_size=2000), GRID, cv=FOLDS, n_jobs=2)
    search, theirs = timed(lambda: search.fit(X, y))
    print(
        f"GridSearchCV: {theirs:.0f} s, {search.best_params_}, error {1 - search.best_score_:.2%}"
    )
    folds = theirs / ((theirs - search.refit_time_) / FOLDS)
    print(
        f"{theirs / ours:.0f}× faster: {folds:.1f}× from one split in place of five and a refit, "
        f"{theirs / folds / plain:.1f}× from faster fits, "
        f"and {plain / ours:.1f}× from dropped candidates and warm starts."
    )


if __name__ == "__main__":
    main(sys.argv[1:])
