"""Single values of a model's columns: those that a user names, and those that are usual."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, TypedDict

import numpy as np

from riskbound.formula.columns import ColumnSource, Profile, read_again
from riskbound.formula.effects import categories_of, predictors
from riskbound.formula.encoding import Encoding
from riskbound.formula.expansions import quantiles
from riskbound.formula.values import Factor, Gappy, level_name, present, split_gaps
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, recording, suggestion
from riskbound.tables.parsing.matching import match_levels, match_names

SHARES = (0.5, 0.1, 0.25, 0.75, 0.9)
_GAP_WORDS = ("na", "nan", "none", "missing")

Value = float | str | bool | None  # As a formula sees it, so a date is a number. None is a gap.


class Landmarks(TypedDict):
    values: list[Any]  # The reference level or the median, and then the others in their order.
    names: list[str] | None  # Those of the levels, if the values stand for categories.
    has_gaps: bool


def landmarks(
    encoding: Encoding, columns: Mapping[str, Any], weights: Floats
) -> dict[str, Landmarks]:
    found: dict[str, Landmarks] = {}
    stepped = predictors(encoding)
    for name in encoding.profiles:
        value, gaps = present(columns[name]), split_gaps(columns[name])[1]
        is_flag = not isinstance(value, Factor) and np.isin(value, (0, 1)).all()
        is_category = isinstance(value, Factor) or is_flag or stepped.get(name)
        if is_category and (categories := categories_of(encoding, name, value)):
            values, names = categories[0].levels, categories[1]
        else:
            own = weights[~gaps] if gaps.any() else weights
            is_moment = encoding.profiles[name]["kind"] == "seconds"  # Round ones are not short.
            values, names = _spread(value, own, bool(stepped.get(name)) or is_moment), None
        found[name] = {"values": values, "names": names, "has_gaps": bool(gaps.any())}
    return found


def _spread(x: Floats, weights: Floats, observed: bool) -> list[float]:
    """Quantiles that are short to write or, if they must be, `observed`."""
    points = quantiles(x, weights, SHARES) if np.ptp(weights) else np.quantile(x, SHARES)
    if not np.ptp(points):
        points = np.array([points[0], x.min(), x.max()])
    if observed:
        return list(dict.fromkeys(float(x[np.abs(x - point).argmin()]) for point in points))
    most = 0 if np.all(x % 1 == 0) else 300

    def short(point: float) -> float:
        size = min(float(np.ptp(points)), abs(point)) or 1.0
        return round(float(point), min(most, 1 - math.floor(math.log10(size)))) + 0.0

    return list(dict.fromkeys(np.clip([*map(short, points)], x.min(), x.max()).tolist()))


class Settings:
    """A fit that was saved before there were landmarks has none."""

    def __init__(self, encoding: Encoding, landmarks: Mapping[str, Landmarks]) -> None:
        self.encoding, self.landmarks = encoding, landmarks

    def read(self, given: Any, role: str) -> dict[str, list[Value]]:
        """A user's dict, in which each column has a value or several."""
        if not isinstance(given, Mapping):
            raise InputError(f"{role} must be a dict of columns, as in {{'age': 60}}: {given!r}.")
        found = {}
        for key, values in given.items():
            several = np.iterable(values) and not isinstance(values, str)
            name, values = self.column_named(key), list(values) if several else [values]
            if not values:
                raise InputError(f"{role} gives no value for {name!r}.")
            found[name] = [self._value(name, each) for each in values]
        return found

    def column_named(self, key: object) -> str:
        names = list(self.encoding.profiles)
        if (name := match_names([str(key)], names)[0]) is None:
            hint = suggestion(str(key), names, names) if names else ""
            raise InputError(f"The model's terms use no column {key!r}. {hint}".strip())
        return name

    def usual(self, name: str) -> Any:
        if name not in self.landmarks:
            raise InputError(f"This saved fit has no usual value for {name!r}. Give it one.")
        return self.landmarks[name]["values"][0]

    def column(self, name: str, values: list[Any]) -> Any:
        """These values, as a formula takes them."""
        profile, known = self.encoding.profiles[name], [v for v in values if v is not None]
        if profile["kind"] == "text":
            codes = np.array([profile["levels"].index(value) for value in known], int)
            column: Any = Factor(profile["levels"], codes)
        else:
            column = np.array(known, bool if profile["kind"] == "truth" else float)
        gaps = np.array([value is None for value in values])
        return Gappy.around(column, gaps) if gaps.any() else column

    def spelt(self, name: str, value: Any) -> str:
        marks = self.landmarks.get(name)
        if value is None:  # Results are remembered by name, so a gap must not read like a level.
            return "(missing)" if marks and "missing" in (marks["names"] or ()) else "missing"
        if marks and marks["names"] and value in marks["values"]:
            label = marks["names"][marks["values"].index(value)]
            if label != level_name(marks["values"][marks["values"].index(value)]):
                return label
        return _spelt(value, self.encoding.profiles[name])

    def _value(self, name: str, given: Any) -> Value:
        profile, marks = self.encoding.profiles[name], self.landmarks.get(name)
        given = given.item() if isinstance(given, np.number | np.bool_ | np.str_) else given
        names = (marks and marks["names"]) or profile.get("levels", [])
        if marks and isinstance(given, str) and (at := match_levels([given], names)[0]) >= 0:
            return marks["values"][at]
        with recording(quietly=True):
            value, gaps = read_again(ColumnSource({name: [given]}).series(name), profile)
        is_gap = str(given).casefold() in _GAP_WORDS
        if isinstance(value, Factor):
            if 0 <= value.codes[0] < len(profile["levels"]):
                return value.levels[value.codes[0]]
        elif not gaps[0] and np.isfinite(value[0]):
            return value[0].item()
        if is_gap and name in self.encoding.gaps.kept:
            return None
        if is_gap:
            raise InputError(f"The model drops the rows in which {name!r} is missing. See is.na().")
        known = f" Its levels are {listed(names, 10)}." if names else ""
        raise InputError(f"{given!r} is not a value of {name!r}.{known}")


def as_date(value: float, profile: Profile) -> datetime | None:
    if profile["kind"] not in ("days", "seconds") or profile.get("is_duration"):
        return None
    return datetime(1970, 1, 1) + timedelta(**{profile["kind"]: value})


def _spelt(value: Any, profile: Profile) -> str:
    if profile["kind"] in ("text", "truth"):
        return level_name(bool(value) if profile["kind"] == "truth" else value)
    if profile.get("is_time"):
        return str(timedelta(seconds=round(3600 * value)))
    if date := as_date(value, profile):
        return str(date).removesuffix(" 00:00:00")
    return level_name(float(value))
