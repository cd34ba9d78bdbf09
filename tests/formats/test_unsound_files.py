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


def write(path, tree, block=b""):
    text = json.dumps({"model": tree}).encode()
    path.write_bytes(model_file.seal(zlib.compress(text + b"\n" + block)))


def states(tree, name):
    if isinstance(tree, dict) and tree.get("type") == name:
        yield tree["state"]
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from states(item, name)


def backwards_rows(matrix):
    matrix = sparse.csr_matrix(matrix)
    matrix.indptr[1:] = 0
    matrix.indptr[1] = 10**8
    return matrix


def write_changed(path, sample, owner, key, change):
    raw = (SAMPLES / "format-1" / f"{sample}.rbm").read_bytes()
    text, _, arrays = zlib.decompress(model_file._unseal(raw, sample)).partition(b"\n")
    tree, block = json.loads(text)["model"], bytearray(arrays)
    state = max((each for each in states(tree, owner) if key in each), key=len)
    state[key] = encode(change(decode(state[key], memoryview(arrays))), block, key)
    write(path, tree, block)


@pytest.mark.parametrize(
    ("sample", "owner", "key", "change"),
    [
        ("svmlight", "SVC", "dual_coef_", lambda a: sparse.vstack([a, a], format="csr")),
        ("svmlight", "SVC", "dual_coef_", lambda a: a[:, :1]),
        ("svmlight", "SVC", "support_vectors_", lambda a: a[:, :1]),
        ("svmlight", "SVC", "support_vectors_", backwards_rows),
        ("svmlight", "TableEncoder", "_sparse_factors", lambda a: a[:1]),
        ("svm", "SVC", "support_vectors_", lambda a: a[:, :2]),
        ("svm", "SVC", "dual_coef_", lambda a: a[:1]),
        ("svm", "SVC", "classes_", lambda a: np.arange(300)),
        ("svm", "SVC", "n_support_", lambda a: a + 1),
        ("svm", "SVC", "_gamma", lambda a: "scale"),
        ("subsampled", "SVC", "degree", lambda a: 2**40),
        ("bases", "GaussianBasis", "centres_", lambda a: a[:, :1]),
        ("bases", "NystroemBasis", "centres_", lambda a: np.tile(a, 50)),
        ("logistic", "LogisticRegression", "coef_", lambda a: a.T),
        ("regression", "LinearRegression", "intercept_", lambda a: np.zeros(2)),
        ("lda", "LinearDiscriminantAnalysis", "classes_", lambda a: a[:2]),
        ("logistic", "NumberColumn", "fill", lambda a: np.nan),
        ("logistic", "CategoryColumn", "rare", lambda a: (1, [2])),
        ("logistic", "NumberColumn", "scale", lambda a: None),
        ("logistic", "DateColumn", "low", lambda a: -1e308),
        ("logistic", "CategoryColumn", "levels", lambda a: (1,) * len(a)),
        ("logistic", "TableEncoder", "feature_names_in_", lambda a: a[:1]),
        ("logistic", "CertifiedClassifier", "best_estimator_", lambda a: 3),
        ("logit-firth", "LogitFit", "data", lambda a: a | {"classes": ["no"]}),
    ],
)
def test_parts_that_do_not_fit_are_refused(path, sample, owner, key, change):
    write_changed(path, sample, owner, key, change)
    with pytest.raises(ModelFileError, match="is damaged"):
        rb.load(path)


def test_a_formulas_names_are_checked_before_a_refusal_can_end_the_rehearsal(path):
    def change(fit):
        profiles = fit["encoding"]["profiles"]
        profiles[7] = profiles.pop("size")
        return fit

    write_changed(path, "logit-firth", "LogitFit", "data", change)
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
    write(path, {"type": "GaussianPrior", "state": {"mean": value}}, b"\xff" * 8)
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
