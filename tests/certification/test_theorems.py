"""The theorems' own machinery: what each refuses, and what each computes."""

import itertools
import math
import warnings

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    Normalizer,
    QuantileTransformer,
    StandardScaler,
    scale,
)

from riskbound import (
    SVC,
    DeltaRuleClassifier,
    LeastSquaresClassifier,
    LinearDiscriminantAnalysis,
    LinearSVC,
    LogisticRegression,
    QuadraticDiscriminantAnalysis,
    TableEncoder,
    load,
    save,
)
from riskbound.basis import GaussianBasis, NystroemBasis, PolynomialBasis, SigmoidBasis
from riskbound.certification.bounds.theorems import check, default_plan, occam, prove
from riskbound.certification.bounds.theorems.pac_bayes import PRIOR_LENGTHS, THETAS
from riskbound.certification.catalogue import THEOREMS
from riskbound.certification.search.defaults import Request
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.theory.binomial import occam_bound
from riskbound.theory.compression import compression_bound
from riskbound.theory.pac_bayes import pac_bayes_bound

LOG_DELTA = math.log(0.05)
NONE, ASIDE = np.arange(0), np.arange(0, 200, 5)
HYPERPLANES = [
    LogisticRegression(),
    LinearSVC(),
    LinearDiscriminantAnalysis(),
    LeastSquaresClassifier(),
    DeltaRuleClassifier(),
    SVC(kernel="linear"),
]
KERNELS = [
    SVC(gamma=0.3, C=3),
    SVC(kernel="linear", C=0.5, class_weight={"no": 1, "yes": 2}),
    SVC(kernel="poly", degree=2, gamma=0.5, coef0=1.0),
]


def problem(seed=0, rows=200, width=3):
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1, 1], rows)
    X = rng.normal(size=(rows, width)) + np.outer(signs, np.linspace(1.2, 0, width)) + 0.5
    return X, np.where(signs > 0, "yes", "no")


def proved(method, candidate, X, y, aside=NONE, weights=None):
    return prove(method, candidate, X, y, weights, aside, LOG_DELTA)


def lifted_kernel(machine, X, Z):
    settings = {"gamma": machine.gamma, "degree": machine.degree, "coef0": machine.coef0}
    return pairwise_kernels(X, Z, machine.kernel, filter_params=True, **settings) + 1


def brief(value):
    return " ".join(repr(value).split())[:70] if hasattr(value, "fit") else None


class Lookalike(LogisticRegression):
    pass


def after(*steps):
    return make_pipeline(*steps, SVC(kernel="linear"))


@pytest.mark.parametrize(
    ("method", "candidate", "reason"),
    [
        ("vc", SVC(), "infinite.*'compression'"),
        ("vc", SVC(kernel="sigmoid"), "no VC dimension"),
        ("vc", SVC(kernel="precomputed"), "no VC dimension"),
        ("occam", SVC(), "linear model.*'compression'"),
        ("occam", QuadraticDiscriminantAnalysis(), "linear model.*'vc'"),
        ("occam", SVC(kernel="linear", probability=True), "probabilities"),
        ("compression", LogisticRegression(), "hinge.*'occam'"),
        ("compression", LinearSVC(), r"SVC\(kernel='linear'\)"),
        ("compression", SVC(kernel="sigmoid"), "unique optimum"),
        ("compression", SVC(kernel="poly", coef0=-1.0), "negative coef0"),
        ("compression", SVC(gamma=1.0, probability=True), "probability=True.*'pac-bayes'"),
        ("compression", SVC(gamma=1.0, C=np.inf), "finite C"),
        ("pac-bayes", SVC(kernel="sigmoid"), "inner product"),
        pytest.param("pac-bayes", SVC(kernel=np.inner), "kernel function", id="function"),
        ("pac-bayes", QuadraticDiscriminantAnalysis(), "'vc'"),
        *[(method, linear_model.LogisticRegression(), "cannot verify") for method in THEOREMS],
        *[(method, Lookalike(), "cannot verify") for method in THEOREMS],
    ],
    ids=brief,
)
def test_models_that_no_rows_set_aside_can_save(method, candidate, reason):
    with pytest.raises(InputError, match=reason) as refusal:
        check(method, candidate, 2, has_aside=True)
    assert "'holdout'" in str(refusal.value)
    assert "set_aside" not in str(refusal.value)


