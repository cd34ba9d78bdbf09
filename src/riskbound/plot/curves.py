"""Figures of curves: the error functions, the progress of solvers, and paths of coefficients."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.exceptions import ConvergenceWarning

from riskbound.models.delta_rule import DeltaRuleClassifier
from riskbound.models.logistic import LogisticRegression
from riskbound.models.strength import effective_C
from riskbound.plot import canvas
from riskbound.runtime.arrays import dense
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.theory.arguments import check_count
from riskbound.theory.empirical import LOSSES, empirical_risk

FLOOR = 1e-13  # Smaller gaps to the optimum are rounding error.
NAMED_PATHS, MOST_PATHS = 7, 500


def error_functions(ax: Axes | None = None) -> Axes:
    """The 0-1, squared, cross-entropy and hinge errors against the margin t · y(x).

    The cross-entropy is in bits, so that it meets the others at (0, 1).
    """
    ax = canvas.axes_or_new(ax)
    margins = np.union1d(np.linspace(-2, 2.5, 451), [0, 1e-9])
    drawn = ax.plot(margins, LOSSES["zero_one"](margins), color=canvas.INK, label="0-1")
    smooth = [
        ("Squared", LOSSES["squared_error"](margins)),
        ("Cross-entropy, in bits", LOSSES["cross_entropy"](margins) / math.log(2)),
        ("Hinge", LOSSES["hinge"](margins)),
    ]
    for k, (name, errors) in enumerate(smooth):
        drawn += ax.plot(margins, errors, label=name, **canvas.line_style(k))
    ax.axvspan(-2, 0, color=canvas.FAINT, alpha=0.25, linewidth=0)
    ax.text(-1, 0.4, "Misclassified", ha="center", fontsize="small", color=canvas.INK)
    ax.set(xlim=(-2, 2.5), ylim=(-0.08, 4))
    return canvas.finish(ax, "Margin t · y(x)", "Error", drawn, loc="upper right")


def convergence(X: Any, y: Any, ax: Axes | None = None, *, steps: int = 100) -> Axes:
    """How fast gradient descent and IRLS bring the cross-entropy to its minimum, from w = 0.

    Batch descent is the plain rule at its safe rate, and sequential descent adapts its rate. A
    curve ends where the gap falls to 1e-13.

    Parameters
    ----------
    X, y
        Rows whose classes overlap, so that unpenalised logistic regression has an optimum.
    ax : Axes, optional
        By default, that of a new figure.
    steps : int, default=100
        The most epochs of descent, and the most Newton steps.
    """
    check_count("steps", steps, least=1)
    descent = partial(DeltaRuleClassifier, "cross_entropy", tol=0, max_iter=steps)
    with catching(ConvergenceWarning):
        best = LogisticRegression(C=np.inf, solver="irls", tol=1e-8).fit(X, y)
        if not best.converged_:
            raise InputError(
                "The cross-entropy has no minimum to converge to, since some of the classes are "
                "separated. Use fewer columns, or classes that overlap."
            )
        least = _cross_entropy(best, X, y)
        batch, sequential = descent(learning_rate="constant"), descent(batch_size=1)
        curves = {
            "IRLS": list(_newton_errors(best, X, y, steps, least)),
            "Batch gradient descent": batch.fit(X, y).error_history_,
            "Sequential gradient descent": sequential.fit(X, y).error_history_,
        }
    ax, drawn = canvas.axes_or_new(ax), []
    for k, (name, errors) in enumerate(curves.items()):
        gaps = np.maximum(np.array(errors) - least, FLOOR)
        gaps = gaps[: np.count_nonzero(gaps > FLOOR) + 1]  # No curve rises.
        drawn += ax.semilogy(
            gaps, marker="" if k else "o", ms=4, label=name, **canvas.line_style(k)
        )
    ax.locator_params(axis="x", integer=True)
    ax.grid(axis="y", color=canvas.FAINT, linewidth=0.4)
    return canvas.finish(ax, "Epochs or Newton steps", "Cross-entropy above its minimum", drawn)


def _newton_errors(model: Any, X: Any, y: Any, steps: int, least: float) -> Iterator[float]:
    model.set_params(warm_start=True, max_iter=1, tol=0)
    model.coef_[:], model.intercept_[:] = 0, 0
    for _ in range(steps + 1):
        yield (error := _cross_entropy(model, X, y))
        if error - least <= FLOOR:
            return
        model.fit(X, y)


def _cross_entropy(model: Any, X: Any, y: Any) -> float:
    with catching(DataWarning):  # Early scores are small.
        return empirical_risk(np.ravel(y), model.decision_function(X), "cross_entropy")


def regularisation_path(
    models: Sequence[Any], ax: Axes | None = None, *, label: Any = None
) -> Axes:
    """Each coefficient against C. The seven largest are named, and the others grey.

    Parameters
    ----------
    models : list of fitted linear classifiers
        With different values of `C`, as from `LogisticRegression.path`.
    ax : Axes, optional
        By default, that of a new figure.
    label : optional
        The class whose coefficients are drawn; by default the last.
    """
    is_list = isinstance(models, Sequence) and len(models) > 0
    if not is_list or not all(hasattr(model, "coef_") and hasattr(model, "C") for model in models):
        raise InputError("Give a list of fitted linear models, as LogisticRegression.path returns.")
    if not all(math.isfinite(effective_C(model)) for model in models):
        raise InputError("C=inf has no place on the axis. Leave that model out.")
    models = sorted(models, key=effective_C)
    classes = models[0].classes_.tolist()
    label = classes[-1] if label is None else label
    if label not in classes:
        raise InputError(f"label must be one of the classes, {classes}, not {label!r}.")
    paths = np.array([_coefficients(model, classes.index(label)) for model in models]).T
    names = getattr(models[0], "feature_names_in_", None)

    ax, drawn, Cs = canvas.axes_or_new(ax), [], [effective_C(model) for model in models]
    largest = np.argsort(-np.abs(paths).max(axis=1), kind="stable")
    named, others = np.split(largest[:MOST_PATHS], [NAMED_PATHS])
    for k, j in enumerate(named):
        name = f"x{j}" if names is None else names[j]
        drawn += ax.semilogx(Cs, paths[j], label=name, zorder=3, **canvas.line_style(k))
    if len(others):
        name = f"{len(others)} others" if len(paths) <= MOST_PATHS else f"The next {len(others)}"
        drawn += ax.plot(Cs, paths[others].T, color=canvas.FAINT, linewidth=0.8, label=name)[:1]
    ax.axhline(0, color=canvas.INK, linewidth=0.6)
    ax.margins(x=0)
    return canvas.finish(
        ax, "C (the penalty weakens to the right)", f"Coefficient for {label}", drawn
    )


def _coefficients(model: Any, position: int) -> np.ndarray:
    coef = dense(model.coef_)
    if len(model.classes_) == 2:
        return coef[0] if position else -coef[0]
    if hasattr(model, "decision_function_shape"):
        raise InputError("An SVC of many classes has coefficients for pairs. Use LinearSVC.")
    return coef[position]
