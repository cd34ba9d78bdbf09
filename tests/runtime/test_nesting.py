from problems import blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from riskbound import LogisticRegression
from riskbound.certification.wrappers.subsampled import Subsampled
from riskbound.runtime.nesting import core, find, first_step, leaves


def test_nested_pipelines_and_wrappers_are_opened_in_order():
    first, second, last = StandardScaler(), MaxAbsScaler(), LogisticRegression()
    wrapper = Subsampled(last, 40)
    model = make_pipeline("passthrough", make_pipeline(first, None, second), wrapper)
    assert leaves(model) == [first, second, last]
    assert (first_step(model), find(model, Subsampled), core(model)) == (first, wrapper, last)
    assert core(model.fit(*blobs(90, 3))) is wrapper.estimator_


def test_another_library_s_wrapper_is_opened_only_if_its_model_predicts_for_it():
    X, y = blobs(90, 3)
    search = GridSearchCV(LogisticRegression(), {"C": [1.0]}, cv=2).fit(X, y)
    assert core(search) is search
    assert core(search, third_party=True) is search.best_estimator_
    for model in RandomForestClassifier(2), RFE(LogisticRegression(), n_features_to_select=1):
        assert core(model.fit(X, y), third_party=True) is model
