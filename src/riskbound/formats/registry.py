"""The schema of the model file: each class that it can hold, with its fields and their shapes.

A file names a class by its key here, and a field by its name here, so both are for ever. Classes
may move, and attributes may be renamed. In shapes, `d` is the input columns, `k` the classes, `m`
the support vectors and `o` the output columns.
"""

from typing import Any

import numpy as np

from riskbound.formats.field_types import (
    DICT,
    INTEGER,
    LIST,
    NUMBER,
    TEXT,
    TEXTS,
    TRUTH,
    FieldType,
    anything,
    array,
    between,
    each,
    either,
    floats,
    integers,
    keys,
    matrix,
    named,
    of,
    or_none,
    size,
)
from riskbound.formats.records import DataRecord, Fitted, ImputerRecord, LibraryRecord, Record

_HIGHEST_DEGREE = 10**5  # A kernel's power is taken by repeated products, which Ctrl-C cannot stop.
_LARGEST_NUMBER, _MOST_DAYS = 1e151, 1e10  # Beyond all that an encoder accepts.
_TINY = np.finfo(float).smallest_subnormal


def _settings(names: str) -> dict[str, FieldType]:
    """An estimator takes any value, and checks it when it is fitted."""
    return dict.fromkeys(names.split(), anything)


def _always(**types: FieldType) -> dict[str, Fitted]:
    return {name: Fitted(field_type) for name, field_type in types.items()}


def _sometimes(**types: FieldType) -> dict[str, Fitted]:
    return {name: Fitted(field_type, is_optional=True) for name, field_type in types.items()}


def _private(fields: dict[str, Fitted]) -> dict[str, Fitted]:
    return {name: field._replace(attribute=f"_{name}") for name, field in fields.items()}


def _are_names(names: Any, sizes: dict[str, int]) -> bool:
    is_listed = array("d", kinds="OU")(names, sizes)
    return is_listed and len({name for name in names if isinstance(name, str)}) == len(names)


def _are_classes(classes: Any, sizes: dict[str, int]) -> bool:
    return array("k")(classes, sizes) and len(classes) >= 2


def _has_known_kernel(model: Any) -> bool:
    if model.kernel == "poly":
        return 0 <= model.degree <= _HIGHEST_DEGREE
    return model.kernel in ("rbf", "linear", "sigmoid", "precomputed")


def _is_sound_machine(model: Any) -> bool:
    shape = len(model.support_), model.n_features_in_
    return (
        _has_known_kernel(model)
        and model.n_support_.sum() == len(model.support_)
        and (model.kernel == "precomputed" or model.support_vectors_.shape == shape)
    )


def _is_sound_svc(model: Any) -> bool:
    return (
        _is_sound_machine(model)
        and len(model.probA_) in (0, len(model.intercept_))
        and (model.kernel != "linear" or hasattr(model, "_slopes"))
    )


def _is_sound_encoder(encoder: Any) -> bool:
    if encoder._sparse_factors is not None:
        return bool(np.isfinite(encoder._sparse_factors).all())
    return len(encoder._columns) + len(encoder.dropped_) == encoder.n_features_in_


def _are_rising(values: Any) -> bool:
    return bool(np.isfinite(values).all() and (np.diff(values) > 0).all())


def _are_sound_curves(curves: Any) -> bool:
    is_placed = curves.column >= 0 and len(curves.knots) >= 2 and _are_rising(curves.knots)
    return is_placed and 1 <= curves.degree <= 3


def _is_sound_scorecard(card: Any) -> bool:
    sizes = [len(cuts) + 2 for cuts in card.bins_.cuts_]
    return list(map(len, card.points_)) == sizes and card.event_ in card.classes_.tolist()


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


