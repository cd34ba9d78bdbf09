"""Models, candidates and verdicts in plain words, for the terminal, the report and the plots."""

import math
import shlex
from collections.abc import Callable
from itertools import chain
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskbound.basis import CentroidBasis, InteractionBasis, NystroemBasis, SplineBasis
from riskbound.certification.catalogue import LADDERS, MODELS
from riskbound.certification.certificate import INDEPENDENT_GROUPS, Certificate
from riskbound.certification.explaining.parts import ScoreParts
from riskbound.certification.rates import ANSWERS, FLAGS
from riskbound.certification.search.bases import LINEAR
from riskbound.certification.wrappers.costs import Thresholded
from riskbound.certification.wrappers.lookup import encoder_of, without_point
from riskbound.certification.wrappers.subsampled import Subsampled
from riskbound.models.logistic import LogisticRegression
from riskbound.models.strength import effective_C
from riskbound.runtime.nesting import core, find, leaves
from riskbound.runtime.notices import counted
from riskbound.tables.layout import Layout

Tried = list[tuple[Any, dict[str, Any]]]

_KERNELS = {"rbf": "RBF", "poly": "polynomial"}
_UNSPOKEN = ("probability", "random_state", "class_weight", "base", "odds", "double", "event")
# By class: its name in JSON, the model in words, and the settings that a search varies.
_BASES: dict[type, tuple[str, str, dict[str, str]]] = {
    SplineBasis: ("additive", "additive logistic regression", {}),
    InteractionBasis: (
        "interactions",
        "logistic regression with interactions",
        {"pairs": "n_pairs"},
    ),
    CentroidBasis: (
        "kernel",
        "kernel logistic regression",
        {"centres": "n_components", "reach": "reach", "metric": "metric"},
    ),
}
_RARE = 1 / 3
NO_PROMISE = (
    "No bound was asked for, so nothing is promised. The cross-validated error of the best of "
    "several candidates is an optimistic estimate."
)


def identify(estimator: Any) -> dict[str, Any]:
    """The `model` as --model names it, and the `parameters` that tell it from others."""
    last = core(estimator)
    params, name = last.get_params(deep=False), type(last).__name__
    defaults = type(last)().get_params(deep=False) if name in MODELS else params
    shown = {
        key: value
        for key, value in params.items()
        if key in ("C", "kernel") or repr(value) != repr(defaults[key])
    }
    if name == "LogisticRegression":
        shown.pop("alpha", None)
        shown["C"] = effective_C(last)
    if sampled := find(estimator, Subsampled):
        shown["rows"] = sampled.rows
    found = {"model": MODELS.get(name, [name])[0], "parameters": shown}
    if (basis := rung_of(estimator)) is None:
        return found
    kind, _, settings = _BASES[type(basis)]
    shown |= {word: getattr(basis, key) for word, key in settings.items()}
    return found | {"basis": kind}


def rung_of(estimator: Any) -> Any:
    """The basis of a logistic regression, if it is of the kind that the default search tries."""
    *steps, last = leaves(estimator)
    return (
        steps[-1]
        if steps and type(steps[-1]) in _BASES and type(last) is LogisticRegression
        else None
    )


def family_name(estimator: Any) -> str:
    """`RBF SVM`, `logistic regression`."""
    if (basis := rung_of(estimator)) is not None:
        return _BASES[type(basis)][1]
    last = core(estimator)
    name = MODELS.get(type(last).__name__, [type(last).__name__])[-1]
    kernel = getattr(last, "kernel", None)
    return f"{_KERNELS.get(kernel, kernel)} {name}" if isinstance(kernel, str) else name


def varied(estimator: Any, searched: dict[str, Any]) -> dict[str, Any]:
    """A grid's settings, without the last step's prefix or the choice of that step itself."""
    estimator = without_point(estimator)
    last = estimator.steps[-1][0] if isinstance(estimator, Pipeline) else None
    said = [last] + ["basis"] * (rung_of(estimator) is not None or _is_linear_rung(estimator))
    return {
        key.removeprefix(f"{last}__"): each for key, each in searched.items() if key not in said
    }


def _is_linear_rung(estimator: Any) -> bool:
    steps: Any = getattr(estimator, "steps", ())
    return [name for name, _ in steps] == ["encoder", "basis", "model"] and steps[1][1] == LINEAR


def in_words(estimator: Any, searched: dict[str, Any] | None = None) -> str:
    """`RBF SVM, C=10, gamma=0.02`, and whatever else the grid varied."""
    settings = identify(estimator)["parameters"]
    settings = {key: value for key, value in settings.items() if key not in _UNSPOKEN}
    settings |= varied(estimator, searched or {})
    settings.pop("kernel", None)  # The family's name has it.
    words = (
        f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in settings.items()
    )
    return ", ".join([family_name(estimator), *words]) + _on_basis(estimator)


def _on_basis(estimator: Any) -> str:
    estimator = without_point(estimator)
    basis = estimator[-2] if isinstance(estimator, Pipeline) and len(estimator) > 1 else None
    return f", on {basis.n_components} Nyström features" if type(basis) is NystroemBasis else ""


