import ast
from pathlib import Path

import riskbound


def imports_a_private_name(file):
    nodes = ast.walk(ast.parse(file.read_text("utf-8")))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    paths = (f"{node.module}.{each.name}" for node in imports for each in node.names)
    return any(path.startswith("sklearn") and "._" in path for path in paths)


def test_scikit_learns_private_names_enter_through_one_file():
    files = Path(riskbound.__file__).parent.rglob("*.py")
    assert [file.name for file in files if imports_a_private_name(file)] == ["sklearn_compat.py"]
