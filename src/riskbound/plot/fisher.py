"""The rows as Fisher's discriminant sees them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from riskbound.plot import canvas
from riskbound.runtime.errors import InputError

FEWEST_BINS, MOST_BINS = 10, 60


def fisher_projection(model: Any, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """The rows on Fisher's first two axes, or a histogram of each class if there is one axis.

    Parameters
    ----------
    model : LinearDiscriminantAnalysis, or a pipeline or search that ends in one
        Fitted. With two classes its threshold is marked.
    X, y
        The rows to show, and their classes.
    ax : Axes, optional
        By default, that of a new figure.
    """
    core, inputs = canvas.innermost(model, X)
    if not hasattr(core, "explained_variance_ratio_"):
        raise InputError(
            f"Fisher's projection needs a LinearDiscriminantAnalysis, not {type(core).__name__}."
        )
    points = np.asarray(core.transform(inputs))
    classes, positions = canvas.class_positions(core.classes_, y, len(points))
    if not points.shape[1]:
        raise InputError("The classes have the same mean, so there is no axis to project on.")
    ax = canvas.axes_or_new(ax)
    if points.shape[1] > 1:
        first, second = (
            f"Axis {k} ({share:.0%} of the separation)"
            for k, share in enumerate(core.explained_variance_ratio_[:2], start=1)
        )
        ax.set_aspect("equal", adjustable="datalim")  # Both are in deviations within a class.
        drawn = canvas.scatter_classes(ax, points[:, :2], classes, positions)
        return canvas.finish(ax, first, second, drawn)

    along, drawn = points[:, 0], []
    edges = np.histogram_bin_edges(
        along, int(np.clip(2 * len(along) ** 0.5, FEWEST_BINS, MOST_BINS))
    )
    for k, name in enumerate(classes):
        counts, style = np.histogram(along[positions == k], edges)[0], canvas.line_style(k)
        style |= {"edgecolor": style["color"], "facecolor": to_rgba(style.pop("color"), 0.25)}
        drawn.append(ax.stairs(counts, edges, fill=True, label=str(name), **style))
    if len(core.classes_) == 2:
        ends = [along.argmin(), along.argmax()]
        (left, right), (low, high) = along[ends], model.decision_function(X)[ends]
        if low != high:  # The score is linear along the axis.
            threshold = left - low * (right - left) / (high - low)
            drawn.append(ax.axvline(threshold, color=canvas.INK, linewidth=1.2, label="Threshold"))
    ax.locator_params(axis="y", integer=True)
    return canvas.finish(ax, "Fisher's axis, in deviations within a class", "Rows", drawn)
