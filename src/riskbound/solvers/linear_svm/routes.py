"""Which methods fit a linear support vector machine, chosen by the shape of the problem.

A budget is in iterations: Newton steps, or passes over the rows. Costs are in multiply-adds of a
fast matrix product.
"""

import math
from typing import NamedTuple

from riskbound.solvers.smo.dense import STEP_COST
from riskbound.solvers.smo.routes import BATCH_CLASS_ROWS, BATCH_STEPS_PER_ROW
from riskbound.solvers.solution import Stage

DUAL_CD = "dual-cd"
DUAL_CD_CG = "dual-cd-cg"
FINITE_NEWTON = "finite-newton"
GRAM_SMO = "gram-smo"
NEWTON = "newton"
AUGMENTED_LAGRANGIAN = "augmented-lagrangian"
INTERIOR_POINT = "interior-point"
PURIFIED = "purified-interior-point"
DAMPED = "damped-interior-point"
PROXIMAL_NEWTON = "proximal-newton"
LASSO_INTERIOR_POINT = "lasso-interior-point"

MAX_FACTORED = 2500  # The side of the largest matrix that is factorised.
# Problems this small are solved to full precision, which costs little.
POLISHED_VALUES, POLISHED_MACHINES = 2**14, 10
POLISHED_ROWS, POLISHED_WIDE_VALUES = 256, 2**18
# Coordinate descent is tried if Newton's method would cost at least this many of its passes.
FEWEST_PASSES = 25
FEWEST_GRAM_PASSES = 10  # The same for SMO, whose cost is known more closely.
# On the squared hinge its cost is known from C · weight · ‖x‖², which bounds the conditioning.
EASY_PASSES, PASSES_PER_CURVATURE = 16, 3
# If Newton's method would cost this many, it needs conjugate gradients and may be slow,
MOST_PASSES = 400
WIDE_PASSES = 1000  # so coordinate descent is given these, and conjugate gradients of its own.
# Beyond this, sampled Hessians and the second core repay the overhead of the general Newton solver.
FINITE_NEWTON_VALUES = 2**22
NEWTON_STEPS = 30  # A squared hinge that needs more is nearly a hard margin.
LAGRANGIAN_STEPS = 120  # It seldom needs more, unless the problem is nearly a linear programme.
INTERIOR_STEPS = 30  # What the interior-point method usually takes.
DAMPED_STEPS = 40  # A damped start that needs more was the wrong guess.
PASS_OVERHEAD = 4e6  # Python's share of the few sweeps that make a pass. It matters on few rows.
SMO_ROW_COST = 9  # Of each row in a step.
PROXIMAL_PASSES = 50  # What a step of proximal Newton costs once it has become slow.


class Costs(NamedTuple):
    per_value: float  # In a pass over the rows.
    per_pair: float  # Of values in one row, in a Gram matrix.
    per_row: float = 500


DENSE_COSTS, SPARSE_COSTS = Costs(24, 0.5), Costs(60, 12)


class Shape(NamedTuple):
    n_rows: int
    n_features: int
    n_values: int  # Those that are stored.
    sparse: bool
    loss: str = "hinge"  # Or "squared_hinge", or "hard_margin".
    l1: bool = False
    max_iter: int = 1000
    n_machines: int = 1  # That are fitted to these rows.
    allows_smo: bool = True  # It needs an intercept, and is no use if it has already failed.
    row_curvature: float = math.inf  # The mean of C · weight · ‖x‖².
    is_wild: bool = False  # It changes no stage that reads X as it is given: see `ON_RAW_ROWS`.

    @property
    def is_polished(self) -> bool:
        few = POLISHED_WIDE_VALUES if self.n_rows <= POLISHED_ROWS else POLISHED_VALUES
        n_values = self.n_values * max(1, self.n_machines / POLISHED_MACHINES)
        return n_values <= few and min(self.n_rows, self.n_features) <= POLISHED_ROWS

    @property
    def pass_cost(self) -> float:
        costs = SPARSE_COSTS if self.sparse else DENSE_COSTS
        return costs.per_value * self.n_values + costs.per_row * self.n_rows

    @property
    def gram_cost(self) -> float:
        costs = SPARSE_COSTS if self.sparse else DENSE_COSTS
        return costs.per_pair * self.n_values**2 / self.n_rows


# These come first, and need no standardised design.
ON_RAW_ROWS = (DUAL_CD, DUAL_CD_CG, FINITE_NEWTON, GRAM_SMO)


