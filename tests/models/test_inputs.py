"""Plain arrays skip scikit-learn's validation, and must fare exactly as they would under it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from problems import blobs
from scipy import sparse
from sklearn.exceptions import NotFittedError
from versions import peer_from

from riskbound import LogisticRegression
from riskbound.models.inputs import read_targets


@given(
    values=st.lists(st.integers(-1, 6), min_size=2, max_size=40).filter(lambda v: len(set(v)) > 1),
    dtype=st.sampled_from([np.int8, np.int64, np.float64, str]),
)
def test_labels_are_numbered_as_numpy_numbers_them(values, dtype):
    y = np.array(values).astype(dtype)
    targets, (classes, labels) = read_targets(y, None, None), np.unique(y, return_inverse=True)
    assert_array_equal(targets.classes, classes, strict=True)
    assert_array_equal(targets.labels, labels, strict=True)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_plain_arrays_are_still_checked(form):
    X, y = blobs(30, 3)
    with pytest.raises(NotFittedError):
        LogisticRegression().predict(form(X))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        LogisticRegression().fit(form(X), y[1:])
    with pytest.raises(ValueError, match="continuous"):
        LogisticRegression().fit(form(X), y + 0.5)
    model = LogisticRegression().fit(form(X), y)
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.predict(form(X[:, :2]))
    with pytest.raises(ValueError, match="infinity"):
        model.predict(form([[np.inf, 1.0, 0.0]]))


@peer_from("1.7")
def test_labels_that_are_nearly_all_different_get_a_warning():
    with pytest.warns(UserWarning, match="unique classes"):
        read_targets(np.arange(30), None, None)
