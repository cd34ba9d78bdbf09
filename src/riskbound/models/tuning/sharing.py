"""Fitting every candidate on every fold, with the work that they have in common.

Candidates that differ only in their last step share each fold's preprocessing. Those with the RBF
kernel share the distances between rows, and with one gamma the kernel's values too. Those that
differ only in C form a path: on the first fold each starts from the one before, and on a later
fold from its own answers on the earlier ones. What starts from what never depends on the threads.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.utils import check_array

from riskbound.kernels.distances import Distances, SharedKernel, kernels_that_fit
from riskbound.models.inputs import ACCEPTED, canonical
from riskbound.models.kernel_machine import Start, knowing_sums
from riskbound.models.tuning.folds import Candidate, Fold
from riskbound.models.tuning.trials import Scored, Trials
from riskbound.models.warm_starts import FEWEST_SHARERS, fit_from, follows_a_path
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.memory import usable_bytes
from riskbound.runtime.sklearn_compat import num_samples
from riskbound.runtime.threads import parallel_map, spans, threads

# A fit that stopped further from its optimum would keep a trace of its start, which has seen the
# rows that it is scored on.
_LOOSEST_TOL = 1e-3

Item = TypeVar("Item")


def run_trials(trials: Trials, candidates: list[Candidate], n_jobs: int | None) -> None:
    """Record an outcome in `trials` for each candidate and split."""
    for candidate in (each for each in candidates if not each.shares):
        for split in range(len(trials.splits)):
            trials.run_alone(candidate.index, split, clone(candidate.model))
    sharers = (each for each in candidates if each.shares)
    for group in _grouped(sharers, lambda each: each.preprocessing):
        _Group(trials, group, n_jobs).run()


@dataclass
class _Path:
    """Candidates that differ only in C, in rising order."""

    candidates: list[Candidate]
    # By candidate: each row's β in the last fold that was trained on it.
    known: dict[int, Floats] = field(default_factory=dict)


class _Table(NamedTuple):
    """Where a fold's rows lie in the kernel matrix that its fits share."""

    kernel: SharedKernel
    train: Ints
    test: Ints


class _Fitted(NamedTuple):
    model: Any
    start: Start | None
    test_sums: Callable[[], Floats]


