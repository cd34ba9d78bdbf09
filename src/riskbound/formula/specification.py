"""From a formula and a table to the rows, columns and classes of a model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskbound.formula import strata
from riskbound.formula.columns import ColumnSource, profile_of, read
from riskbound.formula.encoding import Encoding, require_defined
from riskbound.formula.gaps import GapRules
from riskbound.formula.outcomes import (
    Order,
    Outcome,
    arranged,
    flag_alphabetical_order,
    read_outcome,
)
from riskbound.formula.syntax import Node
from riskbound.formula.terms import Formula
from riskbound.formula.values import Factor, take
from riskbound.inference.sample import PartitionedSample, Sample, Units
from riskbound.inference.study import Study
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.options import MissingValues

_UNUSED_ORDER = (
    "The outcome's levels are taken as unordered. If they lie on a scale, list them as the order "
    "(--order, or order= in logit) to fit proportional odds. If not, --order none or order=False "
    "says so."
)


class Cases:
    """The rows that count: those with no gap in a column that is used, and a weight above 0.

    `columns` and `extras` hold each column's value and its gaps, by name and by role.
    """

    def __init__(
        self,
        n_rows: int,
        columns: Mapping[str, tuple[Any, ...]],
        extras: Mapping[str, tuple[Any, ...]],
        given: Mapping[str, Any],
    ) -> None:
        for role in extras.keys() & {"weights", "offset"}:
            _require_numbers(role, *extras[role][:2])
        counts = extras["weights"][0] != 0 if "weights" in extras else np.ones(n_rows, bool)
        named = {v if isinstance(v, str) else role: extras[role] for role, v in given.items()}
        gaps = {
            name: gap & counts for name, (_, gap, *_) in {**columns, **named}.items() if gap.any()
        }
        self.missing = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
        self.positions = np.flatnonzero(counts & ~np.any([*gaps.values()], axis=0))
        self.dropped = int(counts.sum()) - len(self.positions)

        chosen = self.positions if len(self.positions) < n_rows else slice(None)
        self.columns: Mapping[str, Any] = {
            name: take(value, chosen) for name, (value, *_) in columns.items()
        }
        values = {role: take(value, chosen) for role, (value, *_) in extras.items()}
        self.weights: Floats = np.array(values.get("weights", np.ones(len(self.positions))), float)
        self._offset: Floats | None = values.get("offset")

    def offset_with(self, terms: Floats | None) -> Floats | None:
        """The offset that was given, plus that of the formula's offset() terms."""
        return terms if self._offset is None else self._offset + (0.0 if terms is None else terms)


