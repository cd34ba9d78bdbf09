import ast
from pathlib import Path

import polars as pl
import pytest
from problems import blobs

import riskbound


def imports_a_private_name(file):
    nodes = ast.walk(ast.parse(file.read_text("utf-8")))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    paths = (f"{node.module}.{each.name}" for node in imports for each in node.names)
    return any(path.startswith("sklearn") and "._" in path for path in paths)


def test_scikit_learns_private_names_enter_through_one_file():
    files = Path(riskbound.__file__).parent.rglob("*.py")
    assert [file.name for file in files if imports_a_private_name(file)] == ["sklearn_compat.py"]


@pytest.mark.parametrize("model", [riskbound.SVC(), riskbound.Ridge()], ids=repr)
def test_a_polars_frames_names_are_checked_under_every_release(model):
    X, y = blobs(60, 3)
    frame = pl.DataFrame(X, list("abc"))
    assert model.fit(frame, y).feature_names_in_.tolist() == list("abc")
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("cba")])
