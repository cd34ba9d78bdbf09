"""The built-in families other than "auto" and "additive", which are in `bases.py`.

Each family is a lattice, scaled to the data. A search starts at the family's likeliest member and
climbs, so it reaches far from there only when the data leads it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskbound.basis.curves import FEWEST_ROWS
from riskbound.basis.scorecard import Scorecard
from riskbound.certification.data.rows import count_rows, take_rows
from riskbound.certification.search.plan import Plan
from riskbound.certification.wrappers.costs import Costs
from riskbound.design.pieces import draw_positions
from riskbound.models.delta_rule import DeltaRuleClassifier
from riskbound.models.lda import LinearDiscriminantAnalysis
from riskbound.models.least_squares_classifier import LeastSquaresClassifier
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.logistic import LogisticRegression
from riskbound.models.qda import QuadraticDiscriminantAnalysis
from riskbound.models.svc import SVC
from riskbound.runtime.arrays import Matrix
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError

Weighted = list[tuple[Any, float]]  # Models, simplest first, each with its prior weight.

# A step from the likeliest member keeps this much of the weight.
_SIMPLER, _RICHER = 0.55, 0.5

# All the RBF fits share an allowance that takes some tens of seconds on two cores.
_RBF_ALLOWANCE = 3e11
_PROBED_ROWS = 10_000


@dataclass(frozen=True)
class Request:
    """What the user asked of the built-in candidates."""

    preprocessing: Any
    family: str
    probability: bool
    seed: int
    costs: Costs | None
    scale: dict[str, Any] = field(default_factory=dict)  # A scorecard's settings.
    rows_in_memory: int = 0  # That the winner is fitted on. 0 for rows in partitions.
    rows_per_centre: int = FEWEST_ROWS

    def plan(
        self, models: Sequence[Any], prior: Any, allowance: float | None = None, basis: Any = None
    ) -> Plan:
        between = [] if basis is None else [("basis", basis)]
        steps = [("encoder", self.preprocessing), *between, ("model", models[0])]
        return Plan(Pipeline(steps), [{"model": models}], prior, allowance)


def family_plan(request: Request, X: Any, y: np.ndarray) -> Plan:
    """`X` and `y` must be the training part alone."""
    if request.family == "svm":
        weighted = _rbf(request, X, y)
    elif request.family == "lda":
        weighted = _lda(request, X, y)
    else:
        weighted = _linear(request.family, request)
    models, weights = map(list, zip(*weighted, strict=True))
    return request.plan(models, weights, _RBF_ALLOWANCE)


def _linear(family: str, request: Request) -> Weighted:
    match family:
        case "logistic":
            return [(LogisticRegression(C=C), w) for C, w in ladder(10, -4, 4)]
        case "linear-svm":
            options = machine_options(request)
            machine = (
                SVC(kernel="linear", **options) if request.probability else LinearSVC(**options)
            )
            return [(clone(machine).set_params(C=C / 10), w) for C, w in ladder(10, -3, 3)]
        case "scorecard":
            return [(Scorecard(C / 10, **request.scale), w) for C, w in ladder(10, -2, 2)]
        case "qda":
            return _alike(
                QuadraticDiscriminantAnalysis(reg_param=r) for r in (0.5, 0.1, 0.01, 1e-4)
            )
        case "delta-rule":
            loss = "cross_entropy" if request.probability else "squared_error"
            return _alike([DeltaRuleClassifier(loss)])
    if request.probability:
        raise InputError("Least squares gives no probabilities. Use 'logistic' or 'lda'.")
    return _alike(LeastSquaresClassifier(alpha=alpha) for alpha in (1000.0, 100.0, 10.0, 0.1))


def _lda(request: Request, X: Any, y: np.ndarray) -> Weighted:
    probe = encoded_sample(request, X, y)[0]
    shrinkages: list[float | None] = [0.5, 0.1, 0.01]
    # Unshrunk, the scatter of wide sparse rows is singular: it takes minutes, and overfits.
    if not (sparse.issparse(probe) and probe.shape[1] > count_rows(X)):
        shrinkages.append(None)
    return _alike(LinearDiscriminantAnalysis(shrinkage=each) for each in shrinkages)


def encoded_sample(request: Request, X: Any, y: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """A sample of the rows, as the candidates will see them."""
    rows = draw_positions(count_rows(X), _PROBED_ROWS)
    with catching(DataWarning):
        return clone(request.preprocessing).fit_transform(take_rows(X, rows), y[rows]), y[rows]


def _rbf(request: Request, X: Any, y: np.ndarray) -> Weighted:
    variance, options = total_variance(encoded_sample(request, X, y)[0]), machine_options(request)
    return [
        (SVC(C=C, gamma=rounded(reach / variance), **options), w * v)
        for reach, v in ladder(3, -5, 4)
        for C, w in ladder(10, -1, 4)
    ]


def machine_options(request: Request) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if request.probability:
        options |= {"probability": True, "random_state": request.seed}
    elif costs := request.costs:  # A margin is drawn for one ratio of costs, and no other.
        ratio = costs.false_negative / costs.false_positive
        options["class_weight"] = {costs.positive: rounded(ratio)}
    return options


def ladder(ratio: float, lowest: int, highest: int) -> list[tuple[float, float]]:
    """Powers of `ratio`, with weights that sum to 1 and peak at the zeroth."""
    steps = np.arange(lowest, highest + 1)
    weights = np.where(steps < 0, _SIMPLER, _RICHER) ** np.abs(steps)
    values = (rounded(float(ratio) ** step) for step in steps)
    return list(zip(values, (weights / weights.sum()).tolist(), strict=True))


def _alike(models: Iterable[Any]) -> Weighted:
    return [(model, 1.0) for model in models]


def rounded(value: float) -> float:
    """Two digits are as good, and can be read and typed again."""
    return float(f"{value:.2g}")


def total_variance(X: Matrix) -> float:
    """Half the mean squared distance between two rows."""
    if not sparse.issparse(X):
        return float(np.asarray(X).var(axis=0).sum()) or 1.0
    means = np.asarray(X.mean(axis=0)).ravel()
    return max(float(X.data @ X.data / X.shape[0] - means @ means), 0.0) or 1.0
