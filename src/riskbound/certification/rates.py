"""The rates that a certificate can bound, besides the error rate.

This file imports little, so that the command line can offer them without loading a solver.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from riskbound.runtime.errors import InputError


class Rate(NamedTuple):
    title: str
    is_loss: bool  # A loss is bounded from above, and any other rate from below.

    def as_loss(self, value: float) -> float:
        """It is its own inverse."""
        return value if self.is_loss else 1 - value


RATES = {
    "recall": Rate("recall", False),
    "fpr": Rate("false-alarm rate", True),
    "precision": Rate("precision", False),
    "answered-error": Rate("error rate among the answers", True),
    "answered": Rate("share answered", False),
    "coverage": Rate("coverage", False),
    "auc": Rate("AUC", False),
    "brier": Rate("Brier score", True),
}

# The rates of each kind of operating point. Of several required, the first sets the threshold.
FLAGS = ("recall", "fpr", "precision")
ANSWERS = ("answered-error", "answered")
SETS = ("coverage",)
SCORES = ("auc", "brier")  # These depend on no threshold.
_STRICTEST = 1e-9  # A target, as a loss.


def kind_of(name: str) -> tuple[str, ...]:
    return next(kind for kind in (FLAGS, ANSWERS, SETS) if name in kind)


def read_targets(require: Any) -> dict[str, float]:
    """What was given as `require`, checked, with the rate that sets the threshold first."""
    if not isinstance(require, Mapping) or not require:
        raise InputError(
            f"require takes a rate and its target, as in {{'recall': 0.9}}, not {require!r}."
        )
    given = {str(name).replace("_", "-"): target for name, target in require.items()}
    if len(given) < len(require):
        raise InputError("A rate is required twice, under two spellings. Give it once.")
    for name, target in given.items():
        if name not in (*FLAGS, *ANSWERS, *SETS):
            raise InputError(
                f"{name!r} cannot be required. Choose recall, fpr, precision, answered-error or "
                "coverage."
            )
        if not (isinstance(target, Real) and 0 < RATES[name].as_loss(float(target)) < 1):
            raise InputError(
                f"The target for {name} must lie between 0 and 1, as "
                f"{RATES[name].as_loss(0.1)} does, not {target!r}."
            )
        if RATES[name].as_loss(float(target)) < _STRICTEST:
            raise InputError(
                f"A target of {target!r} for {name} would take billions of rows. Ease it."
            )
    kind = kind_of(first := next(iter(given)))
    if others := [name for name in given if name not in kind]:
        raise InputError(
            f"{first} and {others[0]} cannot be required together, since a model either flags a "
            "class, or abstains, or gives sets of classes. Fit a model for each."
        )
    if given.keys() == {"answered"}:
        raise InputError("The share answered can be required only together with answered-error.")
    return {name: float(given[name]) for name in kind if name in given}
