"""Compare what an engine makes of an export with what the model predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse

from riskbound.certification.explaining.card import points_of
from riskbound.certification.wrappers.lookup import operating_point
from riskbound.certification.wrappers.operating import ABSTAINED
from riskbound.formats.export.expressions import subexpressions
from riskbound.formats.export.plan import KernelSums, Plan
from riskbound.formats.export.writer import Engine
from riskbound.formula.columns import ColumnSource
from riskbound.formula.fit import LogitFit
from riskbound.models.one_vs_one import votes
from riskbound.runtime.arrays import Bools, Floats, dense
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.notices import counted
from riskbound.runtime.threads import spans
from riskbound.tables.io.frames import as_frame, as_text, has_names, is_frame
from riskbound.tables.parsing.matching import require_names

# Far above float64's rounding, and below float32's. It is relative for a score beyond ±1.
TOLERANCE = 1e-8
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Verification:
    """An export that agreed with its model. It prints as a sentence."""

    engine: str
    rows: int
    difference: float  # The largest, in any probability or score.
    tolerance: float
    ties: int  # Rows that got another class, which was level with the best within the tolerance.

    def __str__(self) -> str:
        ties = f" Rounding decided the class of {counted(self.ties, 'tied row')} the other way."
        return (
            f"Verified in {self.engine}: it agrees with predict on {counted(self.rows, 'row')}. "
            f"The largest difference is {self.difference:.1e}, and the tolerance "
            f"{self.tolerance:.0e}.{ties if self.ties else ''}"
        )


def compare(model: Any, plan: Plan, engine: Engine, rows: Any) -> Verification:
    rows = _in_float64(model, rows)
    figures, ranking = _expected(model, plan, rows)
    columns = _columns(plan, rows)
    widest = max(expr.width for expr in subexpressions(plan.prediction))
    if isinstance(machine := plan.decision.scorer, KernelSums):
        widest = max(widest, machine.vectors.shape[0])
    parts = [
        engine.run({name: _as_array(column[part]) for name, column in columns.items()})
        for part in spans(len(figures), max(16, _VALUES_AT_ONCE // max(widest, len(columns))))
    ]
    figures, found = _with_extras(
        model, plan, rows, figures, np.vstack([part[1] for part in parts])
    )

    has_answer = ~np.isnan(figures).any(axis=1)
    if not has_answer.any():
        raise InputError(
            "Cannot verify on these rows: the model has a prediction for none of them."
        )
    with np.errstate(invalid="ignore"):
        differences = np.abs(found - figures) / np.maximum(1, np.abs(figures))
    agree = (found == figures) | (np.isnan(found) & np.isnan(figures))
    differences = np.where(agree, 0, np.nan_to_num(differences, nan=np.inf)).max(axis=1)
    is_wrong, is_tie = differences > TOLERANCE, np.zeros(len(found), bool)
    if plan.decision.position is not None:
        labels = [label for part in parts for label in part[0]]
        is_other, is_close = _differences_at(model, plan, rows, labels)
        is_tie, is_wrong = is_other & is_close, is_wrong | (has_answer & is_other & ~is_close)
    elif plan.labels is not None:
        places = {label: at for at, label in enumerate(plan.labels)}
        chosen = np.array([places.get(label, -1) for part in parts for label in part[0]])
        best = ranking.max(axis=1)
        shortfall = (best - ranking[np.arange(len(chosen)), chosen]) / np.maximum(1, np.abs(best))
        is_tie = has_answer & (chosen != ranking.argmax(axis=1))
        is_wrong |= is_tie & ((chosen < 0) | (shortfall > TOLERANCE))
    if is_wrong.any():
        raise _disagreement(plan, engine, is_wrong, differences)
    return Verification(
        engine.name, len(found), float(differences.max()), TOLERANCE, int(is_tie.sum())
    )


def _differences_at(model: Any, plan: Plan, rows: Any, labels: list[Any]) -> tuple[Bools, Bools]:
    """At an operating point: the rows that got another answer, and those that rounding decides."""
    point, places = operating_point(model), {x: at for at, x in enumerate(plan.labels or ())}
    assert point is not None
    with catching(DataWarning):
        scores = point.class_scores(rows)
    chosen = np.array([places.get(label, ABSTAINED) for label in labels])
    levels = np.sort(np.c_[scores, np.full(len(scores), point.threshold)])
    gaps = np.diff(levels) / np.maximum(TOLERANCE, np.abs(levels[:, 1:]))
    return chosen != point.positions(scores), (gaps <= TOLERANCE).any(axis=1)


def _with_extras(
    model: Any, plan: Plan, rows: Any, figures: Floats, found: Floats
) -> tuple[Floats, Floats]:
    """Reasons are compared by how far they raised the score, since two may all but tie."""
    with catching(DataWarning):
        if plan.decision.points is not None:
            figures = np.c_[figures, points_of(model, rows)]
        if plan.decision.members is not None and (point := operating_point(model)):
            figures = np.c_[figures, point.predict_set(rows)]
        if plan.reasons is not None:
            count, rises = len(plan.reasons.headings), plan.reasons.expected(rows).clip(0)
            figures = np.c_[figures, -np.sort(-rises)[:, :count]]
            places = found[:, -count:].astype(np.intp)
            found[:, -count:] = np.take_along_axis(np.c_[rises, np.zeros(len(rises))], places, 1)
    return figures, found


def _in_float64(model: Any, rows: Any) -> Any:
    """scikit-learn's scalers would round their results to float32, which no export does."""
    if isinstance(model, LogitFit):
        return rows
    if is_frame(rows):
        table = as_frame(rows).cast({pl.Float32: pl.Float64})
        return table if has_names(rows) else table.to_numpy()
    if getattr(rows, "dtype", None) == np.float32:
        rows = rows.astype(np.float64)
    return rows.tocsr() if issparse(rows) else rows


