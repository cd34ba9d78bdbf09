"""A linear classifier trained by the delta rule, also known as least mean squares."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from riskbound.design.running import RunningDesign, Seen
from riskbound.inference.saturation import is_separated
from riskbound.inference.separation import SeparationWarning
from riskbound.models.absent_classes import keeps_absent_classes
from riskbound.models.convergence import warn_unless_converged
from riskbound.models.inputs import Targets, counted_rows, read_targets, training_data
from riskbound.models.linear_scores import LinearScoresMixin, LogOddsMixin, keep_coefficients
from riskbound.models.streams import stream_classes, stream_targets
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import Interval, StrOptions
from riskbound.runtime.threads import threads
from riskbound.solvers.sgd.delta_error import DeltaError
from riskbound.solvers.sgd.delta_loop import CROSS_ENTROPY, IDENTITY, LOGISTIC, TANH
from riskbound.solvers.sgd.gradient_descent import Schedule, descend
from riskbound.solvers.solution import Solution

_SQUARED = {"auto": IDENTITY, "identity": IDENTITY, "logistic": LOGISTIC, "tanh": TANH}
_LONG_DESCENT = 1000  # Epochs. Beside so many, the exact test for separation costs little.
_SEPARATED = (
    "DeltaRuleClassifier has no optimum here: some rows are separated from the other classes, so "
    "the error falls for ever as the weights grow. coef_ can predict, but its size means nothing. "
    "For finite weights, use the identity activation or LogisticRegression."
)


def _offers_probabilities(self: "DeltaRuleClassifier") -> bool:
    if self.loss != "cross_entropy":
        raise AttributeError("Probabilities need DeltaRuleClassifier(loss='cross_entropy').")
    return True


class DeltaRuleClassifier(LinearScoresMixin, BaseEstimator):
    """Gradient descent on the error of g(w·x + b), from w = 0: w ← w − η δ x.

    The descent runs on standardised columns, so their units do not matter. Two classes share one
    output; more have one each. Targets are 0 and 1 for the logistic activation, and else ±1.

    Parameters
    ----------
    loss : {"squared_error", "cross_entropy"}, default="squared_error"
    activation : {"auto", "identity", "logistic", "tanh"}, default="auto"
        g. "auto" is the identity for the squared error. The cross-entropy takes only the logistic
        function, which for many classes is softmax.
    batch_size : int, optional
        Rows in one update. By default all of them; 1 is sequential learning.
    learning_rate : {"adaptive", "constant", "invscaling"}, default="adaptive"
        "adaptive" undoes an epoch that raises the error and halves η, which then creeps back.
        With one batch it also adds momentum. The other two are the plain rule.
        "invscaling" is `eta0` / t^`power_t` at update t, as is "adaptive" in `partial_fit`.
    eta0 : float or "auto", default="auto"
        The first η, which multiplies a batch's mean gradient. "auto" is the inverse of the error's
        greatest curvature.
    power_t : float, default=0.5
    tol : float, default=1e-5
        The fit ends when `optimality_` is below this. With small batches, 1e-2 is often enough.
    max_iter : int, default=10000
        The most epochs, or passes over the rows.
    shuffle : bool, default=True
        Take the batches in a new random order in each epoch.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    random_state : int, RandomState or None, default=0
    verbose : bool, default=False
        Draw a progress bar.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    error_history_ : list of floats
        The mean error at the start and after each epoch.
    eta0_ : float
        The number that `eta0` stood for.
    converged_ : bool
        Whether the optimum was reached. If not, `fit` has warned. False after `partial_fit`.
    optimality_ : float
        The root mean square of the part of δ that the columns could still explain: with the
        identity, the distance of the scores from the least-squares ones. For other activations it
        is relative to all of δ. Past 1,000 columns their correlations are ignored.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "loss": [StrOptions({"squared_error", "cross_entropy"})],
        "activation": [StrOptions(set(_SQUARED))],
        "batch_size": [Interval(Integral, 1, None, closed="left"), None],
        "learning_rate": [StrOptions({"adaptive", "constant", "invscaling"})],
        "eta0": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "power_t": [Interval(Real, 0, 1, closed="both")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "shuffle": ["boolean"],
        "fit_intercept": ["boolean"],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        activation: str = "auto",
        batch_size: int | None = None,
        learning_rate: str = "adaptive",
        eta0: float | str = "auto",
        power_t: float = 0.5,
        tol: float = 1e-5,
        max_iter: int = 10_000,
        shuffle: bool = True,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = 0,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.activation = activation
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.tol = tol
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    @keeps_absent_classes
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit from scratch. With one batch, an integer weight counts as that many copies."""
        self._validate_params()
        X, labels = training_data(self, X, y)
        targets = read_targets(labels, sample_weight, self.class_weight)
        self._begin(targets.classes, np.unique(labels) if self.class_weight else targets.classes)
        X = counted_rows(X, targets)
        with threads(self.n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
            solution = self._learn(X, targets, streaming=False)
            separated = self._rule() != IDENTITY and self._separates(X, targets)
        if separated:
            self.converged_ = False
            warnings.warn(_SEPARATED, SeparationWarning, stacklevel=2)
        elif not solution.state.diverged:
            warn_unless_converged("DeltaRuleClassifier", solution, self.tol, self._remedy())
        return self

    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch on the next rows of a stream. The first call must list all the `classes`."""
        self._validate_params()
        first = not hasattr(self, "_theta")
        X, labels = training_data(self, X, y, reset=first)
        listed = stream_classes(classes, None if first else self._listed)
        targets = stream_targets(labels, listed, sample_weight, self.class_weight)
        if first:
            self._begin(targets.classes, listed)
        if len(targets.labels):
            self.classes_ = targets.classes  # Without those that had no weight in `fit`.
            with threads(self.n_jobs):
                self._learn(counted_rows(X, targets), targets, streaming=True)
        return self

    predict_proba = available_if(_offers_probabilities)(LogOddsMixin.predict_proba)
    predict_log_proba = available_if(_offers_probabilities)(LogOddsMixin.predict_log_proba)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _begin(self, classes: np.ndarray, listed: np.ndarray) -> None:
        n_scores = len(classes) if len(classes) > 2 else 1
        self.classes_, self._listed = classes, listed
        self.n_iter_, self.error_history_ = 0, list[float]()
        self._theta: Floats = np.zeros((n_scores, self.n_features_in_ + bool(self.fit_intercept)))
        self._seen: tuple[Any, ...] = ()
        self._rows, self._updates, self._bend = 0, 0, 0.0

    def _learn(self, X: Matrix, targets: Targets, streaming: bool) -> Solution:
        """θ is carried on standardised columns, so a stream's first, rough scales leave no mark."""
        rule, n_rows = self._rule(), X.shape[0]
        before = Seen(*self._seen) if self._seen else None
        design = RunningDesign(X, targets.weights, before, intercept=bool(self.fit_intercept))
        self._seen, self._rows = tuple(design.seen), self._rows + n_rows
        weights = targets.weights * (self._rows / design.seen.weight)
        error = DeltaError(design, rule, targets.labels, len(self.classes_), weights)

        batch_size, rng = int(min(self.batch_size or n_rows, n_rows)), None
        if self.shuffle and batch_size < n_rows:
            seed = check_random_state(self.random_state).randint(2**31)
            rng = np.random.default_rng([seed, self.n_iter_])
        schedule = self._schedule(error, batch_size, streaming)
        tol, max_epochs = (None, 1) if streaming else (self.tol, self.max_iter)
        solution = descend(error, self._theta, schedule, batch_size, rng, tol, max_epochs)

        keep_coefficients(self, design, design.to_coef(solution.coef))
        trace = solution.state
        self.error_history_ += trace.errors[bool(self.error_history_) :]
        self.n_iter_ += solution.iterations
        self.converged_, self.optimality_ = solution.converged, solution.optimality
        self.eta0_, self._theta, self._updates = schedule.rate, solution.coef, trace.updates
        if trace.diverged:
            warnings.warn(
                f"DeltaRuleClassifier diverged in epoch {self.n_iter_ + 1}, and keeps its best "
                f"earlier weights. Lower eta0 to {1 / self._bend:.3g}, or use eta0='auto'.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return solution

    def _rule(self) -> int:
        if self.loss == "squared_error":
            return _SQUARED[self.activation]
        if self.activation not in {"auto", "logistic"}:
            raise InputError(
                f"The cross-entropy needs probabilities, which activation={self.activation!r} does "
                "not give. Use activation='logistic', or loss='squared_error'."
            )
        return CROSS_ENTROPY

    def _schedule(self, error: DeltaError, batch_size: int, streaming: bool) -> Schedule:
        adaptive = self.learning_rate == "adaptive" and not streaming
        power = 0.0 if adaptive or self.learning_rate == "constant" else self.power_t
        curvature = error.lipschitz_constant(batch_size, bool(self.shuffle)) or 1.0
        # A rate set by each part of a stream alone would count its long rows for less. So the mean
        # curvature sets the rate, and the part's own only caps it.
        self._bend += (curvature - self._bend) * (error.design.n_rows / self._rows)
        schedule = Schedule(1 / self._bend, power, adaptive, 1 / curvature, self._updates)
        if self.eta0 == "auto":
            return schedule
        return replace(schedule, rate=float(self.eta0), ceiling=np.inf)

    def _separates(self, X: Matrix, targets: Targets) -> bool:
        return is_separated(
            X,
            targets.labels,
            np.c_[self.intercept_, self.coef_] if self.fit_intercept else self.coef_,
            intercept=bool(self.fit_intercept),
            one_against_rest=self.loss == "squared_error",
            exact=self.converged_ or self.n_iter_ >= _LONG_DESCENT,
        )

    def _remedy(self) -> str:
        if self.learning_rate != "adaptive":
            return "Set learning_rate='adaptive'."
        if self.batch_size:
            return "Raise tol, or use batch_size=None, since small batches jitter near the optimum."
        rival = "LeastSquaresClassifier" if self._rule() == IDENTITY else "LogisticRegression"
        cause = "" if self._rule() == IDENTITY else " or classes are nearly separated"
        return f"Use {rival}, since gradient descent crawls where columns are correlated{cause}."
