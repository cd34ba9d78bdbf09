"""Nyström's features, whose inner products approximate a kernel (Williams and Seeger, 2001)."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import eigh

from riskbound.basis.centres import GAMMA, SAMPLING, choose_centres
from riskbound.basis.transformer import Basis
from riskbound.kernels.expansion import Expansion
from riskbound.kernels.gamma import resolve_gamma
from riskbound.kernels.kernel import Kernel
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.memory import require_memory
from riskbound.runtime.sklearn_compat import Interval, StrOptions

_SQUARE_MATRICES = 4  # The kernel matrix, its eigenvectors, and LAPACK's scratch.


class NystroemBasis(Basis):
    """φ(x) = k(x, centres) K^(−½), where K is the kernel matrix of the centres.

    φ(x)·φ(z) equals k(x, z) if either is a centre, and approximates it elsewhere, so a linear SVM
    on these features approximates a kernel SVM. With one seed and one set of rows, raising
    `n_components` only adds centres, and so widens the span of the features.

    Parameters
    ----------
    n_components : int, default=100
        The number of centres, up to the number of distinct rows.
    kernel : {"rbf", "poly", "sigmoid", "linear"}, default="rbf"
    gamma, degree, coef0
        As in `SVC`, with its defaults.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads; every usable core by default.

    Attributes
    ----------
    centres_ : array of shape (n_features_out_, n_features_in_)
        In CSR form if the training rows were sparse.
    gamma_ : float
    normalization_ : array of shape (n_features_out_, n_features_out_)
        The output is `k(X, centres_) @ normalization_`.
    n_features_out_, n_features_in_, feature_names_in_
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **SAMPLING,
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid"})],
        "gamma": GAMMA,
        "degree": [Interval(Integral, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
    }
    _prefix = "nystroem"

    def __init__(
        self,
        n_components: int = 100,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _choose(self, X: Matrix) -> None:
        centres = choose_centres(X, self.n_components, self.random_state)
        count = centres.shape[0]
        what = f"Factorising the kernel matrix of {count:,} centres"
        require_memory(_SQUARE_MATRICES * 8 * count**2, what, "Lower n_components.")
        self.centres_, self.gamma_ = centres, resolve_gamma(self.gamma, X)
        self.normalization_ = _inverse_root(self._kernels().reduced(centres, lambda values: values))
        self.n_features_out_ = count

    def _expand(self, X: Matrix) -> Floats:
        kernels, mixing = self._kernels(), self.normalization_
        return self._by_blocks(X, lambda block: kernels.reduced(block, lambda k: k @ mixing))

    def _kernels(self) -> Expansion:
        kernel = Kernel(self.kernel, self.gamma_, int(self.degree), float(self.coef0))
        return Expansion(kernel, self.centres_)


def _inverse_root(matrix: Floats) -> Floats:
    """|K|^(−½), less the directions that are rounding error.

    The sigmoid kernel can have negative eigenvalues. Taking their size keeps the features' span.
    """
    values, vectors = eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    sizes = np.abs(values)
    kept = sizes > len(sizes) * np.finfo(np.float64).eps * sizes.max()
    half = vectors[:, kept] / sizes[kept] ** 0.25
    return half @ half.T
