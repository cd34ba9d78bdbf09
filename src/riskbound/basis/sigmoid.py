"""Sigmoid basis functions: soft steps across random hyperplanes."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.utils import check_random_state

from riskbound.basis.centres import SAMPLING
from riskbound.basis.transformer import Basis
from riskbound.design.design import Design
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.memory import require_memory
from riskbound.runtime.sklearn_compat import Interval


class SigmoidBasis(Basis):
    """φⱼ(x) = σ(steepness · uⱼ · (x − centreⱼ) / deviations), with σ the logistic function.

    Each centre is a training row, and each uⱼ a random unit vector. The columns' units do not
    matter. With one seed and one set of rows, raising `n_components` only appends columns.

    Parameters
    ----------
    n_components : int, default=100
    steepness : float, default=2.0
        How much σ's argument rises over one standard deviation of the data.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads; every usable core by default.

    Attributes
    ----------
    coef_ : array of shape (n_features_out_, n_features_in_)
    intercept_ : array of shape (n_features_out_,)
        The output is σ(`X @ coef_.T + intercept_`).
    n_features_out_, n_features_in_, feature_names_in_
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SAMPLING,
        "steepness": [Interval(Real, 0, None, closed="neither")],
    }
    _prefix = "sigmoid"

    def __init__(
        self,
        n_components: int = 100,
        *,
        steepness: float = 2.0,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.steepness = steepness
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _choose(self, X: Matrix) -> None:
        count, width = int(self.n_components), X.shape[1]
        what = f"Drawing {count:,} directions in {width:,} columns"
        require_memory(2 * 8 * count * width, what, "Lower n_components.")
        rng, design = check_random_state(self.random_state), Design(X)
        centres = csr_array(X[np.resize(rng.permutation(X.shape[0]), count)])
        directions = rng.standard_normal((count, width))
        directions[:, design.reach == 0] = 0  # A constant column has no deviation to measure by.
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        directions *= self.steepness / np.where(lengths > 0, lengths, 1)
        directions /= design.scale
        self.coef_, self.intercept_ = directions, -centres.multiply(directions).sum(axis=1)
        self.n_features_out_ = count

    def _expand(self, X: Matrix) -> Floats:
        slopes = np.ascontiguousarray(self.coef_.T)  # A sparse product would copy it each time.
        return self._by_blocks(X, lambda block: expit(block @ slopes + self.intercept_))
