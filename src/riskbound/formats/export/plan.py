"""A fitted model as the writers see it: inputs, features, scores, and a rule that decides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskbound.formats.export.expressions import (
    Expression,
    Input,
    apply,
    at_least,
    choose,
    join,
    linear,
)
from riskbound.kernels.kernel import Kernel
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense
from riskbound.runtime.errors import InputError
from riskbound.runtime.memory import require_memory

MOST_BYTES = 2**31 - 2**20  # An ONNX file is one protocol buffer, and those end at 2 GB.
_COPIES = 4  # The array, its tensor, the graph that holds that, and the file's bytes.


@dataclass(frozen=True)
class Linear:
    weights: Floats  # (features, scores)
    intercepts: Floats

    def of(self, features: Expression) -> Expression:
        return linear(features, self.weights, self.intercepts)


@dataclass(frozen=True)
class KernelSums:
    """Σ β · k(x, vector) + intercept for each pair of classes, in LIBSVM's layout."""

    kernel: Kernel
    vectors: Matrix  # Class by class.
    counts: Ints
    betas: Floats  # (classes − 1, vectors): against each of the other classes.
    intercepts: Floats

    def of(self, features: Expression) -> Expression:
        return Expression("kernel_sums", len(self.intercepts), (features,), self)

    def written_out(self, features: Expression) -> Expression:
        """This makes the vectors dense, so it waits for a writer that needs it."""
        require_room(self.vectors.shape, "support vectors")
        ends = np.cumsum(self.counts)
        against = join(
            kernel_values(self.kernel, features, self.vectors[own]) @ self.betas[:, own].T
            if own.stop > own.start
            else np.zeros(len(self.betas))
            for own in map(slice, ends - self.counts, ends)
        )
        places = np.arange(against.width).reshape(len(self.counts), -1)
        first, second = np.triu_indices(len(self.counts), 1)
        own, other = against.take(places[first, second - 1]), against.take(places[second, first])
        return own + other + self.intercepts


@dataclass(frozen=True)
class Decision:
    """What the last step makes of its features."""

    scorer: Linear | KernelSums | None  # None if the scores are of another form.
    scores: Expression  # As `decision_function` gives them, or a regression's predictions.
    probabilities: Expression | None = None
    # The scorer has a score for each pair of classes, positive where the first wins. Otherwise it
    # has one for each class, or a single one that is positive for the second of two.
    is_pairwise: bool = False
    shows_pairs: bool = False  # `decision_function` gives those, instead of the scores above.
    has_threshold: bool = False  # Then the class need not be the likeliest.
    shift: float = 0.0  # How far that has moved the scores.
    is_one_class: bool = False  # The labels are then −1, for an outlier, and 1.
    points: Expression | None = None  # A scorecard's.
    # Of the class, if a required rate decides it. One beyond the last stands for an abstention.
    position: Expression | None = None
    members: Expression | None = None  # 1 for each class that is in the row's set, and else 0.


@dataclass(frozen=True)
class Ranking:
    """The reasons for a score: the columns that raised it most."""

    names: list[str]
    rises: Expression  # By column.
    headings: list[str]  # One for each reason.
    least: float  # A rise that is no greater is no reason.
    expected: Callable[[Any], Floats]  # The rises of some rows, as `predict` finds them.

    def positions(self) -> Iterator[Expression]:
        """Of each reason among the names, or −1 for none."""
        rises = self.rises
        for _ in self.headings:
            yield choose(self.least, "<", rises.largest(), first := rises.first_largest(), -1)
            rises = choose(first, "=", np.arange(rises.width), 0, rises)


@dataclass(frozen=True)
class Plan:
    inputs: list[Input]
    features: Expression
    decision: Decision
    labels: list[Any] | None  # All int, all float or all str. None for a regression.
    names: list[str]  # Of the classes, as the user wrote them.
    columns: list[str]  # All that the model was fitted on, whether it uses them or not.
    index_base: int  # The number of the first column in an svmlight line.
    reasons: Ranking | None = None

    @property
    def input_columns(self) -> list[str]:
        return [name for each in self.inputs for name in each.columns]

    @property
    def prediction(self) -> Expression:
        """A position among the labels, or a regression's values."""
        scores = self.decision.scores
        if self.labels is None:
            return scores
        if self.decision.position is not None:
            return self.decision.position
        return choose(0, "<", scores) if scores.width == 1 else scores.first_largest()

    @property
    def evidence(self) -> tuple[str, Expression] | None:
        """The figures that go out beside a class, and their name."""
        if self.labels is None:
            return None
        if self.decision.probabilities is None:
            return "scores", self.decision.scores
        return "probabilities", self.decision.probabilities


def kernel_values(kernel: Kernel, x: Expression, vectors: Matrix) -> Expression:
    vectors = dense(vectors)
    if kernel.name == "rbf":
        return apply("exp", squared_distances(x, vectors) * -kernel.gamma)
    if kernel.name == "linear":
        return x @ vectors.T
    inner = x @ (kernel.gamma * vectors.T) + kernel.coef0
    return apply("tanh", inner) if kernel.name == "sigmoid" else inner**kernel.degree


def squared_distances(x: Expression, points: Floats) -> Expression:
    centre = points.mean(axis=0)  # Far from the origin, ‖x‖² − 2x·z + ‖z‖² would cancel.
    x, points = x - centre, points - centre
    return at_least(x @ (-2 * points.T) + (points**2).sum(axis=1) + (x * x).total(), 0)


def require_room(shape: tuple[int, int], what: str) -> None:
    size, points = 8 * shape[0] * shape[1], f"{shape[0]:,} {what} of {shape[1]:,} columns"
    remedy = "LIBSVM's format keeps an SVM's vectors sparse."
    if size > MOST_BYTES:
        raise InputError(
            f"The model's {points} would take {size / 2**30:,.1f} GB, and an ONNX file holds 2. "
            f"{remedy}"
        )
    require_memory(_COPIES * size, f"Exporting {points}", remedy)
