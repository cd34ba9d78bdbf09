"""A saved model as the commands see it, in plain words and as JSON."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from sklearn.base import is_classifier

from riskbound.certification.certificate import Certificate, at_most, percent, percent_at_most
from riskbound.certification.describe import (
    NO_PROMISE,
    about_class_bounds,
    about_costs,
    about_ranking,
    about_threshold,
    about_validation,
    against_guessing,
    best_of_each,
    candidates,
    chosen_result,
    findings,
    identify,
    in_words,
    interacting,
    use_of_rows,
)
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.observed import Figures, observed
from riskbound.certification.evidence.wording import about_scores, about_use, segment_table
from riskbound.certification.explaining.card import card_of, cutoff_of, signed
from riskbound.certification.explaining.reasons import event_of
from riskbound.certification.search.bases import SVM_HINT
from riskbound.certification.wrappers.lookup import thresholded
from riskbound.cli.output import print_table, say
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import first_step
from riskbound.runtime.notices import counted, listed
from riskbound.tables.layout import Layout

_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "log_loss": ("Log loss", "{:.4f}".format),
    "errors": ("Errors", "{:,}".format),
    "empirical_risk": ("Error rate", percent),
    "bound": ("Bound", percent_at_most),
    "cost": ("Cost", "{:.3g}".format),
    "cost_bound": ("Cost bound", at_most),
}
_PLURALS = {"number": "numbers", "date": "dates", "category": "categories"}
_STRONGEST = 5
_MOST_NAMES = 10  # `show` lists them all.


class Model:
    """A `CertifiedClassifier`, or a bare classifier that was saved from Python."""

    def __init__(self, saved: Any) -> None:
        self.saved = saved
        self.certificate: Certificate | None = getattr(saved, "certificate_", None)
        self._was_chosen = hasattr(saved, "results_")
        self.estimator = getattr(saved, "best_estimator_", saved)
        self.layout = Layout.of(saved)
        first = first_step(self.estimator)
        self._encodings = getattr(first, "_columns", [])
        self._dropped: dict[str, str] = getattr(first, "dropped_", {})

    @classmethod
    def of(cls, saved: Any, path: Path) -> Self:
        """What was loaded from `path`, unless it is no classifier."""
        if not (hasattr(saved, "__sklearn_tags__") and is_classifier(saved)):
            raise InputError(
                f"{path} holds a {type(saved).__name__}, not a classifier. "
                "Open it in Python with riskbound.load."
            )
        return cls(saved)

    @property
    def classes(self) -> list[Any]:
        return self.saved._labels if self._was_chosen else self.saved.classes_.tolist()

    def as_json(self) -> dict[str, Any]:
        return {
            **identify(self.estimator),
            "target": self.layout.target,
            "rows": self.saved._n_rows if self._was_chosen else None,
            "classes": self.classes,
            "columns": self.saved.n_features_in_,
            "dropped": self._dropped,
            "findings": findings(self.saved),
            "selection": self.saved.selection_ if self._was_chosen else None,
            "scorecard": (card := card_of(self.estimator, self.layout.spell)) and card._asdict(),
            "seed": self.saved.random_state_ if self._was_chosen else None,
            "certificate": self.certificate and certificate_json(self.certificate),
            "observed": self.observed(),
            "results": [
                identify(candidate) | {key: result[key] for key in result if key != "params"}
                for candidate, result in candidates(self.saved)
            ],
        }

    def describe(self) -> None:
        target = repr(self.layout.target) if self.layout.target else "the label"
        classes = listed(map(self.layout.spell, self.classes), 8)
        width = counted(self.saved.n_features_in_ - len(self._dropped), "column")
        say(f"Predicts {target} ({classes}) from {width}.")
        if not self._was_chosen:
            lack = " It has no certificate." * (self.certificate is None)
            say(f"The model: {in_words(self.estimator)}.{lack}")
            self._describe_card()
            if self.certificate is not None:
                self.describe_promise(self.certificate)
            return
        if self.certificate is not None:
            self.describe_ranking(self.certificate)
        say(use_of_rows(self.saved))
        self._describe_types()
        say()
        self._describe_search()
        say()
        say(f"Chosen: {in_words(self.estimator, self.saved.best_params_)}.")
        self._describe_effects()
        self._describe_card()
        if cut := thresholded(self.estimator):
            say(about_costs(cut, self.layout.spell))
        if self.certificate is None:
            say(NO_PROMISE)
        else:
            self.describe_promise(self.certificate)
        self.describe_observed(self.observed())

    def observed(self, evidence: Evidence | None = None) -> Figures | None:
        """By default, on the rows that the fit held out."""
        evidence = evidence or getattr(self.saved, "_evidence", None)
        return None if evidence is None else observed(evidence, event_of(self.saved, evidence))

    def describe_observed(self, figures: Figures | None) -> None:
        if figures is None:
            return
        if sentence := about_scores(figures):
            say(sentence)
        event = figures["event"]
        finding = "" if event is None else f", in flagging {self.layout.spell(event)!r}"
        rows = "" if figures["held_out"] else " on rows that the model may have seen"
        for segments in figures["segments"]:
            say()
            say(f"The rates by segment{finding}. They are observed{rows}, and not certified.")
            headings, lines = segment_table(segments)
            print_table([*map(_printable, headings)], [[*map(_printable, x)] for x in lines])
            say(about_use(segments))

    def describe_ranking(self, certificate: Certificate) -> None:
        if ranking := about_ranking(certificate, self.layout.spell):
            say(ranking)

    def _describe_effects(self) -> None:
        if len(effects := getattr(self.saved._profile, "effects", [])) > 1:
            strongest = [each["name"] for each in effects[:_STRONGEST]]
            say(f"The strongest columns: {listed(strongest)}.")
        if pairs := interacting(self.estimator):
            say(f"The interactions: {', '.join(map(_printable, pairs))}.")
        for finding in self.saved._findings:
            if finding.startswith(SVM_HINT):
                say(finding)

    def _describe_card(self) -> None:
        if (card := card_of(self.estimator, self.layout.spell)) is None:
            return
        say(card.scale)
        say()
        rows = [["Every row", "starts with", f"{card.base:,}"]]
        for name, lines in card.columns.items():
            rows += [
                [name * (not at), words, signed(points)] for at, (words, points) in enumerate(lines)
            ]
        print_table(["Column", "Bin", "Points"], [[*map(_printable, row)] for row in rows], names=2)
        if card.unused:
            say(f"No points go to {listed(card.unused, _MOST_NAMES)}.")
        say()

    def _describe_types(self) -> None:
        kinds: dict[str, list[str]] = {}
        for encoding in self._encodings:
            kinds.setdefault(encoding.summary.partition(",")[0], []).append(encoding.name)
        for kind, names in kinds.items():
            say(f"Read as {_PLURALS.get(kind, kind)}: {listed(names, _MOST_NAMES)}.")
        if gaps := [encoding.name for encoding in self._encodings if encoding.has_gaps]:
            is_raw = not first_step(self.estimator).standardise
            done = "have a bin of their own" if is_raw else "are filled and marked"
            say(f"Gaps in {listed(gaps)} {done}.")

    def _describe_search(self) -> None:
        tried = candidates(self.saved)
        if how := about_validation(self.saved):
            say(how)
            tried = best_of_each(tried, chosen_result(self.saved))
        keys = [key for key in _FIGURES if any(row.get(key) is not None for _, row in tried)]
        print_table(
            ["Candidate", *(_FIGURES[key][0] for key in keys)],
            [
                [in_words(candidate, result["params"]), *_figures(result, keys)]
                for candidate, result in tried
            ],
        )
        if len(tried) < len(self.saved.results_):
            say(f"Each is the best of its kind. --json has all {len(self.saved.results_)}.")
        elif self.certificate and (untried := self.certificate.candidates - len(tried)) > 0:
            say(f"The search did not reach the other {untried}, but the bound allows for them.")

    def describe_promise(self, certificate: Certificate) -> None:
        if rule := about_threshold(certificate, self.layout.spell):
            cutoff = cutoff_of(self.estimator)
            say(rule if cutoff is None else f"{rule} That is at {cutoff:,} points or fewer.")
        say(str(certificate))
        say(against_guessing(certificate, self.layout.spell))
        if "vapnik_bound" in certificate.details:
            say(f"Vapnik's formula gives {percent_at_most(certificate.details['vapnik_bound'])}.")
        say(f"The bound covers {certificate.covers}. It assumes:")
        for assumption in certificate.assumptions:
            say(f"- {assumption}")
        say()
        bounds = certificate.class_bounds
        print_table(
            ["True class", "Rows", "Errors", *["Bound"] * bool(bounds)],
            [
                [
                    self.layout.spell(label),
                    f"{rows:,}",
                    f"{certificate.class_errors[label]:,}",
                    *([percent_at_most(bounds[label])] if bounds else []),
                ]
                for label, rows in certificate.class_rows.items()
            ],
        )
        if bounds:
            say(about_class_bounds(certificate))

    def describe_data(self) -> None:
        if found := findings(self.saved):
            say()
            say("The fit found this about its data:")
            for finding in found:
                say(f"- {finding}")

    def describe_columns(self) -> None:
        if rows := [[each.name, each.summary] for each in self._encodings]:
            say()
            rows += [[name, f"ignored: {reason}"] for name, reason in self._dropped.items()]
            print_table(["Column", "Read as"], rows, names=2)


def certificate_json(certificate: Certificate) -> dict[str, Any]:
    derived = "population", "majority_error", "beats_guessing", "threshold"
    return asdict(certificate) | {name: getattr(certificate, name) for name in derived}


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _figures(result: dict[str, Any], keys: list[str]) -> list[str]:
    if result["status"] != "fitted":
        return [result["status"], *[""] * (len(keys) - 1)]
    return [_FIGURES[key][1](result[key]) for key in keys]
