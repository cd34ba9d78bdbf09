"""Rewrite the tree of a file in format 1 as format 2 would hold it.

Format 1 held an instance as all its attributes, under their names in Python.
"""

from typing import Any

from riskbound.formats.registry import RECORDS

_EMPTY = {"type": "tuple", "items": []}
_NO_PAIRS = {"type": "dict", "keys": [], "values": []}
_NUMBER_COLUMN = dict.fromkeys(("sizes", "codes"), _EMPTY) | {
    "step": 0.0,
    "is_time": False,
    "seeks_codes": False,
    "is_plain": True,
    "is_raw": False,
}
# Format 1 read text that was not Unicode as Windows-1252.
_LAYOUT = {"gaps": _EMPTY, "missing": _EMPTY, "sheet": None, "encoding": "cp1252"}
_BLANK_LAYOUT = {
    **dict.fromkeys(("target", "index_base", "spellings", "source", "sha256", "weight", "group")),
    **dict.fromkeys(("separator", "decimal_commas", "date_orders")),
    **dict.fromkeys(("columns", "notices"), _EMPTY),
}
_STUDY = dict.fromkeys(("groups", "strata", "sets", "dropped_sets")) | {
    "ordered": False,
    "notes": [],
}
# The fields that format 1 lacked, with the values that keep a model's behaviour.
_ADDED: dict[str, dict[str, Any]] = {
    "CertifiedClassifier": {"independent": False}
    | dict.fromkeys(("selection", "points", "require")),
    "LogisticRegression": {"alpha": None},
    "Certificate": {"findings": _EMPTY, "rates": _NO_PAIRS},
    "Evidence": {"gains": _NO_PAIRS, "segments": [], "abstained": None, "sets": None},
    "TableEncoder": dict.fromkeys(("last_year", "missing", "text"))
    | {"max_ngrams": 0, "standardise": True},
    "Layout": _LAYOUT,
    "NumberColumn": _NUMBER_COLUMN,
    "DateColumn": _NUMBER_COLUMN,
    "CategoryColumn": {"words": _EMPTY, "declared": _EMPTY},
}
_ADDED_BY_FIT: dict[str, dict[str, Any]] = {
    "CertifiedClassifier": dict.fromkeys(("group_column", "profile", "reference"))
    | {"findings": _EMPTY, "selection": "bound"},
}


def from_format_1(tree: Any) -> Any:
    if isinstance(tree, list):
        return [from_format_1(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "state" not in tree or tree["type"] not in RECORDS:
        return {key: from_format_1(item) for key, item in tree.items()}
    state = {key: from_format_1(item) for key, item in tree["state"].items()}
    if tree["type"] == "LogitFit":
        state = {f"{key}_": item for key, item in _pairs(state["data"]).items()}
        state["study_"]["keys"] += list(_STUDY)
        state["study_"]["values"] += list(_STUDY.values())
        state["_layout"] = _record("Layout", dict(_BLANK_LAYOUT))
    return _record(tree["type"], state)


def _record(name: str, state: dict[str, Any]) -> dict[str, Any]:
    """A fitted attribute began or ended with an underscore, and is a field without it."""
    record, output = RECORDS[name], state.pop("_sklearn_output_config", None)
    params, fitted, extra = dict(_ADDED.get(name, {})), {}, {}
    for key, item in state.items():
        if key in record.params:
            params[key] = item
        elif key != key.strip("_") and key.strip("_") in record.fitted:
            fitted[key.strip("_")] = item
        elif not (name.startswith("sklearn.") and key.startswith("_")):
            extra[key] = item
    if fitted:
        absent = {key: None for key, field in record.fitted.items() if field.is_optional}
        fitted = absent | _ADDED_BY_FIT.get(name, {}) | fitted
    sections = {"params": params, "fitted": fitted or None, "output": output, "extra": extra}
    return {"type": name, **sections}


def _pairs(tree: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(tree["keys"], tree["values"], strict=True))
