"""The support vector classifier."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import column_or_1d

from riskbound.kernels.distances import Distances
from riskbound.kernels.gamma import resolve_gamma
from riskbound.kernels.gram import Gram, KernelGram
from riskbound.models import platt
from riskbound.models.absent_classes import keeps_absent_classes
from riskbound.models.convergence import warn_unless_converged
from riskbound.models.duels import (
    Duel,
    LinearDuel,
    Outcome,
    Solve,
    class_pairs,
    pack_dual_coef,
    step_limit,
)
from riskbound.models.inputs import Targets, counted_rows, read_targets, training_data
from riskbound.models.machines import one_or_each, require_separated, side_by_side, worst_of
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.svc_kernels import called_kernel, dense_kernel, given_gram
from riskbound.models.svc_scores import DuelScoresMixin
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.memory import usable_bytes
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import (
    Hidden,
    Interval,
    StrOptions,
    num_samples,
    safe_indexing,
)
from riskbound.runtime.threads import MAX_THREADS, threads
from riskbound.solvers.solution import Solution, Status

_KERNELS = {"linear", "poly", "rbf", "sigmoid", "precomputed"}
_HARMLESS_BYTES = 2**25
_FEW_ROWS = 600  # Duels among so few are over before a thread could wake.
_LINEAR_STEPS = 5000  # Hard problems take a few hundred.

DuelOf = Callable[[Ints, Floats], Duel | LinearDuel]  # Given the rows and their signs.
Start = tuple[float, dict[tuple[int, int], Floats]]  # A C, and each duel's β there.
SharedDistances = Callable[[Matrix, float], Distances | None]  # Given the rows and the megabytes.


class SVC(QuickCheckMixin, DuelScoresMixin, BaseEstimator):
    """Minimises ½‖w‖² + C Σ weight · hinge loss, with a kernel and a free intercept.

    A replacement for scikit-learn's class of the same name. Many classes are one-vs-one.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin violation. `inf` is the hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
    degree : int, default=3
    gamma : float, "scale" or "auto", default="scale"
    coef0 : float, default=0.0
    probability : bool, default=False
        Fit Platt's sigmoids. `predict` and `decision_function` then follow the probabilities,
        which are those of the classes as they are weighted.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, as in LIBSVM.
    cache_size : float, default=1024
        The most megabytes of kernel values to keep. No more than half the memory left to the
        process, or its container, is ever used.
    class_weight : dict or "balanced", optional
    verbose : bool, default=False
        Draw a progress bar.
    max_iter : int, default=-1
        The most SMO steps for a pair of classes. -1 allows 10⁷, or 1,000 a row if that is more.
        With the linear kernel, the most Newton steps and passes, and -1 allows 5,000.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
    random_state : int or RandomState, optional
        Draws Platt's folds. With None they are the same on every run.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    shrinking, break_ties
        Accepted. The solver shrinks when that pays, and tied votes are always broken by score.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_
        As in scikit-learn. The multipliers α are the absolute values of `dual_coef_`.
    coef_, probA_, probB_, n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.
    margin_ : float, or an array with one for each pair of classes
        1 / ‖w‖.
    duality_gap_ : float, or an array with one for each pair of classes
        The primal objective less the dual.
    converged_ : bool
        Whether the optimum was reached. If not, `fit` has warned.
    optimality_ : float
        The largest violation of the optimality conditions, found in float64.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [StrOptions(_KERNELS), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1024,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    @keeps_absent_classes
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._fit(X, y, None, None, sample_weight)
        return self

    def _fit(
        self,
        X: Matrix,
        y: ArrayLike,
        start: Start | None,
        shared: SharedDistances | None,
        sample_weight: ArrayLike | None = None,
    ) -> Start:
        """Fit from the multipliers at another C, if given, and return this fit's own."""
        self._validate_params()
        for stale in ("support_", "_slopes", "_support_rows"):  # A refit that fails is no fit.
            self.__dict__.pop(stale, None)
        if callable(self.kernel):  # Its rows may be anything, such as strings.
            check_consistent_length(X, y)
            X, labels = X.tocsr() if issparse(X) else X, column_or_1d(y, warn=True)
        else:
            X, labels = training_data(self, X, y)
        targets = read_targets(labels, sample_weight, self.class_weight)
        tiny = len(labels) <= _FEW_ROWS and getattr(X, "size", 0) <= 100 * _FEW_ROWS
        n_jobs = 1 if tiny and self.n_jobs != 0 else self.n_jobs  # 0 is left to be refused.
        with threads(n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
            outcomes = self._fight(*self._arena(X, targets, shared), targets, start)
        worst = self._keep(X, len(labels), targets, outcomes)
        remedy = "Scale the columns (with StandardScaler, say), lower C, or raise tol."
        warn_unless_converged("SVC", worst, self.tol, remedy)
        pairs = class_pairs(len(targets.classes))
        return self.C, {
            pair: each.solution.coef for pair, each in zip(pairs, outcomes, strict=True)
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _arena(
        self, X: Matrix, targets: Targets, shared: SharedDistances | None
    ) -> tuple[DuelOf, Solve]:
        """How to set up a duel, and how to solve it."""
        weights, n_classes, self._gamma = targets.weights, len(targets.classes), 0.0
        if self.kernel == "linear":
            X = counted_rows(X, targets)
            steps = self.max_iter if self.max_iter >= 0 else _LINEAR_STEPS
            return (
                lambda rows, signs: LinearDuel(X[rows], Hinge(signs, weights[rows], float(self.C))),
                partial(LinearDuel.solve, tol=self.tol, max_steps=steps),
            )
        gram, costs = self._gram(X, targets, shared), self.C * weights
        megabytes = self._cache_megabytes(X) / min(math.comb(n_classes, 2), MAX_THREADS)
        return (
            lambda rows, signs: Duel(gram.take(rows), signs, costs[rows], megabytes),
            partial(Duel.solve, tol=self.tol, max_steps=step_limit(self.max_iter, len(costs))),
        )

    def _cache_megabytes(self, X: Matrix) -> float:
        """`cache_size`, or less if that would put the process near a limit on its memory."""
        if 8 * num_samples(X) ** 2 < _HARMLESS_BYTES:
            return self.cache_size
        return min(self.cache_size, usable_bytes() / 2 / 2**20)

    def _gram(self, X: Matrix, targets: Targets, shared: SharedDistances | None) -> Gram:
        if callable(self.kernel):
            matrix = called_kernel(self.kernel, X, X, (num_samples(X),) * 2)
        elif self.kernel == "precomputed":
            matrix = dense_kernel(X)
            if X.shape[0] != X.shape[1]:
                raise InputError(f"A precomputed kernel matrix must be square, not {X.shape}.")
        else:
            X = counted_rows(X, targets)
            self._gamma = resolve_gamma(self.gamma, X, targets.sample_weights)
            distances = (
                shared(X, self._cache_megabytes(X)) if shared and self.kernel == "rbf" else None
            )
            known = distances.gram(self._kernel()) if distances else None
            return known or KernelGram(self._kernel(), X)
        return given_gram(matrix).take(np.arange(len(matrix))[targets.rows])

    def _fight(
        self, duel_of: DuelOf, solve: Solve, targets: Targets, start: Start | None
    ) -> list[Outcome]:
        n_classes = len(targets.classes)
        members = [np.flatnonzero(targets.labels == label) for label in range(n_classes)]
        seed = check_random_state(self.random_state or 0).randint(2**31) if self._calibrates else 0

        def fight(pair: tuple[int, int]) -> Outcome:
            rows = np.concatenate([members[label] for label in pair])
            signs = np.repeat([1.0, -1.0], [len(members[label]) for label in pair])
            duel, carried = duel_of(rows, signs), None
            if start and isinstance(duel, Duel):
                carried = duel.carried(start[1][pair], self.C / start[0])
            solution = solve(duel, carried)
            cut_short = self.max_iter >= 0 and solution.status is Status.ITERATION_LIMIT
            if np.isinf(self.C) and not cut_short:
                sides = "Classes {!r} and {!r}".format(*targets.classes[list(pair)].tolist())
                least = (signs * duel.scores(solution)).min()
                require_separated(solution, least, sides, "with this kernel")
            sigmoid, folds = None, list[Solution]()
            if self._calibrates:
                rng = np.random.default_rng([seed, *pair])
                scores, folds = platt.held_out_scores(duel, solution, solve, rng)
                sigmoid = platt.fit_sigmoid(scores, signs, targets.weights[rows])
            margin, gap = duel.margin(solution), duel.duality_gap(solution)
            return Outcome(rows, solution, margin, gap, sigmoid, folds)

        return side_by_side(fight, class_pairs(n_classes))

    def _keep(self, X: Any, n_rows: int, targets: Targets, outcomes: list[Outcome]) -> Solution:
        """Set the fitted attributes, and return the solution that is furthest from optimal."""
        rows, solutions, margins, gaps, sigmoids, _ = zip(*outcomes, strict=True)
        n_classes = len(targets.classes)
        support, dual_coef = pack_dual_coef(
            targets.labels, n_classes, list(rows), [solution.coef for solution in solutions]
        )
        self.classes_, self.class_weight_ = targets.classes, targets.class_weights
        self.support_ = np.arange(n_rows, dtype=np.int32)[targets.rows][support]
        self.n_support_ = np.bincount(targets.labels[support], None, n_classes).astype(np.int32)
        self.support_vectors_ = np.empty((0, 0))
        if callable(self.kernel):
            self._support_rows = safe_indexing(X, self.support_)
        elif self.kernel != "precomputed":
            self.support_vectors_ = X[self.support_].astype(np.float64, copy=False)
        # With two classes scikit-learn turns the signs round, so that positive is the second.
        sign = -1.0 if n_classes == 2 else 1.0
        sparse = issparse(self.support_vectors_)
        self.dual_coef_ = csr_matrix(sign * dual_coef) if sparse else sign * dual_coef
        self.intercept_ = sign * np.array([solution.state.intercept for solution in solutions])
        if self.kernel == "linear":  # Summing the support vectors loses digits in large columns.
            self._slopes = sign * np.array([solution.state.slopes for solution in solutions])
        slopes_and_offsets: Floats = np.array(sigmoids if self._calibrates else []).reshape(-1, 2)
        self.probA_, self.probB_ = slopes_and_offsets[:, 0].copy(), slopes_and_offsets[:, 1].copy()
        self.margin_, self.duality_gap_ = one_or_each(margins), one_or_each(gaps)
        self.n_iter_ = np.array([solution.iterations for solution in solutions], dtype=np.int32)
        self.shape_fit_ = getattr(X, "shape", (n_rows,))
        worst = worst_of(each for one in outcomes for each in (one.solution, *one.folds))
        self.converged_, self.optimality_ = worst.converged, worst.optimality
        self.fit_status_ = int(not worst.converged)
        return worst
