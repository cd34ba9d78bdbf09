"""X, y and the weights of one table stay paired, whatever Dask does to the order of its rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskbound as rb
from riskbound.runtime.errors import InputError

RNG, N = np.random.default_rng(0), 6000
LEFT = pd.DataFrame({"id": np.arange(N), "a": RNG.normal(size=N), "k": RNG.integers(0, 50, N)})
RIGHT = pd.DataFrame({"id": LEFT.id, "y": (3 * LEFT.a + RNG.logistic(size=N) > 0) * 1})
RIGHT = RIGHT.assign(w=1 + 2.0 * RIGHT.y).sample(frac=1, random_state=0)
WHOLE = LEFT.merge(RIGHT, on="id")


def scrambled(part):
    return part.sample(frac=1).reset_index(drop=True)


def joined():
    return dd.from_pandas(LEFT, 3).merge(dd.from_pandas(RIGHT, 2), on="id")


TABLES = {
    "joined": joined,
    "joined and filtered": lambda: (table := joined())[table.k >= 0].assign(b=1),
    "shuffled": lambda: dd.from_pandas(WHOLE, 3).shuffle("k", ignore_index=True),
    "sorted with ties": lambda: dd.from_pandas(WHOLE, 3).sort_values("k").reset_index(drop=True),
    "indexed": lambda: dd.from_pandas(WHOLE, 3).set_index("k"),
    "distinct": lambda: dd.from_pandas(WHOLE, 3).drop_duplicates("id", ignore_index=True),
    "grouped": lambda: dd.from_pandas(WHOLE, 3).groupby("id").max(split_out=4).reset_index(),
    "scrambled": lambda: dd.from_pandas(WHOLE, 3).map_partitions(scrambled),
    "read in any order": lambda: dd.from_map(lambda k: scrambled(WHOLE[k::3]), range(3)),
}


def columns(table, as_arrays=False):
    parts = table[["a"]], table["y"], table["w"]
    return [each.to_dask_array() for each in parts] if as_arrays else parts


def pipeline():
    return make_pipeline(rb.TableEncoder(), rb.LogisticRegression())


@pytest.mark.parametrize(
    ("name", "as_arrays"),
    [*((name, False) for name in TABLES), ("joined", True), ("shuffled", True)],
)
def test_fit_and_score_are_as_in_memory(name, as_arrays):
    X, y, w = columns(TABLES[name](), as_arrays)
    rows = [each.to_numpy() if as_arrays else each for each in columns(WHOLE)]
    kind = rb.LinearDiscriminantAnalysis
    assert_allclose(kind().fit(X, y, w).coef_, kind().fit(*rows).coef_)
    svm = rb.SVC().fit(rows[0][:200], rows[1][:200])
    assert_allclose(svm.score(X, y, w), svm.score(*rows))


@pytest.mark.parametrize("name", ["joined", "scrambled"])
def test_a_pipeline(name):
    (X, y, _), rows = columns(TABLES[name]()), columns(WHOLE)
    assert_allclose(
        pipeline().fit(X, y).score(X, y), pipeline().fit(*rows[:2]).score(*rows[:2]), 1e-3
    )


def test_certificates_and_formulas():
    X, y, _ = columns(table := joined())
    model = rb.LogisticRegression().fit(WHOLE[["a"]], 1 * (WHOLE.a > 0))
    assert rb.certify(model, X, y).errors == rb.certify(model, WHOLE[["a"]], WHOLE.y).errors
    assert rb.CertifiedClassifier(pipeline()).fit(X, y).certificate_.bound < 0.21
    assert_allclose(rb.logit("y ~ a", table).coef, rb.logit("y ~ a", WHOLE).coef, atol=1e-6)


def test_rows_that_cannot_be_paired_are_refused():
    X, y, _ = columns(table := joined())
    for others in (y.compute(), y.persist(), dd.from_pandas(WHOLE, 3)["y"]):
        with pytest.raises(InputError, match="same join or shuffle"):
            rb.LogisticRegression().fit(X, others)
    with pytest.raises(InputError, match="each time that they are computed"):
        rb.LogisticRegression().fit(*columns(TABLES["scrambled"](), as_arrays=True))
    for model in (
        rb.LogisticRegression().fit(X, y),
        pipeline().fit(X, y),
        rb.logit("y ~ a", WHOLE),
    ):
        with pytest.raises(InputError, match="predictions could not be paired"):
            model.predict(X)
    table = table.persist()
    assert_allclose(model.predict(table).compute(), model.predict(table.compute()))


@pytest.mark.parametrize("name", ["joined", "scrambled"])
@pytest.mark.parametrize("kind", [rb.LinearSVC, rb.LinearRegression, rb.CertifiedClassifier])
def test_a_step_that_gathers_x_leaves_y_unpaired(name, kind):
    X, y, _ = columns(TABLES[name]())
    with pytest.raises(InputError, match="X is in memory"):
        make_pipeline(StandardScaler(), kind()).fit(X, y)


def test_parquet_that_dask_cuts_by_the_columns_asked_for(tmp_path):
    dd.from_pandas(WHOLE.assign(b=0, c=0, d=0), 8).to_parquet(tmp_path)
    X, y, _ = columns(dd.read_parquet(tmp_path).shuffle("k", shuffle_method="tasks"))
    assert rb.LinearDiscriminantAnalysis().fit(X, y).coef_ > 2.5
    for rows in ((X.values, y), (X, y.compute())):
        with pytest.raises(InputError, match="same join or shuffle"):
            rb.LinearDiscriminantAnalysis().fit(*rows)


def test_a_shuffle_for_a_scalar_reorders_nothing():
    table = dd.from_pandas(WHOLE, 3)
    model = rb.LogisticRegression().fit(X := table[["a"]] / table.k.nunique(), WHOLE.y)
    assert np.mean(model.predict(X).compute() == WHOLE.y) > 0.8
