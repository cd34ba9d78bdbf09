"""The margins Aθ: by how much each row's own class outscores each of its rivals.

Arrays of margins have shape (classes, rows), with 0 in each row's own class.
"""

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.pairs import ClassPairs, class_scores, row_sum
from riskbound.runtime.arrays import Floats, Ints


class Margins:
    """If `shrunk`, a wild row's margins are scaled down to an ordinary size. No sign changes."""

    def __init__(self, design: Design, labels: Ints, n_classes: int, shrunk: bool = True) -> None:
        self.factors = design.row_factors if shrunk else np.ones(design.n_rows)
        self.design, self.labels, self.n_classes = design, labels, n_classes
        self.n_parameters = (n_classes - 1) * design.n_columns
        self.rivals = labels != np.arange(n_classes)[:, None]
        self._pairs = ClassPairs(design, n_classes)

    def take(self, rows: Ints) -> "Margins":
        return Margins(self.design.take(rows), self.labels[rows], self.n_classes)

    def of(self, theta: Floats) -> Floats:
        """Aθ."""
        scores = class_scores(self.design, theta)
        return (np.take_along_axis(scores, self.labels[None], axis=0) - scores) * self.factors

    def are_positive(self, theta: Floats) -> bool:
        """Whether θ puts every row in its own class."""
        return bool(np.all(self.of(theta)[self.rivals] > 0))

    def total(self, masses: Floats) -> Floats:
        """Aᵀ masses."""
        masses = masses * self.factors
        return row_sum(self.design, ~self.rivals[1:] * masses.sum(axis=0) - masses[1:])

    def gram(self, masses: Floats) -> Floats:
        """Aᵀ diag(masses) A."""
        first, second = self._pairs.first, self._pairs.second

        def weights_of(rows: Ints) -> Floats:
            own, mass = ~self.rivals[:, rows], masses[:, rows] * self.factors[rows] ** 2
            return own[first] * mass[second] + own[second] * mass[first]

        return self._pairs.gram(weights_of)

    def of_pairs(self, values: Floats) -> Floats:
        """From a value for every pair of classes in each row, those of the row's margins."""
        pair = np.zeros((self.n_classes,) * 2, np.intp)
        pair[self._pairs.first, self._pairs.second] = np.arange(len(values))
        return np.take_along_axis(values, (pair + pair.T)[:, self.labels], axis=0) * self.rivals

    def matrix(self, rivals: Ints, rows: Ints) -> Floats:
        """The rows of A for these pairs of a class and a row."""
        classes = np.eye(self.n_classes)[:, 1:]
        contrasts = classes[self.labels[rows]] - classes[rivals]
        products = contrasts[:, :, None] * self.design.block(rows)[:, None, :]
        products *= self.factors[rows, None, None]
        return products.reshape(len(rows), self.n_parameters)
