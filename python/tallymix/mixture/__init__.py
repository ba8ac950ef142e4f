"""Learning profiles without labels: latent class models."""

from tallymix.mixture.estimator import LatentClassModel
from tallymix.mixture.selection import select

__all__ = ["LatentClassModel", "select"]
