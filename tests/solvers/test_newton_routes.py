"""Every stage for a smooth loss or for least squares, forced to run, reaches the one optimum."""

from functools import cache

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import shortfall
from problems import blobs
from scipy import sparse
from scipy.optimize import nnls
from sklearn import discriminant_analysis
from sklearn.preprocessing import normalize

from riskbound import LinearDiscriminantAnalysis, LinearRegression, LogisticRegression
from riskbound.solvers.linalg import routes as direct
from riskbound.solvers.newton import routes
from riskbound.solvers.newton.routes import Shape
from riskbound.solvers.solution import Stage

WEIGHTS = np.linspace(0.5, 2, 300)
FORMS = {"dense": np.array, "Fortran": np.asfortranarray, "sparse": sparse.csr_array}


def table(n_classes):
    X, y = blobs(300, 12, n_classes)
    return normalize(X), y


@cache
def logistic_objective(n_classes, l1_ratio):
    """Its minimum, and a function that gives its value for a fitted model."""
    X, y = table(n_classes)
    n_scores = 1 if n_classes == 2 else n_classes
    w, b = cp.Variable((12, n_scores)), cp.Variable((1, n_scores))
    scores = X @ w + np.ones((300, 1)) @ b
    scores = cp.hstack([np.zeros((300, 1)), scores]) if n_classes == 2 else scores
    losses = cp.log_sum_exp(scores, axis=1) - scores[np.arange(300), y]
    penalty = l1_ratio * cp.sum(cp.abs(w)) + (1 - l1_ratio) * cp.sum_squares(w) / 2
    problem = cp.Problem(cp.Minimize(WEIGHTS @ losses + penalty))
    best = problem.solve(solver="CLARABEL", canon_backend="SCIPY")

    def value(model):
        w.value, b.value = model.coef_.T, model.intercept_[None]
        return problem.objective.value

    return best, value


def forced(monkeypatch, names):
    """A sample is fitted by the usual plan."""
    usual, asked = routes.plan, []

    def plan(shape):
        asked.append(shape)
        return usual(shape) if len(asked) > 1 else [Stage(name) for name in names.split(", ")]

    monkeypatch.setattr(routes, "plan", plan)


SMOOTH = ["newton", "newton-cg", "l-bfgs", "subsample, newton"]
LASSO = ["proximal-newton", "coordinate-descent", "active-set"]
IN_MEMORY = [
    *[(names, 0, k, form) for names in SMOOTH for k in (2, 5) for form in ("dense", "sparse")],
    *[(names, 0.8, k, form) for names in LASSO for k in (2, 5) for form in ("dense", "sparse")],
    *[("l-bfgs-float32, l-bfgs", 0, k, form) for k in (2, 5) for form in ("dense", "Fortran")],
    ("dual-ascent, newton", 0, 2, "sparse"),
    *[("row-span, newton", 0, k, "dense") for k in (2, 5)],
]


@pytest.mark.parametrize(("names", "l1_ratio", "n_classes", "form"), IN_MEMORY)
def test_each_logistic_stage_reaches_the_optimum(names, l1_ratio, n_classes, form, monkeypatch):
    forced(monkeypatch, names)
    (X, y), (best, value) = table(n_classes), logistic_objective(n_classes, l1_ratio)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(FORMS[form](X), y, WEIGHTS)
    assert model.solver_ == names or model.solver_ == "dual-ascent"
    assert value(model) == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize(
    ("names", "l1_ratio"),
    [
        ("subsample, newton", 0),
        ("proximal-newton", 0.8),
        ("active-set", 0.8),
        ("working-sets", 0.8),
    ],
)
def test_each_stage_over_partitions_reaches_the_optimum(names, l1_ratio, monkeypatch):
    forced(monkeypatch, names)
    parts = [da.from_array(each, 100) for each in (*table(2), WEIGHTS)]
    model, (best, value) = LogisticRegression(l1_ratio=l1_ratio), logistic_objective(2, l1_ratio)
    assert model.fit(*parts).solver_.startswith(names)
    assert value(model) == pytest.approx(best, rel=1e-7)


def test_a_stage_that_spends_its_budget_hands_over(monkeypatch):
    monkeypatch.setattr(routes, "plan", lambda shape: [Stage("l-bfgs", 2), Stage("newton")])
    model = LogisticRegression().fit(*table(2))
    assert model.converged_
    assert model.solver_ == "l-bfgs, newton"


def test_a_loose_tolerance_takes_fewer_steps():
    X, y = blobs(3000, 100, 10)
    rough, usual = (LogisticRegression(tol=tol).fit(X, y) for tol in (0.1, 1e-4))
    assert rough.converged_
    assert rough.n_iter_[0] < usual.n_iter_[0]


@pytest.mark.parametrize("C", [1e-6, 1e-12])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_tiny_scores_keep_their_signs(C, n_classes):
    X, y = blobs(2000, 60, n_classes)
    quick, exact = (LogisticRegression(C=C, solver=name).fit(X, y) for name in ("auto", "irls"))
    assert "l-bfgs" in quick.solver_
    assert np.mean(quick.predict(X) != exact.predict(X)) <= 0.001


