"""The Bayes plots draw the right numbers, on the axis they are given."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from tallymix import bayes, plot


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_narrow_likelihood_fills_the_view(ax):
    curve = bayes.likelihood_curve(30, 10**6)
    assert plot.likelihood_curve(curve, ax) is ax
    x, height = ax.lines[0].get_data()
    assert x[height.argmax()] == pytest.approx(curve.mle)
    assert ax.get_xlim()[0] < curve.low < curve.high < ax.get_xlim()[1] < 1e-3


def test_posterior_is_prior_times_likelihood(ax):
    assert plot.beta_update(bayes.beta_update(33, 100, 10, 10), ax) is ax
    x = ax.lines[0].get_xdata()
    prior, likelihood, posterior = (line.get_ydata() for line in ax.lines)
    product = prior * likelihood
    assert_allclose(posterior, product / np.trapezoid(product, x), atol=0.01)


def test_ppv_follows_bayes_rule(ax):
    assert plot.ppv(0.9, 0.8, ax) is ax
    prevalence, value = ax.lines[0].get_data()
    assert_allclose(value, 0.9 * prevalence / (0.9 * prevalence + 0.2 * (1 - prevalence)))


def test_many_updates_are_refused(ax):
    with pytest.raises(ValueError, match="one update"):
        plot.beta_update(bayes.beta_update([1, 2], 5), ax)
