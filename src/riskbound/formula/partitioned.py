"""`logit` for a Dask data frame.

The first pass brings a sample, from which centres and knots are learnt. The second counts the rows
and brings one for each level of each factor. Each worker then encodes its partitions alike.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from riskbound.design.partitioned import LabelledBlock, PartitionedDesign, Survey
from riskbound.design.parts import Parts
from riskbound.design.pieces import by_rows
from riskbound.formula.columns import ColumnSource, Profile, read, read_again
from riskbound.formula.encoding import MAX_COLUMNS, Encoding, require_defined
from riskbound.formula.gaps import GapRules
from riskbound.formula.specification import Cases, Choices, Specification, TrainingCases, specify
from riskbound.formula.syntax import Node
from riskbound.formula.terms import Formula, count_columns
from riskbound.formula.values import Factor, level_name, split_gaps, take
from riskbound.inference.sample import PartitionedSample
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import notify, recording
from riskbound.tables.schema_sample import edge_rows, joined_tables, sample_size

_STANDS_FOR = "\0rows"  # A column of a sample: how many of the table's rows each stands for.
_IN_MEMORY = "need the table in memory. Call .compute() on it, or on a sample."


class _Census(NamedTuple):
    dropped: int
    missing: Counter[str]
    totals: Counter[tuple[str, str]]  # The weight, by factor and level.
    examples: dict[tuple[str, str], pl.DataFrame]

    def joined(self, other: "_Census") -> "_Census":
        _require_few_levels(examples := other.examples | self.examples)
        missing, totals = self.missing + other.missing, self.totals + other.totals
        return _Census(self.dropped + other.dropped, missing, totals, examples)


def specify_partitioned(
    formula: str, table: Any, given: Mapping[str, Any], choices: Choices, missing: Any
) -> Specification:
    if "cluster" in given:
        raise InputError("Cluster-robust errors need the table in memory. robust=True does not.")
    for role in (role for role, value in given.items() if not isinstance(value, str)):
        raise InputError(f"For a Dask data frame, give the {role} as a column's name.")
    parts = Parts.of(table)
    head = ColumnSource(first_row := parts.head())
    parsed = Formula(formula, [name for name in head.names if name not in given.values()])
    for role, name in given.items():
        head.argument(name, role)
    head.used_by([parsed.outcome, *parsed.mentioned.values()])
    if parsed.strata or count_columns(parsed.outcome):
        raise InputError(f"{'Matched sets' if parsed.strata else 'Counts'} {_IN_MEMORY}")
    used = head.used_by([parsed.outcome, *parsed.variables.values(), *parsed.offsets])
    wanted = list(dict.fromkeys([*used, *given.values()]))
    tables = parts.like(first_row).map(partial(_table, wanted))

    quota = -(-sample_size(len(wanted)) // parts.count)
    drawn = partial(_sample, quota, given, GapRules(parsed).kept - set(given.values()))
    sample = tables.map(drawn, tables.positions).fold(joined_tables)
    is_whole = (sample[_STANDS_FOR] <= 1).all()
    with recording(quietly=True):
        rows = TrainingCases(ColumnSource(_padded(sample, head.names), missing), parsed, given)
        encoding, profiles = Encoding(formula, parsed.dot), rows.profiles
        for node in _variables(parsed).values():  # This learns the knots, but not yet the levels.
            encoding.value(node, rows.columns, rows.weights)
    census = tables.checked(partial(_census, encoding, profiles, given)).fold(_Census.joined)
    if not is_whole:
        examples = reduce(joined_tables, census.examples.values())
        sample = joined_tables(sample, examples.with_columns(pl.lit(1.0).alias(_STANDS_FOR)))

    small = _padded(sample, head.names)
    choices = choices._replace(original=head)
    found = specify(formula, small, given, choices, missing, sample[_STANDS_FOR].to_numpy())
    if found.study.groups:
        raise InputError(f"Proportions {_IN_MEMORY}")
    if found.study.ordered:
        raise InputError(
            f"Ordered outcomes {_IN_MEMORY} For the multinomial model, give order=False."
        )
    encoding, classes = found.encoding, [level_name(each) for each in found.study.classes]
    for name, levels in encoding.levels.items():
        totals = np.array([census.totals[name, level] for level in levels])
        encoding.shares[name] = (totals / totals.sum()).tolist()
    if encoding.states and not is_whole:
        notify(
            f"The centres, scales or knots of {', '.join(encoding.states)} were learnt from a "
            f"sample of {len(sample):,} rows. The coefficients are those of all the rows."
        )
    profiles |= found.rows.profiles
    blocks = tables.checked(partial(_block, encoding, profiles, given, classes))
    survey = Survey.of(blocks)
    design = PartitionedDesign.of(
        blocks.kept(survey.n_bytes), survey, intercept=parsed.intercept, robust=True
    )
    return found._replace(
        sample=PartitionedSample(design, len(classes), survey.whole_weights),
        study=replace(found.study, missing=dict(census.missing), dropped=census.dropped),
    )


def _table(wanted: list[str], part: Any) -> pl.DataFrame:
    source = ColumnSource(part)
    return pl.DataFrame([source.series(name) for name in wanted])


def _padded(sample: pl.DataFrame, names: list[str]) -> dict[str, Any]:
    """With the columns that no term uses, which a formula may still name after a minus."""
    blank = np.zeros(len(sample))
    return {name: sample[name] if name in sample.columns else blank for name in names}


def _sample(
    quota: int, given: Mapping[str, str], kept: set[str], table: pl.DataFrame, position: int
) -> Any:
    with recording(quietly=True):
        gaps = [read(column)[1] for column in table if column.name not in kept]
    usable = ~np.any([np.zeros(len(table), bool), *gaps], axis=0)
    if "weights" in given and table[given["weights"]].dtype.is_numeric():
        usable &= table[given["weights"]].to_numpy() != 0
    if not len(table := table.filter(usable)):
        return None
    drawn = np.random.default_rng(position).permutation(len(table))[:quota]
    rows = np.union1d(drawn, edge_rows(table))
    stands_for = np.where(np.isin(rows, drawn), max(1.0, len(table) / quota), 1.0)
    return table[rows].with_columns(pl.Series(_STANDS_FOR, stands_for))


def _variables(formula: Formula) -> dict[str, Node]:
    return {"": formula.outcome, **formula.variables}


def _cases(
    table: pl.DataFrame,
    encoding: Encoding,
    profiles: Mapping[str, Profile],
    given: Mapping[str, str],
) -> Cases:
    with recording(quietly=True):
        columns = {name: read_again(table[name], profile) for name, profile in profiles.items()}
        extras = {role: read(table[name]) for role, name in given.items()}
    return Cases(len(table), encoding.gaps.applied(columns, encoding.states), extras, given)


def _factor(encoding: Encoding, node: Node, rows: Cases) -> Factor | None:
    """None for numbers, unless they are the outcome. A gap that is kept has no level."""
    value, gaps = split_gaps(encoding.value(node, rows.columns))
    has_value = ~gaps if gaps.any() else slice(None)
    require_defined(take(value, has_value), node, rows.positions[has_value])
    if isinstance(value, Factor):
        return value
    return Factor.of(value[:, 0]) if node is encoding.formula.outcome else None


def _census(
    encoding: Encoding,
    profiles: Mapping[str, Profile],
    given: Mapping[str, str],
    table: pl.DataFrame,
) -> _Census:
    rows = _cases(table, encoding, profiles, given)
    variables = _variables(encoding.formula) if len(rows.positions) else {}
    factors = {name: _factor(encoding, node, rows) for name, node in variables.items()}
    totals: Counter[tuple[str, str]] = Counter()
    firsts = {}
    for name, factor in factors.items():
        if factor is not None:
            weights = np.bincount(factor.codes + 1, rows.weights)[1:]
            for code, first in zip(*np.unique(factor.codes, return_index=True), strict=True):
                if code >= 0:
                    key = name, level_name(factor.levels[code])
                    totals[key], firsts[key] = weights[code], int(rows.positions[first])
    _require_few_levels(firsts)
    examples = {key: table[[row]] for key, row in firsts.items()}
    return _Census(rows.dropped, Counter(rows.missing), totals, examples)


def _require_few_levels(levels: Mapping[tuple[str, str], Any]) -> None:
    if len(levels) > 2 * MAX_COLUMNS:
        name = Counter(name for name, _ in levels).most_common(1)[0][0] or "The outcome"
        raise InputError(f"{name} has thousands of levels, like an identifier. Leave it out.")


def _block(
    encoding: Encoding,
    profiles: Mapping[str, Profile],
    given: Mapping[str, str],
    classes: list[str],
    table: pl.DataFrame,
) -> LabelledBlock | None:
    if not len((rows := _cases(table, encoding, profiles, given)).positions):
        return None
    X, offset, undefined = encoding.encode(rows.columns, len(rows.positions))
    if undefined.any():
        row = rows.positions[undefined][0] + 1
        raise InputError(f"The formula has no finite value in row {row:,}.")
    outcome = _factor(encoding, encoding.formula.outcome, rows)
    assert outcome is not None
    outcome = outcome.without_unused()
    codes = np.array([classes.index(level_name(level)) for level in outcome.levels])
    return LabelledBlock(by_rows(X), codes[outcome.codes], rows.weights, rows.offset_with(offset))
