"""A batch in another unit, decimal mark or century is refused, and a segment of the rows is not."""

import io
import os
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from formats.sample import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from versions import polars_names

from riskbound import LogisticRegression, TableEncoder, logit, save
from riskbound.tables.encoding.units import TrainingRange, measure


def people(rows, seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(5, rows))
    columns = {
        "income": (50 + 9 * z[0]).round(1),
        "debt": np.exp(8 + 1.5 * z[1]).round(),
        "change": z[2].round(4),
        "share": rng.uniform(0, 100, rows).round(2),
        "gain": np.exp(6 + z[3]).round() * (z[4] > 1),
        "year": rng.integers(1935, 2005, rows),
        "born": [date(1935, 1, 1) + timedelta(int(k)) for k in rng.integers(0, 25_000, rows)],
    }
    return pl.DataFrame(columns).with_columns(y=(z[0] + z[2] + rng.logistic(size=rows) > 0) * 1)


OLD, NEW = people(600, 0), people(400, 1)
NUMBERS = OLD.columns[:5]


def times(name, factor):
    return pl.col(name) * factor


CHANGES = [
    *(times(name, factor) for name in NUMBERS for factor in (1000, 100, 0.01, 0.001)),
    *(times("income", factor) for factor in (12, 2.2, 1 / 2.2)),
    times("income", 1.8) + 32,
    times("income", pl.when(pl.int_range(pl.len()) > 300).then(1000).otherwise(1)),
    pl.col("share").cast(str).str.replace(".", "", literal=True),
    pl.col("born").dt.offset_by("100y"),
    pl.col("year") % 100,
    pl.col("year") + 100,
]


@pytest.fixture(scope="module")
def models():
    pipeline = make_pipeline(TableEncoder(), LogisticRegression()).fit(OLD.drop("y"), OLD["y"])
    return {"m.rbm": pipeline, "logit.rbm": logit("y ~ .", OLD)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, models):
    monkeypatch.chdir(tmp_path)
    for name, model in models.items():
        save(model, name)


def is_refusal(outcome, column):
    is_named = f"column {column!r} seems to have changed" in outcome.err
    return (outcome.status, outcome.out) == (2, "") and is_named and "--allow-shift" in outcome.err


@pytest.mark.parametrize("change", CHANGES, ids=range(len(CHANGES)))
def test_a_change_is_refused(run, change):
    NEW.with_columns(change).write_csv("new.csv")
    for command in (["predict", "m.rbm"], ["predict", "logit.rbm"], ["evaluate", "m.rbm"]):
        assert is_refusal(run(*command, "new.csv"), change.meta.output_name())


@pytest.mark.parametrize("source", ["new.csv", "new.parquet", "-", "parts", "tiny"])
def test_nothing_is_left_behind_and_a_flag_goes_on(run, monkeypatch, source):
    monkeypatch.setattr("riskbound.tables.io.source.BLOCK_SIZE", 4000)
    monkeypatch.setattr("riskbound.tables.io.source._CHARACTERS_A_COLUMN", 1)
    changed = NEW.with_columns(times("income", 1000))
    changed.write_csv("new.csv")
    changed.write_parquet("new.parquet")
    folders = {"parts": [NEW[:380], changed[:20]], "tiny": changed[:8].iter_slices(2)}
    for folder, parts in folders.items():
        os.mkdir(folder)
        for at, part in enumerate(parts):
            part.write_csv(f"{folder}/{at}.csv")
    before = sorted(os.listdir())

    def predict(*flags):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(changed.write_csv().encode())))
        return run("predict", "m.rbm", source, *flags)

    assert is_refusal(predict(), "income")
    assert is_refusal(predict("-o", "s.csv"), "income")
    assert sorted(os.listdir()) == before
    allowed = predict("--allow-shift")
    assert allowed.csv.height == (8 if source == "tiny" else 400)
    assert "seems to have changed" in allowed.err


def test_evaluate_goes_on_with_the_flag(run):
    NEW.with_columns(times("income", 1000)).write_csv("new.csv")
    assert run("evaluate", "m.rbm", "new.csv", "--allow-shift", "--json").json["rows"] == 400


