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
from riskbound.runtime.arrays import Floats

Figures = dict[str, Any]

_TAIL = 0.025
_Z = float(-ndtri(_TAIL))
_LEAST_VARIANCE = 4  # A bin with less is far from normal, and joins the next.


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
    """The model's "own" predictions are among them. Only a required rate gives that a cut-off."""
    rows, events = (int(gains["deciles"][name][-1]) for name in ("flagged", "hits"))
    counts, own = gains["cutoffs"], gains["own"]

    def line(cut: float, flagged: int, hits: int, is_own: bool = False) -> Figures:
        return {
            "cutoff": _cut(gains, cut),
            "own": is_own,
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
    found = [line(*each) for each in lines]
    found.append(line(own["cut"], own["flagged"], own["hits"], is_own=True))
    return sorted(found, key=lambda each: each["rows"])


def _calibration(bins: Mapping[str, Any], is_likeliest: bool) -> Figures:
    rows, hits, predicted = bins["rows"], bins["hits"], bins["predicted"]
    expected = rows * predicted
    return {
        "of": "likeliest" if is_likeliest else "event",
        "brier": bins.get("brier_of_all") if is_likeliest else bins["brier"],
        "predicted": float(expected.sum() / rows.sum()),
        "rate": proportion(hits.sum(), rows.sum()),
        "mean_gap": float(np.abs(hits - expected).sum() / rows.sum()),
        "p_value": _hosmer_lemeshow(hits - expected, expected * (1 - predicted)),
        "bins": [
            {"rows": count, "events": events, "predicted": mean, "rate": proportion(events, count)}
            for count, events, mean in zip(
                rows.tolist(), hits.tolist(), predicted.tolist(), strict=True
            )
        ],
    }


def _hosmer_lemeshow(gaps: Floats, variances: Floats) -> float | None:
    """The model was not fitted to these rows, so each bin is a degree of freedom."""
    pooled = [np.zeros(2)]
    for pair in np.c_[gaps, variances]:
        pooled[-1] += pair
        if pooled[-1][1] >= _LEAST_VARIANCE:
            pooled.append(np.zeros(2))
    if len(pooled) == 1:
        return None
    gap, variance = np.transpose([*pooled[:-2], pooled[-2] + pooled[-1]])
    return float(chdtrc(len(gap), np.sum(gap**2 / variance)))


def _segments(counts: Mapping[str, Any], event: int | None) -> Figures:
    rows, own = counts["rows"], counts["classes"].get(event)
    rates = {name: list(map(proportion, *pair)) for name, pair in _fractions(counts, own).items()}
    if own is not None:
        rates["auc"] = list(map(_area, own["auc"], own["auc_error"]))
    reference, host = counts["reference"], counts["host"]
    for estimates in rates.values():
        for k, each in enumerate(estimates):
            if each is not None:
                each["ratio"] = (
                    _estimate(1) if k == reference else _ratio(each, estimates[reference])
                )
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


def _ratio(above: Figures, below: Figures | None) -> Figures | None:
    """Its interval follows from theirs (Donner and Zou's MOVER), so a rate of 0 has one too."""
    if below is None or not below["value"]:
        return None
    ratio, product = above["value"] / below["value"], above["value"] * below["value"]
    if above["low"] is None or below["low"] is None:
        return _estimate(ratio)

    def term(estimate: Figures, end: str) -> float:
        return estimate[end] * (2 * estimate["value"] - estimate[end])

    def root(first: str, second: str) -> float:
        return product + math.sqrt(max(0, product**2 - term(above, first) * term(below, second)))

    low = term(above, "low") / root("low", "high") if product else 0
    return _estimate(ratio, low, root("high", "low") / term(below, "low"))
