"""Figures. Each function draws on the axes or figure given, or on new ones, and returns them."""

from riskbound.plot.curves import convergence, error_functions, regularisation_path
from riskbound.plot.fisher import fisher_projection
from riskbound.plot.odds import odds_ratio_curve
from riskbound.plot.regions import decision_regions
from riskbound.plot.residuals import checks
from riskbound.plot.search import structural_risk

__all__ = [
    "checks",
    "convergence",
    "decision_regions",
    "error_functions",
    "fisher_projection",
    "odds_ratio_curve",
    "regularisation_path",
    "structural_risk",
]
