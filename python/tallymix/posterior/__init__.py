"""The full posterior of a mixture, by Gibbs sampling."""

from tallymix.posterior.sampling import gibbs

__all__ = ["gibbs"]
