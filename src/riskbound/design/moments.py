"""Weighted means, variances and scatter matrices of a design, for the closed-form models."""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
from scipy.sparse import issparse

from riskbound.design.bulk import WILD, bulk_moments
from riskbound.design.design import FAR_FROM_ZERO, Design
from riskbound.design.products import gram_times, row_products
from riskbound.design.storage import Moments
from riskbound.runtime.arrays import Bools, Floats, Ints, Matrix
from riskbound.runtime.memory import require_memory
from riskbound.runtime.progress import report_progress
from riskbound.runtime.threads import parallel_map, spans, spans_within, stop_if_cancelled

EPSILON = float(np.finfo(np.float64).eps)
FACTOR_ROUNDING = 1e-13  # What an orthogonal factorisation may leave of a dependent column.
FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
# However far from 0 a float32 column lies, at most this share of its spread is called rounding.
MOST_ROUNDED = 1e-4
CANCELLED = 1e-12  # A difference of sums of squares that is below this share of them is rounding.
BLOCK_VALUES = 2**17  # Stays in cache between being standardised and being used.
TASKS = 8  # Each holds a sum of its own.
FEW_CLASSES = 32  # Their sums cost less in one product than by gathering a column-major X's rows.
SMALL_SIDE = 100  # Such a matrix is made sooner than the system says how much memory there is.
SQUARES_HELD = 5  # The copies of a square matrix that forming and factorising it take.


