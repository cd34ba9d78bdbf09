"""The rates that a certificate can bound, besides the error rate.

This file imports little, so that the command line can offer them without loading a solver.
"""

from typing import NamedTuple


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
