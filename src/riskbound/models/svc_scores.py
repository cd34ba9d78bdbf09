"""What a fitted SVC says of new rows: scores, labels and probabilities."""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_matrix, issparse
from scipy.special import expit, log_expit
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskbound.design.parts import by_partition
from riskbound.kernels.expansion import Expansion
from riskbound.kernels.kernel import Kernel
from riskbound.models import platt
from riskbound.models.absent_classes import NO_CHANCE, spread
from riskbound.models.duels import duel_sums, votes
from riskbound.models.inputs import scoring_data
from riskbound.models.linear_scores import AccuracyMixin, keeping_winner
from riskbound.models.svc_kernels import called_kernel, dense_kernel
from riskbound.runtime.arrays import Bools, Floats, Ints, Matrix, dense
from riskbound.runtime.sklearn_compat import num_samples
from riskbound.runtime.threads import threads

# Kept outside the models, so that predicting changes nothing that is copied, pickled or saved.
_EXPANSIONS: "WeakKeyDictionary[DuelScoresMixin, tuple[Any, Any, Any]]" = WeakKeyDictionary()


class DuelScoresMixin(AccuracyMixin):
    kernel: Any
    degree: int
    coef0: float
    probability: bool
    decision_function_shape: str
    n_jobs: int | None
    classes_: np.ndarray
    support_: Ints
    support_vectors_: Matrix
    n_support_: Ints
    dual_coef_: Matrix
    intercept_: Floats
    probA_: Floats
    probB_: Floats
    _gamma: float
    _slopes: Floats  # With the linear kernel.
    _support_rows: Any  # With a kernel function.

    @by_partition
    def decision_function(self, X: Matrix) -> Floats:
        """A score that is positive for `classes_[1]`, or with more classes one for each.

        With probabilities these are the log odds, or the log probabilities.
        """
        scores = self._duel_scores(X)
        if len(self.classes_) == 2:
            return -scores[:, 0]
        return scores if self.decision_function_shape == "ovo" else self._class_scores(scores)

    @by_partition
    def predict(self, X: Matrix) -> np.ndarray:
        """The class that wins most duels, or with probabilities the likeliest."""
        scores = self._duel_scores(X)
        if len(self.classes_) == 2:
            return self.classes_[(scores[:, 0] < 0).astype(int)]
        return self.classes_[self._class_scores(scores).argmax(axis=1)]

    @property
    def _calibrates(self) -> bool:
        # "deprecated" is scikit-learn's default.
        return bool(self.probability) and self.probability != "deprecated"

    def _offers_probabilities(self) -> bool:
        if not self._calibrates or (hasattr(self, "probA_") and not len(self.probA_)):
            raise AttributeError("Probabilities need SVC(probability=True), set before fitting.")
        return True

    @available_if(_offers_probabilities)
    @by_partition
    def predict_proba(self, X: Matrix) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        scores = self._duel_scores(X)
        if len(self.classes_) == 2:
            return keeping_winner(expit(np.c_[scores, -scores]), -scores[:, 0])
        logs = self._class_scores(scores)
        return keeping_winner(np.exp(logs), logs)

    @available_if(_offers_probabilities)
    @by_partition
    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        scores = self._duel_scores(X)
        if len(self.classes_) == 2:
            return log_expit(np.c_[scores, -scores])
        return self._class_scores(scores)

    @property
    def coef_(self) -> Matrix:
        """The weight vector of each pair of classes, for the linear kernel."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available with the linear kernel.")
        check_is_fitted(self, "support_")
        coef = self._directions().T
        coef.flags.writeable = False  # An edit would leave it at odds with `dual_coef_`.
        return csr_matrix(coef) if issparse(self.support_vectors_) else coef

    def _become_constant(self: Any) -> None:
        width = getattr(self, "n_features_in_", 0)
        self.support_, self.n_support_ = np.zeros(0, np.int32), np.zeros(1, np.int32)
        self.support_vectors_, self.dual_coef_ = np.zeros((0, width)), np.zeros((0, 0))
        self.intercept_ = self.probA_ = self.probB_ = np.zeros(0)
        self._gamma = 0.0
        if self.kernel == "linear":
            self._slopes = np.zeros((0, width))

    def _make_room(self, present: Bools) -> None:
        """An absent class has no support vectors, and loses its duels by their intercepts."""
        first, second = np.triu_indices(len(present), 1)
        fought = present[first] & present[second]
        # With two classes the signs are turned round.
        sign, new_sign = (-1 if count == 2 else 1 for count in (present.sum(), len(present)))
        walkovers = NO_CHANCE * (1.0 * present[first] - present[second])[~fought]
        self.intercept_ = new_sign * spread(sign * self.intercept_, fought, walkovers)
        if self.kernel == "linear":
            self._slopes = spread(sign * self._slopes, fought, 0)
        if self._calibrates:
            self.probA_, self.probB_ = (
                spread(self.probA_, fought, -1),
                spread(self.probB_, fought, 0),
            )
        self.n_support_ = spread(self.n_support_, present, 0)
        owners = np.repeat(np.arange(len(present)), self.n_support_)
        rivals = np.arange(len(present) - 1) + (np.arange(len(present) - 1) >= owners[:, None])
        dual_coef = np.zeros(rivals.shape)
        dual_coef[present[rivals]] = sign * self._dual_coef().T.ravel()
        self.dual_coef_ = (csr_matrix if issparse(self.dual_coef_) else np.array)(
            dual_coef.T.copy()
        )

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self._gamma, int(self.degree), float(self.coef0))

    def _duel_scores(self, X: Matrix) -> Floats:
        """A column for each pair of classes, positive where the first wins."""
        if "support_" not in vars(self):
            check_is_fitted(self, "support_")
        with threads(self.n_jobs):
            scores = self._kernel_sums(X) + self.intercept_
        scores = -scores if len(self.classes_) == 2 else scores
        return -(self.probA_ * scores + self.probB_) if len(self.probA_) else scores

    def _kernel_sums(self, X: Matrix) -> Floats:
        if callable(self.kernel):
            if not len(self.support_):
                return np.zeros((num_samples(X), len(self.intercept_)))
            shape = (num_samples(X), len(self.support_))
            return self._reduce(called_kernel(self.kernel, X, self._support_rows, shape))
        X = scoring_data(self, X)
        if self.kernel == "precomputed":
            return self._reduce(dense_kernel(X)[:, self.support_])
        if self.kernel == "linear" or not len(self.support_):
            return X @ self._directions()
        expansion, dual_coef = self._expansion()
        if len(self.classes_) == 2:
            return expansion.sums(X)[:, None]
        reduce = partial(duel_sums, dual_coef=dual_coef, n_support=self.n_support_)
        return expansion.reduced(X, reduce)

    def _expansion(self) -> tuple[Expansion, Floats]:
        """The packed support vectors and their dense coefficients, made again if either changes."""
        kernel, vectors = self._kernel(), self.support_vectors_
        expansion, weights, given = _EXPANSIONS.get(self, (None, None, None))
        if (
            given is not self.dual_coef_
            or expansion.vectors is not vectors
            or expansion.kernel != kernel
        ):
            weights = self._dual_coef()
            expansion = Expansion(kernel, vectors, weights[0] if len(weights) == 1 else None)
            _EXPANSIONS[self] = expansion, weights, self.dual_coef_
        return expansion, weights

    def _class_scores(self, scores: Floats) -> Floats:
        if not len(self.probA_):
            return votes(scores, len(self.classes_))
        with threads(self.n_jobs):
            return np.log(platt.couple(scores, len(self.classes_)))

    def _dual_coef(self) -> Floats:
        return dense(self.dual_coef_)

    def _reduce(self, values: Matrix) -> Floats:
        return duel_sums(values, self._dual_coef(), self.n_support_)

    def _directions(self) -> Floats:
        linear = self.kernel == "linear"
        return self._slopes.T if linear else self._reduce(self.support_vectors_.T)
