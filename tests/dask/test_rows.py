"""Rows in memory and the same rows in partitions answer every question alike."""

import dask.array as da
import numpy as np
import pytest

from riskbound.design.rows import as_rows
from riskbound.runtime.errors import InputError

X = np.random.default_rng(0).normal(size=(50, 3))
Y = np.arange(50)


@pytest.fixture(params=["memory", "partitions"])
def rows(request):
    return as_rows(X if request.param == "memory" else da.from_array(X, ((20, 0, 30), 3)))


def test_a_fold_adds_up_the_partitions(rows):
    pairs = rows.map(lambda X, y, weights: (y @ X, weights is None), rows.beside(Y, "y"), None)
    products, unweighted = pairs.fold()
    np.testing.assert_allclose(products, Y @ X)
    assert unweighted
    assert rows.lengths.sum() == 50


def test_a_sample_does_not_depend_on_the_partitions(rows):
    both = rows.map(lambda X, y: (X, y), rows.beside(Y, "y"), same_rows=True)
    some, positions = both.sample(10)
    np.testing.assert_array_equal(positions, as_rows(Y).sample(10))
    np.testing.assert_array_equal(some, X[positions])
    np.testing.assert_array_equal(both.split(2)[0].head(), X[:1])


def test_values_of_another_length_are_refused(rows):
    with pytest.raises(InputError, match="X has 50 rows, but y has 49"):
        rows.beside(Y[1:], "y")


def test_a_pass_that_meets_no_row_is_refused(rows):
    with pytest.raises(InputError, match="any row"):
        rows.map(lambda X: X[:0]).map(np.max).fold(max)


def test_rows_in_memory_are_not_copied():
    rows = as_rows(X)
    assert rows.kept(X.nbytes).sample(50) is X
    assert rows.beside(Y, "y").as_argument() is Y
