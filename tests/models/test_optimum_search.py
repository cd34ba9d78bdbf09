"""A quick slice of `tools/optimum_search.py`."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

TOOL = Path(__file__).parents[2] / "tools" / "optimum_search.py"
# Between them, these take the routes that small tables do not.
LARGER = [10537, 10818, 10912, 10967, 13098, 13154, 14751, 14970, 16637, 20355, 21340, 21550]
LARGER += [23008, 23959, 24061]
STAGES = {"newton", "newton-cg", "l-bfgs", "l-bfgs-float32", "active-set", "cholesky", "qr"}
# Each was once wrong, or crashed, or did not end.
FOUND = [3020, 3502, 5136, 6275, 12543, 14908, 30170, 47965, 83429, 98511, 100094]
FOUND += [28876, 42304, 59500, 86357, 56216, 2000973, 2001021, 601251, 3070]


@pytest.fixture(scope="module")
def tool():
    return SimpleNamespace(**runpy.run_path(str(TOOL)))


def test_no_fit_is_silently_wrong_on_any_route(tool):
    records = list(tool.search([*range(200), *LARGER, *FOUND, *range(1_000_000, 1_000_060)]))
    records += tool.search(range(2_000_000, 2_000_060))
    records += tool.search([49, 65, 111], large=True)
    assert [each for each in records if each["outcome"] in {tool.WRONG, tool.CRASHED}] == []
    short = [each for each in records if each["outcome"] == tool.SHORT]
    # A nu that leaves no margin has no machine to reach.
    no_margin = [x for x in short if x["estimator"] == "NuSVC" and "= inf" in x["evidence"]]
    assert len(short) - len(no_margin) <= 3
    assert {name for _, name in tool.stages(records)} >= STAGES


def test_a_fit_that_stops_early_in_silence_is_found(tool):
    model, table, _, _ = tool.draw(LARGER[1])
    assert tool.trial(model.set_params(tol=1e-4), table)[0] == tool.REACHED
    fit = model.fit
    model.fit = lambda X, y, weights: fit(1.01 * X, y, weights)
    assert tool.trial(model, table)[0] == tool.WRONG
