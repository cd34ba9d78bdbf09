import bz2
import csv
import gzip
import io
import lzma
import warnings
from datetime import date, datetime

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskbound import read_table
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.tables.io.dialect import Dialect
from riskbound.tables.io.records import Splitter

TEXT = "age,city,score\n31,Köln,1.5\n45,New York,-0.25\n27,Köln,3.75\n"
TABLE = {"age": [31, 45, 27], "city": ["Köln", "New York", "Köln"], "score": [1.5, -0.25, 3.75]}


def columns(path):
    return read_table(path).to_dict(as_series=False)


SAME_TABLE = {
    "plain": TEXT,
    "no last line end": TEXT.rstrip(),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "blank lines": "\n" + TEXT.replace("\n", "\n  \n"),
    "empty rows at the end": TEXT + ",,\n,,\n",
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", " | "),
    "comma and space": TEXT.replace(",", ", ").replace("New York", '"New York"'),
    "aligned with spaces": TEXT.replace(",", "   ").replace("New York", '"New York"'),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "every line ends in a comma": TEXT.replace("\n", ",\n"),
    "rows end in a comma": TEXT.replace("5\n", "5,\n"),
    "one row ends in a comma": TEXT.replace("1.5\n", "1.5,\n"),
    "the header ends in a comma": TEXT.replace("score", "score,"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in TEXT.splitlines()),
    "true minus": TEXT.replace("-", "−"),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 without a mark": TEXT.encode("utf-16-be"),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_way_of_saving_gives_the_same_table(file, form):
    assert columns(file(SAME_TABLE[form])) == TABLE


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("Survey of 2024\n\n" + TEXT, "1 line above"),
        ("Survey,,\n" + TEXT, "1 line above"),
        ("Exported,2024-01-31\n" + TEXT, "1 line above"),
        ("sep=;\n" + TEXT.replace(",", ";"), "1 line above"),
        (TEXT + "# the end\n", r"1 comment \(line 5"),
        (TEXT.replace("45,", "age,city,score\n45,"), r"1 repeated header \(line 3"),
        (TEXT.replace("45,", ",,\n45,"), r"1 empty row \(line 3"),
        (TEXT + "Total,,5\n", r"1 total row \(line 5"),
        (TEXT.replace("31,", "years,,m/s2\n31,"), "a row of units"),
        (TEXT.encode("cp1252"), "read as Windows-1252. If 'Köln'"),
    ],
)
def test_skipped_lines_are_reported(file, text, notice):
    with pytest.warns(DataWarning, match=notice):
        assert columns(file(text)) == TABLE


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1,2.5,a\n2,3.5,b\n", ["column_1", "column_2", "column_3"]),
        ("1,2.5,a\n", ["column_1", "column_2", "column_3"]),
        ("x,p\ny,q\nx,p\ny,p\n", ["column_1", "column_2"]),
        ("cap,kind\n" + "x,p\ny,q\n" * 5, ["cap", "kind"]),
        ("2024-01,2024-02\n5,6\n7,8\n", ["2024-01", "2024-02"]),
        ("2024-01-31,5\n2024-02-01,6\n", ["column_1", "column_2"]),
        ("price\n1,5\n2\n", ["price"]),
        ("^a$,*\n1,2\n", ["^a$_", "*_"]),
        ("id,2023,2024\n1,5,6\n2,7,8\n", ["id", "2023", "2024"]),
        ("0,1,2,3\n0.5,1.5,2.5,1\n", ["0", "1", "2", "3"]),
        (",x,y\n0,1.5,a\n1,2.5,b\n", ["column_1", "x", "y"]),
    ],
)
def test_header_is_recognised(file, text, names):
    assert read_table(file(text)).columns == names


def test_row_labels_as_r_writes_them(file):
    with pytest.warns(DataWarning, match="row labels"):
        table = columns(file('"x" "y"\n"1" 0.5 "a"\n"2" 1.5 "b"\n"3" 2.5 "a"\n'))
    assert table == {"column_1": [1, 2, 3], "x": [0.5, 1.5, 2.5], "y": ["a", "b", "a"]}


