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
