"""One race for each kind of workload: ours against the fastest peer that reaches equal quality."""

import sys
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benchmarks import checks, contenders
from benchmarks.measure import Measurement, measure

KKT_TOLERANCE = 1e-3
OBJECTIVE_TOLERANCE = 1e-6
HINGE_TOLERANCE = 1e-4
ACCURACY_TOLERANCE = 0.005
LABEL_TOLERANCE = 0.001  # The share of rows on which two predictions may differ.
TOLERANCES = 10 ** -np.arange(1, 12, 0.5)
LIBLINEAR_TOLERANCES = 10 ** -np.arange(0, 6, 0.25)
LONG_FIT = 0.25  # Seconds. Longer fits are timed on one core too.
PATIENCE = 600.0  # Seconds, for the first peer. Later ones are stopped once they have lost.


@dataclass(frozen=True)
class Result:
    ours: Measurement
    peer: Measurement
    peer_name: str
    evidence: str
    sound: bool  # Whether our answer passed the check.
    one_core: float | None = None  # Our seconds on one thread, for the longer fits.

    @property
    def ratio(self):
        return self.peer.seconds / self.ours.seconds


def svm(data_file, C, gamma="scale", peers=("intelex", "scikit-learn"), **more):
    settings = {"C": C, "gamma": gamma, "tol": KKT_TOLERANCE} | more
    check = partial(checks.kkt_and_accuracy, C=C, gamma=gamma, **more)
    ours = _ours(contenders.riskbound_svm, data_file, settings, check)
    name, peer = fastest(
        {name: contenders.SVM_PEERS[name] for name in peers},
        lambda peer, patience: measure(
            peer, data_file, [settings], checks.accuracy, patience=patience
        ),
    )
    kkt = ours.quality["kkt"]
    result = _compare(ours, peer, name, f"KKT {kkt:.1e}", kkt <= KKT_TOLERANCE)
    return _with_one_core(result, contenders.riskbound_svm, data_file)


def prediction(data_file, C, gamma="scale"):
    """Here scikit-learn's time is wanted too, so neither peer is stopped."""
    settings = {"C": C, "gamma": gamma, "tol": KKT_TOLERANCE}

    def timed(fitting):
        contender = partial(contenders.predicting, fitting)
        return measure(contender, data_file, [settings], checks.predictions)

    ours = timed(contenders.riskbound_svm)
    times = {name: timed(peer) for name, peer in contenders.SVM_PREDICTORS.items()}
    name = min(times, key=lambda name: times[name].seconds)
    differ = ours.quality["labels"] != times[name].quality["labels"]
    evidence = (
        f"{differ.sum()} labels differ; "
        f"{times['scikit-learn'].seconds / ours.seconds:.0f}× scikit-learn"
    )
    return Result(ours, times[name], name, evidence, differ.mean() <= LABEL_TOLERANCE)


def logistic(data_file, C, peers, l1_ratio=0.0):
    penalty = {"l1_ratio": l1_ratio} if l1_ratio else {}
    settings = {"C": C, "gamma": None, "tol": None} | penalty
    check = partial(checks.objective, C=C, **penalty)
    with_floor = partial(checks.objective_and_floor, C=C, **penalty)
    ours = _ours(contenders.riskbound_logistic, data_file, settings, with_floor)
    # Ours is no lower than the optimum, so this goal is never harder for a peer than the true one.
    goal = ours.quality["objective"] * (1 + OBJECTIVE_TOLERANCE)
    ladder = [settings | {"tol": tol} for tol in TOLERANCES]
    name, peer = fastest(
        {name: contenders.LOGISTIC_PEERS[name] for name in peers},
        lambda peer, patience: measure(
            peer, data_file, ladder, check, goal=goal, patience=patience
        ),
    )
    # The winner runs again, far tighter, to show where the optimum is.
    tighter = [settings | {"tol": peer.settings["tol"] / 30}]
    optimum = measure(contenders.LOGISTIC_PEERS[name], data_file, tighter, check, repeats=1)
    excess = ours.quality["objective"] / optimum.quality["objective"] - 1
    result = _compare(ours, peer, name, f"objective {excess:+.0e}", excess <= OBJECTIVE_TOLERANCE)
    return _with_one_core(result, contenders.riskbound_logistic, data_file)


