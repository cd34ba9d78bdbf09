"""No label counts twice, and rows that repeat by chance are not refused."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_lives import Sign, independent

from riskbound import CertifiedClassifier, InputError, Monitor
from riskbound.monitoring import memory

pytestmark = pytest.mark.filterwarnings("ignore:Only .* have a label")
CERTIFICATE = independent().certificate


def draw(seed, size=400, levels=None, width=3):
    rng = np.random.default_rng(seed)
    X = (
        rng.normal(size=(size, width))
        if levels is None
        else rng.integers(levels, size=(size, width))
    )
    return X, ((X[:, 0] > 0) ^ (rng.random(size) < 0.1)) * 1.0


def joined(*batches):
    return map(np.concatenate, zip(*batches, strict=True))


@pytest.fixture
def monitor():
    return Monitor(Sign(), certificate=CERTIFICATE)


def counted(monitor):
    return [each["rows"] for each in monitor.status.rates[0]["history"]]


@pytest.mark.parametrize("levels", [None, 2, 8, 30])
@pytest.mark.parametrize("has_labels", [True, False])
def test_seen_rows_are_refused_and_new_ones_are_not(monitor, levels, has_labels):
    def give(X, y):
        monitor.update(X, y if has_labels else None)

    batches = [draw(seed, levels=levels) for seed in range(9)]
    for each in batches[:2]:
        give(*each)
    order = np.random.default_rng(0).permutation(400)
    for repeat in (
        [each[order] for each in batches[0]],
        joined(*batches[:3]),
        joined(*batches[2:0:-1]),
    ):
        with pytest.raises(InputError, match=r"batch [12]"):
            give(*repeat)
    if levels != 2:  # Nothing shows in eight cells, once they are shuffled.
        X, y = joined(*batches[:3])
        with pytest.raises(InputError, match="largely repeat"):
            give(X[1::2], y[1::2])
    for each in batches[2:]:
        give(*each)
    assert len(monitor.status.batches) == 9


def test_a_drift_towards_common_rows_is_no_overlap(monitor):
    for seed in range(4):
        monitor.update(*joined(draw(seed, 200), draw(seed, 200, levels=2)))
    assert len(monitor.update(*draw(9, levels=2)).batches) == 5


def test_corrected_labels_do_not_count_again(monitor):
    monitor.update(*(batch := draw(0)))
    with pytest.raises(InputError, match="count twice"):
        monitor.update(batch[0], 1 - batch[1])


@pytest.mark.parametrize(("size", "levels"), [(5, None), (400, 2)])
def test_a_corrected_label_shows_in_a_tiny_or_coarse_batch(monitor, size, levels):
    X, y = draw(0, size, levels)
    monitor.update(X)
    monitor.update(X, y)
    with pytest.raises(InputError, match="with labels changed"):
        monitor.update(X, np.r_[1 - y[:1], y[1:]])


def test_each_time_a_batch_comes_it_may_have_only_its_new_labels(monitor):
    X, y = draw(0)
    for half in 0, 1:
        monitor.update(X, np.where(np.arange(400) % 2 == half, y, np.nan))
    assert counted(monitor) == [200, 200]


def test_a_small_overlap_adds_no_evidence(monitor):
    X, y = draw(0)
    monitor.update(X, y)
    wrong, (X_new, y_new) = np.flatnonzero((X[:, 0] > 0) != y), draw(1)
    found = monitor.update(np.r_[X[wrong], X_new], np.r_[y[wrong], y_new])
    clean = Monitor(Sign(), certificate=CERTIFICATE)
    clean.update(X, y)
    assert found.rates[0]["evidence"] <= clean.update(X_new, y_new).rates[0]["evidence"] * (
        1 + 1e-9
    )


@pytest.mark.parametrize("levels", [None, 3])
def test_labels_may_come_later_and_in_steps(monitor, levels):
    X, y = draw(0, levels=levels)
    order = np.random.default_rng(0).permutation(400)
    assert not monitor.update(X).rates[0]["history"]
    monitor.update(draw(1, levels=levels)[0])
    for n_labelled in 100, 250, 400:
        status = monitor.update(X[order], np.where(np.arange(400) < n_labelled, y, np.nan)[order])
        assert status.batches[-1]["repeats"] == 1
    assert counted(monitor) == [100, 150, 150]
    assert sum(each["errors"] for each in status.batches) == np.sum((X[:, 0] > 0) != y)
    for labels in y, None:
        with pytest.raises(InputError, match="those of batch"):
            monitor.update(X, labels)


def test_only_the_labelled_rows_may_come_later(monitor):
    X, y = draw(0)
    monitor.update(X)
    monitor.update(X[:300], y[:300])
    monitor.update(X[300:], y[300:])
    assert counted(monitor) == [300, 100]


def test_a_panel_may_stay_as_it_was(monitor):
    X, y = draw(0)
    for month in range(3):
        X[month] += 1
        monitor.update(X, y, groups=np.arange(400))
    with pytest.raises(InputError, match="those of batch 3"):
        monitor.update(X, y, groups=np.arange(400))
    with pytest.raises(InputError, match="count twice"):
        monitor.update(*joined((X, y), draw(1)), groups=np.arange(800) % 400)


def test_a_growing_list_of_groups_is_no_panel(monitor):
    monitor.update(*draw(0), groups=np.arange(400))
    X, y = joined(draw(0), draw(1))
    with pytest.raises(InputError, match="count twice"):
        monitor.update(X[::-1], y[::-1], groups=np.arange(800)[::-1])


def test_the_rows_of_the_fit_are_refused():
    X, y = draw(0, 1000)
    monitor = Monitor(CertifiedClassifier(family="logistic").fit(pl.DataFrame(X), y))
    for labels in y[:300], 1 - y[:300], None:
        with pytest.raises(InputError, match="fitted"):
            monitor.update(pl.DataFrame(X[:300]), labels)
    assert not monitor.status.batches


def skewed(seed, size, tail):
    """Coarse rows. The shorter the tail, the more of them are the common ones."""
    rng = np.random.default_rng(seed)
    X = rng.geometric(1 - tail, (size, 4)) * 1.0
    return X, (X[:, 0] > 1) ^ (rng.random(size) < 0.05)


@pytest.mark.parametrize("tail", [0.7, 0.85])
def test_a_source_that_drifts_to_common_rows_can_raise_the_alarm(tail):
    model = CertifiedClassifier(family="logistic", independent=True).fit(*skewed(0, 3000, tail))
    monitor = Monitor(model)
    for seed in range(1, 4):
        monitor.update(*skewed(seed, 1000, tail))
    for seed in range(4, 9):
        X, y = skewed(seed, 1000, tail - 0.1)
        status = monitor.update(X, y ^ (np.arange(1000) % 3 == 0))
    assert status.alarm
    with pytest.raises(InputError, match="fitted"):
        monitor.update(*skewed(0, 3000, tail))


def test_a_break_is_found_once_every_row_may_be_a_copy():
    monitor = Monitor(Sign(), certificate=replace(CERTIFICATE, details={"copies": 1}))
    for seed in range(8):
        assert not monitor.update(*draw(seed, levels=8)).alarm
    X, y = draw(8, levels=8)
    assert monitor.update(X, np.where(np.arange(400) % 5, y, 1 - y)).alarm


def test_a_form_that_fails_to_one_known_row_is_shown():
    X, y = draw(0, 1000)
    monitor, (X_new, y_new) = Monitor(CertifiedClassifier(family="logistic").fit(X, y)), draw(1)
    X_new[:200] = X[0]
    assert monitor.update(X_new, y_new).batches[0]["score"]["shift"] == "large"


def test_the_groups_of_the_fit_may_be_as_they_were():
    X, y = draw(0, 900)
    model = CertifiedClassifier(family="logistic").fit(X, y, groups=np.arange(900) % 300)
    with pytest.raises(InputError, match="fitted"):
        Monitor(model).update(X[600:], y[600:], groups=np.arange(300))
    X, y = joined((X[600:750], y[600:750]), draw(1, 150))
    status = Monitor(model).update(X, 1 - y, groups=np.arange(300))
    assert {each["groups"] for each in status.rates if each["raised"]} == {"known"}
    assert "although nothing has changed" in str(status)


def test_a_time_is_the_same_in_any_unit():
    class Guess(Sign):
        def predict(self, X):
            return np.zeros(len(X), int)

    days = pl.Series("day", np.datetime64("2024-01-01") + np.arange(50))
    (monitor := Monitor(Guess())).update(days.to_frame())
    for unit in "ms", "ns":
        with pytest.raises(InputError, match="batch 1"):
            monitor.update(days.cast(pl.Datetime(unit)).to_frame())


def test_a_full_memory_still_finds_old_rows(monitor, monkeypatch):
    monkeypatch.setattr(memory, "MOST_ROWS", 500)
    for seed in range(10):
        monitor.update(*draw(seed))
    assert len(monitor._state.labelled.rows.hashes) == 500
    with pytest.raises(InputError, match="largely repeat"):
        monitor.update(*(each[50:350] for each in draw(0)))


@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 5)))
def test_taking_out_earlier_rows_leaves_the_others(earlier, later):
    counts, rows = memory.RowCounts(), np.array(later + earlier, np.uint64)
    counts.add(np.array(earlier, np.uint64))
    assert sorted(rows[counts.lacks(rows)]) == sorted(later)
    counts.add(np.array([9], np.uint64))
    assert counts.lacks(rows) is None