def candidates(model: Any) -> Tried:
    """Each of a `CertifiedClassifier`'s `results_`, after the unfitted estimator that it tried."""
    return [
        (clone(model._template).set_params(**clone(result["params"], safe=False)), result)
        for result in getattr(model, "results_", [])
    ]


def best_of_each(tried: Tried, chosen: dict[str, Any]) -> Tried:
    """Of the default search's, the chosen and the best on each other basis. Any others all stay."""
    if not all(_is_linear_rung(estimator) or rung_of(estimator) for estimator, _ in tried):
        return tried
    kinds: dict[str, Tried] = {}
    for pair in tried:
        kinds.setdefault(family_name(pair[0]), []).append(pair)
    if len(kinds) == 1:
        return tried
    return [min(own, key=lambda pair: rank_of(pair[1], chosen)) for own in kinds.values()]


def rank_of(result: dict[str, Any], chosen: dict[str, Any]) -> tuple[bool, float]:
    """The chosen candidate comes first, and the others by the figure that the choice went by."""
    keys = ("cost_bound", "bound", "cost", "log_loss", "empirical_risk")
    figures = (result[key] for key in keys if result.get(key) is not None)
    return result is not chosen, next(figures, math.inf)


def chosen_result(model: Any) -> dict[str, Any]:
    """By their text, since the estimators in a loaded model's parameters are separate copies."""
    fitted = (result for result in model.results_ if result["status"] == "fitted")
    alike = [result for result in fitted if repr(result["params"]) == repr(model.best_params_)]
    return min(alike, key=lambda result: result["bound"] or result["errors"])


def use_of_rows(model: Any) -> str:
    """Which of a `CertifiedClassifier`'s rows went to the fit, and which to the bound."""
    certificate, seed = model.certificate_, f"(seed {model.random_state_})"
    rows = f"all {model._n_rows:,} rows"
    if model._n_fitted < model._n_rows:
        rows = f"{model._n_fitted:,} of the {model._n_rows:,} rows"
    if certificate is None:
        return f"Chosen by cross-validation {seed}, and then fitted on {rows}."
    if model.method == "disagreement":
        return (
            f"Chosen on {certificate.rows:,} rows held out at random {seed}, and then fitted again "
            f"on {rows}."
        )
    if model.method != "holdout":
        aside = model._n_fitted - certificate.rows
        learned = (
            f" Preprocessing was learned from {aside:,} of them, set aside at random {seed}, which "
            "the bound does not count."
        )
        return f"Fitted on {rows}.{learned if aside else ''}"
    tested, how = f"{certificate.rows:,} others", f"held out at random {seed}"
    if INDEPENDENT_GROUPS in certificate.assumptions:
        tested = f"one row from each of {certificate.rows:,} other groups"
    if "period" in certificate.details:
        how = "that came later"
    return f"Fitted on {model._n_fitted:,} rows, and tested on {tested} {how}."


def findings(model: Any) -> list[str]:
    """What reading, splitting and encoding found about a model's training data."""
    encoder = encoder_of(getattr(model, "best_estimator_", model))
    found = Layout.of(model).notices, getattr(model, "_findings", ())
    return list(dict.fromkeys(chain(*found, getattr(encoder, "notices_", ()))))


def about_class_bounds(certificate: Certificate, others: str = "the statements above") -> str:
    confidence = f"{100 * certificate.confidence:.12g}% confidence"
    if certificate._is_joint:
        return f"These bounds and {others} all hold together, with {confidence}."
    return f"These bounds hold together with {confidence}, but separately from the overall bound."


def about_costs(cut: Thresholded, spell: Callable[[Any], str] = str) -> str:
    """The prices, and the rule that they lead to."""
    missed, raised = cut.costs.false_negative, cut.costs.false_positive
    positive = repr(spell(cut.costs.positive))
    rule = f"the threshold on the model's score is moved to {cut.threshold_:.3g}"
    is_bayes = math.isclose(abs(cut.threshold_), abs(math.log(missed / raised)))
    if is_bayes and hasattr(cut, "predict_proba"):
        rule = (
            f"the model says {positive} whenever it gives that a probability above "
            f"{100 * raised / (missed + raised):.3g}%"
        )
    return (
        f"A missed {positive} costs {missed:g}, and a false alarm {raised:g}. To keep the cost "
        f"low, rather than the error rate, {rule}."
    )


def about_threshold(certificate: Certificate, spell: Callable[[Any], str] = str) -> str | None:
    """The rule of an operating point."""
    if (threshold := certificate.threshold) is None:
        return None
    details, score = certificate.details, certificate.details["score"]
    reaches = f"is at least {threshold!r}"
    if certificate._kind == FLAGS:
        positive = repr(spell(details["positive"]))
        rule = f"The model says {positive} whenever the {score} that it gives that class {reaches}."
        is_moved = score == "score" and len(certificate.class_rows) == 2
        return rule + " In decision_function and in exports, that point is moved to 0." * is_moved
    if certificate._kind == ANSWERS and score == "probability" and threshold <= 0:
        return "The model never abstains, since it meets the target while answering every row."
    if certificate._kind == ANSWERS:
        return f"The model abstains unless the highest {score} of any class {reaches}."
    return (
        f"A row's set holds each class whose {score} {reaches}. On the rows tested, the sets held "
        f"{details['mean_set_size']:.2f} classes on average."
    )


