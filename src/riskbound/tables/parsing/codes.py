"""Numbers that stand for "missing", such as -999.

A code repeats, and lies beyond the rest of its column. How far it must lie depends on how much it
looks like a code. A top-code, such as 99999 for every greater income, lies next to the rest.
"""

import re

import numpy as np

from riskbound.runtime.arrays import Bools, Floats

_NINES = r"9+[6-9](\.9+)?|9\.99+|9{3,}\.25|9{2,}0"  # 99, 998, 999.9, and the -999.25 of well logs.
_MACHINE_LIMITS = r"3276[78]|65535|214748364[78]|4294967295|.*e\+([2-9]\d|\d{3})"
_CONVENTIONAL = re.compile(rf"-?({_NINES}|66+|77+|88+|{_MACHINE_LIMITS})|-[789](\.9)?")
_UNMISTAKABLE = re.compile(r"-?9{3,}(\.9+)?|-99(\.9+)?|-?9{3,}[78]|-999\.25")
_ROUND_NEGATIVE = re.compile(r"-[1-9]0*")

# How far a code lies beyond the rest, as a multiple of how far the rest reach from their median.
_FAR_IF_NEGATIVE, _FAR, _FAR_IF_TWO_DIGITS, _REMOTE = 1, 2, 3, 20
_HEAVY_TAIL = 5  # A tail this many times as long as the 90th percentile's needs as much more room.
_MANY_VALUES = 10
_MOST_CODES = 6  # At each end, as a survey has 97, 98 and 99.
_STATE_SHARE = 0.8  # A positive value in nearly all rows is a state, such as "never contacted".
_FEWEST_OTHERS, _PROBED = 8, 1000
_LOWEST_RETURN = -100  # Up to this size, a round number may be a percentage.


def looks_like_code(value: float) -> bool:
    return _CONVENTIONAL.fullmatch(_spell(value)) is not None


def find_codes(x: Floats) -> tuple[float, ...]:
    """Among the values of a column, which may hold NaN."""
    if len(x) <= _FEWEST_OTHERS or not _may_have_codes(x):
        return ()
    x = np.sort(x[np.isfinite(x)])
    values, counts = np.unique(x, return_counts=True)
    # Codes hide each other, so all that might be one are set aside, and then let back in turn.
    low, high = (_run_of_codes(values[::way], counts[::way]) for way in (1, -1))
    while low + high:
        rest = x[counts[:low].sum() : len(x) - counts[len(counts) - high :].sum()]
        if len(values) - low - high < 2 or len(rest) < _FEWEST_OTHERS:
            low, high = (low - 1, high) if low > high else (low, high - 1)
        elif high and not _is_code(values[-high], counts[-high:].sum(), rest):
            high -= 1
        elif low and not _is_code(values[low - 1], counts[:low].sum(), rest):
            low -= 1
        else:
            return (*values[:low].tolist(), *values[len(values) - high :].tolist())
    return ()


def are_new_codes(x: Floats, low: float, high: float) -> Bools:
    """In new rows, each taken alone: codes that training, from `low` to `high`, did not have."""
    room = _FAR * (high - low)
    least, greatest = low - room, high + room
    if not (odd := (x < max(least, 0 if low >= 0 else least)) | (x > greatest)).any():
        return odd
    return np.isin(x, [each for each in np.unique(x[odd]) if _is_new_code(each, low, high, room)])


def _is_new_code(value: float, low: float, high: float, room: float) -> bool:
    if low - room <= value <= high + room:  # It is merely the first that is negative.
        is_far = low - value >= _FAR_IF_NEGATIVE * (high - low) / 2
        return (is_far and looks_like_code(value)) or _is_unmistakable(value)
    return looks_like_code(value) or (_is_round(value) and value < _LOWEST_RETURN)


def _is_unmistakable(value: float) -> bool:
    return _UNMISTAKABLE.fullmatch(_spell(value)) is not None


def _spell(value: float) -> str:
    text = f"{value:.10g}"
    return f"{value:.6g}" if "." in text else text  # 999.9 may have been a float32.


def _may_have_codes(x: Floats) -> bool:
    """Most columns are cleared without a sort: by their ends, and by a value midway between."""
    low, high = float(np.fmin.reduce(x)), float(np.fmax.reduce(x))
    if looks_like_code(low) or looks_like_code(high) or _is_round(low):
        return True
    some, third = x[:: 1 + len(x) // _PROBED], high / 3 - low / 3
    return not ((low + third < some) & (some < high - third)).any()


def _run_of_codes(values: Floats, counts: np.ndarray) -> int:
    """How many values at the start might be codes. Only the first may be just any value."""
    for n, value in enumerate(values[:_MOST_CODES]):
        is_repeated = counts[n] > 1 and value != 0
        if not (looks_like_code(value) or (is_repeated and (n == 0 or _is_round(value)))):
            return n
    return min(len(values), _MOST_CODES)


def _is_round(value: float) -> bool:
    return _ROUND_NEGATIVE.fullmatch(_spell(value)) is not None


def _is_code(value: float, count: int, rest: Floats) -> bool:
    """`rest` is sorted. `count` includes the codes beyond this one."""
    is_low = value < rest[0]
    bottom, median, top = np.quantile(rest, [0.1, 0.5, 0.9])
    end, shoulder = (rest[0], bottom) if is_low else (rest[-1], top)
    reach = max(abs(end - median), (top - bottom) / 2) or rest[-1] - rest[0]
    distinct = np.unique(rest)
    is_varied = len(distinct) > _MANY_VALUES
    is_heavy = is_varied and reach > _HEAVY_TAIL * max(abs(shoulder - median), (top - bottom) / 2)
    distance = abs(value - end) / reach / (_HEAVY_TAIL if is_heavy else 1)
    is_only_negative = value < 0 <= rest[0] and value != -rest[-1]  # Not a scale from −1 to 1.

    if count < 2:
        return distance >= _REMOTE and _is_unmistakable(value)
    if value > 0 and (is_low or count > _STATE_SHARE * (count + len(rest))):
        return False
    if not is_varied and not (np.diff(distinct) == 1).all():  # Prices or doses, not a rating scale.
        is_plain = _is_unmistakable(value) and np.mean(np.ceil(distinct - 0.5) % 10 == 9) < 1 / 2
        needed = _HEAVY_TAIL * _FAR if is_plain else 2 * _REMOTE  # 999 is a price beside 19 and 49.
        return looks_like_code(value) and (is_only_negative or distance >= needed)
    if looks_like_code(value) and value < 0:
        return is_only_negative or distance >= _FAR_IF_NEGATIVE
    if looks_like_code(value):
        return distance >= (_FAR_IF_TWO_DIGITS if value < 100 else _FAR)
    if _is_round(value) and is_only_negative and is_varied:  # Unless it is merely the next value.
        return end - value > _HEAVY_TAIL * np.median(np.diff(distinct[: _MANY_VALUES + 1]))
    if _is_round(value) and value < _LOWEST_RETURN:
        return distance >= _FAR_IF_TWO_DIGITS
    is_huge = abs(value) > -_LOWEST_RETURN and abs(value) >= _REMOTE * np.abs(rest[[0, -1]]).max()
    return is_varied and is_huge and not is_heavy and count > 2 and distance >= 2 * _REMOTE
