from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from riskbound.certification.evidence.limits import Limit, _misranked, p_value
from riskbound.monitoring.e_process import ODDS_RATIOS, EProcess, Observed


def observed(losses, last=0, length=1.0):
    return Observed(np.array(losses, float), np.broadcast_to(last, len(losses)), length)


def evidence(limit, batches):
    process = EProcess()
    for number, losses in enumerate(batches, 1):
        process.add(limit, number, [observed(losses)], is_grouped=False)
    return np.exp(process.log_evidence)


def test_values_that_were_computed_elsewhere():
    batches = [np.arange(500) < errors for errors in (50, 60, 70)]
    found = [evidence(0.1, batches[:count]) for count in (1, 2, 3)]
    assert found == pytest.approx([0.11315664, 0.45427478, 9.32127067], rel=1e-7)


def test_at_the_limit_its_expectation_is_the_weight_that_was_staked():
    """Over every outcome of three batches of three rows."""
    total = sum(
        binom.pmf(errors, 3, 0.2).prod() * evidence(0.2, [np.arange(3) < k for k in errors])
        for errors in product(range(4), repeat=3)
    )
    assert total == pytest.approx(1 / 2 + 1 / 6 + 1 / 12)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_no_loss_with_the_limit_for_its_mean_wins(values):
    assert np.mean([evidence(np.mean(values), [[each]]) for each in values]) <= 0.5 + 1e-12


def test_it_neither_overflows_nor_forgets_how_to_rise():
    process = EProcess()
    for number in range(1, 101):
        process.add(0.3, number, [observed(np.zeros(100_000))], is_grouped=False)
    process.add(0.3, 101, [observed(np.ones(100_000))], is_grouped=False)
    assert process.log_evidence == pytest.approx(1e5 * np.log(4 / 1.9) - np.log(5 * 101 * 102))


@given(st.integers(0, 10**6))
def test_each_product_counts_a_group_once(seed):
    rng, process, visits, batches = np.random.default_rng(seed), EProcess(), np.zeros(9, int), []
    for number in range(1, 6):
        groups = rng.permutation(9)[: rng.integers(1, 9)]
        batches.append(dict(zip(groups, losses := rng.random(len(groups)), strict=True)))
        process.add(0.2, number, [observed(losses, visits[groups])], is_grouped=True)
        visits[groups] = number

    def alone(start):
        first = {group: loss for batch in batches[start:][::-1] for group, loss in batch.items()}
        products = ODDS_RATIOS ** sum(first.values()) / (0.8 + 0.2 * ODDS_RATIOS) ** len(first)
        return products.mean() / (start + 1) / (start + 2)

    assert np.exp(process.log_evidence) == pytest.approx(max(map(alone, range(5))))


def test_the_weakest_test_counts_and_runs_count_once():
    process, single = EProcess(), [1, 1, 1, 0]
    process.add(0.1, 1, [observed(np.ones(99)), observed(single * 3, length=3)], is_grouped=False)
    assert np.exp(process.log_evidence) == pytest.approx(evidence(0.1, [single]))


@pytest.mark.parametrize("errors", [0, 9, 10, 25, 100])
def test_the_test_of_a_share_is_exact(errors):
    exact = binomtest(errors, 100, 0.1, alternative="greater").pvalue
    assert p_value(np.arange(100) < errors, Limit("recall", 0.9)) == pytest.approx(exact)


@pytest.mark.parametrize("high", [1.0, 0.7])
def test_the_test_of_a_fractional_loss_is_valid(high):
    counts, limit = np.arange(61), Limit("brier", 0.2 * high)
    found = np.array([p_value(high * (np.arange(60) < k), limit) for k in counts])
    chances = binom.pmf(counts, 60, 0.2)
    assert all(chances[found <= level].sum() <= level * (1 + 1e-9) for level in found)
    assert found[30] < 0.01


@pytest.mark.parametrize("sizes", [(3, 7), (7, 3), (4, 4)])
def test_dealt_pairs_lose_what_the_auc_leaves(sizes):
    rng = np.random.default_rng(0)
    means = [
        _misranked(rng.integers(3, size=sizes[0]), 1 + rng.integers(3, size=sizes[1])).mean()
        for _ in range(2000)
    ]
    assert np.mean(means) == pytest.approx(1 / 9 + 0.5 * 2 / 9, abs=0.015)
