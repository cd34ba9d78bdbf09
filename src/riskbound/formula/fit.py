"""What `logit` returns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc

from riskbound.design.parts import is_partitioned, map_rows
from riskbound.formula import comparison, contrasts, strata
from riskbound.formula.columns import ColumnSource
from riskbound.formula.effects import average_effects
from riskbound.formula.encoding import Encoding
from riskbound.formula.new_rows import encode_rows, extra_offset
from riskbound.formula.settings import Settings, landmarks
from riskbound.formula.values import take
from riskbound.inference import check_tables, report, wording
from riskbound.inference.comparison import Comparison
from riskbound.inference.contrasts import Contrast, Difference, separation_span
from riskbound.inference.estimate import Estimate
from riskbound.inference.hypotheses import Term
from riskbound.inference.prediction import OrderedPredictor, Predictor
from riskbound.inference.results import Results, normal_quantile
from riskbound.inference.sample import Sample
from riskbound.inference.separation import Separation
from riskbound.inference.study import Study
from riskbound.inference.table import ResultTable, number, p_value, text, with_interval
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify, recording
from riskbound.runtime.threads import threads
from riskbound.tables.layout import Layout

# What a model file holds besides the formula's state. Nothing here has an entry for each row.
_SAVED = (
    *("formula", "method", "classes", "terms", "aliased", "converged", "coef", "covariance", "se"),
    *("deviance", "null_deviance", "aic", "bic", "log_evidence", "_known", "_rows"),
    *("_class_totals", "_whole_weights", "_maxima", "_squashed", "_offset_argument"),
)
_INESTIMABLE = "A contrast is n/a if it depends on which of some aliased columns was dropped."


class LogitFit(Results):
    """A logistic regression with its inference.

    Attributes
    ----------
    formula, method : str
    classes : list
        The outcome's values, the reference first. With two, the second is the event. Ordered
        ones are in their order.
    terms : list of str
        The names of the coefficients, the intercept first. An ordered outcome has cut-points
        instead, which come last, and matched sets have neither.
    coef, se : array
        Of shape (terms,), or (K − 1, terms) with K > 2 unordered classes. Under separation a
        coefficient may be ±inf, or NaN if not even its sign is determined.
    covariance : array
        Of `coef.ravel()`.
    separation : mapping
        The limit of each coefficient that has no finite estimate. Empty, so false, if none.
    aliased : list of str
        The columns that were dropped because earlier ones explain them.
    deviance, null_deviance, aic, bic : float
    df_residual : number or None
        The deviance's degrees of freedom.
    dispersion : float or None
        For counts, Pearson's χ² for each of those.
    log_evidence : float or None
        Under a smooth prior, Laplace's approximation to the log marginal likelihood.
    converged : bool
    """

    _layout: Layout | None = None  # How `riskbound logit` read its file.

    def __init__(
        self,
        estimate: Estimate,
        study: Study,
        positions: Ints,
        encoding: Encoding,
        columns: Mapping[str, Any],
        offset_argument: str | bool,
    ) -> None:
        """`offset_argument` is the offset's column, or else whether it was given as values."""
        super().__init__(estimate, study, positions)
        self.formula = encoding.text
        self._encoding, self._columns, self._offset_argument = encoding, columns, offset_argument
        self._predictor = Predictor.of(estimate, self._theta_covariance)

    def predict(self, data: Any, *, offset: Any = None) -> Floats:
        """The event's probability in each row or, with K > 2 classes, an array of (rows, K).

        A row with a gap gets NaN, unless is.na() deals with it. `offset` is needed only if `logit`
        was given values. With matched sets, it is the probability that the row is its set's one
        case, among the rows given.
        """
        if self._study.strata:
            return self._predict_within_sets(data, offset)
        if is_partitioned(data):
            if not isinstance(offset, str | None):
                raise InputError("For a Dask data frame, give the offset as a column's name.")
            return map_rows(partial(self.predict, offset=offset), data)
        X, offsets, usable = self._encode(data, offset)
        p = _spread(np.exp(self._predictor.log_probabilities(X, offsets)), usable)
        return p[1] if len(p) == 2 else p.T

    def predict_interval(
        self, data: Any, level: float = 0.95, *, offset: Any = None
    ) -> ResultTable:
        """The probabilities of `predict`, with Wald intervals that are made on the log odds."""
        z = normal_quantile(level)
        self._require_risks("an interval for a prediction")
        self._require_errors()
        X, offsets, usable = self._encode(data, offset)
        p = _spread(np.exp(self._predictor.log_probabilities(X, offsets)), usable)
        lower, upper = _spread(self._predictor.intervals(X, offsets, z), usable)
        columns = self._by_class(
            "row", np.arange(len(usable)), probability=p, lower=lower, upper=upper
        )
        heading = f"probability ({report.percent(level)} interval)"
        shown = {"row": text("row"), heading: with_interval("probability")}
        title = f"Predictions of {report.outcome(self._study)}"
        return ResultTable(
            title, columns, shown, subheading=text("class") if "class" in columns else None
        )

    def marginal_effects(self, level: float = 0.95) -> ResultTable:
        """Each column's average effect on the probability, over the rows that were fitted.

        For numbers this is the slope; for categories, the change from the reference level.
        """
        z = normal_quantile(level)
        self._require_risks("marginal effects")
        self._require_errors()
        if self.separation:
            remedy = wording.separation_remedy(self._study)
            raise InputError(f"With infinite estimates, effects have no errors. {remedy}")
        found = self._once(
            "marginal effects",
            lambda fit: average_effects(self._encoding, self._columns, fit, self._predictor),
        )
        effect, se = found["effect"].T, found["se"].T
        ends = {"lower": effect - z * se, "upper": effect + z * se}
        columns = self._by_class("term", found["terms"], effect=effect, se=se, **ends)
        heading = f"effect ({report.percent(level)} interval)"
        shown = {"term": text("term"), heading: with_interval("effect"), "SE": number("se", 3)}
        if self.method != "prior":
            with np.errstate(invalid="ignore"):
                columns["p"] = chdtrc(1, (columns["effect"] / columns["se"]) ** 2)
            shown["p"] = p_value
        notes = [f"{name} is cut into steps, so it has no slope." for name in found["skipped"]]
        if self.aliased and np.isnan(effect).any():
            notes.append("An effect is n/a if it cannot be told from that of an aliased column.")
        title = f"Average marginal effects on the probability of {report.outcome(self._study)}"
        return ResultTable(
            title, columns, shown, notes, text("class") if "class" in columns else None
        )

    def contrast(
        self,
        setting: Mapping[str, Any],
        against: Mapping[str, Any] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        method: str | None = None,
    ) -> ResultTable:
        """The odds ratio of one setting of the columns against another, with its interval.

        Parameters
        ----------
        setting, against : dict
            Values for the same columns, as in {"age": 60} and {"age": 40}. A list of values gives
            a row for each. By default `against` has each column's reference level or median.
        at : dict, optional
            Values at which to hold other columns. One that is left out and does not cancel is
            held at its reference level or median, which the result states.
        level, method
            As in `confint`. A loaded fit gives Wald intervals for what it has not found before.
        """
        return report.contrast_table(self._asked(setting, against, at, level, method))

    def compare(self, other: "LogitFit | str") -> ResultTable:
        """The likelihood-ratio test between this fit and another, if one is nested in the other.

        `other` is a fit to the same rows, or a smaller formula, which is fitted to this fit's rows.
        In that, a dot stands for this fit's outcome or terms, as in ". ~ . - age".
        """
        if not isinstance(other, LogitFit | str):
            raise InputError(f"Compare with a fit from logit or a formula, not {type(other)}.")
        if isinstance(other, LogitFit):
            with threads():
                found = comparison.compare(self._as_model(), other._as_model())
            return check_tables.comparison(found, self.method, self._rows)
        smaller = comparison.updated(other, self.formula)

        def find(_: Estimate) -> list[Any]:
            own = self._as_model()
            return [*comparison.compare(comparison.on_same_rows(smaller, own, self._encoding), own)]

        known = self._once(f"comparison with {' '.join(smaller.split())}", find)
        return check_tables.comparison(Comparison(*known), self.method, self._rows)

    def _as_model(self) -> comparison.Model:
        rows = self._with_rows("comparison").in_memory("comparison").firsts
        return comparison.Model(self, {name: take(v, rows) for name, v in self._columns.items()})

    def _settings(self) -> Settings:
        def find(fit: Estimate) -> Any:
            is_whole = isinstance(fit.sample, Sample)  # Else the columns are those of a sample.
            weights = fit.in_memory("").weights if is_whole else np.ones(len(self._positions))
            return landmarks(self._encoding, self._columns, weights)

        has_any = self._estimate or "usual values" in self._known
        return Settings(self._encoding, self._once("usual values", find) if has_any else {})

    def _asked(
        self, setting: Any, against: Any, at: Any, level: float, method: str | None
    ) -> report.Coefficients:
        differences = contrasts.asked(self._settings(), setting, against, at)
        try:
            return self._contrasts(differences, level, method)
        except InputError:
            if self._estimate or method:
                raise
            return self._contrasts(differences, level, "wald")

    def _contrasts(
        self, differences: Sequence[Difference], level: float, method: str | None
    ) -> report.Coefficients:
        z, kind = normal_quantile(level), self._interval_kind(method)
        each = [Contrast(difference, self._predictor, self._once) for difference in differences]
        found = np.stack([c.profile(z) if kind == "profile" else c.wald(z) for c in each], axis=-1)
        coef, se, lower, upper, p = found if self._study.is_multinomial else found[:, 0]
        warnings = dict.fromkeys(text for one in differences for text in one.warnings)
        if not all(contrast.is_estimable for contrast in each):
            warnings[_INESTIMABLE] = None
        for warning in warnings:
            notify(warning)
        remarks = [*dict.fromkeys(text for one in differences for text in one.notes), *warnings]
        is_prior, names = self.method == "prior", [one.name for one in differences]
        return report.Coefficients(
            self._study,
            names,
            coef,
            se,
            np.stack([lower, upper], axis=-1),
            None if is_prior else p,
            level,
            "posterior" if is_prior else kind,
            self.method,
            remarks=remarks,
        )

    def _with_contrasts(
        self, level: float, method: str | None
    ) -> tuple[report.Coefficients, report.Coefficients | None]:
        coefficients = self._coefficients(level, method)
        if not contrasts.has_stand_ins(self._encoding):
            return coefficients, None
        columns, differences = contrasts.stand_ins(self._settings())
        if not differences:
            return coefficients, None
        bases = [name for j in columns if (name := self._study.columns[j]) in self.terms]
        with recording(quietly=True):  # The table has these notices as its notes.
            return coefficients._replace(bases=bases), self._contrasts(differences, level, method)

    def _require_risks(self, what: str) -> None:
        if self._study.strata:
            raise InputError(
                f"A fit to matched sets has no intercept, so it gives no row a risk of its own, "
                f"which {what} would need. Its odds ratios compare rows."
            )

    def _require_named_offset(self, source: str, name: str = "This fit") -> None:
        if self._offset_argument is True:
            raise InputError(
                f"{name} was given its offset as values, which {source} cannot supply. "
                "Fit it again with offset(COLUMN) in the formula."
            )

    def _by_class(self, key: str, keys: Any, **arrays: Floats) -> dict[str, Any]:
        """Columns from (classes, keys) arrays: the event's part, or each class's in turn."""
        if len(self.classes) == 2:
            return {key: keys} | {name: array[1] for name, array in arrays.items()}
        labels = {
            "class": np.repeat(self.classes, len(keys)),
            key: np.tile(keys, len(self.classes)),
        }
        return labels | {name: array.ravel() for name, array in arrays.items()}

    def _encode(self, table: Any, offset: Any) -> tuple[Floats, Floats, Bools]:
        source = ColumnSource(table)
        extra = extra_offset(source, offset, self._offset_argument)
        X, offsets, usable = encode_rows(self._encoding, source, extra)
        if not self._study.strata:
            self._flag_broken_aliases(X)
        return X, offsets, usable

    def _flag_broken_aliases(self, X: Floats) -> None:
        if count := int(self._predictor.breaks_aliases(X).sum()):
            notify(
                f"In {counted(count, 'row')}, {listed(self.aliased)} does not follow from the "
                "other columns as it did in training, so the prediction is arbitrary."
            )

    def _predict_within_sets(self, table: Any, offset: Any) -> Floats:
        sets = strata.sets_in(ColumnSource(table), self._encoding.formula.strata)
        X, offsets, usable = self._encode(table, offset)
        whole = (sets >= 0) & ~np.isin(sets, sets[~usable])
        if count := int((usable & ~whole).sum()):
            notify(
                f"The prediction is NaN for {counted(count, 'row')} in no set, or in one with gaps."
            )
        X, offsets, sets = X[whole[usable]], offsets[whole[usable]], strata.numbered(sets[whole])
        X = X - X[np.unique(sets, return_index=True)[1][sets]]
        self._flag_broken_aliases(X)
        return _spread(self._predictor.within_sets(X, offsets, sets), whole)

    def _to_data(self) -> dict[str, Any]:
        """For a model file. The summary is made first, since a loaded fit could not make it."""
        if self.summary()._coefficients.kind == "profile" and self._estimate:
            self.lr_tests()
        self._settings()
        with suppress(InputError):  # Such as a fit under separation, which has no inflation.
            separation_span(self._once)
            self.vif()
        return {name.lstrip("_"): getattr(self, name) for name in _SAVED} | {
            "separation": [dict(self.separation), self.separation.complete],
            "study": asdict(self._study) | {"terms": [list(term) for term in self._study.terms]},
            "encoding": asdict(self._encoding),
            "predictor": asdict(self._predictor),
            "layout": self._layout,
        }

    @classmethod
    def _from_data(cls, data: dict[str, Any]) -> Self:
        fit = object.__new__(cls)
        vars(fit).update({name: data[name.lstrip("_")] for name in _SAVED})
        fit.separation = Separation(*data["separation"])
        fit._study = Study(**data["study"] | {"terms": [Term(*t) for t in data["study"]["terms"]]})
        fit._encoding = Encoding(**data["encoding"])
        kind = OrderedPredictor if fit._study.ordered else Predictor
        fit._predictor = kind(**data["predictor"])
        fit._estimate = fit._n_jobs = None
        fit._layout = data["layout"]
        # Naming the columns parses the formula again, and so checks it against the allow-list.
        if fit._encoding.names() != fit._study.columns:
            raise ValueError("a formula that does not match its coefficients")
        return fit


def _spread(values: Floats, usable: Bools) -> Floats:
    """The values along their last axis in the usable rows, and NaN in the others."""
    result = np.full((*values.shape[:-1], len(usable)), np.nan)
    result[..., usable] = values
    return result
