"""The directions along which the likelihood never falls: the cone {θ : Aθ ≥ 0}.

The estimate exists exactly when the cone is {0} (Albert and Anderson, 1984). By Stiemke's lemma,
that is when some masses λ > 0 on the margins balance: Aᵀλ = 0. A fit's probabilities nearly
balance, since Aᵀλ is then its gradient, and one least-squares correction makes it exact. If the
corrected masses are still positive, they are the proof. Margins that cannot be balanced in this
way go to a linear programme (Konis, 2007), in the few directions that the others leave free.
"""

from contextlib import suppress

import numpy as np
from scipy.linalg import eigh, svd
from scipy.sparse import csr_array, eye_array, hstack
from scipy.special import softmax

from riskbound.design.design import Design
from riskbound.design.storage import Moments
from riskbound.inference.margins import Margins
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss
from riskbound.objectives.pairs import class_scores
from riskbound.runtime.arrays import Bools, Floats, Matrix
from riskbound.runtime.threads import stop_if_cancelled
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.newton.sampling import draw

TIE = 1e-9  # A margin this small, along a unit direction in standardised columns, is 0.
LEAST_PROBABILITY = 1e-6  # Smaller masses are lost in the rounding error of the balance.
FLAT = 1e-9  # Relative eigenvalues of a Gram matrix below this leave a direction free.
MOST_TAKEN = 0.5  # A correction must take less than all of a mass; half leaves room for error.
BALANCE_ROUNDS = 12
ROUGH_STEPS = 50  # Of a fit that is made only for its masses.
SAMPLE_SHARE, ROWS_PER_PARAMETER = 1 / 32, 30
LONGEST_DIRECTION = 1e8  # Keeps the programme from making a margin out of rounding error.
OPPOSED = 1e-7  # A coefficient can change sign if a direction in the cone moves it back this far.
TIED_BELOW = 0.01  # The programme's margins are 0 or 1 but for rounding.
LEAST_BATCH = 200  # Margins join the programme in batches, the worst first.


