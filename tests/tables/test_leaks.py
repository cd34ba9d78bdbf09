"""Columns that were recorded after the outcome are dropped, and strong honest ones stay."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_digits, load_iris, load_svmlight_file

from riskbound import TableEncoder, read_table

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")

N = 1500
RANDOM = np.random.default_rng(0)
Y = RANDOM.random(N) < 0.3
X, CHANCE, AMOUNT = RANDOM.normal(size=N) + Y, RANDOM.random(N), RANDOM.uniform(5, 50, N).round(2)
DAYS = (np.datetime64("2024-01-01") + RANDOM.integers(300, size=N)).astype(str)
REASONS = RANDOM.choice(["price", "moved", "service"], N)


def filled(rows, values, otherwise):
    values = np.broadcast_to(values, N).tolist()
    return [value if row else otherwise for row, value in zip(rows, values, strict=True)]


def dropped(column, y=Y, **roles):
    return TableEncoder(**roles).fit(pl.DataFrame({"x": X, "it": column}), y).dropped_


LEAKS = {
    "an amount or 0": filled(Y & (CHANCE < 0.96), AMOUNT, 0.0),
    "an amount or a blank": filled(Y, AMOUNT, None),
    "a third of the class": filled(Y & (CHANCE < 0.33), AMOUNT, 0.0),
    "a few slips in the other class": filled(Y | (CHANCE < 0.01), AMOUNT, 0.0),
    "the larger class": filled(~Y & (CHANCE < 0.9), -AMOUNT, 0.0),
    "a date": filled(Y & (CHANCE < 0.8), DAYS, None),
    "a reason": filled(Y & (CHANCE < 0.7), REASONS, ""),
    "a reason or none": filled(Y, REASONS, "None"),
    "a tick": filled(Y & (CHANCE < 0.5), "x", None),
    "an amount or -1": filled(Y, AMOUNT, -1.0),
    "a date or the end of time": filled(Y, DAYS, "9999-12-31"),
    "a reason or words for none": filled(Y, REASONS, "Not applicable"),
    "a flag in most of the class": filled(Y & (CHANCE < 0.7), 1, 0),
    "a flag": filled(Y & (CHANCE < 0.95), 1, 0),
    "a flag in words": filled(Y & (CHANCE < 0.95), "Yes", "No"),
}
HONEST = {
    "a measurement that separates": AMOUNT + 60 * Y,
    "a good test": (Y ^ (CHANCE < 0.02)).astype(int),
    "a sure sign in half of the class": filled(Y & (CHANCE < 0.5), 1, 0),
    "an amount that is rare in one class": filled(np.where(Y, 0.9, 0.1) > CHANCE, AMOUNT, 0.0),
    "a category that tells the class": filled(Y, REASONS, "stayed"),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_filled_for_one_class_is_dropped(kind):
    assert dropped(LEAKS[kind]) == {"it": "recorded after the outcome"}


@pytest.mark.parametrize("kind", HONEST)
def test_a_strong_honest_column_stays(kind):
    assert dropped(HONEST[kind]) == {}


def test_among_three_classes():
    y = Y + (X > 1.2) * 1
    assert "it" in dropped(filled(y == 2, AMOUNT, 0.0), y)
    assert "it" in dropped(filled(y != 0, DAYS, None), y)
    assert dropped((y == 2) * 1, y) == {}


def test_naming_its_type_keeps_it():
    assert dropped(LEAKS["an amount or 0"], numeric=["it"]) == {}


def test_pixels_and_petals_stay():
    for X, y in (load_digits(n_class=2, return_X_y=True), load_iris(return_X_y=True)):
        assert set(TableEncoder().fit(X, y).dropped_.values()) <= {"constant"}


def test_public_tables_lose_no_column(data):
    X, y = load_svmlight_file(data / "svmlight" / "mushrooms")
    assert set(TableEncoder().fit(X.toarray(), y).dropped_.values()) <= {"constant"}
    for name, target in ("spam.csv", "type"), ("ionosphere.csv", -1), ("hmeq.csv.gz", "BAD"):
        table = read_table(data / "tables" / name)
        target = table.columns[-1] if target == -1 else target
        reasons = TableEncoder().fit(table.drop(target), table[target]).dropped_.values()
        assert "recorded after the outcome" not in reasons
