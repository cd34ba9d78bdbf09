"""The only classes that a model file can hold.

A file names a class by its key here. Keys are for ever; the places they point to may move.
An instance is saved as its `vars`, which must hold plain values or other listed instances.
A class that keeps more than it should save has `_to_data` and `_from_data` instead.
"""

from functools import cache
from importlib import import_module

_CLASSES = {
    "CertifiedClassifier": "riskbound.certification.classifier:CertifiedClassifier",
    "Certificate": "riskbound.certification.certificate:Certificate",
    "Fingerprint": "riskbound.certification.fingerprint:Fingerprint",
    "FingerprintPart": "riskbound.certification.fingerprint:Part",
    "Costs": "riskbound.certification.costs:Costs",
    "Evidence": "riskbound.certification.evidence:Evidence",
    "Thresholded": "riskbound.certification.costs:Thresholded",
    "Subsampled": "riskbound.certification.subsampled:Subsampled",
    "LogisticRegression": "riskbound.models.logistic:LogisticRegression",
    "LogitFit": "riskbound.formula.fit:LogitFit",
    "SVC": "riskbound.models.svc:SVC",
    "DeltaRuleClassifier": "riskbound.models.delta_rule:DeltaRuleClassifier",
    "LeastSquaresClassifier": "riskbound.models.least_squares_classifier:LeastSquaresClassifier",
    "LinearDiscriminantAnalysis": "riskbound.models.lda:LinearDiscriminantAnalysis",
    "LinearRegression": "riskbound.models.linear_regression:LinearRegression",
    "LinearSVC": "riskbound.models.linear_svc:LinearSVC",
    "QuadraticDiscriminantAnalysis": "riskbound.models.qda:QuadraticDiscriminantAnalysis",
    "PolynomialBasis": "riskbound.basis.polynomial:PolynomialBasis",
    "GaussianBasis": "riskbound.basis.gaussian:GaussianBasis",
    "SigmoidBasis": "riskbound.basis.sigmoid:SigmoidBasis",
    "NystroemBasis": "riskbound.basis.nystroem:NystroemBasis",
    "ElasticNetPrior": "riskbound.objectives.priors:ElasticNetPrior",
    "GaussianPrior": "riskbound.objectives.priors:GaussianPrior",
    "LaplacePrior": "riskbound.objectives.priors:LaplacePrior",
    "StudentTPrior": "riskbound.objectives.priors:StudentTPrior",
    "TableEncoder": "riskbound.tables.encoder:TableEncoder",
    "CategoryColumn": "riskbound.tables.categorical:CategoryColumn",
    "DateColumn": "riskbound.tables.dates:DateColumn",
    "NumberColumn": "riskbound.tables.numeric:NumberColumn",
    "Layout": "riskbound.tables.layout:Layout",
    "sklearn.Pipeline": "sklearn.pipeline:Pipeline",
    "sklearn.MaxAbsScaler": "sklearn.preprocessing:MaxAbsScaler",
    "sklearn.MinMaxScaler": "sklearn.preprocessing:MinMaxScaler",
    "sklearn.Normalizer": "sklearn.preprocessing:Normalizer",
    "sklearn.RobustScaler": "sklearn.preprocessing:RobustScaler",
    "sklearn.StandardScaler": "sklearn.preprocessing:StandardScaler",
    "sklearn.MissingIndicator": "sklearn.impute:MissingIndicator",
    "sklearn.SimpleImputer": "sklearn.impute:SimpleImputer",
}


@cache
def class_named(name: str) -> type | None:
    if name not in _CLASSES:
        return None
    module, _, attribute = _CLASSES[name].partition(":")
    return getattr(import_module(module), attribute)


@cache
def name_of(cls: type) -> str | None:
    """None for a subclass too, since it would come back as its parent."""
    homonyms = (name for name, home in _CLASSES.items() if home.endswith(f":{cls.__name__}"))
    return next((name for name in homonyms if class_named(name) is cls), None)
