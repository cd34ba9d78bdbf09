"""Files as people really save them, through the commands."""

import math

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formats.sample import SAMPLES

from riskbound import load

rng = np.random.default_rng(0)
X = rng.normal(size=300).round(3).tolist()
Y = [int(rng.random() < 1 / (1 + math.exp(-2 * x))) for x in X]
ROWS = list(enumerate(zip(X, Y, strict=True)))


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(head, line, name="d.csv", tail="", encoding="utf-8"):
    with open(name, "w", encoding=encoding) as file:
        file.write(head + "".join(line(i, x, y) + "\n" for i, (x, y) in ROWS) + tail)
    return name


def workbook(name, sheets, merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for each in merged:
        sheet.merge_cells(each)
    book.save(name)
    return name


@pytest.fixture
def fit(run):
    def fit(name, target="y", *flags):
        model = "--model", "logistic", "-o", "m.rbm"
        return run("fit", name, "--target", target, *model, "--json", *flags).json

    return fit


def test_genotypes_that_differ_in_case(fit):
    name = write("x,genotype,y\n", lambda i, x, y: f"{x},{['AA', 'Aa', 'aa'][i % 2 + y]},{y}")
    assert fit(name)["dropped"] == {}
    assert load("m.rbm").best_estimator_[0]._columns[1].levels == ("AA", "Aa", "aa")


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r"])
@pytest.mark.parametrize("command", ["fit", "logit"])
def test_a_model_remembers_its_encoding(run, fit, encoding, command):
    def save(name, encoding):
        cities = ["Тверь", "Москва"]
        return write("k;city;y\n", lambda i, x, y: f"{i % 9};{cities[y]};{y}", name, "", encoding)

    flags = save("d.csv", encoding), "--encoding", encoding
    if command == "fit":
        fit(flags[0], "y", *flags[1:])
    else:
        assert run("logit", flags[0], "y ~ city", *flags[1:], "-o", "m.rbm").status == 0
    for name in ("d.csv", save("unicode.csv", "utf-8")):
        assert run("predict", "m.rbm", name).csv["prediction"].to_list() == list(map(str, Y))


def test_a_model_remembers_its_sheet(run, fit):
    rows = [["x", "y"], *zip(X, Y, strict=True)]
    fit(workbook("d.xlsx", {"Old": rows[:20], "New": rows}), "y", "--sheet", "New")
    assert run("predict", "m.rbm", "d.xlsx").csv.height == 300


def test_the_sheet_with_the_target_is_found(run, fit):
    notes = [["Field", "Meaning"], ["x", "A score"], ["bought", "1 if the offer was taken"]]
    name = workbook("d.xlsx", {"Notes": notes, "Data": [["x", "bought"], *zip(X, Y, strict=True)]})
    assert (
        fit(name, "bought")["rows"]
        == run("logit", name, "bought ~ x", "--json").json["rows"]
        == 300
    )


def test_totals_and_notes_are_neither_fitted_nor_scored(run, fit):
    tail = "\n\nSum lent under policy 1: 460000\nSum lent under policy 2: 0\n"
    assert (
        fit(write("branch,x,y\n", lambda i, x, y: f"{'ab'[i % 2]},{x},{y}", tail=tail))["rows"]
        == 300
    )
    sheet = [["branch", "x"], *(["a", x] for x in X[:30]), ["Total", sum(X[:30])], ["Source: own"]]
    assert run("predict", "m.rbm", workbook("new.xlsx", {"Data": sheet})).csv.height == 30


def test_arff(run, fit):
    head = "% Doe, J.\n@relation demo\n@attribute x numeric\n@attribute y {no,yes}\n@data\n"
    name = write(head, lambda i, x, y: f"{x},{['no', 'yes'][y]}", "d.arff")
    assert fit(name)["rows"] == run("predict", "m.rbm", name).csv.height == 300


@pytest.mark.parametrize("gap", [".", "-9"])
def test_a_gap_in_the_target(run, fit, gap):
    name = write("x,y\n", lambda i, x, y: f"{x},{y if i % 10 else gap}")
    result = fit(name)
    assert (result["classes"], result["rows"]) == ([0, 1], 270)
    assert run("evaluate", "m.rbm", name, "--json").json["rows"] == 270
    assert run("logit", name, "y ~ x", "--json").json["rows"] == 270
    assert len(fit(name, "y", "--categorical", "y")["classes"]) == 3


def test_a_survey_export(fit):
    head = "Q1,Q2,Q3\nYour score,Where do you live?,Did you buy?\n"
    head += ",".join(f'"{{""ImportId"":""QID{i}""}}"' for i in (1, 2, 3)) + "\n"
    result = fit(write(head, lambda i, x, y: f"{x},{['town', 'farm'][i % 2]},{y}"), "Q3")
    assert (result["classes"], result["rows"]) == ([0, 1], 300)


def test_a_quoted_na_is_a_level(run):
    name = write('"x","region","y"\n', lambda i, x, y: f'{x},"{["NA", "EU", "APAC"][i % 3]}",{y}')
    flags = "--categorical", "region", "--json", "-o", "m.rbm"
    assert run("logit", name, "y ~ x + region", *flags).json["rows"] == 300
    bare = write("x,region\n", lambda i, x, y: f"{x},{['NA', 'EU', 'APAC'][i % 3]}", "bare.csv")
    scores = [run("predict", "m.rbm", each, "--keep", "region").csv for each in (name, bare)]
    assert scores[0].equals(scores[1])
    assert scores[0].null_count().sum_horizontal()[0] == 0


def test_a_region_merged_over_ten_rows(run):
    rows = [["region", "x", "y"], *([["north", "south"][i // 10 % 2], x, y] for i, (x, y) in ROWS)]
    name = workbook("d.xlsx", {"Data": rows}, [f"A{i}:A{i + 9}" for i in range(2, 302, 10)])
    assert run("logit", name, "y ~ x + region", "--json").json["rows"] == 300


def test_doubled_tabs(fit):
    name = write("", lambda i, x, y: f"{x}{chr(9) * (1 + (i % 19 == 7))}{i % 6 + 0.5}\t{y}")
    result = fit(name, "3", "--separator", "space")
    assert (result["rows"], result["columns"]) == (300, 2)


def test_laboratory_values_below_a_limit(run, fit):
    def line(i, x, y):
        return f"{i % 9},{'<0.5' if math.exp(x) < 0.5 else round(math.exp(x), 3)},{y}"

    assert fit(write("ward,crp,y\n", line))["dropped"] == {}
    clean = write("ward,crp,y\n", lambda *row: line(*row).replace("<", ""), "clean.csv")
    assert run("predict", "m.rbm", "d.csv").csv.equals(run("predict", "m.rbm", clean).csv)


def test_single_quoted_labels(fit):
    assert fit(write("", lambda i, x, y: f"{x},'{2 * y - 1}'"), "2")["classes"] == [-1, 1]


def test_a_code_for_missing(run, fit):
    coded = write("x,y\n", lambda i, x, y: f"{x if i % 5 else -999},{y}")
    clean = write("x,y\n", lambda i, x, y: f"{x if i % 5 else ''},{y}", "clean.csv")
    slopes = [
        run("logit", *flags, "y ~ x", "--json").json["coefficients"][1]["coef"]
        for flags in ([clean], [coded], [coded, "--missing", "-999"], [coded, "--missing", "none"])
    ]
    assert slopes[0] == slopes[1] == slopes[2] > 1000 * abs(slopes[3])
    scores = []
    for flags in ([clean], [coded], [coded, "--missing", "x=-999"]):
        fit(flags[0], "y", *flags[1:])
        scores += [run("predict", "m.rbm", name).out for name in (clean, coded)]
    assert len(set(scores)) == 1


def test_stray_quotes(run):
    notes = {10: '"big box', 50: 'screen 15"'}
    name = write("x\tnote\ty\n", lambda i, x, y: f"{x}\t{notes.get(i, 'ab'[i % 2])}\t{y}")
    refusal = run("logit", name, "y ~ x")
    assert (refusal.status, "line 12" in refusal.err) == (2, True)
    assert run("logit", name, "y ~ x", "--quote", "none", "--json").json["rows"] == 300


@pytest.mark.parametrize(
    ("cell", "flags"),
    [
        (lambda i: f"{200 + 9 * i:,}".replace(",", "."), ("--decimal", "comma")),
        (lambda i: f"{1 + i % 12:02}/{1 + i % 11:02}/2024", ("--date-order", "dmy")),
    ],
)
def test_a_doubt_stops_only_a_command_that_uses_the_column(run, fit, cell, flags):
    name = write("x,z,y\n", lambda i, x, y: f"{x},{cell(i * 7 % 300)},{y}")
    for refusal in (run("logit", name, "y ~ z"), run("fit", name, "--target", "y")):
        assert (refusal.status, flags[0] in refusal.err) == (2, True)
    assert run("logit", name, "y ~ x").status == 0
    assert fit(name, "y", "--drop", "z")["dropped"] == {"z": "requested"}
    assert run("logit", name, "y ~ z", *flags, "-o", "m.rbm").status == 0
    assert run("predict", "m.rbm", name).out == run("predict", "m.rbm", name, *flags).out != ""


def test_hive_partitions(run, fit):
    table = pd.DataFrame({"x": X, "y": Y, "plan": ["basic", "gold"] * 150})
    table.to_parquet("hive", partition_cols=["plan"])
    assert fit("hive")["columns"] == 2
    assert run("predict", "m.rbm", "hive", "--keep", "plan").csv["plan"].n_unique() == 2
    assert run("evaluate", "m.rbm", "hive", "--json").json["rows"] == 300
    assert run("logit", "hive", "y ~ x + plan", "--json").json["rows"] == 300


def test_periods_offsets_and_decimal_identifiers(fit):
    table = pd.DataFrame({"x": X, "y": Y})
    table["month"] = pd.period_range("2001-01", periods=300, freq="M")
    table["seen"] = pd.date_range("2024-01-01", periods=300, tz="+05:30")
    ids = pa.array(rng.permutation(9000)[:300]).cast(pa.decimal128(38, 10))
    table["order_id"] = pd.arrays.ArrowExtensionArray(ids)
    table.sample(frac=1, random_state=0).to_parquet("d.parquet", index=False)
    result = fit("d.parquet")
    assert (result["rows"], result["dropped"]) == (300, {"order_id": "identifier"})


def test_a_released_model_reads_its_files_as_it_did():
    encoder = load(SAMPLES / "format-1" / "logistic.rbm").best_estimator_[0]
    number = next(each for each in encoder._columns if hasattr(each, "low") and not each.is_date)
    values = number.values(pl.Series(["-999", "<0.5", "1", "2"]))
    np.testing.assert_array_equal(values, [-999, np.nan, 1, 2])