def test_unlabelled_rows_in_another_unit_bound_nothing(run):
    OLD.select(*NUMBERS, "y").write_csv("old.csv")
    NEW.with_columns(times("income", 1000)).write_csv("new.csv")
    flags = ["--target", "y", "--bound", "disagreement", "--unlabelled", "new.csv"]
    refused = run("fit", "old.csv", *flags)
    assert refused.status == 2
    assert "'income' seems to have changed" in refused.err


def test_segments_later_dates_and_a_few_odd_rows_are_scored(run):
    many = people(5000, 2)
    ends = [many.sort(name, descending=up)[:100] for name in NUMBERS for up in (False, True)]
    odd = pl.when(pl.int_range(pl.len()) < 8).then(1000).otherwise(1)
    later = pl.col("born").dt.offset_by("10y"), pl.col("year") + 10
    changed = [times("income", odd), times("income", 1.2), *later]
    for batch in [*ends, NEW[:1], NEW[:4], *map(NEW.with_columns, changed)]:
        batch.write_csv("new.csv")
        for model in ("m.rbm", "logit.rbm"):
            assert run("predict", model, "new.csv").csv.height == len(batch)


@pytest.mark.parametrize("first", [10**3, 1_700_000_000, 20230101])
def test_a_counter_may_go_on(first):
    x = first + np.arange(1000.0)
    assert (
        TrainingRange(x[0], x[-1], *measure(x, x[0], x[-1])).change(
            x[-1] + np.arange(1.0, 3000), 2999
        )
        is None
    )


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.floats(0.05, 2), st.integers(1, 300), st.integers(0, 3))
def test_rows_from_the_same_source_pass(seed, spread, rows, decimals):
    rng = np.random.default_rng(seed)
    old, new = (np.exp(rng.normal(7, spread, n)).round(decimals) for n in (200, rows))
    assert (
        TrainingRange(old.min(), old.max(), *measure(old, old.min(), old.max())).change(
            new[new != 0], rows
        )
        is None
    )


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler])
@polars_names
def test_a_scaler_gives_its_ranges(run, scaler):
    save(make_pipeline(scaler(), LogisticRegression()).fit(OLD[NUMBERS], OLD["y"]), "m.rbm")
    NEW.write_csv("new.csv")
    assert run("predict", "m.rbm", "new.csv").status == 0
    NEW.with_columns(times("income", 1000)).write_csv("new.csv")
    assert is_refusal(run("predict", "m.rbm", "new.csv"), "income")


def test_an_svmlight_file(run):
    for name, table in {"old": OLD, "new": NEW.with_columns(times("income", 100))}.items():
        dump_svmlight_file(table[NUMBERS].to_numpy(), table["y"].to_numpy(), name, zero_based=False)
    run("fit", "old", "--model", "lda", "-o", "m.rbm")
    assert run("predict", "m.rbm", "old").status == 0
    assert is_refusal(run("predict", "m.rbm", "new"), "column_1")


@pytest.mark.parametrize("name", ["logistic", "logit-firth"])
def test_a_model_of_format_1_is_guarded_by_its_ranges(run, name):
    model, rows = SAMPLES / f"format-1/{name}.rbm", SAMPLES / "format-1/rows.csv"
    assert run("predict", model, rows).status == 0
    pl.read_csv(rows).with_columns(pl.col(pl.Float64) * 1000).write_csv("new.csv")
    assert "seems to have changed its unit" in run("predict", model, "new.csv").err


@pytest.mark.parametrize("row", range(8))
def test_strict_accepts_gaps_that_the_training_file_had_in_any_row(run, row):
    table = OLD[:60].with_columns(town=pl.Series(["Bern", "Graz"] * 30))
    table[row, "income"] = table[row, "town"] = None
    table[row, "debt"] = table["debt"].median()  # In range, whichever rows are held out.
    table.write_csv("old.csv")
    run("fit", "old.csv", "--target", "y", "--model", "lda", "-o", "m.rbm")
    table[row, "share"] = None
    table[row].write_csv("new.csv")
    refused = run("predict", "m.rbm", "new.csv", "--strict")
    assert (refused.status, refused.err.count("warning:")) == (2, 1)
    Path("new.csv").write_text(table[row].with_columns(share=50).write_csv())
    assert run("predict", "m.rbm", "new.csv", "--strict").csv.height == 1
