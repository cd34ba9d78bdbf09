"""What each bound comes to on real data, with the candidates of `riskbound fit`.

    python -m benchmarks.tightness [name ...]

A random 75% of the rows is given to the fit. The rest measure its error, and without their labels
they pay for the refit of "disagreement".
"""

import sys
import warnings

import numpy as np

from benchmarks import datasets
from riskbound import CertifiedClassifier
from riskbound.certification.data.rows import take_rows
from riskbound.tables.training import read_training
from tests.fixed_split import split_rows

SETS = {
    "ionosphere": ("tables/ionosphere.csv", "Class"),
    "breast cancer": ("tables/breast_cancer.csv", "Class"),
    "Titanic": ("tables/titanic_train.csv", "Survived"),
    "svmguide1": ("svmlight/svmguide1", None),
    "spam": ("tables/spam.csv", "type"),
    "Telco churn": ("tables/Telco-Customer-Churn.csv", "Churn"),
    "mushrooms": ("svmlight/mushrooms", None),
}
METHODS = ("holdout", "disagreement", "occam", "compression", "pac-bayes", "vc")
TEST_SHARE, SPLIT_SEED = 0.25, 1


def cells(table):
    given, test = split_rows(len(table.y), TEST_SHARE, SPLIT_SEED)
    X, y, X_test = take_rows(table.X, given), table.y[given], take_rows(table.X, test)
    yield f"{len(y):,}"
    yield f"{100 * (1 - np.unique(y, return_counts=True)[1].max() / len(y)):.1f}"
    for method in METHODS:
        model = CertifiedClassifier(table.encoder, method=method)
        model.fit(X, y, X_unlabelled=X_test if method == "disagreement" else None)
        error = np.mean(model.predict(X_test) != table.y[test])
        yield f"{100 * model.certificate_.bound:.1f} ({100 * error:.1f})"
        if method == "vc":
            yield f"{100 * model.certificate_.details['vapnik_bound']:.1f}"


def main(names):
    if unknown := set(names) - set(SETS):
        sys.exit(f"There is no data set {min(unknown)!r}. Choose from {', '.join(SETS)}.")
    warnings.simplefilter("ignore")
    headings = ["Data", "Rows", "Guessing", *METHODS, "Vapnik"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in names or SETS:
        path, target = SETS[name]
        table = read_training(datasets._public(path), target)
        print(f"| {' | '.join([name, *cells(table)])} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
