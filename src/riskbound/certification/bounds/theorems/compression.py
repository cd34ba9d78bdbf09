"""The compression bound of Campi and Garatti, for a support vector machine.

The minimiser w* of ½‖w‖² + Σ cost · hinge loss is unique if the intercept is part of w, which is
to use the kernel + 1. It depends only on the rows of margin 1 or less, and a new row of margin 1 or
less would join them. So their number bounds the chance of such a row. Rows that were set aside are
a fixed part of the objective, and are not counted.

The solver finds a w within r = √(2 · duality gap) of w*, so a margin is known to within r‖φ(x)‖.
Counting every row that might be kept is safe. Where w errs, w* has a margin below 1 if r‖φ(x)‖ < 1.
For the RBF kernel ‖φ(x)‖ = √2. Other kernels have no limit, so the longest row is kept as well (one
copy, with ties broken in any fixed order). A longer new row would then change what is kept, and
the theorem counts it as an error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from riskbound.certification.bounds.theorems import families
from riskbound.certification.bounds.theorems.defaults import rbf_machines
from riskbound.certification.bounds.theorems.lifted import lifted_gram
from riskbound.certification.bounds.theorems.pipelines import kind_of, require_fixed
from riskbound.certification.bounds.theorems.proof import SET_ASIDE, Proof, Sample, Theorem, refusal
from riskbound.certification.search.defaults import Request
from riskbound.kernels.gram import Gram
from riskbound.models.binary_problems import step_limit
from riskbound.models.inputs import Targets, read_targets, training_data
from riskbound.models.one_vs_one import PairFits
from riskbound.models.svc import SVC
from riskbound.runtime.arrays import Bools, Floats, Matrix
from riskbound.runtime.threads import threads
from riskbound.solvers.smo.solver import BoxQP, smo
from riskbound.solvers.solution import Solution, Status
from riskbound.theory.compression import compression_bound

_TOLERANCES = (1e-4, 1e-6, 1e-8, 1e-10)  # Each is tried only if the last left too much in doubt.
_DOUBTFUL_SHARE = 0.005  # Of the rows kept: so few barely move the bound.
_LARGEST_DRIFT = 0.9  # Of a margin. The proof allows anything below 1; the rest is for rounding.


@dataclass(frozen=True)
class NearOptimum:
    """A solution, and what it shows of the exact one."""

    solution: Solution
    squared_norm: float
    duality_gap: float
    drift: float  # The most that a row's margin can differ from the exact one.
    kept: Bools  # Holds every row whose exact margin is 1 or less.


def defaults(family: str, request: Request, X: Matrix, rows: int) -> list[Any]:
    if request.probability:
        reason = "covers the machine's own threshold, which probabilities would move"
        raise refusal("compression", reason, "Do without them", ("pac-bayes",))
    if family == "linear-svm":
        return [SVC(C=C, kernel="linear") for C in (0.1, 1.0, 10.0)]
    # A large C and a smooth kernel keep the fewest rows.
    settings = (10.0, 0.25), (100.0, 0.0625), (100.0, 0.25), (10.0, 1.0), (1000.0, 0.0625)
    return rbf_machines(settings, request, X)


def check(steps: Sequence[Any], model: Any, has_aside: bool) -> None:
    if kind_of(model) == "riskbound.LinearSVC":
        raise refusal(
            "compression", "fits a machine of its own", "Use SVC(kernel='linear')", ("vc", "occam")
        )
    if not families.is_machine(model):
        raise refusal(
            "compression",
            f"needs the hinge loss, under which most rows do not matter, and "
            f"{families.described(model)} depends on every row",
            "Use SVC",
            ("vc", "occam") if families.is_linear(model) else ("vc",),
        )
    if not families.has_feature_space(model):
        reason = f"cannot verify that {families.described(model)} has a unique optimum"
        raise refusal("compression", reason, "Use the RBF, linear or polynomial kernel")
    if families.is_calibrated(model):
        reason = "covers the machine's own threshold, which probability=True moves"
        raise refusal("compression", reason, "Drop it", ("pac-bayes",))
    if math.isinf(model.C):
        raise refusal("compression", "needs an optimum to exist for any rows", "Give a finite C")
    families.require_fixed_kernel("compression", model, has_aside)
    if model.class_weight == "balanced" and not has_aside:
        raise refusal(
            "compression",
            "needs class weights that are fixed in advance, and class_weight='balanced' is learned "
            "from the rows",
            f"{SET_ASIDE}, or give class_weight as a dict",
        )
    require_fixed("compression", steps, has_aside)


def prove(model: Any, sample: Sample, log_delta: float) -> Proof:
    if sample.sample_weight is not None and np.any(sample.sample_weight != 1):
        raise refusal(
            "compression",
            "cannot verify that each row's sample_weight owes nothing to the other rows",
            "Give class_weight as a dict instead",
            ("pac-bayes",),
        )
    X = training_data(model, sample.X, sample.y)[0].astype(np.float64, copy=False)
    kernel = families.fix_kernel(model, X[sample.aside])
    if model.class_weight == "balanced":
        model.set_params(class_weight=_balanced(np.unique(sample.y), sample.y[sample.aside]))
    targets = read_targets(sample.y, None, model.class_weight)
    with threads(model.n_jobs):
        machine = solve(
            model,
            lifted_gram(kernel, X),
            sample.signs(targets.classes) * model.C * targets.weights,
            families.lifted_norms(kernel, X),
        )
    if not machine.drift < _LARGEST_DRIFT:
        raise refusal(
            "compression",
            f"needs the machine's optimum, and the solver stopped with a duality gap of "
            f"{machine.duality_gap:.3g}, too far away to tell which rows are kept",
            "Raise max_iter, lower C, or scale the columns",
        )
    rows = sample.n_distinct
    kept = min(rows, int(machine.kept[sample.counted].sum()) + (kernel.name != "rbf"))
    _deploy(model, X, targets, machine, kernel.gamma)
    return Proof(
        model,
        compression_bound(kept, rows, log_delta=log_delta),
        {"kept_rows": kept, "duality_gap": machine.duality_gap},
        "the machine fitted on all rows, with its intercept penalised",
        ("C, the class weights and the kernel were chosen without looking at the counted rows.",),
    )


def solve(model: Any, gram: Gram, limits: Floats, norms: Floats) -> NearOptimum:
    """Each β lies between 0 and its row's limit, which is its sign times its cost."""
    problem = BoxQP(
        gram, np.sign(limits), np.minimum(limits, 0), np.maximum(limits, 0), fixed_sum=False
    )
    allowed = step_limit(model.max_iter, len(limits))
    beta, steps = None, 0
    for tol in sorted({min(tol, model.tol) for tol in _TOLERANCES}, reverse=True):
        found = smo(problem, beta, tol=tol, max_steps=allowed - steps, cache_megabytes=0)
        beta, steps = found.coef, steps + found.iterations
        machine = _examine(gram.precise(), limits, norms, replace(found, iterations=steps))
        doubtful = np.count_nonzero(machine.kept & (beta == 0))
        settled = doubtful <= _DOUBTFUL_SHARE * machine.kept.sum()
        if (settled and machine.drift < _LARGEST_DRIFT) or found.status is not Status.CONVERGED:
            break
    return machine