def plan(shape: Shape) -> list[Stage]:
    """A method that is quick on the usual problem, and then those that any problem yields to."""
    if shape.l1:
        return [Stage(PROXIMAL_NEWTON), Stage(LASSO_INTERIOR_POINT)]
    factorable = shape.n_features < MAX_FACTORED
    wild = shape.is_wild and factorable and shape.loss != "hard_margin"
    quick = [stage for stage in _quick(shape) if stage.name in ON_RAW_ROWS or not wild]
    if wild:  # A wild row's α is too small to be read from its margin, as the other methods do.
        interior = [Stage(DAMPED, DAMPED_STEPS), Stage(PURIFIED)]
        lagrangian = Stage(AUGMENTED_LAGRANGIAN, shape.max_iter // 2)
        # With many columns the augmented Lagrangian's steps are so much cheaper that it goes first.
        wide = shape.n_features >= max(shape.n_rows, POLISHED_ROWS)
        return [*quick, lagrangian, *interior] if wide else [*quick, *interior, lagrangian]
    left = shape.max_iter - sum(stage.budget for stage in quick)
    if not factorable or left < 2 * LAGRANGIAN_STEPS:
        return [*quick, Stage(AUGMENTED_LAGRANGIAN)]
    # It is given as many steps as would pay for the interior-point method.
    step = 1 + shape.n_features**3 / 3 / shape.pass_cost
    steps = max(LAGRANGIAN_STEPS, _interior_passes(shape, shape.n_features) / step)
    return [*quick, Stage(AUGMENTED_LAGRANGIAN, min(left // 2, steps)), Stage(INTERIOR_POINT)]


def _quick(shape: Shape) -> list[Stage]:
    passes, half = _newton_passes(shape), shape.max_iter // 2
    narrow = passes < FEWEST_PASSES or (shape.is_polished and 4 * shape.n_features < shape.n_rows)
    if narrow and shape.loss == "squared_hinge":
        name = FINITE_NEWTON if shape.n_values <= FINITE_NEWTON_VALUES else NEWTON
        dual = EASY_PASSES + PASSES_PER_CURVATURE * shape.row_curvature
        is_easy = dual <= passes < half and not shape.is_polished
        steps = NEWTON_STEPS * (2 if name == FINITE_NEWTON else 1)  # It also has to raise C.
        return [*[Stage(DUAL_CD, passes)] * is_easy, Stage(name, min(steps, half))]
    if shape.allows_smo and shape.n_rows <= 2 * BATCH_CLASS_ROWS and shape.loss != "hard_margin":
        # On an easy problem coordinate descent is done before the Gram matrix would be.
        passes = min(_gram_smo_passes(shape), half // 2)
        first = not (narrow or shape.is_polished) and passes >= FEWEST_GRAM_PASSES
        return [*[Stage(DUAL_CD, passes)] * first, Stage(GRAM_SMO, min(BATCH_STEPS_PER_ROW, half))]
    if narrow or shape.is_polished or half < FEWEST_PASSES:
        return []
    if passes >= MOST_PASSES:
        return [Stage(DUAL_CD_CG, min(WIDE_PASSES, 0.7 * shape.max_iter))]
    return [Stage(DUAL_CD, min(passes, 0.7 * shape.max_iter))]


def lasso_has_paid_for_interior(shape: Shape, n_columns: int, steps: int) -> bool:
    """Whether proximal Newton has cost what the interior-point method on `n_columns` would."""
    passes = _interior_passes(shape, n_columns)
    return n_columns <= MAX_FACTORED and passes <= steps * PROXIMAL_PASSES


def _newton_passes(shape: Shape) -> float:
    """What Newton's method costs: about 15 passes, 20 factorisations, and their matrices."""
    side, grams = min(shape.n_rows, shape.n_features), 2 * shape.gram_cost
    if shape.n_rows < shape.n_features:  # Products of rows are formed afresh for each step.
        grams = 20 * side * shape.n_features * (side / 2 + 100)
    return 15 + (grams + 20 * side**3 / 3) / shape.pass_cost


def _gram_smo_passes(shape: Shape) -> float:
    """What SMO costs one machine: its share of the Gram matrix, and three steps for each row."""
    steps = 3 * shape.n_rows * SMO_ROW_COST * (STEP_COST + shape.n_rows)
    gram = shape.n_rows * shape.n_values / shape.n_machines
    return (gram + steps) / (shape.pass_cost + PASS_OVERHEAD)


def _interior_passes(shape: Shape, n_columns: int) -> float:
    step = shape.gram_cost * (n_columns / shape.n_features) ** 2 + n_columns**3 / 3
    return INTERIOR_STEPS * (4 + step / shape.pass_cost)
