"""What a fitted SVC says of new rows: scores, labels and probabilities."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse
from scipy.special import expit, log_expit
from sklearn.utils.metaestimators import available_if

from riskbound.design.parts import by_partition
from riskbound.models import platt
from riskbound.models.absent_classes import NO_CHANCE, spread
from riskbound.models.kernel_machine import KernelMachine
from riskbound.models.linear_scores import AccuracyMixin, keeping_winner
from riskbound.models.one_vs_one import pair_sums, votes
from riskbound.runtime.arrays import Bools, Floats, Ints, Matrix
from riskbound.runtime.threads import joining_threads


class OneVsOneMachine(AccuracyMixin, KernelMachine):
    probability: bool
    decision_function_shape: str
    classes_: np.ndarray
    n_support_: Ints
    probA_: Floats
    probB_: Floats

    @by_partition
    def decision_function(self, X: Matrix) -> Floats:
        """A score that is positive for `classes_[1]`, or with more classes one for each.

        With probabilities these are the log odds, or the log probabilities.
        """
        scores = self._pair_scores(X)
        if len(self.classes_) == 2:
            return -scores[:, 0]
        return scores if self.decision_function_shape == "ovo" else self._class_scores(scores)

    @by_partition
    def predict(self, X: Matrix) -> np.ndarray:
        """The class that wins most votes, or with probabilities the likeliest."""
        scores = self._pair_scores(X)
        if len(self.classes_) == 2:
            return self.classes_[(scores[:, 0] < 0).astype(int)]
        return self.classes_[self._class_scores(scores).argmax(axis=1)]

    @property
    def _calibrates(self) -> bool:
        # "deprecated" is scikit-learn's default.
        return bool(self.probability) and self.probability != "deprecated"

    def _offers_probabilities(self) -> bool:
        if not self._calibrates or (hasattr(self, "probA_") and not len(self.probA_)):
            raise AttributeError(
                f"Probabilities need {type(self).__name__}(probability=True), set before fitting."
            )
        return True

    @available_if(_offers_probabilities)
    @by_partition
    def predict_proba(self, X: Matrix) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        scores = self._pair_scores(X)
        if len(self.classes_) == 2:
            return keeping_winner(expit(np.c_[scores, -scores]), -scores[:, 0])
        logs = self._class_scores(scores)
        return keeping_winner(np.exp(logs), logs)

    @available_if(_offers_probabilities)
    @by_partition
    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        scores = self._pair_scores(X)
        if len(self.classes_) == 2:
            return log_expit(np.c_[scores, -scores])
        return self._class_scores(scores)

    def _become_constant(self: Any) -> None:
        width = getattr(self, "n_features_in_", 0)
        self.support_, self.n_support_ = np.zeros(0, np.int32), np.zeros(1, np.int32)
        self.support_vectors_, self.dual_coef_ = np.zeros((0, width)), np.zeros((0, 0))
        self.intercept_ = self.probA_ = self.probB_ = np.zeros(0)
        self._gamma = 0.0
        if self.kernel == "linear":
            self._slopes = np.zeros((0, width))

    def _make_room(self, present: Bools) -> None:
        """An absent class has no support vectors, and loses its pairs by their intercepts."""
        first, second = np.triu_indices(len(present), 1)
        fitted = present[first] & present[second]
        # With two classes the signs are turned round.
        sign, new_sign = (-1 if count == 2 else 1 for count in (present.sum(), len(present)))
        forfeits = NO_CHANCE * (1.0 * present[first] - present[second])[~fitted]
        self.intercept_ = new_sign * spread(sign * self.intercept_, fitted, forfeits)
        if self.kernel == "linear":
            self._slopes = spread(sign * self._slopes, fitted, 0)
        if self._calibrates:
            self.probA_, self.probB_ = (
                spread(self.probA_, fitted, -1),
                spread(self.probB_, fitted, 0),
            )
        self.n_support_ = spread(self.n_support_, present, 0)
        owners = np.repeat(np.arange(len(present)), self.n_support_)
        others = np.arange(len(present) - 1) + (np.arange(len(present) - 1) >= owners[:, None])
        dual_coef = np.zeros(others.shape)
        dual_coef[present[others]] = sign * self._dual_coef().T.ravel()
        self.dual_coef_ = (csr_matrix if issparse(self.dual_coef_) else np.array)(
            dual_coef.T.copy()
        )

    def _pair_scores(self, X: Matrix) -> Floats:
        """A column for each pair of classes, positive where the first wins."""
        scores = self._scores(X)
        scores = -scores if len(self.classes_) == 2 else scores
        return -(self.probA_ * scores + self.probB_) if len(self.probA_) else scores

    def _class_scores(self, scores: Floats) -> Floats:
        if not len(self.probA_):
            return votes(scores, len(self.classes_))
        with joining_threads(self.n_jobs):
            return np.log(platt.couple(scores, len(self.classes_)))

    def _reduce(self, values: Matrix, dual_coef: Floats) -> Floats:
        return pair_sums(values, dual_coef, self.n_support_)