class WeightedRows:
    """The rows of X with positive weights. All results are in the units of the design Z."""

    def __init__(self, X: Matrix, design: Design, weights: Floats, exact: bool = False) -> None:
        """With `exact`, float32 values are trusted as far as float64 ones."""
        self.X, self.design, self.weights = X, design, weights
        # X's own digits count: a sum of float32 columns depends on them to 7 digits only.
        self.is_rounded = X.dtype == np.float32 and not exact and not self.has_wild_values
        self.total = float(weights.sum())
        self.varies = design.reach > 0  # Other features are exactly 0 in Z.
        self.is_wide = design.n_columns > design.n_rows

    @cached_property
    def reaches(self) -> Floats:
        """How many spreads of its column's bulk each column's farthest value lies out."""
        design = self.design
        bulk = bulk_moments(self.X, Moments(design.centre, design.scale**2, design.reach))
        return bulk.reach / np.sqrt(bulk.variance)

    @property
    def has_wild_values(self) -> bool:
        """Whether the rounding of a few huge values would be more than all the rest."""
        return bool(np.any(self.reaches > WILD))

    def reweighted(self, factors: Floats) -> "WeightedRows":
        return WeightedRows(self.X, self.design, self.weights * factors)

    def fold(
        self,
        summarise: Callable[[slice], Floats],
        merge: Callable[[Floats, Floats], Floats],
        block_rows: int,
    ) -> Floats:
        """Merge the summaries of all blocks of rows, in an order that threads do not change."""
        n_rows = self.design.n_rows

        def summary(block: slice) -> Floats:
            stop_if_cancelled()
            report_progress(block.start / n_rows)
            return summarise(block)

        def run(task: slice) -> Floats:
            return reduce(merge, map(summary, spans_within(task, block_rows)))

        parts = parallel_map(run, spans(n_rows, max(block_rows, -(-n_rows // TASKS))))
        while len(parts) > 1:
            pairs = [parts[first : first + 2] for first in range(0, len(parts), 2)]
            parts = parallel_map(lambda pair: reduce(merge, pair), pairs)
        return parts[0]

    def products(self, values: Floats) -> Floats:
        """values · Z, for values of shape (any, rows). The weights play no part."""
        return self.design.sums(values)

    @cached_property
    def mean(self) -> Floats:
        """Of each feature, or 0 if there is no intercept to take it."""
        if not self.design.intercept:
            return np.zeros(self.design.n_features)
        return self.products(self.weights[None])[0, 1:] / self.total

    @cached_property
    def squares(self) -> Floats:
        """The diagonal of `gram`."""
        if self.weights.min() < self.weights.max():
            return self.design.gram_diagonals(self.weights[None])[0]
        return self.total * self._by_column(1.0, self.varies)

    @cached_property
    def variance(self) -> Floats:
        """Of each feature, about `mean`. It is 0 only where the feature is constant."""
        second = self.squares[self.design.slopes] / self.total
        return np.maximum(second - self.mean**2, CANCELLED * second)

    @cached_property
    def gram(self) -> Floats:
        """Zᵀ diag(weights) Z."""
        return self._gram(precise=True)

    def gram_times(self, theta: Floats) -> Floats:
        """θ · `gram`, from the rows themselves, so that little rounding is left where Zθ is 0."""
        return gram_times(self.design, self.weights, theta)

    def _gram(self, precise: bool) -> Floats:
        require_square(self.design.n_columns, "columns")
        # Float32 has too little range for the weights themselves.
        largest = self.weights.max()
        relative = self.weights[None] / largest
        return self.design.grams(lambda rows: relative[:, rows], precise=precise)[0] * largest

    @cached_property
    def noise(self) -> Floats:
        """For each column, the length of a change that rounding alone could have made."""
        lengths = np.sqrt(self.squares)
        sizes = lengths + np.sqrt(self.total) * self._offsets
        noise = FACTOR_ROUNDING * lengths + 4 * EPSILON * sizes
        if self.is_rounded:
            noise += np.minimum(FLOAT32_EPSILON * sizes, MOST_ROUNDED * lengths)
        return noise

    @cached_property
    def summed_lengths(self) -> Floats:
        """Each column's length as `gram` sums it. Sparse columns are centred only afterwards."""
        return np.sqrt(self.squares + self._uncentred_squares * issparse(self.X))

    @cached_property
    def _offsets(self) -> Floats:
        return self._by_column(0.0, np.abs(self.design.centre) / self.design.scale * self.varies)

    def _by_column(self, intercept: float, features: np.ndarray) -> Floats:
        return np.concatenate(([intercept] * self.design.intercept, features), dtype=np.float64)

    @cached_property
    def _uncentred_squares(self) -> Floats:
        """What the means add to the stored columns. The design has moved those that are far out."""
        offsets = self._offsets
        return self.total * np.where(offsets > FAR_FROM_ZERO, 0.0, offsets) ** 2

    def class_totals(self, labels: Ints) -> Floats:
        return np.bincount(labels, self.weights).astype(np.float64)

    def class_means(self, labels: Ints, n_classes: int) -> Floats:
        shares = self.weights / self.class_totals(labels)[labels]
        by_rows = issparse(self.X) or self.X.flags.c_contiguous
        if not by_rows and n_classes <= FEW_CLASSES:
            return self.products((labels == np.arange(n_classes)[:, None]) * shares)[:, 1:]
        return self.design.grouped_sums(labels, shares, n_classes)[:, 1:]

    def scatter(self, means: Floats, totals: Floats, precise: bool = True) -> Floats:
        """Σ weight · (z − m)(z − m)ᵀ, where m is the row's class mean and `totals` weigh them.

        Unless `precise`, float32 may be used.
        """
        weighted = means * np.sqrt(totals)[:, None]
        scatter = (self.gram if precise else self._gram(precise))[1:, 1:] - weighted.T @ weighted
        constant = self._is_rounding(np.diag(scatter))
        scatter[constant], scatter[:, constant] = 0.0, 0.0
        return scatter

    def within_squares(self, means: Floats, totals: Floats) -> Floats:
        """The diagonal of `scatter`, without forming it."""
        within = self.squares[1:] - totals @ means**2
        return np.where(self._is_rounding(within), 0.0, within)

    def _is_rounding(self, within: Floats) -> Bools:
        return within <= (CANCELLED * self.squares + 8 * EPSILON * self._uncentred_squares)[1:]

    def centred(self) -> Floats:
        """All of √weight · (z − mean), as a dense array."""
        n_rows, width = self.X.shape
        require_memory(
            32.0 * n_rows * width,
            f"Factorising the {n_rows:,} × {width:,} matrix X",
            "Use fewer columns or fewer rows.",
        )
        block = self.design.block(slice(None))[:, self.design.slopes]
        if self.design.intercept:  # Its own mean leaves less rounding than `mean` would.
            block -= self.weights @ block / self.total
        block *= np.sqrt(self.weights)[:, None]
        return block

    def row_gram(self, factors: Floats) -> tuple[Floats, Floats]:
        """AAᵀ for A = `centred` · factors, and the size of the sums that it is what remains of."""
        design = self.design
        require_square(design.n_rows, "rows")
        if issparse(self.X):
            columns = self.sparse_columns(factors)
            gram = (columns @ columns.T).toarray()
        else:
            factors = factors * self.varies / design.scale
            # Means within the spread cost no digit if they are taken out afterwards.
            is_near = bool(np.all(np.abs(design.centre) <= design.scale))
            gram = row_products(design, factors, is_near and bool(np.all(factors == 1)))
        shares = self.weights / self.total
        lengths = np.sqrt(self.weights * (np.diag(gram) + np.diag(gram) @ shares))
        if design.intercept:
            gram -= shares @ gram
            gram -= (gram @ shares)[:, None]
        roots = np.sqrt(self.weights)
        return gram * roots * roots[:, None], lengths

    def sparse_columns(self, factors: Floats) -> Matrix:
        """The features of Z that vary, uncentred, times their factors."""
        columns = self.design.uncentred_columns(np.flatnonzero(self.varies))[0]
        columns.data *= np.repeat(factors[self.varies], np.diff(columns.indptr))
        return columns


def require_square(side: int, of_what: str) -> None:
    if side <= SMALL_SIDE:
        return
    require_memory(
        8.0 * SQUARES_HELD * side**2,
        f"Working with a {side:,} × {side:,} matrix of X's {of_what}",
        f"Use fewer {of_what}, or leave out the option that needs it.",
    )
