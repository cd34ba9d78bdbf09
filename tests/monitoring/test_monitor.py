import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from known_lives import SCENARIOS, Sign, independent, rows
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier

from riskbound import (
    CertifiedClassifier,
    DataWarning,
    InputError,
    LinearRegression,
    Monitor,
    certify,
    load,
    logit,
)
from riskbound.monitoring import batch, memory, step


def table(seed, size=400, noise=0.5):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame({"x": rng.normal(size=size), "kind": rng.choice(["a", "b", "c"], size)})
    return X, np.where(X["x"] + noise * rng.normal(size=size) > 0.3, "yes", "no")


@cache
def fitted(**settings):
    settings = {key: dict(each) if key != "positive" else each for key, each in settings.items()}
    return CertifiedClassifier(family="logistic", **settings).fit(*table(0, 3000))


def latest(status):
    return {rate["name"]: rate["history"][-1] for rate in status.rates if rate["history"]}


def test_the_alarm_comes_with_a_change_and_stays():
    monitor = Monitor(fitted())
    noises = [0.5] * 4 + [2.0] + [0.01] * 4
    found = [monitor.update(*table(1 + at, noise=noise)) for at, noise in enumerate(noises)]
    assert [each.alarm for each in found] == [False] * 4 + [True] * 5
    error = monitor.status.rates[0]
    assert (error["raised"], error["evidence"] < 1) == (5, True)
    assert error["level"] == pytest.approx(len(found[0].rates) / 0.05)
    assert "ALARM, raised at batch 5: the error rate" in str(monitor.status)
    assert len(found[0].batches) == 1


def test_each_rate_is_observed_on_its_own_rows():
    X, y = table(1)
    model = fitted(require=(("recall", 0.9),), positive="yes")
    is_flagged, is_positive = model.predict(X) == "yes", y == "yes"
    found = latest(Monitor(model).update(X, y))
    for name, values in {
        "error": is_flagged != is_positive,
        "recall": is_flagged[is_positive],
        "fpr": is_flagged[~is_positive],
        "precision": is_positive[is_flagged],
        "brier": (model.predict_proba(X)[:, 1] - is_positive) ** 2,
    }.items():
        assert found[name]["rows"] == len(values)
        assert found[name]["observed"] == pytest.approx(values.mean())
    assert found.keys() == {"error", *model.certificate_.rates}


def test_answers_sets_and_costs_are_watched():
    X, y = table(1, noise=3)
    said = (model := fitted(require=(("answered-error", 0.05),))).predict(X)
    status, is_answered = Monitor(model).update(X, y), np.not_equal(said, None)
    assert latest(status)["answered"]["observed"] == pytest.approx(is_answered.mean())
    assert latest(status)["answered-error"]["observed"] == np.mean((said != y)[is_answered])
    assert {"answered-error": 1, "answered": None}.items() <= raised(status).items()
    assert raised(Monitor(fitted(require=(("coverage", 0.95),))).update(X, y))["coverage"] == 1
    model = fitted(cost=(("fn", 5), ("fp", 1)), positive="yes")
    cost = np.mean((model.predict(X) != y) * np.where(y == "yes", 5, 1))
    assert latest(status := Monitor(model).update(X, y))["cost"]["observed"] == pytest.approx(cost)
    assert raised(status)["cost"] == 1


def raised(status):
    return {rate["name"]: rate["raised"] for rate in status.rates}


@pytest.mark.parametrize("name", SCENARIOS)
def test_false_alarms_are_rare_at_the_limit(name):
    scenario = SCENARIOS[name]()
    assert sum(bool(scenario.first_alarm(seed, 6)) for seed in range(12)) <= 1


def test_a_change_is_found_among_returning_groups():
    scenario, rng = SCENARIOS["returning-groups"](), np.random.default_rng(0)
    monitor = Monitor(scenario.model, certificate=scenario.certificate)
    found = [
        monitor.update(**rows(rng, rng.random(300) < rate), groups=np.arange(300)).alarm
        for rate in (0.08, 0.08, 0.08, 0.3)
    ]
    assert found == [False, False, False, True]
    with pytest.raises(InputError, match="Give the groups"):
        monitor.update(**rows(rng, np.zeros(50, bool)))


