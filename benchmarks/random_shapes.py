"""python -m benchmarks.random_shapes SEED [COUNT]: our defaults against scikit-learn's, on problems
of random kinds and sizes. Fits on which scikit-learn gives up are left out."""

import sys
import time
import warnings
from statistics import geometric_mean

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import discriminant_analysis, linear_model, svm
from sklearn.exceptions import ConvergenceWarning

import riskbound

MODELS = [
    (linear_model.LogisticRegression, {}),
    (linear_model.LogisticRegression, {}),
    (svm.SVC, {}),
    (svm.SVC, {"kernel": "linear"}),
    (svm.SVC, {"probability": True}),
    (svm.LinearSVC, {}),
    (discriminant_analysis.LinearDiscriminantAnalysis, {}),
]
RANK = 24
PAUSE = 0.05  # Seconds before each fit, in which the last one's threads go to sleep.


def clusters(rng, n_rows, n_columns, n_classes, separation=None):
    """Gaussian classes near a subspace of low rank."""
    y, rank = rng.permutation(n_rows) % n_classes, min(n_columns, RANK)
    centres = rng.normal(size=(n_classes, rank))[y] * (separation or rng.uniform(0.4, 1.2))
    hidden = centres + rng.normal(size=(n_rows, rank))
    X = hidden @ rng.normal(size=(rank, n_columns)) / rank**0.5
    return X + 0.5 * rng.normal(size=X.shape), y


def in_form(X, form):
    """As standardised measurements, as float32 embeddings of length 1, or as sparse counts."""
    if form == "standard":
        return (X - X.mean(axis=0)) / X.std(axis=0)
    if form == "sparse":
        X = np.maximum(X - np.quantile(X, 0.95), 0)
    X = X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)
    return csr_matrix(X) if form == "sparse" else X.astype(np.float32)


def draw(rng):
    peer, settings = MODELS[rng.integers(len(MODELS))]
    is_kernel, is_lda = peer is svm.SVC, "Discriminant" in peer.__name__
    while True:
        ranges = (150, 6000 if is_kernel else 50_000), (4, 2000)
        n, d = (int(np.exp(rng.uniform(*np.log(each)))) for each in ranges)
        k = rng.choice([2, 2, 2, 3, 10, 30, 100])
        if n >= 6 * k and n * d * (n / 20 if is_kernel else k) < 2e8:
            break
    X, y = clusters(rng, n, d, k)
    form = rng.choice(["standard", "unit"] + ["sparse"] * (d > 100 and not is_lda))
    settings = settings if is_lda else settings | {"C": float(rng.choice([0.1, 1, 1, 10]))}
    return peer, settings, in_form(X, form), y, f"{n} × {d}, {k} classes, {form}"


def timed(model, X, y):
    """The best of three fits, or of as many as take a second, and whether they converged."""
    times = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        while len(times) < 3 and sum(times) < 1:
            time.sleep(PAUSE)
            start = time.perf_counter()
            model.fit(X, y)
            times.append(time.perf_counter() - start)
    return min(times), not any(each.category is ConvergenceWarning for each in caught)


def timed_when_compiled(model, X, y):
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    return timed(model, X, y)


def main(seed, count=80):
    rng, results = np.random.default_rng(seed), []
    for _ in range(count):
        peer, settings, X, y, shape = draw(rng)
        theirs, converged = timed(peer(**settings), X, y)
        if converged:
            ours, _ = timed_when_compiled(getattr(riskbound, peer.__name__)(**settings), X, y)
            results.append((theirs / ours, ours, theirs, f"{peer.__name__} {settings}, {shape}"))
    for ratio, ours, theirs, name in sorted(results):
        print(f"{ratio:6.2f}× {name}: {ours:.4f} s against {theirs:.4f}")
    ratios = [each[0] for each in results]
    late = sum(ours > 2 * theirs + 0.005 for _, ours, theirs, _ in results)
    print(
        f"{len(ratios)} shapes: geometric mean {geometric_mean(ratios):.1f}×, "
        f"{sum(ratio < 1 for ratio in ratios)} slower, {late} over twice the time plus 5 ms"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
