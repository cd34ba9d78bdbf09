"""The split, the search and the certificate for rows in partitions."""

from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskbound as rb
from riskbound.certification.data.fingerprint import Fingerprint, SeenRowsError
from riskbound.certification.data.partitions import labelled_parts, split_parts
from riskbound.certification.data.survey import Survey
from riskbound.design.parts import Parts
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import listening

GRID = {"logisticregression__C": [0.001, 1.0]}
BLIND = Survey(checksum=0, times=None)


@pytest.fixture(scope="module", autouse=True)
def split_by_place():
    """These tests must know which rows are held out."""
    with patch("riskbound.certification.fitting.partitioned.survey_parts", return_value=BLIND):
        yield


def draw(n_rows, seed=0):
    """Sorted by class, with a level that only one class has."""
    rng = np.random.default_rng(seed)
    y = np.sort(rng.choice(["no", "yes"], n_rows))
    town = np.where((y == "yes") & (rng.random(n_rows) < 0.1), "Cork", rng.choice([*"AB"], n_rows))
    return pd.DataFrame({"x": rng.normal(size=n_rows) + 2 * (y == "yes"), "town": town, "y": y})


def lazy(table, count=4):
    frame = dd.from_pandas(table, count)
    return frame.drop(columns="y"), frame.y


def search(**options):
    pipeline = make_pipeline(rb.TableEncoder(), rb.LogisticRegression(tol=1e-9))
    return rb.CertifiedClassifier(pipeline, GRID, **options)


def sides(table):
    """The rows of each side of the split, which depends on the partitions' lengths alone."""
    frame = dd.from_pandas(table.assign(row=np.arange(len(table))), 4)
    split = split_parts(labelled_parts(frame, frame.y, None), 0.2, 0, BLIND)
    return [side.sample(len(table))[0].row.to_numpy() for side in split[0]]


@pytest.fixture(scope="module")
def fitted():
    return search().fit(*lazy(draw(1000)))


def test_the_bound_counts_the_deployed_model_on_rows_that_it_never_saw(fitted):
    table, certificate = draw(1000), fitted.certificate_
    training, held_out = (table.iloc[rows] for rows in sides(table))
    assert sorted([*training.index, *held_out.index]) == list(range(1000))
    wrong = fitted.predict(held_out.drop(columns="y")) != held_out.y
    assert (certificate.errors, certificate.rows) == (wrong.sum(), len(wrong))
    assert certificate.class_errors == wrong.groupby(held_out.y).sum().to_dict()
    wanted = stats.beta.ppf(1 - 0.04 / 2, wrong.sum() + 1, (~wrong).sum())
    assert certificate.bound == pytest.approx(wanted)
    alone = search().estimator.set_params(**fitted.best_params_)
    alone.fit(training.drop(columns="y"), training.y)
    assert_allclose(fitted.best_estimator_[-1].coef_, alone[-1].coef_, rtol=1e-6)


def test_held_out_rows_reach_no_fit(fitted):
    table = draw(1000)
    table.loc[sides(table)[1], ["x", "town"]] = 1e6, "Elsewhere"
    model = search().set_params(param_grid={k: [v] for k, v in fitted.best_params_.items()})
    changed = model.fit(*lazy(table)).best_estimator_
    assert changed[0]._columns == fitted.best_estimator_[0]._columns
    assert_allclose(changed[-1].coef_, fitted.best_estimator_[-1].coef_, rtol=1e-7)


def test_the_split_of_sorted_rows_is_not_stratified():
    y = da.from_array(np.repeat([0, 1], 100), 100)
    rows = labelled_parts(y[:, None], y, None)
    counts = [split_parts(rows, 0.2, seed, BLIND)[1][1][0] for seed in range(40)]
    spread = np.sum((np.array(counts) - 20) ** 2) / (100 * 0.2 * 0.8)
    assert 0.001 < stats.chi2.cdf(spread, 40) < 0.999


def test_rows_that_change_places_between_passes_are_refused():
    rng, X = np.random.default_rng(0), da.from_array(np.arange(400.0).reshape(200, 2), 100)
    shuffled = X.map_blocks(lambda block: rng.permutation(block), dtype=float)
    with pytest.raises(InputError, match="another order"):
        rb.CertifiedClassifier(rb.LogisticRegression()).fit(shuffled, np.arange(200) % 2)


