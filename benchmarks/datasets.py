"""The benchmark's data sets, each as (X, y)."""

import gzip
import os
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.sparse import load_npz
from scipy.special import expit
from sklearn.datasets import load_svmlight_file, make_friedman1
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize, scale

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def _public(name):
    if not os.environ.get("RISKBOUND_DATA"):
        raise FileNotFoundError(f"set RISKBOUND_DATA to the folder that holds {name}")
    return Path(os.environ["RISKBOUND_DATA"]) / name


def _table(name, target):
    table = pl.read_csv(_public(f"tables/{name}"), infer_schema_length=None)
    X = scale(table.drop(target).to_numpy().astype(np.float64))
    return np.ascontiguousarray(X), table[target].to_numpy().astype(str)


def _numbered(labels):
    return np.unique(labels, return_inverse=True)[1]


def spam():
    X, labels = _table("spam.csv", "type")
    return X, _numbered(labels)


def letter_26():
    X, labels = _table("letter.csv.gz", "lettr")
    return X, _numbered(labels)


def letter_2():
    X, y = letter_26()
    return X, _numbered(y < 13)


def shuttle_2():
    X, labels = _table("shuttle.csv.gz", "Class")
    return X, _numbered(labels == "Rad.Flow")


def wine():
    table = pl.read_csv(
        _public("tables/winequality-red.csv"), separator=";", infer_schema_length=None
    )
    X = scale(table.drop("quality").to_numpy().astype(np.float64))
    return np.ascontiguousarray(X), scale(table["quality"].to_numpy().astype(np.float64))


def measured(load):
    """With a target for regression: a random mix of the columns, plus noise with heavy tails."""
    X, rng = load()[0], np.random.default_rng(0)
    signal = scale(X @ rng.standard_normal(X.shape[1]))
    return X, signal + 0.5 * rng.standard_t(4, len(signal))


def noisy(rows=30_000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 20))
    signal = X[:, 0] * X[:, 1] + X[:, 2] + np.sin(2 * X[:, 3])
    return X, _numbered(signal + 0.7 * rng.standard_normal(len(X)) > 0)


def friedman(rows):
    X, y = make_friedman1(rows, noise=1.0, random_state=0)
    return scale(X), scale(y)


def credit_limits():
    """Each card holder's limit, from the other columns."""
    X, _ = _table("taiwan.csv.gz", "Y")
    return np.ascontiguousarray(X[:, 2:]), X[:, 1]  # The first is an identifier.


def a9a():
    X, y = load_svmlight_file(_public("svmlight/a9a"))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, _numbered(y)


def fashion_10(rows=10_000):
    def read(name, header):
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8)[header:]

    pixels = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    return pixels[:rows] / 255, read("train-labels-idx1-ubyte.gz", 8)[:rows].astype(int)


def fashion_2(rows):
    X, y = fashion_10(rows)
    return X, _numbered(np.isin(y, [0, 2, 4, 5, 8]))


def news_counts():
    X = load_npz(_public("news20_counts.npz")).astype(np.float64)
    groups = _numbered(np.loadtxt(_public("news20_labels.txt"), dtype=int))
    return X.sorted_indices(), _numbered(groups < 10)


def news_2():
    X, y = news_counts()
    return TfidfTransformer().fit_transform(X).sorted_indices(), y


def banking(rows_per_class=None):
    """Sentence embeddings of length 1, in float32, with 77 classes."""
    with np.load(_public("banking77_minilm.npz")) as file:
        X, y = normalize(file["X"].astype(np.float32)), _numbered(file["y"])
    rows = np.concatenate([np.flatnonzero(y == k)[:rows_per_class] for k in range(y.max() + 1)])
    return X[np.sort(rows)], y[np.sort(rows)]


def banking_2():
    X, y = banking()
    return X, y % 2


def standardised(load):
    X, y = load()
    return scale(X.astype(np.float64)).astype(X.dtype), y


def tall(rows=1_000_000):
    rng, correlation = np.random.default_rng(0), 0.9
    X = rng.standard_normal((rows, 100))
    innovation = np.sqrt(1 - correlation**2)
    X[:, 0] /= innovation
    for block in np.array_split(X, max(1, rows // 10_000)):
        block[:] = lfilter([innovation], [1, -correlation], block, axis=1)
    return X, _numbered(rng.random(len(X)) < expit(X @ (0.2 * rng.standard_normal(100))))


def few_rows():
    """Like gene expression: 200 rows of 20,000 columns, which share 20 hidden causes."""
    rng = np.random.default_rng(0)
    causes = rng.standard_normal((200, 20))
    X = causes @ rng.standard_normal((20, 20_000)) + 4 * rng.standard_normal((200, 20_000))
    return scale(X), (causes[:, :4] + rng.standard_normal((200, 4))).argmax(axis=1)


def some_rows(load, rows):
    X, y = load()
    chosen = np.random.default_rng(0).permutation(len(y))[:rows]
    return X[chosen], y[chosen]


def converted(load, **how):
    X, y = load()
    return np.asarray(X, **how), y


def rare_positives(load):
    """All the negative rows, and enough positive ones to be 1% of the whole."""
    X, y = load()
    kept = (y == 0) | (np.cumsum(y) <= (y == 0).sum() // 99)
    return X[kept], y[kept]
