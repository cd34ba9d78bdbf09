import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import blobs
from scipy import sparse
from scipy.spatial.distance import cdist

from riskbound.kernels.cache import CachedGram
from riskbound.kernels.expansion import Expansion
from riskbound.kernels.gram import KernelGram
from riskbound.kernels.kernel import Kernel

FORMULAS = {
    "linear": lambda X: X @ X.T,
    "poly": lambda X: (0.05 * X @ X.T + 0.7) ** 3,
    "rbf": lambda X: np.exp(-0.05 * cdist(X, X, "sqeuclidean")),
    "sigmoid": lambda X: np.tanh(0.05 * X @ X.T + 0.7),
}


@pytest.mark.parametrize("name", FORMULAS)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(2, 1200), st.sampled_from([1, 7, 40, 300, 700])),
    density=st.sampled_from([0.05, 1]),
    form=st.sampled_from([np.array, sparse.csr_array]),
)
def test_values_are_within_their_stated_rounding(name, seed, shape, density, form):
    X, rng = blobs(*shape, seed=seed, density=density)[0], np.random.default_rng(seed)
    K, weights = FORMULAS[name](X), rng.normal(size=len(X))
    coarse, chosen = KernelGram(Kernel(name, 0.05, 3, 0.7), form(X)), rng.permutation(len(X))[:600]
    everything = np.arange(len(X))
    assert np.abs(K).max() <= coarse.magnitude() * (1 + 1e-12)
    assert np.all(
        np.abs(coarse.product(everything, weights) - K @ weights) <= coarse.rounding(weights)
    )
    precise, size = coarse.precise(), coarse.magnitude()
    assert_allclose(precise.product(everything, weights), K @ weights, atol=1e-11 * size)
    block = precise.block(chosen)[:, : len(chosen)]
    assert_allclose(block, K[np.ix_(chosen, chosen)], atol=1e-13 * size)


@given(seed=st.integers(0, 10**6), n_rows=st.sampled_from([3, 130, 300, 2100]))
@settings(max_examples=8)
def test_common_and_rare_words_give_the_same_values(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 900)) * (rng.random((n_rows, 900)) < 2 / np.arange(1, 901))
    X[0] = 0
    gram, weights = (
        KernelGram(Kernel("poly", 0.05, 3, 0.7), sparse.csr_array(X)),
        rng.random(n_rows),
    )
    K, everything = FORMULAS["poly"](X), np.arange(n_rows)
    assert gram.points.layout.sparse
    assert_allclose(gram.product(everything, weights), K @ weights, rtol=1e-5)
    assert_allclose(gram.precise().block(everything)[:, :n_rows], K, rtol=1e-13)


@given(seed=st.integers(0, 10**6), slots=st.integers(1, 90))
def test_a_cache_that_evicts_and_narrows_is_the_same_matrix(seed, slots):
    X, rng = blobs(90, 5, seed=seed)[0], np.random.default_rng(seed)
    K = FORMULAS["rbf"](X)
    gram = CachedGram(KernelGram(Kernel("rbf", 0.05), X).precise(), slots * 90)
    for turn in range(12):
        chosen, weights = rng.permutation(len(K))[:20], rng.normal(size=20)
        assert_allclose(gram.block(chosen)[:, :20], K[np.ix_(chosen, chosen)])
        assert_allclose(gram.product(chosen, weights), K[:, chosen] @ weights, atol=1e-12)
        if turn % 3 == 2:
            kept = np.sort(rng.permutation(len(K))[:-15])
            gram, K = gram.take(kept), K[np.ix_(kept, kept)]


@pytest.mark.parametrize("name", FORMULAS)
@given(
    seed=st.integers(0, 10**6),
    width=st.integers(32, 70),
    step=st.sampled_from([1 / 255, 0.02, 1 / 3000]),
    offset=st.sampled_from([0, -100, 150]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_counts_on_a_lattice_give_the_same_values(name, seed, width, step, offset, dtype):
    rng = np.random.default_rng(seed)
    X = ((rng.integers(0, 100, (300, width)) + offset) * step).astype(dtype)
    K, weights = FORMULAS[name](X.astype(np.float64)), rng.normal(size=300)
    gram, everything = KernelGram(Kernel(name, 0.05, 3, 0.7), X), np.arange(300)
    if dtype is np.float64 or offset <= 0:
        assert gram.is_precise or gram.points.layout.step == pytest.approx(step)
    assert np.all(np.abs(gram.product(everything, weights) - K @ weights) <= gram.rounding(weights))
    exact = gram.precise_product(everything, weights, everything)
    assert_allclose(exact, K @ weights, atol=1e-11 * gram.magnitude())


@pytest.mark.parametrize("stray", [0.5, 1e-7, 40_000, 30_000])
def test_a_value_that_no_count_can_hold_is_kept_as_a_float(stray):
    X = np.random.default_rng(0).integers(0, 9, (1000, 40)).astype(float)
    vectors, weights = X[:500].copy(), np.ones(500)
    X[701, :3] = stray  # Three times 30,000² overflows 32 bits.
    kernel, expected = Kernel("poly", 0.05, 3, 0.7), FORMULAS["poly"](X)
    gram = KernelGram(kernel, X).precise()
    assert gram.points.layout.step is None
    assert_allclose(gram.block(np.arange(1000))[:, :1000], expected, rtol=1e-13)
    expansion = Expansion(kernel, vectors, weights)
    for rows in (slice(0, 600), slice(600, None), slice(0, 1)):
        assert_allclose(expansion.sums(X[rows]), expected[rows, :500] @ weights, rtol=1e-13)


@pytest.mark.parametrize("form", [np.float32, sparse.csr_array])
def test_a_check_in_pieces_is_the_same_product(form, monkeypatch):
    monkeypatch.setattr("riskbound.kernels.gram.PIECE_VALUES", 1000)
    X, rng = np.float32(blobs(400, 20, seed=1)[0]), np.random.default_rng(1)
    part = rng.permutation(400)[:300]
    K = FORMULAS["rbf"](np.float64(X[part]))
    sources, targets, weights = np.arange(0, 300, 2), np.arange(50, 300), rng.normal(size=150)
    gram = KernelGram(Kernel("rbf", 0.05), form(X)).take(part)
    expected = K[np.ix_(targets, sources)] @ weights
    assert_allclose(gram.precise_product(sources, weights, targets), expected, atol=1e-12)
