"""The races of the ridge estimators, `LinearSVR` and `LogisticRegressionCV`.

Each contender is an estimator with its default arguments, apart from those that the race names.
"""

from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import StratifiedKFold

from benchmarks import checks
from benchmarks.contenders import NO_LIMIT
from benchmarks.measure import measure
from benchmarks.races import HINGE_TOLERANCE, OBJECTIVE_TOLERANCE, Result, fastest

THEIRS, INTELEX = "sklearn.linear_model", "sklearnex.linear_model"
SQUARED = "squared_epsilon_insensitive"


def fitting(module, name, X, y, **settings):
    model = getattr(import_module(module), name)(**settings)
    if module == INTELEX and issparse(X):
        raise ImportError("for sparse X it calls scikit-learn")
    return partial(model.fit, X, y)


def ridge(data_file, name="Ridge", solvers=("cholesky", "sparse_cg")):
    peers = {"intelex": partial(fitting, INTELEX, name)} if name == "Ridge" else {}
    peers |= {solver: partial(fitting, THEIRS, name, solver=solver) for solver in solvers}
    ladder = [{"tol": tol} for tol in 10 ** -np.arange(2, 10, 0.5)]
    return _race(data_file, name, {}, peers, ladder, ridge_objective, OBJECTIVE_TOLERANCE)


def ridge_cv(data_file, name="RidgeCV", **settings):
    peers = {"scikit-learn": partial(fitting, THEIRS, name)}
    return _race(data_file, name, settings, peers, [{}], left_out_error, OBJECTIVE_TOLERANCE)


def linear_svr(data_file, **settings):
    """Our intercept is charged as liblinear's is, so the goal is never below its optimum."""
    liblinear = partial(fitting, "sklearn.svm", "LinearSVR", max_iter=NO_LIMIT, random_state=0)
    peers = {"liblinear primal": partial(liblinear, dual=False)} if "loss" in settings else {}
    peers["liblinear dual"] = partial(liblinear, dual=True)
    ladder = [{"tol": tol} for tol in 10 ** -np.arange(1, 8, 0.5)]
    return _race(data_file, "LinearSVR", settings, peers, ladder, tube_objective, HINGE_TOLERANCE)


def logistic_cv(data_file, solvers=("newton-cholesky", "newton-cg", "lbfgs")):
    name, settings = "LogisticRegressionCV", {"use_legacy_attributes": False}
    peers = {each: partial(fitting, THEIRS, name, solver=each, max_iter=10**4) for each in solvers}
    ladder = [{"tol": tol} for tol in 10 ** -np.arange(4.0, 11)]
    return _race(data_file, name, settings, peers, ladder, folds_objective, OBJECTIVE_TOLERANCE, 1)


def _race(data_file, name, settings, peers, ladder, check, tolerance, repeats=5):
    """A peer gets the loosest `tol` that brings its objective within `tolerance` of ours."""
    ours = measure(partial(fitting, "riskbound", name), data_file, [settings], check)
    goal = ours.quality["objective"] * (1 + tolerance)
    timed = partial(measure, ladder=[settings | rung for rung in ladder], check=check, goal=goal)
    peer_name, peer = fastest(
        peers, lambda peer, patience: timed(peer, data_file, patience=patience, repeats=repeats)
    )
    mine, theirs = (each.quality.get("free", each.quality["objective"]) for each in (ours, peer))
    excess = mine / theirs - 1
    return Result(ours, peer, peer_name, f"objective {excess:+.0e}", excess <= tolerance)


def _scores(model, X):
    return X @ np.atleast_2d(model.coef_).T.astype(np.float64) + model.intercept_


def ridge_objective(model, X, y):
    scores, classes = _scores(model, X), getattr(model, "classes_", None)
    targets = (
        y[:, None] if classes is None else 2.0 * (y[:, None] == classes[-scores.shape[1] :]) - 1
    )
    return {"objective": np.sum((scores - targets) ** 2) + np.sum(np.float64(model.coef_) ** 2)}


def left_out_error(model, X, y):
    return {"objective": -model.best_score_}


def tube_objective(model, X, y):
    errors = np.maximum(np.abs(y - _scores(model, X)[:, 0]) - model.epsilon, 0)
    free = model.coef_ @ model.coef_ / 2 + np.sum(errors ** (2 if model.loss == SQUARED else 1))
    return {"objective": free + model.intercept_[0] ** 2 / 2, "free": free}


def folds_objective(model, X, y):
    """The geometric mean over the fits to every fold under every C."""
    values = []
    for (train, _), path in zip(StratifiedKFold().split(X, y), model.coefs_paths_, strict=True):
        rows = X[train]
        for C, coef in zip(model.Cs_, path[0], strict=True):
            fit = SimpleNamespace(coef_=coef[:, :-1], intercept_=coef[:, -1])
            values.append(checks.objective(fit, rows, y[train], C)["objective"])
    return {"objective": np.exp(np.mean(np.log(values)))}
