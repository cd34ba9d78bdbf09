"""The records of scikit-learn's classes that a saved pipeline may hold."""

import numpy as np

from riskbound.formats.field_types import (
    NUMBER,
    array,
    either,
    floats,
    integers,
    named,
    of,
    or_none,
)
from riskbound.formats.records import ImputerRecord, LibraryRecord, Record
from riskbound.formats.registry.fields import INPUT, always, settings

_COLUMN_VALUES = or_none(floats("d"))
_ROWS_SEEN = either(NUMBER, array("d", kinds="if"))

RECORDS = {
    "sklearn.Pipeline": Record(
        "sklearn.pipeline:Pipeline", settings("steps transform_input memory verbose")
    ),
    "sklearn.MaxAbsScaler": LibraryRecord(
        "sklearn.preprocessing:MaxAbsScaler",
        settings("copy clip"),
        INPUT | always(n_samples_seen=_ROWS_SEEN, max_abs=floats("d"), scale=floats("d")),
    ),
    "sklearn.MinMaxScaler": LibraryRecord(
        "sklearn.preprocessing:MinMaxScaler",
        settings("feature_range copy clip"),
        INPUT
        | always(
            n_samples_seen=_ROWS_SEEN,
            **dict.fromkeys(("scale", "min", "data_min", "data_max", "data_range"), floats("d")),
        ),
    ),
    "sklearn.Normalizer": LibraryRecord(
        "sklearn.preprocessing:Normalizer", settings("norm copy"), INPUT
    ),
    "sklearn.RobustScaler": LibraryRecord(
        "sklearn.preprocessing:RobustScaler",
        settings("with_centering with_scaling quantile_range unit_variance copy"),
        INPUT | always(center=_COLUMN_VALUES, scale=_COLUMN_VALUES),
    ),
    "sklearn.StandardScaler": LibraryRecord(
        "sklearn.preprocessing:StandardScaler",
        settings("with_mean with_std copy"),
        INPUT
        | always(
            n_samples_seen=_ROWS_SEEN, mean=_COLUMN_VALUES, var=_COLUMN_VALUES, scale=_COLUMN_VALUES
        ),
    ),
    "sklearn.KFold": Record(
        "sklearn.model_selection:KFold", settings("n_splits shuffle random_state")
    ),
    "sklearn.StratifiedKFold": Record(
        "sklearn.model_selection:StratifiedKFold", settings("n_splits shuffle random_state")
    ),
    "sklearn.TimeSeriesSplit": Record(
        "sklearn.model_selection:TimeSeriesSplit",
        settings("n_splits max_train_size test_size gap"),
    ),
    "sklearn.MissingIndicator": LibraryRecord(
        "sklearn.impute:MissingIndicator",
        settings("missing_values features sparse error_on_new"),
        INPUT | always(features=integers(None)),
    ),
    "sklearn.SimpleImputer": ImputerRecord(
        "sklearn.impute:SimpleImputer",
        settings("missing_values add_indicator keep_empty_features strategy fill_value copy"),
        INPUT
        | always(
            statistics=array("d"),
            indicator=or_none(named("MissingIndicator")),
            fill_dtype=of(np.dtype),
        ),
    ),
}
