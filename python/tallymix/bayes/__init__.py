"""Likelihoods, Bayes' rule, conjugate updates and a small sampler, on NumPy and SciPy alone.

>>> from tallymix import bayes
>>> print(f"{bayes.ppv(sensitivity=0.99, specificity=0.99, prevalence=0.02):.2f}")
0.67
"""

from .conjugate import BetaUpdate, DirichletUpdate, beta_update, dirichlet_update
from .likelihood import LikelihoodCurve, binomial_likelihood, likelihood_curve
from .matches import MatchEvidence, match_evidence
from .priors import JEFFREYS, UNIFORM, BetaPrior, fit_beta_prior, fit_dirichlet_prior
from .recapture import CaptureRecapture, capture_recapture
from .rules import finding_ppv, npv, posterior, ppv, total_probability
from .sampling import Chain, metropolis
from .screening import Screening, simulate_screening

__all__ = [
    "JEFFREYS",
    "UNIFORM",
    "BetaPrior",
    "BetaUpdate",
    "CaptureRecapture",
    "Chain",
    "DirichletUpdate",
    "LikelihoodCurve",
    "MatchEvidence",
    "Screening",
    "beta_update",
    "binomial_likelihood",
    "capture_recapture",
    "dirichlet_update",
    "finding_ppv",
    "fit_beta_prior",
    "fit_dirichlet_prior",
    "likelihood_curve",
    "match_evidence",
    "metropolis",
    "npv",
    "posterior",
    "ppv",
    "simulate_screening",
    "total_probability",
]