@pytest.mark.parametrize("n_classes", [2, 5])
def test_where_arrays_lie_in_memory_changes_no_bit(n_classes):
    (X, y), clutter, found = blobs(600, 400, n_classes), [], set()
    for size in range(300, 500, 25):
        clutter.append(np.empty(size))
        found.add(LogisticRegression(C=1e4).fit(X, y).coef_.tobytes())
    assert len(found) == 1


RIDGE = {"has_ridge": True, "has_plain_ridge": True, "row_curvature": 1.0, "goal": 1e-7}
DENSE = {**RIDGE, "has_float32": True}


@pytest.mark.parametrize(
    ("shape", "names"),
    [
        (Shape(150, 5, 3, hessian_cost=1e5, **DENSE), "newton"),
        (Shape(10**4, 50, 1, hessian_cost=1e8, **DENSE), "l-bfgs-float32, l-bfgs, newton"),
        (Shape(10**4, 400, 77, **DENSE), "l-bfgs-float32, l-bfgs, newton-cg"),
        (Shape(10**4, 400, 77, **DENSE | {"row_curvature": 1e9}), "l-bfgs, newton-cg"),
        (
            Shape(200, 10**4, 4, 1e8, 1e8, **RIDGE | {"row_curvature": 1e4}),
            "row-span, l-bfgs, newton-cg",
        ),
        (Shape(10**6, 100, 1, 1e9, 1e9, 1e10, **RIDGE), "subsample, l-bfgs, newton"),
        (Shape(10**4, 10**5, 1, is_sparse=True, has_dual=True, **RIDGE), "dual-ascent, newton-cg"),
        (Shape(10**4, 50, 1, is_wild=True, **DENSE), "newton"),
        (Shape(10**4, 10**5, 1, has_l1=True), "coordinate-descent, active-set"),
        (Shape(10**8, 50, 1, is_partitioned=True, wants_exact=True), "subsample, newton"),
    ],
)
def test_the_route_follows_the_shape(shape, names):
    assert ", ".join(stage.name for stage in routes.plan(shape)) == names


@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize(
    ("name", "width"),
    [("cholesky", 8), ("qr", 8), ("cg", 8), ("nnls", 8), ("row-cholesky", 90), ("row-qr", 90)],
)
def test_each_least_squares_stage_reaches_the_optimum(name, width, form, monkeypatch):
    monkeypatch.setattr(direct, "plan_least_squares", lambda *_: [Stage(name)])
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, width)), rng.normal(size=40)
    model = LinearRegression(tol=1e-12).fit(FORMS[form](X), y)
    centred = X - X.mean(axis=0), y - y.mean()
    assert model.solver_ == name
    assert_allclose(
        model.coef_, (nnls if name == "nnls" else np.linalg.lstsq)(*centred)[0], atol=1e-9
    )


@pytest.mark.parametrize("name", ["cholesky-float32", "cholesky", "regression"])
def test_each_discriminant_stage_finds_the_same_axes(name, monkeypatch):
    monkeypatch.setattr(direct, "plan_discriminant", lambda *_: [Stage(name)])
    X, y = table(5)
    model = LinearDiscriminantAnalysis().fit(X, y)
    peer = discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert model.solver_.startswith(name)
    contrasts = [each.coef_[1:] - each.coef_[0] for each in (model, peer)]
    assert_allclose(contrasts[0], contrasts[1] * 295 / 300, rtol=1e-8)  # It divides by the rows.


@pytest.mark.parametrize("seed", range(3))
def test_rare_columns_under_a_weak_ridge_reach_the_optimum(seed):
    rng = np.random.default_rng(seed)
    X = (rng.random((6000, 60)) < np.geomspace(0.3, 2e-4, 60)).astype(float)
    y = X @ rng.normal(size=60) + rng.logistic(size=6000) > 1
    model = LogisticRegression(C=1e5).fit(X, y)
    assert model.converged_
    assert shortfall(model, X, y, np.ones(6000)) <= 1


@pytest.mark.parametrize("tol", [0.03, 0.1, 0.3, 0.5])
@pytest.mark.parametrize("seed", range(4))
def test_a_rough_fit_is_as_close_as_it_says_and_needs_no_last_resort(seed, tol):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(1500, 40)) * (rng.random((1500, 40)) < 0.3)
    y = X @ rng.normal(size=40) + rng.logistic(size=1500) > 0

    def objective(model):
        margins = np.where(y, 1, -1) * model.decision_function(X)
        return np.logaddexp(0, -margins).sum() + (model.coef_**2).sum() / 2

    rough, best = (LogisticRegression(tol=each).fit(X, y) for each in (tol, 1e-6))
    assert "newton" not in rough.solver_
    assert objective(rough) - objective(best) <= min(10 * tol**2, 0.5) * objective(rough)
