"""The manual's code runs, and prints what the manual says that it prints.

A page's blocks run in order, in one namespace and an empty folder. Spacing is not compared.
"""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import riskbound
from riskbound.cli import main

matplotlib.use("agg")

ROOT = Path(__file__).parents[2]
GUIDES = sorted(f"docs/guides/{page.name}" for page in (ROOT / "docs" / "guides").glob("*.md"))
# The other pages sketch calls on a file of the reader's own.
TOPICS = (
    "basis certificates command-line delta-rule discriminants linear-svm logit plots priors ridge"
)
TOPICS += " kernel-machines tuning outcomes logit-checks"
TOPICS += " to-sklearn monitoring score-bounds operating-points"
PAGES = ["README.md", *GUIDES, *(f"docs/{topic}.md" for topic in TOPICS.split())]
# Each file that a page reads, and the public table that it is copied from.
TABLES = {name: name for name in ["birthwt.csv", "endometrial.csv", "spam.csv", "hmeq.csv.gz"]}
TABLES |= {name: name for name in ["menarche.csv", "housing.csv", "infert.csv"]}
TABLES["new.csv"] = "spam.csv"

BLOCK = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def steps(language, block):
    """Each command or statement, with the output shown for it."""
    if language == "python":
        return [(block, "")]
    prompt = r"^\$ " if language == "console" else "^>>> "
    _, *entries = re.split(prompt, block.replace("\\\n", ""), flags=re.MULTILINE)
    return [entry.split("\n", 1) for entry in entries]


def run(language, source, shown, namespace):
    if language != "console":
        exec(compile(source, "<manual>", "single" if language == "pycon" else "exec"), namespace)
        return
    program, *arguments = shlex.split(source)
    assert program == "riskbound"
    with pytest.raises(SystemExit) as ending:
        main(arguments)
    assert ending.value.code == (3 if "ALARM" in shown else 0), source


def agrees(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.filterwarnings("ignore::riskbound.DataWarning")
@pytest.mark.parametrize("page", PAGES)
def test_a_page(page, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pyplot, "show", lambda: None)
    request.addfinalizer(lambda: pyplot.close("all"))
    blocks, namespace = BLOCK.findall((ROOT / page).read_text("utf-8")), {}
    assert blocks
    for language, block in blocks:
        for name in (name for name in TABLES if name in block):
            # Without public data, the rest of the page is skipped here.
            shutil.copyfile(request.getfixturevalue("data") / "tables" / TABLES[name], name)
        for source, shown in steps(language, block):
            run(language, source, shown, namespace)
            printed = capsys.readouterr().out
            if language != "python":
                assert agrees(shown, printed), f"{source}\nprinted:\n{printed}"


def test_a_stale_figure_is_noticed():
    printed = "Chosen: SVM.\nThe bound is 6.2%.\nSaved.\n"
    assert agrees("...\nThe bound\nis 6.2%.\n...\n", printed)
    assert not agrees("...\nThe bound\nis 6.1%.\n...\n", printed)


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    listed = set(re.findall(r"^::: riskbound\.(\w+)$", reference, re.MULTILINE))
    assert listed == {*riskbound.__all__, "basis", "plot", "theory"}
