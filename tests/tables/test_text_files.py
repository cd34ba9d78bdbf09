"""Encodings, quotes, alignment and what lies around the table, in text files."""

import csv
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from riskbound import read_table
from riskbound.runtime.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")

NAMES = ["city", "x", "k", "y"]
X = np.random.default_rng(0).normal(size=240).round(2).tolist()
ROWS = [(["Bonn", "New York", "Oslo"][i % 3], x, i % 7, i % 2) for i, x in enumerate(X)]


def text(rows=ROWS, names=NAMES, **dialect):
    csv.writer(out := io.StringIO(), lineterminator="\n", **dialect).writerows([names, *rows])
    return out.getvalue()


def with_cities(cities):
    return [(cities.get(i, row[0]), *row[1:]) for i, row in enumerate(ROWS)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_the_only_accent_is_in_the_last_line(file, encoding):
    rows = [*ROWS * 400, ("Köln", 1.5, 1, 0)]
    assert read_table(file(text(rows).encode(encoding))).row(-1) == rows[-1]


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp1251", "Тверь Москва"),
        ("cp932", "東京 名古屋"),
        ("gb18030", "北京 广州"),
        ("cp949", "서울 부산"),
    ],
)
def test_code_pages(file, encoding, cities):
    rows = with_cities(dict(enumerate(cities.split() * 120)))
    assert read_table(file(text(rows).encode(encoding))).rows() == rows


@pytest.mark.parametrize("word", ["“good”", "“very good”", "café", "à"])
def test_one_western_word(file, word):
    rows = with_cities({5: word})
    assert read_table(file(text(rows).encode("cp1252"))).rows() == rows


def test_a_dos_end_of_file(file):
    assert read_table(file(text() + "\x1a")).rows() == ROWS


@pytest.mark.parametrize(
    "footer",
    [
        "(240 rows)\n",
        "\n(240 rows affected)\n",
        "240 rows selected.\n",
        "\n\nSum lent under policy 1: 460000\nSum lent under policy 2: 0\n",
        "Source: own records,,,\n",
        "Source: Smith, Jones, Brown, and others\n",
        "Total,12.5,700,120\n,,,\nSource: own records,,,\n* provisional,,,\n",
        "Total,12.5,700,120\nMean,0.05,3,0.5\nMax,2.5,6,1\n",
        "Total,12.5\n",
        "Total (n=240),12.5,700,120\n",
        "\nExported,2024-01-31\n",
        ",,,\nPrepared by Ann,,,\n",
        f",{sum(X):.2f},{sum(row[2] for row in ROWS)},120\n",
    ],
)
@pytest.mark.parametrize("block", [2**22, 1000])
def test_a_footer_is_no_row(file, footer, block, monkeypatch):
    monkeypatch.setattr("riskbound.tables.io.delimited.block_size", lambda _: block)
    if footer.startswith(",") and "Ann" not in footer and block == 1000:
        return  # Sums without a label show only in a table of one chunk.
    with pytest.warns(DataWarning, match="skipped .*(note|total row)"):
        assert read_table(file(text() + footer)).rows() == ROWS


@pytest.mark.parametrize(
    "last",
    [
        "Max,1.5,2,0",
        "Total,1.5,2,0",
        "Average,1.5,2,1",
        "Total SA,1.5,2,0",
        "Rio de Janeiro,,,",
        "Bonn,,,",
    ],
)
def test_an_odd_last_case_is_a_row(file, last):
    assert read_table(file(text() + last + "\n")).height == len(ROWS) + 1


def summary(label, rows, how=np.sum):
    return (label, *how([row[1:] for row in rows], axis=0).round(2).tolist())


@pytest.mark.parametrize("block", [2**22, 1500])
@pytest.mark.parametrize(
    ("label", "how"), [("{} Total", np.sum), ("Subtotal", np.sum), ("{} Average", np.mean)]
)
def test_subtotals_are_no_rows(file, label, how, block, monkeypatch):
    monkeypatch.setattr("riskbound.tables.io.delimited.block_size", lambda _: block)
    groups = [ROWS[start : start + 12] for start in range(0, len(ROWS), 12)]
    rows = [row for each in groups for row in [*each, summary(label.format("Oslo"), each, how)]]
    assert read_table(file(text([*rows, summary("Grand Total", ROWS)]))).rows() == ROWS


@pytest.mark.parametrize("step", [3, 40, 200])
def test_a_firm_called_total_is_a_case(file, step):
    rows = with_cities(dict.fromkeys(range(step, len(ROWS), step), "Total"))
    assert read_table(file(text(rows))).rows() == rows


@pytest.mark.parametrize(
    "below",
    [
        pd.DataFrame(ROWS).describe().to_csv(header=False),
        ",,,\nCity,Count,Share,\nBonn,80,0.33,\nOslo,80,0.33,\n",
        "\nBy city,,,\nCity,Sum,Count,Share\nBonn,1.5,80,0.33\n",
    ],
)
def test_a_summary_below_the_table(file, below):
    assert read_table(file(text() + below)).rows() == ROWS


def test_a_long_second_table_is_refused(file):
    with pytest.raises(InputError, match="line 243: a second table"):
        read_table(file(text() + "\n" + text(names=["town", "a", "b", "c"])))


def test_notes_beside_the_table(file):
    rows = [(*row, "", *(("Mean", 0.3) if i == 2 else ("", ""))) for i, row in enumerate(ROWS)]
    with pytest.warns(DataWarning, match="beside the table"):
        assert read_table(file(text(rows, [*NAMES, "", "", ""]))).rows() == ROWS


