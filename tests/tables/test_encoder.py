import warnings
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from riskbound import TableEncoder
from riskbound.runtime.errors import DataWarning, InputError


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "ratio": rng.uniform(0.1, 0.6, 60),
            "age": rng.integers(20, 70, 60),
            "owner": rng.choice(["no", "yes"], 60),
            "code": rng.choice(["007", "1", "3+"], 60),
        }
    )


@pytest.mark.filterwarnings("ignore")
def test_follows_scikit_learns_protocol():
    results = check_estimator(TableEncoder(), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


def test_matches_scaler_and_one_hot_encoder(table):
    encoder = TableEncoder().fit(table)
    scaled = StandardScaler().fit_transform(table[:, :2].to_numpy())
    indicators = OneHotEncoder(sparse_output=False).fit_transform(table[:, 2:].to_numpy())
    assert_allclose(encoder.transform(table), np.c_[scaled, indicators[:, 1:]])  # "no" has none.
    assert encoder.get_feature_names_out()[:4].tolist() == ["ratio", "age", "owner=yes", "code=007"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: pd.DataFrame(table.to_dict(as_series=False)),
        lambda table: pd.DataFrame(table.to_dict(as_series=False)).convert_dtypes(),
        lambda table: pd.DataFrame(table.to_dict(as_series=False)).astype({"owner": "category"}),
        lambda table: pd.DataFrame(table.to_dict(as_series=False)).astype(object),
        lambda table: pd.DataFrame(table.rows()),
        lambda table: table.to_arrow(),
        lambda table: table.to_pandas(use_pyarrow_extension_array=True),
        lambda table: table.cast(pl.String),
        lambda table: table.to_numpy(),
        lambda table: table.rows(),
    ],
)
def test_every_container_gives_the_same_matrix(table, convert):
    table[3, "age"] = None
    table[4, "owner"] = None
    assert_allclose(
        TableEncoder().fit_transform(convert(table)), TableEncoder().fit_transform(table)
    )


def test_columns_are_found_by_name(table):
    encoder = TableEncoder().fit(table)
    moved = table.select("code", pl.col("age").alias(" AGE"), "owner", "ratio", extra=1)
    assert_array_equal(encoder.transform(moved), encoder.transform(table))
    with pytest.raises(InputError, match=r"lacks 1 column .*'ratio'\. Did you mean 'ration'"):
        encoder.transform(table.rename({"ratio": "ration"}))


def test_names_that_differ_only_in_case_are_not_confused():
    encoder = TableEncoder().fit(pl.DataFrame({"max": [1, 2, 4], "Max": [5, 3, 4]}))
    with pytest.raises(InputError, match="'Max'"):
        encoder.transform(pl.DataFrame({"max": [1]}))


@pytest.mark.parametrize(
    ("column", "given_value", "level"),
    [("owner", "Yes", "yes"), ("owner", " NO ", "no"), ("code", 1.0, "1"), ("code", 7, "007")],
)
def test_other_spellings_are_the_same_level(table, column, given_value, level):
    encoder = TableEncoder().fit(table)
    rows = [table[:1].with_columns(pl.lit(value).alias(column)) for value in (given_value, level)]
    assert_array_equal(*map(encoder.transform, rows))


def test_training_merges_spellings_but_not_single_letters():
    table = pl.DataFrame({"x": ["yes", "Yes", "yes", "no"], "grade": ["a", "A", "a", "A"]})
    names = TableEncoder().fit(table).get_feature_names_out().tolist()
    assert names == ["x=yes", "grade=A", "grade=a"]


@pytest.mark.parametrize(
    ("change", "notice"),
    [
        (pl.lit("maybe").alias("owner"), "'owner' has a level unseen in training in 60 rows"),
        (pl.col("ratio") * 100, "'ratio' is out of range in 60 rows"),
        (pl.col("age") / 12, "'age' is out of range in 60 rows"),
        (pl.lit(None).alias("age"), "'age' had no gaps"),
        (pl.lit(None).alias("owner"), "'owner' had no gaps"),
    ],
)
def test_surprises_are_scored_with_a_warning(table, change, notice):
    encoder = TableEncoder().fit(table)
    with pytest.warns(DataWarning, match=notice):
        assert np.isfinite(encoder.transform(table.with_columns(change))).all()


@pytest.mark.parametrize(
    ("value", "cause"),
    [("old", "held numbers in training"), (date(2024, 1, 1), "held numbers"), (np.inf, "infinity")],
)
def test_unusable_columns_are_refused(table, value, cause):
    with pytest.raises(InputError, match=f"'age' .*{cause}"):
        TableEncoder().fit(table).transform(table.with_columns(age=pl.lit(value)))


def test_gaps_take_the_training_median_and_an_indicator():
    encoder = TableEncoder().fit([[1.0], [2.0], [6.0], [np.nan]])
    gap, median = encoder.transform([[np.nan], [2.0]])
    assert gap.tolist() == [median[0], 1.0]
    assert median[1] == 0