_INPUT = _always(n_features_in=size("d")) | _sometimes(feature_names_in=_are_names)
_CLASSIFIER = _INPUT | _always(classes=_are_classes)
_SCORES = _CLASSIFIER | _always(coef=matrix("scores", "d"), intercept=floats("scores"))
# The Occam bound deploys rounded weights, which keep little else of the fit.
_CONVERGENCE = _sometimes(converged=TRUTH, optimality=NUMBER, solver=TEXT)
_ONE_OR_EACH = either(NUMBER, floats(None))
_BASIS = _INPUT | _always(n_features_out=size("o"))
_CENTRES = _BASIS | _always(centres=matrix("o", "d"), gamma=NUMBER)
_SPLINES = _BASIS | _private(_always(curves=each(named("Curves"))))
_WRAPPER = _always(estimator=anything, classes=_are_classes)
_COLUMN_VALUES = or_none(floats("d"))
_ROWS_SEEN = either(NUMBER, array("d", kinds="if"))
_KERNEL_SETTINGS = "kernel degree gamma coef0 shrinking tol cache_size verbose max_iter n_jobs"
_KERNEL_MACHINE = (
    _CONVERGENCE
    | _private(_always(gamma=NUMBER))
    | _always(
        support=integers("m"),
        support_vectors=matrix(None, None),  # It is empty for a precomputed kernel.
    )
    | _sometimes(shape_fit=each(INTEGER, tuple), fit_status=INTEGER)
)


def _kernel_classifier(home: str, settings: str) -> Record:
    settings += " probability class_weight decision_function_shape break_ties random_state"
    return Record(
        f"riskbound.models.{home}",
        _settings(f"{settings} {_KERNEL_SETTINGS}"),
        _CLASSIFIER
        | _KERNEL_MACHINE
        | _private(_sometimes(slopes=floats("pairs", "d")))
        | _always(
            n_support=integers("k"),
            dual_coef=matrix("k-1", "m"),
            intercept=floats("pairs"),
            probA=floats("sigmoids"),
            probB=floats("sigmoids"),
        )
        | _sometimes(
            class_weight=floats(None),
            margin=_ONE_OR_EACH,
            duality_gap=_ONE_OR_EACH,
            n_iter=integers(None),
        ),
        _is_sound_svc,
    )


def _single_machine(home: str, settings: str, **more: FieldType) -> Record:
    fields = _always(
        n_support=integers("functions"),
        dual_coef=matrix("functions", "m"),
        intercept=floats("functions"),
        n_iter=INTEGER,
        **more,
    )
    return Record(
        f"riskbound.models.{home}",
        _settings(f"{settings} {_KERNEL_SETTINGS}"),
        _INPUT | _KERNEL_MACHINE | fields | _private(_sometimes(slopes=floats("functions", "d"))),
        lambda model: _is_sound_machine(model) and len(model.intercept_) == 1,
    )


_RIDGE_SETTINGS = (
    "alpha fit_intercept copy_X max_iter tol solver positive random_state n_jobs verbose"
)
_RIDGE_CV_SETTINGS = "alphas fit_intercept scoring cv store_cv_results n_jobs verbose"
_REGRESSION = _always(
    coef=either(floats("d"), matrix("targets", "d")), intercept=either(NUMBER, floats("targets"))
)
_RIDGE = _INPUT | _CONVERGENCE | _REGRESSION
_SIGNS = _INPUT | _always(classes=array("k")) | _private(_always(is_multilabel=TRUTH))
_STEPS_TAKEN = _always(n_iter=integers(None))
_CHOSEN_ALPHA = _always(alpha=_ONE_OR_EACH, best_score=_ONE_OR_EACH) | _sometimes(
    cv_results=either(floats(None, None), floats(None, None, None))
)
_BY_FOLD = of(dict, np.ndarray)


def _has_a_score_for_each_class(model: Any) -> bool:
    n_classes = len(model.classes_)
    n_scores = 1 if n_classes == 2 and not model._is_multilabel else n_classes
    return model.coef_.shape[:-1] == ((n_scores,) if n_scores > 1 else ())


