import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riskbound.kernels.gram import MatrixGram
from riskbound.models.platt import couple
from riskbound.solvers.linalg.free_set import descend_on_face
from riskbound.solvers.smo.solver import Programme, smo
from riskbound.solvers.smo.subspace import Leaps
from riskbound.solvers.smo.working_set import Variables


@pytest.mark.parametrize("fixed_sum", [True, False])
@pytest.mark.parametrize(("size", "rank"), [(30, 30), (32, 4), (600, 40)])
def test_the_general_programme_is_solved_as_by_cvxpy(fixed_sum, size, rank):
    rng = np.random.default_rng(size)
    root, reward = rng.normal(size=(size, rank)), rng.normal(size=size)
    lower, upper = -rng.random(size), rng.random(size)
    start = rng.uniform(lower, upper)
    programme = Programme(MatrixGram(root @ root.T), reward, lower, upper, fixed_sum)
    solution = smo(programme, start, tol=1e-8, max_steps=10**7, cache_megabytes=1)

    beta = cp.Variable(size)
    limits = [beta >= lower, beta <= upper] + [cp.sum(beta) == start.sum()] * fixed_sum
    problem = cp.Problem(cp.Minimize(cp.sum_squares(beta @ root) / 2 - reward @ beta), limits)
    best = problem.solve(solver="CLARABEL")
    beta.value = solution.coef
    assert solution.converged
    assert problem.objective.value == pytest.approx(best, rel=1e-7)
    assert max(np.max(limit.violation()) for limit in limits) < 1e-10


@given(seed=st.integers(0, 10**6), rank=st.integers(1, 12), fixed_sum=st.booleans())
def test_a_face_step_ends_stationary_on_what_stays_free(seed, rank, fixed_sum):
    rng = np.random.default_rng(seed)
    root, reward = rng.normal(size=(12, rank)), rng.normal(size=12)
    matrix, beta, pull = root @ root.T, np.zeros(12), reward.copy()
    descend_on_face(matrix, beta, pull, -np.ones(12), np.ones(12), fixed_sum)
    free = pull[np.abs(beta) < 1]
    assert_allclose(pull, reward - matrix @ beta, atol=1e-12)
    assert_allclose(free, free[:1].sum() * fixed_sum, atol=1e-6)
    assert np.abs(beta).max() <= 1
    assert not fixed_sum or abs(beta.sum()) < 1e-12


@given(seed=st.integers(0, 10**6), fixed_sum=st.booleans(), bold=st.booleans())
def test_a_leap_stays_feasible_and_in_the_end_loses_no_ground(seed, fixed_sum, bold):
    rng = np.random.default_rng(seed)
    root, reward = rng.normal(size=(60, 20)), rng.normal(size=60)
    K, beta, pull = root @ root.T, np.zeros(60), reward.copy()
    variables = Variables(beta, pull, -np.ones(60), np.ones(60))
    leaps = Leaps(variables, lambda rows, by: by @ K[rows], fixed_sum=fixed_sum, bold=bold)
    for _ in range(12):
        for i, j in rng.permutation(60).reshape(-1, 2):
            length = (pull[i] - pull[j]) / (K[i, i] + K[j, j] - 2 * K[i, j])
            length = np.clip(length, max(-1 - beta[i], beta[j] - 1), min(1 - beta[i], 1 + beta[j]))
            beta[[i, j]] += length, -length
            pull -= length * (K[i] - K[j])
        before = beta @ (reward + pull)  # Minus twice the objective.
        leaps.take()
        leaps.review()
        assert beta @ (reward + pull) >= before - 1e-9
        assert_allclose(pull, reward - K @ beta, atol=1e-8)
        assert np.abs(beta).max() <= 1 + 1e-15
        assert not fixed_sum or abs(beta.sum()) < 1e-10


def test_a_leap_finds_the_minimum_in_the_span_of_the_moves():
    K, reward = np.diag([1.0, 3.0, 9.0]), np.ones(3)
    beta, pull = np.zeros(3), reward.copy()
    variables = Variables(beta, pull, np.full(3, -9.0), np.full(3, 9.0))
    leaps = Leaps(variables, lambda rows, by: by @ K[rows], fixed_sum=False)
    leaps.take()
    beta[:] = 0.01
    pull[:] = reward - K @ beta
    leaps.take()
    assert_allclose(beta, 3 / 13)


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=7))
def test_coupling_recovers_probabilities_from_their_own_duels(shares):
    probabilities = np.array(shares) / sum(shares)
    first, second = np.triu_indices(len(shares), 1)
    log_odds = np.log(probabilities[first] / probabilities[second])
    assert_allclose(couple(log_odds[None], len(shares))[0], probabilities, atol=1e-12)
