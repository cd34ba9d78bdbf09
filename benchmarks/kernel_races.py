"""The races of SVR, NuSVR, NuSVC and OneClassSVM, and of the search over C and gamma."""

from functools import partial
from importlib import import_module

import numpy as np
from joblib.externals.loky import get_reusable_executor
from scipy.sparse import issparse
from sklearn.base import clone, is_regressor
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.contenders import PEER_CACHE_MEGABYTES
from benchmarks.measure import measure
from benchmarks.races import ACCURACY_TOLERANCE, KKT_TOLERANCE, Result, fastest

HOMES = {"intelex": "sklearnex.svm", "scikit-learn": "sklearn.svm"}
SCORED_ROWS = 1000
SCORE_TOLERANCE = 0.02  # Both stop at a violation of 1e-3, which leaves scores further apart.
C_VALUES, WIDTHS = (0.1, 1, 10, 100, 1000), (0.1, 0.3, 1, 3, 10)


def fitting(module, name, X, y, **settings):
    cache = {} if module == "riskbound" else {"cache_size": PEER_CACHE_MEGABYTES}
    return partial(getattr(import_module(module), name)(**settings, **cache).fit, X, y)


def machine(data_file, name, peers=("intelex", "scikit-learn"), **settings):
    """intelex has no one-class machine."""
    ours = measure(partial(fitting, "riskbound", name), data_file, [settings], kkt_and_scores)
    winner, peer = fastest(
        {each: partial(fitting, HOMES[each], name) for each in peers},
        lambda peer, patience: measure(
            peer, data_file, [settings], scores, patience=patience, repeats=1
        ),
    )
    kkt, apart = ours.quality["kkt"], np.abs(ours.quality["scores"] - peer.quality["scores"]).max()
    sound = kkt <= KKT_TOLERANCE and apart <= SCORE_TOLERANCE
    return Result(ours, peer, winner, f"KKT {kkt:.1e}; scores {apart:.0e} apart", sound)


def scores(model, X, y):
    if hasattr(model, "decision_function_shape"):
        model.decision_function_shape = "ovo"  # Votes would turn rounding into whole points.
    rows = X[:: 1 + len(y) // SCORED_ROWS]
    return {"scores": getattr(model, "decision_function", model.predict)(rows)}


def kkt_and_scores(model, X, y):
    """The largest violation, from kernel values that are computed here in float64.

    NuSVC is held to the conditions of SVC at the C of its largest multiplier.
    """
    found, X = scores(model, X, y), X.astype(np.float64)
    gamma, table = 1 / (X.shape[1] * X.var()), np.zeros((len(model.dual_coef_), len(y)))
    table[:, model.support_] = model.dual_coef_

    def violation(rows, beta, targets, lower, upper, epsilon=0.0):
        vectors, parts = X[rows[beta != 0]], np.array_split(rows, 1 + len(rows) // 1000)
        sums = [rbf_kernel(X[part], vectors, gamma) @ beta[beta != 0] for part in parts]
        pull, slack = targets - np.concatenate(sums), 1e-12 * np.abs(beta).max()
        rising = (pull - np.where(beta >= 0, epsilon, -epsilon))[beta < upper - slack]
        return (
            rising.max()
            - (pull - np.where(beta > 0, epsilon, -epsilon))[beta > lower + slack].min()
        )

    everyone = np.arange(len(y))
    if is_regressor(model):
        epsilon = model.epsilon_ if hasattr(model, "nu") else model.epsilon
        return found | {"kkt": violation(everyone, table[0], y, -model.C, model.C, epsilon)}
    if not hasattr(model, "classes_"):
        return found | {"kkt": violation(everyone, table[0], 0, 0, 1)}
    worst = 0.0
    for first, second in zip(*np.triu_indices(len(model.classes_), 1), strict=True):
        rows = np.flatnonzero((y == first) | (y == second))
        signs = np.where(y[rows] == first, 1, -1)
        alpha = np.abs(np.where(signs > 0, table[second - 1, rows], table[first, rows]))
        ends = np.sort([0 * signs, signs * alpha.max()], axis=0)
        worst = max(worst, violation(rows, signs * alpha, signs, *ends))
    return found | {"kkt": worst}


def searching(module, name, X, y, scaled, C_values):
    """Five values of C, five of gamma around `"scale"`, and five folds, on both cores."""
    homes = (
        (module, module)
        if module == "riskbound"
        else (f"{module}.svm", f"{module}.model_selection")
    )
    model = getattr(import_module(homes[0]), name)()
    variance = X.multiply(X).mean() - X.mean() ** 2 if issparse(X) else X.var()
    grid = {"C": C_values, "gamma": [width / float(X.shape[1] * variance) for width in WIDTHS]}
    if scaled:
        model = make_pipeline(StandardScaler(), model)
        grid = {f"{name.lower()}__{key}": values for key, values in grid.items()}
    search = import_module(homes[1]).GridSearchCV(model, grid, n_jobs=-1)
    return lambda: clone(search).fit(X, y)


def search(data_file, name="SVC", scaled=False, C_values=C_VALUES):
    ladder = [{"scaled": scaled, "C_values": C_values}]
    ours, peer = (
        measure(partial(searching, module, name), data_file, ladder, results, repeats=repeats)
        for module, repeats in (("riskbound", 2), ("sklearn", 1))
    )
    mine, theirs = ours.quality["means"], peer.quality["means"]
    apart, same = np.abs(mine - theirs).max(), mine.argmax() == theirs.argmax()
    # With many classes the two break tied votes differently, which shows in the poor candidates.
    judged = abs(mine.max() - theirs.max()) if ours.quality["classes"] > 2 else apart
    evidence = f"{'the same' if same else 'another'} winner; means {apart:.0e} apart"
    return Result(ours, peer, "scikit-learn", evidence, judged <= ACCURACY_TOLERANCE)


def results(search, X, y):
    get_reusable_executor(reuse=True).shutdown()  # Or the peer's workers outlive this process.
    classes = len(getattr(search, "classes_", ()))
    return {"means": search.cv_results_["mean_test_score"], "classes": classes}
