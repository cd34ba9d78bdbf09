"""The figures that are observed and not certified, as `observe`, `--json` and the report give them.

An estimate is a dict of its "value" and the "low" and "high" ends of its 95% interval. Whatever the
rows cannot tell is None.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import betaincinv, chdtrc, expit, logit, ndtri

from riskbound.certification.evidence.evidence import Evidence

Figures = dict[str, Any]

_TAIL = 0.025
_Z = float(-ndtri(_TAIL))
_FEWEST_EXPECTED = 5  # With fewer events in a bin, the χ² distribution is no guide.


def observed(evidence: Evidence, event: Any) -> Figures:
    """`event` is the class of interest. Rows that are not held out give no figure of the scores."""
    at = next(iter(evidence.gains), None) if event is None else evidence.classes.index(event)
    curves = evidence.curves if evidence.held_out else {}
    gains = None if at is None else evidence.gains.get(at)
    bins = evidence.calibration.get(at, evidence.calibration.get(None))
    return {
        "held_out": evidence.held_out,
        "rows": evidence.rows,
        "event": None if at is None else evidence.classes[at],
        "ranking": [
            {"class": evidence.classes[k]} | _ranking(curve)
            for k, curve in curves.items()
            if at not in curves or k == at
        ],
        "score": gains and gains["score"],
        "flags": gains and (">=" if gains["sign"] > 0 else "<="),
        "deciles": _deciles(gains) if gains else [],
        "cutoffs": _cutoffs(gains) if gains else [],
        "calibration": _calibration(bins, None in evidence.calibration)
        if bins and evidence.held_out
        else None,
        "segments": [_segments(each, at) for each in evidence.segments],
    }


def proportion(part: int, whole: int) -> Figures | None:
    """With Clopper and Pearson's interval."""
    if not whole:
        return None
    low = betaincinv(part, whole - part + 1, _TAIL) if part else 0
    high = betaincinv(part + 1, whole - part, 1 - _TAIL) if part < whole else 1
    return _estimate(part / whole, low, high)


def _estimate(value: float, *ends: float) -> Figures:
    low, high = map(float, ends) if ends else (None, None)
    return {"value": float(value), "low": low, "high": high}


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _area(auc: float, error: float) -> Figures | None:
    """With DeLong's interval, on the logit scale so that it stays inside 0 to 1."""
    if math.isnan(auc):
        return None
    if not (error > 0 and 0 < auc < 1):
        return _estimate(auc)
    reach = _Z * error / (auc * (1 - auc))
    return _estimate(auc, *expit(logit(auc) + np.array([-reach, reach])))


def _ranking(curve: Mapping[str, Any]) -> Figures:
    auc = _area(curve["auc"], curve.get("auc_error", 0.0))
    gini = auc and {key: None if end is None else 2 * end - 1 for key, end in auc.items()}
    others = {name: curve.get(name) for name in ("ks", "average_precision")}
    return {"auc": auc, "gini": gini} | others


def _cut(gains: Mapping[str, Any], cut: float) -> float | None:
    return gains["sign"] * cut + 0.0 if math.isfinite(cut) else None


def _deciles(gains: Mapping[str, Any]) -> list[Figures]:
    counts = gains["deciles"]
    flagged, hits = counts["flagged"].tolist(), counts["hits"].tolist()
    rows, events = (np.diff(each, prepend=0).tolist() for each in (flagged, hits))
    means = np.diff(counts["expected"], prepend=0) / rows if "expected" in counts else None
    base, others = hits[-1] / flagged[-1], flagged[-1] - hits[-1]
    return [
        {
            "cutoff": _cut(gains, cut),
            "rows": rows[k],
            "events": events[k],
            "rate": events[k] / rows[k],
            "predicted": None if means is None else float(means[k]),
            "lift": events[k] / rows[k] / base,
            "recall": hits[k] / hits[-1],
            "cumulative_lift": hits[k] / flagged[k] / base,
            "ks": hits[k] / hits[-1] - (flagged[k] - hits[k]) / others,
        }
        for k, cut in enumerate(counts["cuts"].tolist())
    ]


def _cutoffs(gains: Mapping[str, Any]) -> list[Figures]:
    """The model's "own" predictions are among them, with no cut-off."""
    rows, events = (int(gains["deciles"][name][-1]) for name in ("flagged", "hits"))
    counts, own = gains["cutoffs"], gains["own"]

    def line(cut: float, flagged: int, hits: int) -> Figures:
        return {
            "cutoff": _cut(gains, cut),
            "own": math.isnan(cut),
            "is_ks": flagged == counts["best"],
            "rows": flagged,
            "events": hits,
            "flagged": flagged / rows,
            "recall": hits / events,
            "fpr": (flagged - hits) / (rows - events),
            "precision": _share(hits, flagged),
            "error": (flagged + events - 2 * hits) / rows,
        }

    lines = zip(*(counts[name].tolist() for name in ("cuts", "flagged", "hits")), strict=True)
    found = [line(*each) for each in lines] + [line(math.nan, own["flagged"], own["hits"])]
    return sorted(found, key=lambda each: each["rows"])


