"""The rows that a model is fitted to, in memory or in partitions."""

from dataclasses import dataclass, replace

import numpy as np

from riskbound.design.partitioned import LabelledBlock, PartitionedDesign
from riskbound.objectives.losses import LogisticLoss, Loss, SoftmaxLoss
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats, Ints, Matrix


@dataclass(frozen=True)
class Sample:
    X: Matrix  # Without the column of ones.
    labels: Ints  # Class 0 is the reference, and every class occurs.
    n_classes: int
    weights: Floats  # Positive frequencies.
    intercept: bool = True
    offset: Floats | None = None  # Added to the score of every class but the reference.
    clusters: Ints | None = None  # Numbered from 0.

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

    @classmethod
    def of(cls, n_classes: int, block: LabelledBlock) -> "Sample":
        return cls(block.X, block.y, n_classes, block.weights, offset=block.offset)

    def loss(self) -> Loss:
        if self.n_classes == 2:
            return LogisticLoss(self.labels, self.weights, self.offset)
        offset = None if self.offset is None else self.offset[None]
        return SoftmaxLoss(self.labels, self.n_classes, self.weights, offset, reference=True)

    def reweighted(self, weights: Floats) -> "Sample":
        """Rows whose new weight is 0 are left out, and clusters are forgotten."""
        rows = np.flatnonzero(weights)
        return replace(
            self,
            X=self.X[rows],
            labels=self.labels[rows],
            weights=weights[rows].astype(np.float64),
            offset=None if self.offset is None else self.offset[rows],
            clusters=None,
        )


class PartitionedSample:
    clusters = None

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
