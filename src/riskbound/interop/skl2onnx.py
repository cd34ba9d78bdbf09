"""Teaching skl2onnx our classes, which it looks up by their exact type."""

import warnings
from typing import Any

from riskbound.interop.catalogue import MODULE_OF, our_class
from riskbound.interop.conversion import to_sklearn


def register_skl2onnx() -> None:
    """Let skl2onnx convert riskbound's classes as it does scikit-learn's of the same names."""
    from skl2onnx import update_registered_parser

    for name in MODULE_OF:
        update_registered_parser(our_class(name), _parse)


def _parse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    from skl2onnx._parse import _parse_sklearn

    theirs = to_sklearn(model)
    if hasattr(theirs, "break_ties") and len(theirs.classes_) > 2:
        warnings.warn(
            "skl2onnx gives tied votes to the first class, where riskbound breaks them by score. "
            "For the same labels on every row, use riskbound.export.",
            stacklevel=2,
        )
    if given := scope.options:
        given[id(theirs)] = given.get(type(model), {}) | given.get(id(model), {})
    return _parse_sklearn(scope, theirs, inputs, custom_parsers)
