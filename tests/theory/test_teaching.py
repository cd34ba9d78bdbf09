import doctest
import math
from fractions import Fraction
from itertools import product
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import blobs
from scipy import stats
from scipy.optimize import linprog
from scipy.special import expit, log_expit, softmax
from sklearn import metrics
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from versions import peer_from

from riskbound import SVC, CertifiedClassifier, DeltaRuleClassifier, LogisticRegression, theory
from riskbound.basis import GaussianBasis, PolynomialBasis
from riskbound.runtime.errors import InputError


@pytest.mark.parametrize("module", ["cover", "empirical", "optimism", "shattering"])
def test_the_examples_in_the_docstrings(module):
    failed, attempted = doctest.testmod(getattr(theory, module))
    assert attempted
    assert not failed


def test_the_examples_in_the_manual():
    page = Path(__file__).parents[2] / "docs" / "theory.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted
    assert not failed


@given(seed=st.integers(0, 10**6))
def test_risks_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    y, scores, weights = np.arange(30) % 2, rng.normal(size=30).round(), rng.random(30)
    expected = {
        "zero_one": metrics.zero_one_loss(y, scores > 0, sample_weight=weights),
        "squared_error": metrics.mean_squared_error(2 * y - 1, scores, sample_weight=weights),
        "cross_entropy": metrics.log_loss(y, expit(scores), sample_weight=weights),
        "hinge": metrics.hinge_loss(y, scores, sample_weight=weights),
    }
    for loss, value in expected.items():
        names = np.array(["no", "yes"])[y]
        assert theory.empirical_risk(names, scores, loss, sample_weight=weights) == pytest.approx(
            value
        )


def test_risks_of_many_classes_and_of_extreme_scores():
    y, scores = np.arange(30) % 3, blobs(30, 3)[0]
    risk = theory.empirical_risk
    assert risk(y, scores) == pytest.approx(np.mean(scores.argmax(axis=1) != y))
    assert risk(y, scores, "cross_entropy") == pytest.approx(
        metrics.log_loss(y, softmax(scores, 1))
    )
    hinges = [metrics.hinge_loss(y == k, scores[:, k]) for k in range(3)]
    assert risk(y, scores, "hinge") == pytest.approx(sum(hinges))
    assert risk([1], [-900.0], "cross_entropy", classes=[0, 1]) == 900


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (LogisticRegression(), 4),
        (DeltaRuleClassifier(fit_intercept=False), 3),
        (QuadraticDiscriminantAnalysis(), 10),
        (SVC(kernel="linear"), 4),
        (SVC(), math.inf),
        (make_pipeline(PolynomialBasis(3), LogisticRegression()), 20),
        (CertifiedClassifier(make_pipeline(GaussianBasis(7), LogisticRegression())), 8),
    ],
    ids=["logistic", "no intercept", "quadratic", "linear", "rbf", "cubic", "certified"],
)
def test_vc_dimensions_of_models(model, expected):
    assert theory.model_vc_dimension(model.fit(*blobs(60, 3))) == expected


@pytest.mark.parametrize(("degree", "coef0"), [(1, 0), (2, 0), (3, 0), (3, 1)])
def test_a_polynomial_kernels_dimension_is_the_rank_of_its_functions(degree, coef0):
    X, y = blobs(40, 3)
    model = SVC(kernel="poly", degree=degree, coef0=coef0).fit(X, y)
    rank = np.linalg.matrix_rank(np.c_[(X @ X.T + coef0) ** degree, np.ones(40)])
    assert theory.model_vc_dimension(model) == rank


def separable(features, labels):
    margins = np.array(labels)[:, None] * features
    costs, ones = np.zeros(features.shape[1]), np.ones(len(labels))
    return linprog(costs, -margins, -ones, bounds=(None, None)).status == 0


@given(
    points=st.lists(st.tuples(st.integers(-2, 2), st.integers(-1, 1)), min_size=1, max_size=7),
    degree=st.integers(1, 2),
)
def test_the_verdict_is_that_of_linear_programmes(points, degree):
    features, verdict = (
        PolynomialFeatures(degree).fit_transform(points),
        theory.shatters(points, degree),
    )
    if verdict:
        assert all(separable(features, each) for each in product([-1, 1], repeat=len(points)))
    else:
        assert not separable(features, verdict.labelling)
        assert not np.any(verdict.proof @ features)
        assert any(verdict.proof)


def test_the_verdict_needs_no_tolerance():
    assert theory.shatters([[0, 0], [1, 5e-324], [2, 0]])
    assert theory.shatters(np.float32([[0, 0], [1, 0], [0, 1]]))
    assert theory.shatters([[0, 0], ["0.1", 1], [Fraction(3, 10), 3]]).labelling == (1, -1, 1)
    assert theory.shatters([[10**40 + i, 3 * i] for i in range(3)]).proof == (1, -2, 1)
    assert theory.shatters([0, 1, 2], degree=2)
    assert not theory.shatters(blobs(10_000, 5)[0])


