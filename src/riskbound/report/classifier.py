"""The report of a classifier."""

import math
from collections.abc import Iterator
from typing import Any

from riskbound.certification.certificate import percent
from riskbound.certification.describe import about_class_bounds, about_costs
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.explaining.card import card_of
from riskbound.inference.layout import Grid
from riskbound.models.strength import effective_C
from riskbound.report.blocks import Block, Caution, Page, Section
from riskbound.report.calibration import calibration_tables
from riskbound.report.data import data_section, notices
from riskbound.report.drivers import importance_table, margin_figure, odds_table
from riskbound.report.effects import card_table, effect_blocks
from riskbound.report.odds import contrasts
from riskbound.report.performance import confusion, curves
from riskbound.report.promise import promise
from riskbound.report.provenance import Command, run_facts, this_run, versions_of
from riskbound.report.ranking import gains_tables, ranking_table
from riskbound.report.search import convergence, search_section
from riskbound.report.segments import segment_tables
from riskbound.report.subject import Subject
from riskbound.runtime.notices import counted

_OBSERVED = "Observed, not certified"


def classifier_page(subject: Subject, command: Command) -> Page:
    """`command` is that of an evaluation. A model keeps that of its fit."""
    layout, run = subject.layout, this_run(command)
    certificate, opening = subject.certificate, list(promise(subject))
    errors = (
        "Observed, but for the bounds" if certificate and certificate.class_bounds else _OBSERVED
    )
    if count := len(list(notices(subject))):
        opening.append(f"Read the {counted(count, 'notice')} under Data before relying on this.")
    sections = [
        Section("certificate", "Certificate", opening, standing="Certified" * bool(certificate)),
        data_section(subject),
        *([search_section(subject)] if subject.was_searched else []),
        Section("errors", "Errors", list(_errors(subject)), standing=errors),
        Section("curves", "Curves", list(_curves(subject)), standing=_OBSERVED),
        *_observed(subject),
        _drivers(subject),
        Section("convergence", "Convergence", list(convergence(subject))),
        Section("reproduction", "Reproduction", list(_reproduction(subject, run))),
    ]
    source = (subject.source if subject.evaluation else layout).source
    return Page(
        "Evaluation report" if subject.evaluation else "Model report",
        f"Predicting {layout.target}"
        if layout.target
        else f"A classifier of {counted(len(subject.classes), 'class')}",
        [subject.name[:1].upper() + subject.name[1:], source, run["date"][:10]],
        [section for section in sections if section.blocks],
    )


def _errors(subject: Subject) -> Iterator[Block]:
    evidence, certificate = subject.evidence, subject.certificate
    if evidence is None:
        return
    yield _about_errors(evidence, subject.rows_are)
    if subject.evaluation and (about_groups := subject.evaluation.about_groups()):
        yield f"{about_groups} So does all that follows."
    elif certificate and (evidence.rows, evidence.errors) != (certificate.rows, certificate.errors):
        yield f"The certificate counts another set of {certificate.rows:,} rows: see Data."
    if subject.thresholded:
        yield about_costs(subject.thresholded, subject.layout.spell)
    if not evidence.held_out:
        yield Caution(
            "These rows may not be new to the model, so the counts may flatter it."
            if subject.evaluation
            else "The model was fitted on these rows, so these counts flatter it."
        )
    bounds, about = None, "Only a hold-out certificate bounds each class."
    if certificate and certificate.class_bounds:
        bounds = certificate.class_bounds
        about = about_class_bounds(certificate, "those of the certificate")
    yield from confusion(evidence, subject.spelt(evidence.classes), bounds, about)


def _about_errors(evidence: Evidence, rows_are: str) -> str:
    rows, errors = evidence.rows, evidence.errors
    if evidence.abstained is None:
        who = "The model" if evidence.sets is None else "The model's likeliest class"
        return f"{who} is wrong on {errors:,} of {rows:,} {rows_are}: {percent(errors / rows)}."
    answers = rows - int(evidence.abstained.sum())
    wrong = errors - (rows - answers)
    return f"The model answers {answers:,} of {rows:,} {rows_are}: {percent(answers / rows)}." + (
        f" It is wrong in {wrong:,} of those answers: {percent(wrong / answers)}."
        if answers
        else ""
    )


