"""Lower limits on a mean and on the AUC, by betting (Waudby-Smith and Ramdas, 2024).

Against each hypothesis μ there is a bet whose expected wealth is at most 1 if the truth is at most
μ. By Markov's inequality, a wealth of 1/δ refutes μ. The limit is the least μ that is not refuted.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln, xlog1py, xlogy

from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.theory.arguments import read_delta
from riskbound.theory.numerics import log_choose, log_sum, running_sums, upper_root

LogWealth = Callable[[float], float]  # Of one bet, by the hypothesis. It falls.

# The hypotheses between two of these share a stake, which is within an eighth of each one's best.
_RUNGS = np.r_[0.0, expit(np.arange(-2, 20, 0.5)), 1.0].tolist()
_HIGHEST_STAKE = 64 / 65
_BOLDNESS = 1.2  # The variance is less at the truth than at a hypothesis below it.
# Usual variances, as shares of μ(1 − μ): of a squared error, and of a row's share of the pairs that
# are ranked rightly. They set the stakes, so a wrong guess can loosen a limit but not void it.
_SPREAD_OF_VALUES, _SPREAD_OF_RANKS = 0.4, 0.3
_MOST_PARTNERS = 64  # More would hardly lower the variance.
_TINY = 1e-300  # For a count of 0, whose logarithm would spoil a running sum.


def betting_lower_limit(
    values: ArrayLike,
    delta: float | None = None,
    *,
    log_delta: float | None = None,
    stake: float | None = None,
) -> float:
    """A lower limit on the mean of independent values in [0, 1], which fails with probability δ.

    It is the μ at which Π (1 − stake + stake · value/μ) = 1/δ. The values need not share one
    distribution. The `stake` must be chosen without them; by default each μ has its own.

    >>> round(betting_lower_limit([1] * 70 + [0.5] * 20 + [0] * 10, 0.05, stake=0.5), 7)
    0.7082803
    """
    values = np.asarray(values, np.float64)
    if values.ndim != 1 or not ((values >= 0) & (values <= 1)).all():
        raise InputError("values must be a list of numbers from 0 to 1.")
    if stake is not None and not 0 < stake < 1:
        raise InputError(f"stake must lie strictly between 0 and 1, not {stake}.")
    return _mean_limit(*np.unique(values, return_counts=True), read_delta(delta, log_delta), stake)


def auc_lower_limit(
    events: ArrayLike,
    scores: ArrayLike,
    delta: float | None = None,
    *,
    log_delta: float | None = None,
    identical: bool = True,
) -> float:
    """A lower limit on the chance that an event outscores another row, a tie counting half.

    It fails with probability at most δ, if the rows are independent. Unless they are `identical`
    in distribution too, a looser limit is given, on the mean of that chance over these rows' pairs.

    >>> round(auc_lower_limit([0] * 100 + [1] * 100, [*range(100), *range(70, 170)], 0.05), 2)
    0.91
    """
    events, scores = np.asarray(events), np.asarray(scores, np.float64)
    is_binary = events.dtype.kind in "biuf" and ((events == 0) | (events == 1)).all()
    if not is_binary or events.ndim != 1 or events.shape != scores.shape or np.isnan(scores).any():
        raise InputError("events must hold 0 or 1 for each row, and scores a number for each.")
    log_delta, events = read_delta(delta, log_delta), events.astype(bool)
    if 2 * events.sum() > len(events):  # The AUC is the same, and the events are now the fewer.
        events, scores = ~events, -scores
    if not events.any():
        return 0.0
    own, others = _by_score(events, scores)
    if not identical:
        return _mean_limit(*_dealt(own, others), log_delta)
    n_own, n_others = int(own.sum()), int(others.sum())
    spread = _SPREAD_OF_RANKS * (1 + n_own / n_others)
    stake_at = partial(_stake, n_own * spread, log_delta)
    return _least_unrefuted(_matching_bet(own, others), stake_at, log_delta)


def _stake(variance: float, log_delta: float, mean: float) -> float:
    """Kelly's, if the truth is just far enough above `mean` to be shown.

    The sum of the values has `variance` times mean · (1 − mean) for its own.
    """
    kelly = math.sqrt(-2 * log_delta * mean / (variance * (1 - mean)))
    return min(math.tanh(_BOLDNESS * kelly), _HIGHEST_STAKE)


def _least_unrefuted(
    bet: Callable[[float], LogWealth], stake_at: Callable[[float], float], log_delta: float
) -> float:
    def root(log_wealth: LogWealth, high: float) -> float:
        return 1 - upper_root(lambda loss: log_wealth(1 - loss) < -log_delta, 1 - high)

    for low, high in pairwise(_RUNGS):
        log_wealth = bet(stake_at((low + high) / 2))
        if log_wealth(high) < -log_delta:
            return max(low, root(log_wealth, high))
    raise AssertionError("No bet wins against a mean of 1.")


def _mean_limit(
    values: Floats, counts: Floats | Ints, log_delta: float, stake: float | None = None
) -> float:
    if not counts @ values:
        return 0.0

    def bet(share: float) -> LogWealth:
        return lambda mean: float(counts @ np.log1p(share * (values / mean - 1)))

    usual = partial(_stake, counts.sum() * _SPREAD_OF_VALUES, log_delta)
    return _least_unrefuted(bet, lambda mean: stake or usual(mean), log_delta)


def _by_score(events: Bools, scores: Floats) -> tuple[Ints, Ints]:
    """The events and the other rows at each distinct score, from the lowest."""
    levels = np.unique(scores, return_inverse=True)[1]
    own, others = (np.bincount(levels[side], None, levels.max() + 1) for side in (events, ~events))
    return own, others


def _matching_bet(own: Ints, others: Ints) -> Callable[[float], LogWealth]:
    """The bet that every event outscores its partner, averaged over all ways to give them one.

    The partners are drawn without replacement from the other rows and some blanks, which any event
    outscores. If K events get a real row, all win with probability AUC^K, and K is hypergeometric.
    From the lowest score up, the partners that an event could beat include all those taken so far,
    so the chance that all win, given the scores, is a product.
    """
    n_own, n_others = int(own.sum()), int(others.sum())
    free = (np.cumsum(others - own) - (others - own))[own > 0]  # Below each score, and not taken.
    own, others = own[own > 0], others[own > 0]
    starts, is_tied = np.cumsum(own) - own, others > 0
    taken = np.arange(n_own)
    beaten = np.repeat(free + starts, own) - taken

    # At a tied score, j of its events may take tied partners, and each then wins by a coin.
    sizes = np.minimum(own, others)[is_tied] + 1
    first = np.cumsum(sizes) - sizes
    j = np.arange(sizes.sum()) - np.repeat(first, sizes)
    p, q, at = (np.repeat(each[is_tied], sizes) for each in (own, others, starts))
    log_ways = _log_falling(p, j) + _log_falling(q, j) - gammaln(j + 1) - j * math.log(2)

    def bet(stake: float) -> LogWealth:
        blanks = round(n_others * (1 / stake - 1))
        left = n_others + blanks - taken
        log_chances = running_sums(np.log(np.maximum(blanks + beaten, _TINY) / left))
        log_left = running_sums(np.log(left / left[0]))
        terms = log_ways + log_chances[at + p - j] - log_chances[at + p]
        terms -= log_left[at + p] - log_left[at + p - j] + j * math.log(left[0])
        log_all_win = log_chances[-1] + np.logaddexp.reduceat(terms, first).sum()
        real, log_weights = _hypergeometric(n_others, blanks, n_own)
        return lambda auc: log_all_win - log_sum(log_weights + real * math.log(auc))

    return bet


def _log_falling(n: Ints, k: Ints) -> Floats:
    """ln n (n − 1) ... (n − k + 1)."""
    return gammaln(n + 1) - gammaln(n - k + 1)


def _hypergeometric(marked: int, blanks: int, draws: int) -> tuple[Floats, Floats]:
    """How many marked items may be drawn, and the log chance of each. The far tail is left out."""
    least, mean = max(0, draws - blanks), draws * marked // (marked + blanks)
    k = np.arange(least, min(draws, mean + 25 * math.isqrt(mean) + 50) + 1.0)
    first = log_choose(marked, least) + log_choose(blanks, draws - least)
    ratios = (marked - k) * (draws - k) / ((k + 1) * (blanks - draws + k + 1))
    return k, first - log_choose(marked + blanks, draws) + running_sums(np.log(ratios[:-1]))


def _dealt(own: Ints, others: Ints) -> tuple[Floats, Floats]:
    """Deal each event k other rows: the shares of them that it may beat, and how many events do.

    The counts are binomial means over all deals, and so give a geometric mean of their wealths.
    """
    k = min(int(others.sum() // own.sum()), _MOST_PARTNERS)
    chances = ((np.cumsum(others) - others / 2) / others.sum())[own > 0]
    counts = [
        math.comb(k, j) * (own[own > 0] @ np.exp(xlogy(j, chances) + xlog1py(k - j, -chances)))
        for j in range(k + 1)
    ]
    return np.arange(k + 1) / k, np.array(counts)
