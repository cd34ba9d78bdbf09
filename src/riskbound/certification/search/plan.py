"""The candidates of a search, with their weights and warm starts.

All of it is fixed before a held-out row is looked at. Those rows may then decide whether a
candidate is fitted, but never how, so the bound holds for whichever the search ends on.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid

from riskbound.certification.wrappers.lookup import has_preprocessing, only_transforms, takes_kernel
from riskbound.models.strength import effective_C
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import core, walk

AXES = ("C", "gamma")  # Along each, the classes of models are nested.


class Plan:
    """With `allowance` it is a lattice, of which a search tries only the part that it climbs.

    The allowance is the work, in multiply-adds, after which no more kernel machines are begun.
    """

    def __init__(
        self, estimator: Any, grid: Any, prior: Any = None, allowance: float | None = None
    ) -> None:
        self.estimator, self.allowance = estimator, allowance
        self.params: list[dict[str, Any]] = list(ParameterGrid(grid or {}))
        self.weights = _weights(prior, grid or {}, len(self.params))
        # This also finds a misspelt parameter before anything is fitted.
        self.models = [self.fresh(index) for index in range(len(self.params))]
        if any(map(only_transforms, self.models)):
            raise InputError(
                "With a param_grid, every candidate must end in a classifier. Add one to the "
                "pipeline, or drop the grid to try the built-in candidates."
            )
        numbers: dict[object, int] = {}
        self.preprocessing = [
            numbers.setdefault(_preprocessing_key(model, params), len(numbers))
            for model, params in zip(self.models, self.params, strict=True)
        ]
        self._lines = {axis: self._lines_along(axis) for axis in AXES}

    def __len__(self) -> int:
        return len(self.params)

    def fresh(self, index: int) -> Any:
        return clone(self.estimator).set_params(**clone(self.params[index], safe=False))

    def order(self) -> list[int]:
        """Likeliest first, and outwards from the middle of a grid. Preprocessing changes seldom."""
        return sorted(
            range(len(self)),
            key=lambda i: (self.preprocessing[i], -self.weights[i], self._steps_from_hub(i), i),
        )

    def hubs(self) -> list[int]:
        """Where a climb begins: the likeliest candidate of each family."""
        return [index for index in self.order() if not self._steps_from_hub(index)]

    def parent(self, index: int) -> int | None:
        """The candidate whose solution this one starts from: the next along C towards the hub."""
        line = self._lines["C"][index]
        place, hub = line.index(index), self._hub(line)
        return None if place == hub else line[place + (1 if place < hub else -1)]

    def rays(self, index: int) -> Iterator[list[int]]:
        """The candidates in each direction along each axis, nearest first."""
        for lines in self._lines.values():
            line = lines[index]
            place = line.index(index)
            yield from (line[place + 1 :], line[:place][::-1])

    def neighbours(self, index: int) -> list[int]:
        """A step along each axis, then along the ridge where more C makes up for less gamma."""
        more_c, less_c, *_ = rays = [ray[:1] for ray in self.rays(index)]
        rays += [list(self.rays(step))[3][:1] for step in more_c]
        rays += [list(self.rays(step))[2][:1] for step in less_c]
        return [step for ray in rays for step in ray]

    def _hub(self, line: list[int]) -> int:
        middle = (len(line) - 1) / 2
        return min(range(len(line)), key=lambda at: (-self.weights[line[at]], abs(at - middle)))

    def _steps_from_hub(self, index: int) -> int:
        lines = (lines[index] for lines in self._lines.values())
        return sum(abs(line.index(index) - self._hub(line)) for line in lines)

    def _lines_along(self, axis: str) -> list[list[int]]:
        """For each candidate, those that differ from it in `axis` alone, in rising order."""
        found: dict[object, dict[float, int]] = defaultdict(dict)
        for index, model in enumerate(self.models):
            value = effective_C(core(model)) if axis == "C" else getattr(core(model), axis, None)
            if isinstance(value, Real) and 0 < float(value) < math.inf:
                line = found[self.preprocessing[index], _settings_but(axis, model)]
                line.setdefault(float(value), index)
        lines = [[index] for index in range(len(self))]
        for line in found.values():
            members = [line[value] for value in sorted(line)]
            for index in members:
                lines[index] = members
        return lines


def _settings_but(axis: str, model: Any) -> str:
    is_logistic = axis == "C" and isinstance(core(model), LogisticRegression)
    along = {axis, "alpha"} if is_logistic else {axis}
    settings = {name: value for name, value in vars(core(model)).items() if name not in along}
    return repr([*map(type, walk(model)), settings])


def _preprocessing_key(candidate: Any, params: dict[str, Any]) -> object:
    """Equal for candidates that differ only in their last step."""
    if has_preprocessing(candidate):
        last = candidate.steps[-1][0]
        params = {name: value for name, value in params.items() if name.split("__")[0] != last}
        return takes_kernel(candidate), *((name, id(value)) for name, value in params.items())
    return takes_kernel(candidate)


def _weights(prior: Any, grid: Any, count: int) -> Floats:
    if prior is None:
        return np.full(count, 1 / count)
    if isinstance(prior, str) and prior == "simplest-first":
        weights = 1 / (1 + np.array(list(_positions(grid))))
    else:
        is_numeric = not isinstance(prior, str) and np.asarray(prior).dtype.kind in "iuf"
        weights = np.asarray(prior if is_numeric else [], np.float64)
    if weights.shape != (count,) or not np.all((weights > 0) & (weights < math.inf)):
        raise InputError(
            f"prior must be 'simplest-first', or a positive weight for each of the {count} "
            f"candidates, not {prior!r}."
        )
    return weights / weights.sum()


def _positions(grid: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> Iterator[int]:
    """How far down the user's lists each candidate is, in all."""
    for start, part in enumerate([grid] if isinstance(grid, Mapping) else grid):
        places = ParameterGrid({name: range(len(values)) for name, values in part.items()})
        yield from (start + sum(each.values()) for each in places)
