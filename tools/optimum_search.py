"""Fit every estimator to seeded awkward problems, and judge each claimed optimum independently.

    nice python tools/optimum_search.py 0 100000 --log search.jsonl
    nice python tools/optimum_search.py 0 3000 --large --log large.jsonl
    nice python tools/optimum_search.py 1000000 1020000 --log second.jsonl
    nice python tools/optimum_search.py 2000000 2020000 --log third.jsonl
    python tools/optimum_search.py 4711 4712 --verbose

A seed fixes the table, its storage and the estimator. The tables are those of `tests/awkward.py`,
and the judge is `tests/optimality.py`. Seeds that are in the log already are not run again. The
exit status is 1 if a fit was silently wrong, or ended in anything but an `InputError`.
"""

import argparse
import json
import signal
import sys
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import riskbound as rb
from riskbound.inference.separation import SeparationWarning
from riskbound.runtime.errors import DataWarning, InputError

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from awkward import HARSH, TABLES, Table, awkward
from optimality import shortfall

REACHED, NO_OPTIMUM, SHORT, REFUSED = "reached", "no single optimum", "said why not", "refused"
WRONG, CRASHED = "silently wrong", "crashed"
OUTCOMES = (REACHED, NO_OPTIMUM, SHORT, REFUSED, WRONG, CRASHED)
SECOND_SET = 1_000_000  # Seeds from here on draw the ridge estimators, LinearSVR and the CV forms.
THIRD_SET = 2_000_000  # And from here on, the kernel machines other than SVC.
FOLDS = KFold(3, shuffle=True, random_state=0)
PATIENCE = 60  # Seconds of processor time, which may include compilation. The timer needs a Unix.


class Size(NamedTuple):
    share: float
    rows: tuple[int, int]
    columns: tuple[int, int]
    classes: tuple[int, int] = (2, 4)
    density: float = 1.0
    only: tuple[str, ...] = ()  # The estimators whose route it changes, if not all.


LINEAR = ("LogisticRegression", "LinearSVC")
SQUARES = ("LinearRegression", "LeastSquaresClassifier", "Ridge", "RidgeClassifier")
RIDGE_CV = ("RidgeCV", "RidgeClassifierCV")
KERNELS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
LDA = ("LinearDiscriminantAnalysis",)
# Each range straddles a change of route.
SIZES = {
    "small": Size(970, (12, 70), (1, 6)),
    "middling": Size(15, (150, 400), (3, 20)),
    "tall": Size(6, (1500, 6000), (20, 70), (2, 3), only=LINEAR + SQUARES + RIDGE_CV + LDA),
    "many classes": Size(2, (400, 900), (10, 80), (4, 5), only=LINEAR[:1]),
    "few rows": Size(6, (20, 60), (50, 330), (2, 3), only=LINEAR + SQUARES + RIDGE_CV + LDA),
    "wide and sparse": Size(5, (40, 120), (1200, 3500), (2, 3), 0.01, LINEAR + SQUARES),
    "many rows for a kernel": Size(2, (2000, 3200), (2, 40), (2, 2), only=KERNELS),
    "broad": Size(1, (2000, 3000), (170, 240), (2, 2), only=LINEAR + LDA),
    "very tall": Size(0.2, (200_000, 350_000), (6, 14), (2, 2), only=LINEAR),
    "large and sparse": Size(0.03, (4000, 4400), (4000, 4400), (2, 2), 0.002, SQUARES),
}


