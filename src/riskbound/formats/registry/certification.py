"""The records of `CertifiedClassifier` and of what it keeps."""

import math

from riskbound.certification.rates import read_targets
from riskbound.formats.field_types import (
    DICT,
    INTEGER,
    LIST,
    NUMBER,
    TEXT,
    TEXTS,
    TRUTH,
    anything,
    array,
    each,
    floats,
    integers,
    keys,
    named,
    or_none,
)
from riskbound.formats.records import Record
from riskbound.formats.registry.fields import always, are_classes, private, settings, sometimes

_WRAPPER = always(estimator=anything, classes=are_classes)
_HISTOGRAM = keys("name kind cuts counts")

RECORDS = {
    "CertifiedClassifier": Record(
        "riskbound.certification.classifier:CertifiedClassifier",
        settings(
            "estimator param_grid method confidence holdout set_aside prior cost positive budget "
            "family probability random_state independent selection points require"
        ),
        always(
            best_estimator=anything,
            best_params=DICT,
            classes=are_classes,
            results=each(DICT),
            random_state=INTEGER,
            selection=TEXT,
            certificate=or_none(named("Certificate")),
        )
        | private(
            always(
                template=anything,
                labels=LIST,
                n_rows=INTEGER,
                n_fitted=INTEGER,
                fingerprint=named("Fingerprint"),
                groups=or_none(integers(None)),
                group_column=or_none(TEXT),
                findings=TEXTS,
                evidence=named("Evidence"),
                profile=or_none(named("Profile")),
                reference=or_none(named("Reference")),
                kernel_columns=or_none(integers(None)),
                layout=or_none(named("Layout")),
                provenance=or_none(DICT),
            )
        ),
    ),
    "Certificate": Record(
        "riskbound.certification.certificate:Certificate",
        {
            **dict.fromkeys(("bound", "confidence", "weight"), NUMBER),
            **dict.fromkeys(("errors", "rows", "candidates"), INTEGER),
            **dict.fromkeys(("method", "predictor", "covers"), TEXT),
            **dict.fromkeys(("class_bounds", "class_errors", "class_rows", "details"), DICT),
            **dict.fromkeys(("assumptions", "findings"), TEXTS),
            "cost_bound": or_none(NUMBER),
            "rates": DICT,
        },
    ),
    "Fingerprint": Record(
        "riskbound.certification.data.fingerprint:Fingerprint",
        {"training": named("Part"), "held_out": named("Part"), "checksum": INTEGER},
    ),
    "FingerprintPart": Record(
        "riskbound.certification.data.fingerprint:Part",
        {
            "hashes": integers(None),
            "coverage": NUMBER,
            "chance_hits": INTEGER,
            "chance_rows": INTEGER,
        },
    ),
    "Evidence": Record(
        "riskbound.certification.evidence.evidence:Evidence",
        {
            "classes": LIST,
            "held_out": TRUTH,
            "confusion": array("classes", "classes", kinds="iu", may_be_sparse=True),
            **dict.fromkeys(("curves", "calibration", "gains"), DICT),
            **dict.fromkeys(("margins", "importance", "sets"), or_none(DICT)),
            "segments": each(DICT),
            "abstained": or_none(integers("classes")),
        },
    ),
    "Profile": Record(
        "riskbound.certification.explaining.profile:Profile",
        {"centre": floats(None), "means": floats(None), "effects": each(DICT)},
    ),
    "Reference": Record(
        "riskbound.certification.explaining.stability:Reference",
        {"columns": each(_HISTOGRAM), "score": or_none(_HISTOGRAM), "width": INTEGER},
        invariant=lambda reference: reference.is_sound,
    ),
    "Costs": Record(
        "riskbound.certification.wrappers.costs:Costs",
        {"false_negative": NUMBER, "false_positive": NUMBER, "positive": anything},
    ),
    "Thresholded": Record(
        "riskbound.certification.wrappers.costs:Thresholded",
        {"estimator": anything, "costs": named("Costs")},
        _WRAPPER | always(threshold=NUMBER),
    ),
    "OperatingPoint": Record(
        "riskbound.certification.wrappers.operating:OperatingPoint",
        {"estimator": anything, "require": DICT, "positive": anything, "threshold": NUMBER},
        always(classes=are_classes)
        | sometimes(certificate=named("Certificate"))
        | private(sometimes(layout=named("Layout"))),
        lambda point: (
            point.require == read_targets(point.require) and not math.isnan(point.threshold)
        ),
    ),
    "Subsampled": Record(
        "riskbound.certification.wrappers.subsampled:Subsampled",
        settings("estimator rows random_state"),
        _WRAPPER,
    ),
}