@pytest.mark.parametrize(
    ("method", "candidate", "culprit"),
    [
        ("vc", after(TableEncoder()), "TableEncoder"),
        ("vc", after(SimpleImputer()), "SimpleImputer"),
        ("vc", after(QuantileTransformer()), "QuantileTransformer"),
        ("vc", after(MinMaxScaler(clip=True)), "MinMaxScaler"),
        ("vc", after(StandardScaler(), Normalizer()), "Normalizer"),
        ("vc", after(GaussianBasis()), "GaussianBasis"),
        ("vc", after(FunctionTransformer()), "FunctionTransformer"),
        ("occam", after(TableEncoder()), "TableEncoder"),
        ("occam", after(make_pipeline(Normalizer(), StandardScaler())), "StandardScaler"),
        ("compression", SVC(), "gamma='scale'"),
        ("compression", SVC(gamma=1.0, class_weight="balanced"), "balanced"),
        ("compression", after(StandardScaler()), "StandardScaler"),
        ("pac-bayes", SVC(kernel="poly"), "gamma='scale'"),
        ("pac-bayes", after(PCA()), "PCA"),
    ],
    ids=brief,
)
def test_what_is_learned_needs_rows_set_aside(method, candidate, culprit):
    with pytest.raises(InputError, match=f"{culprit}.*set_aside=.*'holdout'"):
        check(method, candidate, 2, has_aside=False)
    check(method, candidate, 2, has_aside=True)


@pytest.mark.parametrize("method", THEOREMS)
def test_many_classes_are_refused(method):
    with pytest.raises(InputError, match=r"two classes, and there are 3.*'holdout'"):
        check(method, SVC(kernel="linear"), 3, has_aside=True)


def test_a_step_that_looks_across_rows_is_refused():
    with pytest.raises(InputError, match="rows around it"):
        proved("vc", after(FunctionTransformer(scale)), *problem(), ASIDE)
    proof = proved("vc", after(FunctionTransformer(np.tanh)), *problem(), ASIDE)
    assert any("FunctionTransformer" in sentence for sentence in proof.assumptions)


@pytest.mark.parametrize(
    ("candidate", "aside", "dimension"),
    [
        *[(model, NONE, 4) for model in HYPERPLANES],
        (QuadraticDiscriminantAnalysis(), NONE, 10),
        (SVC(kernel="poly", degree=3, probability=True), NONE, 20),
        (after(PolynomialBasis(2)), NONE, 10),
        (after(StandardScaler(), "passthrough", PolynomialBasis(3), PCA(2)), NONE, 20),
        (make_pipeline(PCA(), PolynomialBasis(2), SVC(kernel="poly", degree=2)), NONE, 35),
        (after(SelectKBest(k=1)), NONE, 4),
        (after(SelectKBest(k=1)), ASIDE, 2),
        (after(GaussianBasis(5)), ASIDE, 6),
        (after(SigmoidBasis(6)), ASIDE, 7),
        (make_pipeline(TableEncoder(), after(NystroemBasis(7))), ASIDE, 8),
    ],
    ids=brief,
)
def test_vc_dimension_of_a_pipeline(candidate, aside, dimension):
    proof = proved("vc", candidate, *problem(), aside)
    assert proof.details["vc_dimension"] == dimension
    assert proof.bound <= proof.details["vapnik_bound"]


def test_code_length_check_value():
    assert occam.weight_bits(np.array([6]), 4, rates=np.array([0.5])) == pytest.approx(12.33985)