_MODELS = {
    "LogisticRegression": Record(
        "riskbound.models.logistic:LogisticRegression",
        _settings(
            "penalty C alpha l1_ratio dual tol fit_intercept intercept_scaling class_weight "
            "random_state solver max_iter verbose warm_start n_jobs prior firth"
        ),
        _SCORES | _CONVERGENCE | _sometimes(n_iter=integers(None)),
    ),
    "SVC": _kernel_classifier("svc:SVC", "C"),
    "NuSVC": _kernel_classifier("nu_svc:NuSVC", "nu"),
    "SVR": _single_machine("svr:SVR", "C epsilon"),
    "NuSVR": _single_machine("svr:NuSVR", "C nu", epsilon=NUMBER),
    "OneClassSVM": _single_machine("one_class:OneClassSVM", "nu", offset=floats("functions")),
    "LinearSVC": Record(
        "riskbound.models.linear_svc:LinearSVC",
        _settings(
            "penalty loss dual tol C multi_class fit_intercept intercept_scaling class_weight "
            "verbose random_state max_iter n_jobs"
        ),
        _SCORES
        | _CONVERGENCE
        | _sometimes(
            margin=_ONE_OR_EACH,
            duality_gap=_ONE_OR_EACH,
            n_iter=INTEGER,
            support=integers("m"),
            n_support=integers(None),
            support_vectors=matrix("m", "d"),
            dual_coef=matrix(None, "m"),
        ),
    ),
    "LinearSVR": Record(
        "riskbound.models.linear_svr:LinearSVR",
        _settings(
            "epsilon tol C loss fit_intercept intercept_scaling dual verbose random_state max_iter "
            "n_jobs"
        ),
        _INPUT | _CONVERGENCE | _REGRESSION | _always(n_iter=INTEGER),
    ),
    "LinearDiscriminantAnalysis": Record(
        "riskbound.models.lda:LinearDiscriminantAnalysis",
        _settings(
            "solver shrinkage priors n_components store_covariance tol covariance_estimator "
            "threshold n_jobs verbose"
        ),
        _SCORES
        | _CONVERGENCE
        | _private(_sometimes(n_features_out=INTEGER))
        | _sometimes(
            priors=floats("k"),
            means=floats("k", "d"),
            xbar=floats("d"),
            scalings=floats("d", None),
            explained_variance_ratio=floats(None),
            covariance=floats("d", "d"),
            within_scatter=floats("d", "d"),
            between_scatter=floats("d", "d"),
        ),
    ),
    "QuadraticDiscriminantAnalysis": Record(
        "riskbound.models.qda:QuadraticDiscriminantAnalysis",
        _settings(
            "solver shrinkage priors reg_param store_covariance tol covariance_estimator n_jobs "
            "verbose"
        ),
        _CLASSIFIER
        | _CONVERGENCE
        | _always(
            priors=floats("k"),
            means=floats("k", "d"),
            scalings=each(floats(None)),
            rotations=each(floats("d", None)),
        )
        | _sometimes(covariance=each(floats("d", "d"))),
    ),
    "LeastSquaresClassifier": Record(
        "riskbound.models.least_squares_classifier:LeastSquaresClassifier",
        _settings("alpha fit_intercept class_weight tol n_jobs verbose"),
        _SCORES | _CONVERGENCE,
    ),
    "LinearRegression": Record(
        "riskbound.models.linear_regression:LinearRegression",
        _settings("fit_intercept copy_X tol n_jobs positive alpha verbose"),
        _INPUT
        | _CONVERGENCE
        | _REGRESSION
        | _always(rank=or_none(INTEGER), singular=or_none(floats(None))),
    ),
    "Ridge": Record(
        "riskbound.models.ridge:Ridge", _settings(_RIDGE_SETTINGS), _RIDGE | _STEPS_TAKEN
    ),
    "RidgeClassifier": Record(
        "riskbound.models.ridge:RidgeClassifier",
        _settings(f"{_RIDGE_SETTINGS} class_weight"),
        _RIDGE | _SIGNS | _STEPS_TAKEN,
        _has_a_score_for_each_class,
    ),
    "RidgeCV": Record(
        "riskbound.models.ridge_cv:RidgeCV",
        _settings(f"{_RIDGE_CV_SETTINGS} gcv_mode alpha_per_target"),
        _RIDGE | _CHOSEN_ALPHA,
    ),
    "RidgeClassifierCV": Record(
        "riskbound.models.ridge_cv:RidgeClassifierCV",
        _settings(f"{_RIDGE_CV_SETTINGS} class_weight"),
        _RIDGE | _SIGNS | _CHOSEN_ALPHA,
        _has_a_score_for_each_class,
    ),
    "LogisticRegressionCV": Record(
        "riskbound.models.logistic_cv:LogisticRegressionCV",
        _settings(
            "Cs alphas l1_ratios fit_intercept cv dual penalty scoring solver tol max_iter "
            "class_weight n_jobs verbose refit intercept_scaling random_state use_legacy_attributes"
        ),
        _SCORES
        | _CONVERGENCE
        | _sometimes(
            C=_ONE_OR_EACH,
            Cs=floats(None),
            alpha=_ONE_OR_EACH,
            alphas=floats(None),
            l1_ratio=either(NUMBER, array(None)),
            l1_ratios=array(None),
            scores=_BY_FOLD,
            coefs_paths=_BY_FOLD,
            n_iter=of(np.ndarray),
        ),
    ),
    "DeltaRuleClassifier": Record(
        "riskbound.models.delta_rule:DeltaRuleClassifier",
        _settings(
            "loss activation batch_size learning_rate eta0 power_t tol max_iter shuffle "
            "fit_intercept class_weight random_state verbose n_jobs"
        ),
        _SCORES
        | _CONVERGENCE
        | _sometimes(n_iter=INTEGER, error_history=each(NUMBER), eta0=NUMBER)
        # What `partial_fit` goes on from.
        | _private(
            _sometimes(
                listed=array(None),
                theta=floats(None, None),
                seen=of(tuple),
                rows=INTEGER,
                updates=INTEGER,
                bend=NUMBER,
            )
        ),
    ),
    "LogitFit": DataRecord(
        "riskbound.formula.fit:LogitFit",
        {},
        _always(
            formula=TEXT,
            method=TEXT,
            classes=LIST,
            terms=each(TEXT),
            aliased=each(TEXT),
            converged=TRUTH,
            coef=of(np.ndarray),
            covariance=floats("coefficients", "coefficients"),
            se=of(np.ndarray),
            **dict.fromkeys(
                ("deviance", "null_deviance", "aic", "bic", "log_evidence"), or_none(NUMBER)
            ),
            known=DICT,
            rows=INTEGER,
            class_totals=floats(None),
            whole_weights=TRUTH,
            maxima=INTEGER,
            squashed=LIST,
            offset_argument=either(TEXT, TRUTH),
            separation=LIST,
            study=keys(
                "outcome classes columns terms formula references missing dropped weights offset "
                "cluster robust prior"
            ),
            layout=or_none(named("Layout")),
            encoding=keys("text dot profiles states levels shares widths"),
            predictor=keys("intercept kept aliases to_coef theta covariance drift"),
        ),
    ),
    **{
        name: Record(f"riskbound.objectives.priors:{name}", _settings(fields))
        for name, fields in {
            "GaussianPrior": "mean precision",
            "LaplacePrior": "scale",
            "ElasticNetPrior": "l1 l2",
            "StudentTPrior": "df scale location",
        }.items()
    },
}

