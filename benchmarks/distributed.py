"""Logistic regression on a Dask cluster of two workers, each capped at 1.5 GB.

    python -m benchmarks.distributed scale --rows 20000000   # Parquet larger than the memory
    python -m benchmarks.distributed race --rows 1000000     # against dask-glm

`scale` writes 408 bytes a row to a temporary folder, and removes them.
"""

import argparse
import os
import pickle
import signal
import tempfile
import time
import warnings
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import psutil
from distributed import Client, KilledWorker, LocalCluster, wait
from scipy.special import expit

from riskbound import LogisticRegression
from riskbound.design.parts import Parts
from riskbound.runtime import graphs

WIDTH, PART_ROWS, MEMORY_LIMIT = 50, 100_000, "1.5GB"
SAME_OBJECTIVE = 1e-6  # Relative.
REPEATS, PEER_SECONDS = 3, 60
# For each of the peer's algorithms, settings from the loosest. The first to reach the goal counts.
LADDERS = {
    "admm": [{"lamduh": 0.0, "max_iter": steps} for steps in (1, 3)],
    "newton": [{"tol": tol} for tol in (1.0, 1e-1, 1e-2, 1e-4)],
    "lbfgs": [{"max_iter": steps} for steps in (12, 20, 33, 55, 100)],
}


def truth():
    """Columns with correlations of 0.7^distance and scales from 0.1 to 10, and their slopes."""
    rng, scales = np.random.default_rng(0), np.logspace(-1, 1, WIDTH)
    distances = np.abs(np.subtract.outer(range(WIDTH), range(WIDTH)))
    return np.linalg.cholesky(0.7**distances).T * scales, rng.normal(size=WIDTH) * 0.3 / scales


def part(index):
    (mixing, slopes), rng = truth(), np.random.default_rng([1, index])
    X = rng.normal(size=(PART_ROWS, WIDTH)) @ mixing
    return X, (rng.random(PART_ROWS) < expit(X @ slopes - 1)).astype(np.int64)


def write_part(folder, index):
    X, y = part(index)
    table = pl.DataFrame(X, [f"x{j}" for j in range(WIDTH)]).with_columns(y=y)
    table.write_parquet(Path(folder, f"{index:05}.parquet"), compression="uncompressed")


@contextmanager
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": MEMORY_LIMIT}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Not the usual port.
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        X, y = part(0)  # Loads the compiled code, for either memory order.
        for rows in X[:4000], np.asfortranarray(X[:4000]):
            LogisticRegression().fit(da.from_array(rows, (500, -1)), y[:4000])
        yield client


@contextmanager
def passes():
    """For each pass: its seconds, the bytes sent with each task, and those of its result."""
    records, fold, pickled, sent = [], Parts.fold, graphs._pickled, []

    def measured(self, *merge):
        sent.clear()
        start, total = time.perf_counter(), fold(self, *merge)
        records.append((time.perf_counter() - start, len(sent[0]), len(pickle.dumps(total))))
        return total

    Parts.fold = measured
    graphs._pickled = lambda value: sent.append(pickled(value)) or sent[-1]
    try:
        yield records
    finally:
        Parts.fold, graphs._pickled = fold, pickled


def cpu_seconds(client):
    """Of this process, which is also the scheduler's, and of the workers together."""
    return np.array([time.process_time(), sum(client.run(time.process_time).values())])


def worker_pids(client):
    return client.run(os.getpid, on_error="ignore")


