"""The ν support vector classifier (Schölkopf and others, 2000)."""

from typing import Any, ClassVar

import numpy as np
from sklearn import svm

from riskbound.models.drop_in import DropInMixin
from riskbound.models.inputs import Targets
from riskbound.models.kernel_machine import NU_RANGE
from riskbound.models.one_vs_one import class_pairs
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.svc import KernelClassifier
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError


class NuSVC(DropInMixin, QuickCheckMixin, KernelClassifier, svm.NuSVC):
    """`SVC` with, for each pair of classes, the C that puts a share `nu` of the rows in the margin.

    A replacement for scikit-learn's class of the same name. It has the attributes of `SVC`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of a pair's weight lies inside the margin or beyond it, and at least this
        share is on support vectors. It can be no more than twice the smaller class's share.
    class_weight : dict or "balanced", optional
        Multiplies, for each class, the C that `nu` gives without it. scikit-learn ignores it.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, both as LIBSVM measures it and as `SVC`
        would for the same model.
    kernel, degree, gamma, coef0, shrinking, probability, cache_size, verbose, max_iter
        As in `SVC`.
    decision_function_shape, break_ties, random_state, n_jobs
        As in `SVC`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelClassifier._parameter_constraints,
        "nu": NU_RANGE,
    }
    _is_dual_only = True
    _remedy = (
        "Raise nu: below the share of the rows that this kernel cannot separate, the margin "
        "vanishes. Or scale the columns (with StandardScaler, say)."
    )

    def __init__(
        self,
        *,
        nu: float = 0.5,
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
        self.nu = nu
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
        pairs = np.array(class_pairs(len(targets.classes)))
        sizes = np.bincount(targets.labels, targets.sample_weights)[pairs]
        largest = sizes.min(axis=0) / sizes.mean(axis=0)
        if self.nu > largest.min() * (1 + 1e-12):
            first, second = targets.classes[pairs[:, largest.argmin()]].tolist()
            raise InputError(
                f"The specified nu is infeasible. It is {self.nu:g}, but classes {first!r} and "
                f"{second!r} allow at most {largest.min():.6g}, which is twice the smaller one's "
                "share of their rows. Lower nu, or give its rows more sample_weight."
            )
        return 1.0, np.minimum(self.nu / largest, 1) * sizes.min(axis=0)
