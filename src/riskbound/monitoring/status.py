"""`Status`: where a monitor stands, as plain data and in words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from riskbound.certification.certificate import Certificate, percent
from riskbound.certification.explaining.stability import LARGE, MODERATE, Reference
from riskbound.inference.layout import Grid, Row, as_text
from riskbound.monitoring.state import State
from riskbound.monitoring.watches import Watch
from riskbound.runtime.notices import counted, listed

SHIFTED = ("large", "moderate")
NO_CERTIFICATE = (
    "The model has no certificate, so no rate is watched and no alarm can be raised. `riskbound "
    "fit` gives one, and so does `certify`."
)
UNCERTIFIED = (
    "The population stability index (PSI) certifies nothing, and never raises the alarm: labels "
    "can change while the inputs do not, and inputs can change without harm."
)
_SHOWN_COLUMNS = 15
_LARGEST_LOG = 690.0  # Of the evidence as a float. The state keeps the logarithm.


@dataclass(frozen=True)
class Status:
    """What a `Monitor` has found so far. It prints as a summary.

    Attributes
    ----------
    alarm : bool
        Whether any certified rate has been shown to be broken, in this batch or an earlier one.
    risk : float or None
        The most that the chance of ever raising a false alarm can be. None with no certificate.
    rates : list of dicts
        For each watched rate: its `name`, the `groups` that it is for, its certified `limit`, the
        `evidence` against that, the `level` at which it raises the alarm, the batch that `raised`
        it or None, and its `history`: the `batch`, `rows`, `observed` rate and `evidence` of
        each batch that counted.
    batches : list of dicts
        For each: its `number`, `name` and `date`; its `rows`, those `labelled`, those `scored`
        against their labels and their `errors`; the earlier batch that it `repeats` with more
        labels, or None; and the stability of the `score` and the `columns`. That is a `name`, its
        `psi`, the most that `chance` explains, and the `shift` in a word.
    reference : str or None
        What stability is measured against: "fit", or "batch" for the first with enough rows.
    """

    alarm: bool
    risk: float | None
    rates: list[dict[str, Any]]
    batches: list[dict[str, Any]]
    reference: str | None
    _watches: Sequence[Watch] = field(repr=False, compare=False)
    _unwatched_columns: int = field(repr=False, compare=False)

    @classmethod
    def _of(
        cls,
        state: State,
        watches: Sequence[Watch],
        certificate: Certificate | None,
        fitted: Reference | None,
    ) -> Self:
        risk = None if certificate is None else round(1 - certificate.confidence, 15)
        rates = [_rate(each, state, len(watches) / risk) for each in watches if risk]
        alarm, reference = any(rate["raised"] for rate in rates), fitted or state.reference
        source = "fit" if fitted else "batch" if reference else None
        unwatched = reference.width - len(reference.columns) if reference else 0
        return cls(alarm, risk, rates, list(state.batches), source, watches, unwatched)

    def __repr__(self) -> str:
        return f"Status(alarm={self.alarm}, batches={len(self.batches)}, ...)"

    def __str__(self) -> str:
        if not self.batches:
            return "The monitor has had no batch yet."
        parts: list[Any] = [[self._about_batch(), *self._verdict()]]
        if self._has_evidence:
            parts.append(self._rates_table())
        parts.append([*self._about_stability()])
        if rows := self._stability_rows()[: 1 + _SHOWN_COLUMNS]:
            parts.append(self._stability_table(rows))
        return as_text(parts)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:  # Notebooks call this.
        printer.text(str(self))

    def _as_json(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.compare}

    @property
    def _has_evidence(self) -> bool:
        return any(rate["history"] for rate in self.rates)

    def _about_batch(self) -> str:
        batch = self.batches[-1]
        name = f" ({batch['name']})" if batch["name"] else ""
        labels = "all" if batch["labelled"] == batch["rows"] else f"{batch['labelled']:,}"
        text = f"Batch {batch['number']}{name} has {counted(batch['rows'], 'row')}, "
        text += f"{labels} with labels." if batch["labelled"] else "none with a label."
        if batch["repeats"]:
            text += f" They are those of batch {batch['repeats']}."
        if scored := batch["scored"]:
            those = "" if scored == batch["labelled"] else f" of the {scored:,} that count"
            rate = percent(batch["errors"] / scored)
            text += f" The model is wrong on {batch['errors']:,}{those}: {rate}."
        return text

    def _verdict(self) -> Iterator[str]:
        if self.risk is None:
            yield NO_CERTIFICATE
            return
        risk = f"{100 * self.risk:.6g}%"
        raised = [each for each in zip(self._watches, self.rates, strict=True) if each[1]["raised"]]
        for watch, rate in sorted(raised, key=lambda each: each[1]["raised"]):
            side = "above" if watch.limit.is_upper else "below"
            yield (
                f"ALARM, raised at batch {rate['raised']}: the {watch.title} went {side} its "
                f"limit of {watch.limit.promise.split()[-1]}."
            )
        if {rate["groups"] for rate in self.rates if rate["raised"]} == {"known"}:
            yield (
                "The limits were certified for new groups. Those that the model was fitted on may "
                "exceed them although nothing has changed."
            )
        if self.alarm:
            yield (
                f"Had every rate stayed within its limit, the chance of any alarm would have been "
                f"at most {risk}. The alarm stays raised: fit a new model, and give it a new state."
            )
        elif self._has_evidence and not self.batches[-1]["scored"]:
            yield "No alarm so far, but only labels can raise one, and this batch brought none."
        elif self._has_evidence:
            yield "No alarm: no rate is shown to be beyond its limit. That renews no certificate."
        else:
            yield "No alarm can be raised until some rows have labels."

    def _rates_table(self) -> Grid:
        rows: list[Row | str] = []
        for watch, rate in zip(self._watches, self.rates, strict=True):
            if not rate["history"]:
                continue
            if watch.groups and f"In {watch.groups} groups" not in rows:
                rows.append(f"In {watch.groups} groups")
            latest, limit = rate["history"][-1], watch.limit
            figures = str(latest["batch"]), f"{latest['rows']:,}", limit.spell(latest["observed"])
            cells = [limit.title, limit.promise, *figures, spell_evidence(rate["evidence"])]
            rows.append(Row(cells, chosen=bool(rate["raised"])))
        title = (
            f"The latest labelled rows. Evidence of {self.rates[0]['level']:,.4g} raises the alarm."
        )
        return Grid(title, ["Rate", "Certified", "Batch", "Rows", "Observed", "Evidence"], rows)

    def _about_stability(self) -> Iterator[str]:
        batch = self.batches[-1]
        if not (batch["columns"] or batch["score"]):
            which = "This batch is" if self.reference else "The first large enough batch will be"
            yield f"The model keeps no distributions of its inputs. {which} the reference for PSI."
            return
        against = "the fit" if self.reference == "fit" else "the first batch"
        moved = [each["name"] for each in batch["columns"] if each["shift"] in SHIFTED]
        found = ["the score"] * bool(batch["score"] and batch["score"]["shift"] in SHIFTED)
        found += [f"{counted(len(moved), 'column')}: {listed(moved)}"] * bool(moved)
        text = f"Since {against}, " + (
            f"there is a shift in {', and in '.join(found)}." if found else "no shift is shown."
        )
        if any(each["shift"] == "unclear" for each in self._stability_rows()):
            text += " With so few rows, chance alone may explain an index that is marked unclear."
        if self._unwatched_columns:
            text += f" Only {len(batch['columns']):,} of the model's columns are compared."
        yield text
        yield UNCERTIFIED

    def _stability_rows(self) -> list[dict[str, Any]]:
        score, columns = self.batches[-1]["score"], self.batches[-1]["columns"]
        return [score | {"name": "(the score)"}, *columns] if score else columns

    def _stability_table(self, shown: Sequence[dict[str, Any]]) -> Grid:
        rows = [
            Row(
                [each["name"], f"{each['psi']:.3f}", f"{each['chance']:.3f}", each["shift"]],
                chosen=each["shift"] in SHIFTED,
            )
            for each in shown
        ]
        title = f"A shift is moderate from a PSI of {MODERATE}, and large from {LARGE}."
        if len(shown) < len(self._stability_rows()):
            title += " These moved most."
        return Grid(title, ["Column", "PSI", "By chance, up to", "Shift"], rows)


def _rate(watch: Watch, state: State, level: float) -> dict[str, Any]:
    history = [
        {
            "batch": batch,
            "rows": rows,
            "observed": watch.limit.rate(loss),
            "evidence": math.exp(min(log_evidence, _LARGEST_LOG)),
        }
        for batch, rows, loss, log_evidence in state.histories.get(watch.key, ())
    ]
    return {
        "name": watch.limit.name,
        "groups": watch.groups,
        "limit": watch.limit.bound,
        "evidence": history[-1]["evidence"] if history else 0.0,
        "level": level,
        "raised": next((each["batch"] for each in history if each["evidence"] >= level), None),
        "history": history,
    }


def spell_evidence(evidence: float) -> str:
    if evidence >= 1e6:
        return "over 1,000,000"
    return "under 0.01" if evidence < 0.01 else f"{evidence:,.{2 * (evidence < 10)}f}"
