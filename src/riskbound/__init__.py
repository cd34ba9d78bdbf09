"""Fast logistic regression and support vector machines, with a certified bound on their error."""

from importlib import import_module
from typing import TYPE_CHECKING

from riskbound.runtime.version import __version__ as __version__

if TYPE_CHECKING:
    from riskbound.basis.scorecard import Scorecard as Scorecard
    from riskbound.certification.certificate import Certificate as Certificate
    from riskbound.certification.certify import apply_threshold as apply_threshold
    from riskbound.certification.certify import certify as certify
    from riskbound.certification.classifier import CertifiedClassifier as CertifiedClassifier
    from riskbound.certification.observe import observe as observe
    from riskbound.formats.export.writing import export as export
    from riskbound.formats.model_file import load as load
    from riskbound.formats.model_file import save as save
    from riskbound.formula.logit import logit as logit
    from riskbound.inference.separation import SeparationWarning as SeparationWarning
    from riskbound.interop.conversion import to_sklearn as to_sklearn
    from riskbound.interop.patch import patch_sklearn as patch_sklearn
    from riskbound.interop.patch import unpatch_sklearn as unpatch_sklearn
    from riskbound.interop.skl2onnx import register_skl2onnx as register_skl2onnx
    from riskbound.models.delta_rule import DeltaRuleClassifier as DeltaRuleClassifier
    from riskbound.models.lda import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from riskbound.models.least_squares_classifier import (
        LeastSquaresClassifier as LeastSquaresClassifier,
    )
    from riskbound.models.linear_regression import LinearRegression as LinearRegression
    from riskbound.models.linear_svc import LinearSVC as LinearSVC
    from riskbound.models.linear_svr import LinearSVR as LinearSVR
    from riskbound.models.logistic import LogisticRegression as LogisticRegression
    from riskbound.models.logistic_cv import LogisticRegressionCV as LogisticRegressionCV
    from riskbound.models.nu_svc import NuSVC as NuSVC
    from riskbound.models.one_class import OneClassSVM as OneClassSVM
    from riskbound.models.qda import QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis
    from riskbound.models.ridge import Ridge as Ridge
    from riskbound.models.ridge import RidgeClassifier as RidgeClassifier
    from riskbound.models.ridge_cv import RidgeClassifierCV as RidgeClassifierCV
    from riskbound.models.ridge_cv import RidgeCV as RidgeCV
    from riskbound.models.svc import SVC as SVC
    from riskbound.models.svr import SVR as SVR
    from riskbound.models.svr import NuSVR as NuSVR
    from riskbound.models.tuning.searches import GridSearchCV as GridSearchCV
    from riskbound.models.tuning.searches import RandomizedSearchCV as RandomizedSearchCV
    from riskbound.monitoring.monitor import Monitor as Monitor
    from riskbound.objectives.priors import ElasticNetPrior as ElasticNetPrior
    from riskbound.objectives.priors import GaussianPrior as GaussianPrior
    from riskbound.objectives.priors import LaplacePrior as LaplacePrior
    from riskbound.objectives.priors import StudentTPrior as StudentTPrior
    from riskbound.report import write_report as write_report
    from riskbound.runtime.errors import DataWarning as DataWarning
    from riskbound.runtime.errors import InputError as InputError
    from riskbound.tables.encoder import TableEncoder as TableEncoder
    from riskbound.tables.read import read_table as read_table

# Names load on first use, so that `riskbound --help` does not wait for Numba and scikit-learn.
_HOMES = {
    "Certificate": "certification.certificate",
    "CertifiedClassifier": "certification.classifier",
    "DataWarning": "runtime.errors",
    "DeltaRuleClassifier": "models.delta_rule",
    "ElasticNetPrior": "objectives.priors",
    "GaussianPrior": "objectives.priors",
    "GridSearchCV": "models.tuning.searches",
    "InputError": "runtime.errors",
    "LaplacePrior": "objectives.priors",
    "LeastSquaresClassifier": "models.least_squares_classifier",
    "LinearDiscriminantAnalysis": "models.lda",
    "LinearRegression": "models.linear_regression",
    "LinearSVC": "models.linear_svc",
    "LinearSVR": "models.linear_svr",
    "LogisticRegression": "models.logistic",
    "LogisticRegressionCV": "models.logistic_cv",
    "Monitor": "monitoring.monitor",
    "NuSVC": "models.nu_svc",
    "NuSVR": "models.svr",
    "OneClassSVM": "models.one_class",
    "QuadraticDiscriminantAnalysis": "models.qda",
    "RandomizedSearchCV": "models.tuning.searches",
    "Ridge": "models.ridge",
    "RidgeCV": "models.ridge_cv",
    "RidgeClassifier": "models.ridge",
    "RidgeClassifierCV": "models.ridge_cv",
    "SVC": "models.svc",
    "SVR": "models.svr",
    "Scorecard": "basis.scorecard",
    "SeparationWarning": "inference.separation",
    "StudentTPrior": "objectives.priors",
    "TableEncoder": "tables.encoder",
    "apply_threshold": "certification.certify",
    "certify": "certification.certify",
    "observe": "certification.observe",
    "export": "formats.export.writing",
    "load": "formats.model_file",
    "logit": "formula.logit",
    "patch_sklearn": "interop.patch",
    "read_table": "tables.read",
    "register_skl2onnx": "interop.skl2onnx",
    "save": "formats.model_file",
    "to_sklearn": "interop.conversion",
    "unpatch_sklearn": "interop.patch",
    "write_report": "report",
}
_MODULES = ("basis", "discriminant_analysis", "linear_model", "plot", "svm", "theory")
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"riskbound.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'riskbound' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"riskbound.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
