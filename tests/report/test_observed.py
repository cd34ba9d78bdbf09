"""`observe`, and the report's tables of the same figures."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics
from statsmodels.stats.contingency_tables import Table2x2

from riskbound import CertifiedClassifier, load, observe, save
from riskbound.certification.evidence.ranking import roundest
from riskbound.runtime.errors import InputError


class Given:
    """A classifier whose input is its probability of the class 1."""

    classes_ = np.array([0, 1])

    def predict_proba(self, X):
        return np.c_[1 - X[:, 0], X[:, 0]]

    def predict(self, X):
        return (X[:, 0] > 0.5).astype(int)


def seen(chances, y, **options):
    """A second column keeps rows with one probability from looking like copies."""
    return observe(Given(), np.c_[chances, np.random.default_rng(0).random(len(y))], y, **options)


def scored(rows=1000, seed=0, digits=15):
    rng = np.random.default_rng(seed)
    chances = expit(1.5 * rng.normal(size=rows) - 1).round(digits)
    return chances, np.r_[0, 0, 0, 1, rng.random(rows - 4) < chances[4:]].astype(int)


def table(rows=1500, seed=0, classes=2):
    rng = np.random.default_rng(seed)
    x, sex = rng.normal(size=rows), rng.choice(["F", "M"], rows, p=[0.4, 0.6])
    y = np.digitize(2 * x + (sex == "M") + rng.logistic(size=rows), [2, -1][: classes - 1])
    return pl.DataFrame({"x": x, "sex": sex, "age": rng.integers(18, 80, rows)}), y


def names(values, **options):
    (found,) = seen(*scored(len(values)), by={"v": values}, **options)["segments"]
    return {level["name"]: level["rows"] for level in found["levels"]}


@pytest.mark.parametrize("digits", [1, 15])
def test_the_figures_agree_with_scikit_learn_and_scipy(digits):
    chances, y = scored(digits=digits)
    found = seen(chances, y)
    (ranking,), auc = found["ranking"], metrics.roc_auc_score(y, chances)
    assert ranking["auc"]["value"] == pytest.approx(auc)
    assert ranking["gini"]["value"] == pytest.approx(2 * auc - 1)
    assert ranking["ks"] == pytest.approx(stats.ks_2samp(chances[y == 1], chances[y == 0])[0])
    (best,) = (line for line in found["cutoffs"] if line["is_ks"] and not line["own"])
    assert best["recall"] - best["fpr"] == pytest.approx(ranking["ks"])
    assert found["calibration"]["brier"] == pytest.approx(metrics.brier_score_loss(y, chances))
    json.dumps(found, allow_nan=False)


def test_the_interval_of_the_auc_agrees_with_proc():
    """r <- roc(y, s, direction = "<"); auc(r); var(r)"""
    y = (np.arange(200) * 7 % 10 < 3).astype(int)
    auc, variance = 0.760595238095, 0.001264374011
    (found,) = seen((np.arange(200) * 37 % 23 // 2 + 4 * y) / 20, y)["ranking"]
    reach = stats.norm.ppf(0.975) * variance**0.5 / (auc * (1 - auc))
    assert [*found["auc"].values()] == pytest.approx(expit(logit(auc) + np.r_[0, -reach, reach]))


@given(st.integers(0, 999), st.sampled_from([4, 30, 400]), st.sampled_from([0, 1, 2, 15]))
def test_a_cut_off_gives_its_counts_when_it_is_applied(seed, rows, digits):
    chances, y = scored(rows, seed, digits)
    found = seen(chances, y)
    is_event, chances = y == found["event"], chances if found["event"] else 1 - chances
    for line in found["cutoffs"]:
        if not line["own"]:
            flags = chances >= line["cutoff"]
            assert (line["rows"], line["events"]) == (flags.sum(), is_event[flags].sum())
            assert line["error"] == pytest.approx(np.mean(flags != is_event))
    edges = [2, *(each["cutoff"] for each in found["deciles"][:-1]), -1]
    for decile, high, low in zip(found["deciles"], edges, edges[1:], strict=False):
        inside = (chances < high) & (chances >= low)
        assert (decile["rows"], decile["events"]) == (inside.sum(), is_event[inside].sum())
        assert decile["lift"] == pytest.approx(is_event[inside].mean() / is_event.mean())
        assert decile["predicted"] == pytest.approx(chances[inside].mean())
    if (rows, digits) == (400, 15):
        assert [each["rows"] for each in found["deciles"]] == [40] * 10


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3))
def test_a_round_number_stays_in_its_interval(numbers):
    low, wanted, high = sorted(numbers)
    assert low == wanted or low < roundest(wanted, low, high) <= high
    assert (roundest(0.2371, 0.2312, 0.2444), roundest(517, 480, 530)) == (0.24, 500)


def test_the_test_of_calibration_keeps_its_level_and_has_power():
    def p_value(seed, boldness):
        chances, y = scored(600, seed)
        return seen(expit(boldness * logit(chances)), y)["calibration"]["p_value"]

    assert stats.kstest([p_value(seed, 1) for seed in range(60)], "uniform").pvalue > 0.01
    assert p_value(0, 2) < 1e-4


def test_the_rates_of_a_segment_and_their_ratios():
    chances, y = scored()
    sex = np.random.default_rng(1).choice(["F", "M"], len(y), p=[0.3, 0.7])
    (found,) = seen(chances, y, by={"sex": sex})["segments"]
    assert (found["reference"], found["used"]) == ("M", None)
    flags, (women, men) = chances > 0.5, found["levels"]
    for level in women, men:
        truth, said, scores = (each[sex == level["name"]] for each in (y, flags, chances))
        expected = {
            "base_rate": truth.mean(),
            "flagged": said.mean(),
            "error": metrics.zero_one_loss(truth, said),
            "recall": metrics.recall_score(truth, said),
            "fpr": 1 - metrics.recall_score(truth, said, pos_label=0),
            "precision": metrics.precision_score(truth, said),
            "auc": metrics.roc_auc_score(truth, scores),
        }
        assert {name: level[name]["value"] for name in expected} == pytest.approx(expected)
        exact = stats.binomtest(said.sum(), len(said)).proportion_ci()
        assert (level["flagged"]["low"], level["flagged"]["high"]) == pytest.approx(exact)
    peer = Table2x2(pd.crosstab(sex, ~flags).to_numpy())
    ratio = peer.riskratio, *peer.riskratio_confint()
    assert tuple(women["flagged"]["ratio"].values()) == pytest.approx(ratio, rel=0.04)
    assert found["lowest_to_highest"]["flagged"] == pytest.approx(min(ratio[0], 1 / ratio[0]))


def test_a_segment_that_is_never_flagged_stands_out():
    chances, y = scored()
    side = np.where((chances < 0.5) & (np.arange(len(y)) < 200), "a", "b")
    ratio = seen(chances, y, by={"side": side})["segments"][0]["levels"][0]["flagged"]["ratio"]
    assert ratio["value"] == ratio["low"] == 0 < ratio["high"] < 0.15


DAYS = [date(2024, 1, 1) + timedelta(k) for k in range(80)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a"] * 30 + [None] * 10 + [" ?"] * 15, {"a": 30, "(missing)": 25}),
        (["Male"] * 20 + ["male "] * 5 + ["NA"] * 20, {"Male": 25, "NA": 20}),
        ([10.0] * 20 + [9.0] * 20 + [np.nan] * 20, {"9": 20, "10": 20, "(missing)": 20}),
        (["a"] * 40 + ["b"] * 30 + ["Ann"], {"a": 41, "b": 30}),
        (["a"] * 40 + ["Ann"] * 19 + ["Bo"], {"a": 40, "(others)": 20}),
        ([f"person {k}" for k in range(50)], {"(all)": 50}),
        ([None] * 30, {"(missing)": 30}),
        (np.arange(80) + 10.25, {"under 50": 40, "50 and over": 40}),
        (
            [*map(str, range(10, 90)), *["-999"] * 20],
            {"under 50": 40, "50 and over": 40, "(missing)": 20},
        ),
        (np.r_[np.zeros(400), np.arange(30) + 1234.5], {"under 1000": 400, "1000 and over": 30}),
        (np.r_[np.arange(30), np.full(400, 100)], {"under 100": 30, "100 and over": 400}),
        (DAYS, {"under 2024-02-12": 42, "2024-02-12 and over": 38}),
        (pl.Series([timedelta(k + 10.25) for k in range(80)]), {"under 50": 40, "50 and over": 40}),
    ],
)
def test_levels_and_bands(values, expected):
    assert names(values) == expected


def test_many_levels_are_pooled_and_one_person_is_not_named():
    found = names([f"town {k % 30}" for k in range(900)])
    assert (len(found), found["(others)"]) == (21, 300)
    people = np.r_[np.zeros(40), 1 + np.arange(60)]
    assert names(["Ann"] * 40 + ["a"] * 60, groups=people) == {"a": 61}


def test_a_fit_keeps_its_segments_and_is_otherwise_the_same(report, tmp_path):
    X, y = table()
    faith = ["Zoroastrian"] * 12 + ["<hr>", "</td>{{ 7 * 7 }}"] * 744
    plain = CertifiedClassifier(family="logistic").fit(X, y)
    by = X.select("sex", "age", faith=pl.Series(faith))
    model = CertifiedClassifier(family="logistic").fit(X, y, by=by)
    assert model.certificate_ == plain.certificate_
    assert [each["used"] for each in observe(model)["segments"]] == [True, True, False]
    save(model, path := tmp_path / "model.rbm")
    assert b"Zoroastrian" not in path.read_bytes()
    assert observe(load(path)) == observe(model)
    page = report(load(path))
    assert page.sections["segments"].startswith("Segments Observed, not certified")
    assert "'faith' is not one of the model's inputs" in page.text
    assert "</td>{{ 7 * 7 }}" in page.text
    assert "hr" not in {tag for tag, _ in page.elements}
    women = observe(model)["segments"][0]["levels"][0]
    assert page.after("F")[0][0] == str(women["rows"])
    bound, value = model.certificate_.rates["auc"], observe(model)["ranking"][0]["auc"]["value"]
    assert page.after("AUC")[0] == [f"at least {bound - 0.0005:.3f}", f"{value:.3f}"]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("sx", "no column 'sx'"),
        ({"v": [1, 2]}, "'v' in by has 2"),
        (np.arange(300), "by takes the names"),
        ({"v": np.ones((300, 2))}, "one value for each row"),
    ],
)
def test_bad_segments(by, message):
    with pytest.raises(InputError, match=message):
        CertifiedClassifier().fit(*table(300), by=by)


def test_segments_need_rows():
    with pytest.raises(InputError, match="give that argument to fit"):
        observe(Given(), by="sex")


@pytest.mark.parametrize(
    ("family", "classes", "positive"), [("logistic", 2, 1), ("linear-svm", 2, 0), ("lda", 3, 1)]
)
def test_a_required_rate_heads_the_page_and_is_among_the_cut_offs(
    report, family, classes, positive
):
    asked = {"require": {"recall": 0.8}, "positive": positive, "family": family}
    model = CertifiedClassifier(**asked).fit(*table(classes=classes))
    page = report(model)
    assert "the recall is at least 8" in page.sections["certificate"]
    assert "certified to lie in the shaded box" in page.sections["curves"]
    X, y = table(seed=1, classes=classes)
    found = observe(model, X, y)
    has_chances = found["score"] == "probability"
    scores = model.predict_proba(X)[:, positive] if has_chances else model.decision_function(X)
    for line in found["cutoffs"]:
        flags = scores >= line["cutoff"] if found["flags"] == ">=" else scores <= line["cutoff"]
        assert line["rows"] == flags.sum()
        assert not line["own"] or (flags == (model.predict(X) == positive)).all()


def test_an_abstention_is_neither_an_answer_nor_a_flag(report):
    model = CertifiedClassifier(family="logistic", require={"answered-error": 0.15})
    model.fit(*table(4000))
    X, y = table(seed=1)
    said, is_woman = model.predict(X), (X["sex"] == "F").to_numpy()
    is_answer = np.array([each is not None for each in said])
    women = observe(model, X, y, by="sex")["segments"][0]["levels"][0]
    assert women["answered"]["value"] == pytest.approx(is_answer[is_woman].mean())
    assert women["answered-error"]["value"] == pytest.approx(
        np.mean((said != y)[is_woman & is_answer])
    )
    page = report(model, X, y)
    counts = [np.sum((y == 1) & each) for each in (said == 0, said == 1, ~is_answer)]
    assert page.after("1")[0] == [f"{count:,}" for count in counts]
    assert f"answers {is_answer.sum():,} of 1,500" in page.sections["errors"]


def test_sets_are_counted_by_class_and_by_segment(report):
    model = CertifiedClassifier(family="logistic", require={"coverage": 0.9})
    model.fit(*table(classes=3))
    X, y = table(seed=1, classes=3)
    sets = model.predict_set(X)
    covered = sets[np.arange(len(y)), y]
    women = observe(model, X, y, by="sex")["segments"][0]["levels"][0]
    assert women["coverage"]["value"] == pytest.approx(covered[X["sex"] == "F"].mean())
    expected = [
        f"{np.sum(y == 2)}",
        f"{covered[y == 2].mean():.1%}",
        f"{sets[y == 2].sum(1).mean():.2f}",
    ]
    assert expected in report(model, X, y).after("2")


def test_a_file_of_format_1_shows_what_it_kept(report):
    model = load(Path(__file__).parents[1] / "formats/samples/format-1/costs.rbm")
    assert model.certificate_.rates == {}
    assert "saved without KS, deciles or cut-offs" in report(model).sections["ranking"]
