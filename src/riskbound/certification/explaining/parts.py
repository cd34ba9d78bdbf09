"""A model's scores as a sum over its columns, and a joint part that is no such sum."""

from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from riskbound.basis import BinBasis, CentroidBasis, InteractionBasis, SplineBasis
from riskbound.basis.scorecard import Scorecard
from riskbound.certification.wrappers.base import safe_from
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense
from riskbound.runtime.nesting import leaves
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.io.header import position_name

_SCALERS = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)
_FEWEST_SPARSE = 200  # In a sparse matrix, a column of so many features is a text.


class ScoreParts:
    """Rows `Z` are as the table's encoder gives them, or as given if the model has none.

    With two classes there is one score, that of the second. Several have the mean 0 in each row.
    """

    def __init__(self, estimator: Any) -> None:
        *self._steps, self.last = steps = leaves(estimator)
        self.encoder = self._steps.pop(0) if isinstance(steps[0], TableEncoder) else None
        self.columns = self.encoder._columns if self.encoder else []
        numbered = map(position_name, range(steps[0].n_features_in_))
        self.names = [each.name for each in self.columns] or list(
            map(str, getattr(steps[0], "feature_names_in_", numbered))
        )
        widths = [len(each.features) for each in self.columns] or 1
        self.owners = np.repeat(np.arange(len(self.names)), widths)  # Of the columns of Z.
        others = [step for step in self._steps if type(step) not in _SCALERS]
        has_basis = others == self._steps[-1:] != [] and isinstance(
            others[0], SplineBasis | BinBasis
        )
        self.basis: Any = others[0] if has_basis else None
        self.is_scaled = len(others) < len(self._steps)
        is_linear = hasattr(self.last, "coef_") and not hasattr(self.last, "kernel")
        self._is_card = type(self.last) is Scorecard
        self.has_sum = (is_linear and (has_basis or not others)) or (self._is_card and not others)

    def encode(self, X: Any) -> Matrix:
        if self.encoder is not None:
            return self.encoder.transform(X)
        return sparse.csr_matrix(X) if sparse.issparse(X) else np.asarray(X, np.float64)

    @cached_property
    def sources(self) -> Ints:
        """The column behind each term of the sum."""
        if not self.has_sum:
            return self.owners[:0]
        return self.owners if self.basis is None else self.owners[self.basis._sources]

    @cached_property
    def weights(self) -> Floats:
        """By term and score. Those of the joint part follow."""
        if self._is_card:
            return np.full((len(self.sources), 1), self.last._slope)
        return _centred(np.atleast_2d(dense(self.last.coef_)).T.astype(np.float64))

    def shares(self, score: int) -> Matrix:
        """By term and column: the term's weight in this score, at its own column."""
        places, shape = np.arange(len(self.sources)), (len(self.sources), len(self.names))
        return sparse.csr_array((self.weights[places, score], (places, self.sources)), shape)

    def terms(self, Z: Matrix) -> Matrix:
        if not self.has_sum:
            return np.empty((Z.shape[0], 0))
        Z = self._through(self._steps[: -1 if self.basis else None], Z)
        if self._is_card:
            return self.last._points_by_column(Z).astype(np.float64)
        if isinstance(self.basis, SplineBasis):
            return self.basis._additive(Z)
        return Z if self.basis is None else self.basis._expand(Z)

    @cached_property
    def joint_columns(self) -> Ints:
        """Those on which the joint part depends."""
        if not self.has_sum:
            return np.arange(len(self.names))
        if isinstance(self.basis, InteractionBasis):
            return np.unique(self.owners[self.basis.pairs_])
        is_kernel = isinstance(self.basis, CentroidBasis)
        return np.unique(self.owners[self.basis.columns_ if is_kernel else []])

    def joint(self, Z: Matrix) -> Floats:
        if self.has_sum:
            weights = self.weights[len(self.sources) :]
            return self.basis._joint_scores(self._through(self._steps[:-1], Z), weights)
        features = self._through(self._steps, Z)
        if len(self.last.classes_) > 2 and hasattr(self.last, "predict_proba"):  # Votes are coarse.
            return _centred(np.log(self.last.predict_proba(features).clip(1e-300)))
        return _centred(self.last.decision_function(features).reshape(Z.shape[0], -1))

    def predicted(self, Z: Matrix) -> Ints:
        """Each row's position among the classes."""
        labels = self.last.predict(self._through(self._steps, Z))
        return (labels[:, None] == self.last.classes_).argmax(axis=1)

    def with_column(self, Z: Matrix, column: int, values: Floats) -> Matrix:
        """`values` has the column's features, for all rows alike or for each."""
        is_own = self.owners == column
        values = np.broadcast_to(values, (Z.shape[0], is_own.sum()))
        if not sparse.issparse(Z):
            (changed := Z.copy())[:, is_own] = values
            return changed
        start, stop = np.flatnonzero(is_own)[[0, -1]]
        own = sparse.csr_matrix(values.shape if values.shape[1] > _FEWEST_SPARSE else values)
        return sparse.hstack([Z[:, :start], own, Z[:, stop + 1 :]], format="csr")

    def contributions(self, Z: Matrix, scores: Ints, centre: Floats, means: Floats) -> Floats:
        """What each column adds to one of the scores of each row, beyond what it does on average.

        `centre` is the mean of Z, and `means` that of the terms. For the sum this is the column's
        Shapley value. For the joint part it is what is lost if the column is set to its mean.
        """
        found = np.zeros((len(scores), len(self.names)))
        if self.has_sum:
            terms = self.terms(Z)
            for score in np.unique(scores):
                rows, shares = np.flatnonzero(scores == score), self.shares(score)
                found[rows] = dense(terms[rows] @ shares) - means @ shares
        whole = self.joint(Z) if len(self.joint_columns) else 0.0
        for column in self.joint_columns:
            lost = whole - self.joint(self.with_column(Z, column, centre[self.owners == column]))
            found[:, column] += lost[np.arange(len(scores)), scores]
        return found

    def _through(self, steps: list[Any], Z: Matrix) -> Matrix:
        return reduce(lambda rows, step: step.transform(safe_from(step, rows)), steps, Z)


def _centred(scores: Floats) -> Floats:
    return scores if scores.shape[1] == 1 else scores - scores.mean(axis=1, keepdims=True)
