"""Whether a fitted model is the optimum that its manual promises, judged with no code from src/.

`shortfall` reads only public attributes. It returns how far the model is from its conditions, over
what its tolerance and rounding allow, so that a fit passes with at most 1.
"""

import warnings
from contextlib import suppress
from itertools import combinations
from unittest.mock import patch

import numpy as np
from problems import dense
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone

ROUNDING = 32 * np.finfo(np.float64).eps
STEP_LENGTHS = 0.25 ** np.arange(8)
FINEST = 1e-12  # Of a column's length. What other columns leave of it below this is rounding.
MAX_STEPS = 60
KEPT_COLUMNS, MOST_FACTORED = 10, 2500


def without_rounding():
    """Fits within this context keep their float64 coefficients, whatever the type of X."""
    return patch("riskbound.models.precision._may_round", return_value=False)


def shortfall(model, X, y, weights=None):
    if _JUDGES[type(model).__name__] is _lda and model.coef_.dtype == np.float32:
        return _rounded_lda(model, X, y, weights)
    X, y, precision = dense(X).astype(np.float64), np.asarray(y), _precision(X)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, np.float64)
    judge = _JUDGES[type(model).__name__]
    if judge is _least_squares:
        return judge(model, X, y, weights, _rounding(X, precision))
    return judge(model, X, y, weights)


def _precision(X):
    return np.finfo(np.float32).eps if X.dtype == np.float32 else ROUNDING / 8


def _rounding(X, precision):
    """Columns that depend on each other to this share of their spread count as dependent."""
    lengths = np.linalg.norm(X - np.median(X, axis=0), axis=1)
    if lengths.max() > 1e4 * np.median(lengths):  # The spread is then that of a few wild rows.
        return FINEST
    spreads = X.std(axis=0)
    sizes = 1 + np.abs(X.mean(axis=0)) / np.where(spreads > 0, spreads, np.inf)
    return FINEST + 2 * min(precision * np.linalg.norm(sizes), 1e-4 * np.sqrt(len(sizes)))


def _logistic(model, X, y, weights):
    coef, intercept = model.coef_, model.intercept_
    truth = y[:, None] == model.classes_
    scored = slice(-len(coef), None)  # With two classes the first has a score of 0.

    def loss(scores):
        scores = np.hstack([np.zeros((len(y), truth.shape[1] - len(coef))), scores])
        # Measured from the true class, so that a tiny loss keeps its digits.
        logs = scores - scores[truth][:, None]
        values = np.logaddexp.reduce(logs, axis=1)
        p = np.exp(logs - values[:, None])
        p /= p.sum(axis=1, keepdims=True)
        others = p @ (1 - np.eye(p.shape[1]))
        roots = np.where(np.eye(p.shape[1]), others[:, None], -p[:, None]) * np.sqrt(p)[:, :, None]
        return values, np.where(truth, -others, p)[:, scored], roots[:, :, scored]

    C, ratio = (model.C_, model.l1_ratio_) if hasattr(model, "C_") else (model.C, model.l1_ratio)
    lasso, ridge = ratio / C, (1 - ratio) / C
    fit = _LinearFit(X, weights, coef, intercept, model.fit_intercept)
    return fit.shortfall(loss, lasso, ridge, 10 * model.tol**2)


def _linear_svc(model, X, y, weights):
    signs, worst = _signs(model, y), 0.0
    for k, own in enumerate(signs.T[:, :, None]):
        coef, intercept = model.coef_[k : k + 1], model.intercept_[k : k + 1]
        fit = _LinearFit(X, model.C * weights, coef, intercept, model.fit_intercept)
        if model.loss == "hinge":
            beta = np.zeros(len(y))
            beta[model.support_] = model.dual_coef_[k]
            worst = max(worst, fit.hinge_shortfall(own[:, 0], beta, model.tol))
            continue

        def loss(scores, own=own):
            slack = np.maximum(1 - own * scores, 0)
            return slack[:, 0] ** 2, -2 * own * slack, np.sqrt(2) * (slack > 0)[:, None]

        lasso = float(model.penalty == "l1")
        worst = max(worst, fit.shortfall(loss, lasso, 1 - lasso, model.tol))
    return worst


