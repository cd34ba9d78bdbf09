"""Fits to Dask collections against fits in memory. With no client, Dask uses this process."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import riskbound as rb
from riskbound.basis import NystroemBasis
from riskbound.design import partitioned
from riskbound.design.design import Design
from riskbound.design.parts import Parts
from riskbound.models.partitioned import labelled_design
from riskbound.objectives.losses import LogisticLoss
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.runtime.errors import DataWarning, InputError

LDA = rb.LinearDiscriminantAnalysis
CHUNKS = (0, 250, 1, 0, 400, 249)


def problem(n_classes=2, n_rows=900, width=5):
    """Sorted by class, so that most partitions lack one, and with columns on unlike scales."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width))
    y = (X @ rng.normal(size=(width, n_classes)) + rng.gumbel(size=(n_rows, n_classes))).argmax(1)
    X[:, :2] = X[:, :2] * [100, 0.1] + [1000, 0]
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def cut(values, chunks=CHUNKS):
    return da.from_array(values, chunks=(chunks, *values.shape[1:]), asarray=False)


def assert_same_model(found, wanted):
    assert found.converged_
    assert_allclose(found.coef_, wanted.coef_, rtol=1e-6, atol=1e-7)
    assert_allclose(found.intercept_, wanted.intercept_, rtol=1e-6, atol=1e-7)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """Or else the sample would be all of these few rows."""
    monkeypatch.setattr(partitioned, "SAMPLE_VALUES", 2000)


MODELS = [
    rb.LogisticRegression(tol=1e-10),
    rb.LogisticRegression(tol=1e-10, C=np.inf),
    rb.LogisticRegression(tol=1e-10, C=0.02, l1_ratio=1.0),
    rb.LogisticRegression(tol=1e-10, class_weight="balanced", fit_intercept=False),
    rb.LogisticRegression(tol=1e-10, prior=rb.StudentTPrior()),
    rb.LinearSVC(tol=1e-12),
    rb.LinearSVC(tol=1e-10, penalty="l1", C=0.02, class_weight={0: 2}),
    LDA(),
    LDA(shrinkage=0.2),
    rb.LeastSquaresClassifier(3.0, class_weight="balanced"),
    rb.LinearRegression(),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: " ".join(repr(model).split()))
@pytest.mark.parametrize(("n_classes", "is_sparse"), [(2, True), (3, False)])
def test_a_fit_is_the_one_in_memory(model, n_classes, is_sparse):
    X, y = problem(n_classes)
    weights = np.random.default_rng(1).integers(0, 3, len(y)) / 2
    if is_sparse:
        X = sparse.csr_array(X * (np.random.default_rng(2).random(X.shape) < 0.6))
    found = clone(model).fit(cut(X), cut(y), cut(weights))
    assert_same_model(found, clone(model).fit(X, y, weights))
    assert found.score(cut(X), cut(y), weights) == pytest.approx(found.score(X, y, weights))


@settings(max_examples=8)
@given(st.lists(st.integers(0, 900), max_size=11))
def test_the_partitioning_does_not_matter(cuts):
    X, y = problem(3)
    chunks = tuple(np.diff([0, *sorted(cuts), len(y)]).tolist())
    for model in MODELS[0], LDA():
        assert_same_model(clone(model).fit(cut(X, chunks), cut(y)), clone(model).fit(X, y))


def test_frames_with_text_labels_and_unknown_lengths():
    X, y = problem(3)
    table = pd.DataFrame(X, columns=list("abcde")).assign(y=np.array(["x", "y", "z"])[y])
    frame = dd.from_pandas(table, npartitions=6)
    frame, table = (each[(each.y != "x") | (each.c > 1)] for each in (frame, table))
    for model in MODELS[0], LDA():
        found = clone(model).fit(frame.drop(columns="y"), frame.y)
        wanted = clone(model).fit(table.drop(columns="y"), table.y)
        assert_same_model(found, wanted)
        assert_array_equal(found.feature_names_in_, list("abcde"))
        for method in "predict", "predict_proba", "decision_function":
            lazy = getattr(found, method)(frame.drop(columns="y"))
            assert isinstance(lazy, da.Array)
            assert_array_equal(lazy.compute(), getattr(found, method)(table.drop(columns="y")))


