"""The text of `--contrast`, as the arguments of `LogitFit.contrast`.

A level may hold any character, so the text is cut only where a column's name follows.
"""

import re
from collections.abc import Sequence

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed

Setting = dict[str, list[str]]


def parse_contrast(text: str, columns: Sequence[str]) -> tuple[Setting, Setting | None, Setting]:
    """`age=60 vs 40 at sex=F`. A column that is named again has several values."""
    names = "|".join(map(re.escape, sorted(columns, key=len, reverse=True)))
    start = rf"\s*(?i:{names}|[^\W\d][\w.]*)\s*="  # A misspelt name gets its own error later.

    def setting(part: str) -> Setting:
        found: Setting = {}
        for pair in re.split(rf",(?={start})", part):
            if not (name := re.match(start, pair)):
                raise InputError(
                    f'--contrast takes "COLUMN=VALUE vs VALUE", perhaps followed by "at '
                    f'COLUMN=VALUE", not {text!r}. The columns are {listed(columns, 10)}.'
                )
            found.setdefault(name[0][:-1].strip(), []).append(pair[name.end() :].strip())
        return found

    sides, *held = re.split(rf"\s+at\s(?={start})", text, maxsplit=1)
    first, *second = re.split(r"\s+(?:vs\.?|against)\s+", sides, maxsplit=1)
    new, at = setting(first), setting(held[0]) if held else {}
    if second and len(new) == 1 and not re.match(start, second[0]):
        return new, {name: [second[0].strip()] for name in new}, at
    return new, setting(second[0]) if second else None, at
