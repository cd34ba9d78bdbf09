"""Under the patch scikit-learn's estimators stay its own, and get our fits."""

import pickle

import numpy as np
import pytest
from drop_ins import CASES, assert_same_answers, data_for, python
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_validate
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.validation import has_fit_parameter
from versions import has

import riskbound
from riskbound import InputError, patch_sklearn, unpatch_sklearn
from riskbound.interop.catalogue import DROP_INS, MODULE_OF, our_class, their_class

X, y, NEW = data_for(SVC())


def is_our_fit(model):
    return hasattr(model, "converged_")


@pytest.mark.parametrize(("name", "settings"), CASES, ids=str)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_fit_is_ours_and_outlives_the_patch(name, settings, classes, form, patched, capsys):
    model, ours = their_class(name)(**settings), our_class(name)(**settings)
    X, y, new = data_for(model, classes, 300)
    X, new = (X, new) if "Discriminant" in name else (form(X), form(new))
    assert model.fit(X, y) is model
    assert capsys.readouterr().err == f"riskbound: {name} on 300 × 5 was fitted by riskbound.\n"
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    assert_same_answers(model, ours.fit(X, y), new, methods=[method])

    labels, stored = model.predict(new), pickle.dumps(model)
    unpatch_sklearn()
    assert b"riskbound" not in stored
    assert_same_answers(pickle.loads(stored), ours, new, methods=[method])
    assert labels.tolist() == pytest.approx(model.predict(new).tolist())


def test_unpatching_restores_every_class_however_often_it_was_patched():
    kinds = [*map(their_class, MODULE_OF), Parallel]
    before = [dict(vars(kind)) for kind in kinds]
    patch_sklearn()
    patch_sklearn()
    assert has_fit_parameter(SVC(), "sample_weight")
    unpatch_sklearn()
    assert [dict(vars(kind)) for kind in kinds] == before
    unpatch_sklearn()
    assert not is_our_fit(SVC().fit(X, y))


def test_the_log_is_off_by_default(capsys):
    patch_sklearn()
    try:
        assert is_our_fit(SVC().fit(X=X, y=y))
    finally:
        unpatch_sklearn()
    assert capsys.readouterr() == ("", "")


def test_it_reaches_the_estimators_that_a_library_builds(patched):
    model = CalibratedClassifierCV(cv=2).fit(X, y)
    assert all(is_our_fit(each.estimator) for each in model.calibrated_classifiers_)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_follow_the_patch_on_and_off(backend):
    def built_inside():
        return SVC().fit(X, y)

    def verdicts():
        built = Parallel(2, backend=backend)([delayed(built_inside)() for _ in range(3)])
        sent = cross_validate(SVC(), X, y, cv=2, n_jobs=2, return_estimator=True)["estimator"]
        return {is_our_fit(each) for each in (*built, *sent)}

    assert verdicts() == {False}
    patch_sklearn()
    try:
        assert verdicts() == {True}
    finally:
        unpatch_sklearn()
    assert verdicts() == {False}


@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
def test_what_we_lack_is_left_to_scikit_learn_only_under_the_patch(patched, capsys):
    model = LinearSVC(random_state=0).fit(X, y)
    model.set_params(multi_class="crammer_singer").fit(X, y)
    assert not is_our_fit(model)
    assert "is left to scikit-learn: multi_class='crammer_singer'" in capsys.readouterr().err
    assert not is_our_fit(SVC().fit(X, y, np.r_[-1, np.ones(len(y) - 1)]))
    with pytest.raises(InputError, match="crammer_singer"):
        riskbound.LinearSVC(multi_class="crammer_singer").fit(X, y)
    unpatch_sklearn()
    assert_array_equal(model.coef_, clone(model).fit(X, y).coef_)


def test_a_class_whose_class_weight_is_zero_keeps_its_column(patched):
    model = LogisticRegression(class_weight={"a": 0}).fit(X, y)
    assert model.predict_proba(NEW).shape == (len(NEW), 3)


def test_a_model_that_libsvm_fitted_without_a_class_predicts_as_before(patched):
    X, y, new = data_for(SVC(), 3, 600)
    unpatch_sklearn()
    model = SVC().fit(X, y, y != "c")
    expected = model.predict(new)
    patch_sklearn()
    assert_array_equal(model.predict(new), expected)