def test_arrays_cut_across_columns_or_filtered():
    X, y = problem()
    lazy_X, lazy_y = da.from_array(X, (200, 2)), da.from_array(y, 200)
    kept, lazy_kept = X[:, 2] > -1, lazy_X[:, 2] > -1
    wanted = clone(MODELS[0]).fit(X[kept], y[kept])
    for labels in lazy_y[lazy_kept], y[kept]:
        assert_same_model(clone(MODELS[0]).fit(lazy_X[lazy_kept], labels), wanted)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_wide_sparse_data_needs_no_hessian(l1_ratio):
    rng = np.random.default_rng(0)
    X = sparse.random_array((900, 1600), density=0.02, random_state=rng, format="csr")
    y = (X[:, :200].sum(axis=1) + rng.normal(size=900) > 2).astype(int)
    model = rb.LogisticRegression(tol=1e-9, l1_ratio=l1_ratio)
    assert_same_model(clone(model).fit(cut(X, (450, 450)), y), clone(model).fit(X, y))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependent_columns_get_the_shortest_solution(dtype):
    X, y = problem(3)
    dummies = np.eye(3)[np.arange(len(y)) % 3]
    X = np.c_[X, X[:, 2] + X[:, 3] / 3, dummies, np.full(len(y), 0.1)].astype(dtype)
    outputs = np.c_[y, X[:, 0] - y]
    found, wanted = (rb.LinearRegression().fit(*data) for data in [(cut(X), outputs), (X, outputs)])
    assert found.rank_ == wanted.rank_ == 7
    tolerance = 1e-6 if dtype is np.float64 else 1e-4
    assert_allclose(found.coef_, wanted.coef_, atol=tolerance)
    found, wanted = LDA().fit(cut(X), y), LDA().fit(X, y)
    assert_allclose(found.predict_proba(X), wanted.predict_proba(X), atol=tolerance)


def test_timestamps_keep_their_digits():
    X, y = problem()
    X[:, 0] += 1.7e9
    for model in MODELS[0], MODELS[5], LDA(), rb.LinearRegression():
        assert_same_model(clone(model).fit(cut(X), y), clone(model).fit(X, y))


def test_a_large_fit_takes_few_passes(monkeypatch):
    monkeypatch.setattr(partitioned, "SAMPLE_VALUES", 50_000)
    X, y = problem(n_rows=60_000)
    passes, fold = [], Parts.fold
    monkeypatch.setattr(Parts, "fold", lambda *arguments: passes.append(1) or fold(*arguments))
    for model, most in (rb.LogisticRegression(), 4), (LDA(), 1), (rb.LinearRegression(), 1):
        passes.clear()
        model.fit(da.from_array(X, (10_000, -1)), y)
        assert 0 < len(passes) <= most


def test_a_large_fit_forms_one_hessian_of_all_the_rows(monkeypatch):
    monkeypatch.setattr(partitioned, "SAMPLE_VALUES", 50_000)
    X, y = problem(n_rows=60_000)
    wanted, sizes, grams = clone(MODELS[0]).fit(X, y), [], Design.grams
    monkeypatch.setattr(Design, "grams", lambda *a: sizes.append(a[0].n_rows) or grams(*a))
    found = rb.LogisticRegression().fit(da.from_array(X, (10_000, -1)), y)
    assert sizes.count(10_000) == 6
    assert_same_model(found, wanted)


@pytest.mark.parametrize(("gap", "is_rounded"), [(1.0, True), (1e-4, False)])
def test_float32_is_only_for_a_well_conditioned_hessian(monkeypatch, gap, is_rounded):
    X, y = problem(n_rows=6000)
    X[:, 4] = X[:, 3] + gap * X[:, 4]
    wanted, precise, grams = rb.LogisticRegression(C=np.inf, tol=1e-10).fit(X, y), [], Design.grams

    def watched(design, *arguments, **options):
        precise.extend(arguments[2:] if design.n_rows == 1000 else [])
        return grams(design, *arguments, **options)

    monkeypatch.setattr(Design, "grams", watched)
    found = rb.LogisticRegression(C=np.inf, tol=1e-6).fit(da.from_array(X, (1000, -1)), y)
    assert (False in precise) == is_rounded
    assert_same_model(found, wanted)


def test_the_sample_s_hessian_never_ends_a_fit(monkeypatch):
    monkeypatch.setattr(partitioned, "SAMPLE_VALUES", 10_000)
    X, y = problem(n_rows=6000)
    assert rb.LogisticRegression(tol=0.9).fit(da.from_array(X, (1000, -1)), y).n_iter_ == 2


@settings(max_examples=12)
@given(st.integers(0, 99), st.booleans(), st.booleans())
def test_a_step_that_is_called_short_moves_no_score_far(seed, is_sparse, intercept):
    rng = np.random.default_rng(seed)
    X = (rng.standard_t(3, (900, 20)) + 2) * (rng.random((900, 20)) < rng.random(20) ** 3)
    X, model = sparse.csr_array(X) if is_sparse else X, rb.LinearSVC(fit_intercept=intercept)
    design, _ = labelled_design(model, cut(X), np.arange(900) % 2, None)
    objective = PartitionedObjective(design, lambda block: LogisticLoss(block.y, block.weights))
    objective.at(objective.start())
    step = design.on(X).block(rng.integers(900, size=1))[0]  # It moves that row most.
    assert not objective.is_short(step * 0.2501 / objective.longest_move(step))
    assert objective.is_short(step * 1e-6 / objective.longest_move(step))


