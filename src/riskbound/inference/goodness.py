"""Tests of goodness of fit.

The residual deviance of single trials is no χ² statistic. So Pearson's test and the deviance are
used only where rows of counts, or rows with the same X, have expected counts that are large enough.
Otherwise the rows are grouped by their fitted probability, and the groups' residuals get a score
test that allows for the fitted coefficients (Tsiatis, 1980; Surjanovic and others, 2024).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit

from riskbound.inference.cells import Cells, deviances, pearson_squares
from riskbound.inference.estimate import Estimate
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError

# Cochran's rule, loosened as far as tools/goodness_size.py supports.
LEAST_COUNT, FAIR_COUNT, FAIR_SHARE = 0.5, 5.0, 0.7
MOST_BIAS = 0.2  # Of the deviance, in standard deviations of its χ² distribution.
MOST_GROUPS = 10
LEAST_VARIANCE = 4.0  # Of a group's count.
CLUSTERS_A_GROUP = 10
NO_VARIANCE = 1e-8  # The share that is left of a direction's, if the model fits it exactly.


class Goodness(NamedTuple):
    grouping: str  # "rows", "patterns" or "risk"
    groups: int
    tests: list[str]
    freedom: int
    squares: list[float]


def goodness_of_fit(estimate: Estimate) -> Goodness:
    cells = Cells(estimate, "test of fit")
    if cells.sample.clusters is not None:
        return _by_risk(cells)
    if cells.sample.groups and (found := _by_counts(cells, np.arange(len(cells.trials)), "rows")):
        return found
    return _by_counts(cells, _patterns(cells), "patterns") or _by_risk(cells)


def risk_groups(chances: Floats, trials: Floats, most: int, least: float = LEAST_VARIANCE) -> Ints:
    """Up to `most` groups in order of the chance, with like variances. Ties stay together."""
    ties = np.unique(logit(chances).round(9), return_inverse=True)[1]
    variances = np.bincount(ties, trials * chances * (1 - chances))
    count = int(np.clip(variances.sum() // least, 1, most))
    middles = (np.cumsum(variances) - variances / 2) / (variances.sum() or 1.0)
    groups = np.minimum(count * middles, count - 1).astype(np.intp)
    is_large = np.bincount(groups, variances) >= least / 2
    return np.maximum(np.cumsum(is_large) - 1, 0)[groups][ties]  # A small one joins its neighbour.


def _patterns(cells: Cells) -> Ints:
    """Rows with the same X and offset have the same score for any θ."""
    sample, design = cells.sample, cells.design
    probe = np.random.default_rng(0).normal(size=(1, design.n_columns))
    keys = design.scores(probe)[0] + (0.0 if sample.offset is None else math.e * sample.offset)
    return np.unique(keys[sample.firsts].round(10), return_inverse=True)[1]


def _by_counts(cells: Cells, groups: Ints, grouping: str) -> Goodness | None:
    observed, expected = (
        np.array([np.bincount(groups, each) for each in table], float)
        for table in (cells.counts, cells.expected)
    )
    freedom = observed[1:].size - cells.n_parameters
    if freedom <= 0:
        return Goodness(grouping, observed.shape[1], [], 0, [])
    if expected.min() < LEAST_COUNT or np.mean(expected >= FAIR_COUNT) < FAIR_SHARE:
        return None
    tests = {"Pearson": float(pearson_squares(observed, expected).sum())}
    if np.sum(1 / (6 * expected)) < MOST_BIAS * np.sqrt(2 * freedom):  # Williams (1976).
        tests["Deviance"] = float(deviances(observed, expected).sum())
    return Goodness(grouping, observed.shape[1], list(tests), freedom, list(tests.values()))


def _by_risk(cells: Cells) -> Goodness:
    """Each class is counted in groups of its own, so that no count is rare."""
    sample, p = cells.sample, cells.chances
    classes, most = range(int(len(p) == 2), len(p)), MOST_GROUPS
    if sample.clusters is not None:
        most = min(most, (sample.clusters.max() + 1) // (CLUSTERS_A_GROUP * len(classes)))
        if most < 2:
            least = 2 * CLUSTERS_A_GROUP * len(classes)
            raise InputError(f"A test of fit that allows for clusters needs {least} of them.")
    groups = [risk_groups(p[k], cells.trials, most) for k in classes]
    starts = np.cumsum([0, *(each.max() + 1 for each in groups)])
    rows = np.tile(np.arange(p.shape[1]), len(classes))
    places = np.concatenate([each + start for each, start in zip(groups, starts, strict=False)])

    def by_group(values: Floats) -> csr_array:
        """With a row for each group, and each class's values in the groups of that class."""
        return csr_array((values[classes].ravel(), (places, rows)))

    residuals, roots = by_group(cells.counts - cells.expected), by_group(p * np.sqrt(cells.trials))
    variance = np.diag(by_group(cells.expected).sum(axis=1)) - (roots @ roots.T).toarray()
    units = np.sqrt(np.diag(variance))
    slopes = np.vstack(
        [cells.count_slopes(k, each) for k, each in zip(classes, groups, strict=True)]
    )
    # How the counts move with the likelihood's score.
    absorbed = slopes @ cells.inverse_information
    values, vectors = np.linalg.eigh((variance - absorbed @ slopes.T) / np.outer(units, units))
    whitening = (vectors[:, values > NO_VARIANCE] / np.sqrt(values[values > NO_VARIANCE])).T / units
    if not len(whitening):
        raise InputError("Too few rows have an uncertain outcome for a test of fit.")

    # Taking out the score makes this right for Firth's estimate too, where that is not 0.
    units_of_rows: Ints = np.zeros(p.shape[1], np.intp)
    if sample.clusters is not None:
        units_of_rows = sample.clusters[sample.firsts]
    members = csr_array((np.ones(p.shape[1]), (np.arange(p.shape[1]), units_of_rows)))
    sums = (residuals @ members).toarray() - absorbed @ cells.score_sums(units_of_rows).T
    sums = whitening @ sums
    total = sums.sum(axis=1)
    square = total @ (total if sample.clusters is None else np.linalg.pinv(sums @ sums.T) @ total)
    count = int(np.diff(starts).max())
    return Goodness("risk", count, ["Generalised Hosmer-Lemeshow"], len(total), [float(square)])
