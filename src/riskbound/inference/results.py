"""A fit with its inference. Beyond the standard errors, nothing is computed until it is wanted."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtri

from riskbound.inference import check_tables, hypotheses, report
from riskbound.inference.columns import squashed_columns
from riskbound.inference.counts import Saturated, pearson
from riskbound.inference.diagnostics import influence, variance_inflation
from riskbound.inference.estimate import Estimate
from riskbound.inference.goodness import Goodness, goodness_of_fit
from riskbound.inference.parallel_slopes import parallel_slope_tests
from riskbound.inference.profile import profile_intervals
from riskbound.inference.sandwich import sandwich
from riskbound.inference.separation import Separation
from riskbound.inference.study import Study, coefficient_name
from riskbound.inference.summary import Facts, Summary
from riskbound.inference.table import ResultTable
from riskbound.inference.validation import validate
from riskbound.inference.wording import parallel_slopes_table
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.threads import threads

# Profile intervals are the default while they take a few seconds at most. Beyond that there are
# usually so many rows that Wald's are nearly the same.
MOST_PROFILED, MOST_PROFILE_WORK = 60, 5e6  # Coefficients, and rows · coefficients².
MATCHED_WORK = 20  # A row of a matched set costs about so many others.


class Results:
    """Arrays have one entry for each of `terms`; in a multinomial model, K − 1 rows of them."""

    def __init__(
        self, estimate: Estimate, study: Study, positions: Ints, n_jobs: int | None = None
    ) -> None:
        sample, size = estimate.sample, len(estimate.theta)
        self._estimate: Estimate | None = estimate
        self._study, self._positions, self._n_jobs = study, positions, n_jobs
        self._known: dict[str, Any] = {}  # Results that took the rows to compute.
        self._theta_covariance = sandwich(estimate) if study.robust else estimate.covariance
        self._rows = sample.n_rows if sample.groups is None else len(sample.groups.copies)
        self._class_totals = sample.class_totals
        self._whole_weights = not study.weights or sample.has_whole_weights

        self.method = estimate.method
        self.classes = list(study.classes)
        self.terms = estimate.likelihood.terms(study.columns, study.classes)
        self.aliased = [study.columns[j] for j in estimate.basis.aliased]
        self.converged = estimate.solution.converged
        self.coef = self._shaped(estimate.coef.copy())
        self.covariance = estimate.contrasts @ self._theta_covariance @ estimate.contrasts.T
        infinite = estimate.infinite
        self.covariance[infinite] = self.covariance[:, infinite] = np.nan
        self.covariance[infinite, infinite] = np.inf
        self.se = self._shaped(np.sqrt(np.maximum(np.diag(self.covariance), 0)))
        scores = range(len(self.classes) - 1)
        named = [coefficient_name(self.classes, k, t) for k in scores for t in self.terms]
        names = named if study.is_multinomial else self.terms
        limits = dict(compress(zip(names, estimate.coef.tolist(), strict=True), infinite))
        self.separation = Separation(limits, bool(estimate.cone and estimate.cone.complete))

        # Under a prior, the number of coefficients is not the model's degrees of freedom.
        freedom = math.nan if self.method == "prior" else size
        saturated = Saturated.of(sample)
        self.deviance = max(estimate.deviance - saturated.deviance, 0.0)
        self.null_deviance = max(2 * estimate.likelihood.null_value() - saturated.deviance, 0.0)
        observed = self._class_totals[1] if study.strata else study.groups  # As R counts them.
        lack = estimate.deviance - saturated.arrangements
        self.aic = lack + 2 * freedom
        self.bic = lack + math.log(observed or self._class_totals.sum()) * freedom
        self.log_evidence = estimate.log_evidence
        self._maxima = len(estimate.optima)
        squashed: Any = [] if self.method == "prior" else squashed_columns(estimate.basis.design)
        self._squashed = [study.columns[estimate.basis.kept[j]] for j in squashed]

    @property
    def df_residual(self) -> Any:
        """The deviance's degrees of freedom. None under a prior, and for matched sets."""
        study = self._study
        if self.method == "prior" or study.strata:
            return None
        cells = study.groups * (len(self.classes) - 1) if study.groups else self._class_totals.sum()
        freedom = float(cells) - self.coef.size
        return int(freedom) if freedom.is_integer() else freedom

    @property
    def dispersion(self) -> float | None:
        """For counts, Pearson's χ² for each degree of freedom."""
        if not self._study.groups or (self.df_residual or 0) <= 0:
            return None
        return self._once("dispersion", pearson) / self.df_residual

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def confint(self, level: float = 0.95, method: str | None = None) -> Floats:
        """The lower and upper end for each coefficient, by `method` "profile" or "wald".

        The default is "profile", unless the data is large, the errors are robust or there is a
        prior. Under a prior, "wald" gives the posterior intervals of Laplace's approximation.
        """
        z, kind = normal_quantile(level), self._interval_kind(method)
        self._require_errors()
        ends = self._wald_ends(z)
        if kind == "profile":
            found = self._once(f"profile intervals at {level}", lambda e: profile_intervals(e, z))
            ends[..., self._profiled, :] = self._shaped(found)[..., self._profiled, :]
        return ends

    def odds_ratios(
        self,
        level: float = 0.95,
        method: str | None = None,
        *,
        terms: Sequence[str] | Mapping[str, str] | None = None,
    ) -> ResultTable:
        """Each odds ratio, with an interval and a p-value of the same kind; see `confint`.

        A spline or polynomial has contrasts in place of its terms. `terms` lists the rows to show,
        in order, and a column's name stands for all its contrasts. A dict also renames them.
        """
        coefficients, contrasts = self._with_contrasts(level, method)
        ratios = report.ratio_names(coefficients, contrasts)
        chosen = ratios if terms is None else [terms] if isinstance(terms, str) else terms
        names: dict[str, str] = {}
        for term in chosen:
            name = chosen[term] if isinstance(chosen, Mapping) else term
            own = [t for t in contrasts.terms if t.startswith(f"{term}: ")] if contrasts else []
            if not own and term not in [*ratios, *coefficients.bases]:
                raise InputError(f"There is no term {term!r}. The terms are {ratios}.")
            own = [term] * (term in ratios or not own) + own
            names |= {each: name + each.removeprefix(term) for each in own}
        return report.odds_ratios(report.readable(coefficients, contrasts, names))

    def lr_tests(self) -> ResultTable:
        """A likelihood-ratio test of each term, given all the terms that do not contain it."""
        self._require_no_prior()
        if self._study.robust:
            warnings.warn(
                "Likelihood-ratio tests assume that the model is right and the rows independent. "
                "summary() gives Wald tests from the robust errors.",
                DataWarning,
                stacklevel=2,
            )
        return self._term_tests("profile")

    def proportional_odds_test(self) -> ResultTable:
        """Score tests that the slopes are the same at every cut-point: all, and each term's."""
        study = self._study
        if not study.ordered:
            raise InputError("This test is for an ordered outcome of three levels or more.")
        self._require_no_prior()
        found = self._once(
            "test of proportional odds",
            lambda e: parallel_slope_tests(e, study.terms, study.robust),
        )
        return parallel_slopes_table(study, *found.T)

    def summary(self, level: float = 0.95, method: str | None = None) -> Summary:
        """The data, coefficients, odds ratios, tests and warnings, on one page; see `confint`."""
        coefficients, contrasts = self._with_contrasts(level, method)
        tests = None
        if self.method != "prior" and self._has_joint_tests:
            tests = self._term_tests(coefficients.kind)
        is_testable = self._study.ordered and self._study.terms and self.method != "prior"
        assumption = self.proportional_odds_test() if is_testable else None
        return Summary(self._facts(), coefficients, tests, assumption, contrasts)

    def influence(self) -> ResultTable:
        """The residuals, leverage and Cook's distance of each row that was used.

        `row` is its position in the table, from 0, whatever rows were dropped before it.
        """
        with threads(self._n_jobs):
            found = influence(self._with_rows("residuals"))
        return check_tables.influence(self._positions, found, self._study)

    def vif(self) -> ResultTable:
        """The generalised variance inflation factor of each term, as `vif` in R's car gives it."""
        self._require_finite_errors("Variance inflation")
        study = self._study
        found = self._once("variance inflation", lambda e: variance_inflation(e, study.terms))
        return check_tables.inflation(found, study, self.aliased)

    def goodness_of_fit(self) -> ResultTable:
        """Pearson's test where expected counts allow it, or a generalised Hosmer-Lemeshow test."""
        self._require_no_prior()
        if self._study.strata:
            raise InputError(
                "Matched sets give no row a risk, so there is no test of fit. To test a spline or "
                "an interaction, compare the fits with and without it."
            )
        self._require_finite_errors("A test of fit")
        if not self._whole_weights:
            raise InputError("A test of fit needs counts, so the weights must be whole numbers.")
        found = self._once("test of fit", lambda e: list(goodness_of_fit(e)))
        return check_tables.goodness(Goodness(*found), self._study)

    def validate(self, resamples: int = 200, random_state: int | None = 0) -> ResultTable:
        """The AUC, calibration slope and Brier score, corrected for optimism by the bootstrap."""
        if not isinstance(resamples, Integral) or resamples < 1:
            raise InputError(f"resamples must be a positive whole number, not {resamples!r}.")
        if not self._whole_weights and not self._study.cluster:
            raise InputError(
                "The bootstrap draws copies of rows, so weights must be whole numbers."
            )
        with threads(self._n_jobs):
            rng = np.random.default_rng(random_state)
            found = validate(self._with_rows("bootstrap"), resamples, rng)
        return report.validation(found, resamples, self._study)

    def _with_contrasts(
        self, level: float, method: str | None
    ) -> tuple[report.Coefficients, report.Coefficients | None]:
        """The coefficients, and any contrasts that stand in for some of their odds ratios."""
        return self._coefficients(level, method), None

    def _coefficients(self, level: float, method: str | None) -> report.Coefficients:
        kind, p = self._interval_kind(method), None
        if self.method == "prior":
            kind, ends = "posterior", self._wald_ends(normal_quantile(level))
        else:
            ends, p = self.confint(level, kind), self._p_values(kind)
        study = self._study
        return report.Coefficients(
            study, self.terms, self.coef, self.se, ends, p, level, kind, self.method, study.n_cuts
        )

    def _wald_ends(self, z: float) -> Floats:
        with np.errstate(invalid="ignore"):
            ends: Floats = self.coef[..., None] + self.se[..., None] * [-z, z]
        ends[np.isinf(self.se)] = -np.inf, np.inf
        return ends

    def _p_values(self, kind: str) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            squares = (self.coef / self.se) ** 2
        if kind == "profile":
            what = "likelihood-ratio tests of the coefficients"
            ratios = self._once(what, hypotheses.coefficient_tests)
            squares[..., self._profiled] = self._shaped(ratios)[..., self._profiled]
        return chdtrc(1, squares)

    def _require_no_prior(self) -> None:
        if self.method == "prior":
            raise InputError(f"There are no tests. {report.NO_P_VALUES}")

    def _require_errors(self) -> None:
        if self.method == "prior" and np.isnan(self.se).all():
            raise InputError(f"There are no intervals. {report.NOT_SMOOTH}")

    def _require_finite_errors(self, what: str) -> None:
        if not (self.converged and np.isfinite(self.se).all()):
            raise InputError(f"{what} needs finite estimates, with standard errors.")

    def _term_tests(self, kind: str) -> ResultTable:
        def compute(estimate: Estimate) -> Floats:
            statistic = hypotheses.likelihood_ratio(estimate)
            if kind == "wald":
                statistic = hypotheses.wald(estimate, self._theta_covariance)
            return hypotheses.term_tests(estimate, self._study.terms, statistic)

        name = "Wald" if kind == "wald" else "likelihood-ratio"
        freedom, squares = self._once(f"{name} tests of the terms", compute).T
        p = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), squares), np.nan)
        return report.term_tests(self._study, kind, self.method, freedom.astype(int), squares, p)

    def _interval_kind(self, method: str | None) -> str:
        if method not in {None, "profile", "wald"}:
            raise InputError(f"Intervals are 'profile' or 'wald', not {method!r}.")
        wald_only = self.method == "prior" or self._study.robust
        if method == "profile" and wald_only:
            reason = "a prior" if self.method == "prior" else "robust errors"
            raise InputError(f"Profile intervals do not allow for {reason}. Ask for 'wald'.")
        size = self.coef.size
        work = self._rows * size**2 * (MATCHED_WORK if self._study.strata else 1)
        large = size > MOST_PROFILED or work > MOST_PROFILE_WORK
        return method or ("wald" if wald_only or large else "profile")

    @property
    def _profiled(self) -> slice:
        """The terms that have a profile: all but FLIC's refitted intercept."""
        return slice(int(self.method == "flic"), None)

    @property
    def _has_joint_tests(self) -> bool:
        """Whether the tests of the terms say anything that those of the coefficients do not."""
        joint = (
            self._study.is_multinomial or len(t.columns) > 1 or t.containing
            for t in self._study.terms
        )
        return any(joint)

    def _facts(self) -> Facts:
        return Facts(
            method=self.method,
            rows=self._rows,
            class_totals=self._class_totals.tolist(),
            whole_weights=self._whole_weights,
            converged=self.converged,
            maxima=self._maxima,
            squashed=self._squashed,
            aliased=self.aliased,
            separation=self.separation,
            deviance=self.deviance,
            null_deviance=self.null_deviance,
            aic=self.aic,
            bic=self.bic,
            log_evidence=self.log_evidence,
            df_residual=self.df_residual,
            dispersion=self.dispersion,
        )

    def _shaped(self, flat: Floats) -> Floats:
        if not self._study.is_multinomial:
            return flat
        return flat.reshape(len(self.classes) - 1, len(self.terms), *flat.shape[1:])

    def _once(self, what: str, compute: Callable[[Estimate], Any]) -> Any:
        if what not in self._known:
            with threads(self._n_jobs):
                self._known[what] = compute(self._with_rows(what))
        return self._known[what]

    def _with_rows(self, what: str) -> Estimate:
        if self._estimate is None:
            raise InputError(
                f"A saved fit holds no training rows, which the {what} would need. "
                "Fit the model again; intervals, tests and effects found before saving are kept."
            )
        return self._estimate


def normal_quantile(level: float) -> float:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    if level < 0.25:  # statsmodels' conf_int takes alpha in this place.
        message = f"level={level:g} is the coverage, not alpha. Did you mean {1 - level:g}?"
        warnings.warn(message, DataWarning, stacklevel=3)
    return float(ndtri((1 + level) / 2))
