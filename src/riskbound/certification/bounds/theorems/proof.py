"""`Theorem`, with what it is given and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskbound.certification.search.defaults import Request
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError

SET_ASIDE = "Give set_aside=0.15, so that it is learned from rows that the bound does not count"


@dataclass(frozen=True)
class Sample:
    """Every row, as the last step of a pipeline takes it.

    X is a polynomial, of this `degree`, in a number of `features` that owe nothing to the counted
    rows. Only the VC bound lets that polynomial be learned from them.
    """

    X: Any
    y: np.ndarray
    sample_weight: Floats | None
    aside: Ints
    counted: Ints
    features: int
    degree: int
    assumptions: tuple[str, ...]
    n_copies: int = 0  # Of the counted rows, those that may be copies of another row.

    @property
    def n_distinct(self) -> int:
        """The errors of all the counted rows, set against only so many, bound either case."""
        return len(self.counted) - self.n_copies

    def fit(self, model: Any) -> Any:
        """Weights only steer the fit. Errors are counted without them."""
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        return model.fit(self.X, self.y, **weights)

    def errors(self, fitted: Any) -> int:
        return min(int((fitted.predict(self.X) != self.y)[self.counted].sum()), self.n_distinct)

    def signs(self, classes: np.ndarray) -> Floats:
        return np.where(self.y == classes[1], 1.0, -1.0)


@dataclass(frozen=True)
class Proof:
    """A bound on the error of `model.predict`, with the numbers that went into it."""

    model: Any
    bound: float
    details: dict[str, float]
    covers: str
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Theorem:
    """All that the rest of the library knows of a bound that trains on every row."""

    summary: str  # For the report.
    families: tuple[str, ...]  # The built-in ones that it covers. The first is suggested.
    needs: str  # Why it covers no others, as in "method='vc' needs …".
    auto: tuple[str, ...]  # What the family "auto" stands for.
    # A family's candidates, from the encoded rows set aside and the number of counted rows.
    defaults: Callable[[str, Request, Matrix, int], list[Any]]
    # Refuses unfitted steps and a model that it cannot cover, given whether rows are set aside.
    check: Callable[[Sequence[Any], Any, bool], None]
    # Fits the model, and bounds its error at the risk whose logarithm is given.
    prove: Callable[[Any, Sample, float], Proof]
    labels: Mapping[str, str]  # For those of the proof's details whose keys read badly.
    afterwards: str = ""  # What it does to the model once the solver has finished.


def refusal(method: str, reason: str, remedy: str = "", others: tuple[str, ...] = ()) -> InputError:
    """The reason, how to mend it, and the `others` methods that fit as things are."""
    methods = " or ".join(repr(name) for name in (*others, "holdout"))
    advice = f"{remedy}, or use" if remedy else "Use"
    return InputError(f"method={method!r} {reason}. {advice} method={methods}.")
