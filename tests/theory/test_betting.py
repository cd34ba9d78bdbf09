import itertools
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from riskbound.theory import auc_lower_limit, betting_lower_limit, binomial_upper_limit
from riskbound.theory.betting import _by_score, _dealt, _matching_bet

SCORES = st.lists(st.integers(0, 3), min_size=1, max_size=3)


def test_the_check_value():
    values = [1] * 70 + [0.5] * 20 + [0] * 10
    assert betting_lower_limit(values, 0.05, stake=0.5) == pytest.approx(0.7082803, abs=5e-8)


@pytest.mark.parametrize(("stake", "log_delta"), [(0.05, -3), (0.5, -7), (0.98, -3), (0.9, -800)])
def test_the_root_agrees_with_mpmath_and_lies_on_the_safe_side(stake, log_delta):
    values = np.random.default_rng(0).beta(4, 1, 200)

    def excess(mean):
        stakes = (1 - mpmath.mpf(stake) + stake * mpmath.mpf(v) / mean for v in values)
        return mpmath.fsum(map(mpmath.log, stakes)) + log_delta

    with mpmath.workdps(40):
        exact = mpmath.findroot(excess, (0.001, 1), solver="anderson")
    assert 0 <= exact - betting_lower_limit(values, log_delta=log_delta, stake=stake) < 1e-9


@pytest.mark.parametrize("rows", [1, 7, 60])
def test_it_never_beats_the_exact_limit_for_zeros_and_ones(rows):
    for ones in range(rows + 1):
        limit = betting_lower_limit(np.arange(rows) < ones, 0.05)
        assert 0 <= limit <= 1 - binomial_upper_limit(rows - ones, rows, 0.05) + 1e-9


def wealth(own, others, stake, auc):
    events = np.arange(len(own) + len(others)) < len(own)
    return math.exp(_matching_bet(*_by_score(events, np.r_[own, others]))(stake)(auc))


@given(SCORES, SCORES, SCORES, st.integers(0, 3))
def test_the_product_is_the_mean_over_all_matchings(own, others, more, blanks):
    others = [*others, *more, 1]
    wins, expected = [], []
    for partners in itertools.permutations([*others, *[-1] * blanks], len(own)):
        wins.append(np.prod((1 + np.sign(np.subtract(own, partners))) / 2))
        expected.append(0.7 ** sum(partner >= 0 for partner in partners))
    found = wealth(own, others, len(others) / (len(others) + blanks), 0.7)
    assert found == pytest.approx(np.mean(wins) / np.mean(expected), abs=1e-12)


@pytest.mark.parametrize("stake", [0.1, 0.6, 0.98])
def test_the_bet_is_fair_at_the_true_auc(stake):
    high, low = np.array([0.1, 0.3, 0.6]), np.array([0.5, 0.3, 0.2])
    auc, mean = high @ (np.cumsum(low) - low / 2), 0
    for drawn in itertools.product(range(3), repeat=5):
        own, others = list(drawn[:2]), list(drawn[2:])
        mean += high[own].prod() * low[others].prod() * wealth(own, others, stake, auc)
    assert mean == pytest.approx(1)


@given(st.integers(0, 2**32), st.sampled_from([0, 1, 9]), st.booleans())
def test_the_auc_limit_ignores_order_scale_and_naming(seed, digits, identical):
    rng = np.random.default_rng(seed)
    events = np.r_[True, False, rng.random(99) < rng.random()]
    scores = (rng.normal(size=101) + 3 * rng.random() * events).round(digits)
    limit, order = auc_lower_limit(events, scores, 0.05, identical=identical), rng.permutation(101)
    assert 0 <= limit < roc_auc_score(events, scores)
    assert limit == auc_lower_limit(
        ~events[order], -np.exp(scores[order]), 0.05, identical=identical
    )
    assert auc_lower_limit(events, scores, 0.001, identical=identical) <= limit


def test_a_deal_keeps_the_auc_and_the_number_of_events():
    rng = np.random.default_rng(0)
    events = rng.random(500) < 0.1
    scores = (rng.normal(size=500) + events).round()
    values, counts = _dealt(*_by_score(events, scores))
    assert counts.sum() == pytest.approx(events.sum())
    assert np.average(values, weights=counts) == pytest.approx(roc_auc_score(events, scores))


def test_nothing_is_shown_by_no_rows_or_one_class():
    assert betting_lower_limit([], 0.05) == betting_lower_limit([0, 0], 0.05) == 0
    assert auc_lower_limit([], [], 0.05) == auc_lower_limit([1, 1], [0.2, 0.3], 0.05) == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda: betting_lower_limit([0.5, 1.5], 0.05),
        lambda: betting_lower_limit([np.nan], 0.05),
        lambda: betting_lower_limit([0.5], 0.05, stake=1),
        lambda: auc_lower_limit([0.2, 0.9], [0, 1], 0.05),
        lambda: auc_lower_limit(["no", "yes"], [0, 1], 0.05),
        lambda: auc_lower_limit([0, 1], [0.5, np.nan], 0.05),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(ValueError, match="must"):
        call()
