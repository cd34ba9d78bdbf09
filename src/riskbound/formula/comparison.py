"""Whether two fits can be compared, and a smaller formula fitted to the rows of a larger."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskbound.formula.encoding import Encoding
from riskbound.formula.functions import CONSTANTS
from riskbound.formula.syntax import parse
from riskbound.formula.values import Factor, level_name, split_gaps
from riskbound.inference.comparison import Comparison, Nesting
from riskbound.inference.estimate import Estimate, estimate
from riskbound.inference.results import Results
from riskbound.inference.sample import Sample
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed

_MEND = (
    "Give the smaller model as a formula, which is then fitted to the larger's rows: "
    'larger.compare("y ~ x"), or --compare after the larger formula.'
)


class NotSmaller(InputError):
    """A formula that was given as the smaller model is not."""


class Model(NamedTuple):
    results: Results
    columns: Mapping[str, Any]  # By name, in the table's rows that were fitted.

    @property
    def estimate(self) -> Estimate:
        return self.results._with_rows("comparison")

    @property
    def sample(self) -> Sample:
        return self.estimate.in_memory("comparison")


def compare(one: Model, other: Model) -> Comparison:
    for model in one, other:
        _require_likelihood(model)
    smaller, larger = sorted([one, other], key=lambda model: len(model.estimate.theta))
    _require_same_kind(smaller, larger)
    _require_same_rows(smaller, larger)
    nesting = Nesting(smaller.estimate, larger.estimate)
    if len(nesting.outside) or nesting.offset_is_outside:
        _refuse_other_values(smaller, larger)
        study = smaller.results._study
        lacking = listed(study.columns[j] for j in nesting.outside) or "the difference in offsets"
        raise InputError(
            f"The models are not nested: the columns of {larger.results._study.formula} cannot "
            f"make {lacking} of {study.formula}. Compare their AIC, or test each within a model "
            "that holds both."
        )
    if len(smaller.estimate.theta) == len(larger.estimate.theta):
        raise InputError("The two formulas give the same model, so there is nothing to test.")
    fits = smaller.results, larger.results
    return Comparison(
        [str(fit._study.formula) for fit in fits],
        [fit.coef.size for fit in fits],
        [fit.deviance for fit in fits],
        [fit.aic for fit in fits],
        nesting.statistic(),
        bool(larger.results.separation),
    )


def updated(formula: str, old: str) -> str:
    """As in R's `update`, a dot stands for that side of the old formula: ". ~ . - x"."""
    (outcome, terms), tilde = parse(formula), old.index("~", parse(old)[0].end)
    for dot in (node for node in terms.names()[::-1] if node.value == "."):
        before, after = formula[: dot.start], formula[dot.end :]
        if not before.rstrip().endswith("~") or after.lstrip()[:1] not in "+-":
            raise dot.error('A dot stands for the fit\'s terms, and comes first: ". ~ . - x".')
        formula = before + old[tilde + 1 :].strip() + after
    return old[:tilde].strip() + formula[outcome.end :] if str(outcome) == "." else formula


def on_same_rows(formula: str, larger: Model, encoding: Encoding) -> Model:
    """With the outcome, weights, offset argument and method of the larger fit."""
    _require_likelihood(larger)
    sample, study, whole = larger.sample, larger.results._study, encoding.formula
    own = Encoding(formula, encoding.dot, states=deepcopy(encoding.states))
    if str(own.formula.outcome) != str(whole.outcome):
        raise own.formula.outcome.error(f"The outcome must be the fit's, {whole.outcome}.")
    if {*map(str, own.formula.strata)} != {*map(str, whole.strata)}:
        raise InputError("The two formulas must have the same strata().")
    for tree in [*own.formula.variables.values(), *own.formula.offsets]:
        for node in tree.names():
            if node.value in encoding.profiles:
                own.profiles[node.value] = encoding.profiles[node.value]
            elif node.value not in CONSTANTS:
                raise NotSmaller(
                    f"The fit's terms use no column {node.value!r}, so this formula is not within "
                    "it. Fit the larger model, and compare the smaller with that."
                )
    weights = sample.groups.copies if sample.groups else sample.weights
    X, offset, _ = own.learn(larger.columns, weights, larger.results._positions, {})
    rows = sample.groups.of_rows if sample.groups else slice(None)
    shift: Any = sum(encoding.offset(node, larger.columns) for node in whole.offsets)
    if offset is not None or whole.offsets:
        given = 0.0 if sample.offset is None else sample.offset
        sample = replace(sample, offset=given + ((0.0 if offset is None else offset) - shift)[rows])
    if sample.ordered and not own.formula.intercept:
        raise InputError(
            "An ordered outcome needs its cut-points, so the formula cannot drop them."
        )
    found = estimate(
        replace(sample, X=X[rows], intercept=own.formula.intercept), larger.results.method
    )
    if len(found.theta) > len(larger.estimate.theta):
        raise NotSmaller("This formula is the larger. Fit it, and compare the smaller with that.")
    study = replace(
        study, formula=" ".join(formula.split()), columns=own.names(), terms=own.terms()
    )
    return Model(Results(found, study, larger.results._positions), larger.columns)