def _linear_svr(model, X, y, weights):
    fit = _LinearFit(X, model.C * weights, model.coef_[None], model.intercept_, model.fit_intercept)
    if model.loss == "epsilon_insensitive":
        return fit.tube_shortfall(y, model.epsilon, model.tol)

    def loss(scores):
        errors = scores - y[:, None]
        slack = np.sign(errors) * np.maximum(np.abs(errors) - model.epsilon, 0)
        return slack[:, 0] ** 2, 2 * slack, np.sqrt(2) * (np.abs(errors) >= model.epsilon)[:, None]

    return fit.shortfall(loss, 0.0, 1.0, model.tol)


def _least_squares(model, X, y, weights, finest):
    targets = _signs(model, y) if hasattr(model, "classes_") else y[:, None]
    coef, intercept = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    roots = np.tile(np.sqrt(2) * np.eye(len(coef)), (len(y), 1, 1))

    def loss(scores):
        errors = scores - targets
        return (errors**2).sum(axis=1), 2 * errors, roots

    # Here the tolerance is on the scores, and so relative to the targets and not to the errors.
    is_direct = type(model).__name__.startswith("Ridge") and "cg" not in model.solver_
    tol = 1e-6 if is_direct else getattr(model, "tol", 1e-6)
    allowed = 10 * tol**2 * (weights @ targets**2).sum()
    fit = _LinearFit(X, weights, np.float64(coef), np.float64(intercept), model.fit_intercept)
    ridge = 2 * getattr(model, "alpha_", getattr(model, "alpha", 0.0))
    return fit.shortfall(loss, 0.0, ridge, 1e-12, allowed, FINEST if ridge else finest)


def _signs(model, y):
    """A column of ±1 for each row of `coef_`."""
    return np.where(y[:, None] == model.classes_[-len(np.atleast_2d(model.coef_)) :], 1.0, -1.0)


