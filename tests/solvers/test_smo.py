import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riskbound.kernels.gram import MatrixGram
from riskbound.models.platt import couple
from riskbound.solvers.linalg.free_set import descend_on_face
from riskbound.solvers.smo.optimality import Form
from riskbound.solvers.smo.solver import BoxQP, smo
from riskbound.solvers.smo.subspace import SubspaceAcceleration
from riskbound.solvers.smo.working_set import Variables, extremes, select_working_set


@pytest.mark.parametrize("fixed_sum", [True, False])
@pytest.mark.parametrize(("size", "rank"), [(30, 30), (32, 4), (600, 40)])
def test_the_general_problem_is_solved_as_by_cvxpy(fixed_sum, size, rank):
    rng = np.random.default_rng(size)
    root, linear_term = rng.normal(size=(size, rank)), rng.normal(size=size)
    lower, upper = -rng.random(size), rng.random(size)
    start = rng.uniform(lower, upper)
    box_qp = BoxQP(MatrixGram(root @ root.T), linear_term, lower, upper, fixed_sum)
    solution = smo(box_qp, start, tol=1e-8, max_steps=10**7, cache_megabytes=1)

    beta = cp.Variable(size)
    limits = [beta >= lower, beta <= upper] + [cp.sum(beta) == start.sum()] * fixed_sum
    problem = cp.Problem(cp.Minimize(cp.sum_squares(beta @ root) / 2 - linear_term @ beta), limits)
    best = problem.solve(solver="CLARABEL")
    beta.value = solution.coef
    assert solution.converged
    assert problem.objective.value == pytest.approx(best, rel=1e-7)
    assert max(np.max(limit.violation()) for limit in limits) < 1e-10


@given(seed=st.integers(0, 10**6), rank=st.integers(1, 12), fixed_sum=st.booleans())
def test_a_face_step_ends_stationary_on_what_stays_free(seed, rank, fixed_sum):
    rng = np.random.default_rng(seed)
    root, linear_term = rng.normal(size=(12, rank)), rng.normal(size=12)
    matrix, beta, neg_gradient = root @ root.T, np.zeros(12), linear_term.copy()
    descend_on_face(matrix, beta, neg_gradient, -np.ones(12), np.ones(12), fixed_sum)
    free = neg_gradient[np.abs(beta) < 1]
    assert_allclose(neg_gradient, linear_term - matrix @ beta, atol=1e-12)
    assert_allclose(free, free[:1].sum() * fixed_sum, atol=1e-6)
    assert np.abs(beta).max() <= 1
    assert not fixed_sum or abs(beta.sum()) < 1e-12


@given(seed=st.integers(0, 10**6), fixed_sum=st.booleans(), watchdog=st.booleans())
def test_a_subspace_step_stays_feasible_and_in_the_end_loses_no_ground(seed, fixed_sum, watchdog):
    rng = np.random.default_rng(seed)
    root, linear_term = rng.normal(size=(60, 20)), rng.normal(size=60)
    K, beta, neg_gradient = root @ root.T, np.zeros(60), linear_term.copy()
    variables = Variables(beta, neg_gradient, -np.ones(60), np.ones(60))
    subspace = SubspaceAcceleration(
        variables, lambda rows, by: by @ K[rows], Form(fixed_sum), watchdog=watchdog
    )
    for _ in range(12):
        for i, j in rng.permutation(60).reshape(-1, 2):
            length = (neg_gradient[i] - neg_gradient[j]) / (K[i, i] + K[j, j] - 2 * K[i, j])
            length = np.clip(length, max(-1 - beta[i], beta[j] - 1), min(1 - beta[i], 1 + beta[j]))
            beta[[i, j]] += length, -length
            neg_gradient -= length * (K[i] - K[j])
        before = beta @ (linear_term + neg_gradient)  # Minus twice the objective.
        subspace.step()
        subspace.confirm()
        assert beta @ (linear_term + neg_gradient) >= before - 1e-9
        assert_allclose(neg_gradient, linear_term - K @ beta, atol=1e-8)
        assert np.abs(beta).max() <= 1 + 1e-15
        assert not fixed_sum or abs(beta.sum()) < 1e-10


def test_a_subspace_step_finds_the_minimum_in_the_span_of_the_moves():
    K, linear_term = np.diag([1.0, 3.0, 9.0]), np.ones(3)
    beta, neg_gradient = np.zeros(3), linear_term.copy()
    variables = Variables(beta, neg_gradient, np.full(3, -9.0), np.full(3, 9.0))
    subspace = SubspaceAcceleration(variables, lambda rows, by: by @ K[rows], Form(0))
    subspace.step()
    beta[:] = 0.01
    neg_gradient[:] = linear_term - K @ beta
    subspace.step()
    assert_allclose(beta, 3 / 13)


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=7))
def test_coupling_recovers_probabilities_from_their_own_pairs(shares):
    probabilities = np.array(shares) / sum(shares)
    first, second = np.triu_indices(len(shares), 1)
    log_odds = np.log(probabilities[first] / probabilities[second])
    assert_allclose(couple(log_odds[None], len(shares))[0], probabilities, atol=1e-12)


@given(st.integers(0, 2**32), st.integers(2, 400), st.sampled_from([2, 16, 128]), st.booleans())
def test_a_working_set_is_the_worst_violators_that_a_sort_finds(seed, n_rows, size, has_ties):
    rng = np.random.default_rng(seed)
    slopes = rng.integers(-2, 3, n_rows) * 1.0 if has_ties else rng.permutation(n_rows) * 1.0
    slopes = np.sort(slopes) if seed % 2 else slopes
    rises = np.r_[True, rng.random(n_rows - 2) < 0.5, False]
    slopes[0] = slopes.max() + 1
    variables = np.where(rises, 0.0, 1.0), slopes, np.zeros(n_rows), np.ones(n_rows)
    high, low, _ = extremes(*variables)
    chosen = select_working_set(*variables, high, low, np.empty(0, np.intp), size, seed % 100)
    assert len(set(chosen)) == len(chosen) <= size
    for side, sign, end in ((rises, 1, low), (~rises, -1, high)):
        violations = np.sort(sign * (slopes[side] - end))[::-1][: size // 2]
        found = np.sort(sign * (slopes[chosen[side[chosen]]] - end))[::-1]
        assert found[found > 0].tolist() == violations[violations > 0].tolist()
