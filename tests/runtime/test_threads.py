import _thread
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from problems import blobs
from threadpoolctl import threadpool_info

from riskbound import SVC, LogisticRegression
from riskbound.runtime.progress import listening
from riskbound.runtime.threads import MAX_THREADS, parallel_map, spans, threads, together


@given(st.integers(0, 500), st.integers(1, 60))
def test_spans_cover_the_range_once(length, step):
    pieces = [range(length)[span] for span in spans(length, step)]
    assert [i for piece in pieces for i in piece] == list(range(length))
    assert max(map(len, pieces)) <= step


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_nested_maps_keep_their_order_and_their_limit(n_jobs):
    running, most = set(), []

    def leaf(value):
        running.add(value)
        most.append(len(running))
        time.sleep(0.001)
        running.remove(value)
        return value

    with threads(n_jobs):
        rows = parallel_map(lambda i: parallel_map(leaf, range(5 * i, 5 * i + 5)), range(7))
    assert_array_equal(np.ravel(rows), range(35))
    assert max(most) <= n_jobs


@pytest.mark.skipif(MAX_THREADS < 2, reason="one core")
def test_a_thread_that_waits_joins_the_work_that_it_waits_for():
    started, both = threading.Event(), threading.Barrier(2, timeout=60)

    def meet(_):
        started.set()
        both.wait()
        return threading.get_ident()

    with threads(2):
        _, workers = together(lambda: started.wait(60), lambda: parallel_map(meet, range(2)))
    assert threading.get_ident() in workers
    assert len(set(workers)) == 2


def test_a_failure_is_raised_and_stops_the_other_tasks():
    started = []

    def task(index):
        started.append(index)
        time.sleep(0.001)
        return 1 / (index - 3)

    with threads(2), pytest.raises(ZeroDivisionError):
        parallel_map(task, range(1000))
    assert len(started) < 1000


@pytest.mark.parametrize("model", [SVC(C=100), LogisticRegression()], ids=repr)
def test_ctrl_c_ends_a_fit_and_leaves_blas_as_it_was(model):
    before, reports = threadpool_info(), []

    def interrupt_once(fraction):
        reports.append(fraction)
        if len(reports) == 1:
            _thread.interrupt_main()

    assert threading.current_thread() is threading.main_thread()
    with listening(interrupt_once), pytest.raises(KeyboardInterrupt):
        model.fit(*blobs(4000, 20, 8))
    assert len(reports) < 28
    assert not hasattr(model, "classes_")
    assert threadpool_info()[: len(before)] == before


def _intercept(_=None):
    return SVC(n_jobs=2).fit(*blobs(1500, 5)).intercept_[0]


def test_fits_may_run_at_once():
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(_intercept, range(6))) == {_intercept()}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_forked_child_can_fit():
    expected, context = _intercept(), multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=lambda: results.put(_intercept()), daemon=True).start()
    assert results.get(timeout=120) == expected
