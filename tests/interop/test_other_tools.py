"""Tools that refuse an estimator which is not scikit-learn's. tools/ tries some heavier ones."""

import numpy as np
import pytest
from drop_ins import assert_same_answers, data_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.linear_model import RANSACRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from versions import library

import riskbound as rb
from riskbound.interop.catalogue import MODULE_OF, our_class, their_class

# These libraries use what scikit-learn and Python have deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
each_class = pytest.mark.parametrize("name", MODULE_OF)
GAUSSIANS = {"LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"}


def fitted(model, classes=2):
    X, y, new = data_for(model, classes, 60)
    return model.fit(X, y), new


def onnx_answers(model, X, **options):
    onnxruntime, skl2onnx = map(library, ("onnxruntime", "skl2onnx"))
    graph = skl2onnx.to_onnx(model, np.float32(X[:1]), **options)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(None, {"X": np.float32(X)})


@each_class
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("is_registered", [False, True])
@pytest.mark.filterwarnings("ignore:skl2onnx gives tied votes")
def test_skl2onnx(name, classes, is_registered):
    library("skl2onnx")
    model, new = fitted(our_class(name)(), classes)
    if hasattr(model, "break_ties") and classes > 2:
        new = new[model.decision_function(new).max(axis=1) > 1.5]  # No tied votes.
    if is_registered:
        rb.register_skl2onnx()
    found = onnx_answers(model if is_registered else rb.to_sklearn(model), new)[0].ravel()
    if is_classifier(model):
        assert_array_equal(found, model.predict(new))
    else:
        assert_allclose(found, model.predict(new), atol=1e-3)


@pytest.mark.parametrize("model", [rb.LogisticRegression(), rb.SVC(probability=True)], ids=repr)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.filterwarnings("ignore:scikit-learn's SVC counts votes")
def test_skl2onnx_gives_a_pipelines_probabilities_and_takes_options(model, classes):
    library("skl2onnx")
    model, new = fitted(make_pipeline(StandardScaler(), model), classes)
    new = new[np.diff(np.sort(model.predict_proba(new)))[:, -1] > 0.01]
    rb.register_skl2onnx()
    labels, chances = onnx_answers(model, new, options={"zipmap": False})
    assert_array_equal(labels, model.predict(new))
    assert_allclose(chances, model.predict_proba(new), atol=0.01)


@pytest.mark.parametrize("name", sorted(MODULE_OF.keys() - GAUSSIANS))
def test_m2cgen(name):
    model, new = fitted(our_class(name)())
    code = {}
    exec(pytest.importorskip("m2cgen").export_to_python(rb.to_sklearn(model)), code)
    expected = getattr(model, "decision_function", model.predict)(new[:20])
    assert_allclose([code["score"](row) for row in new[:20]], expected, atol=1e-9)


@each_class
def test_skops(name):
    skops = pytest.importorskip("skops.io")
    model, new = fitted(our_class(name)(), 3)
    assert_same_answers(skops.loads(skops.dumps(rb.to_sklearn(model))), model, new)
    kind = type(model)
    trusted = [f"{kind.__module__}.{kind.__name__}"]
    assert_same_answers(skops.loads(skops.dumps(model), trusted=trusted), model, new)


@pytest.mark.parametrize("name", sorted(MODULE_OF.keys() - GAUSSIANS))
def test_eli5(name):
    eli5 = library("eli5")
    has_kernel = "kernel" in our_class(name)().get_params()
    settings = {"kernel": "linear"} if has_kernel else {}
    model = our_class(name)(**settings | ({"nu": 0.85} if "Nu" in name else {}))
    # eli5 cannot explain scikit-learn's ridge of two classes either, nor its SVC of more.
    model, new = fitted(model, 3 if "RidgeClassifier" in name else 2)
    weights = eli5.explain_weights(model).targets[0].feature_weights
    shown = {each.feature: each.weight for each in (*weights.pos, *weights.neg)}
    assert_allclose([shown[f"x{j}"] for j in range(5)], np.atleast_2d(model.coef_)[0])
    score = getattr(model, "decision_function", model.predict)(new[:1]).flat[0]
    assert abs(eli5.explain_prediction(model, new[0]).targets[0].score) == pytest.approx(abs(score))


def test_ransac_knows_a_linear_regression():
    X, y, _ = data_for(rb.LinearRegression())
    found, expected = (
        RANSACRegressor(kind(), random_state=0).fit(X, y).estimator_.coef_
        for kind in (rb.LinearRegression, their_class("LinearRegression"))
    )
    assert_allclose(found, expected)


def test_imbalanced_learn_builds_an_svc_that_we_fit(patched):
    X, y, _ = data_for(rb.SVC(), 2, 200)
    rare = (y == "a") | (np.arange(200) < 80)
    sampler = pytest.importorskip("imblearn.over_sampling").SVMSMOTE(random_state=0)
    assert len(sampler.fit_resample(X[rare], y[rare])[1]) > rare.sum()
    assert sampler.svm_estimator_.converged_
