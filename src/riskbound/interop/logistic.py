"""Logistic regression's arguments and attributes, between our classes and each release's.

scikit-learn 1.10 has `alpha` for 1 / `C`, has no `penalty`, and lays out the results of
`LogisticRegressionCV` by fold. Our classes take the arguments of every release.
"""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from riskbound.models.strength import effective_C, is_deprecated, is_unset, reciprocal

HAS_ALPHA = hasattr(LogisticRegression(), "alpha")
_SPELLINGS = {"alpha": ("C", 1), "alphas": ("Cs", 10)}  # The older name, and the default of both.


def our_settings(theirs: dict[str, Any], X: Any) -> dict[str, Any]:
    """Raises a ValueError for arguments that ours would take, but not as scikit-learn does."""
    settings = dict(theirs)
    for new in settings.keys() & _SPELLINGS.keys():
        old, default = _SPELLINGS[new]
        if not is_deprecated(settings[old]) and not is_unset(settings.pop(new), default):
            raise ValueError(f"both {new} and {old} are set.")
    if "alphas" in theirs and theirs["class_weight"] is not None:
        raise ValueError("riskbound does not weigh the scores of the folds by class_weight.")
    if settings["solver"] == "auto":  # Named, so that a filter on that solver's warning holds.
        rows, columns = X.shape if len(getattr(X, "shape", ())) == 2 else (0, 0)
        descent = "newton-cd-gram" if rows >= columns else "newton-cd"
        has_l1 = np.any(settings.get("l1_ratio", settings.get("l1_ratios")))
        settings["solver"] = descent if has_l1 else "lbfgs"
    return settings


def their_settings(ours: Any, chosen: dict[str, Any]) -> dict[str, Any]:
    """`chosen` holds the arguments of ours that scikit-learn's class has too."""
    replaced = {"C", "Cs", "alpha", "alphas"}
    if HAS_ALPHA:
        replaced |= {"dual", "intercept_scaling", "l1_ratio", "l1_ratios", "use_legacy_attributes"}
    settings = {
        name: value
        for name, value in chosen.items()
        if name not in replaced and not is_deprecated(value)
    }
    ratios = getattr(ours, "l1_ratio", getattr(ours, "l1_ratios", None))
    ratios = None if isinstance(ratios, str) else ratios
    implied = {"l1": 1.0, "l2": 0.0}.get(ours.penalty)
    has_l1 = implied or np.any(ratios)
    # Older releases, and skl2onnx, take "liblinear" for one class against the rest.
    is_ovr = ours.solver == "liblinear" and len(getattr(ours, "classes_", ())) > 2
    is_unknown = ours.solver.startswith("newton-cd") and not HAS_ALPHA
    if ours.solver in ("auto", "irls") or is_ovr or is_unknown:
        settings["solver"] = "saga" if has_l1 else "lbfgs"
    if hasattr(ours, "Cs"):
        if HAS_ALPHA and (implied is not None or ratios is not None):
            settings["l1_ratios"] = ratios if implied is None else (implied,)
        return settings | _grid(ours)
    if not HAS_ALPHA:
        return settings | {"C": effective_C(ours)}
    alpha = reciprocal(effective_C(ours)) if ours.alpha is None else ours.alpha
    ratio = (ratios or 0.0) if implied is None else implied
    return settings | {"alpha": 0.0 if ours.penalty is None else alpha, "l1_ratio": ratio}


def _grid(ours: Any) -> dict[str, Any]:
    has_alphas = ours.alphas is not None
    grid = ours.alphas if has_alphas else ours.Cs
    if is_deprecated(grid):
        return {}
    is_same = has_alphas == HAS_ALPHA or isinstance(grid, Integral)
    return {"alphas" if HAS_ALPHA else "Cs": grid if is_same else reciprocal(grid)}


def copy_choice(ours: Any, theirs: Any) -> None:
    """Complete the attributes of scikit-learn's `LogisticRegressionCV`, which has ours so far."""
    if not HAS_ALPHA:
        del theirs.alpha_, theirs.alphas_
        return
    theirs._C_, theirs._Cs_ = ours.C_, ours.Cs_  # `C_` and `Cs_` are deprecated properties.
    if ours.l1_ratios_[0] is None:
        theirs.l1_ratios_ = np.array(theirs.l1_ratios, np.float64)
    is_legacy = theirs.use_legacy_attributes and not is_deprecated(theirs.use_legacy_attributes)
    if is_legacy or not isinstance(ours.scores_, dict):
        return

    def by_fold(values: np.ndarray) -> np.ndarray:
        return values.swapaxes(1, 2) if ours.n_iter_.ndim == 4 else values[:, None]

    theirs.scores_ = by_fold(next(iter(ours.scores_.values())))
    theirs.coefs_paths_ = by_fold(np.stack(list(ours.coefs_paths_.values()), axis=-2))
    theirs.n_iter_ = by_fold(ours.n_iter_[0])
    theirs._C_, theirs.alpha_ = float(ours.C_[0]), float(ours.alpha_[0])
    ratio = ours.l1_ratio_[0]
    theirs.l1_ratio_ = float(theirs.l1_ratios_[0] if ratio is None else ratio)
