"""Export to SQL."""

from pathlib import Path
from typing import Any

from riskbound.formats.export.plan import Plan
from riskbound.formats.export.sql.database import Database
from riskbound.formats.export.sql.dialects import DIALECTS
from riskbound.formats.export.sql.select import Target, write_sql
from riskbound.formats.export.writer import Output, Writer

_START = rb"-- A model's predictions, for \w+\. From riskbound "


def _write(plan: Plan, paths: list[Path], **options: Any) -> Output:
    query = write_sql(plan, target := Target(**options))
    usage = f"It is a query for {DIALECTS[target.dialect].title} on the table {target.table!r}."
    usage += " Its rows come in any order, so name a key with --keep." * (not target.keep)
    return Output([query.encode()], usage)


WRITER = Writer(_write, {"": ("an SQL export", _START)}, Database, ("dialect", "table", "keep"))
