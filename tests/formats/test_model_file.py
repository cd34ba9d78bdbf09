import inspect
import json
import os
import pickle
import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import riskbound
from riskbound import (
    SVC,
    CertifiedClassifier,
    LogisticRegression,
    TableEncoder,
    load,
    save,
)
from riskbound.formats import registry
from riskbound.formats.codec import decode, encode
from riskbound.formats.model_file import FORMAT, _unseal, seal
from riskbound.runtime.errors import InputError, ModelFileError
from riskbound.runtime.json_text import to_json

X, y = make_classification(120, 5, n_informative=3, n_redundant=0, n_classes=3, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcde"))
WORDS = np.array(["ja", "nein", "größer"], dtype=object)[y]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rbm"


def scaled(*steps):
    return make_pipeline(*steps, LogisticRegression())


@pytest.mark.parametrize(
    ("estimator", "features", "labels"),
    [
        (LogisticRegression(C=np.inf, class_weight={0: 2.0, 1: 1, 2: np.float32(3)}), X, y),
        (LogisticRegression(prior=riskbound.GaussianPrior(np.ones(5), np.eye(5))), FRAME, WORDS),
        (LogisticRegression(prior=riskbound.StudentTPrior()), X, y == 0),
        (SVC(probability=True, random_state=np.random.RandomState(0)), FRAME, WORDS),
        (SVC(kernel="poly"), sparse.csr_array(X), y),
        (SVC(kernel="linear"), sparse.csr_matrix(X), y.astype(str)),
        (SVC(kernel="precomputed"), X @ X.T, y),
        (
            scaled(SimpleImputer(add_indicator=True), preprocessing.StandardScaler()),
            FRAME[FRAME < 2],
            y,
        ),
        (scaled(preprocessing.MinMaxScaler(), preprocessing.RobustScaler()), X, y),
        (scaled(preprocessing.MaxAbsScaler(), preprocessing.Normalizer(), "passthrough"), X, y),
        (scaled(TableEncoder()), sparse.csr_matrix(X), y),
        (CertifiedClassifier(SVC(), {"C": np.logspace(0, 1, 2), "degree": range(1, 3)}), X, y),
        (CertifiedClassifier(), FRAME.assign(kind=WORDS[::-1]), WORDS),
    ],
)
def test_round_trip_changes_nothing(path, estimator, features, labels):
    model = clone(estimator).fit(features, labels)
    save(model, path)
    loaded = load(path)
    assert type(loaded) is type(model)
    assert loaded.predict(features).dtype == model.predict(features).dtype
    for method in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(features), getattr(model, method)(features))
    assert getattr(loaded, "certificate_", None) == getattr(model, "certificate_", None)
    assert_array_equal(
        clone(loaded).fit(features, labels).predict(features), model.predict(features)
    )


leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(leaves, inner),
    max_leaves=10,
)


def through_json(value):
    block = bytearray()
    text = json.dumps(encode(value, block, "value"), allow_nan=False)
    return decode(json.loads(text), memoryview(bytes(block)))


@given(values)
def test_plain_values_keep_their_types(value):
    assert repr(through_json(value)) == repr(value)


dtypes = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.unicode_string_dtypes()


@given(arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0)))
def test_arrays_keep_their_values(array):
    copy = through_json(array.T)
    assert (copy.shape, copy.dtype.name, copy.flags.writeable) == (
        array.T.shape,
        array.dtype.name,
        True,
    )
    assert_array_equal(copy, array.T)


@pytest.mark.parametrize("name", registry.RECORDS)
def test_a_record_declares_its_classs_arguments(name):
    record = registry.RECORDS[name]
    assert registry.name_of(record.cls) == name
    if name != "LogitFit":
        newer = {"clip"} if name == "sklearn.MaxAbsScaler" else set()  # From 1.8.
        assert set(record.params) == set(inspect.signature(record.cls).parameters) | newer


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [pd.DataFrame.copy, sparse.csr_matrix])
@pytest.mark.parametrize("weights", [None, y == 0, y != 1])
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(l1_ratio=1),
        SVC(probability=True),
        SVC(kernel="linear"),
        riskbound.LinearSVC(loss="hinge"),
        riskbound.LinearDiscriminantAnalysis(store_covariance=True),
        riskbound.QuadraticDiscriminantAnalysis(store_covariance=True),
        riskbound.LeastSquaresClassifier(),
        riskbound.DeltaRuleClassifier(max_iter=5),
        riskbound.LinearRegression(),
        riskbound.LinearSVR(),
        riskbound.Ridge(),
        riskbound.RidgeCV(cv=KFold(3, shuffle=True, random_state=0)),
        riskbound.RidgeClassifier(),
        riskbound.RidgeClassifierCV(store_cv_results=True),
        riskbound.LogisticRegressionCV(Cs=2, cv=2),
    ],
    ids=repr,
)
def test_all_that_a_fit_sets_is_declared(path, estimator, weights, form, n_classes):
    model = clone(estimator).fit(form(FRAME), y % n_classes, sample_weight=weights)
    assert registry.RECORDS[type(model).__name__].contents(model).extra == {}
    save(model, path)
    assert vars(load(path)).keys() == vars(model).keys()


