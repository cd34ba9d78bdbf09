"""From a formula and a table to the rows, columns and classes of a model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from riskbound.formula.columns import ColumnSource, profile_of, read
from riskbound.formula.encoding import Encoding, position_of, require_defined
from riskbound.formula.gaps import GapRules
from riskbound.formula.syntax import Node
from riskbound.formula.terms import Formula
from riskbound.formula.values import Factor, take
from riskbound.inference.sample import PartitionedSample, Sample
from riskbound.inference.study import Study
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed
from riskbound.tables.options import MissingValues

MAX_CLASSES = 50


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
        self.columns = {name: take(value, chosen) for name, (value, *_) in columns.items()}
        values = {role: take(value, chosen) for role, (value, *_) in extras.items()}
        self.weights: Floats = np.array(values.get("weights", np.ones(len(self.positions))), float)
        self._offset: Floats | None = values.get("offset")

    def offset_with(self, terms: Floats | None) -> Floats | None:
        """The offset that was given, plus that of the formula's offset() terms."""
        return terms if self._offset is None else self._offset + (0.0 if terms is None else terms)


class TrainingCases(Cases):
    """Those of a table in memory, whose cells decide how each column is read."""

    def __init__(self, source: ColumnSource, formula: Formula, given: Mapping[str, Any]) -> None:
        source.used_by([formula.outcome, *formula.mentioned.values()])
        self.predictors = source.used_by([*formula.variables.values(), *formula.offsets])
        names = dict.fromkeys([*source.used_by([formula.outcome]), *self.predictors])
        outcome = formula.outcome.value if formula.outcome.kind == "name" else None
        columns = {x: read(source.series(x), source.declared, x == outcome) for x in names}
        columns = GapRules(formula).applied(columns)
        extras = {role: read(source.argument(value, role)) for role, value in given.items()}
        super().__init__(source.n_rows, columns, extras, given)
        if not len(self.positions):
            reason = f"a missing value, in {listed(self.missing)}" if self.missing else "weight 0"
            raise InputError(f"No rows are left to fit: every row has {reason}.")
        self.profiles = {n: profile_of(self.columns[n], how) for n, (*_, how) in columns.items()}
        self.clusters: Ints | None = None
        if "cluster" in given:  # Long identifiers differ in digits that a float does not hold.
            ranks = source.argument(given["cluster"], "cluster").rank("dense").to_numpy()
            self.clusters = np.unique(ranks[self.positions], return_inverse=True)[1]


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


def _classes(node: Node, encoding: Encoding, rows: Cases, event: Any, reference: Any) -> Factor:
    value = encoding.value(node, rows.columns, rows.weights)
    require_defined(value, node, rows.positions)
    if not isinstance(value, Factor) and value.shape[1] > 1:
        raise node.error("The outcome must be a single column.")
    classes = Factor.of(value if isinstance(value, Factor) else value[:, 0]).without_unused()
    levels = classes.levels
    if len(levels) < 2:
        raise node.error(f"The outcome is {levels[0]!r} in every row that is used.")
    if len(levels) > MAX_CLASSES or (len(levels) > 2 and any(isinstance(v, float) for v in levels)):
        raise node.error(
            f"The outcome has {len(levels):,} values ({listed(levels, 3)}), which do not look like "
            "classes. To make it binary, write a condition such as I(y > 0). For proportions, "
            "give a row for each outcome, with its count as the weight."
        )
    if reference is not None:
        classes = classes.with_reference(position_of(reference, classes, str(node)))
    if event is None:
        return classes
    position = position_of(event, classes, str(node))
    if len(levels) > 2:
        raise node.error(
            f"event is for two classes, and there are {len(levels)}. Choose a reference instead, "
            f"or model one against the rest as I({node} == {classes.levels[position]!r})."
        )
    if reference is not None and position == 0:
        raise InputError(f"{event!r} cannot be both the event and the reference.")
    return classes.with_reference(1 - position)


class Specification(NamedTuple):
    rows: TrainingCases
    encoding: Encoding
    sample: Sample | PartitionedSample
    study: Study


def specify(
    formula: str,
    table: Any,
    given: Mapping[str, Any],
    event: Any,
    reference: Any,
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
    outcome = parsed.outcome
    outcome_name = outcome.value if outcome.kind == "name" else str(outcome)
    if not isinstance(reference, Mapping):
        reference = {} if reference is None else {outcome_name: reference}
    references = dict(reference)
    own = [outcome_name, *(n.value for n in outcome.names() if n.value not in rows.predictors)]
    chosen = next((references.pop(name) for name in own if name in references), None)
    classes = _classes(outcome, encoding, rows, event, chosen)

    X, offsets, _ = encoding.learn(rows.columns, rows.weights, rows.positions, references)
    count, offsets = len(classes.levels), rows.offset_with(offsets)
    sample = Sample(X, classes.codes, count, rows.weights, parsed.intercept, offsets, rows.clusters)
    labels = {role: named.get(role, "as given") for role in given}
    offset_names = [*map(str, parsed.offsets), *filter(None, [labels.get("offset")])]
    study = Study(
        outcome_name,
        classes.levels,
        encoding.names(),
        encoding.terms(),
        formula=" ".join(formula.split()),
        references=encoding.references(),
        missing=rows.missing,
        dropped=rows.dropped,
        weights=labels.get("weights"),
        offset=" + ".join(offset_names) or None,
        cluster=None
        if rows.clusters is None
        else f"{labels['cluster']} ({rows.clusters.max() + 1:,})",
    )
    return Specification(rows, encoding, sample, study)
