"""Every stage of the SVM solvers, forced to run alone, reaches the optimum that CVXPY finds."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs, kkt_violation
from scipy import optimize, sparse

from riskbound import SVC, LinearSVC
from riskbound.models.platt import fit_sigmoid
from riskbound.solvers.linear_svm import routes as linear
from riskbound.solvers.smo import routes as kernel
from riskbound.solvers.solution import Stage

X, Y = blobs(400, 8, spread=2)
SIGNS, WEIGHTS = 2 * Y - 1, np.linspace(0.5, 2, len(Y))
ANY_LOSS = [linear.DUAL_CD_CG, linear.AUGMENTED_LAGRANGIAN, linear.INTERIOR_POINT]
ANY_LOSS += [linear.GRAM_SMO, linear.PURIFIED, linear.DAMPED]
LINEAR_ROUTES = [
    *[("l2", loss, name) for name in ANY_LOSS for loss in ("hinge", "squared_hinge")],
    ("l2", "squared_hinge", linear.DUAL_CD),
    ("l2", "squared_hinge", linear.NEWTON),
    ("l2", "squared_hinge", linear.FINITE_NEWTON),
    ("l1", "squared_hinge", linear.PROXIMAL_NEWTON),
    ("l1", "squared_hinge", linear.LASSO_INTERIOR_POINT),
]


def force(monkeypatch, routes, *names):
    monkeypatch.setattr(routes, "plan", lambda shape: [Stage(name) for name in names])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("penalty", "loss", "name"), LINEAR_ROUTES)
def test_each_linear_stage_reaches_the_optimum(penalty, loss, name, form, monkeypatch):
    force(monkeypatch, linear, name)
    model = LinearSVC(penalty, loss, C=0.1, tol=1e-7, max_iter=10**4).fit(form(X), Y, WEIGHTS)

    w, b = cp.Variable(X.shape[1]), cp.Variable()
    losses = cp.pos(1 - cp.multiply(SIGNS, X @ w + b)) ** (1 if loss == "hinge" else 2)
    size = cp.norm1(w) if penalty == "l1" else cp.sum_squares(w) / 2
    problem = cp.Problem(cp.Minimize(size + model.C * WEIGHTS @ losses))
    best = problem.solve(solver="CLARABEL")
    w.value, b.value = model.coef_[0], model.intercept_[0]
    assert model.solver_ == name
    assert problem.objective.value == pytest.approx(best, rel=2e-7)


@pytest.mark.parametrize(
    "names",
    [[kernel.BATCH], [kernel.FLOAT32], [kernel.FLOAT64], [kernel.LAZY_GRADIENT, kernel.FLOAT32]],
    ids=", ".join,
)
def test_each_kernel_stage_reaches_the_optimum(names, monkeypatch):
    force(monkeypatch, kernel, *names)
    monkeypatch.setattr(kernel, "BATCH_CLASS_ROWS", 2000 * (kernel.BATCH in names))
    X, y = blobs(1200, 4, spread=2)
    model = SVC(kernel="poly", degree=1, gamma=1, C=0.1, tol=1e-5).fit(X, y)

    w, b = cp.Variable(4), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(2 * y - 1, X @ w + b)))
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + model.C * loss)).solve(solver="CLARABEL")
    assert model.solver_ == ", ".join(names)
    assert model.decision_function(X) == pytest.approx(X @ w.value + b.value, abs=1e-3)
    assert kkt_violation(model, X, y) <= model.tol


@pytest.mark.parametrize(
    ("shape", "first"),
    [
        (linear.Shape(100, 5, 500, False), linear.GRAM_SMO),
        (linear.Shape(100, 5, 500, False, "hard_margin"), linear.AUGMENTED_LAGRANGIAN),
        (linear.Shape(10**5, 20, 2 * 10**6, False), linear.AUGMENTED_LAGRANGIAN),
        (linear.Shape(10**5, 20, 2 * 10**6, False, "squared_hinge"), linear.FINITE_NEWTON),
        (linear.Shape(10**6, 20, 2 * 10**7, False, "squared_hinge"), linear.NEWTON),
        (linear.Shape(10**5, 20, 2 * 10**6, False, is_wild=True), linear.DAMPED),
        (linear.Shape(10**4, 300, 3 * 10**6, False), linear.DUAL_CD),
        (linear.Shape(10**4, 10**5, 10**6, True), linear.DUAL_CD_CG),
        (linear.Shape(100, 5, 500, False, l1=True), linear.PROXIMAL_NEWTON),
    ],
)
def test_the_first_linear_stage_follows_the_shape(shape, first):
    assert linear.plan(shape)[0].name == first


def test_a_stage_that_falls_short_hands_over(monkeypatch):
    stages = [Stage(linear.DUAL_CD, 2), Stage(linear.AUGMENTED_LAGRANGIAN)]
    monkeypatch.setattr(linear, "plan", lambda shape: stages)
    model = LinearSVC(loss="hinge").fit(X, Y)
    assert model.converged_
    assert model.solver_ == "dual-cd, augmented-lagrangian"


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("name", ["rbf", "linear"])
def test_the_batch_gives_what_each_pair_gives_alone(name, form, monkeypatch):
    """One class is too large for the batch, one too small for folds, and the rest span groups."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(9), [30, 3, 150, 650, 12, 200, 70, 5, 90]))
    X = rng.normal(size=(9, 20))[y] / 2 + rng.normal(size=(len(y), 20))
    X, weights = form(X * (rng.random(X.shape) < 0.25)), rng.uniform(0.5, 2, len(y))
    settings = {"kernel": name, "probability": True, "tol": 1e-8}
    batched, serial = (SVC(**settings, n_jobs=n).fit(X, y, weights) for n in (2, 1))
    monkeypatch.setattr(kernel, "BATCH_CLASS_ROWS", 0)
    alone = SVC(**settings).fit(X, y, weights)
    assert batched.solver_.startswith("smo-batch, ")
    assert kernel.BATCH not in alone.solver_
    assert kkt_violation(batched, X, y, weights) <= 1.01e-8
    assert_array_equal(batched.predict_proba(X), serial.predict_proba(X))
    for each in ("intercept_", "probA_", "probB_", "margin_"):
        assert_allclose(getattr(batched, each), getattr(alone, each), 1e-4, 1e-5, err_msg=each)
    assert_allclose(batched.predict_proba(X), alone.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(("scale", "shift", "apart"), [(1, 0, 1), (1e-6, 1, 1), (1e4, 0, 50)])
def test_platts_sigmoid_has_the_least_cross_entropy(scale, shift, apart):
    scores = apart * SIGNS + np.random.default_rng(0).normal(size=len(Y))
    first, second = WEIGHTS @ Y, WEIGHTS @ (1 - Y)
    targets = np.where(Y, (first + 1) / (first + 2), 1 / (second + 2))

    def loss(z):
        return WEIGHTS @ (np.logaddexp(0, z) - (1 - targets) * z)

    best = optimize.minimize(lambda AB: loss(AB[0] * scores + AB[1]), [0, 0]).fun
    A, B = fit_sigmoid(scale * scores + shift, 1.0 * SIGNS, WEIGHTS)
    assert loss(A * (scale * scores + shift) + B) == pytest.approx(best, rel=1e-8)


def test_equal_scores_give_a_flat_sigmoid():
    A, B = fit_sigmoid(np.full(8, 0.3), np.repeat([1.0, -1.0], [6, 2]), np.ones(8))
    assert (A, 1 / (1 + np.exp(B))) == pytest.approx((0, (6 * 7 / 8 + 2 / 4) / 8))


@pytest.mark.parametrize(("megabytes", "name"), [(1024, kernel.FLOAT64), (5, kernel.FLOAT32)])
def test_long_sparse_rows_are_one_working_set_if_the_matrix_fits(megabytes, name):
    X, y = blobs(1400, 1500, spread=10, density=0.1)
    model = SVC(cache_size=megabytes).fit(sparse.csr_array(X), y)
    assert model.solver_ == name
    assert kkt_violation(model, X, y) <= model.tol


@pytest.mark.parametrize(
    ("n_rows", "C", "spread", "stretch", "route"),
    [
        (200, 1, 2, 1, "smo-batch"),
        (200, 1, 2, 3e3, "smo-batch, augmented-lagrangian"),
        (200, 1, 2, 1e7, "augmented-lagrangian"),
        (2000, 1, 12, 1, "smo-float32"),
        (2000, 30, 1, 1, "smo-float32, augmented-lagrangian"),
        (3000, 1, 12, 1, "augmented-lagrangian"),
    ],
)
def test_the_primal_solver_is_the_linear_kernels_way_out(n_rows, C, spread, stretch, route):
    X, y = blobs(n_rows, 6, spread=spread)
    X[:, 0] *= stretch
    model = SVC(kernel="linear", C=C, tol=1e-4).fit(X, y)
    alone = LinearSVC(loss="hinge", C=C, tol=1e-10).fit(X, y)
    assert model.solver_ == route
    assert_allclose(model.decision_function(X), alone.decision_function(X), atol=5e-3)
