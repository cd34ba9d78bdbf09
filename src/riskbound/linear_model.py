"""Linear models, under the names that they have in `sklearn.linear_model`."""

from typing import TYPE_CHECKING

from riskbound.interop.catalogue import namespace

if TYPE_CHECKING:
    from riskbound import LinearRegression as LinearRegression
    from riskbound import LogisticRegression as LogisticRegression

__all__, __getattr__, __dir__ = namespace("linear_model")
