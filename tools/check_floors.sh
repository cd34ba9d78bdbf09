#!/usr/bin/env bash
# Run the last commit's tests with the lowest versions that pyproject.toml allows. Needs uv.
#
#   tools/check_floors.sh PYTHON [pytest's arguments]
#
# The copy and its environment stay in build/floors, or in FLOORS, so that a second run is quick.
# Run it in the foreground: a background job ignores Ctrl-C, and the tests of that then fail.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=${FLOORS:-$repository/build/floors}

[ -d "$work" ] || git clone --quiet "$repository" "$work"
cd "$work"
git pull --quiet --ff-only
[ -d .venv ] || uv venv --quiet --python "$1" .venv
uv pip install --quiet --python .venv --resolution lowest-direct --upgrade \
    --requirements pyproject.toml --all-extras --group test --editable .
uv pip freeze --quiet --python .venv | xargs
.ci/with-postgres .venv/bin/pytest "${@:2}"
