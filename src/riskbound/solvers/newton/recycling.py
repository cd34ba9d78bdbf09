"""A preconditioner that learns from the solves it has served (Morales and Nocedal, 2000).

Near the optimum the Hessian hardly changes, and conjugate gradients would find the same slow
directions at every step. Remembering them, as L-BFGS would, saves about a quarter of the products.
"""

import math
from collections import deque

import numpy as np

from riskbound.runtime.arrays import Floats
from riskbound.solvers.newton.preconditioners import Operator

SOLVES = 4  # The latest this many are remembered,
DIRECTIONS = 24  # each by this many of its first directions,
VALUES = 2**17  # or as many as fit in this many values.


class Recycler:
    def __init__(self, base: Operator) -> None:
        self._base = base
        # Directions S and their products Y with the Hessian, scaled so that SYᵀ is the identity.
        self._solves: deque[tuple[Floats, Floats]] = deque(maxlen=SOLVES)
        self._seen: list[tuple[Floats, Floats]] = []

    def __call__(self, residual: Floats) -> Floats:
        shares = []
        for directions, products in reversed(self._solves):
            shares.append(directions @ residual)
            residual = residual - shares[-1] @ products
        step = self._base(residual)
        for directions, products in self._solves:
            step = step + (shares.pop() - products @ step) @ directions
        return step

    def watching(self, multiply: Operator) -> Operator:
        """`multiply`, noting the directions of one run of conjugate gradients."""

        def watched(direction: Floats) -> Floats:
            product = multiply(direction)
            has_room = len(self._seen) < min(DIRECTIONS, VALUES // len(direction))
            if has_room and (curvature := float(direction @ product)) > 0:
                size = math.sqrt(curvature)
                self._seen.append((direction / size, product / size))
            return product

        return watched

    def learn(self) -> None:
        """Take in what was noted. It must not change during a run."""
        if self._seen:
            directions, products = map(np.array, zip(*self._seen, strict=True))
            self._solves.append((directions, products))
            self._seen = []
