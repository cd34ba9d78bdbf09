"""Folds on which candidates are compared. Tied rows share a fold, and time runs forwards."""

from contextlib import suppress

import numpy as np

from riskbound.certification.data.dependence import Dependence, Holdout
from riskbound.certification.data.rows import first_of_each
from riskbound.runtime.arrays import Ints
from riskbound.runtime.errors import InputError

FOLDS = 5


def folds_of(truth: Ints, dependence: Dependence, enough: float = np.inf) -> list[Holdout]:
    """Of the five, as many as it takes to judge `enough` rows. Each can train a classifier."""
    if dependence.times is not None:  # Any other fold would be judged by a fit to its future.
        with suppress(InputError):  # If the times are too few, they order next to nothing.
            split = dependence.split(1 / FOLDS)
            if np.ptp(truth[split.training]):
                return [Holdout(_shuffled(split.training, dependence), (split.judged,))]
    order = dependence.order
    units = dependence.originals if dependence.groups is None else dependence.groups.codes
    units = np.arange(len(truth)) if units is None else units
    firsts = first_of_each(order, units)
    dealt = np.empty(units.max() + 1, np.intp)  # Class by class, so that each fold has its share.
    dealt[units[firsts[np.argsort(truth[firsts], kind="stable")]]] = np.arange(len(firsts)) % FOLDS
    folds, n_judged = [], 0
    for is_judged in (dealt[units[order]] == fold for fold in range(min(FOLDS, len(firsts)))):
        if n_judged < enough and len(np.unique(truth[order[~is_judged]])) > 1:
            folds.append(Holdout(order[~is_judged], (order[is_judged],)))
            n_judged += is_judged.sum()
    return folds or [Holdout(order, (order,))]


def _shuffled(rows: Ints, dependence: Dependence) -> Ints:
    return dependence.order[np.isin(dependence.order, rows)]
