import os
from pathlib import Path

import fixed_split
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("RISKBOUND_DATA"):
        pytest.skip("RISKBOUND_DATA is not set")
    return Path(os.environ["RISKBOUND_DATA"])


@pytest.fixture(scope="session")
def cases():
    """The folder of small inputs that other tools get wrong."""
    return Path(__file__).parent / "cases"


@pytest.fixture
def fixed_places(monkeypatch):
    """Hold out the places that `fixed_split.split_rows` gives, whatever the rows hold."""
    monkeypatch.setattr(
        "riskbound.certification.data.content.Content.shuffled", fixed_split.shuffled
    )
