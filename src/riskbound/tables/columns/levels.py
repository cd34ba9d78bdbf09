"""Which spellings in a column are one level."""

import re
from collections import Counter, defaultdict

import polars as pl

from riskbound.runtime.notices import listed, notify
from riskbound.tables.parsing.matching import are_truth_values, level_key, spacing_key, truth_value

_ALLELES = re.compile(r"(([a-z])[/|]?\2+[ /|_-]?)+")  # AA, Aa, AaBb, and ratings such as Aaa.
_LONGEST_SYMBOL = 3
_SLIP_SHARE, _FEWEST_DELIBERATE = 0.1, 3


def count_spellings(text: pl.Series) -> Counter[str]:
    """The commonest first. Row order has no effect."""
    if len(text) < 1000:
        counts = Counter(text.to_list())
    else:
        counts = Counter(dict(text.alias("text").value_counts().iter_rows()))
    del counts[None]
    return Counter(dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))))


def levels_of(counts: Counter[str], is_declared: bool = False) -> dict[str, str]:
    """Each spelling's level, which is named for its commonest spelling.

    Spellings that differ only in case, spacing or a final dot are one level, unless case is shown
    to matter or the column `is_declared` to hold categories.
    """
    key = truth_value if are_truth_values(counts) else level_key
    groups: dict[object, list[str]] = defaultdict(list)
    for spelling in counts:
        groups[key(spelling)].append(spelling)
    if key is level_key and (is_declared or _case_matters(list(groups.values()), counts)):
        usual: dict[str, str] = {}
        return {spelling: usual.setdefault(spacing_key(spelling), spelling) for spelling in counts}
    return {spelling: group[0] for group in groups.values() for spelling in group}


def report_merged(where: str, levels: dict[str, str]) -> None:
    if merged := [spelling for spelling, level in levels.items() if spelling != level]:
        notify(
            f"{where} has {listed(merged)}, read as {listed(levels[each] for each in merged)}."
            + " If their case matters, name the column with --categorical."
            * (not are_truth_values(levels))
        )


def _case_matters(groups: list[list[str]], counts: Counter[str]) -> bool:
    """As in genotypes, or in Co beside CO. Careless case is rare, or else touches most levels."""
    varied = [group for group in groups if len(set(map(spacing_key, group))) > 1]
    is_systematic = len(varied) > max(1, len(groups) / 2)
    for group in varied:
        key, second = level_key(group[0]), counts[group[1]]
        is_common = second >= max(_FEWEST_DELIBERATE, _SLIP_SHARE * sum(map(counts.get, group)))  # type: ignore[arg-type]
        if _ALLELES.fullmatch(key) and (is_common or not all(map(_is_one_case, group))):
            return True
        is_symbol = len(key) <= _LONGEST_SYMBOL or len(groups) == 1
        if is_symbol and is_common and not is_systematic:
            return True
    return False


def _is_one_case(text: str) -> bool:
    return text.isupper() or text.islower()
