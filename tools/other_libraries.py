"""Try the libraries that are too heavy for CI: nilearn, MNE and IPython.

    python -m pip install --group heavy-libraries && python -m pytest tools/other_libraries.py

tests/interop/test_other_tools.py has the light ones.
"""

import subprocess
import sys

import nibabel
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from nilearn.decoding import Decoder, DecoderRegressor

import riskbound as rb

pytestmark = pytest.mark.filterwarnings(
    "ignore:Use a custom estimator at your own risk", "ignore::FutureWarning"
)

MNE_SCRIPT = """
import mne
import numpy as np
from mne.decoding import CSP, LinearModel, SlidingEstimator, cross_val_multiscore
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

mne.set_log_level("error")
y = np.arange(80) % 2
epochs = np.random.default_rng(0).normal(size=(80, 8, 20))
epochs[:, 0, 10:] += 3 * y[:, None]
sliding = SlidingEstimator(LinearModel(LogisticRegression()), n_jobs=2)
by_time = cross_val_multiscore(sliding, epochs, y, cv=2)
by_power = cross_val_score(make_pipeline(CSP(2), LinearDiscriminantAnalysis()), epochs, y, cv=2)
print(by_time[:, :10].mean(), by_time[:, 10:].mean(), by_power.mean())
"""


@pytest.fixture
def brains():
    """Images in which one corner tells the class, their classes, and a mask."""
    y = np.arange(60) % 2
    voxels = np.random.default_rng(0).normal(size=(6, 6, 6, 60))
    voxels[:2, :2, :2] += 1.5 * y
    mask = nibabel.Nifti1Image(np.ones((6, 6, 6), np.int8), np.eye(4))
    return nibabel.Nifti1Image(voxels, np.eye(4)), y, mask


def decoded(kind, estimator, brains):
    images, y, mask = brains
    settings = {"cv": 3, "screening_percentile": 100, "standardize": "zscore_sample"}
    decoder = kind(estimator, mask=mask, **settings).fit(images, y)
    assert decoder.score(images, y) > 0.8
    return decoder


@pytest.mark.parametrize(
    ("kind", "estimator", "tuned"),
    [
        (Decoder, rb.LinearSVC(), "C"),
        (Decoder, rb.LinearSVC("l1"), "C"),
        (Decoder, rb.LogisticRegressionCV(), "best_C"),
        (Decoder, rb.RidgeClassifierCV(), "best_alpha"),
        (DecoderRegressor, rb.RidgeCV(), "best_alpha"),
        (DecoderRegressor, rb.SVR(kernel="linear"), "C"),
    ],
)
def test_nilearn_tunes_our_estimators_as_it_does_scikit_learns(kind, estimator, tuned, brains):
    assert all(tuned in each for each in decoded(kind, estimator, brains).cv_params_.values())


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *((Decoder, name) for name in ("svc", "svc_l1", "logistic", "ridge_classifier")),
        *((DecoderRegressor, name) for name in ("svr", "ridge")),
    ],
)
def test_nilearn_builds_estimators_that_we_fit(kind, name, brains, capsys):
    rb.patch_sklearn(log=True)
    try:
        decoded(kind, name, brains)
    finally:
        rb.unpatch_sklearn()
    assert {line.rpartition(" ")[2] for line in capsys.readouterr().err.splitlines()} == {
        "riskbound."
    }


def test_a_script_of_mnes_runs_unchanged(tmp_path):
    (tmp_path / "decode.py").write_text(MNE_SCRIPT)
    plain, patched = (
        subprocess.run(
            [sys.executable, *prefix, tmp_path / "decode.py"], capture_output=True, text=True
        )
        for prefix in ([], ["-m", "riskbound.accel", "--log"])
    )
    assert patched.stderr.count("was fitted by riskbound") == 2 * 20 + 2
    scores = [list(map(float, done.stdout.split())) for done in (plain, patched)]
    assert scores[1] == pytest.approx(scores[0], abs=0.03)
    assert scores[1][1] > 0.85


def test_ipython_loads_and_unloads_the_extension():
    shell = InteractiveShell()
    shell.run_cell("from sklearn.svm import SVC")
    fit = "hasattr(SVC().fit([[0], [1]], [0, 1]), 'converged_')"
    assert shell.run_cell(f"%load_ext riskbound.accel\n{fit}").result is True
    assert shell.run_cell(f"%unload_ext riskbound.accel\n{fit}").result is False
