"""Rows in partitions that are copies, in groups or in order of time."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from riskbound import CertifiedClassifier, certify
from riskbound.runtime.errors import DataWarning, InputError


def draw(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=[*"abc"])
    return table.assign(y=table.a + rng.normal(size=n_rows) > 0)


def lazy(table):
    frame = dd.from_pandas(table.reset_index(drop=True), 4)
    return frame.drop(columns="y"), frame.y


def fitted(table, time=None, **settings):
    return CertifiedClassifier(family="lda", **settings).fit(*lazy(table), time=time)


def test_the_split_changes_with_the_rows_and_repeats_without_them():
    counts = [fitted(draw(1000, seed)).certificate_.rows for seed in (0, 0, 1, 2, 3)]
    assert counts[0] == counts[1]
    assert len(set(counts)) > 2


def test_the_latest_rows_are_held_out():
    table = draw(1000).assign(day=pd.date_range("2020-01-01", periods=1000))
    with pytest.warns(DataWarning, match="latest are held out"):
        found = fitted(table).certificate_
    shuffled = table.assign(day=table.day.dt.strftime("%d/%m/%Y")).sample(frac=1, random_state=0)
    given = fitted(shuffled, time="day").certificate_
    for certificate in found, given:
        assert certificate.details["period"] == ["2022-03-11", "2022-09-26"]
        assert (certificate.rows, certificate.errors) == (200, found.errors)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.concat([draw(300)] * 3), "copied or oversampled"),
        (draw(900).assign(customer=np.arange(900) % 200), "'customer' repeats"),
    ],
)
def test_copies_and_groups_are_refused_unless_declared_independent(table, cause):
    with pytest.raises(InputError, match=cause):
        fitted(table)
    model = fitted(table, independent=True)
    with pytest.raises(InputError, match=cause):
        certify(model.best_estimator_, *lazy(table))


def test_coarse_rows_are_not_taken_for_copies():
    assert fitted(np.sign(draw(3000).astype(float))).certificate_.beats_guessing
