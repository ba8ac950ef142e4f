"""Plots. Each draws on the given matplotlib axis, or a new one, and returns it."""

from .bayes import beta_update, likelihood_curve, ppv

__all__ = ["beta_update", "likelihood_curve", "ppv"]
