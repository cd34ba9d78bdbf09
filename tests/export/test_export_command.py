"""`riskbound export`, its verification, and what it refuses."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import riskbound as rb
from riskbound.runtime.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 3))
y = (X[:, 0] + rng.logistic(size=90) > 0).astype(int)
TABLE = pl.DataFrame(
    {
        "id": range(90),
        "fee": [f"{value:.2f}".replace(".", ",") for value in X[:, 0]],
        "plan": rng.choice(["basic", "pro", "NA"], 90),
        "since": [f"{day}/03/2024" for day in rng.integers(10, 30, 90)],
        "left": np.array(["no", "yes"])[y],
    }
)
TARGETS = [
    ("onnxruntime", ["--to", "onnx"]),
    ("SQLite", ["--to", "sql", "--keep", "id", "--keep", "plan"]),
    ("DuckDB", ["--to", "sql", "--dialect", "duckdb", "--table", "lake.crm.clients"]),
    ("DuckDB", ["--to", "sql", "--dialect", "postgresql", "--table", "public.clients"]),
]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("rows.csv", separator=";")
    return lambda: sorted(each.name for each in tmp_path.iterdir())


@pytest.mark.parametrize(
    "fitting",
    [
        ["fit", "rows.csv", "--target", "left", "--model", "lda"],
        ["logit", "rows.csv", "left ~ fee * plan + since"],
    ],
    ids=["fit", "logit"],
)
def test_a_file_is_verified_as_predict_reads_it(run, files, fitting):
    assert run(*fitting, "-o", "model.rbm")[0] == 0
    for engine, flags in TARGETS:
        status, out, err = run(
            "export", "model.rbm", *flags, "-o", flags[1], "--verify", "rows.csv"
        )
        assert status == 0, err
        assert f"Verified in {engine}: it agrees with predict on 90 rows" in out
        assert "tolerance 1e-08" in out
    assert files() == ["model.rbm", "onnx", "rows.csv", "sql"]


def test_an_svmlight_file_from_fit_to_svm_predict(run, files, libsvm):
    dump_svmlight_file(X * 50, 2 * y - 1, "rows.svm", zero_based=False)
    assert run("fit", "rows.svm", "--model", "svm", "-o", "model.rbm")[0] == 0
    status, out, _ = run("export", "model.rbm", "--to", "libsvm", "-o", "my model")
    assert status == 0
    assert "svm-scale -r 'my model.range' DATA > SCALED" in out
    expected = [float(line) for line in run("predict", "model.rbm", "rows.svm")[1].split()[1:]]
    assert libsvm("my model", "rows.svm")[:, 0].tolist() == expected
    assert run("export", "model.rbm", "--to", "onnx", "-o", "onnx", "--verify", "rows.svm")[0] == 0


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--to", "sql"], "this SVM has the rbf kernel"),
        (["--to", "libsvm", "--verify", "rows.csv"], "libsvm cannot be verified"),
        (["--to", "onnx", "--table", "clients"], "are for SQL"),
        (["--to", "onnx", "--verify", "rows.csv"], "none of the model's columns"),
        (["--to", "onnx", "--verify", "absent.csv"], "absent.csv"),
        (["--to", "pmml"], "pmml"),
    ],
)
def test_a_refusal_leaves_the_old_file(run, files, tmp_path, flags, reason):
    rb.save(rb.SVC().fit(pl.DataFrame(X, ["a", "b", "c"]), y), "model.rbm")
    (tmp_path / "out").write_text("old")
    status, out, err = run("export", "model.rbm", *flags, "-o", "out", "--force")
    assert (status, out) == (2, "")
    assert reason in err
    assert (files(), (tmp_path / "out").read_text()) == (["model.rbm", "out", "rows.csv"], "old")


def test_the_model_is_not_overwritten(run, files):
    rb.save(rb.LogisticRegression().fit(X, y), "out.range")
    for flags in (["--to", "sql", "-o", "out.range"], ["--to", "libsvm", "-o", "out"]):
        assert "would be overwritten" in run("export", "out.range", *flags)[2]


@pytest.mark.parametrize("to", ["onnx", "sql"])
def test_verification_notices_an_error_of_float32_s_size(tmp_path, monkeypatch, to):
    exports, model = (
        import_module("riskbound.formats.export.writing"),
        rb.LogisticRegression().fit(X, y),
    )
    assert rb.export(model, tmp_path / "right", to, verify=X).verification.difference < 1e-14
    plan = exports.lower(model)
    monkeypatch.setattr(exports, "lower", lambda _: plan)
    model.coef_ = model.coef_ * (1 + 2e-7)
    with pytest.raises(InputError, match="Verification failed, so nothing was written"):
        rb.export(model, tmp_path / "wrong", to, verify=X)
    assert not (tmp_path / "wrong").exists()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: rb.SVC(kernel="precomputed").fit(X @ X.T, y), "does not hold the kernel"),
        (lambda: make_pipeline(PCA(), rb.LinearSVC()).fit(X, y), "a PCA from sklearn"),
        (lambda: rb.TableEncoder().fit(X), "makes no predictions"),
        (rb.LogisticRegression, "not fitted"),
        (lambda: "model.rbm", "such as riskbound.load returns"),
    ],
    ids=["precomputed", "foreign step", "transformer", "unfitted", "path"],
)
def test_what_no_format_holds(tmp_path, make, reason):
    with pytest.raises(InputError, match=reason):
        rb.export(make(), tmp_path / "out", "onnx")


@pytest.mark.parametrize(
    ("package", "options"),
    [
        ("onnx", {"to": "onnx"}),
        ("onnxruntime", {"to": "onnx", "verify": X}),
        ("duckdb", {"to": "sql", "dialect": "postgresql", "verify": X}),
    ],
)
def test_a_missing_package_is_named(tmp_path, monkeypatch, package, options):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=f"needs {package}, which is not installed.*pip install"):
        rb.export(rb.LogisticRegression().fit(X, y), tmp_path / "out", **options)


def test_a_kept_column_that_training_lacked_is_pointed_out(run, files):
    run("fit", "rows.csv", "--target", "left", "--model", "lda", "--drop", "id", "-o", "m.rbm")
    arguments = "export", "m.rbm", "--to", "sql", "-o", "out", "--keep"
    assert "Did you mean 'id'?" in run(*arguments, "ids")[2]
    assert "lacked" not in run(*arguments, "id")[2]


def test_a_new_format_is_one_module_and_one_line(tmp_path):
    (tmp_path / "names.py").write_text(
        "from riskbound.formats.export.writer import Output, Writer\n"
        "write = lambda plan, paths: Output([f'classes {plan.names}'.encode()], 'Read it.')\n"
        "WRITER = Writer(write, {'': ('a list of classes', b'classes ')})\n"
    )
    rb.save(rb.LinearDiscriminantAnalysis().fit(X, np.where(y, "b", "a")), tmp_path / "m.rbm")
    program = (
        "from riskbound.formats.export.formats import FORMATS; FORMATS['names'] = 'names'\n"
        "from riskbound.cli import main; main('export m.rbm --to names -o out'.split())"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "out").read_text() == "classes ['a', 'b']"