def test_a_linear_kernel_on_raw_columns_keeps_its_multipliers(patched):
    X, y = load_breast_cancer(return_X_y=True)
    model, ours = (kind(kernel="linear", C=100).fit(X, y) for kind in (SVC, riskbound.SVC))
    assert_array_equal(model.dual_coef_, ours.dual_coef_)
    assert_allclose(model.decision_function(X), ours.decision_function(X), atol=model.tol)


def test_callbacks_are_called(patched):
    callback = pytest.importorskip("sklearn.callback")
    is_new = has("scikit-learn", "1.10")
    name, log = ("scoring_train", "train_scores") if is_new else ("scoring", "data")
    monitor = callback.ScoringMonitor(**{name: "accuracy"})
    model = LogisticRegression(solver="lbfgs").set_callbacks(monitor)
    assert not is_our_fit(model.fit(X, y == "a"))  # The monitor of 1.10 fails on text labels.
    assert getattr(monitor.get_logs(), log)


def test_bad_input_gets_scikit_learns_error_but_no_fit_hangs(patched):
    with pytest.raises(ValueError, match="The number of classes has to be greater than one"):
        SVC().fit(X, np.zeros(len(X)))
    with pytest.raises(ValueError, match="The 'solver' parameter"):
        LogisticRegression(solver="irls").fit(X, y)
    with pytest.raises(InputError, match="separated"):
        SVC(kernel="linear", C=np.inf).fit(X, y)


def test_a_subclass_is_fitted_unless_it_changes_the_workings(patched):
    class Doubled(SVC):
        def __init__(self, half=1.0):
            super().__init__(C=2 * half)
            self.half = half

        def fit(self, X, y):
            self.note_ = "kept"
            return super().fit(X, y)

    class Merged(SVC):
        def _validate_targets(self, y):
            return super()._validate_targets(y == "a")

    model = clone(Doubled(3)).fit(X, y)
    assert (type(model), model.note_, is_our_fit(model)) == (Doubled, "kept", True)
    assert np.abs(model.dual_coef_).max() == pytest.approx(6)
    assert Merged().fit(X, y).classes_.tolist() == [False, True]


def test_a_warm_start_goes_on_and_a_filter_on_the_message_holds(patched):
    model = LogisticRegression(warm_start=True, max_iter=1, tol=1e-12)
    with pytest.warns(ConvergenceWarning, match="^lbfgs failed to converge"):
        progress = [model.fit(X, y).optimality_ for _ in range(2)]
    assert progress[1] < progress[0] / 2


def test_probabilities_and_a_callable_kernel(patched):
    model, ours = (kind(probability=True, kernel=rbf_kernel) for kind in (SVC, riskbound.SVC))
    found, expected = (each.fit(X, y).predict_proba(NEW) for each in (model, ours))
    assert_allclose(found, expected, atol=0.01)
    assert_array_equal(model.support_, ours.support_)


SCRIPT = """
import sys
from sklearn.svm import SVC
import beside

if __name__ == "__main__":
    print(SVC().fit([[0], [1]], [0, 1]).converged_, sys.argv[1:])
    sys.exit(3)
"""


@pytest.mark.parametrize("program", [["folder/script.py"], ["-m", "script"]])
def test_the_command_runs_a_program_as_python_would(program, tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    (folder / "script.py").write_text(SCRIPT)
    (folder / "beside.py").touch()
    place = folder if "-m" in program else tmp_path
    done = python("-m", "riskbound.accel", "--log", *program, "--log", "--", "-m", cwd=place)
    assert (done.returncode, done.stdout) == (3, "True ['--log', '--', '-m']\n")
    assert "SVC was fitted by riskbound" in done.stderr


def test_the_command_names_a_missing_script():
    assert "there is no file 'absent.py'" in python("-m", "riskbound.accel", "absent.py").stderr


@pytest.mark.parametrize("module", DROP_INS)
def test_our_modules_have_scikit_learns_names(module):
    ours = getattr(riskbound, module)
    assert [getattr(ours, name) for name in ours.__all__] == [*map(our_class, DROP_INS[module])]
    with pytest.raises(AttributeError, match=f"Import the rest from sklearn.{module}"):
        _ = ours.Lasso
