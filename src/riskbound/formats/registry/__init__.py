"""The schema of the model file: each class that it can hold, with its fields and their shapes.

A file names a class by its key here, and a field by its name here, so both are for ever. Classes
may move, and attributes may be renamed. In shapes, `d` is the input columns, `k` the classes, `m`
the support vectors and `o` the output columns.
"""

from riskbound.formats.records import Record
from riskbound.formats.registry import bases, certification, formula, models, scikit_learn, tables

RECORDS: dict[str, Record] = {
    key: record
    for group in (models, formula, bases, tables, certification, scikit_learn)
    for key, record in group.RECORDS.items()
}
_KEYS = {record.home.partition(":")[2]: key for key, record in RECORDS.items()}


def name_of(cls: type) -> str | None:
    """None for a subclass too, since it would come back as its parent."""
    key = _KEYS.get(cls.__name__)
    return key if key and RECORDS[key].cls is cls else None
