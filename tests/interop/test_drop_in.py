"""Our classes pass for scikit-learn's, and run none of its code."""

import inspect

import pytest
from problems import blobs
from sklearn import discriminant_analysis, linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

import riskbound

PAIRS = [
    (getattr(riskbound, name), getattr(module, name))
    for module in (svm, linear_model, discriminant_analysis)
    for name in module.__all__
    if name in riskbound.__all__
]
each_pair = pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=lambda kind: kind.__name__)


@each_pair
def test_ours_is_an_instance_of_what_theirs_is(ours, theirs):
    assert [isinstance(ours(), kind) for _, kind in PAIRS] == [
        isinstance(theirs(), kind) for _, kind in PAIRS
    ]


@each_pair
def test_no_method_or_property_of_their_models_is_inherited(ours, theirs):
    family = ("sklearn.svm", "sklearn.linear_model", "sklearn.discriminant", "sklearn.callback")
    members = {name: inspect.getattr_static(ours, name) for name in dir(ours)}
    functions = {name: getattr(each, "fget", each) for name, each in members.items()}
    inherited = {
        name
        for name, each in functions.items()
        if inspect.isfunction(each) and each.__module__.startswith(family)
    }
    assert inherited <= {"densify", "sparsify"}
    assert not hasattr(ours(), "set_callbacks")
    assert not get_tags(ours()).array_api_support


@pytest.mark.parametrize(
    "model",
    [svm.SVC(), svm.OneClassSVM(), linear_model.LogisticRegression(solver="lbfgs")],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_filter_on_scikit_learns_warning_holds(model):
    X, y = blobs(100, 5, 2)
    with pytest.warns(ConvergenceWarning) as theirs:
        model.set_params(max_iter=1, tol=1e-9).fit(X, y)
    twin = getattr(riskbound, type(model).__name__)()
    shared = twin.get_params().keys() & model.get_params().keys()
    with pytest.warns(ConvergenceWarning) as ours:
        twin.set_params(**{name: getattr(model, name) for name in shared}).fit(X, y)
    assert str(ours[0].message)[:24] == str(theirs[0].message)[:24]
