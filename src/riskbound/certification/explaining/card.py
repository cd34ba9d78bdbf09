"""A scorecard as people read it: the points for each bin, in the table's own words and units."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from riskbound.basis.bins import bin_names
from riskbound.basis.scorecard import Scorecard
from riskbound.certification.explaining.parts import ScoreParts
from riskbound.certification.wrappers.lookup import operating_point
from riskbound.runtime.arrays import Ints
from riskbound.runtime.nesting import core, leaves
from riskbound.tables.encoding.categorical import CategoryColumn
from riskbound.tables.encoding.numeric import NumberColumn

Line = tuple[str, int]

_MOST_SPELT_OUT = 10  # Of more levels, those with the points of "any other" go unnamed.
_WIDEST_LINE = 50  # Characters. Further levels with the same points go on the next.


class Card(NamedTuple):
    scale: str
    base: int
    columns: dict[str, list[Line]]  # The one with the widest range of points first.
    unused: list[str]


def card_of(estimator: Any, spell: Callable[[Any], str] = str) -> Card | None:
    """None unless the model is a scorecard on the columns in their own units."""
    if type(card := core(estimator)) is not Scorecard:
        return None
    parts = ScoreParts(estimator)
    is_raw = parts.encoder is not None and not parts.encoder.standardise
    if len(leaves(estimator)) != 1 + is_raw:
        return None
    columns = {}
    for at, name in enumerate(parts.names):
        encoding, own = (
            parts.columns[at] if parts.columns else None,
            np.flatnonzero(parts.owners == at),
        )
        if encoding is None or isinstance(encoding, NumberColumn):
            columns[name] = list(_of_numbers(card, own[0], encoding))
        elif isinstance(encoding, CategoryColumn):
            columns[name] = list(_of_levels(card, own, encoding))
        else:
            return None
    ranges = {name: np.ptp([points for _, points in lines]) for name, lines in columns.items()}
    unused = [name for name, lines in columns.items() if not any(points for _, points in lines)]
    used = sorted((name for name in columns if name not in unused), key=lambda name: -ranges[name])
    scale = (
        f"At {card.base:g} points the odds against {spell(card.event_)!r} are {card.odds:g} to 1, "
        f"and each {card.double:g} points more double them."
    )
    return Card(scale, card.base_points_, {name: columns[name] for name in used}, unused)


def cutoff_of(model: Any) -> int | None:
    """The most points at which a scorecard with a required rate flags its event."""
    point, card = operating_point(model), core(model)
    if point is None or type(card) is not Scorecard or point.positive != card.event_:
        return None
    return math.floor(card._even - logit(point.threshold) / abs(card._slope))


def signed(points: int) -> str:
    return f"{points:+,}" if points else "0"


def points_of(estimator: Any, X: Any) -> Ints:
    """Each row's score, from a scorecard inside any pipeline or wrapper."""
    *steps, card = leaves(estimator)
    return card.points(reduce(lambda rows, step: step.transform(rows), steps, X))


def _points_at(card: Scorecard, feature: int, value: float) -> int:
    return int(card.points_[feature][np.searchsorted(card.bins_.cuts_[feature], value, "right")])


def _of_numbers(card: Scorecard, feature: int, encoding: NumberColumn | None) -> Iterator[Line]:
    cuts, (*points, gap) = card.bins_.cuts_[feature], card.points_[feature].tolist()
    is_timed = encoding is not None and (encoding.is_date or encoding.is_time)
    spell = encoding.spell if encoding is not None and is_timed else "{:,.12g}".format
    steps = np.flatnonzero(np.diff(points))  # Rounding may have made two bins one.
    yield from zip(
        bin_names([spell(cut) for cut in cuts[steps]]),
        [points[at] for at in (*steps, -1)],
        strict=True,
    )
    is_filled = encoding is not None and not encoding.has_gaps
    yield "missing", _points_at(card, feature, encoding.fill) if encoding and is_filled else gap


def _of_levels(card: Scorecard, features: np.ndarray, encoding: CategoryColumn) -> Iterator[Line]:
    off, on = (np.array([_points_at(card, j, value) for j in features]) for value in (0, 1))
    none, own = int(off.sum()), (off.sum() - off + on).tolist()
    other = own[len(encoding.levels)] if encoding.is_pooled else none
    gap = own[-1] if encoding.has_gaps else none
    named = [
        *zip(encoding.levels, own, strict=False),
        *[(str(encoding.baseline), none)] * bool(encoding.baseline),
    ]
    if len(named) > _MOST_SPELT_OUT:
        named = [pair for pair in named if pair[1] != other]
    for points, alike in groupby(sorted(named, key=itemgetter(1)), key=itemgetter(1)):
        for levels in _in_lines(level for level, _ in alike):
            yield " | ".join(levels), points
    yield "any other", other
    yield "missing", gap


def _in_lines(levels: Iterable[str]) -> list[list[str]]:
    lines: list[list[str]] = []
    for level in levels:
        if not lines or len(" | ".join([*lines[-1], level])) > _WIDEST_LINE:
            lines.append([])
        lines[-1].append(level)
    return lines