def test_the_code_spends_at_most_all_of_delta():
    sizes = np.abs(np.array(list(itertools.product(range(-300, 301), repeat=2)))).sum(axis=1)
    assert 0.15 < np.sum(2.0 ** -occam.weight_bits(sizes, 2)) <= 1
    intercepts = (np.arange(-(10**5), 10**5) + 0.5) / 4
    assert 0.999 < np.sum(2.0 ** -occam.intercept_bits(intercepts)) <= 1


def decoded(model):
    """The least bits for which the code can write down exactly these coefficients."""
    coef, intercept = np.ravel(model.coef_), model.intercept_
    lengths = []
    for mantissa, exponent in itertools.product([1, 1.25, 1.5, 1.75], range(-40, 20)):
        q, b = (part / math.ldexp(mantissa, exponent) for part in (coef, intercept))
        if np.all(q % 1 == 0) and (8 * b % 2 == 1 or not getattr(model, "fit_intercept", True)):
            extra = occam.intercept_bits(b) if b else 0
            lengths.append(2 + extra + occam.weight_bits(np.abs(q).sum(keepdims=True), len(q)))
    return min(lengths)[0]


@pytest.mark.parametrize(
    "model", [*HYPERPLANES, LogisticRegression(fit_intercept=False)], ids=brief
)
def test_occam_deploys_the_model_that_it_coded(model):
    X, y = problem(width=6)
    proof = proved("occam", model, X, y)
    rounded, bits = proof.model, proof.details["code_bits"]
    assert decoded(rounded) <= bits + 1e-9
    assert type(rounded) is (LinearSVC if type(model) is SVC else type(model))
    assert {name for name in vars(rounded) if name.endswith("_")} - {"converged_"} == {
        *("coef_", "intercept_", "classes_", "n_features_in_")
    }
    wrong = (X @ rounded.coef_.ravel() + rounded.intercept_ > 0) != (y == "yes")
    assert proof.bound == occam_bound(wrong.sum(), len(y), bits, 0.05)
    assert wrong.sum() <= proof.details["unrounded_errors"] + 8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("max_iter", "converged"), [(1, False), (100, True)])
def test_rounding_keeps_whether_the_fit_converged(max_iter, converged):
    model = LogisticRegression(max_iter=max_iter)
    assert proved("occam", model, *problem()).model.converged_ == converged


def test_rounding_keeps_probabilities_and_class_weights():
    X, y = problem(rows=3000)
    model = LogisticRegression(class_weight={"no": 1, "yes": 8})
    rounded = proved("occam", model, X, y).model
    gaps = rounded.predict_proba(X) - clone(model).fit(X, y).predict_proba(X)
    assert np.abs(gaps).mean() < 0.04


def test_rounding_copes_with_wide_sparse_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    X = sparse.hstack(
        [sparse.random(400, 3000, 0.002, random_state=rng), y[:, None] * 1.0], format="csr"
    )
    proof = proved("occam", LogisticRegression(), X, y)
    assert proof.details["nonzero_weights"] == 1
    assert proof.bound < 0.12


def exact_margins(machine, X, y):
    """From CVXPY's solution of the primal, in the kernel's own feature space."""
    values, vectors = np.linalg.eigh(lifted_kernel(machine, X, X))
    features = vectors[:, values > 1e-11] * np.sqrt(values[values > 1e-11])
    costs = machine.C * np.array([(machine.class_weight or {}).get(label, 1) for label in y])
    w = cp.Variable(features.shape[1])
    margins = cp.multiply(np.where(y == "yes", 1, -1), features @ w)
    objective = cp.Minimize(cp.sum_squares(w) / 2 + costs @ cp.pos(1 - margins))
    cp.Problem(objective).solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    return margins.value


