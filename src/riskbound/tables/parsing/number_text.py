"""Numbers as people and programs write them."""

import re
import unicodedata
from itertools import product

import polars as pl

from riskbound.tables.parsing.codes import looks_like_code

_SAMPLE_CELLS = 1000

_SIGNS = str.maketrans("−–’", "--'", "$€£¥₹")
_FORMATTED = re.compile(
    r"((?P<bracket>\()|(?P<sign>[-+]))? ?(?P<digits>[.,]?\d[\d.,' ]*?([eE][-+]?\d+)?)"
    r" ?(?P<percent>%)?(?(bracket)\)|(?P<minus>-)?)"
)
_GROUPED = {  # By whether the decimal mark is a comma.
    False: re.compile(r"[1-9]\d{0,2}(?P<mark>[,' ])(\d{2,3}(?P=mark))*\d{3}(\.\d*)?"),
    True: re.compile(r"[1-9]\d{0,2}(?P<mark>[.' ])(\d{3}(?P=mark))*\d{3}(,\d*)?"),
}
_AMOUNT = {
    False: r"^-?[$€£]?(0|[1-9][0-9]{0,2}(,[0-9]{3})*|[1-9][0-9]*)(\.[0-9]+)?$",
    True: r"^-?(0|[1-9][0-9]{0,2}(\.[0-9]{3})*|[1-9][0-9]*)(,[0-9]+)?( ?€)?$",
}
PLAIN_FRACTION = r"^-?([0-9]+\.([0-9]{1,2}|[0-9]{4,})|0\.[0-9]{3})$"
AMBIGUOUS_NUMBER = r"^[^\d\pL]*[1-9]\d{0,2}[.,]\d{3}[^\d\pL]*$"
LIMIT = r"^([<>]=?|[≤≥＜＞])\s*"

_SYMBOL = r"[A-Z]{0,3}\p{Sc}|zł|Kč|руб\.?|[円元원]|Rs\.|Rp\.?|[Kk]r\.|Fr\.|S/\.?|Bs\.|грн\.?|лв\.?"
_CODE = (  # These need a space, since RM101 may be a room.
    "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|SGD|HKD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ZAR"
    "|[Kk]r|Rs|RM|Ft|lei|TL"
)
_CURRENCY_BEFORE = rf"^([-+(−]?)\s*(?:({_SYMBOL})\s*|({_CODE})\s+)"
_CURRENCY_AFTER = rf"(?:\s*({_SYMBOL})|\s+({_CODE}))(\)?)$"
_DASH_FOR_ZERO = rf"^(({_SYMBOL}|{_CODE})\s*[-–]|[-–]\s*({_SYMBOL}|{_CODE}))$"


def parse_numbers(cells: pl.Series, decimal_comma: bool, *, plain: bool = False) -> pl.Series:
    """Floats from text as programs and spreadsheets write it, and null for all other text.

    If `plain`, that does not include limits, dashes for zero, or currencies other than `$€£¥₹`.
    """
    pointed = cells
    if decimal_comma:  # A point may then group thousands, so the cast must not see it.
        pointed = cells.str.replace_many({".": "_", ",": "."})
    numbers = pointed.cast(pl.Float64, strict=False)
    if numbers.count() < cells.count():  # Amounts of money are too many to parse one by one.
        is_amount = cells.str.contains(_AMOUNT[decimal_comma]).fill_null(False)
        digits = pointed.set(~is_amount, None).str.replace_all("[^-.0-9]", "")
        numbers = numbers.fill_null(digits.cast(pl.Float64, strict=False))
    if numbers.count() < cells.count():
        formatted = cells.filter(numbers.is_null() & cells.str.contains(r"[-–\d]")).unique()
        pairs = zip(formatted, formatted if plain else bare(formatted), strict=True)
        meanings = {cell: parse_number(text, decimal_comma) for cell, text in pairs}
        numbers = numbers.fill_null(
            cells.replace_strict(meanings, default=None, return_dtype=pl.Float64)
        )
    return numbers.fill_nan(None)


