"""Basis functions φ(x), which let a linear model draw curved boundaries."""

from riskbound.basis.bins import BinBasis
from riskbound.basis.centroids import CentroidBasis
from riskbound.basis.gaussian import GaussianBasis
from riskbound.basis.interactions import InteractionBasis
from riskbound.basis.nystroem import NystroemBasis
from riskbound.basis.polynomial import PolynomialBasis
from riskbound.basis.sigmoid import SigmoidBasis
from riskbound.basis.spline import SplineBasis
from riskbound.basis.text import TextBasis

__all__ = [
    "BinBasis",
    "CentroidBasis",
    "GaussianBasis",
    "InteractionBasis",
    "NystroemBasis",
    "PolynomialBasis",
    "SigmoidBasis",
    "SplineBasis",
    "TextBasis",
]
