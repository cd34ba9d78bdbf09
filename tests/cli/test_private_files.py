"""A file that holds training rows is its owner's alone, and the command says so."""

import os
import stat
import sys
from pathlib import Path

import polars as pl
import pytest
from problems import blobs
from sklearn.pipeline import make_pipeline

from riskbound import SVC, CertifiedClassifier, LinearSVC, LogisticRegression, export, save
from riskbound.basis import GaussianBasis, NystroemBasis, PolynomialBasis, SigmoidBasis
from riskbound.formats.atomic import replacing

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="no POSIX permissions")
X, Y = blobs(120, 3)
FORMATS = ("rbm", "onnx", "sql", "libsvm")


def on(basis):
    return make_pipeline(basis, LogisticRegression())


# The formats in which each model holds rows, and those in which it does not.
MODELS = [
    (SVC(), ["rbm", "onnx", "libsvm"], []),
    (SVC(kernel="linear"), ["rbm"], FORMATS[1:]),
    (LinearSVC(loss="hinge"), ["rbm"], FORMATS[1:]),
    (LinearSVC(), [], FORMATS),
    (CertifiedClassifier(SVC(), cost={"fn": 3, "fp": 1}, positive=1), ["rbm", "onnx"], []),
    *((on(each(5)), FORMATS[:3], []) for each in (GaussianBasis, NystroemBasis, SigmoidBasis)),
    (CertifiedClassifier(on(NystroemBasis(5))), FORMATS[:3], []),
    (on(PolynomialBasis(2)), [], FORMATS[:3]),
    (LogisticRegression(), [], FORMATS),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize(("model", "private", "public"), MODELS)
@pytest.mark.parametrize("replaces", [False, True])
def test_the_mode_follows_what_the_file_holds(model, private, public, replaces):
    model.fit(X, Y)
    for to in [*private, *public]:
        if replaces:
            Path(to).touch(0o644)
        if to == "rbm":
            save(model, to)
        else:
            assert ("holds training rows" in str(export(model, to, to))) == (to in private)
        assert mode(to) == (0o600 if to in private else 0o644)


def test_no_draft_is_ever_more_open_than_its_file(monkeypatch):
    monkeypatch.setattr(Path, "chmod", lambda *_: None)
    Path("open").touch(0o644)
    Path("closed").touch(0o600)
    for name, private in [("new", True), ("open", True), ("closed", False)]:
        with replacing(name, private) as file:
            assert mode(file.fileno()) == 0o600


@pytest.mark.parametrize(("family", "holds"), [("svm", True), ("logistic", False)])
def test_the_commands_say_so(run, family, holds):
    pl.DataFrame(X).with_columns(y=Y).write_csv("d.csv")
    fit = ["fit", "d.csv", "--target", "y", "--model", family, "-o", "m.rbm"]
    said = [run(*fit).out, run(*fit, "--json").err, run("show", "m.rbm").out]
    said.append(run("export", "m.rbm", "--to", "onnx", "-o", "m.onnx").out)
    assert ["holds training rows" in each for each in said] == [holds] * 4
    assert mode("m.rbm") == mode("m.onnx") == (0o600 if holds else 0o644)
