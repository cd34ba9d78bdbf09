"""Run scikit-learn's installed tests with riskbound's classes in place of its own.

    python tools/scikit_learn_tests.py [--patched] [MODULE ...] [pytest's options, after a module]

With --patched, scikit-learn's classes stay, under `patch_sklearn()`.
Only tests that name a replaced class are run. The status is 1 if one fails for no known cause.
"""

import inspect
import os
import re
import sys
import tempfile
from collections import Counter
from importlib import import_module

import pytest

from riskbound import patch_sklearn
from riskbound.interop.catalogue import MODULE_OF, our_class

MODULES = [
    "sklearn.svm.tests.test_svm",
    "sklearn.svm.tests.test_sparse",
    "sklearn.svm.tests.test_bounds",
    "sklearn.linear_model.tests.test_logistic",
    "sklearn.linear_model.tests.test_base",
    "sklearn.linear_model.tests.test_ridge",
    "sklearn.linear_model.tests.test_common",
    "sklearn.tests.test_discriminant_analysis",
]
# The deliberate differences, as of scikit-learn 1.9.1, and the tests that each one fails.
CAUSES = {
    "Input or options that scikit-learn refuses or warns of are accepted": """
        bad_input linearsvc_parameters check_solver_option large_sparse_matrix
        liblinear_with_large_values liblinear_multiclass_raises lr_penalty_l1ratio_incompatible
        raises_value_error_if_positive_and_sparse lda_predict lda_transform qda
        qda_covariance_estimator qda_regularization raises_value_error_on_one_sample_per_class
        regularization_limits_ridge_gcv ridge_fit_intercept_sparse_error
        ridge_fit_intercept_sparse_sag ridge_positive_error_test svc_invalid_break_ties_param
    """,
    "Nothing is deprecated": """
        probability_raises_futurewarning svc_nusvc_probA_probB_deprecated penalty_deprecated
        l1_ratio_None_deprecated logisticregression_warns_with_n_jobs lr_scoring_warns
        logisticregressioncv_warns_with_use_legacy_attributes
    """,
    "Negative weights are refused": """
        negative_weights_svc_leave_just_one_label negative_weights_svc_leave_two_labels
        negative_weight_equal_coeffs
    """,
    "scikit-learn's private attributes and functions": """
        tweak_params svc_raises_error_internal_representation logistic_cv_multinomial_score
        logreg_predict_proba_multinomial get_default_scorer
    """,
    "No set_callbacks": """
        logistic_regression_callback_support logistic_regression_callback_fitted_estimator
        logistic_regression_callback_support_warning
    """,
    "The workings of scikit-learn's solvers: steps, seeds, overwritten input": """
        linear_svm_convergence_warnings liblinear_dual_random_state inplace_data_preprocessing
        newton_cholesky_fallback_to_lbfgs n_iter lbfgs_solver_error
    """,
    "Ridge.solver_ names the method that ran": "ridge_regression",
    "An error comes sooner": "svc_nonfinite_params svr_errors hasattr_predict_proba",
    "LDA divides the scatter by rows − classes": "lda_orthogonality lda_store_covariance",
    "The intercept is not penalised": """
        dense_liblinear_intercept_handling sparse_liblinear_intercept_handling
    """,
    "No crammer_singer": "linearsvc_crammer_singer crammer_singer_binary",
    "Ties are always broken by score": "svc_ovr_tie_breaking",
    "A callable kernel is given only the support vectors": "custom_kernel_not_array_input",
}
UNKNOWN = "NO KNOWN CAUSE"
_CAUSE_OF = {f"test_{name}": cause for cause, names in CAUSES.items() for name in names.split()}
_NAMED = re.compile(rf"\b({'|'.join(MODULE_OF)})\b")


class Tally:
    """A pytest plugin that keeps the tests which name a replaced class, and notes their fate."""

    def __init__(self) -> None:
        self.passed, self.skipped, self.failed = 0, 0, Counter[str]()

    def pytest_collection_modifyitems(self, items):
        items[:] = filter(_names_ours, items)

    def pytest_runtest_logreport(self, report):
        if report.failed:
            name = report.nodeid.partition("[")[0].rpartition("::")[2]
            self.failed[_CAUSE_OF.get(name, f"{UNKNOWN}: {name}")] += 1
        elif report.skipped:
            self.skipped += 1
        elif report.when == "call":
            self.passed += 1


def _names_ours(item) -> bool:
    """In its body or its own arguments. The decorators hold those of its siblings too."""
    body = inspect.getsource(item.function).partition("def ")[2]
    arguments = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(_NAMED.search(text) for text in (body, *map(repr, arguments)))


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--patched"]:
        arguments = arguments[1:]
        patch_sklearn()
    else:  # Ours are all loaded first, since they derive from the classes that they replace.
        for name, ours in {name: our_class(name) for name in MODULE_OF}.items():
            setattr(import_module(f"sklearn.{MODULE_OF[name]}"), name, ours)
    tally = Tally()
    with tempfile.TemporaryDirectory() as folder:
        options = [
            "-q",
            "--tb=line",
            "--disable-warnings",
            "-p",
            "no:cacheprovider",
            "-c",
            os.devnull,
        ]
        pytest.main([*options, "--rootdir", folder, "--pyargs", *(arguments or MODULES)], [tally])
    ran = tally.passed + tally.failed.total()
    print(f"\n{tally.passed} of {ran} pass. {tally.skipped} more are skipped or expected to fail.")
    for cause, count in tally.failed.most_common():
        print(f"{count:5}  {cause}")
    return int(not ran or any(cause.startswith(UNKNOWN) for cause in tally.failed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
