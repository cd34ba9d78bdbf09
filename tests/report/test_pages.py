"""What the report of each kind of model says, against figures found in other ways."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import beta
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from riskbound import (
    SVC,
    CertifiedClassifier,
    LogisticRegression,
    TableEncoder,
    load,
    logit,
    save,
    write_report,
)
from riskbound.plot import structural_risk
from riskbound.report import logit_evidence
from riskbound.report.odds import contrasts
from riskbound.report.tables import forest
from riskbound.runtime.errors import InputError

CURVES = {"ROC", "Precision and recall", "Calibration"}
OF_THE_FIT = {"The candidates compared", "income", "plan", "noise"}


def loans(rows=400, seed=0, classes=2):
    rng = np.random.default_rng(seed)
    income, plan = rng.normal(5e4, 1.5e4, rows), rng.choice(["basic", "gold", "plus"], rows)
    score = (income - 5e4) / 6e3 + (plan == "gold") + rng.logistic(size=rows)
    y = np.array(["bad", "good", "top"])[np.digitize(score, [0, 2][: classes - 1])]
    return pl.DataFrame({"income": income, "plan": plan, "noise": rng.normal(size=rows)}), y


def percent(text):
    return float(text.removesuffix("%")) / 100


@pytest.fixture(scope="module")
def certified():
    return CertifiedClassifier(family="logistic").fit(*loans())


def test_it_opens_with_the_certificate_and_a_saved_model_says_the_same(report, certified, tmp_path):
    page = report(certified)
    assert list(page.sections) == [
        *("head", "certificate", "data", "search", "errors", "curves", "ranking"),
        *("calibration", "drivers"),
        *("convergence", "reproduction"),
    ]
    assert str(certified.certificate_) in page.sections["certificate"]
    assert page.figures == {*OF_THE_FIT, *CURVES}
    assert "http" not in page.html.replace("http-equiv", "")
    save(certified, tmp_path / "m.rbm")
    assert report(load(tmp_path / "m.rbm")).html == page.html


def test_figures_on_new_rows(report, certified):
    X, y = loans(300, 1)
    page, matrix = report(certified, X, y), metrics.confusion_matrix(y, certified.predict(X))
    for k, label in enumerate(["bad", "good"]):
        counts, (rows, wrong, _, bound, _), *_ = page.after(label)
        assert [int(count) for count in counts] == matrix[k].tolist()
        assert (int(rows), int(wrong)) == (matrix[k].sum(), matrix[k, 1 - k])
        exact = beta.isf(0.0025, int(wrong) + 1, matrix[k, k])
        assert exact <= percent(bound) < exact + 0.001
    area = metrics.roc_auc_score(y, certified.decision_function(X))
    assert f"The area is {area:.3f}" in page.sections["curves"]
    assert "Permutation importance" in page.sections["drivers"]


def test_its_own_rows_get_no_bound_and_no_curves(report, certified):
    page = report(certified, *loans())
    assert "No bound" in page.sections["certificate"]
    assert "at most" not in page.sections["certificate"].lower()
    assert page.figures == OF_THE_FIT


def test_a_scorecard_is_shown_with_its_points(report):
    model = CertifiedClassifier(family="scorecard").fit(*loans())
    drivers = report(model).sections["drivers"]
    assert f"Every row starts with {model.best_estimator_[-1].base_points_}" in drivers
    assert "each 20 points more double them" in drivers


@pytest.mark.parametrize("classes", [2, 3])
def test_effects_are_drawn_for_every_kind_of_column(report, classes):
    (X, y), rng = loans(classes=classes), np.random.default_rng(0)
    words = rng.choice(["it", "was", "very", "late", "so"], (400, 6))
    X = X.with_columns(
        day=np.datetime64("2024-01-01") + rng.integers(900, size=400),
        debt=np.where(rng.random(400) < 0.1, np.nan, rng.lognormal(5, 2, 400)),
        cars=rng.poisson(1, 400),
        owner=rng.random(400) < 0.5,
        note=pl.Series([" ".join(each) for each in words]),
    )
    page = report(CertifiedClassifier(family="additive", independent=True).fit(X, y))
    assert {"income", "plan", "day", "debt", "cars", "owner"} <= page.figures
    assert ("strongest words in note" in page.sections["drivers"]) == (classes == 2)


def test_a_count_on_a_log_scale_is_compared_at_whole_numbers():
    boats = np.repeat([0, 1, 2, 5], [1980, 14, 4, 2])
    X = pl.DataFrame({"boats": boats})
    model = make_pipeline(TableEncoder(), LogisticRegression()).fit(X, np.arange(2000) % 2)
    assert [each.change for each in contrasts([step for _, step in model.steps])] == ["1 against 0"]


@pytest.mark.parametrize("classes", [2, 3])
def test_odds_ratios_are_what_the_model_does(classes):
    X, y = loans(classes=classes)
    rng = np.random.default_rng(0)
    debt = np.where(rng.random(400) < 0.1, np.nan, rng.lognormal(3, 2, 400).round())
    X = X.with_columns(debt=debt, owner=rng.choice(["no", "yes"], 400))
    model = make_pipeline(TableEncoder(), StandardScaler(), LogisticRegression()).fit(X, y)

    def score(column, value):
        value = {"missing": np.nan}.get(value, value)
        cell = str(value).strip("“”") if X[column].dtype == pl.String else float(value)
        return model.decision_function(X[:1].with_columns(pl.lit(cell).alias(column))).ravel()

    found = contrasts([step for _, step in model.steps])
    assert {each.column for each in found} == set(X.columns)
    for column, change, effect in found:
        if change.startswith("per "):
            base = X[column].mean()
            value = base + float(change[4:].replace(",", ""))
        else:
            value, base = change.split(" against ")
        assert_allclose(effect, score(column, value) - score(column, base), atol=1e-9)


def test_a_cost_sets_the_headline_and_whose_odds_are_shown(report):
    X, y = loans()
    model = CertifiedClassifier(family="logistic", cost={"fn": 4, "fp": 1}, positive="bad")
    page = report(model.fit(X, y))
    assert "the mean cost is at most" in page.sections["certificate"]
    assert "probability above 20%" in page.sections["errors"]
    assert ((model.predict_proba(X)[:, 0] > 0.2) == (model.predict(X) == "bad")).all()
    rise = model.decision_function(
        X.with_columns(pl.col("income") + 1e4)
    ) - model.decision_function(X)
    assert "Odds ratios for “bad”" in page.text
    assert float(page.after("income per 10,000")[0][0]) == pytest.approx(np.exp(-rise[0]), rel=0.01)


def test_a_machine_of_many_classes(report):
    model = CertifiedClassifier(make_pipeline(TableEncoder(), SVC())).fit(*loans(classes=3))
    page = report(model, *loans(200, 1, classes=3))
    assert page.figures == {"ROC", "Precision and recall", "Margin distribution"}
    assert "Support vectors" in page.sections["convergence"]
    importance = [row[0] for row in page.rows if "±" in row[-1]]
    assert (importance[0], len(importance)) == ("income", 3)


@pytest.mark.parametrize(
    "method", ["vc", "occam", "compression", "pac-bayes", "disagreement", "none"]
)
def test_methods_that_hold_nothing_out_draw_no_curves(report, method):
    family = "linear-svm" if method == "compression" else "lda"
    unlabelled = loans(300, 2)[0] if method == "disagreement" else None
    model = CertifiedClassifier(method=method, family=family).fit(*loans(), X_unlabelled=unlabelled)
    page = report(model)
    assert str(model.certificate_ or "nothing is promised") in page.sections["certificate"]
    assert "flatter" in page.sections["errors"]
    assert not page.figures & CURVES


def test_another_librarys_classifier_of_too_many_classes_for_a_matrix(report):
    X = np.arange(160.0)[:, None]
    model = DecisionTreeClassifier(max_leaf_nodes=30, random_state=0).fit(X, np.arange(160) // 4)
    assert "No bound" in report(model).text
    page = report(model, X + 0.1, np.arange(160) // 4)
    assert "keeps no record of its training rows" in page.sections["certificate"]
    assert "The commonest confusions" in page.sections["errors"]


def test_a_fit_that_stopped_short_says_so_at_the_top(report):
    with pytest.warns(ConvergenceWarning):
        model = make_pipeline(TableEncoder(), LogisticRegression(max_iter=1)).fit(*loans())
    assert "stopped short" in report(model).sections["certificate"]


def test_refusals_leave_no_file(certified, tmp_path):
    for subject, rows, cause in [
        (LogisticRegression(), (), "not fitted"),
        ("m.rbm", (), "not a str"),
        (certified, loans()[:1], "both X and y"),
    ]:
        with pytest.raises(InputError, match=cause):
            write_report(subject, tmp_path / "r.html", *rows)
    assert not list(tmp_path.iterdir())


CHECKS = {"Observed and fitted", "Residuals", "Leverage", "Cook's distance"}


def test_logit(report):
    X, y = loans()
    page = report(logit("y ~ noise + plan", X.with_columns(y=y)))
    design = np.c_[np.ones(400), X["noise"], X["plan"] == "gold", X["plan"] == "plus"]
    ratios = np.exp(sm.Logit(y == "good", design).fit(disp=False).params)
    assert float(page.after("plangold")[0][0].split()[0]) == pytest.approx(ratios[2], rel=0.01)
    assert page.figures == CURVES | CHECKS | {"Residuals by noise"}


@pytest.mark.parametrize("weighted", [False, True])
def test_logit_predicts_each_row_from_the_other_folds(weighted):
    X, y = loans(120)
    counts = 1 + weighted * (np.arange(120) % 3)
    fit = logit("y ~ income", X.with_columns(y=y), weights=counts if weighted else None)
    rows = np.arange(120).repeat(counts)
    folds = logit_evidence._folds(fit._estimate.sample, rows)
    design, events = sm.add_constant(X["income"].to_numpy()[rows] / 1e4), y[rows] == "good"
    chances = np.empty(len(rows))
    for fold in range(10):
        peer = sm.Logit(events[folds != fold], design[folds != fold]).fit(disp=False)
        chances[folds == fold] = expit(design[folds == fold] @ peer.params)
    assert np.ptp(np.bincount(folds[events])) <= 1
    brier = logit_evidence.cross_validated(fit).calibration[1]["brier"]
    assert brier == pytest.approx(metrics.brier_score_loss(events, chances))


def test_logit_of_counts_an_order_and_matched_sets(report):
    X, y = loans(classes=3)
    table = X.with_columns(y=y, k=np.arange(400) % 4, id=np.arange(400) // 40)
    page = report(logit("cbind(k, 3 - k) ~ noise", table))
    assert "600 of 1,200 trials" in page.sections["summary"]
    page = report(logit("y ~ noise + plan", table, order=["bad", "good", "top"]))
    assert "bad|good" in page.sections["coefficients"]
    assert "bad|good" not in page.sections["odds"]
    assert "tests of proportional odds" in page.sections["coefficients"]
    page = report(logit("I(y == 'bad') ~ noise + strata(id)", table))
    assert "10 by id, of 40 rows" in page.sections["data"]
    assert "no row a risk of its own" in page.sections["performance"]


def test_logit_shows_a_spline_by_its_contrasts_and_its_curve(report):
    X, y = loans(150)
    page = report(logit("y ~ ns(noise, 2)", X.with_columns(y=y)))
    assert "ns(noise" not in page.sections["odds"]
    assert page.sections["odds"].count("noise: ") == 4
    assert "ns(noise, 2)1" in page.sections["coefficients"]
    assert "Odds ratio by noise" in page.figures


def test_logit_under_separation(report):
    X, y = loans(100)
    table = X.with_columns(y=y, flag=(y == "good") & (np.arange(100) < 30))
    with pytest.warns(UserWarning, match="separation"):
        page = report(logit("y ~ flag + noise", table))
    assert "infinite" in page.sections["summary"]
    assert page.after("flag")[1][0].startswith("∞ (")
    assert "∞" not in report(logit("y ~ flag + noise", table, "firth")).text


def test_logit_of_many_classes_on_given_rows_and_with_no_slopes(report):
    X, y = loans(classes=3)
    page = report(logit("y ~ income", X.with_columns(y=y)), *loans(90, 1, classes=3))
    assert "top against bad" in page.sections["odds"]
    assert "90 rows given" in page.sections["performance"]
    page = report(logit("y ~ 1", {"y": [0] * 9 + [1]}))
    assert "only an intercept" in page.sections["odds"]
    assert "so rare" in page.sections["performance"]


@given(st.lists(st.floats(-1e3, 1e3) | st.sampled_from([-np.inf, np.inf]), min_size=1, max_size=6))
def test_a_forest_keeps_the_order_and_marks_1(log_ratios):
    axis, marks = forest(np.sort(log_ratios))
    places = np.array([mark.place for mark in marks])
    assert (np.diff(places) >= 0).all()
    assert ((places - axis.origin) * np.sign(np.sort(log_ratios)) >= 0).all()
    assert (pytest.approx(axis.origin), "1") in axis.ticks


def test_the_search_is_plotted_as_risk_plus_term():
    pipeline = make_pipeline(TableEncoder(), LogisticRegression())
    model = CertifiedClassifier(pipeline, {"logisticregression__C": [0.001, 0.01, 1.0]}).fit(
        *loans()
    )
    ax = structural_risk(model, Figure().add_subplot())
    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    for label in "Empirical risk", "Confidence term", "Bound":
        assert_allclose(
            drawn[label], [row[label.lower().replace(" ", "_")] for row in model.results_]
        )
    assert_allclose(drawn["Chosen"], model.certificate_.bound)
    with pytest.raises(InputError, match="fitted CertifiedClassifier"):
        structural_risk(pipeline)


def test_logit_says_which_numbers_are_categories(report):
    X, y = loans()
    page = report(logit("y ~ noise + factor(k)", X.with_columns(y=y, k=np.arange(len(y)) % 3)))
    assert page.after("k")[0][0] == "number, 0 to 2; as categories in factor(k)"
