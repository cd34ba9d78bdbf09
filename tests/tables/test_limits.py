import gzip
import io

import openpyxl
import polars as pl
import pytest

from riskbound import read_table
from riskbound.runtime.errors import InputError
from riskbound.tables.training import read_training


def test_columns(file):
    with pytest.raises(InputError, match="100,001 columns, and the limit is 100,000"):
        read_table(file(("1," * 100_000 + "1\n") * 2))


@pytest.mark.parametrize("quote", ["", '"'])
def test_cell_length(file, quote):
    assert read_table(file(f"x,y\n1,{quote}{'a' * 10**6}{quote}\n2,b\n")).height == 2
    with pytest.raises(InputError, match="line 2: column 'y' is over 1,000,000 characters"):
        read_table(file(f"x,y\n1,{quote}{'a' * (10**6 + 1)}{quote}\n2,b\n"))


def test_classes(file):
    rows = "".join(f"{row},class {row % 1001}\n" for row in range(3003))
    with pytest.raises(InputError, match="the limit is 1,000 classes"):
        read_training(file("x,y\n" + rows), "y")


@pytest.mark.parametrize("kind", ["CSV", "svmlight", "Parquet"])
def test_unpacked_size(file, monkeypatch, kind):
    monkeypatch.setattr("riskbound.tables.io.source.MOST_UNPACKED_BYTES", 2**16)
    if kind == "Parquet":
        pl.DataFrame({"x": range(2**14), "y": 1}).write_parquet(path := file(""))
    else:
        path = file(gzip.compress((b"1,2\n" if kind == "CSV" else b"1 2:1\n") * 2**15))
    with pytest.raises(InputError, match="GiB unpacked, the limit"):
        read_training(path, "1")


def test_a_file_too_large_for_this_machine(file, monkeypatch):
    monkeypatch.setattr("riskbound.runtime.memory.usable_bytes", lambda: 10_000)
    with pytest.raises(InputError, match=r"whole would take .* Give a sample"):
        read_table(file("x,y\n" + "1,2\n" * 1000))


def test_a_stray_cell_in_a_sheets_far_corner(file):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(out := io.BytesIO())
    with pytest.raises(InputError, match="reaches row 1,048,576 and column 16,384"):
        read_table(file(out.getvalue()))