def test_groups_that_the_fit_has_seen_are_watched_apart():
    model = CertifiedClassifier(family="logistic").fit(*table(0, 900), groups=np.arange(900) // 3)
    (X, y), (X_new, y_new) = table(1, 300, noise=0.01), table(2, 300, noise=9)
    status = Monitor(model).update(pl.concat([X, X_new]), np.r_[y, y_new], groups=np.arange(600))
    errors = {rate["groups"]: rate["raised"] for rate in status.rates if rate["name"] == "error"}
    assert errors == {"new": 1, "known": None}


@pytest.mark.filterwarnings("ignore:Ignoring 1 identifier")
@pytest.mark.parametrize(("column", "is_raised"), [("customer_id", False), ("id", True)])
def test_people_who_had_one_row_in_the_fit_do_not_count_again(column, is_raised):
    def people(seed, size):
        X, y = table(seed, size)
        return X.with_columns(pl.Series(column, np.arange(size))), y

    monitor = Monitor(model := CertifiedClassifier(family="logistic").fit(*people(0, 3000)))
    is_hard = np.arange(100) < 100 * model.certificate_.bound + 5  # As chance may well have it.
    for X, _ in (people(seed, 100) for seed in range(1, 13)):
        status = monitor.update(X, np.where((model.predict(X) == "yes") ^ is_hard, "yes", "no"))
    assert bool(status.rates[0]["raised"]) == is_raised


def test_forgotten_groups_are_taken_to_have_come_lately(monkeypatch):
    monkeypatch.setattr(memory, "MOST_GROUPS", 25)
    visits, names = memory.GroupVisits(), np.arange(50, dtype=np.uint64)
    for number in range(1, 5):
        visits.add(number, names[10 * number - 10 : 10 * number])
    assert (len(visits.hashes), visits.of(names[::10]).tolist()) == (20, [2, 2, 3, 4, 2])


def test_another_librarys_model_with_a_required_rate():
    def numbers(seed, size, noise=0.5):
        X, y = table(seed, size, noise)
        return X.select("x").to_numpy(), y

    model = HistGradientBoostingClassifier(max_iter=5).fit(*numbers(0, 500))
    certificate = certify(model, *numbers(1, 1000), require={"recall": 0.9}, positive="yes")
    monitor, (X, y) = Monitor(model, certificate=certificate), numbers(2, 500)
    caught = model.predict_proba(X[y == "yes"])[:, 1] >= certificate.threshold
    status = monitor.update(X, y)
    assert latest(status)["recall"]["observed"] == pytest.approx(caught.mean())
    assert (status.alarm, status.reference, status.batches[0]["columns"]) == (False, "batch", [])
    X, y = numbers(3, 500, noise=3)
    status = monitor.update(X - 1, y)
    assert (raised(status)["recall"], status.batches[1]["columns"][0]["shift"]) == (2, "large")
    with pytest.raises(InputError, match="another model"):
        Monitor(Sign(), certificate=certificate)


def test_without_a_certificate_there_is_only_stability():
    X, y = table(0)
    monitor = Monitor(logit("y ~ x + kind", X.with_columns(y=y)))
    monitor.update(table(1)[0].with_row_index())
    with pytest.raises(InputError, match="those of batch 1"):
        monitor.update(table(1)[0].with_row_index(offset=400))
    X, y = table(2, noise=9)
    with pytest.warns(DataWarning, match="Left out 100 rows"):
        status = monitor.update(X.with_columns(X["x"].scatter(range(100), None)), y)
    assert (status.alarm, status.risk, status.rates) == (False, None, [])
    assert (status.batches[1]["scored"], status.batches[1]["columns"][0]["name"]) == (300, "x")
    assert "no certificate" in str(status)


@pytest.mark.filterwarnings("ignore::riskbound.DataWarning")
@pytest.mark.parametrize("name", ["logistic", "svm", "vc", "uncertified", "logit-firth"])
def test_a_file_of_format_1_takes_its_reference_from_a_batch(name):
    from formats.sample import table as sold

    model = load(Path(__file__).parents[1] / "formats" / "samples" / "format-1" / f"{name}.rbm")
    monitor, target = Monitor(model), "grade" if name in ("logistic", "svm") else "sold"
    for seed in 7, 8:
        status = monitor.update(new := sold(seed, 250), new[target])
    score = status.batches[1]["score"]
    assert (status.reference, score["psi"] < score["chance"]) == ("batch", True)
    assert bool(latest(status)) == (name in ("logistic", "svm", "vc"))


def test_a_placeholder_for_a_label_raises_no_alarm():
    monitor, (X, y) = Monitor(fitted()), table(1)
    with pytest.raises(InputError, match="labelled 'pending'"):
        monitor.update(X, np.where(np.arange(400) % 2, y, "pending"))
    assert not monitor.update(X, y).alarm
    assert "this batch brought none" in str(monitor.update(table(2)[0]))


def test_threads_take_turns_and_a_pickle_goes_on(monkeypatch):
    def slow(*arguments):
        time.sleep(0.05)  # Between the search for the batch and the record of it.
        return count(*arguments)

    count, monitor = step._count, Monitor(fitted())
    monkeypatch.setattr(step, "_count", slow)
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(monitor.update, *table(1)) for _ in range(3)]
    assert sum(each.exception() is None for each in runs) == 1
    assert len(pickle.loads(pickle.dumps(monitor)).update(*table(2)).batches) == 2


