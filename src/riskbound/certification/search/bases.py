"""The default candidates: logistic regressions on richer and richer bases.

The bases are nested: the columns alone, then a spline of each number, and then on top of those
either a few interactions or a Gaussian kernel. None holds a training row, and each is kept small
enough for memory and for SQL. Work is counted and never timed, so a search repeats on any machine.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskbound.basis.centroids import MOST_AXES, MOST_COLUMNS, CentroidBasis
from riskbound.basis.interactions import InteractionBasis
from riskbound.basis.spline import SplineBasis, numbers_of
from riskbound.certification.catalogue import LADDERS
from riskbound.certification.data.fingerprint import hash_rows
from riskbound.certification.search.defaults import (
    Request,
    encoded_sample,
    family_plan,
    ladder,
    rounded,
    total_variance,
)
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.validation import Entry, Validation, standard_score
from riskbound.design.labels import label_codes
from riskbound.models.logistic import LogisticRegression
from riskbound.models.svc import SVC
from riskbound.runtime.arrays import Matrix
from riskbound.runtime.nesting import core
from riskbound.runtime.notices import notify
from riskbound.runtime.progress import stage

LINEAR = "passthrough"
SVM_HINT = "A kernel SVM did clearly better"

_STRENGTHS = [float(f"{digit}e{power}") for power in range(-4, 5) for digit in (1, 3)][:-1]
_USUAL_C = 0.3
# Standard errors by which a richer basis must win. A kernel is the hardest to explain.
_CLEAR_GAIN, _KERNEL_GAIN, _SVM_GAIN = 1.0, 2.0, 2.5
_STAGES = 8  # In a typical search, for the progress bar.

_KNOTS, _FEWEST_KNOTS = 20, 4
_PAIRS, _PAIR_FEATURES = (5, 15), 16
_FEWEST_CENTRES, _PILOT_CENTRES = 15, 300
_FULL_CENTRES, _KERNEL_WORK = (600, 1000), 1.2e10  # For a long table, and for a short one.
_REACHES = (0.15, 0.5, 1.5, 4.0, 10.0)
_USUAL_REACH = 2  # Its position.
_FEWEST_ROWS = 50  # With fewer, no fold can tell a curve from chance.
_FEWEST_EVENTS = 5  # Nor with fewer than this in every class but one.

_MOST_CELLS = 2**27  # That a basis adds to the training part: 1 GB, unless the rows are larger.
_MOST_SPLINES = 1000
_MOST_TERMS, _MOST_SQL_COLUMNS = 60_000, 1400  # For each of the splines and the kernel.
_ALLOWANCE = 3e9  # Rows × features × scores, over all the fits. No refinement begins beyond it.
_FEW_ROWS = (
    10_000  # In a fold. With more, neither the full kernel nor an SVM is worth one more try.
)


@dataclass(frozen=True)
class Room:
    """How large each basis may be. A size of 0 rules it out."""

    knots: int
    pairs: int
    centres: int

    @classmethod
    def of(cls, X: Matrix, y: np.ndarray, request: Request) -> Self:
        """From some encoded rows."""
        (n_rows, width), truth = X.shape, label_codes(y)[1]
        n_scores = 1 if truth.max() < 2 else truth.max() + 1
        n_numbers = len(numbers_of(X[:1000])[0])
        stored = X.nnz / n_rows if sparse.issparse(X) else width
        features = max(_MOST_CELLS / (request.rows_in_memory or n_rows), 3 * stored)
        splines = min(features / 2, _MOST_SPLINES, _MOST_TERMS / 2 / n_scores)
        enough = min(_KNOTS, 2 + round(n_rows ** (1 / 3)))
        knots = min(enough, int(splines / n_numbers) + 1) if n_numbers else 0
        knots *= knots >= _FEWEST_KNOTS
        if n_rows < _FEWEST_ROWS:
            return cls(0, 0, 0)
        is_words = width > MOST_COLUMNS and sparse.issparse(X) and not knots
        if width < 2 or is_words or request.family == "additive":
            return cls(knots, 0, 0)
        features = min(features - knots * n_numbers, _MOST_TERMS / n_scores)
        distinct = np.bincount(truth[np.unique(hash_rows(X, truth), return_index=True)[1]])
        centres = min(
            _affordable_centres(request.rows_in_memory),
            features,
            _MOST_TERMS // (min(width, MOST_AXES) + n_scores),
            _MOST_SQL_COLUMNS - 2 * min(width, 4 * stored),
        )
        has_centres = min(centres, (distinct // request.rows_per_centre).sum()) >= _FEWEST_CENTRES
        has_centres &= width * MOST_AXES <= _MOST_TERMS or width <= MOST_AXES
        centres = min(centres, (request.rows_in_memory or n_rows) // request.rows_per_centre)
        return cls(knots, int(features // _PAIR_FEATURES), int(centres * has_centres))

    def splines(self) -> SplineBasis:
        return SplineBasis(self.knots, degree=1)

    def interactions(self, pairs: int) -> InteractionBasis:
        return InteractionBasis(pairs, n_knots=max(self.knots, 2))

    def kernel(self, request: Request, centres: int, reach: float, metric: str) -> CentroidBasis:
        return CentroidBasis(
            min(centres, self.centres),
            reach=reach,
            metric=metric,
            min_rows=request.rows_per_centre,
            n_knots=max(self.knots, 2),
            random_state=request.seed,
        )


def template(request: Request) -> Pipeline:
    steps = [("encoder", request.preprocessing), ("basis", LINEAR), ("model", LogisticRegression())]
    return Pipeline(steps)


def default_plan(request: Request, X: Any, y: np.ndarray) -> Plan:
    """Candidates and weights that are all known in advance, as a choice by the bound needs.

    `X` and `y` must be of the training part alone.
    """
    if request.family not in LADDERS:
        return family_plan(request, X, y)
    room = Room.of(*encoded_sample(request, X, y), request)
    bases: list[tuple[Any, float]] = [(LINEAR, 0.35)]
    bases += [(room.splines(), 0.3)] if room.knots else []
    if request.rows_in_memory:
        bases += [(room.interactions(_PAIRS[0]), 0.15)] if room.pairs >= _PAIRS[0] else []
        for metric in ("euclidean", "learned") if room.centres else ():
            bases.append((room.kernel(request, room.centres, _REACHES[_USUAL_REACH], metric), 0.1))
    rungs = ladder(10, -4, 4)
    models = [LogisticRegression(C=C) for C, _ in rungs]
    grid = [{"basis": [basis], "model": models} for basis, _ in bases]
    return Plan(template(request), grid, [w * v for _, w in bases for _, v in rungs], np.inf)


class Ladder:
    """The search by validation. What it tries next depends on what it has found."""

    def __init__(self, request: Request, validation: Validation) -> None:
        self._request, self._validation = request, validation
        self._X, y, _ = validation.folds[0].encoded[0]
        has_few = np.sort(np.r_[0, np.unique(y, return_counts=True)[1]])[-2] < _FEWEST_EVENTS
        self._room = Room(0, 0, 0) if has_few else Room.of(self._X, y, request)
        self._entries: list[Entry] = []
        self._work = 0.0

    def best(self) -> Entry:
        room, kept = self._room, self._try(LINEAR, _USUAL_C)
        assert kept is not None
        kept = additive = self._richer(
            kept, self._after(kept, room.splines()) if room.knots else None
        )
        for pairs in _PAIRS:
            found = self._after(kept, room.interactions(pairs)) if pairs <= room.pairs else None
            if (kept := self._richer(kept, found)) is not found:
                break
        kernel = self._best_kernel(additive, kept) if room.centres else None
        kept = self._richer(kept, kernel, _KERNEL_GAIN)
        if self._request.costs:
            return min(self._entries, key=lambda each: (each.trial.score, each.trial.mean_loss))
        if kernel and _loss(kernel) < _loss(additive):
            self._compare_with_svm(kept, kernel.params["basis"].reach)
        return kept

    def _best_kernel(self, additive: Entry, rival: Entry) -> Entry | None:
        """The metric and the reach are found with few centres, and only a winner gets more."""
        at, room, request = _USUAL_REACH, self._room, self._request
        pilots = [
            self._after(additive, room.kernel(request, _PILOT_CENTRES, _REACHES[at], metric))
            for metric in ("euclidean", "learned")
        ]
        best = min(pilots, key=_loss)
        if best is None or best.gain_over(additive) < 0:
            return best

        def improves(**settings: Any) -> bool:
            nonlocal best
            assert best is not None
            found = self._after(best, clone(best.params["basis"]).set_params(**settings))
            best = min(best, found, key=_loss)
            return best is found

        for step in (1, -1):
            while self._can_afford() and 0 <= at + step < len(_REACHES):
                if not improves(reach=_REACHES[at + step]):
                    break
                at += step
            if at != _USUAL_REACH:
                break
        if room.centres > _PILOT_CENTRES and best.gain_over(rival) > 0:
            has_grown = improves(n_components=room.centres)
            if (
                has_grown
                and self._X.shape[0] <= _FEW_ROWS
                and self._can_afford()
                and at + 1 < len(_REACHES)
            ):
                improves(reach=_REACHES[at + 1])  # Centres that lie closer can be narrower.
        return best

    def _can_afford(self) -> bool:
        return self._work < _ALLOWANCE or self._validation.end < np.inf

    def _richer(self, kept: Entry, found: Entry | None, gain: float = _CLEAR_GAIN) -> Entry:
        return found if found and found.gain_over(kept) > gain else kept

    def _after(self, earlier: Entry, basis: Any) -> Entry | None:
        """A basis that shows no signal wants a tiny C, which says nothing of the next."""
        return self._try(basis, float(np.clip(earlier.params["model"].C, 0.03, 10)))

    def _try(self, basis: Any, start: float) -> Entry | None:
        """Climb along C from `start`."""
        models = [LogisticRegression(C=C) for C in _STRENGTHS]
        prior = [1.0 + (start == C) for C in _STRENGTHS]
        plan = Plan(template(self._request), {"basis": [basis], "model": models}, prior, np.inf)
        validation, done = self._validation, len(self._entries)
        n_before = len(validation.results)
        with stage(done, max(_STAGES, done + 1)):
            found = validation.best_if_any(plan) if done else validation.best(plan, False)
        if found is not None:
            n_fits = (len(validation.results) - n_before) * len(validation.folds)
            self._work += n_fits * self._X.shape[0] * core(found.trial.model).coef_.size
            found.trial.model = None
            self._entries.append(found)
        return found

    def _compare_with_svm(self, kept: Entry, reach: float) -> None:
        """It is never chosen, since it holds rows. But the user should know if it is better."""
        if self._X.shape[0] > _FEW_ROWS or not self._request.rows_in_memory:
            return
        gamma, n_before = rounded(reach / total_variance(self._X)), len(self._validation.results)
        plan = self._request.plan([SVC(C=10.0, gamma=gamma)], None)
        found = self._validation.best_if_any(plan)
        del self._validation.results[n_before:]
        ours = kept.trial.wrong
        if found and standard_score(1.0 * ours - found.trial.wrong) > _SVM_GAIN:
            notify(
                f"{SVM_HINT} inside the training part: it was wrong on "
                f"{found.trial.wrong.mean():.1%} of the rows, against {ours.mean():.1%}. Give "
                "--model svm (family='svm') if the model may hold training rows, and need not go "
                "to SQL.",
                aloud=False,
            )


def _affordable_centres(rows_in_memory: int) -> int:
    """Each row costs the square of their number, and in partitions it does so in every pass."""
    if not rows_in_memory:
        return _PILOT_CENTRES
    return int(np.clip(round((_KERNEL_WORK / rows_in_memory) ** 0.5, -2), *_FULL_CENTRES))


def _loss(entry: Entry | None) -> float:
    return np.inf if entry is None else entry.trial.mean_loss
