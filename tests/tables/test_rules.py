"""One set of rules types a column, whoever asks, and the manual states them."""

import csv
import io
import re
import warnings
from datetime import date, time, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskbound import TableEncoder, logit, read_table
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.tables.columns import shortcuts
from riskbound.tables.columns.reader import typed
from riskbound.tables.columns.rules import RULES, kind_of
from riskbound.tables.training import read_training

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")

MANUAL = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
THIS_YEAR = date.today().year
AMOUNTS = [12.5 + 7 * i for i in range(20)]


def manual_table(heading):
    body = MANUAL.partition(heading)[2].partition("\n\n")[0]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in body.splitlines()[2:]]


def saved(file, cells, name="x", **dialect):
    rows = [[name, "y"], *([cell, i % 2] for i, cell in enumerate(cells))]
    csv.writer(out := io.StringIO(), **dialect).writerows(rows)
    return file(out.getvalue())


def test_the_manual_lists_the_rules():
    rows = manual_table("| Rule | Example | Kind |")
    assert [(name, kind) for name, _, kind in rows] == [(each.name, each.kind) for each in RULES]
    for name, examples, kind in rows:
        cells = re.findall("`(.*?)`", examples) + [f"9:{i}0" for i in range(6)] * (kind == "time")
        cells = pl.Series(cells + [f"1{i}:00" for i in range(6)] * (kind == "time"))
        assert next(each.name for each in RULES if each.holds(cells)) == name
        assert kind_of(cells) == kind


def test_the_manual_lists_the_gaps(file):
    rows = manual_table("| Where | These are missing |")
    for place, (_, examples) in enumerate(rows):
        for gap in re.findall("`(.*?)`", examples):
            assert read_table(saved(file, [*AMOUNTS, gap, gap]))["x"].null_count() == 2
            words = ["red", "blue", gap] * 3
            assert read_table(saved(file, words))["x"].null_count() == 3 * (place < 2)
            assert typed(pl.Series(words)).null_count() == 3 * (place < 1)


@pytest.mark.parametrize(
    ("spell", "odd", "value"),
    [
        (str, "<0.5", 0.5),
        (str, ">= 200", 200),
        (str, ".a", None),
        (" ${:,.2f} ".format, " $-   ", 0),
        (lambda x: f"R$ {x:.2f}".replace(".", ","), "-R$ 1.091,79", -1091.79),
        (lambda x: f"{x:.2f} zł".replace(".", ","), "- zł", 0),
        ("EUR {}".format, "(EUR 3)", -3),
        (lambda x: f"{x:.2f}".replace(".", ","), "12,-", 12),
    ],
)
def test_numbers_in_every_reader(file, spell, odd, value):
    cells, values = [*map(spell, AMOUNTS), *[odd] * 10], [*AMOUNTS, *[value] * 10]
    path, y = saved(file, cells), [i % 2 for i in range(30)]
    assert read_table(path)["x"].to_list() == values
    assert read_training(path, "y").X["x"].to_list() == values
    text, numbers = pl.DataFrame({"x": cells, "y": y}), pl.DataFrame({"x": values, "y": y})
    encoder = TableEncoder().fit(text[:, :1])
    np.testing.assert_array_equal(
        encoder.transform(text), TableEncoder().fit_transform(numbers[:, :1])
    )
    fit = logit("y ~ x", text)
    np.testing.assert_array_equal(fit.predict(text), logit("y ~ x", numbers).predict(numbers))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"{'$€'[i % 2]}{x}" for i, x in enumerate(AMOUNTS)], "one currency"),
        ([*AMOUNTS, *["pending"] * 5], "--numeric"),
    ],
)
def test_numbers_that_cannot_be_used_are_refused(file, cells, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(file, cells))
    assert read_table(saved(file, cells), numeric=["x"])["x"][:20].to_list() == AMOUNTS


@pytest.mark.parametrize(
    ("cells", "separator", "value"),
    [
        (["1.645", "950"], ";", 1645),
        (["1.645", "950"], ",", None),
        (["1.645", "950"], "\t", None),
        (["1,645", "950"], "\t", 1645),
        (["1,645", "950"], ";", None),
        (["1.645", "-999", "0"], ",", 1.645),
        (["1.645", "2.326"], ",", 1.645),
        (["1.645", "2.326"], ";", None),
        (["1,645", "2,326"], "\t", None),
        (["1.645", "950", "0.5"], ";", 1.645),
    ],
)
def test_a_mark_before_three_digits(file, cells, separator, value):
    path = saved(file, cells, delimiter=separator)
    if value is not None:
        assert read_table(path)["x"][0] == value
        return
    with pytest.raises(InputError, match="--decimal"):
        read_table(path)
    found = {read_table(path, decimal=mark)["x"][0] for mark in ("point", "comma")}
    assert found == {1.645, 1645}