_BASES = {
    "PolynomialBasis": Record(
        "riskbound.basis.polynomial:PolynomialBasis",
        _settings("degree n_jobs"),
        _BASIS | _private(_always(degree=INTEGER)),
    ),
    "GaussianBasis": Record(
        "riskbound.basis.gaussian:GaussianBasis",
        _settings("n_components gamma random_state n_jobs"),
        _CENTRES,
    ),
    "SigmoidBasis": Record(
        "riskbound.basis.sigmoid:SigmoidBasis",
        _settings("n_components steepness random_state n_jobs"),
        _BASIS | _always(coef=floats("o", "d"), intercept=floats("o")),
    ),
    "NystroemBasis": Record(
        "riskbound.basis.nystroem:NystroemBasis",
        _settings("n_components kernel gamma degree coef0 random_state n_jobs"),
        _CENTRES | _always(normalization=floats("o", "o")),
        _has_known_kernel,
    ),
    "Curves": Record(
        "riskbound.basis.curves:Curves",
        {"column": INTEGER, "knots": floats(None), "coefficients": floats(None, None)},
        invariant=_are_sound_curves,
    ),
    "SplineBasis": Record(
        "riskbound.basis.spline:SplineBasis", _settings("n_knots degree n_jobs"), _SPLINES
    ),
    "InteractionBasis": Record(
        "riskbound.basis.interactions:InteractionBasis",
        _settings("n_pairs n_knots n_jobs"),
        _SPLINES
        | _always(pairs=integers(None, None))
        | _private(_always(factors=each(named("Curves")))),
    ),
    "CentroidBasis": Record(
        "riskbound.basis.centroids:CentroidBasis",
        _settings("n_components reach metric min_rows n_knots random_state n_jobs"),
        _SPLINES
        | _always(
            columns=integers("used"), projection=floats("used", "axes"), centres=floats("m", "axes")
        ),
    ),
    "BinBasis": Record(
        "riskbound.basis.bins:BinBasis",
        _settings("n_bins monotone min_share n_jobs"),
        _BASIS | _always(cuts=each(floats(None)), has_gaps=array("d", kinds="b")),
        lambda bins: len(bins.cuts_) == bins.n_features_in_ and all(map(_are_rising, bins.cuts_)),
    ),
    "Scorecard": Record(
        "riskbound.basis.scorecard:Scorecard",
        _settings("C base odds double event n_bins min_share"),
        _CLASSIFIER
        | _always(
            bins=named("BinBasis"), points=each(integers(None)), base_points=INTEGER, event=anything
        ),
        _is_sound_scorecard,
    ),
    "Vocabulary": Record(
        "riskbound.basis.ngrams:Vocabulary",
        {"ngrams": TEXTS, "weights": floats(None)},
        invariant=lambda words: len(words.ngrams) == len(words.weights) > 0,
    ),
    "TextBasis": Record(
        "riskbound.basis.text:TextBasis",
        _settings("max_features min_rows"),
        _INPUT | _private(_always(vocabulary=named("Vocabulary"))),
    ),
}

