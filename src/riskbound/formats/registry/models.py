"""The records of the estimators and their priors."""

from typing import Any

import numpy as np

from riskbound.formats.field_types import (
    INTEGER,
    NUMBER,
    TEXT,
    TRUTH,
    FieldType,
    array,
    each,
    either,
    floats,
    integers,
    matrix,
    of,
    or_none,
)
from riskbound.formats.records import Record
from riskbound.formats.registry.fields import (
    CLASSIFIER,
    INPUT,
    always,
    has_known_kernel,
    private,
    settings,
    sometimes,
)

_SCORES = CLASSIFIER | always(coef=matrix("scores", "d"), intercept=floats("scores"))
# The Occam bound deploys rounded weights, which keep little else of the fit.
_CONVERGENCE = sometimes(converged=TRUTH, optimality=NUMBER, solver=TEXT)
_ONE_OR_EACH = either(NUMBER, floats(None))

_KERNEL_SETTINGS = "kernel degree gamma coef0 shrinking tol cache_size verbose max_iter n_jobs"
_KERNEL_MACHINE = (
    _CONVERGENCE
    | private(always(gamma=NUMBER))
    | always(
        support=integers("m"),
        support_vectors=matrix(None, None),  # It is empty for a precomputed kernel.
    )
    | sometimes(shape_fit=each(INTEGER, tuple), fit_status=INTEGER)
)


def _is_sound_machine(model: Any) -> bool:
    shape = len(model.support_), model.n_features_in_
    return (
        has_known_kernel(model)
        and model.n_support_.sum() == len(model.support_)
        and (model.kernel == "precomputed" or model.support_vectors_.shape == shape)
    )


def _is_sound_svc(model: Any) -> bool:
    return (
        _is_sound_machine(model)
        and len(model.probA_) in (0, len(model.intercept_))
        and (model.kernel != "linear" or hasattr(model, "_slopes"))
    )


def _kernel_classifier(home: str, names: str) -> Record:
    names += " probability class_weight decision_function_shape break_ties random_state"
    return Record(
        f"riskbound.models.{home}",
        settings(f"{names} {_KERNEL_SETTINGS}"),
        CLASSIFIER
        | _KERNEL_MACHINE
        | private(sometimes(slopes=floats("pairs", "d")))
        | always(
            n_support=integers("k"),
            dual_coef=matrix("k-1", "m"),
            intercept=floats("pairs"),
            probA=floats("sigmoids"),
            probB=floats("sigmoids"),
        )
        | sometimes(
            class_weight=floats(None),
            margin=_ONE_OR_EACH,
            duality_gap=_ONE_OR_EACH,
            n_iter=integers(None),
        ),
        _is_sound_svc,
    )


def _single_machine(home: str, names: str, **more: FieldType) -> Record:
    fields = always(
        n_support=integers("functions"),
        dual_coef=matrix("functions", "m"),
        intercept=floats("functions"),
        n_iter=INTEGER,
        **more,
    )
    return Record(
        f"riskbound.models.{home}",
        settings(f"{names} {_KERNEL_SETTINGS}"),
        INPUT | _KERNEL_MACHINE | fields | private(sometimes(slopes=floats("functions", "d"))),
        lambda model: _is_sound_machine(model) and len(model.intercept_) == 1,
    )


_RIDGE_SETTINGS = (
    "alpha fit_intercept copy_X max_iter tol solver positive random_state n_jobs verbose"
)
_RIDGE_CV_SETTINGS = "alphas fit_intercept scoring cv store_cv_results n_jobs verbose"
_REGRESSION = always(
    coef=either(floats("d"), matrix("targets", "d")), intercept=either(NUMBER, floats("targets"))
)
_RIDGE = INPUT | _CONVERGENCE | _REGRESSION
_SIGNS = INPUT | always(classes=array("k")) | private(always(is_multilabel=TRUTH))
_STEPS_TAKEN = always(n_iter=integers(None))
_CHOSEN_ALPHA = always(alpha=_ONE_OR_EACH, best_score=_ONE_OR_EACH) | sometimes(
    cv_results=either(floats(None, None), floats(None, None, None))
)
_BY_FOLD = of(dict, np.ndarray)


def _has_a_score_for_each_class(model: Any) -> bool:
    n_classes = len(model.classes_)
    n_scores = 1 if n_classes == 2 and not model._is_multilabel else n_classes
    return model.coef_.shape[:-1] == ((n_scores,) if n_scores > 1 else ())


