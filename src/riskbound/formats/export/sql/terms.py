"""Scalar expressions, laid out as a chain of SELECTs that stays within the engines' limits."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from riskbound.formats.export.expressions import in_order
from riskbound.formats.export.sql.dialects import Dialect
from riskbound.runtime.errors import InputError

_DEEPEST = 8  # SQLite's parser has a stack of 100 entries, and a CASE takes up to six.
_LONGEST_REPEAT = 100  # Characters. A longer expression is named, if it is used twice.


@dataclass(frozen=True, eq=False)
class Term:
    """Text and other terms, side by side. It must be a whole expression, since it may be named."""

    pieces: tuple["str | Term", ...]
    hint: str | None = None  # For its name, if it must have one.

    @property
    def operands(self) -> list["Term"]:
        return [piece for piece in self.pieces if isinstance(piece, Term)]


def term(template: str, *operands: "str | Term", hint: str | None = None) -> Term:
    """A user's text comes only as an operand, so braces in it are never read."""
    pieces = re.split(r"\{(\d)\}", template)
    return Term(tuple(operands[int(p)] if at % 2 else p for at, p in enumerate(pieces) if p), hint)


def query(results: Sequence[tuple[Term, str]], source: str, dialect: Dialect) -> str:
    """A SELECT of the named results. Only terms that have a hint may mention the source."""
    terms = in_order([each for each, _ in results], lambda each: each.operands)
    uses = Counter(operand for each in terms for operand in each.operands)
    uses.update(each for each, _ in results)
    texts: dict[Term, str] = {}
    depths: dict[Term, int] = {}
    needs: dict[Term, set[Term]] = {}  # The named terms that its text mentions.
    step_of: dict[Term, int] = {}
    last_use: dict[Term, int] = {}
    columns: dict[int, list[str]] = defaultdict(list)

    for each in terms:
        operands = each.operands
        texts[each] = "".join(p if isinstance(p, str) else texts[p] for p in each.pieces)
        depths[each] = 1 + max((depths[operand] for operand in operands), default=0)
        needs[each] = set().union(*(needs[operand] for operand in operands))
        is_repeated = uses[each] > 1 and len(texts[each]) > _LONGEST_REPEAT
        if each.hint is not None or is_repeated or depths[each] >= _DEEPEST:
            step = 1 + max((step_of[needed] for needed in needs[each]), default=0)
            for needed in needs[each]:
                last_use[needed] = max(last_use.get(needed, 0), step)
            name = _name(len(step_of) + 1, each.hint)
            columns[step].append(f"{texts[each]} AS {name}")
            texts[each], depths[each], needs[each], step_of[each] = name, 0, {each}, step

    final = len(columns) + 1
    last_use |= {needed: final for each, _ in results for needed in needs[each]}
    for each, made in step_of.items():
        for step in range(made + 1, last_use[each]):
            columns[step].append(texts[each])
    columns[final] = [f"{texts[each]} AS {name}" for each, name in results]
    widest = max(map(len, columns.values()))
    if dialect.most_columns and widest > dialect.most_columns:
        raise InputError(
            f"The query would need {widest:,} columns at once, and {dialect.title} allows "
            f"{dialect.most_columns:,}. Export to ONNX, or to DuckDB's dialect."
        )

    def select(step: int) -> str:
        origin = f"riskbound_{step - 1}" if step > 1 else source
        return "SELECT\n  " + ",\n  ".join(columns[step]) + f"\nFROM {origin}"

    steps = [
        f"riskbound_{step} AS (\n{f'{select(step)} {dialect.fence}'.rstrip()}\n)"
        for step in range(1, final)
    ]
    return "WITH " + ", ".join(steps) + "\n" + select(final)


def _name(number: int, hint: str | None) -> str:
    """The number makes it unique, and no keyword."""
    return "_".join([f"v{number}", *re.findall("[a-z0-9]+", (hint or "")[:30].lower())])
