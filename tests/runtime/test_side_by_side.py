"""Fits and predictions in threads, in forked children and under joblib are those made alone."""

import multiprocessing
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from formats.sample import SAMPLES
from numpy.testing import assert_array_equal
from problems import blobs
from sklearn.base import clone

import riskbound as rb
from riskbound.runtime.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")

X, y = blobs(900, 5, 3)
MODELS = [
    rb.SVC(n_jobs=2),
    rb.LogisticRegression(n_jobs=2),
    rb.LinearSVC(),
    rb.LinearDiscriminantAnalysis(),
    rb.QuadraticDiscriminantAnalysis(),
    rb.LeastSquaresClassifier(),
    rb.CertifiedClassifier(rb.LogisticRegression(), {"C": [0.1, 1]}, random_state=0),
]
FOLDER = SAMPLES / "format-1"


def scores_of(model):
    return clone(model).fit(X, y).decision_function(X)


@pytest.fixture(scope="module")
def expected():
    return [scores_of(model) for model in MODELS]


def in_a_fork(work):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(work).get(120)


def test_fits_in_threads(expected):
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(scores_of, MODELS * 3)), expected * 3)


@pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")
@pytest.mark.parametrize("name", ["svm", "bases", "logit-firth"])
def test_one_model_predicts_in_many_threads(name):
    model, table = rb.load(FOLDER / f"{name}.rbm"), rb.read_table(FOLDER / "rows.csv")
    predict = getattr(model, "predict_proba", model.predict)
    parts = [table[start : start + 10] for start in range(0, 120, 10)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(predict, parts)), list(map(predict, parts)))


def test_searches_in_threads_leave_warnings_on():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(scores_of, MODELS[-1:] * 12))
    with pytest.raises(DataWarning):  # The suite makes each warning an error.
        warnings.warn("Still heard.", DataWarning, stacklevel=1)


def all_scores():
    return [scores_of(model) for model in MODELS]


@needs_fork
def test_fits_after_a_fork(expected):
    assert_array_equal(in_a_fork(all_scores), expected)


def test_fits_on_joblibs_read_only_maps(expected):
    def fit(model, X, y):
        return X.flags.writeable, model.fit(X, y).decision_function(X)

    jobs = (joblib.delayed(fit)(clone(model), X, y) for model in MODELS[:2])
    writeable, scores = zip(*joblib.Parallel(2, max_nbytes=0)(jobs), strict=True)
    assert not any(writeable)
    np.testing.assert_allclose(scores, expected[:2], rtol=0, atol=1e-9)


def read_or_complain():
    sys.modules["riskbound.tables.io.fork_guard"]._PATIENCE = 0.5
    try:
        return rb.read_table(FOLDER / "rows.csv").height
    except InputError as error:
        return str(error)


@needs_fork
def test_a_child_forked_after_polars_has_run_does_not_hang():
    rb.read_table(FOLDER / "rows.csv")
    outcome = in_a_fork(read_or_complain)
    assert outcome == 120 or "forked after Polars" in outcome  # Polars may learn to fork.


_SERVER = """
import os, pathlib, signal, sys, riskbound
folder = pathlib.Path(sys.argv[1])
models = {each.stem: riskbound.load(each) for each in folder.glob("*.rbm")}
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(120)
table = riskbound.read_table(folder / "rows.csv")
print(*(len(models[name].predict(table)) for name in ("svm", "logit-firth")))
"""


@needs_fork
def test_a_server_may_load_its_models_and_then_fork():
    done = subprocess.run([sys.executable, "-c", _SERVER, FOLDER], capture_output=True, text=True)
    assert done.stdout.split() == ["120", "120"], done.stderr
