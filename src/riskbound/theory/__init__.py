"""Statistical learning theory as plain functions: risk, capacity, and the bounds that join them."""

from riskbound.theory.betting import auc_lower_limit, betting_lower_limit
from riskbound.theory.binomial import binomial_upper_limit, disagreement_bound, occam_bound
from riskbound.theory.capacity import model_vc_dimension
from riskbound.theory.compression import compression_bound
from riskbound.theory.cover import logistic_cover, logistic_cover_bits
from riskbound.theory.empirical import empirical_risk
from riskbound.theory.growth import growth_function, vc_dimension
from riskbound.theory.operating import (
    allowed_losses,
    learn_then_test,
    precision_limit,
    rows_to_show,
)
from riskbound.theory.optimism import least_errors, least_loss
from riskbound.theory.pac_bayes import gibbs_bound, inverse_kl, pac_bayes_bound
from riskbound.theory.sample_size import rows_needed
from riskbound.theory.shattering import shatters, sine_labels, sine_shattering
from riskbound.theory.vc import vapnik_bound, vc_bound

__all__ = [
    "allowed_losses",
    "auc_lower_limit",
    "betting_lower_limit",
    "binomial_upper_limit",
    "compression_bound",
    "disagreement_bound",
    "empirical_risk",
    "gibbs_bound",
    "growth_function",
    "inverse_kl",
    "learn_then_test",
    "least_errors",
    "least_loss",
    "logistic_cover",
    "logistic_cover_bits",
    "model_vc_dimension",
    "occam_bound",
    "pac_bayes_bound",
    "precision_limit",
    "rows_needed",
    "rows_to_show",
    "shatters",
    "sine_labels",
    "sine_shattering",
    "vapnik_bound",
    "vc_bound",
    "vc_dimension",
]
