"""Values cross to machine code and back as they would to the same function in Python."""

import gc
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from riskbound.runtime.jit import jit

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", str(tmp_path_factory.mktemp("objects")))
        yield


@jit
def same(value):
    return value


@jit
def weighted_total(matrix):
    total = 0.0
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            total += (2 * i + 1) * (j + 1) * np.float64(matrix[i, j])
    return total


@jit
def halves(size):
    values = np.zeros(size)
    for i in range(size):
        values[i] = i
    return values[: size // 2].reshape((-1, 2)), values[size // 2 :]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (3, int),
        (True, bool),
        (np.int32(-3), int),
        (-(2**63), int),
        (0.1, float),
        (np.float32(0.5), float),
        (np.False_, bool),
        (None, type(None)),
        (((1, 2.5), (True, None), (4, 5)), tuple),
    ],
)
def test_a_number_keeps_its_kind_whatever_was_passed_before(value, kind):
    for earlier in (1, 1.0, True):
        same(earlier)
    assert same(value) == value
    assert type(same(value)) is kind


@given(
    st.sampled_from(["f4", "f8", "i8"]).flatmap(
        lambda dtype: arrays.arrays(
            dtype,
            arrays.array_shapes(min_dims=2, max_dims=2, min_side=0),
            elements=st.integers(0, 9),
        )
    ),
    st.sampled_from(
        [np.copy, np.transpose, lambda x: x[::-1, ::2], lambda x: pickle.loads(pickle.dumps(x))]
    ),
)
def test_every_layout_is_read_rightly(matrix, arrange):
    matrix = arrange(matrix)
    matrix.flags.writeable = False
    assert weighted_total(matrix) == weighted_total.__wrapped__(matrix)


def test_results_outlive_each_other_and_are_then_freed():
    halves(4)
    tracemalloc.start()
    try:
        first, second = halves(400_000)
        assert first.tolist()[1] == [2, 3]
        assert first.flags.writeable
        del first
        held = tracemalloc.get_traced_memory()[0]
        assert second[-1] == 399_999
        del second
        assert held - tracemalloc.get_traced_memory()[0] >= 3_200_000
    finally:
        tracemalloc.stop()


def test_a_returned_argument_stays_alive_and_no_reference_leaks():
    values = np.arange(1000.0)
    same(values)
    before = sys.getrefcount(values)
    for _ in range(100):
        same(1), same(values)
    assert sys.getrefcount(values) == before
    view = same(values)
    del values
    gc.collect()
    assert view.sum() == 499_500


@pytest.mark.parametrize(
    ("size", "error"),
    [(-4, ValueError), (6, ValueError), (2**58, MemoryError), (2**70, OverflowError)],
)
def test_errors_reach_python(size, error):
    with pytest.raises(error):
        halves(size)


def test_what_cannot_be_compiled_is_refused():
    def product(a):
        return np.dot(a, a)

    with pytest.raises(TypeError, match="needs Numba's library"):
        jit(product)(np.eye(2))
    with pytest.raises(TypeError, match="cannot take a list"):
        same([1])
