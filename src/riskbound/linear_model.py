"""Linear models, under the names that they have in `sklearn.linear_model`."""

from typing import TYPE_CHECKING

from riskbound.interop.catalogue import namespace

if TYPE_CHECKING:
    from riskbound import LinearRegression as LinearRegression
    from riskbound import LogisticRegression as LogisticRegression
    from riskbound import LogisticRegressionCV as LogisticRegressionCV
    from riskbound import Ridge as Ridge
    from riskbound import RidgeClassifier as RidgeClassifier
    from riskbound import RidgeClassifierCV as RidgeClassifierCV
    from riskbound import RidgeCV as RidgeCV

__all__, __getattr__, __dir__ = namespace("linear_model")