@pytest.mark.parametrize("lines", ["Bonn,1.5", "Bon", "Source: own records\nBonn,1.5,2,0"])
def test_a_broken_row_is_no_footer(file, lines):
    with pytest.raises(InputError, match=r"line 242: \d fields? where"):
        read_table(file(text() + lines + "\n"))


@pytest.mark.parametrize(
    "footer", ["(240 rows)", "\n(240 rows affected)", "240 rows in set (0 sec)"]
)
@pytest.mark.parametrize("separator", " |")
def test_a_count_of_rows_under_any_separator(file, footer, separator):
    rows = [row[1:3] for row in ROWS]
    assert read_table(file(text(rows, "xk", delimiter=separator) + footer)).rows() == rows


def test_sums_under_any_label_are_no_row(file):
    footer = f"Both countries,{sum(X):.2f},{sum(row[2] for row in ROWS)},120\n"
    assert read_table(file(text() + footer)).rows() == ROWS


def test_questions_over_words_are_no_row(file):
    content = "Q1,Q2\nHow are you?,Did you buy?\n" + "good,yes\nbad,no\n" * 9
    assert read_table(file(content)).rows() == [("good", "yes"), ("bad", "no")] * 9


def test_psql_output(file):
    lines = text(delimiter="|").replace("|", " | ").splitlines()
    content = "\n".join([lines[0], "------+------+---+---", *lines[1:], "(240 rows)", "", ""])
    assert read_table(file(content)).rows() == ROWS


@pytest.mark.parametrize(
    "gutter",
    [
        lambda i: "\t\t" if i % 19 == 7 else "\t",
        lambda i: "\t\t" if i == 230 else "\t",
        lambda i: "\t" * (1 + i % 3),
        lambda i: [" \t", "\t ", "    ", "\t"][i % 4],
        lambda i: " " * (2 + i % 4),
    ],
)
@pytest.mark.parametrize("city", ["New York", "Paris"])
def test_aligned_columns(file, gutter, city):
    rows = [(row[0].replace("New York", city), *row[1:]) for row in ROWS]
    content = "".join(gutter(i).join(map(str, row)) + "\n" for i, row in enumerate([NAMES, *rows]))
    assert read_table(file(content)).rows() == rows


def test_empty_cells_between_tabs_keep_their_place(file):
    rows = [(city, None if i % 9 == 0 else x, k, y) for i, (city, x, k, y) in enumerate(ROWS)]
    assert read_table(file("Four words of title\n" + text(rows, delimiter="\t"))).rows() == rows


@pytest.mark.parametrize(
    "dialect",
    [
        {"quotechar": "'"},
        {"quotechar": "'", "quoting": csv.QUOTE_ALL},
        {
            "quotechar": "'",
            "quoting": csv.QUOTE_NONNUMERIC,
            "doublequote": False,
            "escapechar": "\\",
        },
        {"quoting": csv.QUOTE_NONNUMERIC, "doublequote": False, "escapechar": "\\"},
        {"quoting": csv.QUOTE_NONE, "escapechar": "\\"},
    ],
)
def test_single_quotes_and_backslash_escapes(file, dialect):
    rows = with_cities({3: "Paris, Texas", 9: "Coeur d'Alene", 230: 'the "Big" Apple'})
    assert read_table(file(text(rows, **dialect))).rows() == rows


@pytest.mark.parametrize("odd", ["C:\\a, b\\", "'s-Hertogenbosch", "'quoted'", "a\\b"])
def test_other_backslashes_and_apostrophes_are_text(file, odd):
    rows = with_cities({3: odd})
    assert read_table(file(text(rows))).rows() == rows


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("second", [11, 50, 235])
def test_stray_quotes_swallow_no_rows(file, separator, second):
    rows = with_cities({10: '"big box', second: 'screen 15"'})
    path = file("".join(separator.join(map(str, row)) + "\n" for row in [NAMES, *rows]))
    with pytest.raises(InputError, match=r"line 12: a quote .* --quote none"):
        read_table(path)
    assert read_table(path, quote="none").rows() == rows


def test_a_cell_of_several_lines_is_one_cell(file):
    rows = with_cities({5: "12 Main St, Apt 4, East, Side\nTown, ST, USA, Earth"})
    assert read_table(file(text(rows))).rows() == rows


@pytest.mark.parametrize(
    "below",
    [
        ["Where do you live?,Your score,How many of the 7 days?,Did you buy?"],
        ["Where?,Score,Days,Bought", ",".join(['"{""ImportId"":""QID1""}"'] * 4)],
        [",-,-,"],
        ["Response,Open-Ended Response,Response,Response"],
        ['"Where do\nyou live?",Score,Days,Bought', ",kg,d,-"],
    ],
)
def test_questions_below_the_names_are_no_rows(file, below):
    header, *lines = text().splitlines()
    table = read_table(file("\n".join([header, *below, *lines])))
    assert (table.columns, table.rows()) == (NAMES, ROWS)


@pytest.mark.parametrize("width", [2, 3])
def test_the_names_that_pandas_gives(file, width):
    rows = [row[1 : width + 1] for row in ROWS]
    assert read_table(file(text(rows, range(width)))).rows() == rows


def test_a_first_row_of_0_and_1_may_be_data(file):
    rows = [row[2:] for row in ROWS]
    assert read_table(file(text(rows, [0, 1]))).rows() == [(0, 1), *rows]


def test_a_zip_archive(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("README.txt", "__MACOSX/._train.csv"):
            archive.writestr(name, "Not a table")
        archive.writestr("set/train.csv", text())
    assert read_table(path).rows() == ROWS
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("set/test.csv", text(ROWS[:9]))
    with pytest.raises(InputError, match=r"'set/test.csv'. Give --sheet"):
        read_table(path)
    assert read_table(path, sheet="test.csv").rows() == ROWS[:9]
