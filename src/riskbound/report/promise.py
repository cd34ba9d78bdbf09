"""The certificate in plain words, or why there is none."""

from collections.abc import Iterator, Mapping
from typing import Any

from riskbound.certification.bounds.theorems import theorem
from riskbound.certification.catalogue import THEOREMS
from riskbound.certification.certificate import (
    Certificate,
    at_most,
    bound_in_words,
    percent,
    percent_at_most,
)
from riskbound.certification.describe import (
    NO_PROMISE,
    about_ranking,
    about_threshold,
    against_guessing,
    chosen_result,
)
from riskbound.certification.rates import RATES, SCORES
from riskbound.inference.layout import Grid, Row
from riskbound.report.blocks import Block, Caution, Facts, Gauge, Verdict
from riskbound.report.subject import Subject
from riskbound.runtime.notices import counted

_HELD_OUT_BOUNDS = {
    "holdout": "The exact binomial limit (Clopper and Pearson), on rows that no fit has seen.",
    "disagreement": "The exact binomial limit on the held-out errors of a first model, plus that "
    "on how often the refitted model disagrees with it on unlabelled rows.",
}
_NOT_COVERED = (
    "Rows from another source or a later, changed one; any one prediction or segment; whether the "
    "probabilities are calibrated; and every figure that is marked as observed."
)
# The details that other parts of the report give.
_SAID = (
    *("positive", "false_negative_cost", "false_positive_cost", "false_negatives"),
    *("false_positives", "mean_cost", "guessing_cost", "repeated_share", "rows_set_aside"),
    *("risk", "guessing_p_value", "period", "copies", "run_length", "observed"),
    *("guessing_risk", "auc_risk", "brier_risk", "other_risk", "require", "threshold", "score"),
    *("counts", "thresholds", "mean_set_size"),
)


def promise(subject: Subject) -> Iterator[Block]:
    certificate, evaluation = subject.certificate, subject.evaluation
    if evaluation and evaluation.is_contradicted:
        yield Caution(" ".join(evaluation.about_checks()))
    yield _no_verdict(subject) if certificate is None else _verdict(certificate, subject)
    if evaluation and evaluation.is_contradicted is False:
        yield from evaluation.about_checks()
    if evaluation and evaluation.of_known_groups:
        yield f"As a separate statement: {evaluation.of_known_groups}"
    if evaluation and not subject.was_searched:
        yield Caution(
            "This model keeps no record of its training rows. The bound and the curves hold only "
            "if these rows had no part in fitting, preprocessing or choosing it."
        )
    if not getattr(subject.steps[-1], "converged_", True):
        yield Caution("The solver stopped short of the optimum. See Convergence.")
    if certificate is not None:
        if certificate.rates:
            yield _statements(certificate, subject)
        first = getattr(subject.model, "certificate_", None) if evaluation else None
        summary, labels = _about_bound(certificate.method)
        yield Facts(
            {
                "Covers": f"{_capital(subject.name)}: "
                + ("the model as it stands." if evaluation else f"{certificate.covers}."),
                "Threshold": about_threshold(certificate, subject.layout.spell),
                "Assumes": list(certificate.assumptions),
                "Does not cover": _NOT_COVERED,
                "Theorem": " ".join([summary, *_further_theorems(certificate, evaluation is None)]),
                "Risk": _risk(certificate),
                "Other figures": _details(certificate.details, labels),
                "When it was fitted": first
                and f"{first} Each statement has its own risk: do not quote the better of the two.",
            }
        )


def _about_bound(method: str) -> tuple[str, Mapping[str, str]]:
    """The theorem in a sentence, and names for those of its details whose keys read badly."""
    if method in THEOREMS:
        return theorem(method).summary, theorem(method).labels
    return _HELD_OUT_BOUNDS[method], {"holdout_bound": "bound before the refit"}


def _further_theorems(certificate: Certificate, set_threshold: bool) -> Iterator[str]:
    if certificate.threshold is not None and set_threshold:
        how = "Learn-then-Test" if "thresholds" in certificate.details else "Wilks's rank rule"
        yield f"Those rows also set the threshold, by {how}, which allows for that."
    if titles := [RATES[name].title for name in SCORES if name in certificate.rates]:
        yield f"For the {' and the '.join(titles)}, a betting bound (Waudby-Smith and Ramdas)."


def _seen(certificate: Certificate, name: str) -> float | None:
    """An operating point's rate on the rows that it counts."""
    losses, rows = certificate.details["counts"][name]
    return RATES[name].as_loss(losses / rows) if rows else None


