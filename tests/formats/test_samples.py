"""Files of every released format open, and serve every command as they did."""

import json
import re
import zlib
from importlib import import_module

import pytest
from formats.sample import COMMANDS, SAMPLES, answers, rows_for
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from versions import has

import riskbound
from riskbound import certify, export, load, read_table, save
from riskbound.certification.data.fingerprint import SeenRowsError
from riskbound.cli import main
from riskbound.formats import registry
from riskbound.formats.codec import decode
from riskbound.formats.model_file import FORMAT, _unseal

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")

FILES = sorted(SAMPLES.glob("*/*.rbm"))


def for_each(files):
    return pytest.mark.parametrize("sample", files, ids=lambda f: f"{f.parent.name}-{f.stem}")


@for_each(FILES)
def test_a_file_gives_its_stored_answers(sample, tmp_path):
    model, rows = load(sample), rows_for(sample)
    found = answers(model, rows)
    for method, stored in json.loads(sample.with_suffix(".json").read_text()).items():
        if isinstance(stored[0], str | None):  # None is an abstention.
            assert found[method] == stored
        else:
            assert_allclose(found[method], stored, rtol=1e-8, atol=1e-8)
    if sample.stem != "logit-matched":  # An export scores each row alone.
        assert export(model, tmp_path / "model", "onnx", verify=rows).verification.rows == 12


@for_each([each for each in FILES if each.stem in COMMANDS])
def test_a_file_can_be_shown(sample, capsys):
    for flags in ([], ["--json"]):
        with pytest.raises(SystemExit, match="0"):
            main(["show", str(sample), *flags])
        shown = capsys.readouterr().out
    assert isinstance(json.loads(shown), dict)


@for_each([each for each in FILES if each.stem in {"logistic", "svm"}])
def test_a_file_remembers_its_certificate_and_its_rows(sample):
    model, table = load(sample), read_table(sample.with_name("rows.csv"))
    assert model.certificate_.rows == 24
    with pytest.raises(SeenRowsError):
        certify(model, table[:60], table["grade"][:60])


@for_each(sorted(SAMPLES.glob("format-1/*.rbm")))
def test_the_migration_from_format_1_loses_nothing(sample, tmp_path):
    """Every attribute that the file names is on the loaded model, and survives another save."""
    save(load(sample), tmp_path / "again.rbm")
    text, _, arrays = zlib.decompress(_unseal(sample.read_bytes(), "")[1]).partition(b"\n")

    def compare(tree, found):
        if isinstance(tree, list):
            for pair in zip(tree, found, strict=True):
                compare(*pair)
        elif isinstance(tree, dict) and tree["type"] == "LogitFit":
            compare(tree["state"]["data"], found._to_data())
        elif isinstance(tree, dict) and "state" in tree:
            assert registry.name_of(type(found)) == tree["type"]
            for attribute, item in tree["state"].items():
                # An older scikit-learn has neither this private attribute nor this switch.
                if attribute not in ("_fill_dtype", "clip") or has("scikit-learn", "1.8"):
                    compare(item, getattr(found, attribute))
        elif isinstance(tree, dict) and tree["type"] == "dict":
            compare(tree["values"], [found[key] for key in decode(tree["keys"], arrays)])
        elif isinstance(tree, dict) and tree["type"] == "tuple":
            compare(tree["items"], found)
        elif sparse.issparse(found):
            assert (found != decode(tree, arrays)).nnz == 0
        else:
            assert_equal(found, decode(tree, arrays))

    compare(json.loads(text)["model"], load(tmp_path / "again.rbm"))


def test_the_current_format_has_a_sample_of_every_class():
    files = (SAMPLES / f"format-{FORMAT}").glob("*.rbm")
    bodies = b"".join(zlib.decompress(_unseal(each.read_bytes(), each.name)[1]) for each in files)
    held = {name.decode() for name in re.findall(rb'"type": "([\w.]+)", "params"', bodies)}
    assert held == set(registry.RECORDS)


def test_every_public_class_can_be_saved():
    homes = [riskbound, import_module("riskbound.basis")]
    public = [getattr(home, name) for home in homes for name in home.__all__]
    classes = [
        each for each in public if isinstance(each, type) and not issubclass(each, Exception)
    ]
    # A search holds scorers and splitters, which are code. Its winner is what is saved.
    searches = {riskbound.GridSearchCV, riskbound.RandomizedSearchCV}
    unsaved = {each for each in classes if registry.name_of(each) is None}
    assert unsaved == searches | {riskbound.Monitor}  # Its state has a file of its own.
