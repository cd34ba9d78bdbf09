"""From a table's columns to the model's, coded and named as R's `model.matrix` does."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from riskbound.formula.columns import Profile
from riskbound.formula.functions import evaluate
from riskbound.formula.gaps import GapRules
from riskbound.formula.syntax import Node, quoted
from riskbound.formula.terms import Formula
from riskbound.formula.values import (
    Expansion,
    Factor,
    Gappy,
    Unusable,
    column,
    level_name,
    present,
    split_gaps,
    take,
)
from riskbound.inference.hypotheses import Term
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, notify
from riskbound.runtime.threads import parallel_map, spans

MAX_COLUMNS = 5000
MANY_LEVELS = 50  # More than this, and than half the rows, and a column is taken for an identifier.
BLOCK_VALUES = 2**17


class Encoded(NamedTuple):
    X: Floats  # Without the column of ones.
    offset: Floats | None
    undefined: Bools  # Rows in which some variable has no finite value.


@dataclass(frozen=True)
class Encoding:
    """All that is learnt from the training rows is in these fields, as plain data."""

    text: str
    dot: list[str]
    profiles: dict[str, Profile] = field(default_factory=dict)  # By column.
    states: dict[str, Any] = field(default_factory=dict)  # Knots and centres, by call.
    levels: dict[str, list[str]] = field(default_factory=dict)  # By variable, the reference first.
    shares: dict[str, list[float]] = field(default_factory=dict)  # Of the rows, by level.
    widths: dict[str, int] = field(default_factory=dict)  # By numeric variable.

    @cached_property
    def formula(self) -> Formula:
        return Formula(self.text, self.dot)

    @cached_property
    def gaps(self) -> GapRules:
        return GapRules(self.formula)

    def learn(
        self, columns: Mapping[str, Any], weights: Floats, rows: Ints, references: Mapping[str, Any]
    ) -> Encoded:
        """Encode the training rows. `rows` are their positions in the table, for messages."""
        values, unused = {}, dict(references)
        for name, node in self.formula.variables.items():
            value, gaps = split_gaps(self.value(node, columns, weights))
            if np.all(gaps):
                raise node.error("This is missing in every row that is used. Remove it.")
            has_value = ~gaps if gaps.any() and name in self.gaps.filled else slice(None)
            require_defined(take(value, has_value), node, rows[has_value])
            if isinstance(value, Factor):
                value = value.without_unused()
                for key in names_for(node, value) & references.keys():
                    value = value.with_reference(position_of(references[key], value, key))
                    unused.pop(key, None)
                self._learn_levels(node, take(value, has_value), weights[has_value])
            else:
                self.widths[name] = value.shape[1]
            values[name] = self.filled(node, Gappy.of(value, gaps))
        for key in unused:
            those = f" Those are {listed(self.levels, 10)}." if self.levels else ""
            raise InputError(
                f"reference names {key!r}, which is not a categorical term.{those} "
                "For a column of numbers, use factor() in the formula."
            )
        if (width := sum(self._term_widths())) > MAX_COLUMNS:
            raise InputError(f"The formula makes {width:,} columns; the limit is {MAX_COLUMNS:,}.")
        offsets = [self.offset(node, columns, weights) for node in self.formula.offsets]
        for node, offset in zip(self.formula.offsets, offsets, strict=True):
            require_defined(offset, node, rows)
        return Encoded(self._matrix(values, len(rows)), _total(offsets), np.zeros(len(rows), bool))

    def encode(self, columns: Mapping[str, Any], n_rows: int) -> Encoded:
        values = {
            name: self.filled(node, self.value(node, columns))
            for name, node in self.formula.variables.items()
        }
        offsets = [self.offset(node, columns) for node in self.formula.offsets]
        undefined = np.zeros(n_rows, bool)
        for value in [*values.values(), *offsets]:
            undefined |= _undefined(value)
        with np.errstate(invalid="ignore"):
            return Encoded(self._matrix(values, n_rows), _total(offsets), undefined)

    def value(self, node: Node, columns: Mapping[str, Any], weights: Floats | None = None) -> Any:
        """A Factor or a matrix of numbers, which is `Gappy` where a kept gap reaches it."""
        value = evaluate(node, columns, self.states, weights)
        if isinstance(value, Gappy):
            return Gappy.around(self._as_variable(node, present(value), columns), value.gaps)
        return self._as_variable(node, value, columns)

    def filled(self, node: Node, value: Any) -> Any:
        """Beside its indicator, a gap is 0 or the reference level. Otherwise it stays undefined."""
        value, gaps = split_gaps(value)
        if not gaps.any() or str(node) not in self.gaps.filled:
            return value
        if not isinstance(value, Factor):
            return np.where(gaps, 0.0, value.T).T
        codes = np.where(gaps, len(value.levels), value.codes)
        return Factor([*value.levels, self.levels[str(node)][0]], codes)

    @staticmethod
    def _as_variable(node: Node, value: Any, columns: Mapping[str, Any]) -> Any:
        if isinstance(value, Expansion):
            return value.matrix
        if not isinstance(value, Factor | np.ndarray) or not any(
            n.value in columns for n in node.names()
        ):
            raise node.error("This is a constant, where a column is needed.")
        return (
            Factor.of(value) if isinstance(value, Factor) or value.dtype == bool else value[:, None]
        )

    def names(self) -> list[str]:
        """Of all the columns, the intercept's included."""
        names = ["(Intercept)"] * self.formula.intercept
        for coding in self._codings:
            parts = [
                [self._titles[name] + suffix for suffix in self._suffixes(name, full)]
                for name, full in coding
            ]
            names += [":".join(reversed(each)) for each in product(*reversed(parts))]
        return names

    def terms(self) -> list[Term]:
        ends = np.cumsum([self.formula.intercept, *self._term_widths()]).tolist()
        columns = [list(range(*ends[at : at + 2])) for at in range(len(ends) - 1)]
        sets = [frozenset(term) for term in self.formula.terms]
        interactions = [at for at, each in enumerate(sets) if len(each) > 1]
        return [
            Term(
                ":".join(map(self._titles.__getitem__, term)),
                own,
                [j for at in interactions if inner < sets[at] for j in columns[at]],
            )
            for term, own, inner in zip(self.formula.terms, columns, sets, strict=True)
        ]

    def references(self) -> dict[str, str]:
        contrasted = {name for coding in self._codings for name, full in coding if not full}
        return {
            self._titles[name]: levels[0]
            for name, levels in self.levels.items()
            if name in contrasted
        }

    @cached_property
    def labelled(self) -> dict[str, str]:
        """For each column that the model sees only through `labels`, the variable that has them."""
        variables = self.formula.variables
        used = {
            name: {each.value for each in node.names() if each.value in self.profiles}
            for name, node in variables.items()
        }
        uses = Counter(column for columns in used.values() for column in columns)
        uses.update(each.value for node in self.formula.offsets for each in node.names())
        return {
            min(used[name]): name
            for name, node in variables.items()
            if "labels" in node.keywords and [uses[column] for column in used[name]] == [1]
        }

    @cached_property
    def _titles(self) -> dict[str, str]:
        """A labelled variable goes by its column's name: raceBlack."""
        short = {name: quoted(column) for column, name in self.labelled.items()}
        return {name: short.get(name, name) for name in self.formula.variables}

    @cached_property
    def _codings(self) -> list[list[tuple[str, bool]]]:
        """For each term, its variables and whether each has a column for its reference level."""
        formula, codings = self.formula, []
        lacks_constant = not (formula.intercept or formula.strata)
        for position, term in enumerate(formula.terms):
            coding = []
            for name in term:
                is_factor = name in self.levels
                full = is_factor and (lacks_constant or formula.needs_every_level(position, name))
                lacks_constant &= not is_factor
                coding.append((name, full))
            codings.append(coding)
        return codings

    def _suffixes(self, name: str, full: bool) -> list[str]:
        if name in self.levels:
            return self.levels[name][not full :]
        return [""] if self.widths[name] == 1 else [str(k + 1) for k in range(self.widths[name])]

    def _term_widths(self) -> list[int]:
        return [prod(len(self._suffixes(*part)) for part in coding) for coding in self._codings]

    def _learn_levels(self, node: Node, factor: Factor, weights: Floats) -> None:
        count = len(factor.levels)
        if count < 2:
            raise node.error(f"This is {factor.levels[0]!r} in every row that is used. Remove it.")
        if count > max(MANY_LEVELS, weights.sum() / 2, len(weights) / 2):
            raise node.error(
                f"{node} has {count:,} levels in {len(weights):,} rows, like an identifier. "
                f"Leave it out; after a '.', write '- {node}'."
            )
        self.levels[str(node)] = [level_name(level) for level in factor.levels]
        self.shares[str(node)] = (np.bincount(factor.codes, weights) / weights.sum()).tolist()

    def offset(
        self, node: Node, columns: Mapping[str, Any], weights: Floats | None = None
    ) -> Floats:
        try:
            return column(self.filled(node, evaluate(node, columns, self.states, weights)))
        except Unusable as error:
            raise node.error(str(error)) from None

    def _indicators(self, name: str, factor: Factor) -> Floats:
        """A row for each of the factor's levels. One that training lacked is the average level."""
        known = {level: at for at, level in enumerate(self.levels[name])}
        places = [known.get(level_name(level), -1) for level in factor.levels]
        unseen = (
            [factor.levels[k] for k in np.unique(factor.codes) if k >= 0 and places[k] < 0]
            if -1 in places
            else []
        )
        if unseen:
            notify(
                f"{name} was never {listed(unseen)} in training. Such rows get the average level."
            )
        return np.vstack([np.eye(len(known)), self.shares[name]])[[*places, -1]]

    def _matrix(self, values: Mapping[str, Any], n_rows: int) -> Floats:
        indicators = {name: self._indicators(name, values[name]) for name in self.levels}
        ends = np.cumsum([0, *self._term_widths()])
        X = np.empty((n_rows, ends[-1]), order="F")

        def part(name: str, full: bool, rows: slice) -> Floats:
            if name in indicators:
                return indicators[name][values[name].codes[rows], int(not full) :]
            return values[name][rows]

        def fill(position: int) -> None:
            width = ends[position + 1] - ends[position]
            for rows in spans(n_rows, BLOCK_VALUES // width):
                block, *others = (part(name, full, rows) for name, full in self._codings[position])
                for other in others:
                    block = np.hstack([block * each[:, None] for each in other.T])
                X[rows, ends[position] : ends[position + 1]] = block

        parallel_map(fill, range(len(self._codings)))
        return X


def names_for(node: Node, factor: Factor) -> set[str]:
    """What `reference` may call a variable. In I(k > 1), the levels are not those of k."""
    has_test = any(each.kind == "operator" or each.value == "is.na" for each in node.walk())
    is_test = has_test and factor.levels[0] is False
    return {str(node), *(each.value for each in node.names() if not is_test)}


def position_of(level: object, factor: Factor, name: str) -> int:
    try:
        return factor.position(level)
    except Unusable as error:
        raise InputError(f"{name}: {error}") from None


def require_defined(value: Any, node: Node, rows: Ints) -> None:
    if len(bad := rows[_undefined(value)]):
        what = "has none of its levels" if isinstance(value, Factor) else "is not a finite number"
        more = f" and {len(bad) - 1:,} more" if len(bad) > 1 else ""
        raise node.error(f"{node} {what} in row {bad[0] + 1:,} (counting from 1){more}.")


def _undefined(value: Any) -> Bools:
    if isinstance(value := split_gaps(value)[0], Factor):
        return value.codes < 0
    return ~np.isfinite(value).all(axis=tuple(range(1, value.ndim)))


def _total(offsets: list[Floats]) -> Floats | None:
    return np.sum(offsets, axis=0) if offsets else None
