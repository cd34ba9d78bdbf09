"""What `fit` promises when rows are copied, grouped or in time order, or know the outcome."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def rows(rng, n, d=20):
    X = rng.normal(size=(n, d)).round(4)
    y = np.where(X[:, 0] + X[:, 1] + 1.2 * rng.normal(size=n) > 0, "yes", "no")
    return pd.DataFrame(X, columns=[f"x{i}" for i in range(d)]).assign(y=y)


@pytest.fixture
def fit(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def fit(table, *flags):
        table.to_csv("d.csv", index=False)
        return run("fit", "d.csv", "--target", "y", "--json", "-o", "m.rbm", *flags).json

    return fit


@pytest.fixture
def bound_and_error(run, fit):
    def bound_and_error(training, new):
        bound = fit(training)["certificate"]["bound"]
        new.to_csv("new.csv", index=False)
        return bound, run("evaluate", "m.rbm", "new.csv", "--json").json["error"]

    return bound_and_error


def test_copied_rows(bound_and_error):
    rng = np.random.default_rng(0)
    copied = pd.concat([rows(rng, 400)] * 5).sample(frac=1, random_state=0)
    bound, error = bound_and_error(copied, rows(rng, 5000))
    assert error <= bound < error + 0.2


def test_chance_repeats(bound_and_error):
    rng = np.random.default_rng(1)
    tables = (rows(rng, n, 3) for n in (3000, 20_000))
    coarse = (table.assign(**np.sign(table.drop(columns="y"))) for table in tables)
    bound, error = bound_and_error(*coarse)
    assert error <= bound < error + 0.07


@pytest.mark.parametrize("name", [lambda i: 10_000 + i, "C{:05d}".format])
def test_repeated_customer(run, bound_and_error, name):
    rng = np.random.default_rng(2)

    def customers(n, visits, first):
        table = rows(rng, n).assign(customer_id=[name(first + i) for i in range(n)])
        table = table.loc[table.index.repeat(visits)]
        return table.assign(amount=rng.normal(50, 10, n * visits).round(2))

    bound, error = bound_and_error(customers(300, 8, 0), customers(3000, 1, 1000))
    assert error <= bound < 0.5
    customers(50, 8, 290).to_csv("more.csv", index=False)
    assert run("evaluate", "m.rbm", "more.csv", "--json").json["certificate"]["rows"] == 40
    overruled = run("evaluate", "m.rbm", "more.csv", "--independent", "--json")
    assert overruled.json["certificate"]["rows"] == 400


def test_series_in_date_order(fit):
    rng, X = np.random.default_rng(3), np.zeros((3000, 7))
    for i in range(1, len(X)):
        X[i] = 0.995 * X[i - 1] + 0.1 * rng.normal(size=7)
    table = pd.DataFrame(X[:, :6].round(3), columns=list("abcdef"))
    table["y"] = np.where(X[:, 0] + X[:, 6] > 0, "up", "down")
    table["date"] = pd.date_range("2015-01-01", periods=len(X)).strftime("%Y-%m-%d")
    certificate = fit(table)["certificate"]
    assert certificate["bound"] > 0.15  # A random fifth certifies about 6%.
    assert certificate["population"] == "rows in the period from 2021-07-28 to 2023-03-19"
    steps = table.assign(date=np.arange(len(X))).rename(columns={"date": "step"})
    given = fit(steps.sample(frac=1, random_state=0), "--time", "step", "--model", "lda")
    assert given["certificate"]["details"]["period"] == ["2400", "2999"]
    assert "period" in fit(table, "--drop", "date", "--model", "lda")["certificate"]["details"]


def test_field_filled_afterwards(bound_and_error):
    rng = np.random.default_rng(4)
    table = rows(rng, 3000, 8)
    is_refunded = (table.y == "yes") & (rng.random(3000) < 0.96)
    table["refund"] = np.where(is_refunded, rng.uniform(5, 50, 3000).round(2), 0)
    bound, error = bound_and_error(table, rows(rng, 5000, 8).assign(refund=0))
    assert error <= bound < 0.3


@pytest.mark.parametrize("bound", ["holdout", "occam", "none"])
def test_what_the_fit_found_is_shown_again(run, fit, bound):
    table = rows(np.random.default_rng(5), 600, 2).assign(client=np.arange(600) // 2, same=1)
    table.loc[:4, "y"] = None
    issued = fit(table, "--model", "logistic", "--bound", bound)
    found = issued["findings"]
    for words in "no label", "'client' repeats", "constant column":
        assert any(words in finding for finding in found)
    assert bound == "none" or issued["certificate"]["findings"] == found
    assert run("show", "m.rbm", "--json").json == issued
    shown = " ".join(run("show", "m.rbm", "--report", "r.html").out.split())
    page = html.unescape(Path("r.html").read_text("utf-8"))
    assert [finding for finding in found if finding not in shown or finding not in page] == []
