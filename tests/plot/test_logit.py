"""The plots of a fit from `logit`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from riskbound import load, logit, plot, save
from riskbound.runtime.errors import InputError


def table(rows):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, rows))
    return {
        "y": x + z * z + rng.logistic(size=rows) > 1,
        "x": x,
        "z": z,
        "g": rng.random(rows) < 0.5,
    }


def test_a_loaded_fit_draws_the_contrasts_with_their_band(tmp_path):
    save(fit := logit("y ~ ns(z, 3) * g", table(300)), tmp_path / "fit.rbm")
    ax = plot.odds_ratio_curve(load(tmp_path / "fit.rbm"), "z", 0.5, at={"g": [False, True]})
    x, y = ax.lines[1].get_data()
    wanted = fit.contrast({"z": x}, {"z": 0.5}, at={"g": True}, method="wald")
    assert_allclose(y, wanted["odds_ratio"])
    outline = ax.collections[1].get_paths()[0].vertices
    assert_allclose(np.unique(outline[:, 1]), np.unique([wanted["lower"], wanted["upper"]]))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["g = FALSE", "g = TRUE"]
    with pytest.raises(InputError, match="has levels"):
        plot.odds_ratio_curve(fit, "g")


def test_the_checks_thin_their_points_and_lead_with_the_bent_column():
    fit = logit("y ~ x + z", table(50_000))
    axes = {ax.get_title("left"): ax for ax in plot.checks(fit).axes}
    assert list(axes)[4:] == ["Residuals by z", "Residuals by x"]
    assert len(axes["Leverage"].collections[0].get_offsets()) < 5000
    worst = fit.influence()["cooks_distance"].argmax()
    assert axes["Cook's distance"].texts[0].get_text() == str(worst)
