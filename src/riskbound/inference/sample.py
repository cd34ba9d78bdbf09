"""The rows that a model is fitted to, in memory or in partitions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskbound.design.partitioned import LabelledBlock, PartitionedDesign
from riskbound.objectives.losses import LogisticLoss, Loss, SoftmaxLoss
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats, Ints, Matrix


class Units(NamedTuple):
    """Rows that were observed together."""

    of_rows: Ints  # Numbered from 0, with none left out.
    copies: Floats  # How many times each unit was observed. Its rows' weights include that factor.


@dataclass(frozen=True)
class Sample:
    X: Matrix  # Without the column of ones.
    labels: Ints  # Class 0 is the reference, and every class occurs.
    n_classes: int
    weights: Floats  # Positive frequencies.
    intercept: bool = True
    offset: Floats | None = None  # Added to the score of every class but the reference.
    clusters: Ints | None = None  # Numbered from 0.
    ordered: bool = False  # Whether the classes lie in their order on one scale.
    groups: Units | None = None  # A table's row of counts is one row here for each class in it.
    sets: Units | None = None  # Matched sets, each with both classes. There is then no intercept.

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def has_offset(self) -> bool:
        return self.offset is not None

    @property
    def has_whole_weights(self) -> bool:
        return bool(np.all(self.weights % 1 == 0))

    @property
    def class_totals(self) -> Floats:
        return np.bincount(self.labels, self.weights, self.n_classes).astype(np.float64)

    @property
    def units(self) -> Units:
        """The smallest parts that are independent of each other."""
        return self.sets or self.groups or Units(np.arange(self.n_rows), self.weights)

    @cached_property
    def firsts(self) -> Ints:
        """For each of the table's rows, the first that it became here."""
        return np.flatnonzero(np.diff(self._table_rows, prepend=-1))

    @property
    def counts(self) -> Floats:
        """The weight of each class in each of the table's rows, of shape (classes, rows)."""
        counts = np.zeros((self.n_classes, self._table_rows[-1] + 1))
        counts[self.labels, self._table_rows] = self.weights
        return counts

    @property
    def _table_rows(self) -> Ints:
        return np.arange(self.n_rows) if self.groups is None else self.groups.of_rows

    @classmethod
    def of(cls, n_classes: int, block: LabelledBlock) -> "Sample":
        return cls(block.X, block.y, n_classes, block.weights, offset=block.offset)

    def loss(self) -> Loss:
        if self.n_classes == 2:
            return LogisticLoss(self.labels, self.weights, self.offset)
        offset = None if self.offset is None else self.offset[None]
        return SoftmaxLoss(self.labels, self.n_classes, self.weights, offset, reference=True)

    def reweighted(self, weights: Floats) -> "Sample":
        """Rows whose new weight is 0 are left out, and clusters and groups are forgotten."""
        assert self.sets is None
        rows = np.flatnonzero(weights)
        return replace(
            self,
            X=self.X[rows],
            labels=self.labels[rows],
            weights=weights[rows].astype(np.float64),
            offset=None if self.offset is None else self.offset[rows],
            clusters=None,
            groups=None,
        )


class PartitionedSample:
    clusters = groups = sets = None
    ordered = False

    def __init__(self, design: PartitionedDesign, n_classes: int, whole_weights: bool) -> None:
        self.design, self.n_rows, self.intercept = design, design.n_rows, design.intercept
        self.n_classes, self.has_whole_weights = n_classes, whole_weights
        some = Sample.of(n_classes, design.sample)  # Its weights add up to each class's total.
        self.class_totals = np.round(some.class_totals) if whole_weights else some.class_totals
        self.has_offset = some.has_offset

    def objective(
        self, design: PartitionedDesign, penalty: Penalty | None = None
    ) -> PartitionedObjective:
        count = self.n_classes  # The workers get this, and not the design.
        return PartitionedObjective(
            design, lambda block: Sample.of(count, block).loss(), penalty, formed=True
        )
