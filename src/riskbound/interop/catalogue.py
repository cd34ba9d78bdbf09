"""The classes that replace scikit-learn's of the same name. Reading this imports none of them."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

DROP_INS = {
    "discriminant_analysis": ("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"),
    "linear_model": (
        "LinearRegression",
        "LogisticRegression",
        "LogisticRegressionCV",
        "Ridge",
        "RidgeCV",
        "RidgeClassifier",
        "RidgeClassifierCV",
    ),
    "svm": ("SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM"),
}
MODULE_OF = {name: module for module, names in DROP_INS.items() for name in names}


def our_class(name: str) -> Any:
    return getattr(import_module("riskbound"), name)


def their_class(name: str) -> Any:
    """scikit-learn's own, even if another library has put a subclass in its place."""
    found = getattr(import_module(f"sklearn.{MODULE_OF[name]}"), name)
    return next(kind for kind in found.__mro__ if kind.__module__.startswith("sklearn."))


def namespace(module: str) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """`__all__`, `__getattr__` and `__dir__` for our module of this name."""
    names = DROP_INS[module]

    def load(name: str) -> Any:
        if name not in names:
            raise AttributeError(
                f"module 'riskbound.{module}' has no attribute {name!r}. It has "
                f"{', '.join(names)}. Import the rest from sklearn.{module}."
            )
        return our_class(name)

    return list(names), load, lambda: list(names)
