"""What any library's classifier says of some rows, whichever methods it has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from riskbound.basis.scorecard import Scorecard
from riskbound.certification.data.rows import place_labels
from riskbound.certification.rates import ANSWERS, SETS
from riskbound.certification.wrappers.base import safe_from
from riskbound.certification.wrappers.lookup import has_preprocessing, operating_point
from riskbound.certification.wrappers.operating import ABSTAINED
from riskbound.certification.wrappers.subsampled import Subsampled
from riskbound.design.labels import label_codes
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.nesting import leaves
from riskbound.tables.drift import unwatched


@contextmanager
def quietly() -> Iterator[None]:
    """Whoever counted the errors on these rows has already heard what is odd about them."""
    with catching(), unwatched(), np.errstate(all="ignore"):
        yield


class Outputs:
    """Each is computed when it is first asked for, and is None if the classifier cannot give it.

    A class is known by its position in `classes`, which may hold more than the classifier's `own`.
    """

    def __init__(self, fitted: Any, X: Any, classes: Sequence[Any]) -> None:
        self.fitted, self.X, self.point = fitted, X, operating_point(fitted)
        scorer = fitted if self.point is None else self.point.estimator
        self._head, self._last = None, scorer
        if has_preprocessing(scorer):  # Encode once for all the outputs.
            self._head, self._last = scorer[:-1], scorer[-1]
        self.classes = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
        self.own = place_labels(np.asarray(getattr(fitted, "classes_", [])), self.classes)

    @property
    def events(self) -> list[tuple[int, int]]:
        """The classes that a user may ask about: each one's column, and its position."""
        own = list(enumerate(self.own.tolist()))
        if self.point is not None and self.point.positive is not None:
            return [own[self.point.classes_.tolist().index(self.point.positive)]]
        return own if len(own) == 2 else []

    @property
    def may_abstain(self) -> bool:
        return self.point is not None and self.point.requirement.kind == ANSWERS

    @cached_property
    def predicted(self) -> Ints:
        """`ABSTAINED` where there is no answer."""
        if self.point is not None:
            return np.r_[self.own, ABSTAINED][self.point.positions(self._class_scores)]
        with quietly():
            predicted = self._last.predict(safe_from(self._last, self._encoded))
        labels, codes = label_codes(np.ravel(predicted))
        return place_labels(labels, self.classes)[codes]

    @cached_property
    def chances(self) -> Floats | None:
        """A column for each of the classifier's own classes, as in `scores` and `ranks`."""
        chances = self._output(self._last, "predict_proba", len(self.own))
        return None if chances is None else chances.clip(0, 1)

    @cached_property
    def scores(self) -> Floats | None:
        machine = self._with_shape("ovr") or self._last
        if len(self.own) != 2:
            return self._output(machine, "decision_function", len(self.own))
        scores = self._output(machine, "decision_function", 1)
        return None if scores is None else scores * [-1.0, 1.0]

    @property
    def ranks(self) -> Floats | None:
        """Of two classes, the scores still tell rows apart where the probabilities round to 1."""
        if len(self.own) == 2 and self.scores is not None:
            return self.scores
        return self.scores if self.chances is None else self.chances

    @cached_property
    def pairwise(self) -> Floats | None:
        """A column for each pair of classes, positive where the first wins."""
        pairs = len(self.own) * (len(self.own) - 1) // 2
        return self._output(self._with_shape("ovo"), "decision_function", pairs)

    @cached_property
    def points(self) -> Floats | None:
        *steps, card = leaves(self._last)
        if not isinstance(card, Scorecard):
            return None
        rows = self._encoded
        with quietly():
            for step in steps:
                rows = step.transform(rows)
            return card.points(rows) * 1.0

    @property
    def sets(self) -> Bools | None:
        if self.point is None or self.point.requirement.kind != SETS:
            return None
        return self._class_scores >= self.point.threshold

    def covered(self, truth: Ints) -> Bools | None:
        """Whether each row's set holds its class."""
        sets = self.sets
        return None if sets is None else (sets & (truth[:, None] == self.own)).any(axis=1)

    def squared_errors(self, truth: Ints) -> Floats | None:
        """Each row's part in the Brier score: half the squared distance of its probabilities from
        the truth. With two classes that is the squared error of either probability."""
        if (chances := self.chances) is None:
            return None
        of_truth = chances.sum(axis=1, where=truth[:, None] == self.own)
        return ((1 + np.einsum("ij,ij->i", chances, chances)) / 2 - of_truth).clip(0, 1)

    @cached_property
    def _class_scores(self) -> Floats:
        assert self.point is not None
        with quietly():
            return self.point.class_scores(self.X)

    @cached_property
    def _encoded(self) -> Any:
        if self._head is None:
            return self.X
        with quietly():
            return self._head.transform(safe_from(self._head, self.X))

    def _output(self, model: Any, method: str, width: int) -> Floats | None:
        if not (width and hasattr(model, method)):
            return None
        try:
            with quietly():
                values = getattr(model, method)(safe_from(model, self._encoded))
            values = np.asarray(values, np.float64).reshape(len(values), width)
        except Exception:  # A bound on the error needs only labels, and must not fail for scores.
            return None
        return None if np.isnan(values).any() else values

    def _with_shape(self, shape: str) -> Any:
        machine = self._last.estimator_ if isinstance(self._last, Subsampled) else self._last
        if len(self.own) < 3 or not hasattr(machine, "decision_function_shape"):
            return None
        machine = copy(machine)
        machine.decision_function_shape = shape
        return machine