@pytest.mark.parametrize("machine", KERNELS, ids=brief)
def test_compression_solves_the_penalised_problem_and_counts_its_margins(machine):
    X, y = problem(rows=100)
    aside = ASIDE[:20]
    proof, exact = proved("compression", machine, X, y, aside), exact_margins(machine, X, y)
    margins = np.where(y == "yes", 1, -1) * proof.model.decision_function(X)
    np.testing.assert_allclose(margins, exact, atol=1e-5)
    longest = machine.kernel != "rbf"
    assert proof.details["kept_rows"] == np.sum(np.delete(exact, aside) <= 1 + 1e-5) + longest
    assert proof.bound == compression_bound(proof.details["kept_rows"], 80, 0.05)
    assert proof.model.intercept_ == pytest.approx(proof.model.dual_coef_.sum())
    assert vars(proof.model).keys() == vars(clone(machine).fit(X, y)).keys()


@given(st.sampled_from(KERNELS), st.integers(0, 100), st.integers(1, 600))
def test_a_truncated_solver_keeps_more_rows_or_is_refused(machine, seed, steps):
    X, y = problem(seed, rows=120)
    try:
        cut = proved("compression", clone(machine).set_params(max_iter=steps), X, y)
    except InputError as refusal:
        cut = str(refusal)
    if isinstance(cut, str):
        assert "duality gap" in cut
    else:
        full = proved("compression", machine, X, y)
        assert cut.details["kept_rows"] >= full.details["kept_rows"]
        assert np.abs(cut.model.decision_function(X) - full.model.decision_function(X)).max() < 1


def test_compression_refuses_sample_weights():
    X, y = problem()
    with pytest.raises(InputError, match=r"sample_weight.*class_weight"):
        proved("compression", KERNELS[0], X, y, weights=np.linspace(1, 2, len(y)))


@pytest.mark.parametrize("method", ["vc", "occam", "pac-bayes"])
def test_rows_of_weight_zero_still_count(method):
    X, y = problem()
    spoilt = np.where(np.arange(len(y)) < 60, np.where(y == "yes", "no", "yes"), y)
    proof = proved(method, LogisticRegression(), X, spoilt, weights=1.0 * (spoilt == y))
    assert proof.bound > np.mean(proof.model.predict(X) != spoilt) > 0.3


def expansion(model):
    """Points, and weights on the kernel + 1, from nothing but `decision_function`."""
    if getattr(model, "kernel", "linear") == "linear":
        origin = model.decision_function(np.zeros((1, 3)))[0]
        return np.r_[model.decision_function(np.eye(3)) - origin, origin]
    points = model.support_vectors_
    probes = np.random.default_rng(0).normal(size=(50, 3))
    sums = (lifted_kernel(model, probes, points) - 1) @ model.dual_coef_[0]
    slope, intercept = np.polyfit(sums, model.decision_function(probes), 1)
    return points, slope * model.dual_coef_[0], intercept


def inner(model, first, second):
    if isinstance(first, np.ndarray):
        return first @ second
    return (
        first[1] @ (lifted_kernel(model, first[0], second[0]) - 1) @ second[1]
        + first[2] * second[2]
    )


@pytest.mark.parametrize("aside", [NONE, ASIDE], ids=["no prior", "prior"])
@pytest.mark.parametrize(
    "model", [*HYPERPLANES, *KERNELS, SVC(gamma=0.3, probability=True)], ids=brief
)
def test_pac_bayes_from_first_principles(model, aside):
    X, y = problem()
    proof = proved("pac-bayes", model, X, y, aside)
    details, w = proof.details, expansion(proof.model)
    stretch = details["posterior_length"] / math.sqrt(inner(model, w, w))
    squared_distance = details["posterior_length"] ** 2 + details["prior_length"] ** 2
    if len(aside):
        with warnings.catch_warnings(action="ignore"):
            prior = expansion(clone(model).fit(X[aside], y[aside]))
        along = inner(model, w, prior) / math.sqrt(inner(model, prior, prior))
        squared_distance -= 2 * stretch * details["prior_length"] * along
    squares = np.diag(lifted_kernel(model, X, X) if hasattr(model, "kernel") else X @ X.T + 1)
    margins = np.where(y == "yes", 1, -1) * proof.model.decision_function(X) / np.sqrt(squares)

    assert details["theta"] in THETAS
    assert details["prior_length"] in (PRIOR_LENGTHS if len(aside) else [0])
    delta = 0.05 / len(THETAS) / (len(PRIOR_LENGTHS) if len(aside) else 1)
    margins = stretch * np.delete(margins, aside)
    expected = pac_bayes_bound(margins, squared_distance / 2, delta, theta=details["theta"])
    assert proof.bound == pytest.approx(expected, rel=1e-7)
    assert proof.bound < 1


