"""Which models hold training rows, and so must be kept as the data is."""

from typing import Any

from riskbound.formats.registry import name_of

_BASES = ("GaussianBasis", "NystroemBasis", "SigmoidBasis")


def rows_held(value: Any) -> list[str]:
    """In what form a saved model, with all its parts, holds training rows. Empty if in none."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        parts = (each for each in value if not isinstance(each, str | int | float))
        return sorted({form for each in parts for form in rows_held(each)})
    if (name := name_of(type(value))) is None or hasattr(value, "_to_data"):
        return []
    state = vars(value)
    if "support_vectors_" in state and state["support_vectors_"].shape[0]:
        return ["support vectors"]
    if name in _BASES and "n_features_out_" in state:
        return ["the centres of a basis"]
    return rows_held(state)


def about_rows(holder: object, forms: list[str]) -> str:
    return f"{holder} holds training rows, as {' and '.join(forms)}."


def about_private_file(path: object, forms: list[str]) -> str:
    return f"{about_rows(path, forms)} Only its owner can read it: share it as you would the data."
