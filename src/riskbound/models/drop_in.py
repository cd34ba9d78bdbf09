"""Being an instance of scikit-learn's class of the same name, while running none of its code."""

from typing import Any

from sklearn.utils import Tags

from riskbound.runtime.sklearn_compat import SparseCoefMixin

_COMMON = ("builtins", "abc", "sklearn.base", "sklearn.utils")  # What all estimators share.


class DropInMixin:
    """For a class whose last base is scikit-learn's, since other libraries ask `isinstance`.

    Whatever that base would pass on is hidden: its solvers, its callbacks, and the properties that
    stand where our attributes do. What all estimators share, such as `get_params`, is kept.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if DropInMixin not in cls.__bases__:
            return
        # These may be a third library's, if it has patched scikit-learn.
        peers = {kind for kind in cls.__bases__[-1].__mro__ if not _is_common(kind)}
        for name in {name for kind in peers for name in vars(kind)}:
            owners = [kind for kind in cls.__mro__ if name in vars(kind)]
            if owners[0] in peers and "__" not in name:
                others = (vars(kind)[name] for kind in owners if kind not in peers)
                setattr(cls, name, next(others, NotInherited(name)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_class = True  # Even with solver="liblinear".
        return tags


class NotInherited:
    """Stands for no attribute. An instance may still set one of that name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self.name!r}")


def _is_common(kind: type) -> bool:
    return kind.__module__.startswith(_COMMON) or kind is SparseCoefMixin