_TABLES = {
    "TableEncoder": Record(
        "riskbound.tables.encoder:TableEncoder",
        _settings(
            "max_levels categorical numeric drop log_scale decimal date_order last_year missing "
            "text max_ngrams standardise"
        ),
        _INPUT
        | _always(dropped=DICT, notices=each(TEXT))
        | _private(
            _always(
                columns=each(named("NumberColumn", "DateColumn", "CategoryColumn", "TextColumn")),
                sparse_factors=or_none(floats("d")),
                is_wide=TRUTH,
            )
            | _sometimes(sparse_ranges=DICT)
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

_CERTIFICATION = {
    "CertifiedClassifier": Record(
        "riskbound.certification.classifier:CertifiedClassifier",
        _settings(
            "estimator param_grid method confidence holdout set_aside prior cost positive budget "
            "family probability random_state independent selection points"
        ),
        _always(
            best_estimator=anything,
            best_params=DICT,
            classes=_are_classes,
            results=each(DICT),
            random_state=INTEGER,
            selection=TEXT,
            certificate=or_none(named("Certificate")),
        )
        | _private(
            _always(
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
            **dict.fromkeys(("curves", "calibration"), DICT),
            **dict.fromkeys(("margins", "importance"), or_none(DICT)),
        },
    ),
    "Profile": Record(
        "riskbound.certification.explaining.profile:Profile",
        {"centre": floats(None), "means": floats(None), "effects": each(DICT)},
    ),
    "Costs": Record(
        "riskbound.certification.wrappers.costs:Costs",
        {"false_negative": NUMBER, "false_positive": NUMBER, "positive": anything},
    ),
    "Thresholded": Record(
        "riskbound.certification.wrappers.costs:Thresholded",
        {"estimator": anything, "costs": named("Costs")},
        _WRAPPER | _always(threshold=NUMBER),
    ),
    "Subsampled": Record(
        "riskbound.certification.wrappers.subsampled:Subsampled",
        _settings("estimator rows random_state"),
        _WRAPPER,
    ),
}

_SCIKIT_LEARN = {
    "sklearn.Pipeline": Record(
        "sklearn.pipeline:Pipeline", _settings("steps transform_input memory verbose")
    ),
    "sklearn.MaxAbsScaler": LibraryRecord(
        "sklearn.preprocessing:MaxAbsScaler",
        _settings("copy clip"),
        _INPUT | _always(n_samples_seen=_ROWS_SEEN, max_abs=floats("d"), scale=floats("d")),
    ),
    "sklearn.MinMaxScaler": LibraryRecord(
        "sklearn.preprocessing:MinMaxScaler",
        _settings("feature_range copy clip"),
        _INPUT
        | _always(
            n_samples_seen=_ROWS_SEEN,
            **dict.fromkeys(("scale", "min", "data_min", "data_max", "data_range"), floats("d")),
        ),
    ),
    "sklearn.Normalizer": LibraryRecord(
        "sklearn.preprocessing:Normalizer", _settings("norm copy"), _INPUT
    ),
    "sklearn.RobustScaler": LibraryRecord(
        "sklearn.preprocessing:RobustScaler",
        _settings("with_centering with_scaling quantile_range unit_variance copy"),
        _INPUT | _always(center=_COLUMN_VALUES, scale=_COLUMN_VALUES),
    ),
    "sklearn.StandardScaler": LibraryRecord(
        "sklearn.preprocessing:StandardScaler",
        _settings("with_mean with_std copy"),
        _INPUT
        | _always(
            n_samples_seen=_ROWS_SEEN, mean=_COLUMN_VALUES, var=_COLUMN_VALUES, scale=_COLUMN_VALUES
        ),
    ),
    "sklearn.KFold": Record(
        "sklearn.model_selection:KFold", _settings("n_splits shuffle random_state")
    ),
    "sklearn.StratifiedKFold": Record(
        "sklearn.model_selection:StratifiedKFold", _settings("n_splits shuffle random_state")
    ),
    "sklearn.TimeSeriesSplit": Record(
        "sklearn.model_selection:TimeSeriesSplit",
        _settings("n_splits max_train_size test_size gap"),
    ),
    "sklearn.MissingIndicator": LibraryRecord(
        "sklearn.impute:MissingIndicator",
        _settings("missing_values features sparse error_on_new"),
        _INPUT | _always(features=integers(None)),
    ),
    "sklearn.SimpleImputer": ImputerRecord(
        "sklearn.impute:SimpleImputer",
        _settings("missing_values add_indicator keep_empty_features strategy fill_value copy"),
        _INPUT
        | _always(
            statistics=array("d"),
            indicator=or_none(named("MissingIndicator")),
            fill_dtype=of(np.dtype),
        ),
    ),
}

RECORDS: dict[str, Record] = _MODELS | _BASES | _TABLES | _CERTIFICATION | _SCIKIT_LEARN


_KEYS = {record.home.partition(":")[2]: key for key, record in RECORDS.items()}


def name_of(cls: type) -> str | None:
    """None for a subclass too, since it would come back as its parent."""
    key = _KEYS.get(cls.__name__)
    return key if key and RECORDS[key].cls is cls else None