class _Taken(Mapping[str, Any]):
    """Some rows of each column, copied only when they are wanted, which a fit alone does not."""

    def __init__(self, columns: Mapping[str, Any], rows: Ints) -> None:
        self._columns, self._rows, self._taken = columns, rows, dict[str, Any]()

    def __getitem__(self, name: str) -> Any:
        if name not in self._taken:
            self._taken[name] = take(self._columns[name], self._rows)
        return self._taken[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class TrainingCases(Cases):
    """Those of a table in memory, whose cells decide how each column is read."""

    def __init__(self, source: ColumnSource, formula: Formula, given: Mapping[str, Any]) -> None:
        source.used_by([formula.outcome, *formula.mentioned.values()])
        self.predictors = source.used_by([*formula.variables.values(), *formula.offsets])
        matching = source.used_by(formula.strata)
        names = dict.fromkeys([*source.used_by([formula.outcome]), *self.predictors, *matching])
        outcome = formula.outcome.value if formula.outcome.kind == "name" else None
        columns = {x: read(source.series(x), source.declared, x == outcome) for x in names}
        columns = GapRules(formula).applied(columns)
        extras = {role: read(source.argument(value, role)) for role, value in given.items()}
        super().__init__(source.n_rows, columns, extras, given)
        if not len(self.positions):
            reason = f"a missing value, in {listed(self.missing)}" if self.missing else "weight 0"
            raise InputError(f"No rows are left to fit: every row has {reason}.")
        self.profiles = {n: profile_of(self.columns[n], how) for n, (*_, how) in columns.items()}
        self.clusters = self.sets = None
        if "cluster" in given:
            ranks = strata.ranks(source.argument(given["cluster"], "cluster"))
            self.clusters = strata.numbered(ranks[self.positions])
        if matching:
            self.sets = strata.numbered(strata.sets_in(source, formula.strata)[self.positions])

    def keep(self, rows: Ints) -> None:
        """Go on with these rows, which may repeat."""
        self.positions, self.weights = self.positions[rows], self.weights[rows]
        self.columns = _Taken(self.columns, rows)
        self._offset = None if self._offset is None else self._offset[rows]
        self.clusters = None if self.clusters is None else strata.numbered(self.clusters[rows])
        self.sets = None if self.sets is None else strata.numbered(self.sets[rows])


def _require_numbers(role: str, values: Any, gaps: Any) -> None:
    if isinstance(values, Factor):
        raise InputError(
            f"The {role} must be numbers, not text such as {listed(values.levels, 3)}."
        )
    wrong = ~gaps & (np.isinf(values) | ((values < 0) & (role == "weights")))
    for row in np.flatnonzero(wrong)[:1]:
        raise InputError(
            f"The {role} cannot be {values[row]:g}, as in row {row + 1:,} (counting from 1)."
        )


def _value(encoding: Encoding, rows: Cases, node: Node) -> Any:
    value = encoding.value(node, rows.columns, rows.weights)
    require_defined(value, node, rows.positions)
    return value


class Choices(NamedTuple):
    """What the user has said of the levels."""

    event: Any
    reference: Any
    order: Order
    original: ColumnSource | None = None  # Has the columns' own types, if the table is a sample.


class Specification(NamedTuple):
    rows: TrainingCases
    encoding: Encoding
    sample: Sample | PartitionedSample
    study: Study


def specify(
    formula: str,
    table: Any,
    given: Mapping[str, Any],
    choices: Choices,
    missing: MissingValues = None,
    stands_for: Floats | None = None,
) -> Specification:
    """`given` has the weights, offset and cluster. A sample's rows each `stands_for` several."""
    source = ColumnSource(table, missing)
    named = {role: value for role, value in given.items() if isinstance(value, str)}
    parsed = Formula(formula, [name for name in source.names if name not in named.values()])
    rows = TrainingCases(source, parsed, given)
    if stands_for is not None:
        rows.weights *= stands_for[rows.positions]

    encoding = Encoding(formula, parsed.dot)
    encoding.profiles.update({n: rows.profiles[n] for n in rows.predictors})
    node = parsed.outcome
    outcome_name = node.value if node.kind == "name" else str(node)
    event, reference, order, original = choices
    if not isinstance(reference, Mapping):
        reference = {} if reference is None else {outcome_name: reference}
    references = dict(reference)
    own = [outcome_name, *(n.value for n in node.names() if n.value not in rows.predictors)]
    chosen = next((references.pop(name) for name in own if name in references), None)
    is_open = order is None and event is None and chosen is None
    may_be_proportion = "weights" in given and (is_open or order is False)
    trials = rows.weights if may_be_proportion else None
    outcome = read_outcome(node, partial(_value, encoding, rows), rows.positions, trials)
    notes, levels, used = [], outcome.classes.levels, source.used_by([node])
    declared = {(original or source).declares_order(name) for name in used}
    if len(levels) > 2 and not parsed.strata:
        if is_open and node.kind == "name" and True in declared:
            order = True
        elif order is None and declared - {False}:
            notes.append(_UNUSED_ORDER)
            if is_open:  # Else the reference shows that the user meant unordered classes.
                notify(_UNUSED_ORDER)
        elif order is True and True not in declared and rows.profiles[used[0]]["kind"] == "text":
            flag_alphabetical_order(levels)
    outcome = arranged(outcome, node, event, chosen, order)
    if outcome.ordered and not (parsed.intercept or parsed.strata):
        raise InputError(
            "An ordered outcome has cut-points for an intercept. Remove the - 1 or + 0."
        )
    if outcome.is_proportion:
        rows.weights = np.ones(len(rows.positions))
    if outcome.counts is not None and not (has_trials := outcome.counts.any(axis=1)).all():
        notes.append(f"Left out {counted(int((~has_trials).sum()), 'row')} with no trials.")
        rows.keep(kept := np.flatnonzero(has_trials))
        outcome = outcome.take(kept)

    X, offsets, _ = encoding.learn(rows.columns, rows.weights, rows.positions, references)
    labels = {role: named.get(role, "as given") for role in given}
    offset_names = [*map(str, parsed.offsets), *filter(None, [labels.get("offset")])]
    study = Study(
        outcome_name,
        outcome.classes.levels,
        encoding.names(),
        encoding.terms(),
        formula=" ".join(formula.split()),
        references=encoding.references(),
        missing=rows.missing,
        dropped=rows.dropped,
        weights=None if outcome.is_proportion else labels.get("weights"),
        offset=" + ".join(offset_names) or None,
        ordered=outcome.ordered,
        notes=notes,
    )
    sample, study = _sample(X, offsets, outcome, rows, parsed, study)
    if rows.clusters is not None:
        study = replace(study, cluster=f"{labels['cluster']} ({rows.clusters.max() + 1:,})")
    return Specification(rows, encoding, sample, study)


def _sample(
    X: Floats,
    offsets: Floats | None,
    outcome: Outcome,
    rows: TrainingCases,
    formula: Formula,
    study: Study,
) -> tuple[Sample, Study]:
    """Sets that say nothing go, and counts become weighted rows. `rows` is made to match."""

    def keep(kept: Ints) -> None:
        nonlocal X, offsets
        X = np.ascontiguousarray(X).take(kept, axis=0)
        offsets = None if offsets is None else offsets[kept]
        rows.keep(kept)

    if (sets := rows.sets) is not None:
        kept = strata.informative_rows(sets, outcome, formula.outcome)
        study = strata.described(study, formula.strata, sets, kept)
        keep(kept)
        outcome = outcome.take(kept)
    origins, labels, counts = outcome.cells()
    groups = None if origins is None else Units(origins, rows.weights)
    if groups:
        study = replace(study, groups=float(rows.weights.sum()))
        keep(groups.of_rows)
    sample = Sample(
        X,
        labels,
        len(study.classes),
        rows.weights * counts,
        formula.intercept,
        rows.offset_with(offsets),
        rows.clusters,
        outcome.ordered,
        groups,
        None if rows.sets is None else strata.as_units(rows.sets, rows.weights, rows.clusters),
    )
    return sample, study
