"""scikit-learn's cross-validated searches, with work shared among the fits of an SVM."""

from collections.abc import Iterable
from time import perf_counter
from typing import Any

from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.utils import indexable

from riskbound.models.tuning.folds import Candidate
from riskbound.models.tuning.sharing import run_trials
from riskbound.models.tuning.trials import Trials
from riskbound.runtime.sklearn_compat import has_callbacks, search_helpers


class _SharingSearch:
    """Fits the candidates in its own way, and leaves the table of results to scikit-learn."""

    def fit(self: Any, X: Any, y: Any = None, **params: Any) -> Any:
        """Score every candidate on every split, and with `refit` fit the best to all the rows."""
        self._validate_params()
        settings = list(self._settings())
        candidates = [Candidate(at, self.estimator, each) for at, each in enumerate(settings)]
        if has_callbacks(self) or not any(each.shares for each in candidates):
            return super().fit(X, y, **params)  # type: ignore[misc]
        helpers, (X, y) = search_helpers(), indexable(X, y)
        routed = self._get_routed_params_for_fit(helpers.params_of(X, params))
        cv = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        trials = Trials(self, settings, X, y, routed, cv)
        if not (n_splits := len(trials.splits)):
            raise ValueError("No fits were performed. Was the CV iterator empty?")
        if self.verbose:
            print(
                f"Fitting {n_splits} folds for each of {len(settings)} candidates, "
                f"totalling {len(trials.outcomes)} fits"
            )
        run_trials(trials, candidates, self.n_jobs)
        helpers.settle_failures(trials.outcomes, self.error_score)
        results = self._format_results(settings, n_splits, trials.outcomes)
        self._choose(results, trials.outcomes[0]["test_scores"])
        if self.refit:
            self._refit(candidates[self.best_index_].model, X, y, routed.estimator.fit)
        self.scorer_ = helpers.unwrapped(trials.scorer)
        self.cv_results_, self.n_splits_ = results, n_splits
        return self

    def _choose(self: Any, results: dict[str, Any], scores: Any) -> None:
        self.multimetric_ = isinstance(scores, dict)
        if self.multimetric_:
            self._check_refit_for_multimetric(scores)
        if self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, model: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        self.best_estimator_, began = clone(model), perf_counter()
        self.best_estimator_.fit(*((X,) if y is None else (X, y)), **params)
        self.refit_time_ = perf_counter() - began
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_


class GridSearchCV(_SharingSearch, model_selection.GridSearchCV):
    """scikit-learn's class of the same name, with its arguments and attributes, and fast SVMs.

    If the estimator is one of riskbound's kernel machines, or a `Pipeline` that ends in one, the
    fits share their preprocessing, distances and starts. Each still reaches its own optimum.
    `n_jobs` is then the number of threads, and by default every core is used. Any other estimator
    is searched by scikit-learn's code.
    """

    def _settings(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterGrid(self.param_grid)


class RandomizedSearchCV(_SharingSearch, model_selection.RandomizedSearchCV):
    """scikit-learn's class of the same name, which shares work as `GridSearchCV` does."""

    def _settings(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