def test_certify_agrees_with_memory_and_knows_seen_rows(fitted, tmp_path):
    new = draw(500, seed=1)
    rb.save(fitted, tmp_path / "model.rbm")
    loaded = rb.load(tmp_path / "model.rbm")
    assert rb.certify(loaded, *lazy(new)) == rb.certify(fitted, new.drop(columns="y"), new.y)
    assert_array_equal(loaded.predict(lazy(new)[0]).compute(), fitted.predict(new[["x", "town"]]))
    seen = draw(1000)
    for X, y in lazy(seen, 3), (seen.drop(columns="y")[::2], seen.y[::2]):
        with pytest.raises(SeenRowsError):
            rb.certify(loaded, X, y)


def test_the_fingerprint_is_the_one_in_memory():
    hashes = np.random.default_rng(0).integers(0, 10**5, (2, 60_000)).astype(np.uint32)
    chunks = (0, 25_000, 35_000), (50_000, 0, 10_000)
    parts = [Parts.of(da.from_array(h, (c,))) for h, c in zip(hashes, chunks, strict=True)]
    found = Fingerprint.of(*parts)
    assert repr(found) == repr(Fingerprint.of(*hashes))
    for part, own, other in (found.training, *hashes), (found.held_out, *hashes[::-1]):
        assert_array_equal(part.hashes, least := np.unique(own)[: 2**15])
        assert part.coverage == np.isin(own, least).mean()
        assert (part.chance_hits, part.chance_rows) == (np.isin(other, least).sum(), len(other))


def test_costs_move_the_threshold_and_are_bounded():
    table = draw(1000)
    model = search(cost={"fn": 10, "fp": 1}, positive="yes").fit(*lazy(table))
    held_out = table.iloc[sides(table)[1]]
    wrong = model.predict(held_out.drop(columns="y")) != held_out.y
    costs = np.where(held_out.y == "yes", 10, 1) * wrong
    assert model.best_estimator_[-1].threshold_ == pytest.approx(-np.log(10))
    assert model.certificate_.details["mean_cost"] == pytest.approx(costs.mean())
    assert costs.mean() < model.certificate_.cost_bound < 1


def test_the_default_search_takes_nystroem_features_only_where_they_help():
    X = np.random.default_rng(0).normal(size=(600, 2))
    ring, plane = (
        rb.CertifiedClassifier().fit(da.from_array(X, 300), y)
        for y in (np.hypot(*X.T) > 1.2, X.sum(axis=1) > 0)
    )
    assert [name for name, _ in ring.best_estimator_.steps] == ["encoder", "basis", "model"]
    assert type(plane.best_estimator_[-1]) is rb.LogisticRegression
    assert ring.certificate_.bound < 0.15


@pytest.mark.parametrize(
    "model",
    [
        rb.CertifiedClassifier(rb.SVC()),
        rb.CertifiedClassifier(make_pipeline(StandardScaler(), rb.LogisticRegression())),
        rb.CertifiedClassifier(method="occam"),
        rb.CertifiedClassifier(family="qda"),
    ],
    ids=["kernel", "foreign step", "theorem", "family"],
)
def test_what_would_gather_the_rows_is_refused(model):
    with pytest.raises(InputError, match="in memory"):
        model.fit(*lazy(draw(100)))


def test_progress_ends_only_with_the_search():
    reports = []
    with listening(reports.append):
        rb.CertifiedClassifier().fit(*lazy(draw(120), 2))
    assert reports.index(0.2) < reports.index(0.9) == len(reports) - reports.count(0.9)
    assert max(reports) == 0.9


def test_a_step_that_works_in_place_leaves_the_partitions_alone():
    table = draw(200)
    X, y = table[["x"]].to_numpy(), table.y.to_numpy(str)
    model = make_pipeline(StandardScaler(copy=False), rb.LogisticRegression()).fit(X.copy(), y)
    held = da.from_array(X.copy(), (100, -1)).persist()
    assert rb.certify(model, held, y) == rb.certify(model, X, y)
    assert_array_equal(held.compute(), X)