def _statements(certificate: Certificate, subject: Subject) -> Grid:
    rates, figures = certificate.rates, subject.observed
    targets, lines = certificate.details.get("require", {}), {}
    for name in certificate._kind:
        seen = _seen(certificate, name)
        lines[name] = "n/a" if seen is None else percent(seen)
    if "auc" in rates:
        lines["auc"] = f"{figures['ranking'][0]['auc']['value']:.3f}" if figures else "n/a"
    if "brier" in rates:
        lines["brier"] = f"{figures['calibration']['brier']:.4f}" if figures else "n/a"
    rows = [
        Row(
            [_capital(RATES[name].title), bound_in_words(name, rates[name]), seen],
            detail=f"required: {bound_in_words(name, targets[name])}" if name in targets else "",
            chosen=name in targets,
        )
        for name, seen in lines.items()
    ]
    error = "Error rate" + ", with no answer as an error" * ("answered" in rates)
    bound, seen_error = percent_at_most(certificate.bound), certificate.errors / certificate.rows
    others = [Row([error, f"at most {bound}", percent(seen_error)])]
    if certificate.cost_bound is not None:
        cost, mean = at_most(certificate.cost_bound), certificate.details["mean_cost"]
        others.insert(0, Row(["Mean cost", f"at most {cost}", f"{mean:.3g}"], chosen=True))
    rows[len(certificate._kind) : len(certificate._kind)] = others
    note = (
        "The certified column, and the bound on each class under Errors, all hold together with "
        f"{100 * certificate.confidence:.12g}% confidence. No other figure in this report is "
        f"certified: the rest were observed on the {subject.rows_are}."
    )
    return Grid("What is certified", ["Rate", "Certified", "Observed"], rows, note)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _verdict(certificate: Certificate, subject: Subject) -> Verdict:
    rows = f"{certificate.rows:,} {subject.rows_are}"
    if certificate.method == "disagreement":
        rows = f"{certificate.rows:,} held-out rows, before the refit"
    if certificate._kind:
        return _operating_verdict(certificate, subject)
    if certificate.cost_bound is None:
        what, bound, promised = "error rate", certificate.bound, percent_at_most(certificate.bound)
        seen, guess = certificate.errors / certificate.rows, certificate.majority_error
        labels = f"Wrong on {rows}", "Guessing the commonest class"
        figures = percent(seen), percent(guess)
    else:
        what, bound = "mean cost", certificate.cost_bound
        seen, guess = certificate.details["mean_cost"], certificate.details["guessing_cost"]
        labels = f"Cost on {rows}", "The cheaper constant answer"
        figures = f"{seen:.3g}", f"{guess:.3g}"
        promised = at_most(bound)
    ranking = about_ranking(certificate, spell := subject.layout.spell)
    longest = max(seen, bound, guess) / 100
    return Verdict(
        "good" if certificate.beats_guessing else "plain" if certificate._ranks_well else "weak",
        _lead(certificate, what),
        f"at most {promised}",
        [*filter(None, [ranking]), str(certificate), against_guessing(certificate, spell)],
        [
            Gauge(labels[0], figures[0], seen / longest, "seen"),
            Gauge("Certified bound", promised, bound / longest, "bound"),
            Gauge(labels[1], figures[1], guess / longest, "guess"),
        ],
    )


def _operating_verdict(certificate: Certificate, subject: Subject) -> Verdict:
    """On new rows, the bound may fall short of what was required of the fit."""
    targets, rates = certificate.details["require"], certificate.rates
    first, spell = next(iter(targets)), subject.layout.spell
    sentences = [str(certificate), against_guessing(certificate, spell)]
    unmet = [n for n in targets if RATES[n].as_loss(rates[n]) > RATES[n].as_loss(targets[n])]
    sentences += [
        f"These rows do not show the {RATES[name].title} of {bound_in_words(name, targets[name])} "
        "that was required of the fit."
        for name in unmet
    ]
    gauges = [
        Gauge(_capital(RATES[name].title), bound_in_words(name, bound), 100 * bound, "bound")
        for name, bound in rates.items()
        if name in certificate._kind
    ]
    return Verdict(
        "weak" if not certificate.beats_guessing else "plain" if unmet else "good",
        _lead(certificate, RATES[first].title),
        bound_in_words(first, rates[first]),
        sentences,
        gauges,
    )


def _lead(certificate: Certificate, what: str) -> str:
    is_narrow = certificate.population != "new rows from the same source"
    scope = f" on {certificate.population}" * is_narrow
    return f"With {100 * certificate.confidence:.12g}% confidence, the {what}{scope} is"


def _no_verdict(subject: Subject) -> Verdict:
    if evaluation := subject.evaluation:
        sentences = [evaluation.outcome(), evaluation.reason or ""]
    elif subject.was_searched:
        result = chosen_result(subject.model)
        found = f"The cross-validated error rate is {result['empirical_risk']:.1%}"
        if subject.thresholded:
            found += f", and the mean cost of a row {result['cost']:.3g}"
        sentences = [f"{found}.", NO_PROMISE]
    else:
        sentences = [
            "It was saved without a certificate. To get one, give riskbound evaluate some labelled "
            "rows that it has never seen."
        ]
    return Verdict("weak", "This report promises nothing about new rows", "No bound", sentences)


def _risk(certificate: Certificate) -> str:
    risk = f"{100 * (1 - certificate.confidence):.6g}%"
    what = "any of these statements false" if certificate._is_joint else "this bound too low"
    text = f"At most {risk} of samples would make {what}."
    if certificate.candidates == 1:
        return text
    return (
        f"{text} That risk was divided in advance among "
        f"{counted(certificate.candidates, 'candidate')}, and this one had "
        f"{100 * certificate.weight:.3g}% of it, so the bound survives the choice."
    )


def _details(details: dict[str, Any], labels: Mapping[str, str]) -> str:
    def figure(key: str, value: Any) -> str:
        if key.endswith("_bound"):
            return percent_at_most(value)
        if isinstance(value, float):
            return f"{value:.4g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    pairs = (
        f"{labels.get(key, key.replace('_', ' '))}: {figure(key, value)}"
        for key, value in details.items()
        if key not in _SAID
    )
    return _capital("; ".join(pairs)) + "." * bool(details.keys() - _SAID)