def _calibration(bins: Mapping[str, Any], is_likeliest: bool) -> Figures:
    """The model was not fitted to these rows, so Hosmer and Lemeshow's test loses no freedom."""
    rows, hits, predicted = bins["rows"], bins["hits"], bins["predicted"]
    expected, variances = rows * predicted, rows * predicted * (1 - predicted)
    statistic, freedom, gap, variance = [], 0, 0.0, 0.0
    for miss, spread in zip(hits - expected, variances, strict=True):
        gap, variance = gap + miss, variance + spread
        if variance >= _FEWEST_EXPECTED / 2:  # Else the bin joins the next.
            statistic.append((gap, variance))
            freedom, gap, variance = freedom + 1, 0.0, 0.0
    p_value = None
    if freedom:
        gaps, spreads = np.transpose([*statistic[:-1], np.add(statistic[-1], (gap, variance))])
        p_value = float(chdtrc(freedom, np.sum(gaps**2 / spreads)))
    return {
        "of": "likeliest" if is_likeliest else "event",
        "brier": bins.get("brier_of_all") if is_likeliest else bins["brier"],
        "predicted": float(expected.sum() / rows.sum()),
        "rate": proportion(hits.sum(), rows.sum()),
        "mean_gap": float(np.abs(hits - expected).sum() / rows.sum()),
        "p_value": p_value,
        "bins": [
            {"rows": count, "events": events, "predicted": mean, "rate": proportion(events, count)}
            for count, events, mean in zip(
                rows.tolist(), hits.tolist(), predicted.tolist(), strict=True
            )
        ],
    }


def _segments(counts: Mapping[str, Any], event: int | None) -> Figures:
    rows, own = counts["rows"], counts["classes"].get(event)
    fractions = _fractions(counts, own)
    rates = {name: list(map(proportion, *pair)) for name, pair in fractions.items()}
    variances = {name: list(map(_log_variance, *pair)) for name, pair in fractions.items()}
    if own is not None:
        rates["auc"] = list(map(_area, own["auc"], own["auc_error"]))
        variances["auc"] = [
            (error / auc) ** 2 if error > 0 else None
            for auc, error in zip(own["auc"], own["auc_error"], strict=True)
        ]
    reference, host = counts["reference"], counts["host"]
    for name, estimates in rates.items():
        for k, estimate in enumerate(estimates):
            pairs = ((estimates[at], variances[name][at]) for at in (k, reference))
            if estimate is not None:
                estimate["ratio"] = _estimate(1.0) if k == reference else _ratio(*pairs)
    values = {name: [each["value"] for each in found if each] for name, found in rates.items()}
    return {
        "column": counts["column"],
        "used": counts["used"],
        "reference": counts["names"][reference],
        "levels": [
            {"name": name, "holds_rarer": k == host, "rows": int(rows[k])}
            | {rate: found[k] for rate, found in rates.items()}
            for k, name in enumerate(counts["names"])
        ],
        "lowest_to_highest": {
            name: _share(min(found), max(found)) if len(found) > 1 else None
            for name, found in values.items()
        },
    }


def _fractions(counts: Mapping[str, Any], own: Mapping[str, Any] | None) -> dict[str, Any]:
    """Each rate's numerators and denominators. An abstention flags nothing."""
    rows, errors = counts["rows"], counts["errors"]
    found = {"error": (errors, rows)}
    if "abstained" in counts:
        answers = rows - counts["abstained"]
        found = {"answered": (answers, rows)}
        found["answered-error"] = errors - counts["abstained"], answers
    if "covered" in counts:
        found["coverage"] = counts["covered"], rows
    if own is None:
        return found
    events, flagged, hits = own["events"], own["flagged"], own["hits"]
    return {
        "base_rate": (events, rows),
        "flagged": (flagged, rows),
        **found,
        "recall": (hits, events),
        "fpr": (flagged - hits, rows - events),
        "precision": (hits, flagged),
    }


def _log_variance(part: int, whole: int) -> float | None:
    return 1 / part - 1 / whole if 0 < part < whole else None


def _ratio(*pairs: tuple[Figures | None, float | None]) -> Figures | None:
    """Katz's interval, from each estimate and the variance of its logarithm, if both have one."""
    (above, first), (below, second) = pairs
    if above is None or below is None or not below["value"]:
        return None
    ratio = above["value"] / below["value"]
    if first is None or second is None:
        return _estimate(ratio)
    reach = math.exp(_Z * math.sqrt(first + second))
    return _estimate(ratio, ratio / reach, ratio * reach)
