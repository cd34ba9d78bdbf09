"""The private state in which scikit-learn keeps a kernel machine for LIBSVM, and its use.

LIBSVM's score for a pair of classes is positive where the first wins. With two classes, the public
attributes have the opposite sign.
"""

from copy import copy
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse, vstack
from sklearn.base import is_classifier, is_regressor

from riskbound.interop.catalogue import our_class, their_class
from riskbound.runtime.arrays import Floats, Matrix, dense, in_float64

MACHINES = tuple(map(their_class, ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")))


def with_exact_expansion(ours: Any, tol: float) -> Any:
    """The machine, or if Σ β · support vector loses the digits of w, a copy that avoids that sum.

    We keep w itself for the linear kernel, and LIBSVM cannot. So each w joins the support vectors,
    of its pair's first class, and takes all the weight. A score may be out by `tol`, beside a
    margin of 1, or beside the range of a regression if that is less.
    """
    if "_slopes" not in vars(ours) or not len(ours.support_):
        return ours
    vectors, beta, slopes = ours.support_vectors_, dense(ours.dual_coef_), ours._slopes
    reach = dense(abs(vectors).max(axis=0)).ravel()
    rounding = np.finfo(float).eps * (abs(vectors).T @ abs(beta).T).max(axis=1)
    drift = abs(ours._reduce(vectors.T, beta) - slopes.T).max(axis=1)
    size = min(1.0, np.ptp(vectors @ slopes.T) or 1.0) if is_regressor(ours) else 1.0
    if reach @ (rounding + drift) <= tol * size:
        return ours
    exact, n_classes = copy(ours), len(ours.n_support_)
    first, second = np.triu_indices(max(n_classes, 2), 1)
    owners = np.r_[np.arange(n_classes).repeat(ours.n_support_), first]
    order = owners.argsort(kind="stable")
    stacked = vstack([vectors, slopes], "csr") if issparse(vectors) else np.r_[vectors, slopes]
    exact.support_vectors_ = stacked[order]
    exact.dual_coef_ = np.c_[0 * beta, np.eye(len(beta))[:, second - 1]][:, order]
    exact.support_ = np.r_[ours.support_, ours.support_[:1].repeat(len(first))][order]
    exact.n_support_ = np.bincount(owners, minlength=n_classes)
    return exact


def copy_machine(ours: Any, theirs: Any, X: Any) -> None:
    vectors, count = ours.support_vectors_, len(ours.support_)
    theirs._sparse, theirs._gamma = issparse(vectors), float(ours._gamma)
    if theirs._sparse:
        indices = (each.astype(np.int32) for each in (vectors.indices, vectors.indptr))
        theirs.support_vectors_ = type(vectors)((vectors.data, *indices), vectors.shape)
    else:
        theirs.support_vectors_ = in_float64(vectors)
    if callable(ours.kernel) and X is None:  # We keep only the support vectors.
        X, theirs.support_ = ours._support_rows, np.arange(count, dtype=np.int32)
        theirs.shape_fit_ = getattr(X, "shape", (count,))
    if callable(ours.kernel):
        theirs._BaseLibSVM__Xfit = X
    # LIBSVM takes a regression, and one class, for two classes.
    counts = ours.n_support_ if hasattr(ours, "classes_") else [count, count]
    theirs._n_support = np.array(counts, np.int32)
    theirs._probA, theirs._probB = (getattr(ours, x, np.empty(0)) for x in ("probA_", "probB_"))
    theirs._effective_probability = bool(len(theirs._probA))
    # A model that is rounded or constant may lack these.
    vars(theirs).setdefault("shape_fit_", (count, getattr(ours, "n_features_in_", 0)))
    vars(theirs).setdefault("fit_status_", 0)
    sign = _sign(theirs)
    _set_functions(theirs, sign * dense(ours.dual_coef_), sign * ours.intercept_)


def with_log_odds(theirs: Any) -> Any:
    """Fold Platt's sigmoid into the score of two classes, so that `predict` follows it."""
    A, B = theirs._probA, theirs._probB
    _set_functions(theirs, -A * dense(theirs._dual_coef_), -A * theirs._intercept_ - B)
    theirs._probA, theirs._probB = -np.ones(1), np.zeros(1)
    return theirs


def scores(name: str, theirs: Any, X: Matrix) -> Floats:
    """LIBSVM's decision values for rows that have been checked, by our class of this name."""
    ours = our_class(name)(kernel=theirs.kernel, degree=theirs.degree, coef0=theirs.coef0)
    for shared in ("support_", "support_vectors_", "n_support_"):
        setattr(ours, shared, getattr(theirs, shared))
    ours._gamma, ours.n_features_in_ = theirs._gamma, X.shape[1]
    ours.dual_coef_, ours.intercept_ = theirs._dual_coef_, theirs._intercept_
    return ours._scores(X)


def predictions(name: str, theirs: Any, X: Matrix) -> Floats:
    """As LIBSVM gives them: a value, a sign, or the position of the first class with most votes."""
    values = scores(name, theirs, X)
    if is_regressor(theirs):
        return values[:, 0]
    if not is_classifier(theirs):
        return np.where(values[:, 0] > 0, 1.0, -1.0)
    n_classes = len(theirs.n_support_)  # LIBSVM's own fit leaves out a class of no weight.
    winners = np.where(values > 0, *np.triu_indices(n_classes, 1))
    ballots = winners + n_classes * np.arange(len(values))[:, None]
    votes = np.bincount(ballots.ravel(), minlength=n_classes * len(values))
    return votes.reshape(-1, n_classes).argmax(axis=1).astype(np.float64)


# The methods by which scikit-learn calls LIBSVM on new rows, and what does the same here.
STAND_INS = {
    "_dense_decision_function": scores,
    "_sparse_decision_function": scores,
    "_dense_predict": predictions,
    "_sparse_predict": predictions,
}


def _sign(theirs: Any) -> float:
    return -1.0 if len(getattr(theirs, "classes_", ())) == 2 else 1.0


def _set_functions(theirs: Any, dual_coef: Floats, intercept: Floats) -> None:
    stored = in_float64(dual_coef)
    if theirs._sparse:  # LIBSVM reads the stored values as a dense matrix, so zeros are stored too.
        n_rows, count = stored.shape
        pattern = np.tile(np.arange(count), n_rows), np.arange(n_rows + 1) * count
        stored = csr_matrix((stored.ravel(), *pattern), stored.shape)
    theirs._dual_coef_, theirs._intercept_ = stored, in_float64(intercept)
    theirs.dual_coef_, theirs.intercept_ = _sign(theirs) * stored, _sign(theirs) * intercept
