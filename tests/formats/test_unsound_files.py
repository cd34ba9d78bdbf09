"""Files whose checksum is right, but whose parts do not fit together. tools/fuzz.py finds more."""

import json
import zlib

import numpy as np
import pandas as pd
import pytest
from formats.sample import SAMPLES
from problems import blobs
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskbound as rb
from riskbound.formats import model_file
from riskbound.formats.codec import decode, encode
from riskbound.runtime.errors import InputError, ModelFileError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rbm"


def write(path, tree, block=b"", version=model_file.FORMAT):
    text = json.dumps({"model": tree}).encode()
    path.write_bytes(model_file.seal(zlib.compress(text + b"\n" + block), version))


def read(sample, version):
    raw = (SAMPLES / f"format-{version}" / f"{sample}.rbm").read_bytes()
    text, _, arrays = zlib.decompress(model_file._unseal(raw, sample)[1]).partition(b"\n")
    return json.loads(text)["model"], bytearray(arrays)


def sections(tree, name):
    """Those of each instance with this name, fitted ones first."""
    if isinstance(tree, dict) and tree.get("type") == name:
        found = [tree.get(key) for key in ("fitted", "params", "state")]
        yield from ((len(found[0] or found[2] or ()), each) for each in found if each)
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from sections(item, name)


def section_with(tree, name, key):
    return max((each for each in sections(tree, name) if key in each[1]), key=lambda s: s[0])[1]


def backwards_rows(matrix):
    matrix = sparse.csr_matrix(matrix)
    matrix.indptr[1:] = 0
    matrix.indptr[1] = 10**8
    return matrix


def write_changed(path, sample, owner, key, change):
    tree, block = read(sample, model_file.FORMAT)
    fields = section_with(tree, owner, key)
    fields[key] = encode(change(decode(fields[key], memoryview(bytes(block)))), block, key)
    write(path, tree, block)


@pytest.mark.parametrize(
    ("version", "owner", "field"),
    [
        (1, "SVC", "degree"),
        (1, "SVC", "_gamma"),
        (1, "NumberColumn", "decimal_comma"),
        (2, "SVC", "degree"),
        (2, "SVC", "margin"),
        (2, "NumberColumn", "decimal_comma"),
    ],
)
def test_a_renamed_field_is_refused_by_name(path, version, owner, field):
    tree, block = read("subsampled", version)
    fields = section_with(tree, owner, field)
    fields["other"] = fields.pop(field)
    write(path, tree, block, version)
    with pytest.raises(ModelFileError, match=f"{owner} lacks the field '{field.strip('_')}'"):
        rb.load(path)


def test_an_unknown_field_is_refused_by_name(path):
    tree, block = read("svm", model_file.FORMAT)
    section_with(tree, "SVC", "dual_coef")["nu"] = 0.5
    write(path, tree, block)
    with pytest.raises(ModelFileError, match="SVC has the unknown field 'nu'"):
        rb.load(path)


