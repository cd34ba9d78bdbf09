"""How often a monitor raises a false alarm, how soon a true one, and a year that has a change.

    python -m benchmarks.monitoring alarms [--lives 2000] [--batches 12] [scenario ...]
    python -m benchmarks.monitoring decade [--lives 2000]
    python -m benchmarks.monitoring delay [--lives 200] [--peer-lives 5]
    python -m benchmarks.monitoring year REPORT.html

`delay` needs MAPIE, unless --peer-lives is 0.
"""

import argparse

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import binom

from riskbound import CertifiedClassifier, Monitor, write_report
from riskbound.monitoring.e_process import EProcess, Observed
from tests.known_lives import ERROR, ROWS, SCENARIOS

RISK, GOOD, GOOD_MONTHS, DECADE = 0.05, 0.085, 24, 120


def alarms(arguments):
    """Through `Monitor`, with every rate exactly at its limit."""
    print("| Scenario | Lives | Batches | False alarms |\n|---|---|---|---|")
    for name in arguments.scenarios or SCENARIOS:
        scenario, lives = SCENARIOS[name](), range(arguments.lives)
        share = np.mean([bool(scenario.first_alarm(seed, arguments.batches)) for seed in lives])
        print(f"| {name} | {len(lives):,} | {arguments.batches} | {share:.2%} |", flush=True)


def ours(months):
    """The month of the alarm, from the rows that are wrong in each. It skips `Monitor`'s checks."""
    process, never = EProcess(), np.zeros(ROWS, int)
    for month, wrong in enumerate(months, 1):
        process.add(ERROR, month, [Observed(wrong, never)], is_grouped=False)
        if process.log_evidence >= -np.log(RISK):
            return month
    return np.inf


def monthly_test(months):
    is_high = binom.sf(months.sum(axis=1) - 1, ROWS, ERROR) <= RISK
    return 1 + is_high.argmax() if is_high.any() else np.inf


def mapie(months):
    """It spends half its level on the stream. Each update is from scratch, so few are made."""
    from mapie.exchangeability_testing import RiskMonitoring

    monitor = RiskMonitoring("accuracy", 2 * RISK, threshold=ERROR, warn=False)
    for end in range(2 * GOOD_MONTHS, DECADE + 1, GOOD_MONTHS):
        wrong = months.ravel()[len(monitor.online_risk_sequence_history) : end * ROWS]
        monitor.update(wrong.astype(int), np.zeros(len(wrong), int))
        is_high = monitor.online_risk_lower_bound_sequence_history[ROWS - 1 :: ROWS] > ERROR
        if is_high.any():
            return 1 + is_high.argmax()
    return np.inf


def life(seed, rates):
    return (np.random.default_rng(seed).random((DECADE, ROWS)) < np.c_[rates]) * 1.0


def decade(arguments):
    for rule in ours, monthly_test:
        months = [rule(life(seed, [ERROR] * DECADE)) for seed in range(arguments.lives)]
        print(f"{rule.__name__}: false alarms in {np.isfinite(months).mean():.2%} of the lives")


def delay(arguments):
    print("| Rise to | Rule | Lives | Median months | Slowest tenth |\n|---|---|---|---|---|")
    for risen in 0.2, 0.15, 0.12:
        rates = np.where(np.arange(DECADE) < GOOD_MONTHS, GOOD, risen)
        for rule, lives in (ours, arguments.lives), (mapie, arguments.peer_lives):
            if months := [rule(life(seed, rates)) - GOOD_MONTHS for seed in range(lives)]:
                median, slow = np.quantile(months, [0.5, 0.9], method="inverted_cdf")
                print(
                    f"| {risen:.0%} | {rule.__name__} | {lives} | {median:g} | {slow:g} |",
                    flush=True,
                )


def loans(rng, size, month=0):
    """From the fifth month more loans come through brokers, and from the eighth those go bad."""
    channel = rng.choice(["branch", "web", "broker"], size, p=[0.5, 0.4, 0.1])
    channel[rng.random(size) < 0.05 * max(month - 4, 0)] = "broker"
    income, debt, age = (
        rng.lognormal(10.6, 0.5, size),
        rng.beta(2, 5, size),
        rng.integers(21, 70, size),
    )
    odds = 9 * debt - 1.5 * np.log(income / 4e4) - 0.02 * age - 4.2
    odds += 2.5 * (month >= 8) * (channel == "broker")
    columns = {
        "income": income.round(),
        "debt_ratio": debt.round(3),
        "age": age,
        "channel": channel,
    }
    return pl.DataFrame(columns), np.where(rng.random(size) < expit(odds), "bad", "good")


def year(arguments):
    rng = np.random.default_rng(0)
    model = CertifiedClassifier(family="logistic", require={"recall": 0.8}, positive="bad")
    monitor = Monitor(model.fit(*loans(rng, 20_000)))
    for month in range(1, 13):
        status = monitor.update(*loans(rng, 2000, month), name=f"2025-{month:02}")
    print(status)
    write_report(monitor, arguments.report)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.monitoring")
    choices = parser.add_subparsers(required=True)
    commands = {each: choices.add_parser(each.__name__) for each in (alarms, decade, delay, year)}
    for function, command in commands.items():
        command.set_defaults(run=function)
    for function, lives in (alarms, 2000), (decade, 2000), (delay, 200):
        commands[function].add_argument("--lives", type=int, default=lives)
    commands[alarms].add_argument("--batches", type=int, default=12)
    commands[alarms].add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS))
    commands[delay].add_argument("--peer-lives", type=int, default=5)
    commands[year].add_argument("report")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
