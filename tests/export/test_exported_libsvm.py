"""LIBSVM's files, in its own `svm-scale` and `svm-predict`."""

import subprocess
from importlib import import_module

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file, load_svmlight_files
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler

import riskbound as rb
from riskbound import export
from riskbound.certification.wrappers.costs import Costs, Thresholded
from riskbound.formats.export import plan
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.tables.layout import Layout

pytestmark = pytest.mark.filterwarnings("ignore:On a row whose classes are")


def sample(n_classes, seed=0):
    """Many values are zeros, which a line leaves out, and which scaling moves."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.6)
    scores = 2 * X @ np.random.default_rng(9).normal(size=(4, n_classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return (X + 2 * (X != 0)) * [1, 300, 1e-3, 1], 2 * y - 1


@pytest.fixture
def score(libsvm, tmp_path):
    def score(model, X, *flags, zero_based=False):
        export(model, tmp_path / "model", "libsvm")
        dump_svmlight_file(X, np.zeros(X.shape[0]), str(tmp_path / "data"), zero_based=zero_based)
        return libsvm(tmp_path / "model", tmp_path / "data", *flags)

    return score


MODELS = {
    **{kernel: rb.SVC(kernel=kernel, coef0=0.2) for kernel in ["rbf", "poly", "sigmoid", "linear"]},
    "calibrated": rb.SVC(probability=True),
    "logistic": rb.LogisticRegression(),
    "linear svc": rb.LinearSVC(),
    "lda": rb.LinearDiscriminantAnalysis(),
    "threshold": Thresholded(rb.SVC(probability=True), Costs(5.0, 1.0, 1)),
}


@pytest.mark.parametrize("name", MODELS)
def test_two_classes(score, name):
    model = make_pipeline(StandardScaler(), clone(MODELS[name])).fit(*sample(2))
    X = sample(2, seed=1)[0]
    assert score(model, X)[:, 0].tolist() == model.predict(X).tolist()
    if hasattr(model, "predict_proba") and name != "threshold":
        np.testing.assert_allclose(
            score(model, X, "-b", "1")[:, 1:], model.predict_proba(X), 0, 1e-5
        )


@pytest.mark.parametrize("name", ["rbf", "poly", "linear", "logistic", "linear svc"])
def test_many_classes_agree_unless_votes_are_tied(score, name):
    model = make_pipeline(MinMaxScaler((-1, 1)), clone(MODELS[name])).fit(*sample(4))
    X = sample(4, seed=1)[0]
    scores = model.decision_function(X)
    scores = np.round(scores) if isinstance(model[-1], rb.SVC) else scores  # The votes alone.
    assert score(model, X)[:, 0].tolist() == model.classes_[scores.argmax(axis=1)].tolist()


@pytest.mark.parametrize("name", ["calibrated", "logistic"])
def test_coupled_probabilities(score, name):
    model = make_pipeline(StandardScaler(), clone(MODELS[name])).fit(*sample(4))
    X = sample(4, seed=1)[0]
    np.testing.assert_allclose(score(model, X, "-b", "1")[:, 1:], model.predict_proba(X), 0, 5e-3)


def test_regression(score):
    X = sample(2)[0]
    model = make_pipeline(StandardScaler(), rb.LinearRegression()).fit(X[:, 1:], X[:, 0])
    np.testing.assert_allclose(score(model, X[:, 1:])[:, 0], model.predict(X[:, 1:]), 0, 1e-5)


@pytest.mark.parametrize("base", [0, 1])
def test_sparse_lines_stay_sparse_and_keep_their_numbering(score, tmp_path, base):
    X, y = sample(2)
    model = make_pipeline(rb.TableEncoder(), rb.SVC()).fit(X := csr_matrix(X), y)
    model._layout = Layout(index_base=base)
    assert score(model, X, zero_based=not base)[:, 0].tolist() == model.predict(X).tolist()
    assert (tmp_path / "scaled").read_text().count(":") == X.nnz


def test_vectors_too_wide_for_onnx_stay_sparse(score, tmp_path, monkeypatch):
    import_module("riskbound.formats.export.onnx.graph")  # Or it would keep the patched limit.
    monkeypatch.setattr(plan, "MOST_BYTES", 1000)
    X, y = sample(2)
    model = rb.SVC().fit(X := csr_matrix(X / X.max(axis=0)), y)
    with pytest.raises(InputError, match="LIBSVM's format keeps an SVM's vectors sparse"):
        export(model, tmp_path / "model", "onnx")
    assert score(model, X)[:, 0].tolist() == model.predict(X).tolist()


def test_a_table_keeps_the_positions_of_dropped_columns_and_numbers_its_labels(score):
    X, y = sample(2)
    X = np.c_[X[:, :2], np.full(200, 7.0), 1.7e9 + 1e6 * X[:, 2]]
    table = pl.DataFrame(X, ["a", "b", "constant", "time"])
    with pytest.warns(DataWarning, match="constant"):
        model = make_pipeline(rb.TableEncoder(), rb.SVC()).fit(table, np.where(y > 0, "yes", "no"))
    with pytest.warns(DataWarning, match="numbered from 1: 'no', 'yes'"):
        found = score(model, X)
    assert found[:, 0].tolist() == (1 + (model.predict(table) == "yes")).tolist()


def test_a_logit_fit_numbers_its_columns_as_its_formula_does(score, tmp_path):
    X, y = sample(2)
    table = pl.DataFrame(X, list("abcd")).with_columns(y=y)
    fit = rb.logit("y ~ d + a", table)
    assert "from 1, are the columns 'd', 'a'" in str(export(fit, tmp_path / "model", "libsvm"))
    np.testing.assert_allclose(
        score(fit, X[:, [3, 0]], "-b", "1")[:, 2], fit.predict(table), 0, 1e-5
    )


def test_heavy_tails_go_out_if_they_are_not_put_on_a_log_scale(score):
    X, y = sample(2)
    X[0, 0] = 500
    model = make_pipeline(rb.TableEncoder(log_scale=False), rb.SVC()).fit(X, y)
    assert score(model, X)[:, 0].tolist() == model.predict(X).tolist()


def test_the_guide_s_published_count(score, data):
    files = [next(data.rglob(name)) for name in ["svmguide1", "svmguide1.t"]]
    X, y, X_test, y_test = load_svmlight_files(files)
    model = make_pipeline(MinMaxScaler((-1, 1)), rb.SVC(C=2, gamma=2)).fit(X.toarray(), y)
    assert (score(model, X_test)[:, 0] == y_test).sum() == 3875


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (["u", "v", "w", "v"] * 50, "column 'odd' is a category"),
        ([1.0, None, 3.0, 4.0] * 50, "column 'odd' has gaps"),
        ([*range(199), 1e9], "column 'odd' has a heavy tail.*--no-log-scale"),
    ],
    ids=["category", "gaps", "tail"],
)
@pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")
def test_columns_that_svm_scale_cannot_prepare_are_refused(tmp_path, column, reason):
    X, y = sample(2)
    table = pl.DataFrame({"x": X[:, 0], "odd": pl.Series(column, strict=False)})
    with pytest.raises(InputError, match=reason):
        export(make_pipeline(rb.TableEncoder(), rb.SVC()).fit(table, y), tmp_path / "m", "libsvm")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (make_pipeline(Normalizer(), rb.SVC()), "can only shift and scale"),
        (rb.QuadraticDiscriminantAnalysis(), "only linear models and kernel SVMs"),
    ],
    ids=["normalizer", "qda"],
)
def test_other_refusals(tmp_path, model, reason):
    with pytest.raises(InputError, match=reason):
        export(clone(model).fit(*sample(2)), tmp_path / "model", "libsvm")


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_the_printed_commands_drop_features_that_training_lacked(
    libsvm, tmp_path, kernel, steps, offset
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) + offset * (kernel == "rbf")
    model = make_pipeline(*steps, rb.SVC(kernel=kernel, gamma=0.5))
    model.fit(X[:, 1:4], X[:, 1] + rng.normal(size=200) > X[:, 2])
    dump_svmlight_file(X, np.zeros(200), str(tmp_path / "DATA"), zero_based=True)
    usage = str(export(model, tmp_path / "model", "libsvm")).splitlines()
    for command in (line for line in usage if line.startswith("  ")):
        subprocess.run(command, shell=True, check=True, cwd=tmp_path, capture_output=True)
    assert np.loadtxt(tmp_path / "OUTPUT").tolist() == model.predict(X[:, 1:4]).tolist()