class _LinearFit:
    def __init__(self, X, weights, coef, intercept, free_intercept):
        self.weights, self.coef, self.free = weights, coef, free_intercept
        self.scores = X @ coef.T + intercept
        self.noise = ROUNDING * (np.abs(X) @ np.abs(coef.T) + np.abs(intercept))
        self.X = X - np.median(X, axis=0) if free_intercept else X
        self.sizes = np.abs(X)

    def shortfall(self, loss, lasso, ridge, share, allowed=0.0, finest=FINEST):
        """The most that further Newton steps take off the objective.

        `loss` gives each row's value, its slopes, and a root of its second derivatives. The steps
        go on while they move any score, however little they gain, since a row with a wild value
        can hide a large gain behind dozens of tiny ones.
        """
        X, coef = self.X, self.coef
        if not lasso and X.shape[1] > 1.2 * len(X) + len(coef) + KEPT_COLUMNS:
            X, coef = _in_row_span(X, coef)
        Z = np.c_[np.full(len(X), float(self.free)), X]
        theta, scores = np.pad(coef, ((0, 0), (1, 0))), self.scores
        lassos, ridges = np.multiply.outer(
            [lasso, ridge], np.ones_like(theta) * (np.arange(Z.shape[1]) > 0)
        )

        def objective(step):
            w = theta + step
            values = loss(scores + Z @ step.T)[0]
            return self.weights @ values + np.sum(lassos * np.abs(w) + ridges * w**2 / 2)

        def steps(weights, pulls, roots):
            """Newton's step within the orthant, and the best step in one coefficient."""
            gradient = (weights[:, None] * pulls).T @ Z + ridges * theta
            roots = np.sqrt(weights)[:, None, None] * roots
            bends = np.sum(roots**2, axis=1).T @ Z**2 + ridges
            units = np.sqrt(np.where(bends > 1e-200, bends, np.inf))
            goals = theta - gradient / units**2
            moves = np.sign(goals) * np.maximum(np.abs(goals) - lassos / units**2, 0) - theta
            gains = np.abs(moves) * np.sqrt(bends)
            best = gains == gains.max()
            moving = ((theta != 0) | (lassos == 0) | best & (moves != 0)) & (units < np.inf)
            signs = np.sign(np.where(theta != 0, theta, moves))
            k, j = np.nonzero(moving)
            root = (roots[:, :, k] * Z[:, None, j]).reshape(roots[:, :, 0].size, len(k))
            root = np.r_[root, np.diag(np.sqrt(ridges[moving]))] / units[moving]
            newton = np.zeros_like(theta)
            tilted = (gradient + lassos * signs)[moving] / units[moving]
            newton[moving] = -_solved(root, tilted, finest) / units[moving]
            return (
                newton,
                moves * best,
                max(gains.max() ** 2, -tilted @ (newton[moving] * units[moving])),
            )

        spreads = np.median(np.abs(Z), axis=0)
        reaches = np.abs(Z / np.where(spreads > 0, spreads, 1)).max(axis=1)
        now = least = objective(0 * theta)
        pulls = loss(scores)[1]
        noise = self.weights @ ((np.abs(pulls) + self.noise) * self.noise).sum(axis=1)
        allowed += (share + ROUNDING) * now + noise + 1e-300
        for _ in range(MAX_STEPS):
            values, pulls, roots = loss(scores)
            step, single, hoped = steps(self.weights, pulls, roots)
            curved = np.abs(roots).max(axis=(1, 2)) * reaches > 1e-3
            moving = np.abs(Z[curved] @ step.T).max(initial=0) > 0.1
            others = [single]
            if (faint := curved & (values < 1e-12)).any() and not moving:
                others += steps(self.weights * ~faint, pulls, roots)[:1]
            elif not moving and hoped < allowed / 100:
                break
            value = objective(step)
            if not (moving and value <= least * (1 + ROUNDING)):
                tried = [length * each for each in (step, *others) for length in STEP_LENGTHS]
                value, step = min(((objective(each), each) for each in tried), key=lambda t: t[0])
                moving = value < least - allowed / 100
            theta, scores, least = theta + step, scores + Z @ step.T, min(least, value)
            if not moving or now - least > allowed:
                break
        return (now - least) / allowed

    def tube_shortfall(self, y, epsilon, tol):
        """What CVXPY can take off the objective. Its step is believed only for what it gains."""
        import cvxpy as cp

        units, errors = 1 + np.median(np.abs(self.X), axis=0), y - self.scores[:, 0]
        step, shift = cp.Variable(len(units)), cp.Variable()
        moves = self.X / units @ step + self.free * shift
        loss = self.weights @ cp.pos(cp.abs(errors - moves) - epsilon)
        objective = cp.sum_squares(self.coef[0] + step / units) / 2 + loss
        step.value, shift.value = 0 * units, 0.0
        now = objective.value
        with suppress(cp.SolverError), warnings.catch_warnings(action="ignore"):
            cp.Problem(cp.Minimize(objective / (now or 1))).solve("CLARABEL")
        gain = 0.0 if objective.value is None else now - objective.value
        return gain / (tol * now + self.weights @ self.noise[:, 0] + 1e-300)

    def hinge_shortfall(self, signs, beta, tol):
        """The duality gap, once the multipliers are known to be feasible."""
        alpha, w = signs * beta, self.coef[0]
        if not _feasible(alpha, self.weights, beta.sum() * self.free):
            return np.inf
        slack = np.maximum(1 - signs * self.scores[:, 0] - self.noise[:, 0], 0)
        primal = w @ w / 2 + self.weights[slack > 0] @ slack[slack > 0]
        pull = beta @ self.X
        pull += np.clip(w - pull, *np.multiply.outer([-ROUNDING, ROUNDING], alpha @ self.sizes))
        return (primal - alpha.sum() + pull @ pull / 2) / (tol * primal + alpha @ self.noise[:, 0])


