import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from problems import blobs

from riskbound import SVC, LogisticRegression
from riskbound.certification.wrappers.subsampled import Subsampled


def test_a_subsampled_model_takes_and_gives_what_its_classifier_does():
    X, y = blobs(90, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = Subsampled(LogisticRegression(), 40).fit(frame, y)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_allclose(np.exp(model.predict_log_proba(frame)), model.predict_proba(frame))
    assert not hasattr(Subsampled(SVC(), 40), "predict_proba")
