from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from fixed_split import split_rows
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import beta, binomtest
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from riskbound import CertifiedClassifier, LogisticRegression, TableEncoder, certify
from riskbound.certification.certificate import percent, percent_at_most
from riskbound.certification.data import fingerprint
from riskbound.certification.data.fingerprint import Fingerprint, SeenRowsError, hash_rows
from riskbound.runtime.errors import DataWarning, InputError

pytestmark = pytest.mark.usefixtures("fixed_places")

ECHO = SimpleNamespace(predict=np.asarray)  # Its input is its prediction.


def test_any_object_with_predict():
    predicted, y = np.zeros(900, int), np.repeat([1, 0], [45, 855])
    certificate = certify(ECHO, predicted, y)
    assert (certificate.errors, certificate.rows, certificate.candidates) == (45, 900, 1)
    assert certificate.bound == pytest.approx(beta.isf(0.04, 46, 855))
    assert certificate.class_bounds == pytest.approx({0: beta.isf(0.0025, 1, 855), 1: 1})
    assert certificate.majority_error == pytest.approx(0.05)
    assert "at most 6.5% (45 wrong of 900" in str(certificate)


@pytest.mark.parametrize(("wins", "losses", "verdict"), [(60, 30, True), (120, 90, False)])
def test_beating_guessing_takes_a_sign_test(wins, losses, verdict):
    y = np.repeat([1, 0], [200, 800])
    predicted = np.repeat([1, 0, 1, 0], [wins, 200 - wins, losses, 800 - losses])
    certificate = certify(ECHO, predicted, y)
    exact = binomtest(wins, wins + losses, alternative="greater").pvalue
    assert certificate.details["guessing_p_value"] == pytest.approx(exact)
    assert certificate.bound < certificate.majority_error
    assert certificate.beats_guessing == verdict


@given(st.floats(1e-9, 1))
def test_the_printed_bound_is_never_below_the_bound(bound):
    assert bound * (1 - 1e-12) <= float(percent_at_most(bound)[:-1]) / 100 <= bound * 1.101


def test_labels_in_another_type_or_spelling():
    assert certify(ECHO, [1, -1, 1], ["+1", "-1.0", "-1"]).errors == 1
    with pytest.warns(DataWarning, match="Reading the labels 'No.', 'yes.' as 'no', 'yes'"):
        assert certify(ECHO, ["yes", "no", "no"], ["yes.", "No.", "yes."]).errors == 1


def test_unknown_labels_count_as_errors():
    tree = DecisionTreeClassifier().fit([[0], [1]], ["a", "b"])
    with pytest.warns(DataWarning, match="never predicts 'c'"):
        assert certify(tree, [[0], [1], [1]], ["a", "b", "c"]).errors == 1
    with pytest.raises(InputError, match="None of the labels"):
        certify(tree, [[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("fitted", "X", "y", "cause"),
    [
        (object(), [0], [0], "predict method"),
        (ECHO, [0.3, 0.9], [0, 1], "fractions"),
        (ECHO, [[0, 1], [1, 0]], [0, 1], "one label a row"),
        (ECHO, [0, 1], [0], "2 rows"),
        (ECHO, [], [], "no rows"),
        (ECHO, [0, 1], np.array([0, "a"], object), "mixes kinds"),
        (LogisticRegression(), [[0]], [0], "not fitted"),
    ],
)
def test_bad_input_is_named(fitted, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        certify(fitted, X, y)


def draw(rows, seed, levels=1000):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(
        {"a": rng.integers(levels, size=rows) / 7, "b": rng.integers(levels, size=rows) / 3}
    )
    table = table.with_columns(kind=rng.choice(["red", "blue"], rows))
    return table.with_columns(y=(table["a"] * 7 > rng.integers(levels, size=rows)))


def fit(table):
    estimator = make_pipeline(TableEncoder(), LogisticRegression())
    return CertifiedClassifier(estimator).fit(table.drop("y"), table["y"])


SEEN = draw(2000, 0)


@pytest.mark.parametrize(
    "batch",
    [
        SEEN,
        SEEN.sample(fraction=1, shuffle=True, seed=1),
        SEEN[:20],
        SEEN[split_rows(2000, 0.2, 0)[1]],
        pl.concat([SEEN[:200], draw(1800, 1)]),
        SEEN.select("y", pl.col("kind").str.to_uppercase(), "b", pl.col("a").round(12), extra=0),
    ],
    ids=["same", "shuffled", "subset", "held-out part", "mixture", "reformatted"],
)
def test_seen_rows_get_no_certificate(batch):
    with pytest.raises(SeenRowsError, match="not seen"):
        certify(fit(SEEN), batch.drop("y"), batch["y"])


@pytest.mark.filterwarnings("ignore:.*also occur")
@pytest.mark.parametrize("levels", [2, 15, 40, 1000])
def test_chance_repeats_are_legitimate(levels):
    seen = draw(2000, 0, levels)
    model = fit(seen)
    for rows in (1, 30, 2000, 20_000):
        new = draw(rows, rows, levels)
        assert certify(model, new.drop("y"), new["y"]).rows == rows
    with pytest.raises(SeenRowsError):
        certify(model, seen.reverse().drop("y"), seen.reverse()["y"])


def test_the_fingerprint_of_many_rows_is_small_and_still_works():
    hashes = np.random.default_rng(0).integers(2**32, size=600_000, dtype=np.uint32)
    seen = Fingerprint.of(hashes[:400_000], hashes[400_000:500_000])
    assert len(seen.training.hashes) == len(seen.held_out.hashes) == fingerprint._MOST_HASHES
    seen.refuse_seen(hashes[500_000:])
    with pytest.raises(SeenRowsError):
        seen.refuse_seen(hashes[:100])


@given(st.integers(0, 1000))
def test_hashes_depend_on_values_and_not_on_storage(seed):
    X = np.random.default_rng(seed).integers(-1, 2, size=(40, 3))
    labels = np.arange(40) % 2
    hashes = hash_rows(X, labels)
    for same in (
        sparse.csr_array(X),
        np.where(X, X, np.float32(-0.0)),
        pl.DataFrame(X),
        X.tolist(),
    ):
        np.testing.assert_array_equal(hash_rows(same, labels), hashes)
    assert len(set(hashes)) == len(np.unique(np.c_[X, labels], axis=0))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_its_own_rows_are_refused_under_other_labels(n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 3)), rng.integers(n_classes, size=600)
    model = CertifiedClassifier(LogisticRegression()).fit(X[:300], y[:300])
    other = (y + 1) % n_classes
    with pytest.raises(SeenRowsError, match="with other labels"):
        certify(model, X[:300], other[:300])
    assert certify(model, X[300:], other[300:]).rows == 300


def test_a_small_error_rate_does_not_print_as_zero():
    assert [percent(k / 11_600) for k in (0, 4, 26, 580)] == ["0.0%", "0.034%", "0.22%", "5.0%"]