def _examine(gram: Gram, limits: Floats, norms: Floats, solution: Solution) -> NearOptimum:
    """Everything is computed afresh from β, so the bound does not rest on the solver."""
    beta = np.clip(solution.coef, np.minimum(limits, 0), np.maximum(limits, 0))
    support = np.flatnonzero(beta)
    scores = gram.product(support, beta[support])
    margins, rounding = np.sign(limits) * scores, gram.rounding(beta)

    def gaps(margins: Floats) -> Floats:
        return np.abs(beta) * (margins - 1) + np.abs(limits) * np.maximum(1 - margins, 0)

    gap = float(np.maximum(gaps(margins - rounding), gaps(margins + rounding)).sum())
    drifts = math.sqrt(2 * max(gap, 0.0)) * norms + rounding
    solution = replace(solution, coef=beta)
    return NearOptimum(
        solution, float(beta @ scores), gap, float(drifts.max()), margins <= 1 + drifts
    )


def _balanced(classes: np.ndarray, labels: np.ndarray) -> dict[Any, float]:
    """A class that is missing from the few labels counts as one row."""
    counts = np.array([max(1, np.count_nonzero(labels == label)) for label in classes])
    return dict(zip(classes.tolist(), (counts.sum() / (2 * counts)).tolist(), strict=True))


def _deploy(model: Any, X: Matrix, targets: Targets, machine: NearOptimum, gamma: float) -> None:
    """Σ β (k + 1) is an ordinary SVC whose intercept is Σ β."""
    found = machine.solution
    beta = -found.coef  # A pair's positive side is the first class.
    state = SimpleNamespace(intercept=beta.sum())
    status = Status.CONVERGED if found.optimality <= model.tol else Status.STALLED
    margin = machine.squared_norm**-0.5 if machine.squared_norm > 0 else math.inf
    solution = replace(found, coef=beta, status=status, state=state)
    fits = PairFits(len(beta), 2)
    fits.record(0, np.arange(len(beta)), np.arange(0), solution, margin, machine.duality_gap)
    fits.solutions.append(solution)
    model._gamma = gamma
    model._keep(X, targets, fits, centre=None)


THEOREM = Theorem(
    summary="The compression bound (Campi and Garatti), which counts the rows on or inside the "
    "margin.",
    families=("svm", "linear-svm"),
    needs="needs the hinge loss of a support vector machine",
    auto=("svm",),
    defaults=defaults,
    check=check,
    prove=prove,
    labels={"kept_rows": "rows in the compression set"},
)
