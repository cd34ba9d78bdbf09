"""The plane as a classifier divides it, with a support vector machine's margins."""

from copy import copy
from itertools import combinations
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from scipy.sparse import issparse
from scipy.spatial import KDTree

from riskbound.plot import canvas
from riskbound.runtime.arrays import Bools, Floats, dense
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError

GRID = 250  # Points along each side.
PADDING, LEGEND_ROW = 0.08, 0.13  # Shares of the rows' range. The legend stands above them.
SAME_ROW = 1e-7  # Of a column's range. Preprocessing rounds differently for other batches of rows.

_BOUNDARY: dict[str, Any] = {"colors": canvas.INK, "linewidths": 1.2, "linestyles": "solid"}
_MARGIN: dict[str, Any] = {"colors": canvas.INK, "linewidths": 0.8, "linestyles": "dashed"}
_SHADE: dict[str, Any] = {"alpha": 0.16, "zorder": 0}
_RING: dict[str, Any] = {
    "facecolor": "none",
    "edgecolor": canvas.INK,
    "linewidth": 0.7,
    "zorder": 4,
}
_LEGEND: dict[str, Any] = {
    "loc": "upper center",
    "columnspacing": 0.9,
    "handlelength": 1.3,
    "handletextpad": 0.4,
}


def decision_regions(model: Any, X: Any, y: Any = None, ax: Axes | None = None) -> Axes:
    """Shade each class's region of the plane, and draw the rows on it.

    A support vector machine also gets its margins dashed, and its support vectors among X ringed.

    Parameters
    ----------
    model : classifier, pipeline, search or CertifiedClassifier
        Fitted to two numeric columns.
    X : array or data frame of shape (rows, 2)
    y : array, optional
        The rows' classes; by default their predictions.
    ax : Axes, optional
        By default, that of a new figure.
    """
    points, names = _plane(X)
    core, inputs = canvas.innermost(model, X)
    shown = np.isfinite(points).all(axis=1)
    labels = model.predict(X) if y is None else y
    classes, positions = canvas.class_positions(model.classes_, labels, len(points))
    entries = len(classes) + 2 * _is_machine(core)
    legend_rows = 0 if entries > canvas.MOST_INSIDE else -(-entries // 3)
    headroom = PADDING + LEGEND_ROW * legend_rows
    mesh = np.meshgrid(_side(points[shown, 0], PADDING), _side(points[shown, 1], headroom))
    grid = _like(X, np.c_[mesh[0].ravel(), mesh[1].ravel()])
    with catching(DataWarning):  # Of rows that we made up.
        scores = _machine_scores(*canvas.innermost(model, grid))
        leads = _leads(model, grid, scores if _is_one_vs_one(core) else None)

    ax = canvas.axes_or_new(ax)
    for k, lead in enumerate(leads):
        if lead.max() > 0:
            ax.contourf(
                *mesh, lead.reshape(GRID, GRID), [0, np.inf], colors=[canvas.colour(k)], **_SHADE
            )
        if k:  # Every border belongs to some class other than the first.
            _draw_zero(ax, mesh, lead, _BOUNDARY)
    drawn = canvas.scatter_classes(ax, points[shown], classes, positions[shown])
    if sum(_draw_zero(ax, mesh, own - 1, _MARGIN) for own in scores):
        drawn += ax.plot([], [], "--", color=canvas.INK, linewidth=0.8, label="Margin")
    if (ringed := _support(core, inputs) & shown).any():
        (across, up), area = points[ringed].T, 3.2 * canvas.marker_area(len(points))
        drawn.append(ax.scatter(across, up, s=area, label="Support vector", **_RING))
    ax.set(xlim=mesh[0][0, [0, -1]], ylim=mesh[1][[0, -1], 0])
    return canvas.finish(ax, *names, drawn, ncols=-(-len(drawn) // max(1, legend_rows)), **_LEGEND)


def _plane(X: Any) -> tuple[Floats, tuple[str, str]]:
    try:
        points = np.asarray(X.toarray() if issparse(X) and X.shape[1] == 2 else X, dtype=np.float64)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or not np.isfinite(points).all(axis=1).any():
        raise InputError(
            "Decision regions need rows of exactly two numeric columns. Fit the model to two "
            "columns, or to a projection such as LinearDiscriminantAnalysis(n_components=2) gives."
        )
    first, second = map(str, getattr(X, "columns", ["x0", "x1"]))
    return points, (first, second)


def _side(values: Floats, above: float) -> Floats:
    low, high = values.min(), values.max()
    extent = (high - low) or abs(high) or 1.0
    return np.linspace(low - PADDING * extent, high + above * extent, GRID)


def _like(X: Any, points: Floats) -> Any:
    """As a frame if X is one, since a pipeline may find its columns by name."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return points
    columns = dict(zip(frame.columns, points.T, strict=True))
    return nw.from_dict(columns, backend=frame.implementation).to_native()


def _leads(model: Any, grid: Any, least_scores: Floats | None) -> Floats:
    """For each class, numbers that are positive just where it is predicted.

    They come from scores, which give smooth borders, as far as those agree with `predict`.
    """
    chosen = np.asarray(model.predict(grid)) == np.asarray(model.classes_)[:, None]
    if least_scores is not None:  # A count of votes jumps at the border. The scores do not.
        leads = np.where((least_scores > 0).any(axis=0), least_scores, chosen - 0.5)
        if np.array_equal(leads > 0, chosen):
            return leads
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(grid)).T
        scores = np.array([-scores, scores]) if scores.ndim == 1 else scores
        if scores.shape == chosen.shape and np.isfinite(scores).all():
            second, best = np.sort(scores, axis=0)[-2:]
            leads = scores - np.where(scores == best, second, best)
            if np.array_equal(leads > 0, chosen):
                return leads
    return chosen - 0.5


def _is_one_vs_one(core: Any) -> bool:
    return hasattr(core, "decision_function_shape")


def _is_machine(core: Any) -> bool:
    return _is_one_vs_one(core) or getattr(core, "loss", None) in ("hinge", "squared_hinge")


def _machine_scores(core: Any, grid: Any) -> Floats:
    """For each class, a score that is 1 on its margin: under one-vs-one, the least of its pairs."""
    if not _is_machine(core):
        return np.empty((0, GRID**2))
    core = copy(core)
    if _is_one_vs_one(core):  # The margins are in the pairs' own scores, before any calibration.
        vars(core).update(decision_function_shape="ovo", probA_=np.empty(0), probB_=np.empty(0))
    scores = core.decision_function(grid).T
    if scores.ndim == 1:
        return np.array([-scores, scores])
    if not _is_one_vs_one(core):  # In another class's region, a margin would only confuse.
        return np.where(scores == scores.max(axis=0), scores, np.nan)
    worst = np.full((len(core.classes_), GRID**2), np.inf)
    for (i, j), pair in zip(combinations(range(len(worst)), 2), scores, strict=True):
        worst[i], worst[j] = np.minimum(worst[i], pair), np.minimum(worst[j], -pair)
    return worst


def _draw_zero(ax: Axes, mesh: Any, values: Floats, style: dict[str, Any]) -> bool:
    if crosses := bool((values > 0).any() and (values < 0).any()):
        ax.contour(*mesh, values.reshape(GRID, GRID), [0], zorder=2, **style)
    return crosses


def _support(core: Any, inputs: Any) -> Bools:
    """Found by value, since the model may have been fitted to other rows, or to only some."""
    vectors: Any = getattr(core, "support_vectors_", np.empty((0, 0)))
    if not vectors.shape[0]:
        return np.zeros(np.shape(inputs)[0], dtype=bool)
    rows, vectors = (np.asarray(dense(each), dtype=np.float64) for each in (inputs, vectors))
    rows = np.where(np.isfinite(rows), rows, 0)  # Such rows are not drawn.
    ranges = np.ptp(np.r_[rows, vectors], axis=0)
    ranges[ranges == 0] = 1
    tree = KDTree(vectors / ranges)
    return np.isfinite(tree.query(rows / ranges, p=np.inf, distance_upper_bound=SAME_ROW)[0])
