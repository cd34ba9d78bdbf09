"""A real scheduler, with two worker processes on loopback."""

import json
import os
import signal
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import riskbound as rb
from riskbound.design import partitioned
from riskbound.design.parts import Parts
from riskbound.runtime import cluster
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import listening

PATIENCE = 300  # Seconds. Only a test that has failed waits this long.


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Not the usual port.
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local, timeout=PATIENCE) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = 1 * (X @ [1, -1, 0.5, 0] + rng.logistic(size=3000) > 0)
    return X[np.argsort(y)], np.sort(y)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(partitioned, "SAMPLE_VALUES", 2000)


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def tasks_run(client):
    counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    return sum(counts.values())


@pytest.mark.parametrize("chunks", [(3000,), (0, 1, 1200, 0, 1799), (300,) * 10], ids=len)
def test_coefficients_are_those_in_memory(client, rows, chunks):
    X, y = rows
    before = tasks_run(client)
    for model in rb.LogisticRegression(tol=1e-10), rb.LinearDiscriminantAnalysis():
        wanted = model.fit(X, y).coef_
        model.fit(da.from_array(X, (chunks, -1)), da.from_array(y, (chunks,)))
        assert_allclose(model.coef_, wanted, rtol=1e-6)
    assert tasks_run(client) > before + len(chunks)


def test_standard_errors_are_those_in_memory(client, rows):
    table = pd.DataFrame(rows[0], columns=[*"abcd"]).assign(y=rows[1])
    found, wanted = (rb.logit("y ~ .", each) for each in (dd.from_pandas(table, 3), table))
    assert_allclose([found.coef, found.se], [wanted.coef, wanted.se], rtol=1e-6)


@pytest.mark.parametrize("method", ["holdout", "none"])
def test_a_search_in_memory_spreads_and_ends_alike(client, rows, method, monkeypatch):
    def search():
        grid = {"C": [0.0001, 0.001, 0.01, 1.0]}
        return rb.CertifiedClassifier(rb.LogisticRegression(), grid, method=method).fit(*rows)

    before, spread = tasks_run(client), search()
    assert tasks_run(client) >= before + 4
    monkeypatch.setattr(cluster, "current_client", lambda: None)
    alone = search()
    assert (spread.results_, spread.certificate_) == (alone.results_, alone.certificate_)
    assert_allclose(spread.best_estimator_.coef_, alone.best_estimator_.coef_, rtol=1e-10)


def test_the_command_line_on_an_existing_cluster(client, run, parts, monkeypatch):
    arguments = ["fit", parts / "*.parquet", "--target", "y", "--model", "lda", "--json"]
    before = tasks_run(client)
    status, out, err = run(*arguments, "--scheduler", client.scheduler.address)
    assert (status, err) == (0, "")
    assert tasks_run(client) > before
    assert json.loads(out)["certificate"]["bound"] < 0.3


def test_one_file_s_search_is_the_same_on_a_cluster(client, run, parts, monkeypatch):
    arguments = ["fit", parts / "2.parquet", "--target", "y", "--model", "svm", "--json"]
    before, spread = tasks_run(client), run(*arguments, "--scheduler", client.scheduler.address)
    assert spread[0] == 0
    assert tasks_run(client) > before + 2
    monkeypatch.setattr(cluster, "current_client", lambda: None)
    assert spread == run(*arguments)


def test_a_worker_with_another_version(client, run, parts, rows):
    def pretend(version):
        client.run(lambda: setattr(__import__("riskbound"), "__version__", version))

    pretend("0.0.1")
    try:
        address = client.scheduler.address
        status, _, err = run("fit", parts / "*.csv", "--target", "y", "--scheduler", address)
        assert status == 2
        assert "has riskbound 0.0.1" in err
        with pytest.raises(InputError, match=r"has riskbound 0\.0\.1"):
            rb.LogisticRegression().fit(da.from_array(rows[0]), rows[1])
    finally:
        pretend(rb.__version__)


def test_paths_are_relative_to_the_command_and_not_the_workers(client, run, parts, monkeypatch):
    monkeypatch.chdir(parts)
    options = ["--target", "y", "--model", "lda", "--scheduler", client.scheduler.address]
    assert run("fit", "*.parquet", *options)[::2] == (0, "")


def test_rows_that_the_workers_hold_are_not_kept_again(client, rows, monkeypatch):
    X, y = da.from_array(rows[0], (1000, -1)).persist(), da.from_array(rows[1], 1000).persist()
    monkeypatch.delattr(Parts, "kept")
    assert rb.LogisticRegression().fit(X, y).converged_


def test_a_lazy_prediction_outlives_the_array_that_it_was_given(client, rows):
    model = rb.LogisticRegression().fit(*rows)
    X = (da.from_array(rows[0], (1000, -1)) * 1).persist()
    keys, lazy = [key for (key,) in X.__dask_keys__()], model.predict(X)
    del X
    client.submit(os.getpid, pure=False).result()  # Any release has now been sent.
    assert all(key in client.futures for key in keys)
    assert (lazy.compute() == model.predict(rows[0])).all()


@pytest.mark.parametrize("work", ["fit", "keep"])
def test_an_interruption_cancels_the_pass(client, rows, monkeypatch, tmp_path, work):
    def slowly(block, block_id=None):
        (tmp_path / str(block_id[0])).touch()
        time.sleep(0.3)
        return block

    def interrupt_once_begun():
        if len(list(tmp_path.iterdir())) > 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(cluster, "stop_if_cancelled", interrupt_once_begun)
    X = da.from_array(rows[0], (10, -1)).map_blocks(slowly, meta=rows[0][:0])
    with pytest.raises(KeyboardInterrupt) as _traceback:  # Held on to, as a notebook does.
        rb.LogisticRegression().fit(X, rows[1]) if work == "fit" else Parts.of(X).kept(0)
    wait_until(lambda: not any(client.processing().values()))
    assert len(list(tmp_path.iterdir())) < X.npartitions


def test_a_scheduler_that_is_lost():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}

    def work_until_it_is_gone(local):
        with cluster.connected(local.scheduler_address):
            own = cluster.current_client()
            local.close()
            wait_until(lambda: own.status != "running")
            Parts([1, 2]).fold()

    with (
        LocalCluster(n_workers=1, processes=False, silence_logs=50, **options) as local,
        pytest.raises(InputError, match="stopped answering"),
    ):
        work_until_it_is_gone(local)


def test_a_worker_killed_in_mid_fit(client, rows):
    X, y = da.from_array(rows[0], (300, -1)), da.from_array(rows[1], 300)
    wanted = rb.LogisticRegression(tol=1e-10).fit(X, y)
    pids, killed = client.run(os.getpid), []

    def kill_after_the_first_step(_):
        if not killed:
            held = client.has_what()
            killed.append(pids[max(pids, key=lambda worker: len(held[worker]))])
            os.kill(killed[0], signal.SIGKILL if hasattr(signal, "SIGKILL") else signal.SIGTERM)

    with listening(kill_after_the_first_step):
        found = rb.LogisticRegression(tol=1e-10).fit(X, y)
    assert killed
    assert found.n_iter_ == wanted.n_iter_ > 1
    assert_allclose(found.coef_, wanted.coef_, rtol=1e-12)
    client.wait_for_workers(2, timeout=PATIENCE)  # A restart that is under way would not close.
