from importlib.metadata import version

import pytest
from packaging.version import Version


def has(package, lowest):
    return Version(version(package)) >= Version(lowest)


def peer_from(lowest, package="scikit-learn"):
    """For a comparison with a peer whose older releases lack the option, or differ."""
    reason = f"compares with {package} {lowest} or later"
    return pytest.mark.skipif(not has(package, lowest), reason=reason)


# A pipeline that starts with one of scikit-learn's steps knows only the names that the step saw.
polars_names = pytest.mark.skipif(
    not has("scikit-learn", "1.9"), reason="scikit-learn does not read a Polars frame's names"
)


def peer_strength(C):
    """The argument that gives scikit-learn's `LogisticRegression` this C, with no warning."""
    return {"alpha": 1 / C} if has("scikit-learn", "1.10") else {"C": C}


def library(name):
    """Import an optional library. Two of them need names that scikit-learn 1.10 has removed."""
    try:
        return pytest.importorskip(name, exc_type=ModuleNotFoundError)
    except ImportError as error:
        if name in {"eli5", "skl2onnx"} and has("scikit-learn", "1.10") and "sklearn" in str(error):
            pytest.skip(f"{name} cannot be imported with scikit-learn 1.10: {error}")
        raise