@pytest.mark.parametrize(
    ("sample", "owner", "key", "change"),
    [
        ("svmlight", "SVC", "dual_coef", lambda a: sparse.vstack([a, a], format="csr")),
        ("svmlight", "SVC", "dual_coef", lambda a: a[:, :1]),
        ("svmlight", "SVC", "support_vectors", lambda a: a[:, :1]),
        ("svmlight", "SVC", "support_vectors", backwards_rows),
        ("svmlight", "TableEncoder", "sparse_factors", lambda a: a[:1]),
        ("svm", "SVC", "support_vectors", lambda a: a[:, :2]),
        ("svm", "SVC", "dual_coef", lambda a: a[:1]),
        ("svm", "SVC", "classes", lambda a: np.arange(300)),
        ("svm", "SVC", "n_support", lambda a: a + 1),
        ("svm", "SVC", "gamma", lambda a: "scale"),
        ("subsampled", "SVC", "degree", lambda a: 2**40),
        ("bases", "GaussianBasis", "centres", lambda a: a[:, :1]),
        ("bases", "NystroemBasis", "centres", lambda a: np.tile(a, 50)),
        ("logistic", "LogisticRegression", "coef", lambda a: a.T),
        ("regression", "LinearRegression", "intercept", lambda a: np.zeros(2)),
        ("lda", "LinearDiscriminantAnalysis", "classes", lambda a: a[:2]),
        ("logistic", "NumberColumn", "fill", lambda a: np.nan),
        ("logistic", "CategoryColumn", "rare", lambda a: (1, [2])),
        ("logistic", "NumberColumn", "scale", lambda a: None),
        ("logistic", "DateColumn", "low", lambda a: -1e308),
        ("logistic", "CategoryColumn", "levels", lambda a: (1,) * len(a)),
        ("logistic", "TableEncoder", "feature_names_in", lambda a: a[:1]),
        ("logistic", "CertifiedClassifier", "best_estimator", lambda a: 3),
        ("logit-firth", "LogitFit", "classes", lambda a: ["no"]),
    ],
)
def test_parts_that_do_not_fit_are_refused(path, sample, owner, key, change):
    write_changed(path, sample, owner, key, change)
    with pytest.raises(ModelFileError, match="is damaged"):
        rb.load(path)


def test_a_formulas_names_are_checked_before_a_refusal_can_end_the_smoke_test(path):
    def change(encoding):
        encoding["profiles"][7] = encoding["profiles"].pop("size")
        return encoding

    write_changed(path, "logit-firth", "LogitFit", "encoding", change)
    with pytest.raises(ModelFileError, match="column 7 has an impossible name"):
        rb.load(path)


def array(dtype, shape):
    return {"type": "array", "dtype": dtype, "shape": shape, "order": "C", "at": 0}


@pytest.mark.parametrize(
    "value",
    [
        array("1,(", [1]),
        array("<f8", [10**400]),
        array("<U1", [1]),
        {"type": "RandomState", "value": ["MT19937", [1] * 624, -(10**8)]},
    ],
)
def test_impossible_values_are_refused(path, value):
    tree = encode(rb.LaplacePrior(), None, "") | {"params": {"scale": value}}
    write(path, tree, b"\xff" * 8)
    with pytest.raises(ModelFileError, match="is damaged"):
        rb.load(path)


def test_a_file_must_hold_a_model(path):
    write(path, [1, 2])
    with pytest.raises(ModelFileError, match="no model"):
        rb.load(path)


def test_a_body_is_not_unpacked_beyond_the_memory(path, monkeypatch):
    monkeypatch.setattr(model_file, "usable_bytes", lambda: 0)
    write(path, None, bytes(2**25))
    with pytest.raises(ModelFileError, match="more memory"):
        rb.load(path)


def test_a_model_that_was_spoilt_after_its_fit_is_not_saved(path):
    model = rb.LinearDiscriminantAnalysis().fit(*blobs(50, 2))
    model.coef_ = model.coef_[:, :1]
    with pytest.raises(InputError, match="could not be loaded again"):
        rb.save(model, path)
    assert not path.exists()


@pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")
@pytest.mark.parametrize(
    "steps",
    [
        ["passthrough", rb.TableEncoder()],
        [SimpleImputer(strategy="most_frequent"), rb.TableEncoder()],
        [rb.TableEncoder(), StandardScaler().set_output(transform="pandas")],
    ],
)
@pytest.mark.parametrize("last", [rb.LinearDiscriminantAnalysis(), "passthrough"])
def test_unusual_pipelines_are_not_taken_for_damage(path, steps, last):
    table = pd.DataFrame({"kind": list("abcabcab"), "size": [1.5, 2, 4, 3, 1, 7, 2, 5]})
    model = make_pipeline(*steps, last).fit(table, [0, 1, 1, 0, 0, 0, 1, 1])
    rb.save(model, path)
    method = "transform" if last == "passthrough" else "decision_function"
    assert np.array_equal(getattr(rb.load(path), method)(table), getattr(model, method)(table))