def draw_model(rng, seed):
    """An estimator's name, and the settings in which it differs from the defaults."""

    def maybe(chance, *options):
        return options[rng.integers(len(options))] if rng.random() < chance else {}

    strength, free = 10.0 ** int(rng.integers(-6, 7)), maybe(0.1, {"fit_intercept": False})
    C, alpha = maybe(0.5, {"C": strength}), maybe(0.5, {"alpha": strength})
    penalties = {"l1_ratio": 1}, {"l1_ratio": 1}, {"l1_ratio": 0.5}, {"C": np.inf}
    first = (
        (30, "LogisticRegression", C | free | maybe(0.5, *penalties, {"solver": "irls"})),
        (15, "LinearSVC", C | free | maybe(0.5, {"loss": "hinge"}, {"penalty": "l1"})),
        (12, "SVC", C | maybe(0.6, {"kernel": "linear"}, {"kernel": "poly"})),
        (11, "LinearDiscriminantAnalysis", maybe(0.3, {"shrinkage": 0.2})),
        (11, "QuadraticDiscriminantAnalysis", maybe(0.3, {"reg_param": 0.1})),
        (10, "LeastSquaresClassifier", alpha | free),
        (10, "LinearRegression", alpha | free),
        (1, "DeltaRuleClassifier", {"max_iter": 300}),
    )
    tube, squared = {"epsilon": 0.3}, {"loss": "squared_epsilon_insensitive"}
    alphas = {"alphas": strength * np.array([1, 10, 1000])}
    path = {"Cs": strength * np.array([1e-2, 1]), "cv": FOLDS, "use_legacy_attributes": False}
    second = (
        (3, "Ridge", alpha | free),
        (3, "RidgeClassifier", alpha | free),
        (3, "RidgeCV", alphas | free),
        (3, "RidgeClassifierCV", alphas | free),
        *((2, "LinearSVR", C | free | each) for each in ({}, tube, tube | squared)),
        (1, "LogisticRegressionCV", path | free),
        (1, "LogisticRegressionCV", path | free | {"l1_ratios": [0.5, 1]}),
    )
    drawn = second if seed >= SECOND_SET else first
    if seed >= THIRD_SET:
        kernel = maybe(0.5, {"kernel": "linear"}, {"kernel": "poly"})
        nu = maybe(0.7, *({"nu": each} for each in (0.02, 0.2, 0.4, 0.9, 1.0)))
        drawn = (
            (1, "SVR", C | kernel | maybe(0.5, {"epsilon": 0}, {"epsilon": 1.0})),
            (1, "NuSVR", C | kernel | nu),
            (1, "NuSVC", kernel | nu),
            (1, "OneClassSVM", kernel | nu),
        )
    shares, names, settings = zip(*drawn, strict=True)
    chosen = rng.choice(len(names), p=np.divide(shares, sum(shares)))
    return names[chosen], settings[chosen]


def draw(seed, large=False):
    """An estimator, a table, whether it is given in partitions, and a description."""
    rng = np.random.default_rng(seed)
    name, settings = draw_model(rng, seed)
    shares = np.array([size.share * (name in (size.only or name)) for size in SIZES.values()])
    if large:  # Small tables are left out, and the rarer sizes are less rare.
        shares = np.sqrt(shares) * [each != "small" for each in SIZES]
    size = SIZES[size_name := rng.choice(list(SIZES), p=shares / shares.sum())]
    shape = [rng.integers(low, high + 1) for low, high in (size.rows, size.columns, size.classes)]
    kinds = [*HARSH, *TABLES] if size_name == "small" else list(HARSH)
    if size_name == "small" and rng.random() < 0.8:
        kinds.remove("more columns than rows")  # Such tables are slow to fit and to judge.
    if size.density < 1:
        kinds = ["wild cells", "heavy tails", "a missing-value code"]
    kinds = rng.choice(kinds, rng.choice([0, 1, 1, 1, 2]), replace=False).tolist()
    X, y, _ = awkward(rng, *kinds, shape=shape, density=size.density)
    if name.endswith("SVR") and rng.random() < 0.7:  # Otherwise most of its targets tie.
        y = y + rng.standard_t(2, len(y))

    weights = 10.0 ** (rng.uniform(-1, 1, len(y)) * rng.choice([1, 6]) + rng.integers(-3, 4))
    weights = weights if rng.random() < 0.25 else None
    storage = rng.choice(["dense", "dense", "Fortran", "float32", "sparse"])
    storage = "sparse" if size.density < 1 else storage
    X = np.asarray(X, "f" if storage == "float32" else "d", "F" if storage == "Fortran" else "C")
    in_parts = name == "LogisticRegression" and storage == "dense" and X.shape[1] < 100
    in_parts = in_parts and rng.random() < 0.03
    if X.shape[1] > 300:
        settings.pop("solver", None)  # The exact Hessian would take minutes.
    notes = [size_name, X.shape, *kinds, "partitions" if in_parts else storage]
    notes += ["weights"] * (weights is not None)
    table = Table(csr_array(X) if storage == "sparse" else X, y, weights)
    problem = f"{name}({settings}): {', '.join(map(str, notes))}"
    return getattr(rb, name)(n_jobs=1, **settings), table, in_parts, problem