def test_repeated_names_are_made_distinct(file):
    with pytest.warns(DataWarning, match="x_3"):
        assert read_table(file("x,x,x_2\n1,2,3\n")).columns == ["x", "x_3", "x_2"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "", "NA", " "], [1, None, None, None]),
        (["None", "Some", "?"], ["None", "Some", None]),
        (["007", "120"], ["007", "120"]),
        (["0", "1", "2", "3+"], ["0", "1", "2", "3+"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1,234.5", "$12", "(3)", "4-", "50%", "1e3"], [1234.5, 12, -3, -4, 0.5, 1000]),
        (["1.234,5", "2.000", "0,5", "1 000"], [1234.5, 2000, 0.5, 1000]),
        (["2024-01-31", "2024/02/01"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["2024-01-31T12:00:00+02:00"], [datetime(2024, 1, 31, 10)]),
        (["01/02/2024", "13/04/2024"], [date(2024, 2, 1), date(2024, 4, 13)]),
        (["01/02/2024", "4/13/2024"], [date(2024, 1, 2), date(2024, 4, 13)]),
        (["1/31/2024 12:05 AM"], [datetime(2024, 1, 31, 0, 5)]),
        (["2024-03", "Dec-2015"], [date(2024, 3, 1), date(2015, 12, 1)]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (['say "hi"', "two\nlines"], ['say "hi"', "two\nlines"]),
    ],
)
def test_cells(file, cells, values):
    text = io.StringIO()
    csv.writer(text).writerows([["n", "x"], *enumerate(cells)])
    assert columns(file(text.getvalue()))["x"] == values


@pytest.mark.parametrize("odd", ["?", "#DIV/0!", "None", "about 5"])
def test_one_odd_cell_among_numbers_is_missing(file, odd):
    text = f"x,y\n{odd},a\n" + "".join(f"{i}.5,b\n" for i in range(30))
    with pytest.warns(DataWarning, match="'x' holds numbers; 1 cell"):
        assert columns(file(text))["x"] == [None, *(i + 0.5 for i in range(30))]


@pytest.mark.parametrize(
    ("text", "value", "reading"),
    [('x,y\n"1,234",a\n', 1234, "thousands"), ("x;y\n1,234;a\n", 1.234, "decimal mark")],
)
def test_an_ambiguous_comma_is_reported(file, text, value, reading):
    with pytest.warns(DataWarning, match=reading):
        assert columns(file(text))["x"] == [value]


def test_a_columns_own_decimal_mark_comes_before_the_files(file):
    assert columns(file("a;c\n0,5;1.234\n1,5;2.000\n"))["c"] == [1234, 2000]
    assert columns(file("a;b\n0,5;1.234\n1,5;0.5\n"))["b"] == [1.234, 0.5]


@pytest.mark.parametrize(
    ("content", "flag", "option", "values"),
    [
        ("x,y\n01/02/2024,a\n", "--date-order", {"date_order": "mdy"}, [date(2024, 1, 2)]),
        ("x;y\n1.234;a\n", "--decimal", {"decimal": "comma"}, [1234]),
        ("x,y\nОмск,1\n".encode("cp1251"), "--encoding", {"encoding": "cp1251"}, ["Омск"]),
        ("a,p\nb,q\n", "--no-header", {"header": False}, ["a", "b"]),
        ("Title\nx,y\n1,2\n3,4\n", "--skip", {"skip": 1}, [1, 3]),
    ],
)
def test_an_ambiguity_names_the_flag_that_settles_it(file, content, flag, option, values):
    changes_numbers = flag in ("--date-order", "--decimal")
    with pytest.raises(InputError, match=flag) if changes_numbers else pytest.warns(match=flag):
        read_table(file(content))
    assert read_table(file(content), **option).to_series().to_list() == values


@pytest.mark.parametrize("first", ["NA,NA,a", ",,a", "-,-,a", "x,3,a"])
def test_a_first_row_of_gaps_is_no_row_of_units(file, first):
    with warnings.catch_warnings(action="ignore"):
        assert read_table(file(f"p,q,r\n{first}\n" + "1,2,b\n" * 9)).height == 10


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        (TEXT + "50,Bonn\n", "line 5: 2 fields"),
        (TEXT + "\n50,Bonn,1,2\n", "line 6: 4 fields"),
        ('a,b\n1,"x\ny"\n2,z\n3\n', "line 5: 1 field"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote is never closed"),
        pytest.param(gzip.compress(TEXT.encode(), mtime=0)[:30], "cut short", id="gzip"),
        (b"PK\x03\x04 and so on", "not an Excel workbook"),
        (b"PAR1\x15 and so on", "Parquet, but cut short"),
        ('[{"a": 1}]', "JSON"),
        (bytes(range(256)) * 4, "not text"),
        ("+1 1:0.5 3:1\n-1 2:1\n", "svmlight"),
    ],
)
def test_refusals_name_the_cause(file, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(file(content))


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="No file matches"):
        read_table(tmp_path)


words = st.text("ab ,;|\t\"'\né", max_size=6).map(lambda text: f"x{text}z")
numbers = st.floats(allow_nan=False, allow_infinity=False)


@given(
    st.lists(st.tuples(numbers, words, st.integers(-9, 9**9)), min_size=1), st.sampled_from(",;\t|")
)
def test_reads_back_what_the_csv_module_writes(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as out:
        csv.writer(out, delimiter=delimiter).writerows([("p", "q", "r"), *rows])
    assert read_table(path, missing="none").rows() == rows


@given(st.lists(st.lists(st.text('a1 ,"', max_size=3), min_size=2, max_size=3), min_size=1))
def test_the_quick_splitter_agrees_with_the_csv_module(rows):
    csv.writer(quoted := io.StringIO(), lineterminator="\n").writerows(rows)
    for block in (quoted.getvalue(), "".join(",".join(row) + "\n" for row in rows)):
        if (grid := Splitter(Dialect(","), "file").grid(block, len(rows[0]))) is not None:
            expected = csv.reader(io.StringIO(block), skipinitialspace=True)
            assert [[cell.strip() for cell in row] for row in grid.rows()] == [
                [cell.strip() for cell in row] for row in expected
            ]


@given(st.text('01.,;:"\n\t #a-', max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    path.write_text(text)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        try:
            outcome = read_table(path).height > 0
        except InputError as error:
            outcome = "table.csv" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("adult.data", {"header": None, "skipinitialspace": True}),
        ("bank-additional.csv", {"sep": ";"}),
        ("Telco-Customer-Churn.csv", {}),
        ("titanic_train.csv", {}),
        ("breast_cancer.csv", {}),
        ("letter.csv.gz", {}),
        ("winequality-red.csv", {"sep": ";"}),
    ],
)
def test_public_tables_match_pandas(data, name, options):
    ours = read_table(data / "tables" / name)
    theirs = pd.read_csv(data / "tables" / name, na_values=["?", " "], **options)
    assert ours.shape == theirs.shape
    for column, (_, expected) in zip(ours, theirs.items(), strict=True):
        assert column.is_null().to_list() == expected.isna().tolist()
        if column.dtype == pl.String:
            assert column.drop_nulls().to_list() == expected.dropna().str.strip().tolist()
        else:
            assert column.drop_nulls().to_numpy() == pytest.approx(expected.dropna().to_numpy())
