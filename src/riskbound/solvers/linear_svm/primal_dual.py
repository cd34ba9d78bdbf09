"""A candidate linear support vector machine, and how far it is from the optimum."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import norm

from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats
from riskbound.runtime.progress import closeness
from riskbound.solvers.solution import Solution, Status

POLISHED = 1e-11  # The violation that counts as full precision.
WILD_ROUNDING = 4e-15
FLAT = 1e-12  # Of the objective: ‖w‖² is no yardstick for w's own error below this.
CLEARANCE = 1e-14  # Keeps rounding from putting a row inside a hard margin.


class Machine(NamedTuple):
    intercept: float
    slopes: Floats
    forces: Floats
    margins: Floats
    objective: float
    duality_gap: float
    violation: float  # Of the optimality conditions, as in LIBSVM.

    @property
    def margin(self) -> float:
        length = float(norm(self.slopes, check_finite=False))
        return 1 / length if length else math.inf


@dataclass(frozen=True)
class Goal:
    tol: float
    by_violation: bool = False  # If not, `tol` bounds the duality gap over the objective.
    polished: bool = False  # Whether to try for full precision too.

    def optimality(self, machine: Machine) -> float:
        if self.by_violation:
            return machine.violation
        finite = 0 < machine.objective < math.inf
        return machine.duality_gap / machine.objective if finite else math.inf

    def shortfall(self, machine: Machine) -> float:
        """At most 1 when there is nothing left to do."""
        roughness = machine.violation / POLISHED if self.polished else 0.0
        return max(self.optimality(machine) / self.tol, roughness)

    def progress(self, machine: Machine) -> float:
        return closeness(self.optimality(machine), self.tol)

    def solution(self, machine: Machine, failure: Status, iterations: int) -> Solution:
        """Its coefficients are the slopes, and its state is the machine."""
        optimality = self.optimality(machine)
        met = optimality <= self.tol and failure is not Status.UNBOUNDED
        status = Status.CONVERGED if met else failure
        return Solution(machine.slopes, status, optimality, iterations, machine)


def appraise(
    hinge: Hinge,
    intercept: float | None,
    slopes: Floats,
    forces: Floats,
    margins: Floats,
    mismatch: float = 0.0,
) -> Machine:
    """The machine for forces that balance, where `mismatch` is ‖w − Σ α · sign · x‖².

    The duality gap is half the mismatch plus the rows' slack.
    """
    bias, square, top = intercept or 0.0, float(slopes @ slopes), forces.max()
    least, greatest = hinge.shifts(margins, forces)
    if intercept is None:
        least, greatest = max(least, 0.0), min(greatest, 0.0)
    elif shift := _best_shift(least, greatest):
        bias, margins = bias + shift, margins + shift * hinge.signs
    loss, slack = hinge.loss_and_slack(margins, forces)

    # While no force is at the ceiling, a slight stretch can clear the margin of every row.
    if not hinge.softness and top < hinge.C and 0 < (nearest := margins.min()) < 1:
        stretch = (1 + CLEARANCE) / nearest
        if stretch * top <= hinge.C and (stretch**2 - 1) * square / 2 < loss:
            scaled = (stretch * slopes, stretch * forces, stretch * margins, stretch**2 * mismatch)
            return appraise(hinge, None if intercept is None else stretch * bias, *scaled)

    objective = square / 2 + loss
    violation = max(least - greatest, math.sqrt(mismatch / (square + FLAT * objective + 1e-300)))
    # The worst violation is at least the rows' mean, even where the intercept is far out.
    if math.inf > hinge.C and not hinge.softness:
        violation = max(violation, slack / (2 * hinge.C * hinge.weights.sum()))
    gap = float(slack + mismatch / 2)
    return Machine(float(bias), slopes, forces, margins, objective, gap, violation)


def _best_shift(least: float, greatest: float) -> float:
    """The violation is blind to the intercept, so that must be brought between the two ends."""
    if -math.inf < least < greatest < math.inf:  # All are optimal. LIBSVM takes the middle.
        return (least + greatest) / 2
    return sorted((least, 0.0, greatest))[1]


def precisions(design: Design) -> Floats:
    """The diagonal P for which ‖w‖² = θᵀPθ."""
    diagonal = np.zeros(design.n_columns)
    diagonal[design.slopes] = 1 / np.maximum(design.scale**2, 1e-300)
    return diagonal


def margins_of(design: Design, hinge: Hinge, theta: Floats) -> Floats:
    return hinge.signs * design.scores(theta[None])[0]


def theta_of(design: Design, machine: Machine) -> Floats:
    coef = np.r_[machine.intercept, machine.slopes] if design.intercept else machine.slopes
    return design.to_theta(coef[None])[0]


def pull_of(design: Design, hinge: Hinge, forces: Floats) -> Floats:
    """Σ α · sign · z."""
    support = np.flatnonzero(forces)
    return design.chosen_sum(support, (forces * hinge.weights * hinge.signs)[support])


def rounding_of(design: Design, alpha: Floats) -> Floats:
    """A bound on the rounding error in Σ α · sign · z. A wild value counts only by its own α."""
    rounding = design.rounding(alpha)
    if design.is_wild:
        rounding += WILD_ROUNDING * np.sqrt(design.gram_diagonals(alpha[None] ** 2)[0])
    return rounding


def gradient_of(design: Design, hinge: Hinge, theta: Floats, forces: Floats) -> Floats:
    return precisions(design) * theta - pull_of(design, hinge, forces)


def examine(
    design: Design, hinge: Hinge, theta: Floats, forces: Floats, margins: Floats, gradient: Floats
) -> Machine:
    """The machine for θ and any forces within their bounds."""
    # What a change in the last digits of X could explain is no mismatch. In a column of
    # timestamps it would be far above any tolerance.
    rounding = rounding_of(design, forces * hinge.weights)
    if design.intercept and abs(gradient[0]) > rounding[0]:
        forces = hinge.balanced(forces)
        gradient = gradient_of(design, hinge, theta, forces)
    residual = np.maximum(np.abs(gradient) - rounding, 0)[design.slopes] * design.scale
    coef = design.to_coef(theta[None])[0]
    intercept = coef[0] if design.intercept else None
    return appraise(hinge, intercept, coef[design.slopes], forces, margins, residual @ residual)
