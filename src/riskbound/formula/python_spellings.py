"""Functions from patsy, formulaic and NumPy. Each has its meaning there, or is refused."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskbound.formula.expansions import mean, spread, straight_beyond
from riskbound.formula.values import Expansion, Factor, Memory, Unusable, column, numbers, whole
from riskbound.runtime.arrays import Floats

_ONLY_TREATMENT = "Categories get treatment contrasts, as in C(x, Treatment('level'))."
ADVICE = {
    **dict.fromkeys(["Sum", "Helmert", "Diff", "Poly"], _ONLY_TREATMENT),
    **{f"contr.{name}": _ONLY_TREATMENT for name in ["sum", "helmert", "diff", "poly", "SAS"]},
    "cc": "For a cycle, use sin() and cos().",
    "te": "For a tensor product, use ns(x, df) * ns(z, df).",
    "Q": "Q() takes a column's name in quotes.",
    "pd.cut": "Use cut(x, c(0, 40, 65, Inf)).",
}
# NumPy's names for functions that R has.
RENAMED = {"absolute": "abs", "ceil": "ceiling", "where": "ifelse"}
RENAMED |= {"minimum": "pmin", "maximum": "pmax", "isnan": "is.na"}


@dataclass(frozen=True)
class Treatment:
    reference: Any = None
    may_be_count: bool = False  # R's contr.treatment(3) has 3 levels; formulaic's has base 3.

    def applied(self, factor: Factor) -> Factor:
        if self.reference is None:
            return factor
        if self.may_be_count and self.reference == len(factor.without_unused().levels):
            raise Unusable("This number could be a level or a count. Use relevel(x, ref).")
        return factor.with_reference(factor.position(self.reference))


def _contr_treatment(n: Any = None, base: Any = None) -> Treatment:
    if n is not None and base is not None:
        raise Unusable("To choose the reference level, use relevel(x, ref).")
    return Treatment(base) if n is None else Treatment(n, may_be_count=True)


def _std(memory: Memory, x: Any, *, ddof: Any = 0) -> float:
    return spread(memory, column(x) - mean(memory, x), whole(ddof, "ddof", 0, 1))


def _standardize(
    memory: Memory, x: Any, center: Any = True, rescale: Any = True, ddof: Any = 0
) -> Floats:
    centred = column(x) - (mean(memory, x) if center else 0.0)
    return centred / (_std(memory, x, ddof=ddof) if rescale else 1.0)


def _cr(memory: Memory, x: Any, df: Any, *, constraints: Any = None) -> Expansion:
    """Natural cubic splines that are 1 at one knot and 0 at the rest."""
    from scipy.interpolate import CubicSpline

    if constraints not in (None, "center"):
        raise Unusable("constraints can only be 'center'.")
    x, count = column(x), whole(df, "df", 2) + bool(constraints)
    knots = memory.recall("knots", lambda _: np.quantile(np.unique(x), np.linspace(0, 1, count)))
    splines = CubicSpline(knots, np.eye(count), bc_type="natural")
    values = straight_beyond(np.take(knots, [0, -1]), splines, x)
    if not constraints:
        return Expansion(values)
    means = memory.recall("means", lambda weights: np.average(values, axis=0, weights=weights))
    return Expansion(values @ np.linalg.qr(np.c_[means], mode="complete")[0][:, 1:])


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "center": lambda memory, x: column(x) - mean(memory, x),
    "standardize": _standardize,
    "std": _std,
    "cr": _cr,
    "power": lambda x, y: np.power(numbers(x), numbers(y)),
    "square": lambda x: np.square(numbers(x)),
    "clip": lambda x, a_min, a_max: np.clip(numbers(x), numbers(a_min), numbers(a_max)),
    "Treatment": lambda reference=None: Treatment(reference),
    "contr.treatment": _contr_treatment,
}
