"""Numbers that stand for "missing" are gaps, and real extremes are not."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from riskbound import LogisticRegression, TableEncoder, export, load, logit, read_table, save
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.tables.layout import Layout
from riskbound.tables.options import FileOptions
from riskbound.tables.parsing.codes import are_new_codes, find_codes
from riskbound.tables.scoring import read_batch

rng = np.random.default_rng(0)
NORMAL = rng.normal(size=400).round(3)
AGES, RATINGS = rng.integers(18, 91, 400), rng.integers(1, 6, 400)
INCOMES = rng.lognormal(8, 1.3, 400).round()
Y = (rng.random(400) < 1 / (1 + np.exp(-2 * NORMAL))).astype(int)
IS_GAP = np.arange(400) % 10 == 0
quietly = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")


@pytest.mark.parametrize(
    ("rest", "codes"),
    [
        *((NORMAL, [code]) for code in (-999, 9999, -9, -200, 99, 999.9, -32768, 1e30)),
        (NORMAL, [-999, 9999]),
        (NORMAL, [float(np.float32(-99.9))]),
        (AGES, [-1]),
        (AGES, [-9, -8, -7]),
        (AGES, [998, 999]),
        (-30 * AGES, [365243]),
        (RATINGS, [97, 98, 99]),
        (RATINGS % 2, [-9]),
        (10 * AGES + 500, [-200]),
        (INCOMES, [-999]),
        (np.resize([0, 1, 2, 5, 10, 20, 40], 400), [999]),
        (INCOMES, [99999999]),
    ],
)
@pytest.mark.parametrize("count", [3, 40, 600])
def test_codes_are_found(rest, codes, count):
    assert find_codes(np.r_[rest, np.resize(codes, count), np.nan]) == tuple(codes)


@pytest.mark.parametrize(
    "x",
    [
        np.r_[AGES, [99] * 9],
        np.r_[rng.integers(30, 70, 400), [99] * 9],
        np.minimum(INCOMES, 99999 // 10),
        np.r_[INCOMES[INCOMES < 50_000], [99999] * 5],
        np.repeat(rng.standard_cauchy(200), 3),
        np.r_[AGES + 1900, [0] * 9],
        np.r_[rng.poisson(6, 400), [-1] * 9],
        rng.choice([9, 19, 29, 99], 400),
        rng.choice([0, 99], 400),
        np.r_[rng.random(30), 1, -1, -1],
        rng.choice([-1, 0, 1], 400),
        rng.integers(-9, 10, 400),
        rng.integers(-2, 30, 400) * 100,
        np.r_[rng.integers(0, 20, 20), [999] * 400],
        np.r_[NORMAL, 500],
        np.r_[50 + NORMAL / 50, [60] * 40],
        np.r_[5 + 8 * NORMAL, [-100] * 4],
        rng.choice([9, 19, 49, 999], 400, p=[0.4, 0.3, 0.2, 0.1]),
    ],
)
def test_real_values_stay(x):
    assert find_codes(x.astype(float)) == ()


def test_a_new_negative_code_must_lie_well_below_training():
    x = np.array([25, -9, -3.0])
    assert are_new_codes(x, low=20, high=69).tolist() == [False, True, False]
    assert not are_new_codes(x, low=0, high=29).any()


@quietly
def test_every_reader_takes_a_code_as_a_gap(tmp_path):
    coded, clean = (pl.DataFrame({"x": np.where(IS_GAP, gap, NORMAL)}) for gap in (-999, np.nan))
    coded.write_csv(path := tmp_path / "d.csv")
    with pytest.warns(DataWarning, match="'-999' in 40 rows.*--missing 'x=none'"):
        assert read_table(path).equals(clean.fill_nan(None))
    assert_array_equal(TableEncoder().fit_transform(coded), TableEncoder().fit_transform(clean))
    fit, expected = (logit("y ~ x", each.with_columns(y=Y)) for each in (coded, clean))
    assert_array_equal(fit.coef, expected.coef)
    for model in (fit, make_pipeline(TableEncoder(), LogisticRegression()).fit(coded, Y)):
        save(model, tmp_path / "m.rbm")
        assert_array_equal(load(tmp_path / "m.rbm").predict(coded[:1]), model.predict(clean[:1]))
        for to in ("onnx", "sql"):
            assert export(model, tmp_path / to, to, verify=coded).verification.rows == 400


def test_a_code_that_training_lacked(file):
    encoder, path = TableEncoder().fit(pl.DataFrame({"x": NORMAL})), file("x\n-999\n40\n-200\n")
    with pytest.warns(DataWarning, match=r"code for missing in 2 rows \(lines 2, 4\): '-999'"):
        assert read_batch(path, encoder, Layout()).X["x"].to_list() == [None, 40, None]
    batch = read_batch(path, encoder, Layout(), file_options=FileOptions(missing=["none"]))
    assert batch.X["x"].to_list() == [-999, 40, -200]


def test_declared_codes(file):
    path = file(
        "a,b,c\n"
        + "".join(f"{i % 9 or -999},{i % 3},{['u', 'v', 'refused'][i % 3]}\n" for i in range(90))
    )
    assert read_table(path, missing="none").null_count().row(0) == (0, 0, 0)
    assert read_table(path, missing=[2, "c=refused"]).null_count().row(0) == (10, 30, 30)
    with pytest.raises(InputError, match="no column 'd'"):
        read_table(path, missing="d=1")
    raw, missing = read_table(path, missing="none"), [-999, "c=refused"]
    expected = TableEncoder().fit_transform(read_table(path, missing=missing))
    assert_allclose(TableEncoder(missing=missing).fit_transform(raw), expected)


@quietly
def test_no_public_table_has_a_code(data):
    for path in sorted((data / "tables").glob("*.csv*")):
        assert read_table(path).equals(read_table(path, missing=["-123456"])), path.name