def _require_likelihood(model: Model) -> None:
    study, _ = model.results._study, model.sample
    if model.results.method == "prior":
        raise InputError(
            "A prior shrinks the estimates, so the likelihood ratio has no χ² distribution. "
            "Compare the fits' log_evidence."
        )
    if study.robust:
        raise InputError(
            "A likelihood-ratio test assumes that the rows are independent and the model right, "
            f"which {'cluster-' * bool(study.cluster)}robust errors do not. summary() tests each "
            "term with those errors."
        )
    if not model.results.converged:
        raise InputError(f"The fit of {study.formula} did not converge, so it cannot be tested.")


def _require_same_kind(*models: Model) -> None:
    one, other = (model.sample for model in models)
    if len({model.results.method == "ml" for model in models}) > 1:
        raise InputError("One fit is by Firth's method and one is not. Use one method for both.")
    if one.ordered != other.ordered or (one.sets is None) != (other.sets is None):
        which = "an ordered outcome" if one.ordered != other.ordered else "matched sets"
        raise InputError(f"Only one fit has {which}, so their likelihoods cannot be compared.")


def _require_same_rows(smaller: Model, larger: Model) -> None:
    """The rows' positions may differ, since one table may have been cut from the other."""
    fits = small, large = smaller.results, larger.results
    sizes = [fit._rows for fit in fits]
    is_one_table = sizes[0] == sizes[1] and small._study.dropped == large._study.dropped > 0
    are_others = is_one_table and small._study.missing != large._study.missing
    are_others = are_others and not np.array_equal(small._positions, large._positions)
    if sizes[0] != sizes[1] or are_others:
        rows = f"{sizes[0]:,} and {sizes[1]:,} rows" if not are_others else "different rows"
        gaps = [
            f" {fit._study.formula} dropped {counted(fit._study.dropped, 'row')} for gaps in "
            f"{listed(fit._study.missing)}."
            for fit in fits
            if fit._study.dropped
        ]
        keep = " Or keep those rows with is.na()." * bool(gaps)
        raise InputError(f"The fits have {rows}, and need the same.{''.join(gaps)} {_MEND}{keep}")

    own, others = smaller.sample.counts, larger.sample.counts
    is_symmetric = not (
        larger.sample.ordered or any(m.sample.has_offset for m in (smaller, larger))
    )
    if is_symmetric and set(small.classes) == set(large.classes):  # The reference is immaterial.
        own = own[[small.classes.index(each) for each in large.classes]]
    if own.shape != others.shape or not np.allclose(own, others, 1e-12, 0):
        _refuse_other_values(smaller, larger)
        same_outcomes = own.shape == others.shape and np.array_equal(own > 0, others > 0)
        what = "weights or counts" if same_outcomes else "outcomes, or order of the classes,"
        raise InputError(f"The fits' {what} differ. {_MEND}")
    if (sets := smaller.sample.sets) and (other_sets := larger.sample.sets):
        pairs = np.c_[sets.of_rows[smaller.sample.firsts], other_sets.of_rows[larger.sample.firsts]]
        if not len(sets.copies) == len(other_sets.copies) == len(np.unique(pairs, axis=0)):
            raise InputError("The fits' matched sets differ. Use the same strata() in both.")


def _refuse_other_values(smaller: Model, larger: Model) -> None:
    """If a column that both fits use shows why they do not agree."""
    pairs = {
        name: (_comparable(smaller.columns[name]), _comparable(larger.columns[name]))
        for name in smaller.columns
        if name in larger.columns
    }
    differing = [name for name, pair in pairs.items() if not np.array_equal(*pair)]
    if differing and all(np.all(np.equal(*np.sort(pairs[name]))) for name in differing):
        raise InputError(f"The fits' rows are in different orders. Sort both tables alike. {_MEND}")
    if differing:
        raise InputError(f"The fits' rows differ, in {listed(differing)}. {_MEND}")


def _comparable(column: Any) -> np.ndarray:
    value, gaps = split_gaps(column)
    if isinstance(value, Factor):
        return np.array([*map(level_name, value.levels), ""])[value.codes]
    return np.where(gaps, np.inf, value)