def test_a_question_mark_does_not_turn_numbers_into_categories():
    column = pd.DataFrame({"x": ["?", *map(str, np.linspace(0, 1, 500))]})
    with pytest.warns(DataWarning, match="read as missing"):
        assert TableEncoder().fit_transform(column).shape == (501, 2)


def test_identifiers_and_constants_are_dropped_and_not_needed_later(table):
    wider = table.with_columns(
        row=np.arange(60),
        CustomerId=np.arange(60) ** 3,
        name=pl.format("person {}", pl.row_index()),
        column_1=np.arange(60) * 9,  # The row labels of a sample, as pandas writes them.
        one=1,
        paid=np.arange(60) ** 2,
    )
    with pytest.warns(DataWarning, match="Ignoring"):
        encoder = TableEncoder().fit(wider)
    identifiers = dict.fromkeys(["row", "CustomerId", "name", "column_1"], "identifier")
    assert encoder.dropped_ == identifiers | {"one": "constant"}
    assert_array_equal(encoder.transform(wider.drop(encoder.dropped_)), encoder.transform(wider))


def test_the_order_of_dates_is_learnt_and_never_guessed():
    days = [date(2024, 1, 1) + timedelta(i) for i in range(60)]
    text = pl.DataFrame({"day": [f"{day:%d/%m/%Y}" for day in days]})
    expected = TableEncoder().fit_transform(pl.DataFrame({"day": days}))
    encoder = TableEncoder().fit(text)
    assert_array_equal(encoder.transform(text[:5]), expected[:5])  # These five show no order.
    with pytest.raises(InputError, match="--date-order"):
        TableEncoder().fit(text[:12])


def test_dates_are_numbers():
    days = [date(2024, 1, 1) + timedelta(i) for i in (0, 1, 5)]
    expected = StandardScaler().fit_transform([[0], [1], [5]])
    encoder = TableEncoder().fit(pl.DataFrame({"day": days}))
    assert_allclose(encoder.transform(pd.DataFrame({"day": pd.to_datetime(days)})), expected)
    assert_allclose(encoder.transform(pl.DataFrame({"day": map(str, days)})), expected)


def test_width_is_bounded():
    levels = [f"town {i}" for i in range(50) for _ in range(i + 2)]
    with pytest.warns(DataWarning, match="50 levels"):
        encoder = TableEncoder(max_levels=3).fit(pl.DataFrame({"x": levels}))
    with pytest.warns(DataWarning, match=r"unseen in training in 1 row \(row 3\): 'new'"):
        encoded = encoder.transform(pl.DataFrame({"x": ["town 49", "town 0", "new"]}))
    assert encoded.tolist() == [[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1]]


def test_heavy_tails_are_compressed_and_rare_flags_are_not_inflated():
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(0, 2, 2000), rng.standard_cauchy(2000), rng.random(2000) < 0.01]
    encoded = TableEncoder().fit_transform(X)
    assert (stats.kurtosis(encoded[:, :2]) < 2).all()
    assert_array_equal(encoded[:, :2].argsort(0), X[:, :2].argsort(0))
    assert_array_equal(encoded[:, 2], X[:, 2])
    plain = TableEncoder(log_scale=False).fit_transform(X[:, :2])
    assert_allclose(plain, StandardScaler().fit_transform(X[:, :2]))


def test_sparse_input_stays_sparse_and_unchanged():
    dense = np.array([[100.0, 0, 7], [110, 0, 7], [120, 30, 7], [0, 0, 7]])
    X = sparse.csr_matrix(dense)
    encoded = TableEncoder().fit_transform(X)
    assert_allclose(encoded.toarray(), dense / [dense[:, 0].std(), 30, 7])
    assert_array_equal(X.toarray(), dense)
    assert_array_equal(TableEncoder().fit_transform(X / 200).toarray(), (X / 200).toarray())


def test_a_sparse_matrix_has_its_filled_columns_range_checked():
    encoder = TableEncoder().fit(sparse.csr_matrix([[0.1, 0], [0.2, 0], [0.6, 1]]))
    with pytest.warns(DataWarning, match=r"'column_1' is out of range in 1 row \(row 3\): '45'"):
        encoder.transform(sparse.csr_matrix([[0.7, 90], [0, 0], [45, 0]]))


def test_a_wide_encoding_is_sparse():
    rng = np.random.default_rng(0)
    towns = {name: [f"town {k}" for k in rng.permutation(600) % 60] for name in "abcd"}
    table = pl.DataFrame(towns | {"x": rng.normal(size=600)})
    encoded = TableEncoder().fit_transform(table)
    indicators = OneHotEncoder(sparse_output=False).fit_transform(table[:, :4].to_numpy())
    assert encoded.nnz == 5 * 600
    assert_allclose(encoded.toarray(), np.c_[indicators, stats.zscore(table["x"].to_numpy())])


