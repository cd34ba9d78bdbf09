"""Settings of every class that has scikit-learn's name, with data and a comparison for them."""

import os
import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs
from sklearn.base import is_classifier

from riskbound.interop.catalogue import MODULE_OF

METHODS = ("predict", "decision_function", "predict_proba", "transform", "score_samples")
_KERNELS = [{}, {"kernel": "linear"}, {"kernel": "poly", "degree": 2, "coef0": 1}]
_SETTINGS = {
    **dict.fromkeys(["SVC", "SVR", "NuSVR", "OneClassSVM"], _KERNELS),
    "NuSVC": [settings | {"nu": 0.85} for settings in _KERNELS],
    "LinearSVC": [{}, {"loss": "hinge"}, {"fit_intercept": False}],
    "LinearDiscriminantAnalysis": [{}, {"n_components": 1}],
}
CASES = [(name, settings) for name in MODULE_OF for settings in _SETTINGS.get(name, [{}])]


def data_for(model, classes=3, rows=120):
    """Training rows, their targets, and new rows."""
    X, y = blobs(rows + 300, 5, classes)
    targets = np.array(list("abcde"))[y] if is_classifier(model) else X[:, 0] - X[:, 1] ** 2 + y
    return X[:rows], targets[:rows], X[rows:]


def assert_same_answers(first, second, X, atol=1e-9, methods=METHODS):
    for method in (method for method in methods if hasattr(second, method)):
        found, expected = getattr(first, method)(X), getattr(second, method)(X)
        if expected.dtype.kind == "f":
            assert_allclose(found, expected, atol=atol, strict=True, err_msg=method)
        else:
            assert_array_equal(found, expected, strict=True)


def python(*arguments, **options):
    """Run a fresh interpreter."""
    environment = os.environ | options.pop("env", {})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, **options)
