import pytest

from riskbound import patch_sklearn, unpatch_sklearn


@pytest.fixture
def patched():
    patch_sklearn(log=True)
    yield
    unpatch_sklearn()
