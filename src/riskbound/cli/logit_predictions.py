"""`riskbound predict` for a fit from `logit`, which scores a gap only through is.na()."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from riskbound.formula.columns import far_out, read_again, reading_of, seen_in
from riskbound.formula.fit import LogitFit
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning
from riskbound.runtime.notices import notify
from riskbound.tables.drift import DriftCounts
from riskbound.tables.encoding.categorical import distinct_spellings, report_unseen
from riskbound.tables.io.source import FileSource
from riskbound.tables.layout import Layout
from riskbound.tables.parsing.matching import match_levels
from riskbound.tables.scoring import Batch, read_columns

_NO_PREDICTION = "Such rows get no prediction."


class LogitScorer:
    known_gaps = ()  # A row with one has no prediction, whatever training had.

    def __init__(self, fit: LogitFit, model: Path) -> None:
        fit._require_risks("scoring a file row by row")
        fit._require_named_offset("a file", str(model))
        self._fit, self._profiles = fit, dict(fit._encoding.profiles)
        if isinstance(fit._offset_argument, str):
            self._profiles.setdefault(fit._offset_argument, {"kind": "number"})
        self.width = len(fit.terms) * len(fit.classes)
        # The levels of each column of text, and of each of numbers that the formula made a factor.
        self._levels = {
            name: profile["levels"]
            for name, profile in self._profiles.items()
            if "levels" in profile
        }
        told = ["The prediction is NaN", "Column .* is far out"]  # Here they are told with rows.
        for term, levels in fit._encoding.levels.items():
            inner = re.fullmatch(r"(?:C|factor|as\.factor)\(`?([^,`]+)`?\)", term)
            if (name := inner[1] if inner else term) in self._profiles:
                self._levels.setdefault(name, levels)
                told.append(f"{re.escape(term)} was never")
        self._told = "|".join(told)
        self.seen = {
            name: seen
            for name, profile in self._profiles.items()
            if name not in self._levels and (seen := seen_in(profile))
        }

    def read(self, source: FileSource, drift: DriftCounts, keep: Sequence[str]) -> Iterator[Batch]:
        readings = {name: reading_of(profile) for name, profile in self._profiles.items()}
        return read_columns(source, readings, Layout.of(self._fit), drift, keep)

    def score(self, X: pl.DataFrame, n_rows: int, drift: DriftCounts) -> dict[str, Any]:
        has_gap = np.zeros(n_rows, bool)
        for column in X:
            has_gap |= self._inspect(column, drift)
        with catching(DataWarning) as caught:
            p = self._fit.predict(X if X.width else {"row": np.arange(n_rows)})
        for message in (str(each.message) for each in caught):
            if not re.match(self._told, message):
                notify(message)
        p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
        unscored = np.isnan(p[:, 0])
        drift.add(
            "prediction", "is empty", "The formula cannot take their values.", unscored & ~has_gap
        )
        labels = pl.Series(map(str, self._fit.classes))
        likeliest = labels.gather(p.argmax(axis=1)).set(pl.Series(unscored), None)
        return {"prediction": likeliest} | {
            f"p_{label}": pl.Series(each, nan_to_null=True)
            for label, each in zip(labels, p.T, strict=True)
        }

    def _inspect(self, column: pl.Series, drift: DriftCounts) -> np.ndarray:
        """Report what is odd in the column, and return its gaps."""
        name, profile = column.name, self._profiles[column.name]
        values, gaps = read_again(column, profile)
        if name in self._fit._encoding.gaps.kept:
            gaps = np.zeros_like(gaps)
        drift.add(name, "is missing", _NO_PREDICTION, gaps)
        if name in self._levels:
            spellings, rows = distinct_spellings(column)
            unseen = np.array(match_levels(spellings.fill_null(""), self._levels[name])) < 0
            unseen &= spellings.is_not_null().to_numpy()
            report_unseen(drift, name, spellings, rows, unseen, "Scored as the average level.")
        elif "range" in profile and profile["kind"] != "truth":
            low, high = profile["range"]
            far = far_out(values, profile)
            outcome = f"Training had {low:g} to {high:g}. Check its unit."
            outcome = outcome if profile["kind"] == "number" else "The model is extrapolating."
            drift.add(name, "is out of range", outcome, far, map(str, column.filter(far)))
        return gaps
