"""The default search beside boosting and spline logistic regression, on random 25% test splits.

    python -m benchmarks.default_search [--splits 3] [--peers-only] [name ...]

The peers' figures are kept in .benchmarks/ and used again. Times are seconds of CPU.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from riskbound import CertifiedClassifier, read_table

KEPT = Path(".benchmarks/default_search_peers.json")
# The file, the target, and the identifiers, which the peers would not know to leave out.
RANKED = {
    "german": ("german.csv.gz", "creditability"),
    "hmeq": ("hmeq.csv.gz", "BAD"),
    "taiwan": ("taiwan.csv.gz", "Y", "ID"),
    "telco": ("Telco-Customer-Churn.csv", "Churn", "customerID"),
    "bank": ("bank-additional.csv", "y"),
    "adult": ("adult.data", "x15"),
    "ticdata": ("ticdata.csv.gz", "CARAVAN"),
    "spam": ("spam.csv", "type"),
}
OTHERS = {
    "hmda": ("hmda.csv", "deny"),
    "titanic": ("titanic_train.csv", "Survived", "PassengerId", "Name", "Ticket", "Cabin"),
    "ionosphere": ("ionosphere.csv", "Class"),
    "vehicle": ("vehicle.csv", "Class"),
    "wine": ("winequality-red.csv", "quality"),
    "beans": ("Dry_Bean_Dataset.xlsx", "Class"),
    "shuttle": ("shuttle.csv.gz", "Class"),
    "letter": ("letter.csv.gz", "lettr"),
}
TEXTS = {"sms": ("sms.csv.gz", "label"), "banking77": ("banking77_train.csv.gz", "category")}
SETS = RANKED | OTHERS | TEXTS


def load(name):
    file, target, *identifiers = SETS[name]
    table = read_table(datasets._public(f"tables/{file}"))
    target = target if target in table.columns else table.columns[-1]
    return table.drop(target, *identifiers, strict=False), table[target].to_numpy().astype(str)


def split(X, y, seed):
    order = np.random.default_rng(seed).permutation(len(y))
    training, test = np.split(order, [round(0.75 * len(y))])
    return X[training], y[training], X[test], y[test]


def measure(model, X, y, X_test, y_test):
    """The AUC if there are two classes, the log loss, the error rate and the seconds."""
    start = time.process_time()
    model.fit(X, y)
    seconds, chances = time.process_time() - start, model.predict_proba(X_test)
    is_known, is_binary = np.isin(y_test, model.classes_), len(model.classes_) == 2
    return [
        roc_auc_score(y_test, chances[:, 1]) if is_binary else np.nan,
        log_loss(y_test[is_known], chances[is_known], labels=model.classes_),
        np.mean(model.classes_[chances.argmax(axis=1)] != y_test),
        seconds,
    ]


def peer(kind, X):
    texts = [column.name for column in X if not column.dtype.is_numeric()]
    numbers = [name for name in X.columns if name not in texts]
    dummies = OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts
    if kind == "boosting":
        encoder = make_column_transformer(dummies, remainder="passthrough")
        return make_pipeline(encoder, HistGradientBoostingClassifier(random_state=0))
    filled = SimpleImputer(strategy="median", add_indicator=True)
    splines = make_pipeline(filled, SplineTransformer(n_knots=6, knots="quantile")), numbers
    lines = make_pipeline(filled, SplineTransformer(n_knots=4)), numbers  # For tied quantiles.
    encoder = make_column_transformer(dummies, splines, lines)
    return make_pipeline(encoder, LogisticRegression(C=0.3, max_iter=1000))


def peer_figures(kind, key, X, y, X_test, y_test):
    kept = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    if (key := f"{kind} {key}") not in kept:
        tables = (each.cast({pl.Boolean: pl.Int8}).to_pandas() for each in (X, X_test))
        with threadpool_limits(1):
            kept[key] = measure(peer(kind, X), next(tables), y, next(tables), y_test)
        KEPT.parent.mkdir(exist_ok=True)
        KEPT.write_text(json.dumps(kept, indent=1))
    return kept[key]


def our_figures(parts):
    model = CertifiedClassifier()
    return [*measure(model, *parts), model.certificate_.bound]


def compare(name, n_splits, peers_only):
    """Our figures, then those of boosting and of the splines, each the mean over the splits."""
    X, y = load(name)
    found = []
    for seed in range(n_splits):
        parts, blank = split(X, y, seed), [np.nan] * 4
        peers = [
            blank if name in TEXTS else peer_figures(kind, f"{name} {seed}", *parts)
            for kind in ("boosting", "splines")
        ]
        found.append(
            np.concatenate([[*blank, np.nan] if peers_only else our_figures(parts), *peers])
        )
    return np.mean(found, axis=0)


def print_row(name, figures):
    ours, bound, boosting, splines = np.split(figures, [4, 5, 9])
    cells = [
        " / ".join("–" if np.isnan(each) else format(each, style) for each in three)
        for three, style in zip(
            np.c_[ours, boosting, splines], (".3f", ".3f", ".1%", ".1f"), strict=True
        )
    ]
    print(f"| {' | '.join([name, *cells[:3], f'{bound[0]:.1%}', cells[3]])} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.default_search")
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(SETS))
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--peers-only", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("Each cell: riskbound / boosting / splines.\n")
    print("| Data | AUC | Log loss | Error | Bound | Seconds |\n|---|---|---|---|---|---|")
    rows = {}
    for name in arguments.names or SETS:
        rows[name] = compare(name, arguments.splits, arguments.peers_only)
        print_row(name, rows[name])
        if name in RANKED and rows.keys() == RANKED.keys():
            print_row("Mean of these eight", np.mean(list(rows.values()), axis=0))


if __name__ == "__main__":
    main()
