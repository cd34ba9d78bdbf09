"""The linear support vector classifier."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import svm

from riskbound.design.parts import is_partitioned
from riskbound.models.absent_classes import keeps_absent_classes
from riskbound.models.convergence import warn_unless_converged
from riskbound.models.drop_in import DropInMixin
from riskbound.models.inputs import Targets, counted_rows, read_targets, training_data
from riskbound.models.linear_scores import LinearScoresMixin
from riskbound.models.machines import (
    in_class_order,
    one_or_each,
    require_separated,
    side_by_side,
    threads_for,
    worst_of,
)
from riskbound.models.parameters import QuickCheckMixin
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import Interval, StrOptions
from riskbound.runtime.threads import threads
from riskbound.solvers.linear_svm.primal_dual import PrimalDualPoint, StoppingRule
from riskbound.solvers.linear_svm.solver import LinearSVMSolver
from riskbound.solvers.solution import Solution, Status, route_name

_REMEDY = "Lower C, raise tol, or scale the columns (with StandardScaler, say)."
_VALUE_COST, _CLASS_COST = 200, 4e6  # In multiply-adds, for each class of an easy fit.
_OF_THE_HINGE = ("support_", "support_vectors_", "n_support_", "dual_coef_")


class LinearSVC(DropInMixin, QuickCheckMixin, LinearScoresMixin, svm.LinearSVC):
    """Minimises ½‖w‖² + C Σ weight · loss, or with `penalty="l1"` ‖w‖₁ + C Σ weight · loss.

    A replacement for scikit-learn's class of the same name. The intercept is never penalised.
    Many classes are one-vs-rest.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    tol : float, default=1e-4
        The fit ends when `optimality_` is below this. Small problems go on to full precision.
    C : float, default=1.0
        The price of a margin violation. `inf` is the hard margin.
    multi_class : "ovr"
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    verbose : bool, default=False
        Draw a progress bar.
    max_iter : int, default=1000
        The most Newton steps and passes of coordinate descent, together, for one class.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    dual, intercept_scaling, random_state
        Accepted, and have no effect.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    support_, support_vectors_, n_support_
        For the hinge: the rows that have a multiplier, in class order, as in `SVC`.
    dual_coef_ : array of shape (len(coef_), len(support_))
        For the hinge: sign times multiplier, so that `coef_` is `dual_coef_ @ support_vectors_`.
    margin_ : float, or an array with one for each class
        1 / ‖w‖.
    duality_gap_ : float, or an array with one for each class
        The primal objective less the dual.
    converged_ : bool
        Whether the optimum was reached. If not, `fit` has warned.
    optimality_ : float
        The duality gap over the objective, which is within this share of its minimum.
    solver_ : str
        The stages that ran, such as "dual-cd".
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "dual": ["boolean", StrOptions({"auto"})],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "C": [Interval(Real, 0, None, closed="right")],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @keeps_absent_classes
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._validate_params()
        self._require_an_objective()
        with progress_bar("Fitting", shown=bool(self.verbose)):
            if is_partitioned(X):
                with threads(self.n_jobs):
                    classes, solutions = self._solve_partitioned(X, y, sample_weight)
            else:
                X, labels = training_data(self, X, y, check_finite=False)  # The solver checks.
                targets = read_targets(labels, sample_weight, self.class_weight)
                classes, rows = targets.classes, counted_rows(X, targets)
                with threads_for(len(classes) * (_VALUE_COST * X.size + _CLASS_COST), self.n_jobs):
                    solutions, betas = zip(*self._solve(rows, targets), strict=True)

        points: list[PrimalDualPoint] = [solution.state for solution in solutions]
        self.classes_ = classes
        self.coef_ = np.array([point.slopes for point in points])
        self.intercept_ = np.array([point.intercept for point in points])
        self.margin_ = one_or_each([point.margin for point in points])
        self.duality_gap_ = one_or_each([point.duality_gap for point in points])
        self.n_iter_ = max(solution.iterations for solution in solutions)
        for name in _OF_THE_HINGE:
            self.__dict__.pop(name, None)
        if self.loss == "hinge":
            self._keep_support(X, targets, np.array(betas))
        worst = worst_of(solutions)
        self.converged_, self.optimality_ = worst.converged, worst.optimality
        self.solver_ = route_name(solutions)
        warn_unless_converged("LinearSVC", worst, self.tol, _REMEDY)
        return self

    def _require_an_objective(self) -> None:
        if self.multi_class == "crammer_singer":
            raise InputError(
                "multi_class='crammer_singer' is an objective that riskbound lacks. Use 'ovr', or "
                "LogisticRegression, which also fits all classes together."
            )
        if self.penalty == "l1" and self.loss == "hinge":
            raise InputError(
                f"Unsupported set of arguments: penalty='l1' and loss='hinge' (dual={self.dual}). "
                "penalty='l1' needs loss='squared_hinge'. For the hinge, use 'l2'."
            )
        if self.penalty == "l1" and math.isinf(self.C):
            raise InputError("C=inf, the hard margin, needs penalty='l2'. For 'l1', lower C.")

    def _solve(self, X: Matrix, targets: Targets) -> list[tuple[Solution, Floats | None]]:
        """Each machine, and for the hinge its signs times its multipliers."""
        names, weights, l1 = targets.classes.tolist(), targets.weights, self.penalty == "l1"
        labels = [1] if len(names) == 2 else range(len(names))
        solver = LinearSVMSolver(
            X, intercept=bool(self.fit_intercept), l1=l1, n_machines=len(labels)
        )

        def fit_one(label: int) -> tuple[Solution, Floats | None]:
            signs = np.where(targets.labels == label, 1.0, -1.0)
            hinge = Hinge(signs, weights, float(self.C), self.loss == "squared_hinge")
            solution = solver.solve(hinge, StoppingRule(self.tol), self.max_iter)
            point: PrimalDualPoint = solution.state
            if math.isinf(self.C) and solution.status is not Status.ITERATION_LIMIT:
                sides = f"Class {names[label]!r} and the rest"
                if len(names) == 2:
                    sides = f"Classes {names[0]!r} and {names[1]!r}"
                plane = "by a hyperplane" + ("" if self.fit_intercept else " through the origin")
                require_separated(solution, point.margins.min(), sides, plane)
            beta = None if hinge.squared else signs * weights * point.alpha
            # With many classes and rows, the values for each row would add up to gigabytes.
            slim = point._replace(alpha=np.empty(0), margins=np.empty(0))
            return replace(solution, state=slim), beta

        return side_by_side(fit_one, labels)

    def _solve_partitioned(self, X: Any, y: Any, weights: Any) -> tuple[Any, tuple[Solution, ...]]:
        from riskbound.models.partitioned import labelled_design
        from riskbound.solvers.linear_svm.partitioned import partitioned_margin

        if self.loss == "hinge" or math.isinf(self.C):
            raise InputError(
                "The hinge and the hard margin keep a multiplier for each row, so they need the "
                "rows in memory. For a Dask collection, use loss='squared_hinge' and a finite C."
            )
        design, classes = labelled_design(self, X, y, weights)
        labels = [1] if len(classes) == 2 else range(len(classes))
        settings, l1 = (float(self.C), StoppingRule(self.tol), self.max_iter), self.penalty == "l1"
        solutions = side_by_side(lambda k: partitioned_margin(design, k, *settings, l1=l1), labels)
        return classes, tuple(solutions)

    def _keep_support(self, X: Matrix, targets: Targets, betas: Floats) -> None:
        support, self.dual_coef_ = in_class_order(betas, targets.labels)
        self.support_ = np.arange(X.shape[0], dtype=np.int32)[targets.rows][support]
        self.support_vectors_ = X[self.support_].astype(np.float64, copy=False)
        counts = np.bincount(targets.labels[support], None, len(targets.classes))
        self.n_support_ = counts.astype(np.int32)