@given(labels=st.lists(st.sampled_from([-1, 1]), min_size=1, max_size=200))
def test_a_sine_gives_any_labels(labels):
    points, multiple = theory.sine_shattering(np.array(labels))
    assert theory.sine_labels(points, multiple) == labels
    with mpmath.workdps(450):
        sines = [mpmath.sin(mpmath.pi * multiple / x.denominator) for x in points]
    assert [mpmath.sign(sine) for sine in sines] == labels


@given(features=st.integers(1, 3), radius=st.floats(0, 3), epsilon=st.floats(0.8, 3))
def test_every_model_in_the_ball_is_near_a_centre(features, radius, epsilon):
    rng = np.random.default_rng(0)
    centres = theory.logistic_cover(radius, epsilon, features)
    corners = np.array([(1, *corner) for corner in product([-1, 1], repeat=features)])
    inputs = np.r_[corners, -corners]  # Negating the score gives the other class.
    of_centres = log_expit(centres @ inputs.T)
    for w in rng.normal(size=(40, features + 1)):
        w *= radius / np.linalg.norm(w) * min(1, rng.uniform(0, 2))
        nearest = np.abs(centres - w).sum(axis=1).argmin()
        assert np.abs(centres[nearest] - w).sum() <= epsilon * (1 + 1e-12)
        assert np.abs(of_centres[nearest] - log_expit(inputs @ w)).max() <= epsilon
    assert math.log2(len(centres)) <= theory.logistic_cover_bits(radius, epsilon, features)


def test_a_fine_cover_wastes_little():
    least = math.pi * 10**2 / (2 * 0.1**2)  # The disc's area over a cell's.
    assert least < len(theory.logistic_cover(10, 0.1)) < 2 ** theory.logistic_cover_bits(10, 0.1)
    assert 2 ** theory.logistic_cover_bits(10, 0.1) < 1.05 * least


@peer_from("1.15", "scipy")
def test_the_least_normal_loss():
    assert theory.least_loss(2, 0.3, 0.1).mean() == pytest.approx(0.3 - 0.1 / math.sqrt(math.pi))
    assert theory.least_loss(2).var() == pytest.approx(1 - 1 / math.pi)
    assert theory.least_loss(3).mean() == pytest.approx(-1.5 / math.sqrt(math.pi))
    ours, x = theory.least_loss(50), np.linspace(-5, 0, 11)
    peer = stats.order_statistic(stats.Normal(), r=1, n=50)
    assert_allclose([ours.pdf(x), ours.cdf(x)], [peer.pdf(x), peer.cdf(x)])
    assert ours.ppf(0.05) == pytest.approx(peer.icdf(0.05))
    assert 0.98 < theory.least_loss(10**100).mean() / -math.sqrt(2 * math.log(1e100)) < 1


def test_the_fewest_errors_by_enumeration():
    chances = np.zeros(5)
    for counts in product(range(5), repeat=3):
        chances[min(counts)] += stats.binom.pmf(counts, 4, 0.3).prod()
    assert_allclose(theory.least_errors(3, 4, 0.3).pmf(range(5)), chances)
    assert theory.least_errors(10**30, 50, 0.5).mean() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.empirical_risk([0, 1], [1, 2], "log"), "'hinge'"),
        (lambda: theory.empirical_risk([0, 1], [1]), "shapes"),
        (lambda: theory.empirical_risk([0, 1], [1, np.nan]), "NaN"),
        (lambda: theory.empirical_risk([1, 1], [1, 2]), "classes="),
        (lambda: theory.empirical_risk(["a", "b"], [1, 2], classes=["a", "c"]), "label 'b'"),
        (lambda: theory.empirical_risk([0, 1], [1, 2], sample_weight=[0, 0]), "not all 0"),
        (lambda: theory.model_vc_dimension(SVC()), "fitted"),
        (lambda: theory.model_vc_dimension(SVC().fit(*blobs(30, 2, 3))), "two classes"),
        (lambda: theory.model_vc_dimension(AdaBoostClassifier().fit(*blobs(9, 2))), "not known"),
        (lambda: theory.shatters([[0, 1], [2]]), "equally many"),
        (lambda: theory.shatters([[0, np.inf]]), "inf is not a finite"),
        (lambda: theory.shatters([]), "shape"),
        (lambda: theory.sine_shattering([0, 1]), "-1"),
        (lambda: theory.logistic_cover(5, 0), "epsilon"),
        (lambda: theory.logistic_cover(5, 0.1, 500), "memory.*logistic_cover_bits"),
        (lambda: theory.least_loss(0), "choices"),
        (lambda: theory.least_errors(2, 10, 1.5), "risk"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()
