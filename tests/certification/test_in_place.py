"""Steps that write to their input must change neither the certificate nor the caller's rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.decomposition import PCA
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from riskbound import SVC, CertifiedClassifier, LogisticRegression, certify
from riskbound.certification.data.fingerprint import SeenRowsError
from riskbound.certification.wrappers.base import safe_from
from riskbound.runtime.arrays import dense


def draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, 2)) + 2 * y[:, None] + 50, y


def scaled(copy, model=None):
    return make_pipeline(StandardScaler(copy=copy), model or LogisticRegression())


def editing(copy):
    def shift(X):
        X = X.copy() if copy else X
        X -= 50
        return X

    return make_pipeline(FunctionTransformer(shift), LogisticRegression())


GRID = {"logisticregression__C": [1e-9, 1]}
INNER_GRID = {"estimator__logisticregression__C": [1e-9, 1]}
CASES = {
    "holdout": (scaled, GRID, {}),
    "inside a classifier": (lambda copy: OneVsRestClassifier(scaled(copy)), INNER_GRID, {}),
    "costs": (
        lambda copy: OneVsRestClassifier(scaled(copy)),
        INNER_GRID,
        {"cost": {"fn": 2, "fp": 1}},
    ),
    "disagreement": (scaled, GRID, {"method": "disagreement"}),
    "none": (lambda copy: StandardScaler(copy=copy), None, {"method": "none", "family": "lda"}),
    "vc": (
        lambda copy: make_pipeline(PCA(copy=copy), LogisticRegression()),
        GRID,
        {"method": "vc"},
    ),
    "occam": (editing, GRID, {"method": "occam", "set_aside": 0.2}),
    "compression": (
        lambda copy: scaled(copy, SVC(gamma=0.5)),
        {"svc__C": [0.001, 1]},
        {"method": "compression", "set_aside": 0.2},
    ),
}


@pytest.mark.parametrize("form", [np.array, pd.DataFrame], ids=["array", "frame"])
@pytest.mark.parametrize("case", CASES)
def test_a_step_that_works_in_place_changes_nothing(case, form):
    (make, grid, settings), (rows, y) = CASES[case], draw(200, 0)
    X, new = form(rows.copy()), draw(200, 1)[0]
    extra = {"X_unlabelled": form(new.copy())} if case == "disagreement" else {}
    honest, in_place = (
        CertifiedClassifier(make(copy), grid, **settings).fit(X, y, **extra)
        for copy in (True, False)
    )
    assert_array_equal(X, rows)
    assert [r["errors"] for r in in_place.results_] == [r["errors"] for r in honest.results_]
    if certificate := honest.certificate_:
        assert replace(in_place.certificate_, predictor=certificate.predictor) == certificate
    assert_allclose(*(each.decision_function(form(new.copy())) for each in (in_place, honest)))
    assert_allclose(*(each._evidence.margins["edges"] for each in (in_place, honest)))


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, csr_array])
def test_rows_are_recognised_though_predict_writes_to_them(form):
    rows, y = draw(200, 0)
    pipeline = make_pipeline(StandardScaler(copy=False, with_mean=False), LogisticRegression())
    X = form(rows * 3)
    model = CertifiedClassifier(pipeline).fit(X, y)
    with pytest.raises(SeenRowsError):
        certify(model, X, y)
    assert_array_equal(dense(X), rows * 3)


def test_our_own_models_are_given_no_copy():
    X, y = draw(100, 0)
    model = CertifiedClassifier(family="lda", cost={"fn": 2, "fp": 1}).fit(X, y)
    assert safe_from(model, X) is X
