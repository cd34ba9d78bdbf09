"""riskbound and its peers. Each takes (X, y, C, gamma, tol) and returns a function that fits."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy.sparse import issparse

PEER_CACHE_MEGABYTES = 2048
WIDEST_DENSIFIED = 1000  # intelex is quicker on dense rows, until there are too many zeros.
PREDICTED_ROWS = 5000
NO_LIMIT = 100_000
# liblinear penalises the intercept. On a column this large the penalty is below 1e-6 of the whole.
INTERCEPT_SCALING = 10.0


def _dense(X):
    return X.toarray() if issparse(X) and X.shape[1] <= WIDEST_DENSIFIED else X


def riskbound_svm(X, y, C, gamma, tol, **more):
    from riskbound import SVC

    return partial(SVC(C=C, gamma=gamma, **more).fit, X, y)


def libsvm(X, y, C, gamma, tol, **more):
    from sklearn.svm import SVC

    return partial(
        SVC(C=C, gamma=gamma, tol=tol, cache_size=PEER_CACHE_MEGABYTES, **more).fit, X, y
    )


def libsvm_with_our_vectors(X, y, C, gamma, tol):
    """For timing prediction. The support vectors alone give the same model, and far sooner."""
    ours = riskbound_svm(X, y, C, gamma, tol)().support_
    gamma = 1 / (X.shape[1] * X.var()) if gamma == "scale" else gamma
    return libsvm(X[ours], y[ours], C, gamma, tol)


def intelex_svm(X, y, C, gamma, tol, **more):
    from sklearnex.svm import SVC

    model = SVC(C=C, gamma=gamma, tol=tol, cache_size=PEER_CACHE_MEGABYTES, **more)
    return partial(model.fit, _dense(X), y)


def predicting(fitting, X, y, **settings):
    """Fits now, and returns a function that scores some rows."""
    model = fitting(X, y, **settings)()
    rows = X[:: max(1, len(y) // PREDICTED_ROWS)][:PREDICTED_ROWS]
    rows = rows.copy() if issparse(model.support_vectors_) else _dense(rows).copy()
    return partial(model.predict, rows)


def riskbound_logistic(X, y, C, gamma, tol, l1_ratio=0.0, n_jobs=None):
    from riskbound import LogisticRegression

    return partial(LogisticRegression(C=C, l1_ratio=l1_ratio, n_jobs=n_jobs).fit, X, y)


def scikit_learn_logistic(solver, X, y, C, gamma, tol, l1_ratio=0.0):
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(
        C=C, l1_ratio=l1_ratio, solver=solver, tol=tol, max_iter=NO_LIMIT, random_state=0
    )
    if solver == "liblinear":
        model.set_params(intercept_scaling=1000.0 if l1_ratio else INTERCEPT_SCALING)
    return partial(model.fit, X, y)


def intelex_logistic(X, y, C, gamma, tol):
    from sklearnex.linear_model import LogisticRegression

    return partial(LogisticRegression(C=C, tol=tol, max_iter=NO_LIMIT).fit, X, y)


def glum(X, y, C, gamma, tol):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial", alpha=1 / (C * len(y)), l1_ratio=0, gradient_tol=tol, max_iter=NO_LIMIT
    )
    return partial(model.fit, X.tocsc() if issparse(X) else X, y)


def cyanure(X, y, C, gamma, tol):
    from cyanure.estimators import Classifier

    settings = {"lambda_1": 1 / (C * len(y)), "tol": tol, "max_iter": NO_LIMIT, "verbose": False}
    model = Classifier(loss="logistic", penalty="l2", fit_intercept=True, **settings)

    def fit():
        model.fit(X, 2.0 * y - 1)
        return SimpleNamespace(coef_=np.ravel(model.coef_), intercept_=np.ravel(model.intercept_))

    return fit


def riskbound_linear_svm(X, y, C, gamma, tol, loss):
    from riskbound import LinearSVC

    return partial(LinearSVC(C=C, loss=loss, **({"tol": tol} if tol else {})).fit, X, y)


def liblinear_svm(dual, X, y, C, gamma, tol, loss):
    from sklearn.svm import LinearSVC

    model = LinearSVC(C=C, loss=loss, dual=dual, tol=tol, max_iter=NO_LIMIT, random_state=0)
    return partial(model.fit, X, y)


def riskbound_lda(X, y, C, gamma, tol):
    from riskbound import LinearDiscriminantAnalysis

    return partial(LinearDiscriminantAnalysis().fit, X, y)


def scikit_learn_lda(solver, X, y, C, gamma, tol):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    return partial(LinearDiscriminantAnalysis(solver=solver).fit, X, y)


def riskbound_errors(X, y, C, gamma, tol):
    from riskbound import logit

    table = {f"x{j}": column for j, column in enumerate(np.asfortranarray(X).T)} | {"y": y}
    return lambda: logit("y ~ .", table).se


def statsmodels_errors(X, y, C, gamma, tol):
    from statsmodels.api import Logit, add_constant

    design = add_constant(X)
    return lambda: Logit(y, design).fit(disp=False).bse


SVM_PEERS = {"intelex": intelex_svm, "scikit-learn": libsvm}
SVM_PREDICTORS = {"intelex": intelex_svm, "scikit-learn": libsvm_with_our_vectors}
LIBLINEAR_DUAL = {"liblinear dual": partial(liblinear_svm, True)}
LINEAR_SVM_PEERS = {
    "hinge": LIBLINEAR_DUAL,
    "squared_hinge": {"liblinear primal": partial(liblinear_svm, False)} | LIBLINEAR_DUAL,
}
LDA_PEERS = {solver: partial(scikit_learn_lda, solver) for solver in ("lsqr", "eigen", "svd")}
LOGISTIC_PEERS = {
    "cyanure": cyanure,
    "glum": glum,
    "intelex": intelex_logistic,
    **{
        solver: partial(scikit_learn_logistic, solver)
        for solver in ("lbfgs", "newton-cg", "newton-cholesky", "liblinear")
    },
}
