import json
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt

from riskbound import InputError, logit
from riskbound.inference.table import with_interval

AWKWARD = "<b>*a*_b_ | $5 & $6 [red]\\x{y}% #1"
rng = np.random.default_rng(0)
TABLE = {"y": rng.integers(0, 2, 300), "g": rng.choice(["!", AWKWARD, "z\x1b[2J\n"], 300)}


class Cells(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def summary():
    return logit("y ~ g", TABLE).summary()


def test_names_stay_text_in_html_and_markdown(summary):
    for page in (summary.to_html(), MarkdownIt().enable("table").render(summary.to_markdown())):
        cells = Cells(page)
        assert AWKWARD in cells.text
        assert "table" in cells.tags
        assert not cells.tags & {"b", "em", "a"}


def test_names_stay_text_in_latex(summary):
    assert r"\$5 \& \$6 {[}red{]}\textbackslash{}x\{y\}\% \#1" in summary.to_latex()
    assert summary.to_latex().isascii()


def test_text_fits_a_terminal(summary):
    assert AWKWARD in str(summary)
    assert "\x1b" not in str(summary)
    assert max(map(len, str(summary).splitlines())) <= 80


def test_frames_and_json_keep_full_precision(summary):
    document = json.loads(summary.to_json())
    assert [row["se"] for row in document["coefficients"]] == summary["se"].tolist()
    assert (document["event"], document["references"]) == (1, {"g": "!"})
    for library in ("polars", "pandas"):
        assert summary.to_frame(library)["odds_ratio"].to_list() == np.exp(summary["coef"]).tolist()


def test_long_tables_print_their_ends_and_export_whole():
    influence = logit("y ~ g", TABLE).influence()
    assert "280 more rows" in str(influence)
    assert len(influence.to_text().splitlines()) == 3 + 300 + 2  # The head, rows and note.


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((18.714, 1.8399, 2577.6), "18.7 (1.84 to 2578)"),
        ((1.00021, 1.00011, 1.00032), "1.00021 (1.00011 to 1.00032)"),
        ((0.9996, 1e-9, 3e8), "1.00 (1.00e-09 to 3.00e+08)"),
        ((np.inf, 3.61, np.inf), "∞ (3.61 to ∞)"),
    ],
)
def test_intervals_show_enough_digits(values, text):
    assert with_interval("x")(dict(zip(["x", "lower", "upper"], values, strict=True))) == text


@pytest.mark.parametrize(
    ("upper", "shown"),
    [
        (0.9996, "0.8870 (0.7750 to 0.9996)"),
        (1.002, "0.8870 (0.7750 to 1.002)"),
        (1.02, "0.887 (0.775 to 1.02)"),
    ],
)
def test_an_interval_shows_on_which_side_of_one_it_ends(upper, shown):
    row = {"odds_ratio": 0.887, "lower": 0.775, "upper": upper}
    assert with_interval("odds_ratio")(row) == shown


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_no_package(tmp_path):
    levels = ['say "--a"', "≥ 5", "a|b_c & 5%"]
    latex = logit("y ~ g", {"y": [0, 1, 1, 1] * 3, "g": levels * 4}).summary().to_latex()
    assert "--" not in latex
    page = rf"\documentclass{{article}}\begin{{document}}{latex}\end{{document}}"
    (tmp_path / "t.tex").write_text(page, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("n_classes", [2, 3])
def test_odds_ratios_of_chosen_terms(n_classes):
    rng = np.random.default_rng(1)
    data = {"y": rng.integers(0, n_classes, 90), "a": rng.random(90), "b": rng.random(90)}
    fit = logit("y ~ a + b", data=data)
    whole, chosen = fit.odds_ratios(), fit.odds_ratios(terms={"b": "Height", "a": "Age"})
    assert chosen["term"].tolist() == ["Height", "Age"] * (n_classes - 1)
    for column in ("odds_ratio", "lower", "upper", "p"):
        assert chosen[column].tolist() == whole[column].reshape(-1, 3)[:, [2, 1]].ravel().tolist()
    assert set(fit.odds_ratios(terms=fit.terms[1:])["term"]) == {"a", "b"}
    with pytest.raises(InputError, match="no term 'c'"):
        fit.odds_ratios(terms=["c"])


def test_influence_names_the_row_that_drives_the_fit():
    x, y = np.r_[np.linspace(-1, 1, 40), 6], [*[0, 0, 0, 1] * 5, *[1, 1, 1, 0] * 5, 0]
    assert "greatest in rows 40 (" in str(logit("y ~ x", {"x": x, "y": y}).influence())
