"""Each rate of a certificate as a limit on the mean of a loss in [0, 1], and the test of one."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc, rel_entr

from riskbound.certification.certificate import (
    Certificate,
    at_most,
    bound_in_words,
    percent,
    percent_at_most,
)
from riskbound.certification.data.counts import run_length
from riskbound.certification.evidence.losses import row_losses
from riskbound.certification.evidence.marks import Marks
from riskbound.certification.evidence.outputs import Outputs
from riskbound.certification.rates import RATES, Rate
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.notices import counted

_RATES = {"error": Rate("error rate", True), "cost": Rate("mean cost", True)} | RATES
_MOST_PARTNERS = 64


class Limit(NamedTuple):
    name: str
    bound: float  # As the certificate has it.
    scale: float = 1.0  # The most that one row can cost.

    @property
    def title(self) -> str:
        return _RATES[self.name].title

    @property
    def is_upper(self) -> bool:
        return _RATES[self.name].is_loss

    @property
    def is_share(self) -> bool:
        """Whether each loss is 0 or 1."""
        return self.name not in ("cost", "auc", "brier")

    @property
    def loss(self) -> float:
        return min(_RATES[self.name].as_loss(self.bound / self.scale), 1.0)

    def rate(self, mean_loss: float) -> float:
        return _RATES[self.name].as_loss(mean_loss) * self.scale

    def spell(self, rate: float) -> str:
        return percent(rate) if self.is_share else f"{rate:#.3g}"

    @property
    def promise(self) -> str:
        """`at most 7.5%`."""
        if self.name in RATES:
            return bound_in_words(self.name, self.bound)
        return f"at most {(percent_at_most if self.is_share else at_most)(self.bound)}"


def limits_of(certificate: Certificate) -> list[Limit]:
    limits = [Limit("error", certificate.bound)]
    if certificate.cost_bound is not None:
        limits.append(Limit("cost", certificate.cost_bound, max(_prices(certificate))))
    return limits + [Limit(*each) for each in certificate.rates.items()]


def _prices(certificate: Certificate) -> tuple[float, float]:
    return certificate.details["false_negative_cost"], certificate.details["false_positive_cost"]


class Losses:
    """What some labelled rows lose, under each of a certificate's limits."""

    def __init__(self, marks: Marks, certificate: Certificate) -> None:
        self._marks, self._certificate = marks, certificate

    def of(self, rows: Ints) -> dict[str, Floats]:
        """The losses of one rate are independent if the rows are. A rate may count none."""
        marks, certificate = self._marks, self._certificate
        losses = row_losses(marks, rows)
        if certificate.cost_bound is not None:
            missed, raised = _prices(certificate)
            is_positive = marks.truth[rows] == marks.classes.index(certificate.details["positive"])
            stakes = np.where(is_positive, missed, raised) / max(missed, raised)
            losses["cost"] = losses["error"] * stakes
        if "brier" in certificate.rates and self._squared_errors is not None:
            losses["brier"] = self._squared_errors[rows]
        if "auc" in certificate.rates and (ranks := self._outputs.ranks) is not None:
            sides = (ranks[rows[marks.truth[rows] == each], 1] for each in self._outputs.own)
            losses["auc"] = _misranked(*sides)
        return {each.name: losses.get(each.name, np.empty(0)) for each in limits_of(certificate)}

    def run_length(self, rows: Ints) -> float:
        """Of rows in order of time. A short batch may hide runs that the certificate found."""
        lengths = (run_length(each) for each in self.of(rows).values() if len(each) > 1)
        return max([self._certificate.details.get("run_length", 1.0), *lengths])

    @cached_property
    def _outputs(self) -> Outputs:
        return self._marks.outputs(np.arange(len(self._marks.truth)))[0]

    @cached_property
    def _squared_errors(self) -> Floats | None:
        return self._outputs.squared_errors(self._marks.truth)


def _misranked(low: Floats, high: Floats) -> Floats:
    """Each row of the rarer class is dealt its own rows of the other, and loses the share of those
    pairs that are in the wrong order. Its mean is 1 − AUC."""
    if len(high) > len(low):
        low, high = -high, -low
    if not len(high):
        return np.empty(0)
    each = min(len(low) // len(high), _MOST_PARTNERS)
    partners = np.random.default_rng(0).permutation(low)[: each * len(high)].reshape(each, -1)
    return ((partners > high) + 0.5 * (partners == high)).mean(axis=0)


class Check(NamedTuple):
    """The test of one limit on new rows."""

    limit: Limit
    rows: int
    observed: float
    p_value: float
    is_contradicted: bool

    def __str__(self) -> str:
        limit = self.limit
        chance = "under 1e-300" if self.p_value < 1e-300 else f"{self.p_value:.2g}"
        return (
            f"The {limit.title} was certified to be {limit.promise}, and is "
            f"{limit.spell(self.observed)} on {counted(self.rows, 'row')} (p-value {chance})."
        )

    def as_json(self) -> dict[str, Any]:
        named = {"name": self.limit.name, "limit": self.limit.bound, "rows": self.rows}
        figures = {"observed": self.observed, "p_value": self.p_value}
        return named | figures | {"contradicted": self.is_contradicted}


def check_limits(
    marks: Marks, certificate: Certificate, tests: Sequence[Ints], is_series: bool
) -> Iterator[Check]:
    """The limits share the certificate's risk. One of the `tests` is valid, so all must agree."""
    losses, limits = Losses(marks, certificate), limits_of(certificate)
    found = [(losses.of(rows), losses.run_length(rows) if is_series else 1.0) for rows in tests]
    for limit in limits:
        own = [(each[limit.name], length) for each, length in found]
        if all(len(each) for each, _ in own):
            p_values = [p_value(each, limit, length) for each, length in own]
            weakest, p = own[int(np.argmax(p_values))][0], max(p_values)
            is_contradicted = p <= (1 - certificate.confidence) / len(limits)
            yield Check(limit, len(weakest), limit.rate(float(weakest.mean())), p, is_contradicted)


def p_value(losses: Floats, limit: Limit, length: float = 1.0) -> float:
    """The binomial tail. For fractional losses, the less of Hoeffding's and Bentkus's bounds."""
    mean, bound, n_rows = float(losses.mean()), limit.loss, len(losses) / length
    count = math.floor(losses.sum() / length)
    tail = float(bdtrc(count - 1, math.ceil(n_rows), bound)) if count else 1.0
    if limit.is_share:
        return tail
    divergence = rel_entr(mean, bound) + rel_entr(1 - mean, 1 - bound) if mean > bound else 0.0
    return min(math.exp(-n_rows * divergence), math.e * tail)
