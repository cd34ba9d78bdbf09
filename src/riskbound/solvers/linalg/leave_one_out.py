"""Each row's residual under the ridge fit to all the others, for many ridges at once.

One eigendecomposition serves every ridge (Rifkin and Lippert, Notes on regularized least squares,
2007). With A the centred, weighted rows, it is that of AᵀA or of AAᵀ, whichever is smaller. The
intercept is fitted again without the row, and is not penalised.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from riskbound.design.design import Design
from riskbound.design.moments import BLOCK_VALUES, EPSILON, WeightedRows
from riskbound.runtime.arrays import Bools, Floats, Ints, Matrix, dense
from riskbound.runtime.memory import require_memory
from riskbound.runtime.threads import parallel_map, spans
from riskbound.solvers.linalg.covariances import singular_axes
from riskbound.solvers.linalg.factors import joint_root, reflected, row_span
from riskbound.solvers.linalg.least_squares import standardised

# The rounding of a Gram matrix, over its least eigenvalue with the ridge, may be this much
ROUGHEST, ROUGHEST_FIT = 1e-6, 1e-10  # for the residuals, or for the coefficients.
# Where 1 − leverage is within this factor of its rounding error, the row is truly left out.
CANCELLING, MOST_CANCELLED = 1e5, 1e-3

# Takes some rows, and their residuals as errors over a positive divisor for each ridge and row.
Keep = Callable[[slice | Bools, Floats, Floats], None]


class _Eigen(NamedTuple):
    inverses: Floats  # 1 / (eigenvalue + ridge), of shape (ridges, axes).
    axes: Floats  # In columns.
    rounding: float  # That of the Gram matrix, relative to the least of those denominators.


def _decomposed(gram: Floats, size: float, ridges: Floats) -> _Eigen:
    """`size` is that of the sums that `gram` is what remains of."""
    values, axes = np.linalg.eigh(gram)
    rounding = EPSILON * max(size, values[-1]) / (max(values[0], 0) + ridges.min())
    return _Eigen(1 / (np.maximum(values, 0) + ridges[:, None]), axes, rounding)


class LeaveOneOut:
    """`residuals` has the shape (ridges, targets, rows). Every ridge must be positive.

    With `pooled`, it holds only each row's root mean square over the targets.
    """

    def __init__(
        self, rows: WeightedRows, targets: Floats, ridges: Floats, pooled: bool = False
    ) -> None:
        shape = len(ridges), 1 if pooled else len(targets), targets.shape[1]
        if (count := math.prod(shape)) > BLOCK_VALUES:
            require_memory(16.0 * count, f"Holding {count:,} residuals", "Try fewer alphas.")
        self._rows = rows
        centred, self._levels, self._sizes = standardised(
            targets, rows.weights, rows.design.intercept
        )
        is_tall = rows.design.n_rows > rows.design.n_columns
        self._path: _ByColumns | _ByRows = (_ByColumns if is_tall else _ByRows)(
            rows, centred, ridges
        )
        if not is_tall and self._path.eigen.rounding > ROUGHEST:
            self._path = _InRowSpan(rows, centred, ridges)
        self.residuals = np.empty(shape)
        shares = self._sizes[:, 0] ** 2 / len(targets) if pooled else None

        def keep(at: slice | Bools, errors: Floats, divisors: Floats) -> None:
            if shares is None:
                errors *= self._sizes
            else:
                errors = np.sqrt(shares @ np.square(errors, out=errors))[:, None]
            self.residuals[:, :, at] = np.divide(errors, divisors[:, None], out=errors)

        self._path.find_residuals(keep)

    def coefficients(self, chosen: Ints) -> Floats | None:
        """The intercept and slopes of each target, on all the rows, under its chosen ridge.

        They are None if X is too ill conditioned for the decomposition to give all their digits.
        """
        return None if self.rounding(chosen) > ROUGHEST_FIT else self._coefficients(chosen)

    def rounding(self, chosen: Ints) -> float:
        """The relative error of those coefficients. A stronger ridge than the least has less."""
        inverses, _, rounding = self._path.eigen
        return (
            rounding if rounding > ROUGHEST else rounding * inverses[chosen].max() / inverses.max()
        )

    def predictions(self, X: Matrix) -> Floats:
        """For other rows, in the shape of `residuals`."""
        n_ridges, n_targets, _ = self.residuals.shape
        fits = (self._coefficients(np.full(n_targets, at)) for at in range(n_ridges))
        return np.array([(X @ coef[:, 1:].T + coef[:, 0]).T for coef in fits])

    def _coefficients(self, chosen: Ints) -> Floats:
        rows, slopes = self._rows, self._path.slopes(chosen) * self._sizes
        mean = rows.design.centre + rows.mean * rows.design.scale
        return np.hstack([self._levels - slopes @ mean[:, None], slopes])


class _ByColumns:
    """The residual under the fit to all the rows, over 1 − the row's leverage."""

    def __init__(self, rows: WeightedRows, targets: Floats, ridges: Floats) -> None:
        self._rows, self._targets, self._ridges = rows, targets, ridges
        design, first = rows.design, int(rows.design.intercept)
        scale, mean = design.scale, rows.mean
        scatter = rows.gram[first:, first:] - np.outer(rows.total * mean, mean)
        size = float(np.max(rows.summed_lengths[first:] * scale)) ** 2

        self.eigen = _decomposed(scatter * np.outer(scale, scale), size, ridges)
        varies = np.ones(len(scale), bool)
        if self.eigen.rounding > ROUGHEST:  # A root keeps the digits that its square has lost.
            triangle, least = reflected(rows, np.arange(design.n_columns)), ridges.min()
            root = np.asarray(np.linalg.qr(triangle, "r"))[first:, first:] * scale
            _, values, axes = singular_axes(joint_root(root, least**0.5 * np.eye(len(scale))))
            inverses = 1 / (values**2 + (ridges - least)[:, None])
            self.eigen = self.eigen._replace(inverses=inverses, axes=axes)
            # A tiny ridge would magnify what rounding leaves along an axis of no variance.
            varies = np.linalg.norm(root @ axes, axis=0) > rows.noise[first:] * scale @ np.abs(axes)
        self._axes = self.eigen.axes * scale[:, None]  # For rows of Z.
        sums = rows.products(targets * rows.weights)[:, first:]
        # The slopes along the axes.
        self._fits = self.eigen.inverses[:, None] * (sums @ self._axes * varies)

    def slopes(self, chosen: Ints) -> Floats:
        return self._fits[chosen, np.arange(len(chosen))] @ self.eigen.axes.T

    def find_residuals(self, keep: Keep) -> None:
        rows, design = self._rows, self._rows.design
        (n_ridges, n_targets, width), n_rows = self._fits.shape, design.n_rows
        spare = np.empty(n_rows)

        def fill(block: slice) -> None:
            positions = self._positions(block).T
            fitted = (self._fits.reshape(-1, width) @ positions).reshape(n_ridges, n_targets, -1)
            leverages = self.eigen.inverses @ np.square(positions, out=positions)
            rest = 1 - rows.weights[block] * (leverages + design.intercept / rows.total)
            spare[block] = rest.min(axis=0)
            np.subtract(self._targets[:, block], fitted, out=fitted)
            keep(block, fitted, np.maximum(rest, EPSILON))

        block_rows = max(256, BLOCK_VALUES // 2 // max(width, n_ridges * n_targets))
        parallel_map(fill, spans(n_rows, block_rows))
        lost = spare < min(CANCELLING * self.eigen.rounding, MOST_CANCELLED)
        is_first = np.arange(n_rows) == 0
        for part in (is_first, ~is_first) if lost.all() else [lost] * bool(lost.any()):
            residuals = self._left_out(np.flatnonzero(part), np.flatnonzero(~part))
            keep(part, residuals, np.ones((1, 1)))

    def _positions(self, block: slice) -> Floats:
        """Along the axes, from the mean."""
        rows, design = self._rows, self._rows.design
        if not design.is_shifted and (design.is_sparse or self.eigen.rounding <= ROUGHEST_FIT):
            positions = design.storage.matrix[block] @ self.eigen.axes
            positions -= (design.centre + rows.mean * design.scale) @ self.eigen.axes
        else:
            positions = design.block(block)[:, design.slopes] @ self._axes
            positions -= rows.mean @ self._axes
        return np.asarray(positions)

    def _left_out(self, lost: Ints, kept: Ints) -> Floats:
        """The fit to the kept rows is a prior for the lost ones, which are then as a wide table."""
        rows, intercept = self._rows, self._rows.design.intercept
        others = _exact_rows(rows.X[kept], rows.weights[kept], intercept)
        targets, levels, sizes = standardised(self._targets[:, kept], others.weights, intercept)
        prior, roots = _ByColumns(others, targets * sizes, self._ridges), rows.weights[lost] ** 0.5
        given = dense(rows.X[lost])
        gaps = given - others.design.centre - others.mean * others.design.scale
        positions, residuals = (gaps @ prior.eigen.axes).T, []
        for inverses, fits in zip(prior.eigen.inverses, prior._fits, strict=True):
            spread = np.vstack([positions * inverses[:, None] ** 0.5, np.ones(len(lost))]) * roots
            spread[-1] *= intercept / others.total**0.5
            root = solve_triangular(joint_root(spread, np.eye(len(lost))), np.eye(len(lost)))
            errors = (self._targets[:, lost] - levels - fits @ positions) * roots
            residuals.append(errors @ root @ root.T / (np.sum(root**2, axis=1) * roots))
        return np.array(residuals)


class _ByRows:
    """The row's amount in the slopes, over its entry on the diagonal of (AAᵀ + ridge · I)⁻¹."""

    def __init__(self, rows: WeightedRows, targets: Floats, ridges: Floats) -> None:
        self._rows, self._roots, design = rows, np.sqrt(rows.weights), rows.design
        gram, lengths = rows.row_gram(design.scale)
        # Centring leaves one direction with no curvature. It is given some, and then removed.
        flat = self._roots / rows.total**0.5 * design.intercept
        level = float(np.mean(lengths**2))
        gram += np.outer(flat, level * flat)
        self.eigen = _decomposed(gram, float(lengths.max()) ** 2, ridges)
        self._axes = self.eigen.axes - np.outer(flat, flat @ self.eigen.axes)
        self._fits = self.eigen.inverses[:, None] * (targets * self._roots @ self._axes)

    def slopes(self, chosen: Ints) -> Floats:
        design = self._rows.design
        amounts = self._fits[chosen, np.arange(len(chosen))] @ self._axes.T
        return self._rows.products(amounts * self._roots)[:, design.slopes] * design.scale

    def find_residuals(self, keep: Keep) -> None:
        diagonals = self.eigen.inverses @ (self._axes**2).T * self._roots
        amounts = self._fits.reshape(-1, len(self._axes)) @ self._axes.T
        keep(slice(None), amounts.reshape(self._fits.shape), diagonals)


class _InRowSpan(_ByColumns):
    """For ill-conditioned wide rows. An orthonormal basis for them changes no fit."""

    def __init__(self, rows: WeightedRows, targets: Floats, ridges: Floats) -> None:
        basis, coordinates = row_span(rows, rows.design.scale)
        # A column of zeros does no harm, and leaves something to fit if all rows are the same.
        self._basis = np.pad(basis, [(0, 0), (0, 1)])
        X = np.pad(coordinates, [(0, 0), (0, 1)]) / np.sqrt(rows.weights)[:, None]
        super().__init__(_exact_rows(X, rows.weights, rows.design.intercept), targets, ridges)
        self.eigen = self.eigen._replace(rounding=np.inf)

    def slopes(self, chosen: Ints) -> Floats:
        return super().slopes(chosen) @ self._basis.T


def _exact_rows(X: Matrix, weights: Floats, intercept: bool) -> WeightedRows:
    return WeightedRows(X, Design(X, intercept=intercept), weights, exact=True)
