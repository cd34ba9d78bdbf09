"""python -m riskbound.runtime.compiler.build FOLDER host|all: compile every listed signature.

The code is for this processor, or for all of its family. Afterwards the folder holds nothing else.
"""

import gc
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path

from joblib import cpu_count

from riskbound.runtime.compiler.backend import object_code
from riskbound.runtime.native import store
from riskbound.runtime.native.processor import LEVEL, LEVELS, Level
from riskbound.runtime.native.signatures import LISTED, parse_line

MOST_PROCESSES = 8  # Each takes about 400 MB, and some seconds to warm Numba up.


def build(folder: Path, levels: list[Level]) -> None:
    folder.mkdir(exist_ok=True)
    lines = LISTED.read_text("utf-8").splitlines()
    # A module's functions share their callees, so one process translates them all.
    modules = [list(group) for _, group in groupby(lines, lambda line: parse_line(line)[0])]
    processes = min(cpu_count(), MOST_PROCESSES)
    # Numba makes millions of objects, which the collector would otherwise visit again and again.
    with ProcessPoolExecutor(processes, get_context("spawn"), gc.set_threshold, (10**5,)) as pool:
        wanted = set().union(*pool.map(partial(_compile, folder, levels), modules))
    for file in folder.iterdir():
        if file.name not in wanted:
            file.unlink()


def _compile(folder: Path, levels: list[Level], lines: list[str]) -> set[str]:
    names = set()
    for line in lines:
        module, attribute, signature = parse_line(line)
        function = getattr(import_module(module), attribute).__wrapped__
        for level in levels:
            names.add(name := store.name_for(function, signature, level))
            if not store.read_from(folder, name):
                entry = store.read(name) or store.Entry(
                    line, object_code(name, function, signature, level)
                )
                store.write_to(folder, name, entry)
    return names


if __name__ == "__main__":
    build(Path(sys.argv[1]), {"host": [LEVEL], "all": list(LEVELS)}[sys.argv[2]])
