"""The spline, interaction, centroid, bin and text bases, and the scorecard."""

import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from riskbound import InputError, LogisticRegression, Scorecard, TableEncoder, load, save
from riskbound.basis import BinBasis, CentroidBasis, InteractionBasis, SplineBasis, TextBasis

BASES = [SplineBasis(), InteractionBasis(), CentroidBasis(30, metric="learned"), BinBasis()]


def drawn(odds, rows=2000, width=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return X, (rng.random(rows) < expit(odds(*X.T))).astype(int)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([*BASES, Scorecard()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_storage_and_a_file_change_nothing(basis, tmp_path):
    X, y = drawn(lambda a, b, c, d: 2 * a * b, 400)
    fitted = clone(basis).fit(X, y)
    save(fitted, tmp_path / "basis.rbm")
    expected = fitted.transform(3 * X)
    assert len(set(fitted.get_feature_names_out())) == expected.shape[1]
    assert_array_equal(load(tmp_path / "basis.rbm").transform(3 * X), expected)
    from_sparse = clone(basis).fit(sparse.csr_array(X), y).transform(sparse.csr_array(3 * X))
    assert_allclose(from_sparse, expected, atol=1e-8)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_splines_span_what_scikit_learns_do(degree):
    x = np.random.default_rng(0).gamma(2, size=(300, 1))
    basis = SplineBasis(8, degree=degree).fit(x)
    knots = basis.knots_[0]
    x = x.clip(knots[0], knots[-1])
    ours = np.c_[np.ones(300), basis.transform(x)[:, 1:]]
    peer = SplineTransformer(degree=degree, knots=knots[:, None]).fit_transform(x)
    assert np.linalg.matrix_rank(ours) == ours.shape[1] == peer.shape[1]
    assert_allclose(ours @ np.linalg.lstsq(ours, peer)[0], peer, atol=1e-9)


@pytest.mark.parametrize("n_knots", [10, 80])
def test_the_penalty_and_not_the_knots_sets_the_smoothness(n_knots):
    X, y = drawn(lambda a: 2 * np.sin(2 * a), 4000, 1)
    model = make_pipeline(SplineBasis(n_knots), LogisticRegression()).fit(X, y)
    grid = np.linspace(-1.5, 1.5, 50)
    assert np.std(model.decision_function(grid[:, None]) - 2 * np.sin(2 * grid)) < 0.2


def test_words_and_levels_stay_sparse():
    rng = np.random.default_rng(0)
    X = sparse.hstack(
        [rng.normal(size=(200, 1)), sparse.random(200, 500, 0.05, random_state=rng)], "csr"
    )
    out = (basis := SplineBasis()).fit_transform(X)
    assert list(basis.knots_) == [0]
    assert sparse.issparse(out)
    assert (out[:, :501] != X).nnz == 0


def test_the_pairs_that_act_together_are_found():
    X, y = drawn(lambda a, b, c, d, e, f: a**2 + 1.5 * b * e + 2 * (c > 0) * np.sign(f), 3000, 6)
    pairs = InteractionBasis(2).fit(X, y).pairs_
    assert sorted(map(sorted, pairs.tolist())) == [[1, 4], [2, 5]]


@pytest.mark.parametrize("seed", range(3))
def test_each_centre_is_the_mean_of_five_rows_of_its_own(seed):
    X = np.random.default_rng(seed).normal(size=(24, 3))
    y = np.arange(24) % 2
    basis = CentroidBasis(metric="learned").fit(np.repeat(X, 6, axis=0), np.repeat(y, 6))
    fives = np.array([*itertools.combinations(range(24), 5)])
    distances = cdist(basis.centres_, X[fives].mean(axis=1) @ basis.projection_)
    members = fives[distances.argmin(axis=1)]
    assert distances.min(axis=1).max() < 1e-9
    assert len(np.unique(members)) == members.size == 20
    assert (np.ptp(y[members], axis=1) == 0).all()
    assert not np.isin(np.concatenate([*SplineBasis().fit(X).knots_.values()]), X).any()


def test_centroid_features_reproduce_the_kernel_at_a_centre():
    X, y = drawn(lambda a, b, c, d: a, 300)
    basis = CentroidBasis(10, reach=3).fit(X, y)
    at_centres = basis.centres_ @ np.linalg.inv(basis.projection_)
    products = basis.transform(X)[:, -10:] @ basis.transform(at_centres)[:, -10:].T
    kernel = np.exp(-3 * cdist(X, at_centres, "sqeuclidean") / X.var(axis=0).sum())
    assert_allclose(products / 100, kernel, atol=2e-3)


@given(seed=st.integers(0, 10**6), digits=st.integers(-1, 6), unit=st.sampled_from([1e-9, 1, 1e12]))
def test_bins_divide_the_rows_and_their_rates_are_monotone(seed, digits, unit):
    rng = np.random.default_rng(seed)
    x = unit * (10 * rng.standard_t(2, 300) * (rng.random(300) < rng.random())).round(digits)
    y = rng.random(300) < expit(np.sin(x / unit / 10))
    x[rng.random(300) < 0.1] = np.nan
    for basis in BinBasis(6), BinBasis(6, monotone=True):
        found = basis.fit_transform(x[:, None], y)
        assert_array_equal(
            found.argmax(axis=1)[~np.isnan(x)], np.digitize(x, *basis.cuts_)[~np.isnan(x)]
        )
        assert_array_equal(found[:, -1], np.isnan(x))
        assert (found.sum(axis=1) == 1).all()
        assert found.any(axis=0).all()
        assert found.shape[1] <= 7
    steps = np.diff((y @ found / found.sum(axis=0))[:-1])
    assert (steps > 0).all() or (steps < 0).all()


def test_cuts_are_round():
    x = np.random.default_rng(0).uniform(0, 40_000, (5000, 1))
    assert BinBasis(4).fit(x).cuts_[0].tolist() == [10_000, 20_000, 30_000]


def test_a_scorecard_keeps_its_scale_and_nearly_all_the_ranking():
    X, y = drawn(lambda a, b, c, d: a - np.tanh(2 * b) - 2, 6000)
    best = roc_auc_score(y, X[:, 0] - np.tanh(2 * X[:, 1]))
    X[:300, 0] = np.nan
    card = Scorecard(base=500, odds=20, double=30).fit(X, y)
    points, chances = card.points(X), card.predict_proba(X)
    assert points.dtype.kind == "i"
    assert_allclose(chances[:, 0] / chances[:, 1], 20 * 2 ** ((points - 500) / 30))
    assert chances[:, 1].mean() == pytest.approx(y.mean(), abs=0.003)
    assert (np.diff(card.points_[0][:-1]) <= 0).all()
    assert (np.diff(card.points_[1][:-1]) >= 0).all()
    assert roc_auc_score(y, -points) > best - 0.015
    assert np.corrcoef(Scorecard(event=0).fit(X, y).points(X), points)[0, 1] < -0.99


def notes(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    words = ["the", "parcel", "was", "late", "Early", "BROKEN,", "très", "bien!", "£5", "和平"]
    texts = [" ".join(rng.choice(words, 6)) + f"  Zq{row:x}w{row:x}" for row in range(rows)]
    return texts, np.array(["late" in text for text in texts])


def test_text_features_are_the_pieces_that_a_text_holds():
    texts = notes()[0]
    basis = TextBasis().fit(texts)
    folded = [f" {' '.join(each.lower().replace(',', ' ').split())} " for each in texts]
    holds = np.array([[ngram in text for ngram in basis.ngrams_] for text in folded])
    weighted = holds * (1 + np.log(301 / (1 + holds.sum(axis=0))))
    expected = weighted / np.linalg.norm(weighted, axis=1, keepdims=True)
    assert_allclose(basis.transform(texts).toarray(), expected)
    assert {" broken ", " was late ", "arce", "和平"} <= set(basis.ngrams_)
    assert basis.transform([None, "", "xyz"]).nnz == 0
    with pytest.raises(InputError, match="takes text"):
        basis.transform([1.5])


def test_a_rare_word_stays_out_even_if_its_text_is_copied():
    texts = notes()[0] + ["call Okonkwo now"] * 20 + [f"Okonkwo was {k}" for k in range(3)]
    assert not [each for each in TextBasis().fit(texts).ngrams_ if "onk" in each]
    calls = TextBasis().fit([f"{text} ring 07700900123" for text in texts]).ngrams_
    assert " ring " in calls
    assert not [each for each in calls if "07700" in each]


@pytest.mark.filterwarnings("ignore:Ignoring")
def test_the_encoder_tells_free_text_from_names():
    texts, y = notes()
    people = [f"Smith{k}, Mr. John Paul" for k in range(300)]
    table = pl.DataFrame({"note": texts, "size": np.sin(range(300)), "who": people})
    model = make_pipeline(TableEncoder(), LogisticRegression()).fit(table[:200], y[:200])
    assert model[0].dropped_ == {"who": "identifier"}
    assert model.score(table[200:], y[200:]) == 1
    assert not TableEncoder(text="who").fit(table).dropped_
    assert set(TableEncoder(max_ngrams=0).fit(table).dropped_) == {"note", "who"}


@given(seed=st.integers(0, 2**32 - 1), filled=st.integers(2, 40))
def test_no_combination_of_knots_gives_a_rows_value(seed, filled):
    x = np.r_[
        np.zeros(300), np.arange(1, filled + 1) + np.random.default_rng(seed).random(filled) / 2
    ]

    def knots(x):
        return SplineBasis().fit(x[:, None]).knots_.get(0, np.empty(0))

    slopes = [(knots(x + 1e-3 * (x == value)) - knots(x)) / 1e-3 for value in x[300:]]
    leverages = np.diag(np.array(slopes) @ np.linalg.pinv(slopes, 1e-6))
    assert leverages.max() < 0.34  # It is 1 for a value that the knots determine.


def test_weights_that_sum_to_one_give_the_same_card():
    X, y = drawn(lambda a, b: 2 * a - b, 500, 2)
    cards = Scorecard().fit(X, y), Scorecard().fit(X, y, np.full(500, 1 / 500))
    assert_array_equal(*(card.points(X) for card in cards))
