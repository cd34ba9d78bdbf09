"""The records of `TableEncoder`, its columns and a file's layout."""

from typing import Any

import numpy as np

from riskbound.formats.field_types import (
    DICT,
    INTEGER,
    TEXT,
    TEXTS,
    TRUTH,
    FieldType,
    between,
    each,
    floats,
    named,
    of,
    or_none,
)
from riskbound.formats.records import Record
from riskbound.formats.registry.fields import (
    INPUT,
    always,
    private,
    settings,
    sometimes,
)

_LARGEST_NUMBER, _MOST_DAYS = 1e151, 1e10  # Beyond all that an encoder accepts.
_TINY = np.finfo(float).smallest_subnormal


def _is_sound_encoder(encoder: Any) -> bool:
    if encoder._sparse_factors is not None:
        return bool(np.isfinite(encoder._sparse_factors).all())
    return len(encoder._columns) + len(encoder.dropped_) == encoder.n_features_in_


def _number_column(home: str, largest: float, **more: FieldType) -> Record:
    value, length = between(-largest, largest), between(_TINY, largest)
    fields = {"name": TEXT, "codes": each(of(float), tuple)}
    fields |= dict.fromkeys(
        ("has_gaps", "decimal_comma", "is_time", "seeks_codes", "is_plain", "is_raw"), TRUTH
    )
    fields |= dict.fromkeys(("low", "high", "fill", "pivot", "centre"), value)
    fields |= {"knee": or_none(length), "scale": length}
    fields |= {"sizes": each(length, tuple), "step": between(0, largest)}
    return Record(home, fields | more, invariant=lambda column: len(column.sizes) in (0, 7))


RECORDS = {
    "TableEncoder": Record(
        "riskbound.tables.encoder:TableEncoder",
        settings(
            "max_levels categorical numeric drop log_scale decimal date_order last_year missing "
            "text max_ngrams standardise"
        ),
        INPUT
        | always(dropped=DICT, notices=each(TEXT))
        | private(
            always(
                columns=each(named("NumberColumn", "DateColumn", "CategoryColumn", "TextColumn")),
                sparse_factors=or_none(floats("d")),
                is_wide=TRUTH,
            )
            | sometimes(sparse_ranges=DICT)
        ),
        _is_sound_encoder,
    ),
    "NumberColumn": _number_column(
        "riskbound.tables.encoding.numeric:NumberColumn", _LARGEST_NUMBER
    ),
    "DateColumn": _number_column(
        "riskbound.tables.encoding.numeric:DateColumn", _MOST_DAYS, order=or_none(TEXT)
    ),
    "CategoryColumn": Record(
        "riskbound.tables.encoding.categorical:CategoryColumn",
        {
            "name": TEXT,
            **dict.fromkeys(("levels", "words", "declared"), TEXTS),
            "is_pooled": TRUTH,
            "has_gaps": TRUTH,
            "baseline": or_none(TEXT),
            "rare": each(INTEGER, tuple),
        },
    ),
    "TextColumn": Record(
        "riskbound.tables.encoding.text:TextColumn",
        {"name": TEXT, "vocabulary": named("Vocabulary")},
    ),
    "Layout": Record(
        "riskbound.tables.layout:Layout",
        {
            **dict.fromkeys(
                ("target", "source", "sha256", "weight", "group", "separator", "encoding", "sheet"),
                or_none(TEXT),
            ),
            **dict.fromkeys(("spellings", "decimal_commas", "date_orders"), or_none(DICT)),
            **dict.fromkeys(("columns", "notices", "gaps", "missing"), TEXTS),
            "index_base": or_none(INTEGER),
        },
    ),
}