def _solved(root, vector, finest):
    """(rootᵀ root)⁻¹ vector, by reflections where the product itself would keep too few digits."""
    if len(vector) > MOST_FACTORED:  # Such tables are sparse.
        root = csr_array(root)
        product = LinearOperator((len(vector),) * 2, lambda v: root.T @ (root @ v), dtype=float)
        return cg(product, vector, rtol=1e-4, maxiter=3000)[0]
    values, axes = np.linalg.eigh(root.T @ root)
    if values.min(initial=1) < max(1e-9, finest**2):
        _, lengths, axes = np.linalg.svd(np.linalg.qr(root, "r"))
        values, axes = np.where(lengths > finest, lengths**2, np.inf), axes.T
    return axes @ (vector @ axes / values)


def _in_row_span(X, coef):
    """Fewer columns with the same scores and ridge. The largest are kept as they are."""
    kept, rest = np.split(np.argsort(-np.abs(X).max(axis=0)), [KEPT_COLUMNS])
    basis = np.linalg.qr(np.r_[X[:, rest], coef[:, rest]].T)[0]
    return (np.c_[each[:, kept], each[:, rest] @ basis] for each in (X, coef))


def _feasible(alpha, costs, total):
    within = np.all((alpha >= 0) & (alpha <= costs * (1 + ROUNDING)))
    return within and abs(total) <= 1e-9 * alpha.sum()


def kernel_values(model, gamma, X, Z):
    """The kernel between two sets of rows, and the size of the terms that make each value."""
    if model.kernel == "rbf":
        values = np.exp(-gamma * cdist(X, Z, "sqeuclidean"))
        return values, values * 1e-9 / ROUNDING  # The manual promises nine digits.
    factor, offset = (1.0, 0.0) if model.kernel == "linear" else (gamma, model.coef0)
    products, sizes = factor * X @ Z.T + offset, factor * np.abs(X) @ np.abs(Z.T) + abs(offset)
    if model.kernel == "sigmoid":
        return np.tanh(products), 1 + sizes
    degree = model.degree if model.kernel == "poly" else 1
    return products**degree, (1 + degree) * sizes**degree


def gamma_of(model, X, weights):
    if not isinstance(model.gamma, str):
        return model.gamma
    if model.gamma == "auto":
        return 1 / X.shape[1]
    X, weights = X[weights > 0], weights[weights > 0]
    mean = np.average(X.mean(axis=1), weights=weights)
    variance = np.average(((X - mean) ** 2).mean(axis=1), weights=weights)
    return 1 / (X.shape[1] * variance) if np.ptp(X) else 1.0


def duel_scores(model, X, y, weights, at):
    """For each pair of classes: the pair, its β, the scores of the rows `at`, and their noise."""
    gamma, sign = gamma_of(model, X, weights), -1 if len(model.classes_) == 2 else 1
    labels, table = y[model.support_], sign * dense(model.dual_coef_)
    pairs = list(combinations(enumerate(model.classes_), 2))
    betas = np.zeros((len(y), len(pairs)))
    for duel, ((i, first), (j, second)) in enumerate(pairs):
        betas[model.support_, duel] = table[j - 1] * (labels == first) + table[i] * (
            labels == second
        )
    scores, noise, support = [], [], model.support_
    for start in range(0, len(at), 512):
        values, sizes = kernel_values(model, gamma, at[start : start + 512], X[support])
        scores.append(values @ betas[support] + sign * model.intercept_)
        noise.append(ROUNDING * (sizes @ np.abs(betas[support]) + np.abs(model.intercept_)))
    names = [(first, second) for (_, first), (_, second) in pairs]
    return zip(names, betas.T, np.vstack(scores).T, np.vstack(noise).T, strict=True)


def _svc(model, X, y, weights):
    """A row that could push harder is not inside its margin; one that pushes is not outside."""
    worst = 0.0
    duels = duel_scores(model, X, y, weights, X)
    if model.kernel == "linear":
        duels = _by_slopes(model, X, duels)
    for (first, second), beta, scores, noise in duels:
        rows = np.isin(y, [first, second]) & (weights > 0)
        signs = np.where(y[rows] == first, 1, -1)
        alpha, excess = signs * beta[rows], signs * scores[rows] - 1
        costs = weights * (model.C if hasattr(model, "C") else _C_of(model, alpha, weights[rows]))
        if beta[~rows].any() or not _feasible(alpha, costs[rows], beta.sum()):
            return np.inf
        wrong = np.where(excess < 0, alpha < costs[rows] * (1 - ROUNDING), alpha > 0)
        worst = max(worst, np.max(wrong * np.abs(excess) / (model.tol + noise[rows])))
    return worst