def test_a_sample_is_of_distinct_rows_in_order():
    drawn = Parts.of(cut(np.arange(900))).sample(300)
    assert len(drawn) == 300
    assert np.all(np.diff(drawn) > 0)
    assert abs(drawn.mean() - 450) < 50
    assert_array_equal(Parts.of(cut(np.arange(900))).sample(1000), np.arange(900))


def test_separation_and_aliases_are_reported():
    X, y = problem()
    rare = (np.arange(len(y)) >= len(y) - 3) * 1.0
    with pytest.warns(ConvergenceWarning, match=r"separated.*x5 \(\+∞\)"):
        assert not rb.LogisticRegression(C=np.inf).fit(cut(np.c_[X, rare]), y).converged_
    with pytest.warns(DataWarning, match="Aliased.*x5"):
        assert rb.LogisticRegression(C=np.inf).fit(cut(np.c_[X, X[:, 2] * 2]), y).converged_


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separation_is_found_from_a_start_so_far_out_that_rounding_hides_it(n_classes):
    X, y = problem(n_classes)
    X = np.c_[X, np.arange(len(y)) >= len(y) - 3]
    model = rb.LogisticRegression(warm_start=True).fit(X, y).set_params(C=np.inf)
    model.coef_[-1, -1] = 60
    with pytest.warns(ConvergenceWarning, match=r"separated.*x5 \(\+∞\)"):
        assert not model.fit(cut(X), y).converged_


def test_columns_that_nearly_repeat_are_not_taken_for_separation():
    X, y = problem()
    close = np.c_[X[:, :4], X[:, 3] + 1e-6 * X[:, 4]]
    found, wanted = (rb.LogisticRegression(C=np.inf).fit(rows, y) for rows in (cut(close), X))
    assert found.converged_
    assert_allclose(found.predict_proba(close), wanted.predict_proba(X), atol=1e-4)


def test_nystroem_features_under_a_linear_machine():
    X = np.random.default_rng(0).normal(size=(900, 2))
    y = np.hypot(*X.T) > 1.2
    model = make_pipeline(NystroemBasis(30), rb.LinearSVC(tol=1e-12))
    found = clone(model).fit(cut(X), cut(y))
    assert_same_model(found[-1], clone(model).fit(X, y)[-1])
    assert found.score(cut(X), cut(y)) > 0.95


def test_a_kernel_machine_from_memory_predicts_by_partition():
    X, y = problem()
    model = rb.SVC().fit(X[::5], y[::5])
    assert_array_equal(model.predict(cut(X)).compute(), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        rb.SVC(),
        rb.QuadraticDiscriminantAnalysis(),
        rb.DeltaRuleClassifier(),
        rb.LinearSVC(loss="hinge"),
        rb.LogisticRegression(firth=True),
        LDA(shrinkage="auto"),
    ],
    ids=repr,
)
def test_what_cannot_be_distributed_says_so_and_reads_nothing(model):
    X = da.from_delayed(dask.delayed(pytest.fail)("It was read."), (9, 2), float)
    with pytest.raises(InputError, match="in memory"):
        model.fit(X, np.arange(9) % 2)


@pytest.mark.parametrize("model", [MODELS[0], LDA(), rb.LinearRegression()], ids=repr)
def test_bad_input_names_its_partition(model):
    X, y = problem()
    with pytest.raises(InputError, match="X has 900 rows, but y has 899"):
        clone(model).fit(cut(X), y[1:])
    with pytest.raises(InputError, match="No partition has any row"):
        clone(model).fit(cut(X)[cut(y) > 5], cut(y)[cut(y) > 5])
    with pytest.raises(InputError, match="Partition 1 has 250 rows of X, but 0 of y"):
        clone(model).fit(cut(X), cut(y)[cut(np.arange(900)) >= 250])
    tables = [pd.DataFrame(X[:450], columns=list(names)) for names in ("abcde", "abcdz")]
    frame = dd.from_map(lambda table: table, tables, meta=tables[0], enforce_metadata=False)
    with pytest.raises(InputError, match=r"Partition 1 .* lacks column 'e' and adds column 'z'"):
        clone(model).fit(frame, y)
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=y), 2)
    with pytest.raises(InputError, match="rows of X in another order"):
        clone(model).fit(frame[[0, 1]], frame.y.map_partitions(lambda part: part[::-1]))
    X[253, 4] = np.nan
    with pytest.raises(InputError, match="Partition 4: Input X contains NaN at row 2, column 4"):
        clone(model).fit(cut(X), y)
