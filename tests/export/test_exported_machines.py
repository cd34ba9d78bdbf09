"""Support vector regression, the one-class machine and NuSVC, in each format's own engine."""

import numpy as np
import pytest
from sklearn.base import clone, is_regressor
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskbound as rb

MODELS = [
    rb.SVR(),
    rb.SVR(epsilon=100),  # It has no support vectors.
    rb.SVR(kernel="linear"),
    rb.NuSVR(kernel="poly", coef0=1),
    rb.OneClassSVM(nu=0.3),
    rb.OneClassSVM(nu=0.3, kernel="linear"),
    rb.NuSVC(),
    rb.NuSVC(kernel="linear"),
]


@pytest.fixture(params=MODELS, ids=repr)
def fitted(request):
    X, new_rows = 3 + np.random.default_rng(0).normal(size=(2, 100, 3))
    y = X[:, 0] + np.sin(X[:, 1])
    y = y if is_regressor(request.param) else 1 * (y > np.median(y))
    return make_pipeline(StandardScaler(with_mean=False), clone(request.param)).fit(X, y), new_rows


def test_onnx_and_sql(fitted, tmp_path):
    model, rows = fitted
    assert rb.export(model, tmp_path / "model.onnx", "onnx", verify=rows).verification.rows == 100
    if model[-1].kernel == "linear":
        assert rb.export(model, tmp_path / "model.sql", "sql", verify=rows).verification.rows == 100


def test_libsvm(fitted, libsvm, tmp_path):
    model, rows = fitted
    rb.export(model, tmp_path / "model", "libsvm")
    dump_svmlight_file(rows, np.zeros(100), str(tmp_path / "data"), zero_based=False)
    found = libsvm(tmp_path / "model", tmp_path / "data")
    np.testing.assert_allclose(np.ravel(found), model.predict(rows), atol=1e-3)