def test_types_can_be_overridden(table):
    encoder = TableEncoder(categorical=["age"], numeric=["code"], drop=["ratio"])
    with pytest.warns(DataWarning, match=r"with '3\+' read as missing"):
        names = encoder.fit(table.with_columns(pl.col("age") // 40)).get_feature_names_out()
    assert names.tolist() == ["age=1", "owner=yes", "code", "code is missing"]
    assert encoder.dropped_ == {"ratio": "requested"}


@pytest.mark.parametrize("kind", ["number", "category"])
def test_a_column_that_gives_the_target_away_is_reported(table, kind):
    y = np.arange(60) % 3 == 0
    leak = {
        "number": np.where(y, 5, 0) + table["ratio"].to_numpy(),
        "category": np.where(y, "closed", "open"),
    }[kind]
    assert TableEncoder().fit(table, y).notices_ == []
    with pytest.warns(DataWarning, match="Column 'leak' gives the target away"):
        TableEncoder().fit(table.with_columns(leak=leak), y)


def test_a_lazy_frame_is_refused(table):
    with pytest.raises(InputError, match="Collect it"):
        TableEncoder().fit(table.lazy())


cells = st.tuples(st.none() | st.floats(-1e100, 1e100), st.sampled_from([None, "a", "bb", "BB"]))


@given(st.lists(cells, max_size=30), st.randoms(use_true_random=False))
def test_rows_are_encoded_alone_and_finitely(rows, random):
    table = pl.DataFrame([(0.0, "a"), (1.0, "bb"), *rows], ["x", "z"], orient="row")
    with warnings.catch_warnings(action="ignore"):
        encoder = TableEncoder().fit(table)
    with warnings.catch_warnings(action="error"):  # Nothing in the training rows is a surprise.
        encoded = encoder.transform(table)
    row = random.randrange(len(table))
    assert np.isfinite(encoded).all()
    assert_allclose(encoder.transform(table[row]), encoded[[row]], rtol=1e-12, atol=1e-12)


def test_many_columns_with_one_finding_share_a_warning_led_by_the_worst():
    old = pl.DataFrame({name: ["x", "z"] * 5 for name in "abcde"})
    encoder = TableEncoder().fit(old)
    new = old.clone()
    new[0, "a"] = new[0, "b"] = new[1, "c"] = new[2, "c"] = "new"
    with pytest.warns(DataWarning) as few:
        encoder.transform(new)
    assert len(few) == 3
    new[0, "e"] = "new"
    with pytest.warns(DataWarning) as many:
        encoder.transform(new)
    assert [str(each.message) for each in many] == [
        "Column 'c' has a level unseen in training in 2 rows (rows 2, 3): 'new'. Scored as none "
        "of the known levels. So too in 3 more columns: 'a' (1 row), 'b' (1 row), 'e' (1 row)."
    ]
    assert many[0].filename == __file__


def test_pooling_a_few_rows_is_routine():
    common = [f"town {i}" for i in range(12)] * 10
    assert TableEncoder().fit_transform(pl.DataFrame({"x": [*common, "a", "b"]})).shape[1] == 13
    with pytest.warns(DataWarning, match="The rarest 8 count as one"):
        TableEncoder().fit(pl.DataFrame({"x": [*common, *"abcdeghi"]}))


def test_no_level_is_unseen_where_only_being_filled_counts():
    with pytest.warns(DataWarning, match="All are rare"):
        encoder = TableEncoder().fit(pl.DataFrame({"x": [*"abcdefghijkl", None]}))
    assert encoder.transform(pl.DataFrame({"x": ["new", "a"]})).tolist() == [[1, 0], [1, 0]]


def test_codes_among_numbers_are_not_taken_for_spoilt_numbers():
    def notices(others):
        cells = [*map(str, range(1000, 1040)), *others]
        with pytest.warns(DataWarning, match="identifier|is read as text"):
            return TableEncoder().fit(pl.DataFrame({"x": cells, "z": [0, 1] * 26})).notices_

    assert len(notices(f"{letter}C 175" for letter in "ABCDEFGHIJKL")) == 1
    assert "--numeric" in notices(f"about {i}" for i in range(12))[0]


@pytest.mark.parametrize("cells_a_call", [0, 500, 2**18])
def test_a_column_is_encoded_alike_however_many_share_its_block(monkeypatch, cells_a_call):
    monkeypatch.setattr("riskbound.tables.parsing.cellwise._CELLS_A_CALL", cells_a_call)
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = rng.normal(np.arange(40), np.arange(1, 41), (120, 40))
    X[rng.random(X.shape) < np.arange(40) % 4 / 10] = np.nan
    X[:, 7], X[y == 0, 21], X[:, 32] = 5.0, np.nan, y + rng.random(120) / 2
    with pytest.warns(DataWarning) as caught:
        encoder = TableEncoder().fit(X, y)
    assert encoder.dropped_ == {"column_8": "constant", "column_22": "recorded after the outcome"}
    assert "Column 'column_33' gives the target away" in str(caught[-1].message)

    expected = []
    for x in np.delete(X, [7, 21], axis=1).T:
        filled = np.where(gaps := np.isnan(x), np.nanmedian(x), x)
        expected += [(filled - np.nanmean(x)) / np.nanstd(x), *[gaps] * int(gaps.any())]
    np.testing.assert_allclose(encoder.transform(X), np.transpose(expected), atol=1e-12)