def trial(model, table, in_parts=False):
    """The outcome, and what shows it."""
    given = table
    if in_parts:
        rows = 1 + len(table.y) // 3
        given = [a if a is None else da.from_array(a, (rows, *a.shape[1:])) for a in table]
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(*given)
    except InputError as error:
        return REFUSED, str(error)
    except Exception as error:
        return CRASHED, repr(error)
    for warning in caught:
        if not issubclass(warning.category, ConvergenceWarning | DataWarning | SeparationWarning):
            return CRASHED, repr(warning.message)
    for outcome, category in (
        (NO_OPTIMUM, SeparationWarning),
        (SHORT, ConvergenceWarning),
        (NO_OPTIMUM, Warning),
    ):
        if said := [str(each.message) for each in caught if issubclass(each.category, category)]:
            return outcome, said[0]
    with np.errstate(all="ignore"):
        excess = shortfall(model, *table)
    return REACHED if excess <= 1 else WRONG, f"{excess:.3g} of what is allowed"


def search(seeds, large=False):
    """A record of each seed's trial."""
    with threadpool_limits(1), dask.config.set(scheduler="sync"):
        for seed in seeds:
            start = time.process_time()
            model, table, in_parts, problem = draw(seed, large)
            outcome, evidence = trial(model, table, in_parts)
            yield {
                "seed": seed,
                "estimator": type(model).__name__,
                "outcome": outcome,
                "problem": problem,
                "evidence": evidence,
                "solver": getattr(model, "solver_", ""),
                "seconds": round(time.process_time() - start, 4),
            }


def stages(records):
    """How often each estimator ran each stage."""
    ran = ((each["estimator"], name) for each in records for name in each["solver"].split(", "))
    return dict(sorted(Counter(key for key in ran if key[1]).items()))


def summarise(records):
    counts = Counter((each["estimator"], each["outcome"]) for each in records)
    print(f"{'':30}", *(f"{outcome:>17}" for outcome in OUTCOMES))
    for name in sorted({name for name, _ in counts}):
        print(f"{name:30}", *(f"{counts[name, outcome]:17,}" for outcome in OUTCOMES))
    print("\nStages:", "; ".join(f"{' '.join(key)} {n:,}" for key, n in stages(records).items()))
    print(f"{len(records):,} fits in {sum(each['seconds'] for each in records):,.0f} s")


def give_up(*_):
    raise TimeoutError(f"The fit took over {PATIENCE} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int, help="The seed after the last.")
    parser.add_argument("--log", type=Path, help="Keep a line for each fit here, and resume.")
    parser.add_argument("--large", action="store_true", help="Draw only the larger tables.")
    parser.add_argument("--verbose", action="store_true", help="Print every fit.")
    options = parser.parse_args()
    seeds, log = range(options.first, options.stop), options.log
    lines = log.read_text().splitlines() if log and log.exists() else []
    records = {each["seed"]: each for each in map(json.loads, lines) if each["seed"] in seeds}
    signal.signal(signal.SIGPROF, give_up)
    for record in search([seed for seed in seeds if seed not in records], options.large):
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        records[record["seed"]] = record
        if log:
            with log.open("a") as file:
                print(json.dumps(record), file=file)
        if options.verbose or record["outcome"] in {WRONG, CRASHED}:
            print("{seed}: {outcome}. {problem}. {evidence}".format(**record), flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    summarise(records.values())
    return any(each["outcome"] in {WRONG, CRASHED} for each in records.values())


if __name__ == "__main__":
    sys.exit(main())
