"""A model as its monitor sees it."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from riskbound.certification.certificate import INDEPENDENT_GROUPS, Certificate
from riskbound.certification.certify import apply_threshold
from riskbound.certification.data.content import plain_columns
from riskbound.certification.data.fingerprint import Hashes, mix, remembers_rows
from riskbound.certification.evidence.limits import Losses, limits_of
from riskbound.certification.evidence.marks import Marks, mark, mark_at, require_predict
from riskbound.certification.explaining.stability import Reference
from riskbound.certification.wrappers.formula import LogitClassifier, as_classifier
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.formats.fitted import require_fitted
from riskbound.monitoring.watches import Watch, watches_of
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import core
from riskbound.tables.checks.identifiers import names_people
from riskbound.tables.io.frames import has_names
from riskbound.tables.parsing.matching import match_names


@dataclass(frozen=True)
class Watched:
    model: Any
    certificate: Certificate | None
    point: Any = None  # The model at the threshold of a certificate that is not its own.

    @classmethod
    def of(cls, model: Any, certificate: Certificate | None) -> Self:
        require_fitted(model)
        require_predict(model := as_classifier(model))
        if hasattr(model, "__sklearn_tags__") and not hasattr(model, "classes_"):
            raise InputError(
                f"A monitor watches a fitted classifier, not a {type(model).__name__}."
            )
        if certificate is None:
            return cls(model, getattr(model, "certificate_", None))
        if not isinstance(certificate, Certificate):
            raise InputError(f"certificate takes what certify returns, not {certificate!r}.")
        classes = np.asarray(getattr(model, "classes_", [])).tolist()
        if not set(classes) <= certificate.class_rows.keys():
            raise InputError("The certificate is for another model, which has other classes.")
        if certificate.threshold is None or certificate is getattr(model, "certificate_", None):
            return cls(model, certificate)
        return cls(model, certificate, apply_threshold(model, certificate))

    @property
    def predictor(self) -> Any:
        return self.model.best_estimator_ if remembers_rows(self.model) else self.model

    @property
    def reference(self) -> Reference | None:
        return getattr(self.model, "_reference", None)

    @cached_property
    def watches(self) -> list[Watch]:
        return watches_of(self.certificate, getattr(self.model, "_groups", None) is not None)

    @property
    def needs_groups(self) -> bool:
        return self.certificate is not None and INDEPENDENT_GROUPS in self.certificate.assumptions

    @property
    def details(self) -> dict[str, Any]:
        return {} if self.certificate is None else self.certificate.details

    @property
    def repeated_share(self) -> float:
        """How often a held-out row was among the training rows, rounded up. 1 if not known."""
        if not remembers_rows(self.model):
            return 1.0
        part = self.model._fingerprint.training
        return min((part.chance_hits + 1) / part.chance_rows / part.coverage, 1.0)

    def group_cells(self, X: Any) -> pl.Series | None:
        """The column in which the fit found groups. Failing that, one that names people, since
        those who had a row each in the fit may have another in each batch."""
        dropped = getattr(encoder_of(self.predictor), "dropped_", ())
        found = getattr(self.model, "_group_column", None)
        names = [found] if found else list(filter(names_people, dropped))
        if not (names and has_names(X)) or getattr(self.model, "independent", False):
            return None
        table = plain_columns(X)
        present = (table[name] for name in match_names(names, table.columns) if name)
        return next((column for column in present if column.count()), None)

    def rows(self, X: Any) -> Any:
        """Without the columns that a formula ignores, which would hide a row's copy."""
        return self.model.columns(X) if isinstance(self.model, LogitClassifier) else X

    def inputs(self, X: Any) -> Any:
        """As the `predictor` takes them."""
        return self.model._model_input(X) if remembers_rows(self.model) else X

    def mark(self, X: Any, y: np.ndarray) -> Marks:
        return (
            mark(self.model, X, y) if self.point is None else mark_at(self.point, self.model, X, y)
        )

    def losses(self, marks: Marks) -> Losses:
        assert self.certificate is not None
        return Losses(replace(marks, fitted=self.point) if self.point else marks, self.certificate)

    @cached_property
    def _identity(self) -> bytes:
        """The same in Python and in a file of any format. States depend on that, for ever."""
        last = core(self.model, third_party=True)
        fitted = last.fit.coef if isinstance(last, LogitClassifier) else None
        for name in "intercept_", "means_", "feature_importances_":
            fitted = getattr(last, name, None) if fitted is None else fitted
        parts = [
            type(last).__name__,
            [f"{x:.6g}" for x in np.ravel([] if fitted is None else fitted)],
        ]
        if remembers_rows(self.model):
            parts.append(str(self.model._fingerprint.checksum))
        if (certificate := self.certificate) is not None:
            figures = [each.bound for each in limits_of(certificate)]
            figures += [certificate.confidence, certificate.errors, certificate.threshold or 0]
            parts.append([f"{x:.9g}" for x in figures])
        return hashlib.sha256(json.dumps(parts).encode()).digest()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._identity).hexdigest()

    def keyed(self, hashes: np.ndarray) -> Hashes:
        """The key is not in the state, so without the model no guess can be tried against it."""
        return mix(hashes.astype(np.uint64) + np.uint64(int.from_bytes(self._identity[:8])))
