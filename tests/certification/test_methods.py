"""Groups, the refit that unlabelled rows pay for, and the choice that promises nothing."""

import numpy as np
import pytest
from fixed_split import split_rows
from numpy.testing import assert_array_equal
from scipy.stats import beta, chisquare
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV

from riskbound import SVC, CertifiedClassifier, LogisticRegression, certify
from riskbound.certification.data.dependence import Dependence
from riskbound.certification.data.folds import folds_of
from riskbound.certification.data.groups import Groups
from riskbound.runtime.errors import DataWarning, InputError

pytestmark = pytest.mark.usefixtures("fixed_places")

EVERY_X, EVERY_Y = make_classification(1300, 5, flip_y=0.1, random_state=0)
X, y, UNLABELLED = EVERY_X[:300], EVERY_Y[:300], EVERY_X[300:]
GRID = {"C": [0.01, 1, 100]}


def patients(count, first=0):
    """Five near copies of each, with a label that nothing predicts."""
    rng, names = np.random.default_rng(first), np.repeat(np.arange(count), 5)
    rows = rng.normal(size=(count, 5))[names] + 0.01 * rng.normal(size=(len(names), 5))
    return rows, rng.integers(2, size=count)[names], names + first


def test_groups_stop_a_model_from_being_certified_on_its_memory():
    X, y, names = patients(200)
    model = CertifiedClassifier(SVC(gamma=20))
    assert clone(model).set_params(independent=True).fit(X, y).certificate_.bound < 0.1
    certificate = model.fit(X, y, groups=names).certificate_
    assert certificate.bound > 0.5
    assert certificate.rows == 40
    assert "random row of a new group" in certificate.assumptions[0]


def test_a_held_out_group_gives_one_row_at_random():
    groups = Groups.of(np.repeat(list("abcde"), 4), 20)
    picks = []
    for seed in range(400):
        order = np.random.default_rng(seed).permutation(20)
        training, ((held_out,),), _ = Dependence(order, seed + 400, groups).split(0.2)
        assert set(groups.codes[training]) == set(range(5)) - {groups.codes[held_out]}
        picks.append(held_out)
    assert chisquare(np.bincount(picks)).pvalue > 0.01


def test_only_new_groups_renew_a_certificate():
    X, y, names = patients(100)
    model = CertifiedClassifier(SVC()).fit(X, y, groups=names)
    X, y, names = patients(50, first=90)
    with pytest.warns(DataWarning, match="leaves out 10 groups"):
        assert certify(model, X, y, groups=names).rows == 40
    with pytest.raises(InputError, match="Give their groups"):
        certify(model, X, y)
    with pytest.raises(InputError, match="seen every one"):
        certify(model, X, y, groups=names - 90)


def test_disagreement_deploys_the_refit_and_pays_for_it():
    model = CertifiedClassifier(SVC(), GRID, method="disagreement")
    certificate = model.fit(X, y, X_unlabelled=UNLABELLED).certificate_
    training, held_out = split_rows(300, 0.2, 0)
    first = SVC(**model.best_params_).fit(X[training], y[training])
    refit = SVC(**model.best_params_).fit(X, y)
    assert_array_equal(model.decision_function(X), refit.decision_function(X))
    k = (first.predict(X[held_out]) != y[held_out]).sum()
    j = (first.predict(UNLABELLED) != refit.predict(UNLABELLED)).sum()
    expected = beta.isf(0.0225 / 3, k + 1, 60 - k) + beta.isf(0.0225, j + 1, 1000 - j)
    assert certificate.bound == pytest.approx(expected)
    assert (certificate.confidence, certificate.class_bounds) == (0.95, {})


def test_none_chooses_as_grid_search_does_and_promises_nothing():
    model = CertifiedClassifier(SVC(), GRID, method="none").fit(X, y)
    truth = np.unique(y, return_inverse=True)[1]
    folds = folds_of(truth, Dependence.of(X, truth, None, 0))
    peer = GridSearchCV(SVC(), GRID, cv=[(f.training, f.judged) for f in folds]).fit(X, y)
    risks = [result["empirical_risk"] for result in model.results_]
    assert risks == pytest.approx(1 - peer.cv_results_["mean_test_score"])
    assert_array_equal(model.decision_function(X), peer.decision_function(X))
    assert model.certificate_ is None
    assert {result["bound"] for result in model.results_} == {None}
    with pytest.raises(InputError, match="fitted on"):
        certify(model, X, y)


def test_none_keeps_groups_within_a_fold():
    X, y, names = patients(100)
    model = CertifiedClassifier(SVC(gamma=20), method="none").fit(X, y, groups=names)
    assert model.results_[0]["empirical_risk"] > 0.35


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("disagreement", {}, "X_unlabelled"),
        ("disagreement", {"X_unlabelled": X[::2]}, "include labelled ones"),
        ("disagreement", {"X_unlabelled": X[:0]}, "no unlabelled rows"),
        ("holdout", {"X_unlabelled": UNLABELLED}, "are for method='disagreement'"),
        ("vc", {"groups": np.arange(300)}, "needs independent rows"),
        ("holdout", {"groups": y}, "only 2 groups"),
        ("holdout", {"groups": y[1:]}, "groups has the shape"),
    ],
)
def test_refusals(method, arguments, cause):
    with pytest.raises(InputError, match=cause):
        CertifiedClassifier(LogisticRegression(), method=method).fit(X, y, **arguments)
