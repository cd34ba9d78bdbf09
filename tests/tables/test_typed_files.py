"""Workbooks, Parquet, ARFF and the files of statistical packages."""

import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from riskbound import read_table
from riskbound.runtime.errors import InputError
from riskbound.tables.scoring import read_batch
from riskbound.tables.training import read_training

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")

ROWS = [(["north", "south"][i // 5 % 2], i * 0.37 + 0.005, i % 2) for i in range(20)]


def save(path, sheets, merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for each in merged:
        sheet.merge_cells(each)
    book.save(path)
    return path


@pytest.mark.parametrize("margin", [0, 2])
def test_merged_cells(tmp_path, margin):
    rows = [[None] * margin + list(row) for row in [["region", "Scores"], [None, "x", "y"], *ROWS]]
    a, b, c = "ABCDE"[margin : margin + 3]
    merged = [f"{a}1:{a}2", f"{b}1:{c}1", *(f"{a}{i}:{a}{i + 4}" for i in range(3, 23, 5))]
    table = read_table(save(tmp_path / "d.xlsx", {"Data": rows}, merged))
    assert table.columns == ["region", "x", "y"]
    assert table["region"].to_list() == [row[0] for row in ROWS]


def test_times_of_day_in_a_sheet(tmp_path):
    times = [time(hour, 15) for hour in range(24)]
    path = save(tmp_path / "d.xlsx", {"Data": [["at", "y"], *([each, 1] for each in times)]})
    assert read_table(path)["at"].to_list() == times


def test_the_sheet_with_the_data_is_found(tmp_path):
    notes = [["Field", "Meaning"], ["y", "1 if the offer was taken"], ["x", "A score"]]
    sheets = {"Notes": notes, "Rates": [["year", "rate"], [2023, 0.5], [2024, 0.6]]}
    path = save(tmp_path / "d.xlsx", sheets | {"Data": [["region", "x", "y"], *ROWS]})
    training = read_training(path, "y")
    assert len(training.y) == len(ROWS)
    encoder = training.encoder.fit(training.X)
    assert len(read_batch(path, encoder, training.layout).X) == len(ROWS)
    assert read_table(path).columns == ["region", "x", "y"]
    assert read_table(path, sheet="Rates").columns == ["year", "rate"]


def test_a_pivot_table_gives_way_to_its_data(tmp_path):
    names = ["region", "x", "y"]
    sheets = {"Pivot": [names, ["north", 3.1, 0.4], ["south", 3.9, 0.6]], "Data": [names, *ROWS]}
    assert len(read_training(save(tmp_path / "d.xlsx", sheets), "y").y) == len(ROWS)


def test_long_durations_are_days(tmp_path):
    hours = [0, 6, 18, 24, 30, 24 * 59, 24 * 61 + 12, 24 * 300]
    rows = [["t", "y"], *([timedelta(hours=each), i % 2] for i, each in enumerate(hours))]
    training = read_training(save(tmp_path / "d.xlsx", {"Data": rows}), "y")
    assert training.X["t"].to_list() == [each / 24 for each in hours]
    short = save(tmp_path / "new.xlsx", {"Data": rows[:4]})
    batch = read_batch(short, training.encoder.fit(training.X), training.layout)
    assert batch.X["t"].to_list() == [0, 0.25, 0.75]


def test_arff_row_weights_are_refused(file):
    head = "@relation a\n@attribute x numeric\n@attribute y {0,1}\n@data\n"
    with pytest.raises(InputError, match=r"line 6: .*--weight"):
        read_table(file(head + "2.7,1\n1.5,0,{3}\n"))


@pytest.mark.filterwarnings("ignore:.*Period.*:FutureWarning")
@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "B", "D", "h"]
)
def test_a_period_is_its_start(tmp_path, frequency):
    periods = pd.period_range("1969-05-09", periods=30, freq=frequency)
    pd.DataFrame({"when": periods}).to_parquet(path := tmp_path / "d.parquet")
    assert read_table(path)["when"].cast(pl.Datetime).to_list() == periods.start_time.to_list()


def test_intervals_and_offsets(tmp_path):
    seen = pd.date_range("2024-01-01", periods=2, tz="+05:30")
    table = pd.DataFrame({"band": pd.interval_range(0, 10, 2), "seen": seen})
    table.to_parquet(path := tmp_path / "d.parquet")
    found = read_table(path)
    assert found["band"].to_list() == table["band"].astype(str).tolist()
    assert found["seen"].to_list() == seen.to_list()


@pytest.mark.parametrize("store_schema", [True, False])
def test_json_and_decimal_columns(tmp_path, store_schema):
    columns = {"tags": pa.array(['{"a": 1}'], pa.json_()), "id": pa.array([Decimal(12)])}
    pq.write_table(pa.table(columns), path := tmp_path / "d.parquet", store_schema=store_schema)
    table = read_table(path)
    assert (table.row(0), table.dtypes) == (('{"a": 1}', 12), [pl.String, pl.Int64])


def test_hive_partitions(tmp_path):
    plans = ["gold plus", "a/b", None, "basic"] * 5
    table = pd.DataFrame({"x": np.arange(20) + 0.5, "year": [2023, 2024] * 10, "plan": plans})
    table.to_parquet(tmp_path / "hive", partition_cols=["year", "plan"])
    assert read_table(tmp_path / "hive").sort("x").rows() == pl.from_pandas(table).rows()


ARFF = """% By Doe, J., and Roe, R.
@RELATION made up
@ATTRIBUTE\t'the x'\tREAL
@attribute k integer [0, 9]
@attribute day date "yyyy-MM-dd"
@attribute class {no, 'not yet', NA}
@data
1.5,2,2024-01-31,'not yet'
% A comment
?,3,"2024-02-01",NA
{0 2.5, 2 2024-02-02}
"""


def test_arff(file):
    table = read_table(file(ARFF))
    assert table.columns == ["the x", "k", "day", "class"]
    assert table.rows() == [
        (1.5, 2, date(2024, 1, 31), "not yet"),
        (None, 3, date(2024, 2, 1), "NA"),
        (2.5, 0, date(2024, 2, 2), "no"),
    ]
    with pytest.raises(InputError, match=r"line 12: .*bad nominal value"):
        read_table(file(ARFF + "1,2,2024-01-01,maybe\n"))


@pytest.mark.parametrize("package", ["Stata", "SPSS"])
def test_value_labels_and_declared_gaps(tmp_path, package):
    gap, path = ("a", tmp_path / "d.dta") if package == "Stata" else (8, tmp_path / "d.sav")
    days = [date(2024, 1, 1) + timedelta(i) for i in range(4)]
    table = pd.DataFrame({"vote": [2, 1, gap, 2], "mood": [1, 3, 7, 7], "day": days})
    labels = {"vote": {1: "stay", 2: "leave", gap: "refused"}, "mood": {1: "low", 7: "high"}}

    def write(rows):
        if package == "Stata":
            gaps = {"missing_user_values": {"vote": [gap]}}
            return pyreadstat.write_dta(rows, path, variable_value_labels=labels, **gaps)
        gaps = {"missing_ranges": {"vote": [gap]}}
        return pyreadstat.write_sav(rows, path, variable_value_labels=labels, **gaps)

    write(table)
    found = read_table(path)
    assert found.rows() == list(
        zip(["leave", "stay", None, "leave"], [1, 3, 7, 7], days, strict=True)
    )
    assert found["vote"].dtype == pl.Enum(["stay", "leave"])
    training = read_training(path, "vote")
    write(table[2:])  # Every mood here has a label, but the model takes numbers.
    batch = read_batch(path, training.encoder.fit(training.X), training.layout)
    assert batch.X["mood"].to_list() == [7, 7]


def test_sas_transport(tmp_path, monkeypatch):
    table = pd.DataFrame({"x": [1.5, np.nan], "at": [datetime(2024, 1, 31, 8)] * 2, "w": ["a", ""]})
    pyreadstat.write_xport(table, path := tmp_path / "d.xpt")
    assert read_table(path).rows() == [(1.5, table["at"][0], "a"), (None, table["at"][0], None)]
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r'pip install "\.\[stats\]"'):
        read_table(path)
