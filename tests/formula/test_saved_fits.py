import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from riskbound import GaussianPrior, load, logit, save
from riskbound.runtime.errors import InputError, ModelFileError

FORMULA = "y ~ ns(x, 3) + a * scale(z)"


def table(n):
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=n), "z": rng.normal(size=n), "a": rng.choice(["u", "v"], n)}
    return columns | {"y": rng.integers(0, 2, n), "g": rng.integers(0, 25, n)}


@pytest.mark.parametrize(
    "options", [{}, {"method": "flic"}, {"cluster": "g", "offset": "x"}, {"prior": GaussianPrior()}]
)
def test_a_loaded_fit_predicts_and_prints(tmp_path, options):
    rows = table(120)
    fit = logit(FORMULA, rows, **options)
    effects = fit.marginal_effects()
    save(fit, tmp_path / "fit.rbm")
    save(load(tmp_path / "fit.rbm"), tmp_path / "again.rbm")
    for loaded in (load(tmp_path / "again.rbm"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(loaded.predict(rows), fit.predict(rows))
        assert (
            loaded.predict_interval(rows, 0.9).to_json()
            == fit.predict_interval(rows, 0.9).to_json()
        )
        assert loaded.summary().to_json() == fit.summary().to_json()
        assert str(loaded.marginal_effects()) == str(effects)
        assert_array_equal(loaded.confint(0.5, "wald"), fit.confint(0.5, "wald"))


def test_no_rows_are_saved(tmp_path):
    save(logit(FORMULA, table(20_000)), tmp_path / "fit.rbm")
    assert (tmp_path / "fit.rbm").stat().st_size < 5000
    loaded = load(tmp_path / "fit.rbm")
    for needs_rows in (loaded.influence, loaded.validate, lambda: loaded.confint(0.9, "profile")):
        with pytest.raises(InputError, match="no training rows"):
            needs_rows()


@pytest.mark.parametrize("text", ["y ~ exec('1')", "y ~ x + z"])
def test_the_formula_is_checked_again_at_load(monkeypatch, tmp_path, text):
    fit = logit("y ~ x", table(50))
    vars(fit._encoding)["text"] = text
    with monkeypatch.context() as patch:  # `save` would notice too.
        patch.setattr("riskbound.formats.model_file.decode", lambda *_: None)
        save(fit, tmp_path / "fit.rbm")
    with pytest.raises(ModelFileError):
        load(tmp_path / "fit.rbm")