def _curves(subject: Subject) -> Iterator[Block]:
    evidence = subject.evidence
    if evidence is None:
        return
    if not evidence.held_out:
        why = (
            "These rows may not be new to the model"
            if subject.evaluation
            else "This method trains on all the rows, so none is held out"
        )
        yield (
            f"{why}. Curves on a model's own rows would flatter it, and are not drawn. For ROC, "
            "precision-recall and calibration curves and their tables, give new rows to riskbound "
            "evaluate --report."
        )
        return
    text = (
        f"These curves are estimates from the {evidence.rows:,} {subject.rows_are}. "
        "They are not certified."
    )
    if not subject.evaluation and subject.model.certificate_.candidates > 1:
        text += " The same rows chose among the candidates, so the curves may be a little too good."
    yield text
    label = subject.observed and subject.observed["event"]
    event = None if label is None else evidence.classes.index(label)
    rates = subject.certificate.rates if subject.certificate else {}
    yield from curves(evidence, subject.spelt(evidence.classes), event, rates)


def _observed(subject: Subject) -> Iterator[Section]:
    if (figures := subject.observed) is None:
        return
    spell = subject.layout.spell
    ranking: list[Block] = [ranking_table(figures, spell)] if figures["ranking"] else []
    if figures["deciles"]:
        ranking += gains_tables(figures, spell)
    elif ranking and figures["ranking"][0]["ks"] is None:
        ranking.append(
            "This model was saved without KS, deciles or cut-offs. To have them, give new rows to "
            "riskbound evaluate --report."
        )
    title = "Ranking and cut-offs" if figures["deciles"] else "Ranking"
    yield Section("ranking", title, ranking, standing=_OBSERVED)
    if figures["calibration"]:
        tables = list(calibration_tables(figures["calibration"]))
        yield Section("calibration", "Calibration", tables, standing=_OBSERVED)
    if figures["segments"]:
        event = None if figures["event"] is None else spell(figures["event"])
        tables = list(segment_tables(figures, event, subject.rows_are))
        if not figures["held_out"]:
            tables.insert(0, Caution("The model may have seen these rows, which would flatter it."))
        yield Section("segments", "Segments", tables, standing=_OBSERVED)


def _drivers(subject: Subject) -> Section:
    blocks: list[Block] = []
    appendix: list[Grid] = []
    evidence: Evidence | None = subject.evidence
    last, classes = subject.steps[-1], subject.classes
    if card := card_of(subject.estimator, subject.layout.spell):
        blocks.append(card_table(card))
    blocks += effect_blocks(subject)
    if changes := contrasts(subject.steps):
        event = None if subject.event is None else classes.index(subject.event)
        reference = classes.index(subject.commonest)
        table, appendix = odds_table(changes, subject.spelt(classes), event, reference)
        blocks += [_about_odds(last), table]
    elif evidence and evidence.margins and not blocks:
        blocks.append(margin_figure(evidence.margins, subject.rows_are, _is_hinge(subject)))
    if evidence and evidence.importance:
        table, more = importance_table(evidence.importance, subject.rows_are)
        blocks, appendix = [*blocks, table], [*appendix, *more]
    elif not changes and not subject.evaluation:
        blocks.append(
            "Permutation importance needs rows with columns to shuffle, and a model keeps none. "
            "riskbound fit --report and riskbound evaluate --report show it."
        )
    return Section("drivers", "What the predictions rest on", blocks, appendix, "Not certified")


def _about_odds(last: Any) -> str:
    is_penalised = math.isfinite(effective_C(last) or math.inf)
    is_penalised &= getattr(last, "penalty", "") is not None and not getattr(last, "firth", False)
    why = (
        "The penalty shrinks them towards 1, so intervals and p-values would mislead, and none is "
        "given."
        if is_penalised
        else "They come with no intervals or p-values."
    )
    return (
        "Each odds ratio is the factor by which the model's odds change when one column changes as "
        f"stated, in its own units, and the others do not. {why} "
        "For inference, use riskbound logit."
    )


def _is_hinge(subject: Subject) -> bool:
    """Platt's sigmoid and a cost's threshold both move the scores off the machine's own scale."""
    last = subject.steps[-1]
    is_machine = type(last).__name__ in ("SVC", "LinearSVC")
    return is_machine and not subject.thresholded and not hasattr(last, "predict_proba")


def _reproduction(subject: Subject, run: dict[str, Any]) -> Iterator[Block]:
    fit = getattr(subject.model, "_provenance", None) or {}
    seed = subject.model.random_state_ if subject.was_searched else None
    if subject.evaluation:
        yield run_facts("The evaluation", run, subject.source)
    yield run_facts("The fit" if subject.evaluation else "", fit, subject.layout, seed)
    if subject.was_searched and subject.model.budget is not None:
        yield Caution("The search had a time budget, so on another run it may end elsewhere.")
    if not fit and not subject.evaluation:
        yield f"This page was written with {versions_of(run)}."