@pytest.mark.parametrize("method", THEOREMS)
@pytest.mark.parametrize("container", [sparse.csr_array, pl.DataFrame, np.ndarray.tolist])
def test_any_container_gives_the_same_proof_and_it_can_be_saved(method, container, tmp_path):
    X, y = problem()
    machine = SVC(kernel="linear") if method in ("vc", "occam") else SVC()
    proof, plain = (proved(method, machine, rows, y, ASIDE) for rows in (container(X), X))
    assert proof.bound == pytest.approx(plain.bound, rel=1e-3)
    assert all(type(value) in (int, float) for value in proof.details.values())
    save(proof.model, tmp_path / "model.rbm")
    assert np.array_equal(
        load(tmp_path / "model.rbm").predict(container(X)), plain.model.predict(X)
    )


@pytest.mark.parametrize("method", THEOREMS)
def test_rows_set_aside_may_lack_a_class(method):
    X, y = problem()
    machine = SVC(kernel="linear", class_weight="balanced")
    aside = np.flatnonzero(y == "no")[:3]
    proof = proved(method, make_pipeline(StandardScaler(), machine), X, y, aside)
    assert proof.model.classes_.tolist() == ["no", "yes"]
    assert proof.bound < 1


def test_notices_say_that_they_are_about_the_rows_set_aside():
    X, y = problem()
    X[ASIDE, 2] = 0
    with pytest.warns(DataWarning, match="In the 40 rows set aside: Ignoring 1 constant"):
        proved("vc", after(TableEncoder()), X, y, ASIDE)
    with pytest.raises(InputError, match=r"1 row set aside.*raise set_aside"):
        proved("vc", after(TableEncoder()), X, y, ASIDE[:1])


FAMILIES = ["auto", "logistic", "svm", "linear-svm", "lda", "qda", "least-squares", "delta-rule"]
NOT_COVERED = {
    "vc": ["svm"],
    "occam": ["svm", "qda"],
    "compression": ["logistic", "lda", "qda", "least-squares", "delta-rule"],
    "pac-bayes": ["qda"],
}


def built_in(method, family, probability=False):
    X, y = problem()
    request = Request(TableEncoder(), family, probability, 0, None)
    return default_plan(method, request, X[ASIDE], y[ASIDE], 1000).models


@pytest.mark.parametrize("method", THEOREMS)
@pytest.mark.parametrize("family", FAMILIES)
def test_default_candidates_are_covered_or_refused(method, family):
    if family in NOT_COVERED[method]:
        with pytest.raises(InputError, match=f"{family}.*'holdout'"):
            built_in(method, family)
        return
    for pipeline in built_in(method, family):
        check(method, pipeline, 2, has_aside=True)
    assert proved(method, pipeline, *problem(), ASIDE).bound <= 1


@pytest.mark.parametrize("method", THEOREMS)
def test_default_candidates_with_probabilities(method):
    if method == "compression":
        with pytest.raises(InputError, match=r"probabilities.*'pac-bayes'"):
            built_in(method, "auto", probability=True)
        return
    for pipeline in built_in(method, "auto", probability=True):
        check(method, pipeline, 2, has_aside=True)
        assert hasattr(pipeline, "predict_proba")
    with pytest.raises(InputError, match="no probabilities"):
        built_in(method, "linear-svm", probability=True)
