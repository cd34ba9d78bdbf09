"""A table to be predicted, as a fitted formula's X and offset."""

from typing import Any

import numpy as np

from riskbound.formula.columns import ColumnSource, Profile, far_out, read_again
from riskbound.formula.encoding import Encoding
from riskbound.formula.values import take
from riskbound.runtime.arrays import Bools, Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.parsing.matching import match_names


def encode_rows(
    encoding: Encoding, source: ColumnSource, extra: Floats
) -> tuple[Floats, Floats, Bools]:
    """X and the offset, plus `extra`, for the rows that can be predicted, and which those are."""
    profiles = encoding.profiles
    usable, read, columns, gappy = np.isfinite(extra), {}, {}, []
    for name, found in zip(profiles, match_names(list(profiles), source.names), strict=True):
        if found is None:
            raise InputError(f"The table lacks column {name!r}. {source.hint(name)}")
        read[name] = read_again(source.series(found), profiles[name])
        _flag_far_values(name, read[name][0], profiles[name])
    for name, (value, gaps) in encoding.gaps.applied(read, encoding.states).items():
        columns[name] = value
        usable &= ~gaps
        gappy += [name] * bool(gaps.any())
    columns = {name: take(value, usable) for name, value in columns.items()}
    X, offsets, undefined = encoding.encode(columns, int(usable.sum()))
    offsets = extra[usable] + (0.0 if offsets is None else offsets)
    X, offsets = X[~undefined], offsets[~undefined]
    usable[usable] = ~undefined
    if count := int((~usable).sum()):
        what = f"gaps in {listed(gappy)}" if gappy else "values that the formula cannot take"
        notify(f"The prediction is NaN for {counted(count, 'row')} with {what}.")
    return X, offsets, usable


def extra_offset(source: ColumnSource, given: Any, fitted_with: str | bool) -> Floats:
    """`fitted_with` is the column of `logit`'s offset argument, or else whether it had one."""
    if given is None and fitted_with is True:
        raise InputError("This model was given its offset as values. Pass offset= here too.")
    if given is not None and fitted_with is False:
        raise InputError("This model was fitted with no offset= argument, so it takes none.")
    if fitted_with is False:
        return np.zeros(source.n_rows)
    series = source.argument(fitted_with if given is None else given, "offset")
    return read_again(series, {"kind": "number"})[0]


def _flag_far_values(name: str, values: Any, profile: Profile) -> None:
    if profile["kind"] in {"text", "truth"}:
        return
    low, high = profile["range"]
    if count := int(far_out(values, profile).sum()):
        notify(
            f"Column {name!r} is far out of its training range, {low:g} to {high:g}, in "
            f"{counted(count, 'row')}. Check its units."
        )
