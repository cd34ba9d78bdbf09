"""python -m benchmarks.wide [COLUMNS ...]: reading and fitting wide files, and many classes.

Times are this process's CPU seconds, without the imports and the compilation.
"""

import os
import sys
import time
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from riskbound import read_table
from riskbound.cli import main
from riskbound.tables.io.limits import MOST_CLASSES, MOST_COLUMNS

ROWS = 30
CELLS = {
    "measurements": lambda rng, shape: rng.normal(size=shape).round(4).astype(str),
    "counts with gaps": lambda rng, shape: rng.choice(["0", "1", "2", "NA"], shape),
    "words": lambda rng, shape: rng.choice(["AA", "AG", "GG"], shape),
}


def write(cells, labels):
    names = [f"x{j}" for j in range(cells.shape[1])]
    rows = [
        [*names, "y"],
        *([*row, f"c{y}"] for row, y in zip(cells.tolist(), labels, strict=True)),
    ]
    Path("data.csv").write_text("".join(",".join(row) + "\n" for row in rows))


def seconds(work, *arguments):
    start = time.process_time()
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        try:
            work(*arguments)
        except SystemExit as ending:
            if ending.code:
                raise RuntimeError(f"{arguments} failed") from None
    return time.process_time() - start


def times():
    fit = "fit data.csv --target y --model logistic -o model.rbm --force"
    commands = [fit, "predict model.rbm data.csv"]
    found = [seconds(read_table, "data.csv"), *(seconds(main, each.split()) for each in commands)]
    return " | ".join(f"{each:.1f} s" for each in found)


def write_classes(rng, n_classes):
    labels = np.arange(10 * n_classes) % n_classes
    x = rng.normal(size=(n_classes, 10))[labels] + rng.normal(size=(len(labels), 10))
    write(x.round(4).astype(str), labels)


def run(widths):
    rng = np.random.default_rng(0)
    for n_classes in (2, 30):  # Compile.
        write_classes(rng, n_classes)
        times()
    print("| File | `read_table` | `fit --model logistic` | `predict` |\n|---|---|---|---|")
    for width in widths:
        for kind, draw in CELLS.items():
            if width <= 10_000 or kind == "measurements":
                write(draw(rng, (ROWS, width - 1)), np.arange(ROWS) % 2)
                print(f"| {ROWS} rows, {width:,} columns of {kind} | {times()} |", flush=True)
    write_classes(rng, MOST_CLASSES)
    print(f"| {10 * MOST_CLASSES:,} rows, 11 columns, {MOST_CLASSES:,} classes | {times()} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as folder, chdir(folder):
        run([int(each) for each in sys.argv[1:]] or [1000, 10_000, MOST_COLUMNS])
