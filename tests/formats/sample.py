"""Makes the model files that every later release must still open, and the answers they give.

`python tests/formats/sample.py` writes them for the current format. Once a format is released,
its files are never written again.
"""

import io
import json
import shlex
import shutil
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import model_selection, preprocessing
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import riskbound as rb
from riskbound import basis
from riskbound.certification.wrappers.subsampled import Subsampled
from riskbound.cli import main
from riskbound.formats.model_file import FORMAT

SAMPLES = Path(__file__).parent / "samples"

_GRADE, _SOLD = "rows.csv --target grade --drop sold", "rows.csv --target sold --drop grade"
COMMANDS = {
    **{
        family: f"fit {_GRADE} --model {family}"
        for family in ["logistic", "linear-svm", "lda", "qda", "least-squares", "delta-rule"]
    },
    "scorecard": f"fit {_SOLD} --model scorecard --by colour",
    "svm": f"fit {_GRADE} --model svm --probability",
    **{
        bound: f"fit {_SOLD} --bound {bound} --set-aside 0.3"
        for bound in ["vc", "occam", "compression", "pac-bayes"]
    },
    "disagreement": f"fit {_SOLD} --model logistic --bound disagreement --unlabelled new.csv",
    "uncertified": f"fit {_SOLD} --model lda --bound none",
    "costs": f"fit {_SOLD} --model linear-svm --cost fn=5,fp=1 --positive yes --group shop",
    "recall": f"fit {_SOLD} --model logistic --require recall=0.6 --positive yes",
    "abstaining": f"fit {_SOLD} --model lda --require answered-error=0.4 --holdout 0.5",
    "sets": f"fit {_GRADE} --model logistic --require coverage=0.7",
    "svmlight": "fit rows.svm --model svm",
    "logit-firth": "logit rows.csv 'sold ~ ns(day, 2) + colour + log(size)' --method firth",
    "logit-multinomial": "logit rows.csv 'grade ~ colour * boxed + poly(day, 2)'",
    "logit-counts": "logit rows.csv 'cbind(id %% 4, 3 - id %% 4) ~ colour + log(size)' --robust",
    "logit-ordered": "logit rows.csv 'grade ~ colour + log(size)' --order low,mid,top",
    "logit-matched": "logit rows.csv 'sold ~ log(size) + boxed + strata(colour)'",
}


def pipelines():
    """What only Python can fit, with the column that each predicts."""

    def of(*steps, target="grade"):
        return make_pipeline(rb.TableEncoder(drop=["grade", "sold"]), *steps), target

    scalers = [
        getattr(preprocessing, f"{kind}Scaler")()
        for kind in ["Standard", "Robust", "MinMax", "MaxAbs"]
    ]
    priors = [rb.GaussianPrior(), rb.LaplacePrior(), rb.ElasticNetPrior(), rb.StudentTPrior()]
    search = rb.CertifiedClassifier(rb.LogisticRegression(), {"prior": priors})
    fisher = rb.LinearDiscriminantAnalysis()
    return {
        "priors": of(search, target="sold"),
        "scalers": of(
            SimpleImputer(missing_values=0, add_indicator=True),
            *scalers,
            preprocessing.Normalizer(),
            rb.SVC(kernel="linear"),
        ),
        "bases": of(
            basis.NystroemBasis(6),
            basis.SigmoidBasis(5),
            basis.GaussianBasis(3),
            basis.PolynomialBasis(2),
            rb.LogisticRegression(),
        ),
        "splines": of(
            basis.InteractionBasis(2, n_knots=3),
            basis.CentroidBasis(4, n_knots=2),
            basis.SplineBasis(3),
            rb.LogisticRegression(),
        ),
        "card": (
            make_pipeline(
                rb.TableEncoder(drop=["grade", "sold"], text="shop", standardise=False),
                rb.Scorecard(),
            ),
            "sold",
        ),
        "words": (make_pipeline(basis.TextBasis(), rb.LogisticRegression()), "sold"),
        "subsampled": of(fisher, Subsampled(rb.SVC(kernel="poly"), 40)),
        "nu-svm": of(rb.NuSVC(nu=0.6, probability=True)),
        "svr": of(rb.SVR(C=100), target="id"),
        "nu-svr": of(rb.NuSVR(kernel="linear"), target="id"),
        "one-class": of(rb.OneClassSVM(nu=0.2)),
        "linear-svr": of(rb.LinearSVR(), target="id"),
        "ridge": of(rb.Ridge(), target="id"),
        "ridge-cv": of(rb.RidgeCV(cv=model_selection.TimeSeriesSplit(3)), target="id"),
        "ridge-classifier": of(rb.RidgeClassifier(), target="sold"),
        "ridge-classifier-cv": of(rb.RidgeClassifierCV(cv=model_selection.KFold(3))),
        "logistic-cv": of(rb.LogisticRegressionCV(Cs=2, cv=model_selection.StratifiedKFold(2))),
        "regression": of(rb.LinearRegression(), target="id"),
    }


def table(seed, rows):
    rng = np.random.default_rng(seed)
    size = rng.lognormal(0, 1.5, rows).round(2) + 0.01
    merit = np.log(size)[:, None] + rng.normal(size=(rows, 2))
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "size": size.round(2),
            "depth": pl.Series(rng.normal(size=rows).round(2)).scatter([3, 40], None),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "shop": [f"shop {k}" for k in rng.geometric(0.07, rows)],
            "boxed": rng.choice(["no", "yes"], rows),
            "day": np.datetime64("2024-01-01") + rng.integers(300, size=rows),
            "grade": np.array(["low", "mid", "top"])[np.digitize(merit[:, 0], [-0.7, 0.7])],
            "sold": np.where(merit[:, 1] > 0, "yes", "no"),
        }
    )


def rows_for(sample: Path):
    if sample.stem == "svmlight":
        return load_svmlight_file(sample.with_name("rows.svm"))[0][:12]
    return _taken_by(sample.stem, rb.read_table(sample.with_name("rows.csv"))[:12])


def _taken_by(name, rows):
    return rows.select("shop") if name == "words" else rows


def answers(model, rows):
    methods = ["predict", "predict_proba", "decision_function", "predict_set"]
    return {name: getattr(model, name)(rows).tolist() for name in methods if hasattr(model, name)}


def write_samples() -> None:
    """Into the current folder, so that no file records a path."""
    rows = table(0, 120)
    rows.write_csv("rows.csv")
    table(1, 300).write_csv("new.csv")
    numbers = rows.select("size", "depth").fill_null(0).to_numpy()
    dump_svmlight_file(
        numbers, np.where(rows["sold"] == "yes", 1, -1), "rows.svm", zero_based=False
    )
    for name, command in COMMANDS.items():
        try:
            with redirect_stdout(io.StringIO()):
                main([*shlex.split(command), "-o", f"{name}.rbm"])
        except SystemExit as ending:
            if ending.code:
                raise
    Path("new.csv").unlink()
    for name, (model, target) in pipelines().items():
        rb.save(model.fit(_taken_by(name, rows), rows[target].to_numpy()), f"{name}.rbm")
    for sample in Path().glob("*.rbm"):
        found = answers(rb.load(sample), rows_for(sample))
        sample.with_suffix(".json").write_text(json.dumps(found, allow_nan=False) + "\n")


if __name__ == "__main__":
    folder = SAMPLES / f"format-{FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with chdir(folder), warnings.catch_warnings(action="ignore"):
        write_samples()
