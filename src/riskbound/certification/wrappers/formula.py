"""A fit from `logit` as the classifier that predicts its likeliest class."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from riskbound.formula.columns import ColumnSource, reading_of
from riskbound.formula.fit import LogitFit
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.notices import counted, notify
from riskbound.tables.encoding.reading import Reading
from riskbound.tables.layout import Layout
from riskbound.tables.parsing.matching import require_names


class LogitClassifier:
    def __init__(self, fit: LogitFit) -> None:
        fit._require_risks("a prediction")
        fit._require_named_offset("new rows")
        self.fit, self.classes_ = fit, np.array(fit.classes)
        # These are how a file is read for a classifier.
        self.readings = {name: reading_of(how) for name, how in fit._encoding.profiles.items()}
        if isinstance(fit._offset_argument, str):
            self.readings.setdefault(fit._offset_argument, Reading("number"))
        if not self.readings:
            raise InputError(f"{fit.formula} uses no column, so it tells no rows apart.")
        self.feature_names_in_ = np.array(list(self.readings), object)
        self.n_features_in_, study = len(self.readings), fit._study
        is_counted = study.weights and fit._whole_weights
        self.dropped_ = {study.weights: "counts"} if is_counted else {}
        is_plain = fit._encoding.formula.outcome.kind == "name" and study.groups is None
        self._layout = replace(
            Layout.of(fit),
            target=study.outcome if is_plain else None,
            group=study.cluster and study.cluster.rpartition(" (")[0],
        )

    def __repr__(self) -> str:
        return f"logit({self.fit.formula!r})"

    def columns(self, table: Any) -> pl.DataFrame:
        """Those that the formula uses, in one order and under its own names."""
        source = ColumnSource(table)
        found = require_names(list(self.readings), source.names, "The table")
        return pl.DataFrame(dict(zip(self.readings, map(source.series, found), strict=True)))

    def scorable(self, X: Any) -> Ints:
        """The rows that have a prediction, as one with a gap does not."""
        is_scored = ~np.isnan(self.predict_proba(X)[:, 0])
        if left_out := int(np.count_nonzero(~is_scored)):
            notify(
                f"Left out {counted(left_out, 'row')} that the formula cannot score, as for a gap."
            )
        return np.flatnonzero(is_scored)

    def predict_proba(self, X: Any) -> Floats:
        with catching(DataWarning):
            chances = self.fit.predict(X)
        return np.c_[1 - chances, chances] if chances.ndim == 1 else chances

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def as_classifier(model: Any) -> Any:
    return LogitClassifier(model) if isinstance(model, LogitFit) else model
