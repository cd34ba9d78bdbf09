"""A linear objective over partitions: the sum of the objectives that the workers see.

Reading a partition costs more than most Hessians, so one pass finds the value, the gradient and
the second derivatives together. A Newton step then costs exactly one pass. Two passes can do
without a Hessian of their own: the first, if the sample's will serve, and the last.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskbound.design.design import Design
from riskbound.design.partitioned import LabelledBlock, PartitionedDesign
from riskbound.design.pieces import add
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import Loss
from riskbound.objectives.objective import Point
from riskbound.objectives.penalised import SHORT_MOVE, PenalisedObjective
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats

MAX_FORMED = 1500  # Parameters. With more, the Hessian is only multiplied by.

LossOf = Callable[[LabelledBlock], Loss]


class Curvature(NamedTuple):
    """Sums over all the rows."""

    matrices: Floats  # The Gram matrices if the Hessian is formed, and else only its diagonal.
    trace: float
    is_estimate: bool = False  # From the sample, so that it proves nothing.


class PartitionedObjective(PenalisedObjective):
    design: PartitionedDesign

    def __init__(
        self,
        design: PartitionedDesign,
        loss_of: LossOf,
        penalty: Penalty | None = None,
        *,
        formed: bool = False,
        tol: float = 0.0,
    ) -> None:
        """Given the fit's `tol`, a point that should meet it keeps the last point's curvature."""
        # The same objective, as the design's sample estimates it.
        self.sampled = LinearObjective(design.sampled, loss_of(design.sample), penalty)
        super().__init__(design, self.sampled.loss, penalty)
        self.loss_of, self.sweep_cost = loss_of, self.sampled.sweep_cost
        self.formed = formed or self.n_parameters <= MAX_FORMED
        self.tol = tol
        self.precise = True  # Whether the next Hessian needs float64. The solver decides.
        self._last: Point | None = None  # The point just evaluated, if its curvature is its own.
        self._radius: float | None = None  # Of the rows, with each column's reach as its unit.

    def at(self, theta: Floats) -> Point:
        last, self._last = self._last, None
        if last is not None and self._should_end(last, theta):
            return self._pass(theta, last.curvature)
        point = self._last = self._pass(theta)
        return point

    def estimated_at(self, theta: Floats) -> Point:
        """The true value and gradient, with the sample's curvature."""
        sampled = self.sampled
        curvature = _curvature(self.formed, True, sampled, sampled.at(theta))
        return self._pass(theta, Curvature(*curvature, is_estimate=True))

    def is_short(self, step: Floats) -> bool:
        """Cauchy and Schwarz give a second bound on the scores' moves, the better for wide rows."""
        if self._radius is None:
            return super().is_short(step)
        moves, design = step.reshape(self.shape), self.design
        lengths = np.linalg.norm(moves[:, design.slopes] * design.reach / design.scale, axis=1)
        bounds = self._radius * lengths + np.abs(moves[:, 0]) * design.intercept
        return bool(bounds.max() < SHORT_MOVE) or super().is_short(step)

    def hessian_product(self, point: Point) -> Callable[[Floats], Floats]:
        diagonal = np.maximum(self.penalty_diagonal(point.theta), 0).ravel()

        def multiply(vector: Floats) -> Floats:
            product = self.summed(_curved, point, vector)
            if self.penalty_coupling is not None:
                product = product + (vector.reshape(self.shape) @ self.penalty_coupling).ravel()
            return product + diagonal * vector

        return multiply

    def longest_move(self, step: Floats) -> float:
        return self._total(lambda part: part.longest_move(np.array(step)), max)

    def traces(self, point: Point) -> Floats:
        return np.array([point.curvature.trace])

    def loss_along(self, point: Point, directions: Floats) -> Floats:
        return self.summed(LinearObjective.loss_along, point, directions)

    def intercept_equations(self, point: Point, step: Floats) -> tuple[Floats, Floats]:
        return self.summed(LinearObjective.intercept_equations, point, step)

    def rounding(self, point: Point) -> Floats:
        return self.sampled.rounding(point)

    def summed(self, measure: Callable[..., Any], point: Point, argument: Floats) -> Any:
        """`measure(objective, point, argument)`, added up over the partitions' objectives."""
        theta = point.theta  # The rest of the point need not travel.
        return self._total(lambda part: measure(part, part.at(np.array(theta)), np.array(argument)))

    def _total(self, summarise: Callable[[LinearObjective], Any], *merge: Any) -> Any:
        """One pass, over each partition's objective without the penalty."""
        return self.design.total(partial(_on_objective, summarise, self.loss_of), *merge)

    def _grams(self, point: Point, sample: object, precise: bool) -> Floats:
        assert self.formed
        return point.curvature.matrices.copy()

    def _pass(self, theta: Floats, curvature: Curvature | None = None) -> Point:
        curve = None if curvature else partial(_curvature, self.formed, self.precise)
        wanted = partial(_at, theta, curve, self._radius is None)
        (value, gradient, *sums), radius = self._total(wanted, _joined)
        self._radius = radius if self._radius is None else self._radius
        gradient = np.array(gradient).reshape(self.shape)
        return self._penalised(theta, value, gradient, curvature or Curvature(*sums))

    def _should_end(self, last: Point, theta: Floats) -> bool:
        """A Newton step squares the optimality, and a short one hardly changes the curvature."""
        step = theta - last.theta
        decrement = self.l1_norm(last.theta) - self.l1_norm(theta) - last.gradient @ step
        return bool(0 < decrement <= self.tol * self.size(last)) and self.is_short(step)


def _on_objective(
    summarise: Callable[[LinearObjective], Any],
    loss_of: LossOf,
    design: Design,
    block: LabelledBlock,
) -> Any:
    return summarise(LinearObjective(design, loss_of(block)))


def _at(
    theta: Floats,
    curve: Callable[[LinearObjective, Point], tuple[Floats, float]] | None,
    with_radius: bool,
    objective: LinearObjective,
) -> tuple[tuple[Any, ...], float]:
    point = objective.at(np.array(theta))
    curvature = curve(objective, point) if curve else ()
    radius = _radius(objective.design) if with_radius else 0.0
    return (point.value, point.gradient, *curvature), radius


def _joined(left: Any, right: Any) -> tuple[tuple[Any, ...], float]:
    return add(left[0], right[0]), max(left[1], right[1])


def _curvature(
    formed: bool, precise: bool, objective: LinearObjective, point: Point
) -> tuple[Floats, float]:
    design, loss = objective.design, objective.loss
    if formed:
        matrices = design.grams(partial(loss.gram_weights, point.curvature), None, precise)
    else:
        matrices = design.gram_diagonals(loss.diagonal(point.curvature))
    return matrices, float(objective.traces(point).sum())


def _radius(design: Design) -> float:
    per_reach = design.scale / np.where(design.reach > 0, design.reach, np.inf)
    return float(np.sqrt(design.squared_norms(per_reach).max(initial=0.0)))


def _curved(objective: LinearObjective, point: Point, vector: Floats) -> Floats:
    return objective.hessian_product(point)(vector)
