"""The design of rows in partitions. A worker sees each as a `Design` in the same coordinates."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from riskbound.design.bulk import bulk_moments
from riskbound.design.coordinates import Coordinates
from riskbound.design.design import Design
from riskbound.design.labels import label_codes
from riskbound.design.pieces import stack, take
from riskbound.design.rows import Rows
from riskbound.design.running import Seen
from riskbound.design.storage import Moments
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError

SAMPLE_VALUES = 2**21  # Of X, in the sample that travels to the client: 16 MB.
MOST_CLASSES = 1000


class LabelledBlock(NamedTuple):
    """One partition. X is as `Design` takes it, and no weight is 0."""

    X: Matrix
    y: np.ndarray
    weights: Floats
    offset: Floats | None = None


class Survey(NamedTuple):
    """What the first pass finds."""

    seen: Seen  # Each row counts once.
    low: Floats  # Bounds on each column, which are equal if it is constant.
    high: Floats
    samples: list[LabelledBlock]  # Their weights add up to each class's total.
    n_bytes: int
    whole_weights: bool

    @classmethod
    def of(cls, blocks: Rows) -> "Survey":
        surveys = blocks.checked(partial(_survey, SAMPLE_VALUES / blocks.count), blocks.positions)
        survey = surveys.fold(cls.joined)
        return survey._replace(samples=[LabelledBlock(*stack(survey.samples))])

    def joined(self, other: "Survey") -> "Survey":
        return Survey(
            self.seen.joined(other.seen),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.samples + other.samples,
            self.n_bytes + other.n_bytes,
            self.whole_weights and other.whole_weights,
        )

    @property
    def sample(self) -> LabelledBlock:
        (whole,) = self.samples
        return whole

    @property
    def moments(self) -> Moments:
        _, mean, variance = self.seen
        return Moments(mean, variance, np.maximum(mean - self.low, self.high - mean))


class PartitionedDesign(Coordinates):
    """Its one product is `total`, a sum over the partitions. A `sample` of them is in memory."""

    def __init__(
        self, blocks: Rows, sample: LabelledBlock, moments: Moments, n_rows: int, *, intercept: bool
    ) -> None:
        super().__init__((n_rows, sample.X.shape[1]), moments, intercept=intercept)
        self.blocks, self.sample, self.moments = blocks, sample, moments

    @classmethod
    def of(
        cls, blocks: Rows, survey: Survey, *, intercept: bool, robust: bool = False
    ) -> "PartitionedDesign":
        n_rows = int(survey.seen.weight)
        moments = bulk_moments(survey.sample.X, survey.moments) if robust else survey.moments
        return cls(blocks, survey.sample, moments, n_rows, intercept=intercept)

    @cached_property
    def sampled(self) -> Design:
        return self.on(self.sample.X)

    def on(self, X: Matrix) -> Design:
        """Some rows that are in memory, in these coordinates."""
        return Design(X, intercept=self.intercept, moments=self.moments)

    def total(self, summarise: Callable[[Design, LabelledBlock], Any], *merge: Any) -> Any:
        """One pass. By default the summaries are added."""
        return self.blocks.map(partial(_on, summarise, self.intercept, self.moments)).fold(*merge)

    def changed(
        self, change: Callable[[LabelledBlock], LabelledBlock], moments: Moments | None = None
    ) -> "PartitionedDesign":
        """With other labels or weights, or with other columns if their `moments` are given."""
        blocks, sample = self.blocks.map(change), change(self.sample)
        moments = moments or self.moments
        return PartitionedDesign(blocks, sample, moments, self.n_rows, intercept=self.intercept)

    def features(self, chosen: Ints) -> "PartitionedDesign":
        moments = Moments(*(each[chosen] for each in self.moments))
        return self.changed(lambda block: block._replace(X=block.X[:, chosen]), moments)

    def without_features(self) -> "PartitionedDesign":
        """One column of zeros, since a design must have a column."""
        zero = np.zeros(1)
        return self.changed(
            lambda block: block._replace(X=np.zeros((len(block.y), 1))), Moments(zero, zero, zero)
        )


def classes_of(y: np.ndarray) -> tuple[np.ndarray, Ints]:
    """The distinct labels, and each row's position among them."""
    classes, codes = label_codes(y)
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"y has over {MOST_CLASSES:,} values, so it looks continuous. Give a column of classes."
        )
    return classes, codes


def _on(
    summarise: Callable[..., Any], intercept: bool, moments: Moments, block: LabelledBlock
) -> Any:
    return summarise(Design(block.X, intercept=intercept, moments=moments), block)


def _survey(sample_values: float, block: LabelledBlock, position: int) -> Survey:
    design, labels = Design(block.X), classes_of(block.y)[1]
    X, centre, reach = block.X, design.centre, design.reach
    values = X.nnz * 1.5 if issparse(X) else X.size
    share = sample_values / (values + 2 * design.n_rows)
    return Survey(
        Seen(design.n_rows, centre, design.scale**2 * (reach > 0)),
        centre - reach,
        centre + reach,
        [_by_class(block, labels, share, np.random.default_rng(position))],
        int(values * X.dtype.itemsize) + 16 * design.n_rows,
        bool(np.all(block.weights % 1 == 0)),
    )


def _by_class(
    block: LabelledBlock, labels: Ints, share: float, generator: np.random.Generator
) -> LabelledBlock:
    """A share of the rows, with one at least of each class, however rare."""
    chosen = generator.random(len(labels)) < share
    totals = np.bincount(labels, block.weights)
    for label in np.flatnonzero(np.bincount(labels[chosen], None, len(totals)) == 0):
        chosen[generator.choice(np.flatnonzero(labels == label))] = True
    rows = np.flatnonzero(chosen)
    sample = LabelledBlock(*take(block, rows))
    factors = totals / np.bincount(labels[rows], sample.weights)
    return sample._replace(weights=sample.weights * factors[labels[rows]])
