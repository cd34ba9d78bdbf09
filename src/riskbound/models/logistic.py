"""Logistic regression, binary and multinomial."""

import warnings
from copy import copy
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from riskbound.design.coordinates import Coordinates
from riskbound.design.design import Design
from riskbound.design.parts import is_partitioned
from riskbound.models.absent_classes import keeps_absent_classes
from riskbound.models.convergence import record_solution, warn_unless_converged
from riskbound.models.drop_in import DropInMixin
from riskbound.models.inputs import Targets, counted_rows, read_targets, training_data
from riskbound.models.linear_scores import LinearScoresMixin, LogOddsMixin, keep_coefficients
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.partitioned import labelled_design
from riskbound.models.precision import match_precision
from riskbound.models.strength import DEPRECATED, effective_C, refuse_both
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import log_loss
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.objectives.priors import ElasticNetPrior, Penalty, penalty_of
from riskbound.runtime.arrays import Floats, Matrix, dense
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import progress_bar, stage
from riskbound.runtime.sklearn_compat import Interval, StrOptions
from riskbound.runtime.threads import threads
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.solution import Solution, Status

if TYPE_CHECKING:
    from riskbound.inference.summary import Summary

# scikit-learn's solvers, and how the warning of each starts when it reaches `max_iter`.
_PEER_SOLVERS = {
    "lbfgs": "lbfgs failed to converge.",
    "liblinear": "Liblinear failed to converge, increase the number of iterations.",
    "newton-cd": "Newton solver did not converge after {max_iter} iterations.",
    "newton-cd-gram": "Newton solver did not converge after {max_iter} iterations.",
    "newton-cg": "newton-cg failed to converge. Increase the number of iterations.",
    "newton-cholesky": "Newton solver did not converge after {max_iter} iterations.",
    "sag": "The max_iter was reached which means the coef_ did not converge.",
    "saga": "The max_iter was reached which means the coef_ did not converge.",
}
_REMEDY = "Lower C, remove extreme values, or drop columns that nearly repeat others."


