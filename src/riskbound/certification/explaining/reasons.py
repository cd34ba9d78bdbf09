"""The columns that most raised each row's score."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from riskbound.certification.explaining.parts import ScoreParts
from riskbound.certification.wrappers.costs import class_named
from riskbound.certification.wrappers.lookup import operating_point, takes_kernel, thresholded
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import core, first_step
from riskbound.runtime.notices import notify
from riskbound.runtime.threads import spans

LEAST_RISE = 1e-9  # Less is rounding, and no reason.
_MINORITY = 0.4  # A class with a smaller share of the rows is the one of interest, by any name.
_MOST_JOINT_COLUMNS = 1000  # Each costs a prediction.
_CELLS_AT_ONCE = 2**22


def event_of(model: Any, evidence: Any = None) -> Any:
    """Of two classes, the one that a user asks about. None if there are more."""
    if len(classes := np.asarray(model.classes_).tolist()) != 2:
        return None
    if cut := thresholded(model):
        return cut.costs.positive
    if (point := operating_point(model)) and point.positive is not None:
        return point.positive
    if hasattr(last := core(model), "event_"):
        return last.event_
    # The fit's own rows come first, so that all that is said of one model agrees.
    if (evidence := getattr(model, "_evidence", None) or evidence) is None:
        return classes[1]
    share = evidence.class_rows[evidence.classes.index(classes[0])] / evidence.rows
    return classes[0 if share < _MINORITY else 1]


@dataclass(frozen=True)
class Reasons:
    parts: ScoreParts
    count: int
    position: int | None  # Of the class whose score is explained. None for each row's predicted.
    centre: Floats
    means: Floats

    @classmethod
    def of(cls, model: Any, count: int, label: Any = None) -> Self:
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"The number of reasons must be 1 or more, not {count!r}.")
        estimator = getattr(model, "best_estimator_", model)
        has_columns = hasattr(first_step(estimator), "n_features_in_")
        gives_scores = hasattr(estimator, "decision_function") and hasattr(model, "classes_")
        if not (has_columns and gives_scores) or takes_kernel(estimator):
            raise InputError("Reasons need a classifier that takes columns and gives scores.")
        parts, classes = ScoreParts(estimator), np.asarray(model.classes_).tolist()
        if len(parts.joint_columns) > _MOST_JOINT_COLUMNS:
            raise InputError(
                f"This model mixes {len(parts.joint_columns):,} columns, which are too many to "
                "try one by one. For reasons, fit with --model logistic."
            )
        if label is None:
            label = getattr(operating_point(model), "positive", None)
        label = event_of(model) if label is None else class_named(label, classes)
        count, position = (
            min(int(count), len(parts.names)),
            label if label is None else classes.index(label),
        )
        if (profile := getattr(model, "_profile", None)) is not None:
            return cls(parts, count, position, profile.centre, profile.means)
        notify(
            "The model keeps no means of its training rows, so the reasons are measured from a row "
            "whose encoded features are all 0. A model from `riskbound fit` keeps them."
        )
        return cls(
            parts, count, position, np.zeros(len(parts.owners)), np.zeros(len(parts.sources))
        )

    @property
    def headings(self) -> list[str]:
        return [f"reason_{place + 1}" for place in range(self.count)]

    @property
    def sign(self) -> int:
        """Two classes share the score of the second."""
        return -1 if self.position == 0 and len(self.parts.last.classes_) == 2 else 1

    def rises(self, X: Any) -> Floats:
        """By row and column, how much it raised the score."""
        Z = self.parts.encode(X)
        return np.vstack([self._rises(Z[rows]) for rows in self._spans(Z)])

    def __call__(self, X: Any) -> np.ndarray:
        """By row, the columns' names with the strongest first. None where no more raised it."""
        Z, found, names = self.parts.encode(X), [], np.array([*self.parts.names, None], object)
        for rises in (self._rises(Z[rows]) for rows in self._spans(Z)):
            best = np.argsort(-rises, kind="stable")[:, : self.count]
            found.append(names[np.where(np.take_along_axis(rises, best, 1) > LEAST_RISE, best, -1)])
        return np.vstack(found)

    def _spans(self, Z: Any) -> Any:
        width = len(self.parts.names) if hasattr(Z, "nnz") else len(self.means) + Z.shape[1]
        return spans(Z.shape[0], max(1, _CELLS_AT_ONCE // width))

    def _rises(self, Z: Any) -> Floats:
        if len(self.parts.last.classes_) == 2:
            scores = np.zeros(Z.shape[0], np.intp)
        elif self.position is None:
            scores = self.parts.predicted(Z)
        else:
            scores = np.full(Z.shape[0], self.position)
        return self.sign * self.parts.contributions(Z, scores, self.centre, self.means)
