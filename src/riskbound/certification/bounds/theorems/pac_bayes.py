"""The PAC-Bayes bound, for a hyperplane in the space of the columns or of a kernel.

The posterior is a unit Gaussian about a multiple of the fitted model. Every multiple predicts
alike, and the theorem holds for all at once, so the best is taken. The prior is a unit Gaussian
about 0, or about a multiple of the same model fitted on the rows set aside. δ is divided among the
priors and the values of θ.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr
from sklearn.base import clone

from riskbound.certification.bounds.theorems import families
from riskbound.certification.bounds.theorems.defaults import HYPERPLANES, rbf_machines, usual_models
from riskbound.certification.bounds.theorems.pipelines import require_fixed
from riskbound.certification.bounds.theorems.proof import Proof, Sample, Theorem, refusal
from riskbound.certification.search.defaults import Request
from riskbound.kernels.expansion import Expansion
from riskbound.kernels.kernel import Kernel
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.arrays import Floats, Matrix, dense
from riskbound.runtime.catching import catching
from riskbound.theory.pac_bayes import expected_loss_bound, pac_bayes_bound

THETAS = (0.0, 0.4, 0.8, 1.3, 2.0)  # The more errors, the larger the best. Φ(2) is nearly 1.
PRIOR_LENGTHS = np.append(0.0, 2.0 ** np.arange(1, 10, 0.5))

_COARSE_LENGTHS = 2.0 ** np.arange(0, 11)  # Of the posterior's centre.
_FINE_FACTORS = 2.0 ** np.linspace(-0.75, 0.75, 13)
_SEARCHED_MARGINS = 2000  # The search sees this many quantiles. The bound itself sees every row.


@dataclass(frozen=True)
class Hyperplane:
    """Σ weight · k(vector, x) + intercept, which is w·φ(x) if φ ends in a constant 1."""

    kernel: Kernel
    vectors: Matrix
    weights: Floats
    intercept: float

    @classmethod
    def of(cls, model: Any, kernel: Kernel) -> Self:
        """The one whose value is the model's `decision_function`."""
        if kernel.name == "linear":
            vectors, weights = dense(model.coef_).reshape(1, -1), np.ones(1)
        else:
            vectors, weights = model.support_vectors_, dense(model.dual_coef_)[0]
        intercept = float(np.ravel(model.intercept_)[0])
        if families.is_calibrated(model):
            slope, offset = float(-model.probA_[0]), float(model.probB_[0])
            weights, intercept = slope * weights, slope * intercept + offset
        return cls(kernel, vectors, weights, intercept)

    def sums(self, X: Matrix) -> Floats:
        if self.kernel.name == "linear":
            return X @ (self.weights @ self.vectors)
        if not len(self.weights):
            return np.zeros(X.shape[0])
        return Expansion(self.kernel, self.vectors, self.weights).sums(X)

    def dot(self, other: "Hyperplane") -> float:
        products = other.weights @ self.sums(other.vectors) if len(other.weights) else 0.0
        return float(products) + self.intercept * other.intercept

    def length(self) -> float:
        return math.sqrt(max(self.dot(self), 0.0))


def defaults(family: str, request: Request, X: Matrix, rows: int) -> list[Any]:
    """A small C gives the widest margins."""
    if family == "logistic":
        return [LogisticRegression(C=C) for C in (0.01, 0.1, 1.0)]
    if family == "svm":
        return rbf_machines([(0.3, 0.25), (1.0, 0.25), (1.0, 1.0)], request, X)
    return usual_models(family)


def check(steps: Sequence[Any], model: Any, has_aside: bool) -> None:
    if not (families.is_linear(model) or families.has_feature_space(model)):
        raise refusal(
            "pac-bayes",
            "needs a hyperplane in a space with an inner product, and cannot verify that "
            f"{families.described(model)} is one",
            "Use a linear model, or SVC with the RBF kernel",
            ("vc",) if families.boundary_degree(model) is not None else (),
        )
    families.require_fixed_kernel("pac-bayes", model, has_aside)
    require_fixed("pac-bayes", steps, has_aside)


def prove(model: Any, sample: Sample, log_delta: float) -> Proof:
    X = families.as_matrix(model, sample)
    kernel = families.fix_kernel(model, X[sample.aside])
    prior = fit_prior(model, kernel, X[sample.aside], sample.y[sample.aside])
    prior_lengths = PRIOR_LENGTHS[:1] if prior is None else PRIOR_LENGTHS
    log_delta -= math.log(len(THETAS) * len(prior_lengths))

    posterior = Hyperplane.of(sample.fit(model), kernel)
    length = posterior.length() or math.inf  # A model that is 0 has margins of 0.
    cosine = 0.0 if prior is None else posterior.dot(prior) / (length * prior.length())
    signed = sample.signs(model.classes_) * model.decision_function(sample.X)
    margins = (signed / (length * families.lifted_norms(kernel, X)))[sample.counted]
    margins = np.sort(margins)[: sample.n_distinct]  # Whichever are the copies, these are worse.

    def divergences(scale: float) -> Floats:
        across = scale**2 * max(1 - cosine**2, 0.0)
        return ((scale * cosine - prior_lengths) ** 2 + across) / 2

    stride = -(-len(margins) // _SEARCHED_MARGINS)
    quantiles = margins[stride // 2 :: stride]

    def estimate(theta: float, scale: float) -> float:
        loss, kl = float(ndtr(theta - scale * quantiles).mean()), float(divergences(scale).min())
        return expected_loss_bound(loss, len(margins), kl, log_delta) / ndtr(theta)

    def best_scale(theta: float) -> float:
        coarse = min(_COARSE_LENGTHS, key=lambda scale: estimate(theta, scale))
        return float(min(coarse * _FINE_FACTORS, key=lambda scale: estimate(theta, scale)))

    theta, scale = min(((theta, best_scale(theta)) for theta in THETAS), key=lambda c: estimate(*c))
    kl = float(divergences(scale).min())
    details = {
        "kl": kl,
        "theta": theta,
        "margin_loss": float(ndtr(theta - scale * margins).mean()),
        "posterior_length": scale,
        "prior_length": float(prior_lengths[divergences(scale).argmin()]),
        "choices": len(THETAS) * len(prior_lengths),
    }
    bound = pac_bayes_bound(scale * margins, kl, log_delta=log_delta, theta=theta)
    chosen = ("The kernel was chosen without looking at the counted rows.",)
    assumptions = () if kernel.name == "linear" else chosen
    return Proof(model, bound, details, "the model fitted on all rows", assumptions)


def fit_prior(model: Any, kernel: Kernel, X: Matrix, y: np.ndarray) -> Hyperplane | None:
    """None if the rows set aside are too few. They get no weights, which may know the others."""
    if len(np.unique(y)) < 2:
        return None
    try:
        with catching():  # Any prior is valid, converged or not.
            prior = Hyperplane.of(clone(model).fit(X, y), kernel)
    except ValueError:
        return None
    return prior if 0 < prior.length() < math.inf else None


THEOREM = Theorem(
    summary="The PAC-Bayes-kl bound, carried over from a randomised classifier to this one.",
    families=(*HYPERPLANES, "svm"),
    needs="needs a hyperplane in a space with an inner product",
    auto=("logistic", "svm"),
    defaults=defaults,
    check=check,
    prove=prove,
    labels={"kl": "KL divergence"},
)