class LogisticRegression(
    DropInMixin, QuickCheckMixin, LogOddsMixin, LinearScoresMixin, linear_model.LogisticRegression
):
    """Minimises Σ weight · log loss + (l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖² / 2) / C.

    A replacement for scikit-learn's class of the same name. The intercept is never penalised.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The older way to choose the penalty. By default `l1_ratio` and `C` decide.
    C : float, default=1.0
        The inverse strength of the penalty. `inf` is no penalty.
    alpha : float, optional
        1 / `C`, as in scikit-learn 1.10. 0 is no penalty. Set only one of the two.
    l1_ratio : float in [0, 1], default=0.0
        0 is ridge, 1 the lasso, and anything between an elastic net.
    tol : float, default=1e-4
        The fit ends when `optimality_` is below this.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    solver : str, default="auto"
        "irls" is Newton's method with the exact Hessian. "auto", and the name of any of
        scikit-learn's solvers, take the fastest way to the same optimum.
    max_iter : int, default=100
        The most Newton steps. Ten steps of L-BFGS count as one.
    verbose : bool, default=False
        Draw a progress bar.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    prior : GaussianPrior, LaplacePrior, ElasticNetPrior or StudentTPrior, optional
        A prior on the slopes, in place of `C` and `l1_ratio`.
    firth : bool or "flic", default=False
        Firth's bias reduction, in place of `C`. "flic" then refits the intercept, so that the mean
        prediction is the observed rate.
    dual, intercept_scaling, random_state
        Accepted, and have no effect on the optimum.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    converged_ : bool
        Whether the optimum was reached. If not, as when separated classes leave an unpenalised fit
        with none, `fit` has warned.
    optimality_ : float
        The Newton decrement over the root of the objective. The objective is within about
        `optimality_`² / 2 of its minimum, relatively. A duality gap confirms `converged_`.
    solver_ : str
        The algorithms that ran, in order, such as "l-bfgs-float32, l-bfgs".
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "penalty": [StrOptions({"l1", "l2", "elasticnet", "deprecated"}), None],
        "C": [Interval(Real, 0, None, closed="right"), DEPRECATED],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "dual": ["boolean", DEPRECATED],
        "tol": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither"), DEPRECATED],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
        "solver": [StrOptions({"auto", "irls", *_PEER_SOLVERS})],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "n_jobs": [Integral, None],
        "firth": ["boolean", StrOptions({"flic"})],
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        prior: object = None,
        firth: bool | str = False,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.prior = prior
        self.firth = firth

    @keeps_absent_classes
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._validate_params()
        start = self._coefficients() if self.warm_start and hasattr(self, "coef_") else None
        with threads(self.n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
            if is_partitioned(X):
                solution = self._solve_partitioned(X, y, sample_weight, start)
            else:
                X, targets = self._training_rows(X, y, sample_weight)
                design = Design(X, intercept=bool(self.fit_intercept), robust=True)
                solution = self._solve(X, design, targets, start)
        if solution.status is not Status.UNBOUNDED:  # Separation has a warning of its own.
            name, opening = "LogisticRegression", _PEER_SOLVERS.get(self.solver, "")
            name += f", with riskbound's solver in place of {self.solver}," if opening else ""
            opening = opening.format(max_iter=self.max_iter)
            remedy = _REMEDY if self.alpha is None else _REMEDY.replace("Lower C", "Raise alpha")
            warn_unless_converged(name, solution, self.tol, remedy, opening)
        return self

    def path(
        self, X: Matrix, y: ArrayLike, Cs: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> list[Self]:
        """A fitted copy of this model for each of `Cs`. Each fit starts from its neighbour's."""
        strengths = np.asarray(Cs, dtype=np.float64)
        if strengths.ndim != 1 or not strengths.size or not np.all(strengths > 0):
            raise InputError("Cs must be a list of positive numbers, such as np.logspace(-2, 2).")
        if self.prior is not None or self.firth or self.penalty is None:
            raise InputError("A path varies C, which prior, firth and penalty=None leave unused.")
        blank = clone(self)
        blank._validate_params()
        X, targets = blank._training_rows(X, y, sample_weight)
        models, start = [copy(blank).set_params(C=C, alpha=None) for C in strengths.tolist()], None
        with threads(self.n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
            design = Design(X, intercept=bool(self.fit_intercept), robust=True)
            for step, model in enumerate(sorted(models, key=lambda model: model.C)):
                with stage(step, len(models)):
                    solution = model._solve(X, design, targets, start)
                if solution.status is not Status.UNBOUNDED:
                    warn_unless_converged(f"The fit for C={model.C:g}", solution, self.tol, _REMEDY)
                start = model._coefficients()
        return models

    def summary(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        level: float = 0.95,
        method: str | None = None,
    ) -> "Summary":
        """Standard errors, odds ratios and intervals, given the rows that `fit` was given.

        `method` is "profile" or "wald"; by default "profile" unless the data is large. A penalised
        fit gets posterior intervals and no p-values. Every class is compared with the first.
        """
        from riskbound.models.logistic_summary import Fitted, results_of

        check_is_fitted(self)
        if self.class_weight is not None:
            raise InputError("class_weight distorts the odds and their errors. Refit without it.")
        X, labels = training_data(self, X, y, check_finite=False, reset=False)
        fitted = Fitted(
            coef=self._coefficients(),
            classes=self.classes_,
            columns=self._column_names(),
            penalty=self._penalty(X.shape[1]),
            setting=repr(self.prior) if self.prior else f"C = {effective_C(self):g}",
            method=self._firth_method() or "ml",
            tol=self.tol,
        )
        outcome = getattr(y, "name", None)
        with threads(self.n_jobs):
            results = results_of(fitted, X, labels, sample_weight, outcome, self.n_jobs)
            return results.summary(level, method)

    def _validate_params(self) -> None:
        super()._validate_params()
        refuse_both(self, "alpha", "C", 1)

    def _training_rows(self, X: Matrix, y: ArrayLike, weights: Any) -> tuple[Matrix, Targets]:
        X, labels = training_data(self, X, y, check_finite=False)  # Design checks, in passing.
        targets = read_targets(labels, weights, self.class_weight)
        return counted_rows(X, targets), targets

    def _solve(self, X: Matrix, design: Design, targets: Targets, start: Floats | None) -> Solution:
        loss = log_loss(targets.labels, len(targets.classes), targets.weights)
        objective = LinearObjective(design, loss, self._penalty(design.n_features))
        exact = self.solver == "irls"
        solve = partial(minimise, tol=self.tol, max_iter=self.max_iter, exact=exact)
        if start is None and not self.max_iter:  # No step at all, not even to the base rates.
            start = np.zeros(objective.shape)
        theta = None if start is None or start.shape != objective.shape else objective.start(start)
        if objective.penalty and self.prior is None:
            solution = solve(objective, theta)
            coef = objective.to_coef(solution.coef)
        else:  # The optimum may not exist.
            from riskbound.inference.existence import CheckedFit

            classes = targets.classes.tolist()
            checked = CheckedFit(X, objective, targets.labels, classes, self._column_names())
            firth = self._firth_method()
            coef, solution = (
                checked.firth(firth, self.max_iter) if firth else checked.plain(solve, theta)
            )

        self._keep(targets.classes, design, coef, solution)
        # scikit-learn's liblinear always gives float64, and a prior may be narrower than float32.
        if self.solver != "liblinear" and not (objective.penalty and objective.penalty.mode.any()):
            match_precision(self, X, self.tol)
        return solution

    def _solve_partitioned(self, X: Any, y: Any, weights: Any, start: Floats | None) -> Solution:
        from riskbound.inference.partitioned import checked_fit
        from riskbound.solvers.newton.partitioned import minimise_partitioned

        if self.firth:
            raise InputError(
                "Firth's method needs the rows in memory. For a Dask collection, use a finite C or "
                "a prior."
            )
        design, classes = labelled_design(self, X, y, weights)
        count, penalty = len(classes), self._penalty(design.n_features)
        objective = PartitionedObjective(
            design, lambda rows: log_loss(rows.y, count, rows.weights), penalty, tol=self.tol
        )
        theta = None if start is None or start.shape != objective.shape else objective.start(start)
        if penalty and self.prior is None:
            solution = minimise_partitioned(objective, theta, tol=self.tol, max_iter=self.max_iter)
        else:  # The optimum may not exist.
            names = self._column_names()
            solution = checked_fit(objective, theta, self.max_iter, classes.tolist(), names)
        return self._keep(classes, design, objective.to_coef(solution.coef), solution)

    def _keep(
        self, classes: Any, design: Coordinates, coef: Floats, solution: Solution
    ) -> Solution:
        self.classes_ = classes
        keep_coefficients(self, design, coef)
        self.n_iter_ = np.array([solution.iterations], dtype=np.int32)
        record_solution(self, solution)
        return solution

    def _firth_method(self) -> str | None:
        return "flic" if self.firth == "flic" else "firth" if self.firth else None

    def _penalty(self, n_features: int) -> Penalty | None:
        ratio, C = self.l1_ratio or 0.0, effective_C(self)
        name = "C" if self.alpha is None else "alpha"
        is_given = C != 1 or self.alpha is not None
        if self.firth:
            chosen = self.prior is not None or ratio or self.penalty not in {"deprecated", None}
            if chosen or (is_given and np.isfinite(C)):
                raise InputError(
                    f"firth takes the place of {name}, l1_ratio and prior. Give only one."
                )
            return None
        if self.prior is not None:
            if is_given or ratio or self.penalty != "deprecated":
                raise InputError(
                    f"prior takes the place of {name}, l1_ratio and penalty. Give only one."
                )
            return penalty_of(self.prior, n_features)
        if self.penalty is None and is_given and np.isfinite(C):
            ignored = f"the {name} of {getattr(self, name)}"
            warnings.warn(f"Setting penalty=None will ignore {ignored}.", stacklevel=3)
        if self.penalty is None or np.isinf(C):
            return None
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise InputError("penalty='elasticnet' needs an l1_ratio between 0 and 1.")
        implied = {"l1": 1.0, "l2": 0.0}.get(self.penalty, ratio)
        if ratio and ratio != implied:
            warnings.warn(
                f"l1_ratio parameter is only used when penalty is 'elasticnet'. Got "
                f"(penalty={self.penalty})."
                if ratio < 1
                else f"Inconsistent values: penalty=l2 with l1_ratio={ratio}. The penalty is used.",
                stacklevel=3,
            )
        return penalty_of(ElasticNetPrior(implied / C, (1 - implied) / C), n_features)

    def _column_names(self) -> list[str]:
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return ["(Intercept)", *names] if self.fit_intercept else list(names)

    def _coefficients(self) -> Floats:
        coef = dense(self.coef_).astype(np.float64)
        return np.c_[self.intercept_, coef] if self.fit_intercept else coef