class _Group:
    """Candidates with the same preprocessing."""

    def __init__(self, trials: Trials, candidates: list[Candidate], n_jobs: int | None) -> None:
        self._trials, self._candidates, self._n_jobs = trials, candidates, n_jobs
        self._config = get_config()  # It belongs to one thread.
        paths = _grouped(sorted(candidates, key=lambda each: each.C), lambda each: each.path)
        self._by_gamma = _grouped(map(_Path, paths), lambda path: _gamma(path.candidates[0].last))

    def run(self) -> None:
        first, splits = self._candidates[0], range(len(self._trials.splits))
        if not first.has_head:
            self._run_folds(splits, partial(Fold, self._trials, candidate=first), [self._trials.X])
            return
        for split in splits:
            fold = Fold(self._trials, split, first)
            sides = [] if fold.has_failed else [fold.X, fold.test_side[0]]
            self._run_folds([split], {split: fold}.__getitem__, sides)

    def _run_folds(
        self, splits: Sequence[int], fold_of: Callable[[int], Fold], rows: list[Any]
    ) -> None:
        """`rows` is all of X, or the two sides of the only fold."""

        def run_gamma(paths: list[_Path]) -> None:
            kernel = SharedKernel(distances) if distances else None

            def run_path(splits: Sequence[int], path: _Path) -> list[_Path]:
                with config_context(**self._config):
                    for fold in map(fold_of, splits):
                        train, test = self._trials.splits[fold.split]
                        if len(rows) > 1:
                            train, test = np.arange(len(train)), len(train) + np.arange(len(test))
                        table = _Table(kernel, train, test) if kernel else None
                        parts = self._run_path(path, fold, table)
                return parts

            later = splits[1:] if splits[0] == 0 else splits
            if splits[0] == 0:
                found = parallel_map(partial(run_path, [0]), paths)
                paths[:] = [part for parts in found for part in parts]
            if later:
                parallel_map(partial(run_path, later), paths)

        with threads(self._n_jobs):
            distances, at_once = self._distances(rows, len(splits))
            for part in spans(len(self._by_gamma), at_once):
                parallel_map(run_gamma, self._by_gamma[part])

    def _distances(self, rows: list[Any], n_folds: int) -> tuple[Distances | None, int]:
        """The table, if it pays, and how many kernel matrices there is room for beside it."""
        sharers = [each.last for each in self._candidates if _gamma(each.last) is not None]
        none = None, len(self._by_gamma)
        if not rows or len(sharers) * n_folds < FEWEST_SHARERS:
            return none
        try:  # Whatever is wrong with the rows or the settings, each fit will say.
            parts = [canonical(check_array(each, **ACCEPTED)) for each in rows]
            X = (sparse.vstack if sparse.issparse(parts[0]) else np.vstack)(parts)
            megabytes = min(usable_bytes() / 2**21, *(each.cache_size for each in sharers))
            count = kernels_that_fit(X, megabytes)
            return (Distances(X), count) if count else none
        except (TypeError, ValueError):
            return none

    def _run_path(self, path: _Path, fold: Fold, table: _Table | None) -> list[_Path]:
        """Returns the parts of the path that gave different models. They can go on apart."""
        trials, parts = self._trials, list[_Path]()
        fitted: list[_Fitted] = []

        def fit(candidate: Candidate) -> Scored:
            before = fitted[-1] if fitted else None
            if before and before.start and before.start.holds_for_larger_C:
                model = copy(before.model).set_params(C=candidate.last.C)
                model._validate_params()
                fitted.append(before._replace(model=model))
                parts[-2].candidates += parts.pop().candidates
            else:
                fitted.append(self._fit(candidate, path, fold, table, before and before.start))
            return partial(self._scored, candidate, fold, fitted[-1])

        for candidate in path.candidates:
            parts.append(_Path([candidate], path.known))
            if fold.has_failed:
                trials.run_alone(candidate.index, fold.split, clone(candidate.model))
            else:
                seconds = fold.seconds / len(self._candidates)
                trials.run(candidate.index, fold.split, partial(fit, candidate), seconds)
        return parts

    def _fit(
        self, candidate: Candidate, path: _Path, fold: Fold, table: _Table | None, start: Any
    ) -> _Fitted:
        model, train = clone(candidate.last), self._trials.splits[fold.split][0]
        model._validate_params()
        is_warm = follows_a_path(model) and model.max_iter < 0 and model.tol <= _LOOSEST_TOL
        if (betas := path.known.get(candidate.index)) is not None:
            start = Start(model.C, betas[..., train])
        shared = table and partial(table.kernel.gram_over, table.train)
        found = fit_from(model, fold.X, fold.y, start if is_warm else None, shared, fold.weights)
        found = found if is_warm else None
        if found and found.beta.shape[-1] == len(train):  # No row was left out for its weight.
            if betas is None or betas.shape[:-1] != found.beta.shape[:-1]:
                betas = np.zeros((*found.beta.shape[:-1], num_samples(self._trials.X)))
            betas[..., train] = found.beta
            path.known[candidate.index] = betas
        is_shared = _gamma(model) is not None and len(model.support_)
        if table and is_shared and (gram := table.kernel.gram(model._kernel(), True)):
            sums = partial(model._sums_in, gram, table.train[model.support_], table.test)
        else:
            sums = partial(model._kernel_sums, fold.test_side[0])
        return _Fitted(model, found, cache(sums))

    @contextmanager
    def _scored(
        self, candidate: Candidate, fold: Fold, fitted: _Fitted, training: bool
    ) -> Iterator[tuple[Any, Any, Any]]:
        if not self._trials.is_plain:
            model = fold.whole(candidate, fitted.model)
            yield model, *self._trials.side(model, fold.split, training)
        elif training:
            yield fitted.model, *fold.training_side
        else:
            with knowing_sums(fitted.model, fold.test_side[0], fitted.test_sums):
                yield fitted.model, *fold.test_side


def _gamma(model: Any) -> Any:
    """The width of an RBF kernel as it was given, and None for any other kernel."""
    return repr(model.gamma) if isinstance(model.kernel, str) and model.kernel == "rbf" else None


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