def _expected(model: Any, plan: Plan, rows: Any) -> tuple[Floats, Floats]:
    """The figures that the export should give, and a score that ranks the classes."""
    if isinstance(model, LogitFit):
        figures = model.predict(rows)
        figures = np.c_[1 - figures, figures] if figures.ndim == 1 else figures
        return figures, figures
    predictions, decision = model.predict(rows), plan.decision
    if plan.labels is None:
        return np.c_[predictions], np.c_[predictions]
    with catching(DataWarning):  # `predict` has told.
        chances = None if decision.probabilities is None else model.predict_proba(rows)
        if chances is not None and not decision.has_threshold:
            figures = ranking = chances
        else:
            scores = np.c_[model.decision_function(rows)]
            scores = votes(scores, len(plan.labels)) if decision.shows_pairs else scores
            ranking = np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores
            figures = scores if chances is None else chances
    # Where rounding leaves two classes level, `predict` has the last word.
    is_predicted = predictions[:, None] == getattr(model, "classes_", plan.labels)
    return figures, np.where(
        is_predicted, np.nextafter(ranking.max(axis=1), np.inf)[:, None], ranking
    )


def _columns(plan: Plan, rows: Any) -> dict[str, Any]:
    """Categories go to the engine as they were written, so that its matching is tested too."""
    if plan.inputs[0].kind == "matrix":
        (source,) = plan.inputs
        return {source.name: rows if issparse(rows) else as_frame(rows).cast(pl.Float64).to_numpy()}
    if [each.kind for each in plan.inputs] == ["words"] and np.ndim(rows) == 1:
        rows = {plan.inputs[0].name: pl.Series(list(rows), dtype=pl.String, strict=False)}
    if not (has_names(rows) or isinstance(rows, dict)):
        rows = as_frame(dense(rows))
        rows.columns = plan.columns
    table, columns = ColumnSource(rows), {}
    names = [each.name for each in plan.inputs]
    for each, found in zip(
        plan.inputs, require_names(names, table.names, "The table"), strict=True
    ):
        series = table.series(found)
        if each.is_text:
            columns[each.name] = np.array(as_text(series).to_list(), dtype=object)
            continue
        with catching(DataWarning):
            columns[each.name] = (
                each.read(series) if each.read else series.cast(pl.Float64).to_numpy()
            )
    return columns


def _as_array(values: Any) -> np.ndarray:
    values = dense(values)
    return values if values.dtype == object else np.ascontiguousarray(values, dtype=np.float64)


def _disagreement(plan: Plan, engine: Engine, is_wrong: Bools, differences: Floats) -> InputError:
    first, largest = int(is_wrong.argmax()), differences.max()
    size = f"by up to {largest:.1e}" if TOLERANCE < largest < np.inf else "in its answer"
    cause = "Columns of very different sizes lose digits: scale them, and fit again."
    if largest > 1e-4 and any(each.kind == "text" for each in plan.inputs):
        cause = "Look there for a level in a spelling that only predict recognises, and mend it."
    return InputError(
        f"Verification failed, so nothing was written. In {engine.name} the export differs from "
        f"predict {size} on {is_wrong.sum():,} of {counted(len(is_wrong), 'row')}, first on row "
        f"{first + 1:,}; the tolerance is {TOLERANCE:.0e}.\n{cause}"
    )
