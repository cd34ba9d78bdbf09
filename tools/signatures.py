"""Keep the list of signatures that are compiled when the package is built.

    python tools/signatures.py check COMMAND...    Fail if the command needs one that is not listed.
    python tools/signatures.py add COMMAND...      List those that it needs.
    python tools/signatures.py replace COMMAND...  List those that it needs, and no others.

The command is usually the tests, or tools/optimum_search.py.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from riskbound.runtime.native import store
from riskbound.runtime.native.signatures import LISTED


def compiled_by(command):
    """Its subprocesses and workers count too, since all write to the same cache."""
    with TemporaryDirectory() as cache:
        if status := subprocess.call(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}):
            sys.exit(status)
        entries = (store.read_from(file.parent, file.name) for file in Path(cache).glob("*/*"))
        return {entry.line for entry in entries if entry and entry.line.startswith("riskbound.")}


def main(action, *command):
    listed = set(LISTED.read_text("utf-8").splitlines())
    if action == "replace":
        listed.clear()
        shutil.rmtree(store.SHIPPED, ignore_errors=True)
    missing = compiled_by(command) - listed
    if action != "check":
        LISTED.write_text("".join(f"{line}\n" for line in sorted(listed | missing)), "utf-8")
    elif missing:
        print("A user would wait for these to compile:", *sorted(missing), sep="\n")
        sys.exit(f"Call each with types that are listed, or add its line to {LISTED}.")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("check", "add", "replace"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