def test_a_point_in_another_column_does_not_make_thousands_small(file):
    with pytest.raises(InputError, match=r"'price': '1\.645'"):
        read_table(file("x,price\n0.5,1.645\n1.5,950\n"))


def two_digits(years):
    return [f"{13 + year % 9}-Jan-{year % 100:02}" for year in years]


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("day", range(1940, 2006)),
        ("day", [1966, 1967]),
        ("day", range(THIS_YEAR - 99, THIS_YEAR + 1)),
        ("day", range(THIS_YEAR - 3, THIS_YEAR + 6)),
        ("day", [THIS_YEAR + 2, THIS_YEAR + 4]),
        ("DOB", range(THIS_YEAR - 95, THIS_YEAR - 75)),
    ],
)
def test_two_digit_years(file, name, years):
    assert read_table(saved(file, two_digits(years), name))[name].dt.year().to_list() == [*years]


def test_two_digit_years_in_doubt(file):
    years = range(THIS_YEAR + 5, THIS_YEAR + 25)
    path = saved(file, two_digits(years))
    with pytest.raises(InputError, match="--last-year"):
        read_table(path)
    assert read_table(path, last_year=years[-1])["x"].dt.year().to_list() == [*years]


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("x", range(THIS_YEAR + 1, THIS_YEAR + 66)),
        ("maturity", range(THIS_YEAR + 9, THIS_YEAR + 45)),
    ],
)
def test_years_that_may_all_lie_ahead(file, name, years):
    path = saved(file, two_digits(years), name)
    with pytest.raises(InputError, match="--last-year"):
        read_table(path)
    assert read_table(path, last_year=years[-1])[name].dt.year().to_list() == [*years]


DAYS = [date(2019, 1, 1) + timedelta(5 * i) for i in range(200)]


