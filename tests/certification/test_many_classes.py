import numpy as np
import pytest

from riskbound import SVC, TableEncoder
from riskbound.certification.search.defaults import Request, default_plan


@pytest.mark.parametrize(("n_classes", "tries_svms"), [(200, True), (201, False)])
def test_the_default_search_spares_svms_very_many_classes(n_classes, tries_svms):
    y = np.arange(3 * n_classes) % n_classes
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    plan = default_plan(Request(TableEncoder(), "auto", False, 0, None), X, y)
    assert any(isinstance(each["model"], SVC) for each in plan.params) == tries_svms
