"""python -m benchmarks.shape_map IMAGE [PEER_TIMES]: a map of our defaults against scikit-learn's.

Each row of the map changes one thing in a middling problem, or is a real table. scikit-learn's
times are kept in the JSON file PEER_TIMES, if one is named, and are read from it the next time.
"""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from sklearn import discriminant_analysis, linear_model, svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

import riskbound
from benchmarks import datasets
from benchmarks.random_shapes import clusters, in_form, timed, timed_when_compiled

PEERS = {
    "Logistic": linear_model.LogisticRegression(),
    "SVC\nRBF": svm.SVC(),
    "SVC\npolynomial": svm.SVC(kernel="poly"),
    "SVC\nlinear": svm.SVC(kernel="linear"),
    "SVC\nprobability": svm.SVC(probability=True),
    "NuSVC": svm.NuSVC(),
    "SVR": svm.SVR(),
    "NuSVR": svm.NuSVR(),
    "One\nclass": svm.OneClassSVM(),
    "LinearSVC": svm.LinearSVC(),
    "LDA": discriminant_analysis.LinearDiscriminantAnalysis(),
    "QDA": discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.1),
    "Ridge\nclassifier": linear_model.RidgeClassifier(),
    "Ridge": linear_model.Ridge(),
    "RidgeCV": linear_model.RidgeCV(),
    "LinearSVR": svm.LinearSVR(),
    "Logistic\nCV": linear_model.LogisticRegressionCV(),
    "Linear\nregression": linear_model.LinearRegression(),
}
MOST_KERNEL_ROWS = 10_000  # With more, LIBSVM would take most of the run.


def generated(rows=2000, columns=50, classes=3, separation=0.4, form="standard"):
    X, y = clusters(np.random.default_rng(0), rows, columns, classes, separation)
    return in_form(X, form), y


def bundled(load):
    return datasets.standardised(partial(load, return_X_y=True))


# The data, and C.
PROBLEMS = {
    "2,000 × 50, 3 classes, C=1": (generated, 1),
    **{f"{n:,} rows": (partial(generated, rows=n), 1) for n in (200, 8000, 100_000)},
    **{f"{d:,} columns": (partial(generated, columns=d), 1) for d in (5, 400)},
    "300 rows, 3,000 columns": (partial(generated, 300, 3000), 1),
    **{f"{k} classes": (partial(generated, classes=k), 1) for k in (2, 10, 100)},
    **{f"C={C:g}": (generated, C) for C in (0.01, 10)},
    "Separable": (partial(generated, separation=2), 1),
    "Separable, C=10,000": (partial(generated, separation=2), 10_000),
    "Float32, rows of length 1": (partial(generated, form="unit"), 1),
    "Sparse, 1,000 columns": (partial(generated, columns=1000, form="sparse"), 1),
    "iris": (partial(bundled, load_iris), 1),
    "wine": (partial(bundled, load_wine), 1),
    "breast cancer": (partial(bundled, load_breast_cancer), 1),
    "digits": (partial(bundled, load_digits), 1),
    "spam": (datasets.spam, 1),
    "letter-26, 5,000 rows": (partial(datasets.some_rows, datasets.letter_26, 5000), 1),
    "a9a, 4,000 rows": (partial(datasets.some_rows, datasets.a9a, 4000), 1),
    "Embeddings, 8 rows a class": (partial(datasets.banking, 8), 10),
}


def ours_for(peer):
    defaults = type(peer)().get_params()
    changed = {name: value for name, value in peer.get_params().items() if value != defaults[name]}
    return getattr(riskbound, type(peer).__name__)(**changed)


def ratio(peer, X, y, key, peer_times):
    """NaN if scikit-learn refuses the problem, or is not tried on it."""
    if key not in peer_times:
        is_too_long = hasattr(peer, "kernel") and len(y) > MOST_KERNEL_ROWS
        try:
            peer_times[key] = np.nan if is_too_long else timed(peer, X, y)[0]
        except (TypeError, ValueError, np.linalg.LinAlgError):
            peer_times[key] = np.nan
    if np.isnan(peer_times[key]):
        return np.nan
    return peer_times[key] / timed_when_compiled(ours_for(peer), X, y)[0]


def measured(peer_times):
    ratios = {}
    for name, (load, C) in PROBLEMS.items():
        try:
            X, y = load()
        except FileNotFoundError as error:
            print(f"{name} is skipped: {error}", file=sys.stderr)
            continue
        ratios[name] = []
        for title, peer in PEERS.items():
            peer = clone(peer).set_params(C=C) if "C" in peer.get_params() else clone(peer)
            ratios[name].append(ratio(peer, X, y, f"{name}/{title}", peer_times))
        print(f"{name:28}", *(f"{each:6.1f}" for each in ratios[name]), flush=True)
    return ratios


def draw(ratios, image):
    values = np.array(list(ratios.values()))
    figure = Figure(
        figsize=(2.5 + 0.85 * len(PEERS), 1.2 + 0.32 * len(values)), layout="constrained"
    )
    ax = figure.subplots()
    ax.imshow(np.log2(values), cmap="RdBu", norm=TwoSlopeNorm(0, -3, 6), aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        text = "" if np.isnan(value) else f"{value:.0f}" if value >= 10 else f"{value:.2g}"
        colour = "black" if 0.25 < value < 14 else "white"
        ax.text(column, row, text, ha="center", va="center", color=colour)
    ax.set_xticks(range(len(PEERS)), PEERS)
    ax.set_yticks(range(len(ratios)), ratios)
    ax.xaxis.tick_top()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_xlabel("Times faster than scikit-learn's default fit. Red is slower, and blank untried.")
    figure.savefig(image, dpi=100)


def main(image, kept=None):
    peer_times = json.loads(Path(kept).read_text()) if kept and Path(kept).exists() else {}
    ratios = measured(peer_times)
    if kept:
        Path(kept).write_text(json.dumps(peer_times))
    draw(ratios, image)
    cells = [value for row in ratios.values() for value in row if not np.isnan(value)]
    slower = sum(value < 1 for value in cells)
    print(f"{len(cells)} cells: geometric mean {geometric_mean(cells):.1f}×, {slower} slower")


if __name__ == "__main__":
    main(*sys.argv[1:])