@pytest.mark.parametrize("layout", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%y/%m/%d %H:%M"])
def test_a_short_year_in_front_needs_the_flag(file, layout):
    path = saved(file, text := [f"{day:{layout}}" for day in DAYS])
    with pytest.raises(InputError, match="--date-order"):
        read_table(path)
    assert read_table(path, date_order="ymd")["x"].to_list() == DAYS
    assert read_table(path, date_order="dmy", last_year=2050)["x"][1] == date(2006, 1, 19)
    encoder = TableEncoder(date_order="ymd").fit(new := pl.DataFrame({"x": text}))
    np.testing.assert_array_equal(
        encoder.transform(new[3:6]), encoder.transform(pl.DataFrame({"x": DAYS[3:6]}))
    )


@pytest.mark.parametrize("layout", ["%d/%m/%y", "%d.%m.%y", "%m/%d/%y"])
def test_a_short_year_behind_needs_none(file, layout):
    assert read_table(saved(file, [f"{day:{layout}}" for day in DAYS]))["x"].to_list() == DAYS


@pytest.mark.parametrize("order", [None, "dmy"])
def test_mixed_orders_are_refused(file, order):
    cells = [f"{day:%d/%m/%Y}" for day in DAYS] + ["12/31/2020"] * 12
    with pytest.raises(InputError, match="one order"):
        read_table(saved(file, cells), date_order=order)


@pytest.mark.parametrize("layout", ["%m/%Y", "%m-%Y", "%b-%y", "%b '%y"])
def test_months(file, layout):
    months = [date(2001 + i // 12, 1 + i % 12, 1) for i in range(60)]
    assert read_table(saved(file, [f"{x:{layout}}" for x in months]))["x"].to_list() == months


def test_days_without_a_year_are_no_months(file):
    with pytest.raises(InputError, match="a year or in a day"):
        read_table(saved(file, [f"{day:%b-%d}" for day in DAYS]))


@pytest.mark.parametrize("spell", ["R$ {}", "{} €", "S/ {}", "$ {}"])
def test_money_with_three_digits_after_a_point(file, spell):
    cells = [spell.format(each) for each in ("75.626", "3.775")]
    assert read_table(saved(file, cells, delimiter=";"))["x"].to_list() == [75626, 3775]
    with pytest.raises(InputError, match="--decimal"):
        read_table(path := saved(file, cells))
    assert read_table(path, decimal="comma")["x"].to_list() == [75626, 3775]
    assert read_table(path, decimal="point")["x"].to_list() == [75.626, 3.775]


@pytest.mark.parametrize("codes", [["1.1", "1.10", "1.20", "2.05"], ["250.0", "250.00", "272.4"]])
def test_codes_that_are_equal_as_numbers(file, codes):
    with pytest.raises(InputError, match="--categorical or --numeric"):
        read_table(path := saved(file, codes * 9))
    assert read_table(path, categorical=["x"])["x"].to_list() == codes * 9
    assert read_table(path, numeric=["x"])["x"].to_list() == [*map(float, codes * 9)]


def test_na_among_codes_of_two_letters_is_reported(file):
    with pytest.warns(DataWarning, match="--missing 'x=none'"):
        read_table(saved(file, ["EU", "NA", "AS"] * 3))


def test_new_two_digit_years_go_by_the_training_dates():
    days = pl.DataFrame({"x": [date(year, 1, 13 + year % 9) for year in range(1930, 2000)]})
    encoder, text = TableEncoder().fit(days), pl.DataFrame({"x": two_digits(range(1930, 2000))})
    np.testing.assert_array_equal(encoder.transform(text[:9]), encoder.transform(days[:9]))


def test_times_of_day(file):
    times = [time(hour, 30) for hour in range(24)]
    text = [f"{each:%I:%M %p}" for each in times]
    assert read_table(saved(file, text))["x"].to_list() == times
    encoder = TableEncoder().fit(pl.DataFrame({"x": times}))
    expected = (np.arange(24) - 11.5) / np.arange(24).std()
    np.testing.assert_allclose(encoder.transform(pl.DataFrame({"x": text}))[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["AA", "Aa", "aa"] * 5, ["AA", "Aa", "aa"]),
        (["AA"] * 50 + ["Aa", "BB"], ["AA", "Aa", "BB"]),
        (["AaBb", "aabb", "AABB"] * 5, ["AABB", "AaBb", "aabb"]),
        (["Co", "CO", "Fe", "Ni"] * 5, ["CO", "Co", "Fe", "Ni"]),
        (["3.1", "3.10", "3.2"] * 9, ["3.1", "3.10", "3.2"]),
        (["NY", "ny", "NY", "CA", "ca", "CA"] * 5, ["CA", "NY"]),
        (["NY", "CA"] * 20 + ["ny"], ["CA", "NY"]),
        (["Male", "male", "Male", "Female "] * 5, ["Female", "Male"]),
        (["NA", "EU"] * 5, ["EU", "NA"]),
    ],
)
def test_levels_are_the_same_for_features_targets_and_formulas(file, cells, levels):
    path = saved(file, cells, quoting=csv.QUOTE_NONNUMERIC)
    table = read_table(path)
    encoder = TableEncoder().fit(table.select("x"))
    assert encoder.get_feature_names_out().tolist() == [f"x={level}" for level in levels]
    assert (encoder.transform(table).sum(axis=1) == 1).all()
    assert sorted(set(read_training(path, "x").y)) == levels
    assert sorted(logit("x ~ 1", table).classes) == levels


def test_padded_amounts_are_numbers(file):
    assert read_table(saved(file, ["1.1", "1.10", "2.50"]))["x"].to_list() == [1.1, 1.1, 2.5]


def test_only_quotes_that_tell_something_make_na_a_level(file):
    assert read_table(file('"x","y"\n"NA",1\nNA,0\n"EU",1\n'))["x"].to_list() == ["NA", None, "EU"]
    path = saved(file, ["NA", "EU"], quoting=csv.QUOTE_ALL)
    assert read_table(path)["x"].to_list() == [None, "EU"]
    assert read_table(path, missing="x=none")["x"].to_list() == ["NA", "EU"]


@pytest.mark.parametrize("labels", [("0", "1"), ("no", "yes")])
@pytest.mark.parametrize("gap", [".", "-", "missing", ".a"])
def test_a_gap_in_the_target_is_no_class(file, labels, gap):
    path = saved(file, [*labels, gap] * 5)
    assert sorted(map(str, set(read_training(path, "x").y))) == [*labels]
    assert [*map(str, logit("x ~ 1", read_table(path)).classes)] == [*labels]


CELLS = ["", "NA", "?", "0", "7", "950", "007", "-3", "1e3", "inf", "0.5", "3.1", "3.10", "1.645"]
CELLS += ["2.000", "1,5", "a", "yes", "<2", "0/1", "2024-01-31", "9007199254740993"]


@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
def test_the_shortcuts_agree_with_the_rules(cells):
    def outcome(most_rows):
        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always", DataWarning)
            patch.setattr(shortcuts, "_MOST_ROWS", most_rows)
            try:
                column = typed(pl.Series("x", cells))
            except InputError as error:
                return str(error)
        return column.dtype, column.to_list(), [str(each.message) for each in told]

    assert outcome(1000) == outcome(0)
