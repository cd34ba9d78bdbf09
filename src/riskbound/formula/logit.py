"""`logit`."""

import warnings
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from riskbound.design.parts import is_partitioned
from riskbound.formula.fit import LogitFit
from riskbound.formula.outcomes import Order
from riskbound.formula.specification import Choices, TrainingCases, specify
from riskbound.formula.values import Factor, Gappy
from riskbound.inference import wording
from riskbound.inference.columns import extreme_values
from riskbound.inference.estimate import Estimate, estimate, posterior
from riskbound.inference.partitioned import estimate_partitioned
from riskbound.inference.sample import PartitionedSample, Sample
from riskbound.inference.separation import SeparationWarning
from riskbound.inference.study import Study
from riskbound.inference.summary import aliasing
from riskbound.objectives.priors import penalty_of
from riskbound.runtime.arrays import Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.runtime.threads import threads
from riskbound.tables.options import MissingValues

FEW_CLUSTERS = 20  # With fewer, sandwich errors are known to be too small.


def logit(
    formula: str,
    data: Any,
    method: str = "ml",
    *,
    weights: Any = None,
    offset: Any = None,
    event: Any = None,
    reference: Any = None,
    order: Order = None,
    robust: bool = False,
    cluster: Any = None,
    prior: object = None,
    missing: MissingValues = None,
) -> LogitFit:
    """Fit a binary, multinomial, ordered or conditional logistic regression, with its inference.

    Parameters
    ----------
    formula : str
        In R's syntax, such as "low ~ age + factor(race) * smoke + ns(lwt, 3)". Counts are
        written "cbind(dead, n - dead) ~ dose", and matched sets "case ~ exposed + strata(id)".
    data : data frame, or dict of columns
        Rows with a missing value in a column that is used are dropped, and counted.
    method : {"ml", "firth", "flic"}
        Maximum likelihood; Firth's bias reduction, which is always finite; or Firth's with the
        intercept refitted, so that the mean prediction is the observed rate.
    weights : column name or array, optional
        How many times each row, or each matched set, was observed. If the outcome is a
        proportion, its number of trials.
    offset : column name or array, optional
        Added to the log odds, as offset() in the formula is.
    event : optional
        The value of a binary outcome whose odds are modelled; by default the later of the two.
    reference : dict, optional
        The reference level for each column named, the outcome included; by default the first.
        A single value is the outcome's.
    order : list or bool, optional
        The outcome's levels from the lowest to the highest, for a model of proportional odds.
        True takes them as they are declared or sorted, which an ordered Categorical implies.
        False fits the multinomial model even then.
    robust : bool
        Use sandwich (HC0) standard errors.
    cluster : column name or array, optional
        Use standard errors that allow for any dependence within each cluster.
    prior : GaussianPrior, LaplacePrior, ElasticNetPrior or StudentTPrior, optional
        A prior on the slopes, in the units of the model's columns.
    missing : list, optional
        Values that stand for a gap, such as -999, or "age=99" for one column. By default such
        codes are recognised; "none" says that there are none.
    """
    if method not in ("ml", "firth", "flic"):
        raise InputError(f"method must be 'ml', 'firth' or 'flic', not {method!r}.")
    if robust not in (True, False):
        raise InputError(f"robust must be True, for HC0 errors, or False, not {robust!r}.")
    if prior is not None and (method != "ml" or robust or cluster is not None):
        raise InputError("A prior cannot be combined with Firth's method, robust or cluster.")
    if not isinstance(formula, str):
        raise InputError("logit takes the formula first, as text: logit('y ~ x', table).")
    given = {"weights": weights, "offset": offset, "cluster": cluster}
    given = {role: value for role, value in given.items() if value is not None}
    choices = Choices(event, reference, order)
    with threads():
        if is_partitioned(data):
            from riskbound.formula.partitioned import specify_partitioned

            if method != "ml":
                raise InputError("Firth's method needs the table in memory. A prior does not.")
            model = specify_partitioned(formula, data, given, choices, missing)
        else:
            model = specify(formula, data, given, choices, missing)
        rows, encoding, sample, study = model
        if method != "ml" and not wording.has_firth(study):
            what = "matched sets" if study.strata else "ordered outcomes"
            way_out = " For the multinomial model, give order=False, or --order none."
            raise InputError(
                f"Firth's method is not available for {what}. {wording.separation_remedy(study)}"
                + way_out * study.ordered
            )
        study = replace(
            study,
            robust=bool(robust) or cluster is not None,
            prior=None if prior is None else " ".join(repr(prior).split()),
        )
        found = _estimate(sample, study, method, prior)
        offset_argument = offset if isinstance(offset, str) else offset is not None
        positions = rows.positions[sample.firsts] if sample.groups else rows.positions
        fit = LogitFit(found, study, positions, encoding, rows.columns, offset_argument)
    _warn(fit, found, study, rows)
    return fit


def _estimate(
    sample: Sample | PartitionedSample, study: Study, method: str, prior: object
) -> Estimate:
    n_slopes = len(study.columns) - sample.intercept
    penalty = None if prior is None else penalty_of(prior, n_slopes)
    if isinstance(sample, PartitionedSample):
        return estimate_partitioned(sample, penalty, study)
    return posterior(sample, penalty) if penalty else estimate(sample, method)


def _giveaway(rows: TrainingCases, labels: Ints) -> str:
    """Firth's method is no remedy for a column that the outcome was cut from."""
    for name in rows.predictors if len(rows.predictors) > 1 else []:
        if not isinstance(values := rows.columns[name], Factor | Gappy):
            parts = (values[labels == label] for label in np.unique(labels))
            ranges = sorted((part.min(), part.max()) for part in parts)
            if all(below[1] < above[0] for below, above in pairwise(ranges)):
                return (
                    f"Column {name!r} alone tells the outcome. If the outcome was made from it, "
                    "leave it out. If not: "
                )
    return ""


def _warn(fit: LogitFit, found: Estimate, study: Study, rows: TrainingCases) -> None:
    if study.dropped:
        dropped = counted(study.dropped, "row")
        notify(f"Dropped {dropped} with missing values in {listed(study.missing)}.")
    if fit.aliased:
        notify(aliasing(fit.aliased))
    clusters, units = found.sample.clusters, found.sample.sets or found.sample.groups
    if clusters is not None and (count := clusters.max() + 1) < FEW_CLUSTERS:
        notify(f"With only {count} clusters, the cluster-robust errors are likely to be too small.")
    elif study.robust and units and (count := units.copies.sum()) < FEW_CLUSTERS:
        which = "matched sets" if study.strata else "rows of counts"
        notify(f"With only {count:g} {which}, the robust errors are likely to be too small.")
    if fit._squashed:
        notify(extreme_values(fit._squashed))
    if fit.separation:
        labels = found.in_memory("separation").labels
        cause = _giveaway(rows, labels) if fit.separation.complete else ""
        message = f"{fit.separation} {cause}{wording.separation_remedy(study)}"
        warnings.warn(message, SeparationWarning, stacklevel=3)
    smooth = not found.penalty or found.penalty.l1 is None
    if not fit.converged or (smooth and np.isnan(found.covariance).any()):
        trouble = "has no standard errors" if fit.converged else found.solution.status.value
        warnings.warn(
            f"The fit {trouble}: the likelihood is nearly flat in some direction. Look for extreme "
            "values, and for columns that nearly repeat others.",
            ConvergenceWarning,
            stacklevel=3,
        )
