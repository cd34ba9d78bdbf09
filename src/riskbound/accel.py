"""Run a program with scikit-learn patched to use riskbound's solvers.

    python -m riskbound.accel [--log] script.py [arguments]
    python -m riskbound.accel [--log] -m module [arguments]

In IPython or Jupyter: %load_ext riskbound.accel
"""

import argparse
import runpy
import sys
from pathlib import Path

import riskbound


def load_ipython_extension(shell: object) -> None:
    riskbound.patch_sklearn()


def unload_ipython_extension(shell: object) -> None:
    riskbound.unpatch_sklearn()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m riskbound.accel",
        description="Run a program with scikit-learn patched to use riskbound's solvers.",
    )
    parser.add_argument("--log", action="store_true", help="say who made each fit")
    parser.add_argument("-m", action="store_true", help="the program is a module")
    parser.add_argument("program", nargs=argparse.PARSER, help="a script, and its arguments")
    options = parser.parse_args()
    sys.argv[:] = program, *_ = options.program
    if not (options.m or Path(program).exists()):
        parser.error(f"there is no file {program!r}")
    if not (options.m or sys.flags.safe_path):
        sys.path[0] = str(Path(program).resolve().parent)  # As `python script.py` has it.
    riskbound.patch_sklearn(log=options.log)
    if options.m:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
