"""The rows that `riskbound predict` writes, chunk by chunk, from either kind of saved model."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from riskbound.basis.scorecard import Scorecard
from riskbound.certification.data.fingerprint import remembers_rows
from riskbound.certification.explaining.card import points_of
from riskbound.certification.explaining.reasons import Reasons
from riskbound.certification.wrappers.lookup import operating_point
from riskbound.certification.wrappers.operating import ABSTAINED, OperatingPoint
from riskbound.cli.summary import Model
from riskbound.formula.fit import LogitFit
from riskbound.models.logistic import LogisticRegression
from riskbound.models.svc import SVC
from riskbound.runtime.arrays import Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.nesting import first_step, leaves
from riskbound.runtime.notices import counted, notify
from riskbound.tables.drift import DriftCounts
from riskbound.tables.io.source import FileSource
from riskbound.tables.scoring import Batch, read_batches
from riskbound.tables.unit_check import UnitCheck, seen_by

Columns = dict[str, Any]

# A short line of categories can become a long row of numbers, so a chunk is scored in slices.
_VALUES_AT_ONCE = 2**23
_FEWEST_ROWS, _MOST_ROWS = 256, 2**17
_ROW_COUNT = re.compile(r"(\d[\d,]*) rows?\b")


def scorer_for(saved: Any, model: Path, count: int | None = None, label: str | None = None) -> Any:
    """With `count`, it gives so many reasons for the score of the class `label`."""
    if count is None and label is not None:
        raise InputError("--reasons-for needs --reasons, as in --reasons 3.")
    if isinstance(saved, LogitFit):
        if count is not None:
            raise InputError(
                f"{model} is a fit from logit, which has no reasons. Use riskbound fit."
            )
        from riskbound.cli.logit_predictions import LogitScorer

        return LogitScorer(saved, model)
    opened = Model.of(saved, model)
    reasons = None if count is None else Reasons.of(saved, count, label)
    if reasons is not None and reasons.position is not None and label is None:
        event = opened.layout.spell(saved.classes_.tolist()[reasons.position])
        print(f"The reasons are for {event!r}. For the other, give --reasons-for.", file=sys.stderr)
    return _ClassifierScorer(opened, reasons)


def predictions(
    scorer: Any, source: FileSource, keep: Sequence[str], strict: bool, checks: Sequence[UnitCheck]
) -> Iterator[pl.DataFrame]:
    """Whatever is odd in the rows is reported once, after the last. `checks` get every row."""
    drift = DriftCounts(source.unit, every_gap=not strict, known_gaps=scorer.known_gaps * strict)
    step = int(np.clip(_VALUES_AT_ONCE // scorer.width, _FEWEST_ROWS, _MOST_ROWS))
    others: dict[str, int] = {}
    for batch in scorer.read(source, drift, keep):
        for start in range(0, len(batch.lines), step):
            rows = slice(start, start + step)
            with drift.watching(batch.lines[rows]), _summing_warnings(others):
                results = scorer.score(batch.X[rows], len(batch.lines[rows]), drift)
            if clash := sorted(results.keys() & batch.kept.columns):
                raise InputError(f"Cannot keep {clash[0]!r}: the output has a column of that name.")
            yield pl.DataFrame(batch.kept[rows].to_dict() | results)
        for check in checks:
            check.add(batch.X)
    problems = drift.messages(in_full=strict)
    problems += [text.replace("\0", counted(count, "row")) for text, count in others.items()]
    for problem in problems:
        notify(problem)
    if strict and problems:
        raise InputError(
            f"Nothing was written, because --strict refuses {source.name}: {problems[0]}\n"
            "Mend the rows that the warnings name, or drop --strict."
        )


@contextmanager
def _summing_warnings(counts: dict[str, int]) -> Iterator[None]:
    """A model's own warnings about rows, which differ from chunk to chunk only in their count."""
    with catching(DataWarning) as caught:
        yield
    for text in dict.fromkeys(str(each.message) for each in caught):
        match, key = _ROW_COUNT.search(text), _ROW_COUNT.sub("\0", text, count=1)
        counts[key] = counts.get(key, 0) + (int(match[1].replace(",", "")) if match else 0)


class _ClassifierScorer:
    def __init__(self, model: Model, reasons: Reasons | None) -> None:
        self._model, self._saved, self._reasons = model, model.saved, reasons
        self.seen, self.known_gaps = seen_by(model.estimator), model.layout.gaps
        self._classes = self._saved.classes_
        names = [model.layout.spell(label) for label in self._classes.tolist()]
        is_plain = self._classes.dtype.kind in "iu" and not model.layout.spellings
        self._labels = pl.Series(self._classes if is_plain else names)
        self._chances = [f"p_{name}" for name in names]
        encodings = getattr(first_step(model.estimator), "_columns", [])
        *steps, self._last = leaves(model.estimator)
        widths = [getattr(step, "n_features_out_", 0) for step in steps]
        # An SVM holds a score for each pair of classes.
        self.width = max(
            sum(len(each.features) for each in encodings), len(names) ** 2 // 2, *widths
        )
        # For these, one pass gives both the label and the probabilities.
        last = model.estimator[-1] if isinstance(model.estimator, Pipeline) else model.estimator
        self._takes_likeliest = isinstance(last, SVC | LogisticRegression)
        self._point, self._members = operating_point(self._saved), [f"in_{name}" for name in names]

    def read(self, source: FileSource, drift: DriftCounts, keep: Sequence[str]) -> Iterator[Batch]:
        return read_batches(source, self._model.estimator, self._model.layout, drift, keep=keep)

    def score(self, X: Any, n_rows: int, drift: DriftCounts) -> Columns:
        columns = self._at_point(self._point, X) if self._point else self._predictions(X, n_rows)
        if isinstance(self._last, Scorecard):
            columns["points"] = points_of(self._model.estimator, X)
        if self._reasons is not None:
            names = (pl.Series(each.tolist(), dtype=pl.String) for each in self._reasons(X).T)
            columns |= zip(self._reasons.headings, names, strict=True)
        return columns

    def _predictions(self, X: Any, n_rows: int) -> Columns:
        if not hasattr(self._saved, "predict_proba"):
            return {"prediction": self._labels.gather(self._codes(X))}
        p = self._saved.predict_proba(X)
        has_ties = np.count_nonzero(p == p.max(axis=1, keepdims=True)) != n_rows
        codes = p.argmax(axis=1) if self._takes_likeliest and not has_ties else self._codes(X)
        return {"prediction": self._labels.gather(codes)} | dict(
            zip(self._chances, p.T, strict=True)
        )

    def _at_point(self, point: OperatingPoint, X: Any) -> Columns:
        """An abstention is an empty cell."""
        saved = self._saved
        scores = point.class_scores(saved._model_input(X) if remembers_rows(saved) else X)
        positions = pl.Series(point.positions(scores)).replace(ABSTAINED, None)
        columns: Columns = {"prediction": self._labels.gather(positions)}
        if point.has_probabilities:
            columns |= zip(self._chances, scores.T, strict=True)
        if hasattr(point, "predict_set"):
            columns |= zip(
                self._members, (point.threshold <= scores.T).astype(np.int8), strict=True
            )
        return columns

    def _codes(self, X: Any) -> Ints:
        order = np.argsort(self._classes)
        return order[np.searchsorted(self._classes, self._saved.predict(X), sorter=order)]