class Cone:
    """False if the estimate exists.

    span : orthonormal columns that span the cone.
    direction : a unit vector in its interior.
    strict : the margins that grow along `direction`. No direction in the cone moves the others.
    """

    def __init__(self, margins: Margins, span: Floats, guess: Floats) -> None:
        self._margins, self.span = margins, span
        self._active = np.zeros_like(margins.rivals)
        self._rays: list[Floats] = []
        self.direction, self.strict = guess, self._active.copy()
        if span.size:
            self._find_interior()

    def __bool__(self) -> bool:
        return bool(self.strict.any())

    @property
    def complete(self) -> bool:
        return bool(np.array_equal(self.strict, self._margins.rivals))

    def moves(self, contrasts: Floats) -> Bools:
        """For each row c of `contrasts`, whether cᵀθ has no finite estimate."""
        return moves_along(self.span, contrasts)

    def limit(self, contrast: Floats) -> float:
        """Where a cᵀθ that moves goes: inf, −inf, or NaN if the cone allows both."""
        sign = 1.0 if contrast @ self.direction >= 0 else -1.0
        target = _unit(sign * contrast @ self.span)
        if self.span.shape[1] == 1:
            return sign * np.inf
        if any(target @ ray < -OPPOSED for ray in self._rays):
            return np.nan
        if not self._active.any():
            self._activate(self.strict, self._margins.of(self.direction))
        while True:
            ray = _solve(target, -self._active_rows(), (-1, 1))
            if target @ ray > -OPPOSED:
                return sign * np.inf
            margins = self._margins.of(self.span @ _unit(ray))
            if not self._activate(self.strict & (margins < -TIE), margins):
                self._rays.append(_unit(ray))
                return np.nan

    def reversals(self, contrasts: Floats) -> list[Floats]:
        """Directions in the cone that show which of these cᵀθ have no determined sign."""
        for contrast in contrasts[self.moves(contrasts)]:
            self.limit(contrast)
        return [self.span @ ray for ray in self._rays]

    def _find_interior(self) -> None:
        """Only the margins that the last direction failed on are given to the programme."""
        while True:
            self.direction = _unit(np.linalg.multi_dot([self.span, self.span.T, self.direction]))
            probe: Floats = np.random.default_rng(0).normal(size=[self.span.shape[1]])
            margins = self._margins.of(self.direction)
            moved = np.abs(self._margins.of(self.span @ _unit(probe))) + np.abs(margins)
            self.strict = moved > TIE
            if not self._activate(self.strict & (margins <= TIE), margins):
                break
            rows = self._active_rows()
            direction, tied = _most_margins(rows)
            self.direction = self.span @ direction
            if tied.any():
                _, values, vectors = svd(rows[tied], full_matrices=tied.sum() < rows.shape[1])
                self.span = self.span @ vectors[np.sum(values > 100 * TIE) :].T
        self.strict &= margins > 0
        if not self:
            self.span = self.span[:, :0]

    def _activate(self, wanting: Bools, margins: Floats) -> bool:
        stop_if_cancelled()
        new = np.flatnonzero(wanting & ~self._active)
        batch = max(LEAST_BATCH, 4 * self.span.shape[1], int(self._active.sum()) // 2)
        self._active.flat[new[np.argsort(margins.flat[new])[:batch]]] = True
        return bool(len(new))

    def _active_rows(self) -> Floats:
        rows = self._margins.matrix(*np.nonzero(self._active & self.strict)) @ self.span
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def find_cone(
    margins: Margins, weights: Floats, theta: Floats, offset: Floats | None = None
) -> Cone:
    """The answer does not depend on `theta`, but comes sooner the better a fit that is.

    The design must have independent columns.
    """
    scores = class_scores(margins.design, theta, offset)
    rival_probabilities = softmax(scores, axis=0) * margins.rivals
    everywhere = np.eye(margins.n_parameters)
    if rival_probabilities.max() < 0.5 and margins.are_positive(theta):
        return Cone(margins, everywhere, theta)
    rival_probabilities /= margins.factors
    masses = weights * rival_probabilities * (rival_probabilities > LEAST_PROBABILITY)
    imbalance = margins.total(masses)

    # Correcting some of the masses is as good a proof as correcting all of them.
    size = max(ROWS_PER_PARAMETER * margins.n_parameters, SAMPLE_SHARE * len(weights))
    if 4 * size < len(weights) and masses.any():
        rows = draw(masses.sum(axis=0), size)[0]
        free, overdrawn = _balance(margins.take(rows), masses[:, rows], imbalance)
        if not free.size and not overdrawn.any():
            return Cone(margins, free, theta)
    for _ in range(BALANCE_ROUNDS):
        free, overdrawn = _balance(margins, masses, imbalance)
        if not overdrawn.any():
            return Cone(margins, free, theta)
        masses[overdrawn] = 0
        imbalance = margins.total(masses)
    return Cone(margins, everywhere, theta)


def moves_along(span: Floats, contrasts: Floats) -> Bools:
    lengths = np.linalg.norm(contrasts, axis=1)
    return np.linalg.norm(contrasts @ span, axis=1) > 10 * TIE * lengths


def as_margins(A: Floats) -> Design:
    """A matrix of margins in standardised columns, as a design that leaves θ as it is."""
    width, reach = A.shape[1], np.maximum(A.max(axis=0), -A.min(axis=0))
    return Design(A, intercept=False, moments=Moments(np.zeros(width), np.ones(width), reach))


def cone_of(A: Design) -> Cone:
    """That of any model with these margins, since their logistic loss has the same."""
    labels, weights = np.ones(A.n_rows, np.intp), np.ones(A.n_rows)
    objective = LinearObjective(A, LogisticLoss(labels, weights))
    theta = minimise(objective, tol=1e-8, max_iter=ROUGH_STEPS, proved=False).coef
    return find_cone(Margins(A, labels, 2), weights, theta)


def _balance(margins: Margins, masses: Floats, imbalance: Floats) -> tuple[Floats, Bools]:
    """The directions left free by margins with mass, and those that cannot offset `imbalance`.

    The masses λ(1 − Ad) balance when Aᵀ diag(λ) A d = imbalance.
    """
    if not masses.any():
        return np.eye(len(imbalance)), masses > 0
    gram = margins.gram(masses)
    values, vectors = eigh(gram, driver="evd")
    if values[0] <= FLAT * values[-1]:  # Without the masses, free and weak directions lie apart.
        values, vectors = eigh(margins.gram(1.0 * (masses > 0)), driver="evd")
    is_free = values <= FLAT * values[-1]
    held = vectors[:, ~is_free]
    correction = held @ SymmetricSolver(held.T @ gram @ held).solve(imbalance @ held)
    return vectors[:, is_free], (masses > 0) & (margins.of(correction) > MOST_TAKEN)


def _most_margins(rows: Floats) -> tuple[Floats, Bools]:
    """Maximise Σ tᵢ subject to rows · u ≥ t and 0 ≤ t ≤ 1. Returns u, and where t is 0.

    Since u can be scaled up, t is 1 for every margin that can be positive at all.
    """
    count, width = rows.shape
    costs, constraints = (
        np.r_[np.zeros(width), -np.ones(count)],
        hstack([csr_array(-rows), eye_array(count)]),
    )
    bounds = [(-LONGEST_DIRECTION, LONGEST_DIRECTION)] * width + [(0, 1)] * count
    with suppress(ArithmeticError):  # The simplex method is quicker and surer with free variables.
        best = _solve(costs, constraints, [(None, None)] * width + bounds[width:])
        if np.abs(best).max() <= LONGEST_DIRECTION:
            return best[:width], best[width:] < TIED_BELOW
    best = _solve(costs, constraints, bounds)
    return best[:width], best[width:] < TIED_BELOW


def _solve(costs: Floats, constraints: Matrix, bounds: object) -> Floats:
    """Minimise costs · x subject to constraints · x ≤ 0."""
    from scipy.optimize import linprog

    result = linprog(costs, constraints, np.zeros(constraints.shape[0]), bounds=bounds)
    if not result.success:
        raise ArithmeticError(f"The linear programme for separation failed: {result.message}")
    return result.x


def _unit(vector: Floats) -> Floats:
    return vector / (np.linalg.norm(vector) or 1.0)
