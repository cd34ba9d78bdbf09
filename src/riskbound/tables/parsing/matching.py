"""Recognise the same level, label or column name in another spelling."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, suggestion
from riskbound.tables.parsing.number_text import parse_number

# Spreadsheets write their own language's words for true and false.
TRUTH_VALUES = dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso"], 0) | (
    dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero"], 1)
)
_REMEMBERED_KEYS = 2**16  # A streamed file brings the same levels in every chunk.


def spacing_key(level: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", level).split())
    return text.rstrip(".") or text


@lru_cache(_REMEMBERED_KEYS)
def level_key(level: str) -> str:
    """Spellings with one key may be one level. Single letters keep their case: a is not A."""
    text = spacing_key(level)
    return text.casefold() if len(text) > 1 else text


@lru_cache(_REMEMBERED_KEYS)
def loose_key(level: str) -> str | float:
    """A guessed column type may have turned 007 into 7, 1 into 1.0, or true into 1."""
    text = level_key(level).casefold()
    number = parse_number({"false": "0", "true": "1"}.get(text, text))
    # Long codes differ in digits that a float does not hold.
    return text if number is None or abs(number) >= 2**53 else number


def group_name(spelling: str) -> str:
    """Loose, because joining two groups is safe and splitting one would void the bound."""
    key = loose_key(spelling)
    return key if isinstance(key, str) else repr(key + 0.0).removesuffix(".0")


def truth_value(level: str) -> int | None:
    key = loose_key(level)
    return TRUTH_VALUES.get(key) if isinstance(key, str) else {0.0: 0, 1.0: 1}.get(key)


def are_truth_values(levels: Iterable[str]) -> bool:
    """Whether these are spellings of true and false, and of nothing else."""
    keys = set()
    for level in levels:
        if truth_value(level) is None:
            return False
        keys.add(str(loose_key(level)))
    letters = {key for key in keys if len(key) == 1}
    if len(letters) == 1:  # Beside 0 and 1, a lone N is a code.
        return all(key.isalpha() for key in keys)
    return letters in (set(), {"y", "n"}, {"t", "f"})


def _name_key(name: str) -> str:
    return re.sub(r"[\s_.\-]", "", unicodedata.normalize("NFKC", name).casefold())


def match_levels(values: Iterable[object], levels: Iterable[object]) -> list[int]:
    """Each value's position among `levels`, or −1."""
    known = list(map(str, levels))
    keys: list[Callable[[str], object]] = [str, spacing_key, level_key, loose_key]
    if are_truth_values(known):  # Only then: beside M, an F is not false.
        keys.append(truth_value)
    return _match(map(str, values), known, keys)


def match_names(wanted: Sequence[str], present: Sequence[str]) -> list[str | None]:
    """The column that answers to each wanted name. No column answers to two."""
    if not (missing := set(wanted) - set(present)):
        return list(wanted)
    spare = sorted(set(present) - set(wanted))
    found = dict(zip(missing, _match(missing, spare, [_name_key]), strict=True))
    claims = Counter(found.values())
    aliases = {name: spare[j] for name, j in found.items() if j >= 0 and claims[j] == 1}
    return [aliases.get(name) if name in missing else name for name in wanted]


def require_names(wanted: Sequence[str], present: Sequence[str], source: str) -> list[str]:
    """The columns that a model needs, whatever their order, case and spacing."""
    found = match_names(wanted, present)
    if missing := [name for name, match in zip(wanted, found, strict=True) if match is None]:
        spare = sorted(set(present) - set(found))
        raise InputError(
            f"{source} lacks {counted(len(missing), 'column')} that the model needs: "
            f"{listed(missing)}. {suggestion(missing[0], spare, present)}"
        )
    return [name for name in found if name is not None]


def find_columns(wanted: str, columns: Sequence[str], source: str) -> list[str]:
    """The column with this name or at this position from 1, or several joined by commas."""
    if "," in wanted and match_names([wanted], columns)[0] is None:
        return [find_column(each, columns, source) for each in wanted.split(",") if each.strip()]
    return [find_column(wanted, columns, source)]


def find_column(wanted: str, columns: Sequence[str], source: str) -> str:
    if name := by_name_or_position(wanted, columns):
        return name
    raise InputError(f"{source} has no column {wanted!r}. {choices(columns, wanted)}")


def by_name_or_position(wanted: str, names: Sequence[str]) -> str | None:
    is_position = wanted.strip().isdecimal() and 1 <= int(wanted) <= len(names)
    return match_names([wanted], names)[0] or (names[int(wanted) - 1] if is_position else None)


def choices(columns: Sequence[str], wanted: str = "") -> str:
    if len(columns) == 1:
        return f"It is read as one column, {listed(columns)}. If it has more, give --separator."
    if are_positional(columns):
        return (
            f"It has no header, so give the column's position, from 1 to {len(columns)}. "
            "If it has one, give --header."
        )
    return suggestion(wanted, columns, columns)


def are_positional(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"column_\d+", name) for name in names)


def assign_roles(
    columns: Sequence[str], source: str = "The table", **roles: Iterable[str] | str | None
) -> dict[str, str]:
    """The role of each column that has been given one."""
    assigned: dict[str, str] = {}
    for role, wanted in roles.items():
        for each in [] if wanted is None else [wanted] if isinstance(wanted, str) else wanted:
            if not isinstance(each, str):
                raise InputError(f"{role} takes names, such as 'column_1', not {each!r}.")
            for name in find_columns(each, columns, source):
                if assigned.setdefault(name, role) != role:
                    raise InputError(
                        f"Column {name!r} is given for both --{assigned[name]} and --{role}."
                    )
    return assigned


def _match(
    values: Iterable[str], known: Sequence[str], keys: Sequence[Callable[[str], object]]
) -> list[int]:
    """Try the keys from strict to loose, each only where it singles out one known value."""
    tables: list[dict[object, int]] = [{} for _ in keys]
    for key, table in zip(keys, tables, strict=True):
        for position, text in enumerate(known):
            table[key(text)] = -1 if key(text) in table else position

    def find(value: str) -> int:
        positions = (table.get(key(value), -1) for key, table in zip(keys, tables, strict=True))
        return next((position for position in positions if position >= 0), -1)

    return [find(value) for value in values]
