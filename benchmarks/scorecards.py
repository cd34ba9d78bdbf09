"""The scorecard's AUC beside optbinning's, on random 25% test splits.

    pip install optbinning
    python -m benchmarks.scorecards [--splits 3] [name ...]

Both get the same training rows, but ours is fitted on 80% of them and certified on the rest.
"""

import argparse
import warnings

import numpy as np
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.default_search import load, split
from riskbound import CertifiedClassifier

SETS = ("german", "hmeq", "taiwan", "telco", "bank", "hmda")


def ours(X, y, X_test):
    return CertifiedClassifier(family="scorecard").fit(X, y).predict_proba(X_test)[:, 1]


def peer(X, y, X_test, trend):
    names = X.columns
    texts = [column.name for column in X if not column.dtype.is_numeric()]
    trends = {name: {"monotonic_trend": trend} for name in names}
    bins = BinningProcess(names, categorical_variables=texts, binning_fit_params=trends)
    card = Scorecard(bins, LogisticRegression(max_iter=1000))
    card.fit(X.to_pandas(), y == max(y), metric_missing="empirical")
    return card.predict_proba(X_test.to_pandas())[:, 1]


def areas(X, y, X_test, y_test):
    found = [ours(X, y, X_test), *(peer(X, y, X_test, t) for t in ("auto_asc_desc", "auto"))]
    return [roc_auc_score(y_test, chances) for chances in found]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scorecards")
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(SETS))
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Data | riskbound | optbinning, monotone | optbinning, with peaks |\n|---|---|---|---|")
    for name in arguments.names or SETS:
        X, y = load(name)
        means = np.mean([areas(*split(X, y, seed)) for seed in range(arguments.splits)], axis=0)
        print(f"| {name} | {' | '.join(f'{mean:.3f}' for mean in means)} |", flush=True)


if __name__ == "__main__":
    main()