def _C_of(model, alpha, weights):
    """The C at which the multipliers have the sum that nu asks for."""
    C, largest = alpha.sum() / (model.nu * weights.sum()), np.max(alpha / weights)
    return largest if abs(largest / C - 1) < model.tol else C


def _single_machine(model, X, y, weights):
    """A row that could push harder is within the tube on that side, and the sums are as set."""
    beta, support = np.bincount(model.support_, dense(model.dual_coef_)[0], len(y)), model.support_
    gamma = gamma_of(model, X, weights)
    values, sizes = kernel_values(model, gamma, X, X[support])
    if hasattr(model, "offset_"):
        y, total, lower, upper = 0 * beta, model.nu * weights.sum(), 0 * weights, weights
        longest = X[np.sum(X**2, axis=1).argmax(keepdims=True)]
        scale = total * kernel_values(model, gamma, longest, longest)[0].item()
    else:
        total, lower, upper = 0.0, -model.C * weights, model.C * weights
        scale = np.abs(y - np.median(y)).mean()
    epsilon, norm = getattr(model, "epsilon_", getattr(model, "epsilon", 0.0)), np.abs(beta).sum()
    feasible = np.all((beta >= lower * (1 + ROUNDING)) & (beta <= upper * (1 + ROUNDING)))
    if hasattr(model, "epsilon_"):
        share = norm / (model.nu * upper.sum())
        feasible &= share <= 1 + 1e-9 and (share >= 1 - 1e-9 or epsilon <= model.tol)
    if not (feasible and abs(beta.sum() - total) <= 1e-9 * norm):
        return np.inf
    errors = y - values @ beta[support] - model.intercept_
    noise = ROUNDING * (sizes @ np.abs(beta[support]) + np.abs(model.intercept_))
    if model.kernel == "linear" and not total:  # `coef_` keeps digits that Σ β · x loses.
        w, centred = dense(model.coef_)[0], X - np.median(X, axis=0)
        if np.any(np.abs(beta @ centred - w) > 1e-9 * norm * np.abs(X).max(axis=0)):
            return np.inf
        errors = y - X @ w - model.intercept_
    rising = (beta < upper * (1 - ROUNDING)) * (errors - np.where(beta >= 0, epsilon, -epsilon))
    falling = (beta > lower * (1 - ROUNDING)) * (np.where(beta > 0, epsilon, -epsilon) - errors)
    allowed = model.tol * min(1, scale or 1) + 2e-12 * scale
    return np.max(np.maximum(rising, falling) / (allowed + noise))


def _by_slopes(model, X, duels):
    """Scores from `coef_`, which keeps digits that Σ β · x loses. NaN if the two disagree."""
    sign = -1 if len(model.classes_) == 2 else 1
    centred = X - np.median(X, axis=0)  # Σ β is judged apart.
    planes = zip(sign * dense(model.coef_), sign * model.intercept_, strict=True)
    for (pair, beta, _, _), (w, b) in zip(duels, planes, strict=True):
        rounding = ROUNDING * np.abs(beta).sum() * np.abs(X).max(axis=0)
        rounding += 1e-9 / (np.abs(centred).max(axis=0) + 1e-300)  # Where w is 0: no score moves.
        agree = np.all(np.abs(beta @ centred - w) <= model.tol * np.linalg.norm(w) + rounding)
        yield pair, beta if agree else beta * np.nan, X @ w + b, ROUNDING * np.abs(X) @ np.abs(w)


def _classes(model, X, y, weights):
    """Each class's share of the weight, its mean, and its rows less that, times root weights."""
    for label in model.classes_:
        rows, own = X[y == label], weights[y == label]
        mean = rows[0] + np.average(rows - rows[0], axis=0, weights=own)
        yield own.sum() / weights.sum(), mean, np.sqrt(own)[:, None] * (rows - mean)


