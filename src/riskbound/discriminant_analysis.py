"""Discriminants, under the names that they have in `sklearn.discriminant_analysis`."""

from typing import TYPE_CHECKING

from riskbound.interop.catalogue import namespace

if TYPE_CHECKING:
    from riskbound import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from riskbound import QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis

__all__, __getattr__, __dir__ = namespace("discriminant_analysis")
