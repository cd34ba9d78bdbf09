"""Giving an instance of scikit-learn's class the fit of one of ours.

The public attributes have the same meaning in both. The private ones that scikit-learn's `predict`
reads are all written here, in `libsvm.py` and in `logistic.py`. Any release may change them.
"""

from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegressionCV, RidgeClassifier, RidgeClassifierCV
from sklearn.preprocessing import LabelBinarizer

from riskbound.interop import libsvm, logistic

VERDICT = ("converged_", "optimality_", "solver_")  # These of our own attributes are passed on.
_WITHHELD = {"margin_", "duality_gap_", "within_scatter_", "between_scatter_"}
# scikit-learn's linear SVMs hold no training rows, so nobody expects them in a pickle.
_SUPPORT = {"support_", "support_vectors_", "n_support_", "dual_coef_"}


def copy_fit(ours: Any, theirs: Any, X: Any = None, tol: float = 1e-6) -> None:
    """The two then share their arrays. X is the training rows, if they are at hand.

    The scores of a linear kernel may differ by `tol`.
    """
    is_kernel_machine = isinstance(theirs, libsvm.MACHINES)
    ours = libsvm.with_exact_expansion(ours, tol) if is_kernel_machine else ours
    withheld = _WITHHELD if is_kernel_machine else _WITHHELD | _SUPPORT
    vars(theirs).pop("feature_names_in_", None)
    for name, value in vars(ours).items():
        is_derived = isinstance(getattr(type(theirs), name, None), property)
        if name.endswith("_") and name not in withheld and not is_derived:
            setattr(theirs, name, value)
    if is_kernel_machine:
        libsvm.copy_machine(ours, theirs, X)
    elif isinstance(theirs, LinearDiscriminantAnalysis):
        width = len(ours.explained_variance_ratio_) if hasattr(ours, "scalings_") else 0
        theirs._max_components = theirs._n_features_out = width
    elif isinstance(theirs, LogisticRegressionCV):
        logistic.copy_choice(ours, theirs)
    elif isinstance(theirs, RidgeClassifier | RidgeClassifierCV):
        theirs._label_binarizer = _binarizer(ours)


def _binarizer(ours: Any) -> LabelBinarizer:
    is_multilabel = getattr(ours, "_is_multilabel", False)
    labels = np.eye(len(ours.classes_), dtype=int) if is_multilabel else np.asarray(ours.classes_)
    return LabelBinarizer(neg_label=-1).fit(labels)