def about_ranking(certificate: Certificate, spell: Callable[[Any], str] = str) -> str | None:
    """What matters more than the error rate when one of two classes is rare."""
    if (observed := certificate.details.get("observed")) is None:
        return None
    share = certificate.class_rows[observed["event"]] / certificate.rows
    if not 0 < share <= _RARE:
        return None
    return (
        f"Of the {certificate.rows:,} rows tested, {share:.1%} are {spell(observed['event'])!r}. "
        f"The AUC is {observed['auc']:.3f}, and the tenth of the rows that the model rates highest "
        f"catches {observed['top_tenth']:.0%} of them, where chance would catch 10%. These two "
        "figures are observed, and not certified."
    )


def about_validation(model: Any) -> str | None:
    """How a `CertifiedClassifier` compared its candidates, unless that was by their bounds."""
    if model.selection_ != "validation" or len(model.results_) < 2:
        return None
    result = chosen_result(model)
    measure = (
        "mean cost" if "cost" in result else "log loss" if "log_loss" in result else "error rate"
    )
    rows = "folds of the rows" if model.certificate_ is None else "folds of the training part"
    text = f"The candidates were compared by their {measure} on {rows}."
    if model.family in LADDERS and measure == "log loss" and model._preprocessing() is not None:
        text += " A richer basis had to win clearly."
    return text + " Only the winner met the test rows." * (model.certificate_ is not None)


def interacting(estimator: Any) -> list[str]:
    """`age × income`, for each pair of columns that has a surface of its own."""
    if not isinstance(basis := rung_of(estimator), InteractionBasis):
        return []
    if not (parts := ScoreParts(estimator)).has_sum:
        return []
    pairs = (sorted(pair) for pair in parts.owners[basis.pairs_].tolist())
    return list(dict.fromkeys(f"{parts.names[a]} × {parts.names[b]}" for a, b in pairs))


def against_guessing(certificate: Certificate, spell: Callable[[Any], str] = str) -> str:
    """Whether the model is certified to do better than one that ignores the rows."""
    if certificate.cost_bound is not None:
        return _against_constant_cost(certificate)
    if certificate._kind == FLAGS:
        verdict = "beats" if certificate.beats_guessing else "is not shown to beat"
        return (
            "Flagging rows at random would give a recall equal to its false-alarm rate. Within "
            f"that confidence, the model {verdict} it."
        )
    commonest = max(certificate.class_rows, key=certificate.class_rows.__getitem__)
    guessing = (
        f"Always guessing the commonest class, {spell(commonest)!r}, is wrong on "
        f"{certificate.majority_error:.1%} of those rows"
    )
    if certificate._kind:
        verdict = "beat" if certificate.beats_guessing else "are not shown to beat"
        return f"{guessing}. Within that confidence, the model's answers {verdict} it."
    if certificate.beats_guessing:
        return f"{guessing}. Within that confidence, the model beats it."
    if certificate._ranks_well:
        verdict = (
            f"{guessing}. The error rate hardly tells the two apart, and the model's worth is in "
            "its ranking: use its scores, or a threshold that suits the job."
        )
    elif certificate.errors >= certificate.rows - certificate.class_rows[commonest]:
        verdict = f"{guessing}, so the model does not beat the majority class."
    else:
        verdict = (
            f"{guessing}, so the model's bound does not beat the majority class by a clear margin. "
            "The model is ahead on these rows, but they are too few to promise that."
        )
    if len(certificate.class_rows) != 2 or not 0 < certificate.majority_error <= _RARE:
        return verdict
    (rare,) = (label for label in certificate.class_rows if label != commonest)
    missed, rows = certificate.class_errors[rare], certificate.class_rows[rare]
    return (
        f"{verdict} It misses {missed:,} of the {counted(rows, 'row')} of {spell(rare)!r}. If a "
        "miss costs more than a false alarm, say how much, as in --cost fn=10,fp=1 --positive "
        f"{shlex.quote(spell(rare))}. Or, in place of --cost, name the share to catch, as in "
        "--require recall=0.9."
    )


def _against_constant_cost(certificate: Certificate) -> str:
    details = certificate.details
    verdict = "The model is not shown to beat it."
    if certificate.beats_guessing:
        verdict = "Within that confidence, the model beats it."
    return (
        f"On those rows the mean cost is {details['mean_cost']:.3g}, from "
        f"{details['false_negatives']:,} false negatives at {details['false_negative_cost']:g} and "
        f"{details['false_positives']:,} false positives at {details['false_positive_cost']:g}. "
        f"The cheaper of the two constant answers costs {details['guessing_cost']:.3g}. {verdict}"
    )
