#!/usr/bin/env bash
# Install the last commit as a user would, and run the main jobs outside the checkout. Needs uv.
#
#   tools/check_install.sh wheel|git PYTHON [lowest-direct]
#
# "lowest-direct" takes the floors in pyproject.toml. With READ_ONLY=1, which needs root and a
# PYTHON that everyone may run, the jobs run as a user with no home and no right to the install.
# RISKBOUND_PROCESSOR chooses a lower instruction set. Nothing may be compiled after the install.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

package=git+file://$repository
if [ "$1" = wheel ]; then
    git clone --quiet "$repository" source
    uv build --quiet --python "$2" --out-dir dist source  # By way of the source distribution.
    package=$(echo "$work"/dist/*.whl)
    rm -rf source
fi
uv venv --quiet --python "$2" env
uv pip install --quiet --python env --resolution "${3:-highest}" "riskbound @ ${package/#\//file:///}" \
    --requirements <(git -C "$repository" show HEAD:pyproject.toml |
        sed -n '/^dependencies/,/^]/s/^ *"\(.*\)",$/\1/p')  # Only these count as direct.
env/bin/python --version
uv pip freeze --quiet --python env | xargs

mkdir jobs
cp "$repository"/tests/formats/samples/format-1/{rows.csv,svm.rbm} jobs
cat >jobs/check.py <<'PYTHON'
import io
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib.resources import files
from pathlib import Path

import numpy as np
from sklearn import datasets, linear_model, svm

import riskbound
from riskbound.cli import main


def run(command, status=0):
    with redirect_stderr(io.StringIO()) as errors, redirect_stdout(io.StringIO()):
        try:
            main(shlex.split(command))
        except SystemExit as ending:
            found = ending.code
    assert found == status, (command, errors.getvalue())
    print(f"ok: {command}", *errors.getvalue().splitlines(), sep="\n    ", flush=True)


assert (files("riskbound") / "py.typed").is_file()
run("fit rows.csv --target sold --drop grade -o model.rbm --report model.html")
assert "<svg" in Path("model.html").read_text("utf-8")
run("predict model.rbm rows.csv -o scored.parquet")
run("predict svm.rbm rows.csv -o scored.csv")
run("logit rows.csv 'sold ~ log(size) + colour' -o logit.rbm")
run("export logit.rbm --to sql -o logit.sql --verify rows.csv")
run("export model.rbm --to onnx -o model.onnx", status=2)
run("export logit.rbm --to sql --dialect duckdb -o logit.sql --verify rows.csv", status=2)

X, y = datasets.make_classification(1500, 20, random_state=0)
for ours, theirs in [
    (riskbound.SVC(tol=1e-5), svm.SVC(tol=1e-5)),
    (riskbound.LogisticRegression(tol=1e-8), linear_model.LogisticRegression(tol=1e-10)),
]:
    gap = np.abs(ours.fit(X, y).decision_function(X) - theirs.fit(X, y).decision_function(X)).max()
    assert gap < 1e-3, gap
    print(f"ok: {ours} is within {gap:.0e} of scikit-learn")
assert "numba" not in sys.modules
PYTHON

user=(env)
if [ -n "${READ_ONLY:-}" ]; then
    chmod a+rx . && chmod a+rwx jobs
    user=(setpriv --reuid 54321 --regid 54321 --clear-groups env -u HOME -u XDG_CACHE_HOME)
fi
cd jobs
export LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0  # So that the default encoding is ASCII.
"${user[@]}" "$work/env/bin/riskbound" --version
"${user[@]}" "$work/env/bin/python" -c '
import runpy, warnings
warnings.filterwarnings("always", module="riskbound", category=DeprecationWarning)
warnings.filterwarnings("always", module="riskbound", category=FutureWarning)
runpy.run_path("check.py")'
