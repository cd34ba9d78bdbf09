"""Logistic regression on each fold and on all the rows, under each of a grid of penalties."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskbound.design.design import Design
from riskbound.models.absent_classes import widened_scores
from riskbound.models.inputs import Targets, counted_rows
from riskbound.models.logistic import LogisticRegression
from riskbound.models.machines import side_by_side, worst_of
from riskbound.objectives.losses import log_loss
from riskbound.objectives.priors import ElasticNetPrior, penalty_of
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import stage
from riskbound.solvers.newton.paths import Path
from riskbound.solvers.solution import CLOSED_FORM, Solution, Status


class FoldFits:
    """`model` gives the settings. The arrays are by fold, L1 ratio and C, with all the rows last.

    `coef` then has, for each score, the intercept and the slopes.
    """

    def __init__(
        self, model: Any, X: Matrix, targets: Targets, trains: Sequence[Ints], ratios: Floats
    ) -> None:
        self._model, self._X, self._targets = model, counted_rows(X, targets), targets
        places = np.full(X.shape[0], -1)
        places[targets.rows] = np.arange(len(targets.labels))
        self._parts = [rows[rows >= 0] for rows in (*map(places.take, trains), places)]
        if not all(map(len, self._parts)):
            raise InputError("A fold has no training row whose weight is above zero.")
        self._design = Design(self._X, intercept=bool(model.fit_intercept), robust=True)
        self._loss = log_loss(targets.labels, len(targets.classes), targets.weights)
        shape = (len(self._parts), len(ratios), len(model.Cs_))
        self.coef = np.zeros((*shape, self._loss.n_scores, 1 + X.shape[1]))
        self.iterations = np.zeros(shape, np.int32)
        self._solutions: dict[tuple[int, ...], Solution] = {}
        for k, ratio in enumerate(ratios.tolist()):
            with stage(k, len(ratios)):
                self._follow_path(k, ratio)
        on_paths = list(self._solutions.values())
        for at in np.ndindex(shape):
            if at not in self._solutions:
                self._keep(
                    at, self._fit_apart(self._parts[at[0]], float(ratios[at[1]]), model.Cs_[at[2]])
                )
        solutions = list(self._solutions.values())
        stages = tuple(name for each in solutions for name in each.stages)
        self.worst = replace(worst_of(solutions), stages=stages)
        self.unreported = worst_of([CLOSED_FORM, *on_paths])  # The others have warned already.

    def _follow_path(self, k: int, ratio: float) -> None:
        """The fits that are sure to have an optimum: with a penalty, and with every class."""
        model, width, n_folds = self._model, self._X.shape[1], len(self._parts) - 1
        order = [c for c in np.argsort(model.Cs_, kind="stable") if model.Cs_[c] < np.inf]
        priors = [ElasticNetPrior(ratio / C, (1 - ratio) / C) for C in model.Cs_[order]]
        folds = [fold for fold in range(n_folds) if self._present(self._parts[fold]).all()]
        with stage(0, n_folds + 1):
            penalties = [penalty_of(prior, width) for prior in priors]
            path = Path(self._design, self._loss, penalties, model.tol, model.max_iter)
        with stage(1, n_folds + 1, n_folds):
            fits = side_by_side(path.on_rows, [self._parts[fold] for fold in folds])
        for fold, solutions in zip([n_folds, *folds], [path.on_all_rows, *fits], strict=True):
            for c, solution in zip(order, solutions, strict=True):
                self._keep((fold, k, c), solution)

    def _fit_apart(self, rows: Ints, ratio: float, C: float) -> Solution:
        """By the estimator, which looks for separation. A class that has no row never wins."""
        targets, present = self._targets, self._present(rows)
        solution = replace(CLOSED_FORM, coef=np.zeros((1, self.coef.shape[-1])))
        if present.sum() > 1:
            names = "fit_intercept", "tol", "max_iter", "n_jobs"
            fit = LogisticRegression(**{name: getattr(self._model, name) for name in names})
            labels, weights = targets.classes[targets.labels[rows]], targets.weights[rows]
            fit.set_params(C=C, l1_ratio=ratio).fit(self._X[rows], labels, weights)
            status = Status.CONVERGED if fit.converged_ else Status.STALLED
            stages = tuple(fit.solver_.split(", "))
            coef = np.c_[fit.intercept_, fit.coef_].astype(np.float64)
            solution = Solution(coef, status, fit.optimality_, fit.n_iter_[0], None, stages)
        if present.all():
            return solution
        return replace(solution, coef=widened_scores(solution.coef, present, True))

    def _present(self, rows: Ints) -> np.ndarray:
        return np.bincount(self._targets.labels[rows], minlength=len(self._targets.classes)) > 0

    def _keep(self, at: tuple[int, ...], solution: Solution) -> None:
        self.coef[at][:, -solution.coef.shape[1] :] = solution.coef
        self.iterations[at] = solution.iterations
        self._solutions[at] = replace(solution, coef=CLOSED_FORM.coef, state=None)
