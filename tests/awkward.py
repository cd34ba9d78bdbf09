"""Seeded tables that are hard on a solver, and changes to them that should not change a model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from problems import blobs
from scipy.sparse import csr_array


class Table(NamedTuple):
    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None


def _plain(rng, shape, density):
    shape = shape or (rng.integers(20, 90), rng.integers(1, 7), rng.integers(2, 5))
    return Table(*blobs(*shape, seed=rng, spread=rng.choice([0.5, 2.0]), density=density))


def _duplicated_columns(rng, X, y):
    return np.c_[X, X[:, :1], -3 * X[:, -1:], X.sum(axis=1)], y


def _constant_columns(rng, X, y):
    return np.c_[np.zeros(len(X)), X, np.full(len(X), rng.choice([0.1, 1, 2024]))], y


def _wild_scales(rng, X, y):
    return X * 10.0 ** rng.integers(-6, 7, X.shape[1]), y


def _far_from_the_origin(rng, X, y):
    return X + 10.0 ** rng.integers(0, 6, X.shape[1]), y


def _an_outlier(rng, X, y):
    X[0] *= 10.0 ** rng.integers(2, 6)
    return X, y


def _contradictory_rows(rng, X, y):
    twins = rng.integers(1, len(y) + 1)
    return np.r_[X, X[:twins]], np.r_[y, (y[:twins] + 1) % (y.max() + 1)]


def _identical_rows(rng, X, y):
    return np.tile(X[0], (len(X), 1)), y


def _dummies(rng, X, y):
    return (np.digitize(X, [-0.5, 0.5])[:, :, None] == range(3)).reshape(len(X), -1) * 1.0, y


def _separated(rng, X, y):
    return np.c_[X, 5 * y + rng.random(len(y))], y


def _more_columns_than_rows(rng, X, y):
    return np.c_[X, rng.normal(size=(len(X), len(X) + 9))], y


def _one_row_a_class(rng, X, y):
    firsts = np.unique(y, return_index=True)[1]
    return X[firsts], y[firsts]


def _a_class_of_one(rng, X, y):
    return X, np.r_[y.max() + 1, y[1:]]


def _wild_cells(rng, X, y):
    """Each is put where it helps its row, as often as not, in one of the most telling columns."""
    telling = np.argsort(-np.abs(X[y == 0].mean(axis=0) - X.mean(axis=0)))[:3]
    for row in rng.integers(len(y), size=rng.integers(1, 4)):
        X[row, rng.choice(telling)] = rng.choice([-1, 1]) * 10 ** rng.uniform(3, 12)
    return X, y


def _a_wild_row(rng, X, y):
    X[rng.integers(len(y))] *= 10 ** rng.uniform(3, 9)
    return X, y


def _a_missing_value_code(rng, X, y):
    """In a column or two, for some rows of all classes or of one."""
    rows = (rng.random(len(y)) < rng.choice([0.02, 0.2, 0.7])) & (y <= rng.choice([0, y.max()]))
    columns = rng.integers(X.shape[1], size=rng.integers(1, 3))
    X[np.ix_(rows, columns)] = rng.choice([-9999, 999_999, 999_999_999])
    return X, y


def _heavy_tails(rng, X, y):
    return X * np.exp(rng.choice([1, 2, 4]) * rng.normal(size=X.shape)), y


def _near_duplicates(rng, X, y):
    """The copy's small difference tells of the class."""
    difference = (rng.normal(size=len(y)) + y) * 10.0 ** rng.integers(-9, -2)
    return np.c_[X, X[:, 0] + difference] * 10.0 ** rng.choice([0, 0, 4]), y


def _a_large_offset(rng, X, y):
    X[:, 0] = 3 * X[:, 0] + rng.choice([3e4, 1.3e7, 1.7e9])
    return X, y


def _named(*functions):
    return {each.__name__.strip("_").replace("_", " "): each for each in functions}


HARSH = _named(
    _wild_cells,
    _a_wild_row,
    _heavy_tails,
    _near_duplicates,
    _a_large_offset,
    _wild_scales,
) | {"a missing-value code": _a_missing_value_code}
TABLES = _named(
    _duplicated_columns,
    _constant_columns,
    _wild_scales,
    _far_from_the_origin,
    _an_outlier,
    _contradictory_rows,
    _identical_rows,
    _dummies,
    _separated,
    _more_columns_than_rows,
    _one_row_a_class,
    _a_class_of_one,
)


def awkward(rng, *kinds, shape=None, density=1.0):
    """Overlapping classes, spoiled in each of the ways named. `shape` ends with the classes."""
    X, y, _ = _plain(rng, shape, density)
    for kind in kinds:
        X, y = (TABLES | HARSH)[kind](rng, X, y)
    return Table(X, y)


class Twins(NamedTuple):
    """Two tables that should give one model."""

    first: Table
    second: Table
    place: Callable = lambda X: X  # Where a row of the first lies in the second.
    classes: Any = slice(None)  # Where each class of the first is among those of the second.


def _reordered_rows(rng, X, y):
    order = rng.permutation(len(y))
    return Twins(Table(X, y), Table(X[order], y[order]))


def _reordered_columns(rng, X, y):
    order = rng.permutation(X.shape[1])
    return Twins(Table(X, y), Table(X[:, order], y), lambda X: X[:, order])


def _renamed_labels(rng, X, y):
    order = rng.permutation(y.max() + 1)
    return Twins(Table(X, y), Table(X, np.array(list("abcdefgh"))[order][y]), classes=order)


def _shifted_columns(rng, X, y):
    shift = X.std(axis=0) * rng.normal(size=X.shape[1]) * 1000
    return Twins(Table(X, y), Table(X + shift, y), lambda X: X + shift)


def _sparse_storage(rng, X, y):
    X = X * (rng.random(X.shape) < rng.choice([0.25, 1]))
    return Twins(Table(X, y), Table(csr_array(X), y), csr_array)


def _weights_for_repeats(rng, X, y):
    counts = rng.integers(0, 4, len(y))
    counts[np.unique(y, return_index=True)[1]] += 1
    return Twins(Table(X, y, counts), Table(X.repeat(counts, axis=0), y.repeat(counts)))


CHANGES = _named(
    _reordered_rows,
    _reordered_columns,
    _renamed_labels,
    _shifted_columns,
    _sparse_storage,
    _weights_for_repeats,
)
