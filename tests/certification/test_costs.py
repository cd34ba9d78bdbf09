import numpy as np
import pytest
from fixed_split import split_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.stats import beta, norm
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riskbound import SVC, CertifiedClassifier, LinearSVC, LogisticRegression, certify, load, save
from riskbound.certification.wrappers.costs import _cheapest_cut
from riskbound.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("fixed_places")

COST = {"fn": 10, "fp": 1}
RARE, SHIFT = 0.1, 1.5


def sample(n_rows, seed=0, labels=("well", "ill")):
    rng = np.random.default_rng(seed)
    ill = rng.random(n_rows) < RARE
    return (rng.normal(size=n_rows) + SHIFT * ill)[:, None], np.array(labels)[ill.astype(int)]


def true_cost(cut):
    return 10 * RARE * norm.cdf(cut - SHIFT) + (1 - RARE) * norm.sf(cut)


@pytest.mark.parametrize("labels", [("well", "ill"), ("a", "b")], ids=["first", "second"])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        LogisticRegression(class_weight="balanced"),
        LinearSVC(),
        GaussianNB(),
    ],
    ids=["log odds", "reweighted", "scores", "probabilities"],
)
def test_the_threshold_is_near_the_cheapest(model, labels):
    X, y = sample(4000, labels=labels)
    fitted = CertifiedClassifier(model, cost=COST, positive=labels[1].upper()).fit(X, y)
    line = np.linspace(-2, 3, 1001)[:, None]
    predicted = fitted.predict(line)
    assert_array_equal(predicted, fitted.classes_[(fitted.decision_function(line) > 0) * 1])
    cut = line[(predicted == labels[1]).argmax(), 0]
    assert true_cost(cut) < 1.06 * true_cost(line).min()
    assert true_cost(cut) < fitted.certificate_.cost_bound


def test_the_threshold_does_not_depend_on_the_names_of_the_classes():
    thresholds = []
    for labels in [(0, 1), (1, 2), ("a", "b")]:
        machine = SVC(class_weight={labels[1]: 10})
        model = CertifiedClassifier(machine, cost=COST, positive=labels[1])
        thresholds.append(model.fit(*sample(300, labels=labels)).best_estimator_.threshold_)
    assert len(set(thresholds)) == 1


def test_the_threshold_of_a_precomputed_kernel_with_weights():
    X, y = sample(300, labels=(0, 1))
    weights = 1.0 + 9 * y
    kernel, linear = (
        CertifiedClassifier(SVC(kernel=name, tol=1e-8), cost=COST).fit(rows, y, weights)
        for name, rows in (("precomputed", X @ X.T), ("linear", X))
    )
    assert kernel.decision_function(X @ X.T) == pytest.approx(linear.decision_function(X), abs=1e-4)


def test_the_choice_and_the_bound_are_by_cost():
    X, y = sample(1000)
    grid = {"C": [1e-4, 1]}
    model = CertifiedClassifier(LogisticRegression(), grid, cost=COST, positive="ill").fit(X, y)
    held_out = split_rows(1000, 0.2, 0)[1]
    wrong, ill = model.predict(X[held_out]) != y[held_out], y[held_out] == "ill"
    missed, raised = (
        beta.isf(0.035 / 4, k + 1, 200 - k) for k in (sum(wrong & ill), sum(wrong & ~ill))
    )
    certificate = model.certificate_
    assert certificate.cost_bound == pytest.approx(10 * missed + raised)
    assert certificate.cost_bound == min(result["cost_bound"] for result in model.results_)
    assert certificate.errors == wrong.sum()
    assert "mean cost of a row is at most" in str(certificate)


def test_costs_survive_saving_and_apply_to_new_rows(tmp_path):
    model = CertifiedClassifier(cost=COST, positive="ill", probability=True).fit(*sample(400))
    save(model, tmp_path / "model.rbm")
    X, y = sample(5000, seed=1)
    renewed = certify(load(tmp_path / "model.rbm"), X, y)
    cost = np.mean((model.predict(X) != y) * np.where(y == "ill", 10, 1))
    assert renewed.details["mean_cost"] == pytest.approx(cost)
    assert cost < renewed.cost_bound < 1.2 * cost
    assert_array_equal(model.predict(X) == "ill", model.predict_proba(X)[:, 0] >= 1 / 11)


def test_one_is_positive_unless_said_otherwise():
    model = CertifiedClassifier(SVC(), cost=COST).fit(*sample(200, labels=(0, 1)))
    assert model.certificate_.details["positive"] == 1


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([-1.0, 3.0])), min_size=1))
def test_no_cut_saves_more(rows):
    scores, savings = np.array(rows).T
    best = max(savings[scores > cut].sum() for cut in np.arange(-0.5, 6))
    assert savings[scores > _cheapest_cut(scores, savings)].sum() == best


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cost": COST}, "Say which class is the positive one"),
        ({"cost": COST, "positive": "sick"}, "not among the labels"),
        ({"cost": {"fn": 1}}, "cost needs a positive price"),
        ({"cost": {"fn": 1, "fp": 0}}, "cost needs a positive price"),
        ({"positive": "ill"}, "only with costs"),
        ({"cost": COST, "method": "vc"}, "not a cost"),
    ],
)
def test_bad_costs_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        CertifiedClassifier(**options).fit(*sample(100))


def test_costs_need_two_classes():
    with pytest.raises(InputError, match="need two classes"):
        CertifiedClassifier(cost=COST).fit(sample(90)[0], np.arange(90) % 3)