def between_workers(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status")
    if not status.exists():
        return psutil.Process(pid).memory_info().rss / 1e6
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def scale(n_parts, folder):
    with tempfile.TemporaryDirectory(dir=folder) as files:
        for index in range(n_parts):
            write_part(files, index)
        size = sum(file.stat().st_size for file in Path(files).iterdir())
        print(f"{n_parts * PART_ROWS:,} × {WIDTH} in {n_parts} files, {size / 1e9:.2f} GB")
        with cluster() as client:
            table, pids = dd.read_parquet(files), worker_pids(client)
            moved, cpu, start = between_workers(client), cpu_seconds(client), time.perf_counter()
            with passes() as records:
                model = LogisticRegression().fit(table.drop(columns="y"), table["y"])
            seconds, cpu = time.perf_counter() - start, cpu_seconds(client) - cpu
            print(
                f"{seconds:.1f} s; CPU: client and scheduler {cpu[0]:.1f} s, workers {cpu[1]:.1f} s"
            )
            print(f"{len(records)} passes over {table.npartitions} partitions")
            for record in records:
                print("  {:.1f} s, {:,} bytes with each task, {:,} back".format(*record))
            print(f"Between the workers: {(between_workers(client) - moved) / 1e6:.1f} MB")
            peaks = [f"{peak_megabytes(pid):.0f}" for pid in (*pids.values(), psutil.Process().pid)]
            print(f"Peak memory: workers {peaks[0]} and {peaks[1]} MB, client {peaks[2]} MB")
            print("No worker was restarted:", pids == worker_pids(client))
    error = np.abs(model.coef_[0] - truth()[1]) * np.logspace(-1, 1, WIDTH)
    print(f"Converged: {model.converged_}; largest error of a standardised slope {error.max():.4f}")


def held(n_parts, *, ones):
    """X and y, alone in the workers' memory. The peer's intercept is a column of ones."""

    def block(index):
        X, y = part(index)
        return np.c_[X, np.ones(len(X))] if ones else X, y

    blocks = [dask.delayed(block, nout=2)(index) for index in range(n_parts)]
    X = da.concatenate([da.from_delayed(X, (PART_ROWS, WIDTH + ones), float) for X, _ in blocks])
    y = da.concatenate([da.from_delayed(y, (PART_ROWS,), np.int64) for _, y in blocks])
    wait(both := dask.persist(X, y))
    return both


def loss(scores, y):
    return float((da.logaddexp(0, scores) - y * scores).sum().compute())


def timed(fit):
    start, result = time.perf_counter(), fit()
    return time.perf_counter() - start, result


@contextmanager
def time_limit(seconds):
    """Workers that are near their cap pause, and may never go on."""

    def expire(*_):
        raise TimeoutError(f"no end after {seconds} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def our_race(n_parts):
    """The best time, and the loss."""
    X, y = held(n_parts, ones=False)
    model = LogisticRegression(C=np.inf)
    seconds = min(timed(partial(model.fit, X, y))[0] for _ in range(REPEATS))
    return seconds, loss(X @ model.coef_[0] + model.intercept_[0], y)


def climb(algorithm, ladder, X, y, goal, fastest):
    """The last settings tried, their best time, and how far their loss is above the goal.

    A ladder is left once it is slower than the `fastest` that reached the goal.
    """
    for settings in ladder:
        fit = partial(algorithm, X, y, **settings)
        with time_limit(PEER_SECONDS):
            seconds, coef = timed(fit)
            excess = loss(X @ np.asarray(coef), y) / goal - 1
        if excess <= SAME_OBJECTIVE or seconds >= fastest:
            break
    if excess <= SAME_OBJECTIVE and seconds < 1.5 * fastest:  # A contender, noise allowed for.
        with time_limit(PEER_SECONDS * (REPEATS - 1)):
            seconds = min(seconds, *(timed(fit)[0] for _ in range(REPEATS - 1)))
    return settings, seconds, excess


def race(n_parts, _):
    """With no penalty, since dask-glm's Newton method has none. Both get rows already in memory."""
    from dask_glm import algorithms

    warnings.filterwarnings("ignore", module="dask")
    with cluster() as client:
        ours, goal = our_race(n_parts)
        print(f"{n_parts * PART_ROWS:,} × {WIDTH}. riskbound: {ours:.2f} s, loss {goal:.3f}")
        rows, fastest = None, np.inf
        for name, ladder in LADDERS.items():
            pids, rows = worker_pids(client), rows or held(n_parts, ones=True)
            try:
                found = climb(getattr(algorithms, name), ladder, *rows, goal, fastest)
            except (KilledWorker, CancelledError, OSError) as error:
                verdict = f"cannot finish ({type(error).__name__}: {str(error)[:60]})"
                rows = None
            else:
                settings, seconds, excess = found
                is_there = excess <= SAME_OBJECTIVE
                fastest = min(fastest, seconds) if is_there else fastest
                verdict = f"{settings}: {seconds:.2f} s, loss {excess:+.1e} relatively: "
                verdict += f"{seconds / ours:.1f}×" if is_there else "short of it"
            if pids != worker_pids(client):
                verdict += f"; a worker passed its {MEMORY_LIMIT} and was killed"
            print(f"dask-glm {name} {verdict}", flush=True)
            if rows is None:
                client.restart()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["scale", "race"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--folder", help="where to put the temporary files")
    arguments = parser.parse_args()
    {"scale": scale, "race": race}[arguments.what](arguments.rows // PART_ROWS, arguments.folder)


if __name__ == "__main__":
    main()
