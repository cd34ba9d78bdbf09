"""The support vector classifier."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import svm
from sklearn.utils import check_random_state

from riskbound.kernels.gram import VALUE_COST
from riskbound.kernels.points import shifted
from riskbound.models import platt
from riskbound.models.absent_classes import keeps_absent_classes
from riskbound.models.convergence import warn_unless_converged
from riskbound.models.drop_in import DropInMixin
from riskbound.models.inputs import Targets, counted_rows, read_targets
from riskbound.models.kernel_machine import C_RANGE, KernelMachine, SharedGram, Start
from riskbound.models.machines import in_class_order, one_or_each, threads_for, worst_of
from riskbound.models.one_vs_one import OneVsOne, PairFits
from riskbound.models.pair_batch import ROUNDING
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.svc_scores import OneVsOneMachine
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import Hidden, StrOptions, num_samples
from riskbound.solvers.smo.routes import LARGEST_SET, batched_classes
from riskbound.solvers.solution import Solution, route_name

_PAIR_COST = 1e6  # In multiply-adds, beside its kernel values.


class KernelClassifier(OneVsOneMachine, ABC):
    """Fits a machine for each pair of classes, given C or ν."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelMachine._parameter_constraints,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    _remedy: ClassVar[str]
    _is_dual_only: ClassVar[bool] = False  # The linear kernel's primal solver needs a C.

    class_weight: Any
    random_state: Any

    @abstractmethod
    def _constraint(self, targets: Targets) -> tuple[float, Floats]:
        """`C` and `totals`, as `OneVsOne` takes them."""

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
        shared: SharedGram | None,
        sample_weight: ArrayLike | None = None,
    ) -> Start:
        """Fit from the multipliers at another C, if given, and return this fit's own."""
        self._validate_params()
        X, labels = self._training_data(X, y)
        targets = read_targets(labels, sample_weight, self.class_weight)
        n_rows, n_pairs = len(labels), math.comb(len(targets.classes), 2)
        work = n_rows * (getattr(X, "size", 0) + VALUE_COST * n_rows) + _PAIR_COST * n_pairs
        with threads_for(work, self.n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
            centre = self._centre(X, targets.rows) if self._is_dual_only else None
            pairs = self._one_vs_one(shifted(X, centre), targets, shared)
            fits = pairs.fit(start)
            worst = self._keep(X, targets, fits, centre)
        warn_unless_converged(type(self).__name__, worst, self.tol, self._remedy, self._opening)
        # The folds of a sigmoid have multipliers of their own.
        is_inside = bool((np.abs(fits.betas) < pairs.C * targets.weights).all())
        return Start(pairs.C, fits.betas, is_inside and worst.converged and not self._calibrates)

    def _one_vs_one(self, X: Matrix, targets: Targets, shared: SharedGram | None) -> OneVsOne:
        C, totals = self._constraint(targets)
        megabytes, sizes = self._cache_megabytes(X), np.bincount(targets.labels)
        width = 0 if callable(self.kernel) or self.kernel == "precomputed" else X.shape[1]
        all_needed = self._calibrates or issparse(X)
        batched = batched_classes(sizes, width, all_needed, math.isinf(C), megabytes)
        arguments = X, targets.rows, targets.sample_weights, shared, all(batched)
        gram = rows = None
        if self.kernel != "linear" or len(totals):
            gram = self._gram(*arguments)
        else:
            rows = counted_rows(X, targets)
            if np.sort(sizes)[:2].sum() <= LARGEST_SET:
                with suppress(InputError):  # The primal solver takes columns too large to multiply.
                    gram = self._gram(*arguments)
            # C magnifies the rounding of the products, in the objective of the weight vector.
            batched &= gram is None or ROUNDING * gram.magnitude() * C <= self.tol
        settings = C, totals, float(self.tol), int(self.max_iter), megabytes
        return OneVsOne(gram, rows, targets, batched, self._folds(targets), *settings)

    def _folds(self, targets: Targets) -> Ints:
        if not self._calibrates:
            return np.empty(0, np.intp)
        seed = 0 if self.random_state is None else self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        return platt.draw_folds(targets.labels, np.random.default_rng(int(seed)))

    def _keep(self, X: Any, targets: Targets, fits: PairFits, centre: Floats | None) -> Solution:
        """Set the fitted attributes, and return the solution that is furthest from optimal."""
        n_classes, figures = len(targets.classes), fits.figures
        support, dual_coef = in_class_order(fits.betas, targets.labels)
        # With two classes scikit-learn turns the signs round, so that positive is the second.
        sign = -1.0 if n_classes == 2 else 1.0
        given_rows = np.arange(num_samples(X))[targets.rows][support]
        self._keep_support(X, given_rows, sign * dual_coef, sign * figures["intercept"])
        self.classes_, self.class_weight_ = targets.classes, targets.class_weights
        self.n_support_ = np.bincount(targets.labels[support], None, n_classes).astype(np.int32)
        if self.kernel == "linear":
            vectors = shifted(self.support_vectors_, centre)
            self._slopes = sign * fits.all_slopes(vectors, dual_coef, self.n_support_)
        if centre is not None:
            self.intercept_ = self.intercept_ - self._slopes @ centre
        sigmoids = figures if self._calibrates else figures[:0]
        self.probA_, self.probB_ = sigmoids["A"].copy(), sigmoids["B"].copy()
        self.margin_ = one_or_each(figures["margin"])
        self.duality_gap_ = one_or_each(figures["duality_gap"])
        self.n_iter_ = figures["iterations"].astype(np.int32)
        worst = worst_of(fits.solutions)
        self.converged_, self.optimality_ = worst.converged, worst.optimality
        self.fit_status_, self.solver_ = int(not worst.converged), route_name(fits.solutions)
        return worst


class SVC(DropInMixin, QuickCheckMixin, KernelClassifier, svm.SVC):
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
        For the linear kernel's primal solver, the most Newton steps and passes; -1 allows 5,000.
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
    solver_ : str
        The stages that ran, such as "smo-float32".
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelClassifier._parameter_constraints,
        "C": C_RANGE,
    }
    _remedy = "Scale the columns (with StandardScaler, say), lower C, or raise tol."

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

    def _constraint(self, targets: Targets) -> tuple[float, Floats]:
        return float(self.C), np.empty(0)
