import zlib
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from riskbound import SVC, CertifiedClassifier, LogisticRegression, Monitor, load, save
from riskbound.certification.explaining.stability import Reference
from riskbound.formats.model_file import _unseal

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.DataWarning")
WORDS = [
    "the",
    "loan",
    "was",
    "paid",
    "late",
    "again",
    "after",
    "a",
    "long",
    "talk",
    "with",
    "his",
    "bank",
]


def table(seed, size=1000):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=size)
    columns = {
        "x": x,
        "claims": rng.poisson(0.2, size),
        "insured": (rng.random(size) < 0.97) * 1,
        "plan": rng.choice(["gold", "blue", "free"], size),
        "day": [date(2024, 1, 1) + timedelta(int(days)) for days in rng.integers(365, size=size)],
        "note": [" ".join(rng.choice(WORDS, rng.integers(6, 14))) for _ in range(size)],
    }
    return pl.DataFrame(columns), (x + rng.normal(size=size) > 0) * 1


@pytest.fixture(scope="module")
def model():
    return CertifiedClassifier(family="logistic").fit(*table(0, 2500))


def shifts(model, X):
    batch = Monitor(model).update(X).batches[0]
    found = [batch["score"], *batch["columns"]]
    return {each["name"]: each["shift"] for each in found if each["shift"] != "small"}


def test_it_is_the_usual_index(model):
    X = table(1)[0].with_columns(pl.col("x") + 0.3)
    known = model._reference.columns[0]
    q = known["counts"][:-1] / known["counts"].sum()
    p = np.histogram(X["x"], [-np.inf, *known["cuts"], np.inf])[0] / 1000
    found = Monitor(model).update(X).batches[0]["columns"][0]
    assert q == pytest.approx([0.1] * 10, abs=0.002)
    assert (found["name"], found["psi"]) == ("x", pytest.approx(np.sum((p - q) * np.log(p / q))))


def thirds(name, value):
    return pl.when(pl.int_range(pl.len()) % 3 == 0).then(value).otherwise(name).alias(name)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (pl.col("plan").str.to_uppercase(), {}),
        (pl.col("x") + 1, {"x": "large", "score": "large"}),
        (thirds("claims", None), {"claims": "large"}),
        (thirds("claims", 1), {"claims": "large"}),
        (thirds("insured", 0), {"insured": "large"}),
        (thirds("plan", pl.lit("new")), {"plan": "large"}),
        (pl.col("day") + timedelta(400), {"day": "later"}),
        (pl.col("day") - timedelta(400), {"day": "large"}),
        (pl.col("note") + " and he paid", {"note": "large"}),
    ],
)
def test_each_kind_of_change_shows_in_its_column(model, change, expected):
    found = shifts(model, table(1)[0].with_columns(change))
    assert found | {"score": None} == expected | {"score": None}
    assert found.get("score") == expected.get("score") or "score" not in expected


@pytest.mark.parametrize("size", [1, 5, 30, 100])
def test_chance_is_not_taken_for_a_shift(model, size):
    found = [set(shifts(model, table(seed, size)[0]).values()) for seed in range(1, 31)]
    assert sum(bool(each - {"unclear"}) for each in found) <= 1
    assert any(found)


def test_the_model_keeps_no_row_and_no_name(tmp_path):
    X, y = table(0)
    X = X.select("x", plan=X["plan"].scatter(range(60), [f"Zelda {k}" for k in range(60)]))
    save(CertifiedClassifier(family="logistic").fit(X, y), tmp_path / "m.rbm")
    assert b"Zelda" not in zlib.decompress(_unseal((tmp_path / "m.rbm").read_bytes(), "")[1])
    numbers, levels = load(tmp_path / "m.rbm")._reference.columns
    assert not np.isin(numbers["cuts"], X["x"].to_numpy().astype(np.float32)).any()
    assert len(levels["cuts"]) == 3


def test_documents_kernels_and_many_classes():
    X, y = table(0, 400)
    texts = make_pipeline(CountVectorizer(), LogisticRegression())
    model = CertifiedClassifier(texts).fit(X["note"].to_list(), y)
    assert shifts(model, (table(1)[0]["note"] + " a b c d e").to_list())["column_1"] == "large"
    old, new = (np.random.default_rng(seed).normal(size=(400, 3)) for seed in (0, 1))
    model = CertifiedClassifier(SVC(kernel="precomputed")).fit(old @ old.T, old.argmax(axis=1))
    assert shifts(model, (new + np.array([3, 0, 0])) @ old.T)["score"] == "large"


def test_a_fit_in_partitions_keeps_a_reference():
    arrays = pytest.importorskip("dask.array")
    X = np.random.default_rng(0).normal(size=(3000, 2))
    parts = arrays.from_array(X[:2000], chunks=(500, 2))
    model = CertifiedClassifier(LogisticRegression()).fit(parts, (parts[:, 0] > 0) * 1)
    assert isinstance(model._reference, Reference)
    assert shifts(model, X[2000:] + np.array([0, 1])) == {"column_2": "large"}