def test_tiny_and_empty_batches():
    monitor, (X, y) = Monitor(fitted()), table(1, 6)
    for span in slice(0, 1), slice(1, 3), slice(3, 6):
        status = monitor.update(X[span], y[span])
        assert {each["shift"] for each in status.batches[-1]["columns"]} <= {"small", "unclear"}
    with pytest.raises(InputError, match="no rows"):
        monitor.update(X[:0], y[:0])
    with pytest.raises(InputError, match="shape"):
        monitor.update(X, y[:3])
    with pytest.raises(InputError, match="those of batch 1"):
        monitor.update(X[:1], y[:1])
    assert [each["rows"] for each in monitor.status.batches] == [1, 2, 3]


def test_a_huge_batch_is_sampled_and_still_recognised(monkeypatch):
    monkeypatch.setattr(batch, "MOST_SAMPLED", 500)
    monitor, (X, y) = Monitor(fitted()), table(1, 4000)
    order = np.argsort(y)  # The sample must not be the first rows.
    chunks = [(X[rows], y[rows], None) for rows in np.split(order, 8)]
    with pytest.warns(DataWarning, match="a random 500"):
        found = latest(monitor._update(chunks, None, False))
    assert (found["error"]["rows"], 150 < found["auc"]["rows"] < 240) == (500, True)
    with pytest.raises(InputError, match="those of batch 1"):
        monitor.update(X, y)


def test_a_sample_of_a_huge_batch_has_whole_groups(monkeypatch):
    monkeypatch.setattr(batch, "MOST_SAMPLED", 2000)
    scenario, rng = independent(), np.random.default_rng(0)
    groups = np.repeat(np.arange(2000), np.where(np.arange(2000) % 10, 1, 40))
    with pytest.warns(DataWarning, match="a random"):
        status = Monitor(Sign(), certificate=scenario.certificate).update(
            **rows(rng, groups % 10 == 0), groups=groups
        )
    assert latest(status)["error"]["observed"] == pytest.approx(0.1, abs=0.04)


def test_rows_in_partitions_count_as_in_memory():
    frames = pytest.importorskip("dask.dataframe")
    X, y = table(1)
    whole = pd.DataFrame(X.with_columns(y=y).to_dict(as_series=False))
    parts, monitor = frames.from_pandas(whole, npartitions=3), Monitor(fitted())
    status = monitor.update(parts[["x", "kind"]], parts["y"])
    expected = Monitor(fitted()).update(X, y)
    assert latest(status)["error"] == latest(expected)["error"]
    assert status.batches[0]["columns"] == expected.batches[0]["columns"]
    with pytest.raises(InputError, match="those of batch 1"):
        monitor.update(whole[["kind", "x"]], whole["y"])


def test_sparse_rows():
    def draw(seed):
        X = sparse.random(600, 3000, 0.01, "csr", random_state=np.random.default_rng(seed))
        return X, np.asarray(X[:, :1500].sum(axis=1) > X[:, 1500:].sum(axis=1)).ravel()

    monitor = Monitor(CertifiedClassifier(family="logistic").fit(*draw(0)))
    status = monitor.update(*draw(1))
    assert (status.alarm, len(status.batches[0]["columns"])) == (False, 1000)
    assert "Only 1,000 of" in str(status)


def test_what_cannot_be_watched():
    for model, certificate, cause in [
        (CertifiedClassifier(), None, "not fitted"),
        (LinearRegression().fit([[0], [1]], [0, 1]), None, "classifier"),
        (fitted(), 0.1, "what certify returns"),
        ("model.rbm", None, "predict"),
    ]:
        with pytest.raises(InputError, match=cause):
            Monitor(model, certificate=certificate)