def _lda(model, X, y, weights):
    """Covariance · slopes is the difference of the means, and half way the odds are the prior's."""
    priors, means, spreads = zip(*_classes(model, X, y, weights), strict=True)
    within, gaps = np.vstack(spreads), np.array(means[1:]) - means[0]
    n_rows = max(weights.sum(), np.count_nonzero(weights))
    covariance = within.T @ within / weights.sum()
    if amount := model.shrinkage:
        level = np.trace(covariance) / len(covariance)
        covariance = (1 - amount) * covariance + amount * level * np.eye(len(covariance))
    else:
        covariance *= n_rows / (n_rows - len(priors))
    coef = np.c_[model.intercept_, model.coef_]
    coef = coef if len(priors) == 2 else coef[1:] - coef[0]
    middles = np.c_[np.ones(len(gaps)), means[0] + gaps / 2]
    odds = np.sum(coef * middles, axis=1) - np.log(np.array(priors[1:]) / priors[0])
    sizes = np.abs(np.c_[model.intercept_, model.coef_]).max(axis=0)
    errors = np.abs(coef[:, 1:] @ covariance - gaps)
    units = np.sqrt(covariance.diagonal())
    allowed = 1e-6 * units * (1 + units @ sizes[1:]) + ROUNDING * np.abs(X).max(axis=0) + 1e-300
    return max(
        np.max(errors / allowed), np.max(np.abs(odds) / (1e-9 * (1 + np.abs(middles) @ sizes)))
    )


def _rounded_lda(model, X, y, weights):
    """No float32 number has the nine digits that `_lda` asks for, so it judges the unrounded fit.

    The model must be that fit's nearest float32 numbers, with log odds within 1e-4 of its own.
    """
    with without_rounding():
        twin = clone(model).fit(X, y, weights)
    exact, single = (np.c_[each.intercept_, each.coef_] for each in (twin, model))
    if not np.array_equal(np.float32(exact), single):
        return np.inf
    rows = dense(X)[slice(None) if weights is None else np.asarray(weights) > 0]
    moves = np.c_[np.ones(len(rows)), rows] @ (single - exact).T
    apart = np.abs(moves) if len(exact) == 1 else np.ptp(moves, axis=1)
    return max(shortfall(twin, X, y, weights), apart.max() / 1e-4)


def _qda(model, X, y, weights):
    """The probabilities are those of each class's own Gaussian, found here by QR."""
    densities, width, allowed = [], X.shape[1], 1e-5
    for prior, mean, spread in _classes(model, X, y, weights):
        spread = spread * np.sqrt((1 - model.reg_param) / (prior * weights.sum()))
        root = np.linalg.qr(np.r_[spread, np.sqrt(model.reg_param) * np.eye(width)], "r")
        distances = np.sum(solve_triangular(root, (X - mean).T, "T") ** 2, axis=0)
        # A mean cannot be held more finely than its last digit.
        allowed += (
            ROUNDING / 8 * np.max(np.abs(mean) @ np.abs(solve_triangular(root, np.eye(width))))
        )
        densities.append(np.log(prior) - distances / 2 - np.log(np.abs(root.diagonal())).sum())
    return np.abs(softmax(densities, axis=0).T - model.predict_proba(X)).max() / allowed


_JUDGES = {
    "LogisticRegression": _logistic,
    "LogisticRegressionCV": _logistic,
    "LinearSVC": _linear_svc,
    "LinearSVR": _linear_svr,
    "SVC": _svc,
    "NuSVC": _svc,
    "SVR": _single_machine,
    "NuSVR": _single_machine,
    "OneClassSVM": _single_machine,
    "LinearRegression": _least_squares,
    "LeastSquaresClassifier": _least_squares,
    **dict.fromkeys(("Ridge", "RidgeCV", "RidgeClassifier", "RidgeClassifierCV"), _least_squares),
    "DeltaRuleClassifier": _least_squares,
    "LinearDiscriminantAnalysis": _lda,
    "QuadraticDiscriminantAnalysis": _qda,
}
