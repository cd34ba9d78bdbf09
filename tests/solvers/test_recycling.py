import numpy as np
from numpy.testing import assert_allclose

from riskbound.solvers.newton.conjugate import conjugate_gradients
from riskbound.solvers.newton.recycling import Recycler


def test_a_solve_that_spans_the_space_teaches_the_inverse():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(6, 12))
    matrix, recycler = root @ root.T, Recycler(lambda residual: 0.1 * residual)
    multiply = recycler.watching(matrix.__matmul__)
    conjugate_gradients(multiply, recycler, rng.normal(size=6), lambda _, share, __: share < 1e-9)
    recycler.learn()
    assert_allclose([recycler(row) for row in np.eye(6)], np.linalg.inv(matrix), atol=1e-8)


def test_it_stays_symmetric_and_positive_while_the_matrix_changes():
    rng, recycler = np.random.default_rng(0), Recycler(np.copy)
    for root in rng.normal(size=(7, 20, 25)):
        multiply = recycler.watching((root @ root.T).__matmul__)
        conjugate_gradients(multiply, recycler, root[:, 0], lambda _, share, __: share < 0.1)
        recycler.learn()
    learnt = np.array([recycler(row) for row in np.eye(20)])
    assert_allclose(learnt, learnt.T, atol=1e-10)
    assert np.linalg.eigvalsh(learnt)[0] > 0