def test_what_a_user_added_is_kept(path):
    model = LogisticRegression().fit(X, y)
    model.owner = "credit risk"
    save(model, path)
    assert load(path).owner == "credit risk"


@pytest.mark.parametrize(
    ("step", "rows"),
    [
        (SimpleImputer(add_indicator=True), FRAME[FRAME < 2].astype(np.float32)),
        (SimpleImputer(strategy="constant", fill_value=7), FRAME[FRAME < 2]),
        (SimpleImputer(strategy="median"), FRAME[FRAME < 2].assign(a=np.nan)),
        (SimpleImputer(missing_values=1, strategy="most_frequent"), FRAME.astype(int)),
        (SimpleImputer(missing_values="ja", strategy="most_frequent"), WORDS[:, None]),
        (MissingIndicator(), FRAME[FRAME < 2]),
        (preprocessing.StandardScaler(with_std=False), FRAME[FRAME < 2]),
        (preprocessing.RobustScaler(with_centering=False).set_output(transform="pandas"), FRAME),
    ],
)
@pytest.mark.filterwarnings("ignore:Skipping features")
def test_scikit_learns_steps_are_saved_without_their_private_state(path, step, rows):
    save(step.fit(rows), path)
    assert b'"_' not in zlib.decompress(_unseal(path.read_bytes(), "")[1]).partition(b"\n")[0]
    loaded = load(path)
    assert type(loaded.transform(rows)) is type(step.transform(rows))
    assert_array_equal(loaded.transform(rows), step.transform(rows), strict=True)
    assert_array_equal(loaded.get_feature_names_out(), step.get_feature_names_out())


class Subclass(LogisticRegression):
    pass


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: GridSearchCV(SVC(), {"C": [1]}).fit(X, y), "Save the search's best_estimator_"),
        (lambda: SVC(kernel=lambda A, B: A @ B.T).fit(X, y), r"SVC\.kernel: it is a function"),
        (lambda: CertifiedClassifier(DecisionTreeClassifier()).fit(X, y), "DecisionTreeClassifier"),
        (lambda: Subclass().fit(X, y), "Subclass"),
        (LogisticRegression, "not fitted"),
        (lambda: "model.rbm", r"save\(model, path\)"),
    ],
)
def test_what_cannot_be_loaded_is_not_saved(path, make, cause):
    with pytest.raises(InputError, match=cause):
        save(make(), path)
    assert not list(path.parent.iterdir())


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(LogisticRegression().fit(X, y), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_any_cut_or_changed_byte_is_refused(path):
    save(LogisticRegression().fit(X, y), path)
    whole = path.read_bytes()
    for i in range(4, len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError, match="is damaged"):
                load(path)


def sealed(model):
    return seal(zlib.compress(json.dumps({"written_by": "9.0", "model": model}).encode() + b"\n"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not a riskbound model file"),
        (pickle.dumps({}), "pickle"),
        (seal(b"anything", FORMAT + 1), "newer format"),
        (seal(b"not compressed"), "malformed"),
        (sealed({"type": "pathlib.Path"}), "does not know.*9.0"),
        (sealed(encode(SVC(), None, "") | {"extra": {"predict": 1}}), "in place of SVC.predict"),
        (sealed(encode(SVC(), None, "") | {"more": {}}), "does not have the parts"),
        (sealed({"type": "array", "dtype": "O", "shape": [1], "order": "C", "at": 0}), "malformed"),
    ],
)
def test_other_files_are_refused_with_the_reason(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match=cause):
        load(path)


def test_json_is_strict():
    value = {1: np.array([np.inf, -np.inf, np.nan, 0.5]), "n": np.int64(2)}
    assert json.loads(to_json(value)) == {"1": ["inf", "-inf", None, 0.5], "n": 2}
