"""Plots. Each draws on the given matplotlib axis, or a new one, and returns it."""

from .assignments import calibration, certainty, confusion, evidence
from .bayes import beta_update, likelihood_curve, ppv
from .clusters import oncoprint, profiles
from .fit import dependence, predictive, selection

__all__ = [
    "beta_update",
    "calibration",
    "certainty",
    "confusion",
    "dependence",
    "evidence",
    "likelihood_curve",
    "oncoprint",
    "ppv",
    "predictive",
    "profiles",
    "selection",
]
