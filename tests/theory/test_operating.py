"""The rank rule and Learn-then-Test, against check values and exact sums."""

import mpmath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from riskbound import InputError, theory
from riskbound.theory import binomial_upper_limit as upper


def tail(k, n, rate):
    with mpmath.workdps(40):
        p = mpmath.mpf(rate)
        return sum(mpmath.binomial(n, i) * p**i * (1 - p) ** (n - i) for i in range(k + 1))


@pytest.mark.parametrize(
    ("rows", "rate", "delta", "allowed", "limit"),
    [
        (59, 0.05, 0.05, 0, 0.04950761),
        (200, 0.1, 0.025, 11, 0.09627764),
        (1000, 0.01, 0.05, 4, 0.00912995),
    ],
)
def test_the_rank_rule_gives_its_check_values(rows, rate, delta, allowed, limit):
    assert theory.allowed_losses(rows, rate, delta) == allowed
    assert upper(allowed, rows, delta) == pytest.approx(limit, abs=5e-9)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 400), st.floats(0.001, 0.9), st.floats(1e-6, 0.3))
def test_the_allowed_losses_are_the_most_whose_tail_is_within_delta(rows, rate, delta):
    allowed = theory.allowed_losses(rows, rate, delta)
    assert (allowed is None) == (rows < theory.rows_to_show(rate, delta))
    last = -1 if allowed is None else allowed
    assert tail(last, rows, rate) <= delta < tail(last + 1, rows, rate)


def test_the_fewest_rows():
    assert theory.allowed_losses(58, 0.05, 0.05) is None
    assert [theory.rows_to_show(0.05, delta) for delta in (0.05, 0.025)] == [59, 72]


@pytest.mark.parametrize(("rate", "true_rate"), [(0.2, 0.1), (0.2, 0.15), (0.02, 0.01), (0.5, 0.3)])
def test_the_rows_to_show_a_rate_do_so_about_four_times_in_five(rate, true_rate):
    rows = theory.rows_to_show(rate, 0.025, true_rate)
    assert 0.76 < binom.cdf(theory.allowed_losses(rows, rate, 0.025), rows, true_rate) < 0.88


def test_learn_then_test_stops_at_the_first_p_value_above_delta():
    assert float(tail(12, 100, 0.2)) == pytest.approx(0.02532875, abs=5e-9)
    counts = [(0, 50), (12, 100), (0, 500)]
    assert [theory.learn_then_test(counts, 0.2, each) for each in (0.025328, 0.025329)] == [1, 3]
    assert theory.learn_then_test([(0, 0), (0, 500)], 0.2, 0.05) == 0


def test_the_precision_limit_gives_its_check_value():
    limits = 1 - upper(11, 200, 0.025), upper(240, 800, 0.0125), 1 - upper(800, 1000, 0.0125)
    assert theory.precision_limit(*limits) == pytest.approx(0.35770800, abs=5e-9)
    assert theory.precision_limit(0.0, 0.0, 0.5) == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda: theory.allowed_losses(100, 5, 0.05),
        lambda: theory.allowed_losses(-1, 0.1, 0.05),
        lambda: theory.learn_then_test([(5, 3)], 0.1, 0.05),
        lambda: theory.rows_to_show(0.1, 0.95 + 1),
        lambda: theory.rows_to_show(0.1, 0.05, true_rate=0.1),
        lambda: theory.precision_limit(90, 0.1, 0.1),
    ],
)
def test_impossible_arguments_are_refused(call):
    with pytest.raises(InputError):
        call()