RECORDS = {
    "LogisticRegression": Record(
        "riskbound.models.logistic:LogisticRegression",
        settings(
            "penalty C alpha l1_ratio dual tol fit_intercept intercept_scaling class_weight "
            "random_state solver max_iter verbose warm_start n_jobs prior firth"
        ),
        _SCORES | _CONVERGENCE | sometimes(n_iter=integers(None)),
    ),
    "SVC": _kernel_classifier("svc:SVC", "C"),
    "NuSVC": _kernel_classifier("nu_svc:NuSVC", "nu"),
    "SVR": _single_machine("svr:SVR", "C epsilon"),
    "NuSVR": _single_machine("svr:NuSVR", "C nu", epsilon=NUMBER),
    "OneClassSVM": _single_machine("one_class:OneClassSVM", "nu", offset=floats("functions")),
    "LinearSVC": Record(
        "riskbound.models.linear_svc:LinearSVC",
        settings(
            "penalty loss dual tol C multi_class fit_intercept intercept_scaling class_weight "
            "verbose random_state max_iter n_jobs"
        ),
        _SCORES
        | _CONVERGENCE
        | sometimes(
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
        settings(
            "epsilon tol C loss fit_intercept intercept_scaling dual verbose random_state max_iter "
            "n_jobs"
        ),
        INPUT | _CONVERGENCE | _REGRESSION | always(n_iter=INTEGER),
    ),
    "LinearDiscriminantAnalysis": Record(
        "riskbound.models.lda:LinearDiscriminantAnalysis",
        settings(
            "solver shrinkage priors n_components store_covariance tol covariance_estimator "
            "threshold n_jobs verbose"
        ),
        _SCORES
        | _CONVERGENCE
        | private(sometimes(n_features_out=INTEGER))
        | sometimes(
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
        settings(
            "solver shrinkage priors reg_param store_covariance tol covariance_estimator n_jobs "
            "verbose"
        ),
        CLASSIFIER
        | _CONVERGENCE
        | always(
            priors=floats("k"),
            means=floats("k", "d"),
            scalings=each(floats(None)),
            rotations=each(floats("d", None)),
        )
        | sometimes(covariance=each(floats("d", "d"))),
    ),
    "LeastSquaresClassifier": Record(
        "riskbound.models.least_squares_classifier:LeastSquaresClassifier",
        settings("alpha fit_intercept class_weight tol n_jobs verbose"),
        _SCORES | _CONVERGENCE,
    ),
    "LinearRegression": Record(
        "riskbound.models.linear_regression:LinearRegression",
        settings("fit_intercept copy_X tol n_jobs positive alpha verbose"),
        INPUT
        | _CONVERGENCE
        | _REGRESSION
        | always(rank=or_none(INTEGER), singular=or_none(floats(None))),
    ),
    "Ridge": Record(
        "riskbound.models.ridge:Ridge", settings(_RIDGE_SETTINGS), _RIDGE | _STEPS_TAKEN
    ),
    "RidgeClassifier": Record(
        "riskbound.models.ridge:RidgeClassifier",
        settings(f"{_RIDGE_SETTINGS} class_weight"),
        _RIDGE | _SIGNS | _STEPS_TAKEN,
        _has_a_score_for_each_class,
    ),
    "RidgeCV": Record(
        "riskbound.models.ridge_cv:RidgeCV",
        settings(f"{_RIDGE_CV_SETTINGS} gcv_mode alpha_per_target"),
        _RIDGE | _CHOSEN_ALPHA,
    ),
    "RidgeClassifierCV": Record(
        "riskbound.models.ridge_cv:RidgeClassifierCV",
        settings(f"{_RIDGE_CV_SETTINGS} class_weight"),
        _RIDGE | _SIGNS | _CHOSEN_ALPHA,
        _has_a_score_for_each_class,
    ),
    "LogisticRegressionCV": Record(
        "riskbound.models.logistic_cv:LogisticRegressionCV",
        settings(
            "Cs alphas l1_ratios fit_intercept cv dual penalty scoring solver tol max_iter "
            "class_weight n_jobs verbose refit intercept_scaling random_state use_legacy_attributes"
        ),
        _SCORES
        | _CONVERGENCE
        | sometimes(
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
        settings(
            "loss activation batch_size learning_rate eta0 power_t tol max_iter shuffle "
            "fit_intercept class_weight random_state verbose n_jobs"
        ),
        _SCORES
        | _CONVERGENCE
        | sometimes(n_iter=INTEGER, error_history=each(NUMBER), eta0=NUMBER)
        # What `partial_fit` goes on from.
        | private(
            sometimes(
                listed=array(None),
                theta=floats(None, None),
                seen=of(tuple),
                rows=INTEGER,
                updates=INTEGER,
                bend=NUMBER,
            )
        ),
    ),
    **{
        name: Record(f"riskbound.objectives.priors:{name}", settings(fields))
        for name, fields in {
            "GaussianPrior": "mean precision",
            "LaplacePrior": "scale",
            "ElasticNetPrior": "l1 l2",
            "StudentTPrior": "df scale location",
        }.items()
    },
}
