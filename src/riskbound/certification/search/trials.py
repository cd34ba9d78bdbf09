"""The outcome of fitting one candidate."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riskbound.certification.data.counts import Count
from riskbound.runtime.arrays import Bools, Floats
from riskbound.runtime.catching import catching


@dataclass
class Trial:
    index: int
    status: str = "fitted"  # Or "failed", "hopeless" or "out of time".
    model: Any = None
    wrong: Bools = field(default_factory=lambda: np.empty(0, bool))
    losses: Floats = field(default_factory=lambda: np.empty(0))  # By row, under validation.
    scored: list[Any] = field(default_factory=list)  # By fold, if a threshold is to start there.
    counts: list[Count] = field(default_factory=list)  # For each test.
    confusion: Any = None  # For rows in partitions, which leave `wrong` empty.
    figures: dict[str, Any] = field(default_factory=dict)  # Its entries in `results_`.
    score: float = math.inf  # The least wins.
    mean_loss: float = math.inf
    proof: Any = None
    failure: Exception | None = None
    notices: list[warnings.WarningMessage] = field(default_factory=list)


def attempt(index: int, run: Callable[[], Trial]) -> Trial:
    """Run a trial, keeping its warnings or its failure until the winner is known."""
    try:
        with catching() as notices:
            trial = run()
    except Exception as failure:
        return Trial(index, "failed", failure=failure)
    trial.notices += notices
    return trial