def linear_svm(data_file, C, loss):
    """liblinear penalises the intercept and we do not, so each is held to its own optimum."""
    settings = {"C": C, "gamma": None, "tol": None, "loss": loss}
    check = partial(checks.hinge_objective, C=C, loss=loss, free_intercept=True)
    ours = _ours(contenders.riskbound_linear_svm, data_file, settings, check)
    floor = partial(checks.hinge_floor, C=C, loss=loss)
    tight = measure(
        contenders.riskbound_linear_svm, data_file, [settings | {"tol": 1e-10}], floor, repeats=1
    )
    excess = ours.quality["objective"] / tight.quality["dual"] - 1

    peers, check = contenders.LINEAR_SVM_PEERS[loss], partial(check, free_intercept=False)
    # This is no lower than liblinear's optimum, so the goal is never harder than the true one.
    tight = measure(
        peers["liblinear dual"], data_file, [settings | {"tol": 1e-4}], check, repeats=1
    )
    goal = tight.quality["objective"] * (1 + HINGE_TOLERANCE)
    ladder = [settings | {"tol": tol} for tol in LIBLINEAR_TOLERANCES]
    name, peer = fastest(
        peers,
        lambda peer, patience: measure(
            peer, data_file, ladder, check, goal=goal, patience=patience
        ),
    )
    return _compare(ours, peer, name, f"objective {excess:+.0e}", excess <= HINGE_TOLERANCE)


def lda(data_file):
    settings = {"C": None, "gamma": None, "tol": None}
    ours = _ours(contenders.riskbound_lda, data_file, settings, checks.labels)
    name, peer = fastest(
        contenders.LDA_PEERS,
        lambda peer, patience: measure(
            peer, data_file, [settings], checks.labels, patience=patience
        ),
    )
    differ = ours.quality["labels"] != peer.quality["labels"]
    evidence = f"{differ.sum()} labels differ"
    return _compare(ours, peer, name, evidence, differ.mean() <= LABEL_TOLERANCE)


def standard_errors(data_file):
    settings = {"C": None, "gamma": None, "tol": None}
    ours = _ours(contenders.riskbound_errors, data_file, settings, checks.standard_errors)
    peer = measure(contenders.statsmodels_errors, data_file, [settings], checks.standard_errors)
    difference = np.abs(ours.quality["errors"] / peer.quality["errors"] - 1).max()
    return Result(
        ours, peer, "statsmodels", f"errors differ by {difference:.0e}", difference < 1e-6
    )


def _ours(contender, data_file, settings, check):
    measure(contender, data_file, [settings], _unchecked, repeats=1)  # Caches the machine code.
    return measure(contender, data_file, [settings], check)


def _with_one_core(result, contender, data_file):
    if result.ours.seconds < LONG_FIT:
        return result
    alone = measure(contender, data_file, [result.ours.settings | {"n_jobs": 1}], _unchecked)
    return replace(result, one_core=alone.seconds)


def _unchecked(model, X, y):
    return {}


def fastest(peers, run):
    finished = {}
    for name, peer in peers.items():
        patience = min((1.5 * done.seconds + 0.2 for done in finished.values()), default=PATIENCE)
        try:
            measurement = run(peer, patience)
        except ImportError as error:
            print(f"    {name}: not installed ({error})", file=sys.stderr)
            continue
        except np.linalg.LinAlgError as error:
            print(f"    {name}: failed ({error})", file=sys.stderr)
            continue
        if measurement:
            finished[name] = measurement
        outcome = f"{measurement.seconds:.3g} s" if measurement else "slower, or short of the goal"
        print(f"    {name}: {outcome}", file=sys.stderr)
    return min(finished.items(), key=lambda entry: entry[1].seconds)


def _compare(ours, peer, name, evidence, sound):
    mine, theirs = ours.quality["accuracy"], peer.quality["accuracy"]
    evidence += f"; accuracy {mine:.4f}, peer's {theirs:.4f}"
    return Result(ours, peer, name, evidence, sound and abs(mine - theirs) <= ACCURACY_TOLERANCE)