def parse_either(cells: pl.Series) -> pl.Series:
    """With whichever decimal mark makes a number of each cell."""
    return parse_numbers(cells, False).fill_null(parse_numbers(cells, True))


def bare(cells: pl.Series) -> pl.Series:
    """Without a currency or the sign of a limit: `R$ 91,79`, `<0.5`, `12,-`, and `$ -` for 0."""
    if not cells.str.contains("[^-0-9.,/: ]|-$").any():
        return cells
    cells = cells.str.replace(_DASH_FOR_ZERO, "0").str.replace(LIMIT, "")
    cells = cells.str.replace(_CURRENCY_BEFORE, "$1").str.replace(_CURRENCY_AFTER, "$3")
    return cells.str.replace(r"(\d)[.,][-–]{1,2}$", "$1")


def currencies(cells: pl.Series) -> list[str]:
    amounts = sample(cells.filter(cells.str.contains(r"\d")))
    places = [*product([_CURRENCY_BEFORE], (2, 3)), *product([_CURRENCY_AFTER], (1, 2))]
    return sorted({each for place in places for each in amounts.str.extract(*place) if each})


def parse_number(cell: str, decimal_comma: bool = False) -> float | None:
    """The value of `1.5`, `$1,200`, `1 234,5`, `45%`, or accountants' `(12)` and `12-`."""
    match = _FORMATTED.fullmatch(unicodedata.normalize("NFKC", cell).translate(_SIGNS).strip())
    if match is None:
        return None
    digits = match["digits"]
    if grouped := _GROUPED[decimal_comma].fullmatch(digits):
        digits = digits.replace(grouped["mark"], "")
    try:
        value = float(digits.replace(",", ".") if decimal_comma else digits)
    except ValueError:
        return None
    value = value / 100 if match["percent"] else value
    return -value if match["sign"] == "-" or match["bracket"] or match["minus"] else value


def uses_decimal_comma(cells: pl.Series) -> bool | None:
    """Which decimal mark the cells show; None if they show neither, as 1,234 and 12 do not."""
    some = sample(cells)
    if some.str.contains(PLAIN_FRACTION).any() and not some.str.contains(r",|\..*\.").any():
        return False
    if not cells.str.contains("[.,]").any():
        return None
    marked = cells.filter(cells.str.contains(r"[.,]\d|\d[.,]"))
    if sample(marked).str.contains(r"[^-\d.,]").any():
        marked = bare(marked.unique(maintain_order=True))
    marked = marked.filter(marked.str.contains(r"^[^\pL]*[.,][^\pL]*([eE][-+]?\d+)?$"))
    votes = []
    for cell in sample(marked.filter(~marked.str.contains(AMBIGUOUS_NUMBER))).unique():
        if parse_number(cell, False) is not None:
            votes.append(False)
        elif parse_number(cell, True) is not None:
            votes.append(True)
    return sum(votes) > len(votes) / 2 if votes else None


def shows_thousands(cells: pl.Series) -> bool:
    """Whether cells such as 1.645 lie beside ones such as 950, and so would be out of place as 1.6.

    The cells show no decimal mark.
    """
    text = bare(cells.unique(maintain_order=True).drop_nulls()[: 100 * _SAMPLE_CELLS])
    is_marked = text.str.contains(AMBIGUOUS_NUMBER)
    wholes = parse_numbers(text.filter(~is_marked), False).drop_nulls().abs()
    hundreds = [each for each in wholes.filter(wholes >= 100) if not looks_like_code(each)]
    decimals = parse_numbers(text.filter(is_marked).str.replace(",", "."), False).abs()
    return bool(hundreds and decimals.count()) and decimals.quantile(0.9) < max(hundreds) < 1000


def sample(cells: pl.Series) -> pl.Series:
    return cells.gather_every(1 + len(cells) // _SAMPLE_CELLS)
