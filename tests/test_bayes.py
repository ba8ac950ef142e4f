"""tallymix.bayes against published figures, exact arithmetic and SciPy."""

import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from tallymix import bayes
from tallymix.bayes.conjugate import beta_interval, log_evidence_of_sequence


def test_textbook_figures():
    assert round(bayes.binomial_likelihood(4, 10, 0.5), 7) == 0.2050781
    assert bayes.total_probability([0.8, 0.2], [0.99, 0.01]) == pytest.approx(0.794)
    assert round(bayes.ppv(0.99, 0.99, 0.02), 2) == 0.67
    assert round(bayes.npv(0.99, 0.99, 0.02), 4) == 0.9998
    assert bayes.match_evidence(1e-6, 3e8).expected_false_matches == pytest.approx(300)
    assert bayes.match_evidence(1e-6, 3e8).posterior == pytest.approx(1 / 301)
    assert round(bayes.finding_ppv(0.1, teams=10), 4) == 0.2169
    assert bayes.finding_ppv(0.1, teams=10, bias=0.1) < bayes.finding_ppv(0.1, teams=10)
    assert bayes.capture_recapture(100, 100, 33).estimate == pytest.approx(100 / 0.33)


@pytest.mark.parametrize(
    ("power", "odds", "bias", "printed"),
    [
        (0.80, 1, 0.1, 0.85),
        (0.95, 2, 0.3, 0.85),
        (0.80, 1 / 3, 0.4, 0.41),
        (0.20, 1 / 5, 0.2, 0.23),
        (0.20, 1 / 5, 0.8, 0.17),
        (0.80, 1 / 10, 0.3, 0.20),
        (0.20, 1 / 10, 0.3, 0.12),
        (0.20, 1 / 1000, 0.8, 0.0010),
        (0.20, 1 / 1000, 0.2, 0.0015),
    ],
)
def test_ioannidis_table_4(power, odds, bias, printed):
    assert float(f"{bayes.finding_ppv(odds / (1 + odds), power, bias=bias):.2g}") == printed


def test_rules_survive_extremes():
    assert_allclose(bayes.posterior([1e-200, 3e-200, 0], [1e-200, 1e-200, 1]), [0.25, 0.75, 0])
    assert bayes.ppv(1e-200, 1, 1e-200) == 1
    assert bayes.finding_ppv(1e-20, power=1, alpha=1e-20) == pytest.approx(0.5)
    assert_allclose(bayes.binomial_likelihood(0, 10, 1e-20, log=True), -1e-19)
    assert_allclose(
        bayes.binomial_likelihood(1, 5000, 0.5, log=True), math.log(5000) - 5000 * math.log(2)
    )
    assert_allclose(
        bayes.binomial_likelihood(5e11, 1e12, 0.5, log=True), -math.log(math.pi * 5e11) / 2
    )


def test_dice_screening_approaches_bayes_rule():
    rates = 5 / 6, 5 / 6, [1 / 6, 1 / 2]
    screen = bayes.simulate_screening(*rates, n=10**6, random_state=1)
    assert_allclose(bayes.ppv(*rates), [1 / 2, 5 / 6])
    assert_allclose(screen.ppv, bayes.ppv(*rates), atol=0.004)
    assert_allclose(screen.npv, bayes.npv(*rates), atol=0.004)
    assert_array_equal(screen.ppv, bayes.simulate_screening(*rates, n=10**6, random_state=1).ppv)


@pytest.mark.parametrize(
    ("prior", "expected"), [((10, 10), (43, 77)), (bayes.JEFFREYS, (33.5, 67.5))]
)
def test_beta_update_of_33_in_100(prior, expected):
    update = bayes.beta_update(33, 100, *prior)
    assert (update.a, update.b) == expected
    assert_allclose(update.mean, stats.beta.mean(*expected))
    assert_allclose(update.interval(0.9), stats.beta.interval(0.9, *expected))
    assert_allclose(update.log_evidence, stats.betabinom.logpmf(33, 100, *prior))
    assert_allclose(update.predictive(range(6), 5), stats.betabinom.pmf(range(6), 5, *expected))


def test_dirichlet_update_matches_scipy():
    counts, alpha = np.array([[5, 0, 2], [1, 300, 9]]), np.array([0.5, 2, 150])
    update = bayes.dirichlet_update(counts, alpha)
    reference = stats.dirichlet_multinomial
    assert_allclose(update.log_evidence, reference.logpmf(counts, alpha, counts.sum(axis=1)))
    assert_allclose(update.predictive([1, 2, 0]), reference.pmf([1, 2, 0], counts + alpha, 3))
    others = update.alpha.sum(axis=1, keepdims=True) - update.alpha
    assert_allclose(update.interval(), stats.beta.interval(0.95, update.alpha, others))


def urn_log_probability(counts, alpha):
    urn, probability = [Fraction(weight) for weight in alpha], Fraction(1)
    for level, count in enumerate(counts):
        for _ in range(count):
            probability *= urn[level] / sum(urn)
            urn[level] += 1
    return math.log(probability)


@pytest.mark.parametrize("scale", [1e-9, 1, 99, 100, 1e5, 1e15])
def test_sequence_evidence_matches_an_exact_urn(scale):
    rng = np.random.default_rng(0)
    counts, alpha = rng.integers(0, 9, (3, 6)), scale * rng.uniform(1, 2, 6)
    features = [slice(*ends) for ends in itertools.pairwise([0, 2, 3, 6])]
    expected = [[urn_log_probability(row[f], alpha[f]) for f in features] for row in counts]
    actual = log_evidence_of_sequence(counts, alpha, np.array([0, 2, 3]))
    assert_allclose(actual, expected, rtol=0, atol=1e-11)


def test_zero_pseudo_counts_are_point_masses():
    evidence = log_evidence_of_sequence([[0, 3], [1, 3], [0, 0]], [0, 2], np.array([0]))
    assert_array_equal(evidence[:, 0], [0, -np.inf, 0])
    assert_array_equal(beta_interval([0, 2, 0], [2, 0, 0], 0.9), [[0, 1, 0], [0, 1, 1]])


def test_fitted_priors_recover_the_truth_and_maximise_the_evidence():
    rng = np.random.default_rng(0)
    k = rng.binomial(40, rng.beta(2, 6, 2000))
    prior = bayes.fit_beta_prior(k, 40)
    assert_allclose(prior, (2, 6), rtol=0.1)
    for nudge in itertools.product([0.999, 1.001], repeat=2):
        nudged = stats.betabinom.logpmf(k, 40, *np.multiply(prior, nudge)).sum()
        assert nudged < stats.betabinom.logpmf(k, 40, *prior).sum()
    counts = rng.multinomial(30, rng.dirichlet([0.3, 1, 4], 2000))
    assert_allclose(bayes.fit_dirichlet_prior(counts), [0.3, 1, 4], rtol=0.1)


def test_identical_groups_are_pooled():
    prior = bayes.fit_beta_prior([3] * 20, 10)
    assert bayes.beta_update(10, 10, *prior).mean == pytest.approx(0.3, abs=0.001)


@pytest.mark.parametrize(("k", "n"), [(4, 10), (3, 10**12)])
def test_binomial_curve_ends_at_the_likelihood_ratio_cutoff(k, n):
    curve = bayes.likelihood_curve(k, n)
    assert curve.low < curve.mle == k / n < curve.high
    ratios = stats.binom.pmf(k, n, [curve.low, curve.high]) / stats.binom.pmf(k, n, k / n)
    assert_allclose(-2 * np.log(ratios), stats.chi2.ppf(0.95, 1))


@pytest.mark.parametrize("centre", [0, 1e9])
def test_normal_curve_gives_the_z_interval(centre):
    data = np.random.default_rng(0).normal(centre, 1, 25)
    curve = bayes.likelihood_curve(data, distribution=stats.norm, bounds=(-2e9, 2e9))
    assert curve.mle == pytest.approx(data.mean(), rel=0, abs=1e-5)
    expected = stats.norm.interval(0.95, data.mean(), 1 / 5)
    assert_allclose([curve.low, curve.high], expected, rtol=0, atol=1e-5)


def test_maximum_at_a_cliff_or_a_bound():
    cliff = bayes.likelihood_curve(
        [1, 3.14], distribution=lambda top: stats.uniform(0, top), bounds=(0, 50)
    )
    assert_allclose([cliff.low, cliff.mle], 3.14)
    none = bayes.likelihood_curve(0, 10)
    assert none.low == none.mle == 0


@pytest.mark.parametrize("recaptured", [0, 1, 6, 15])
def test_recapture_interval_matches_a_scan_of_sizes(recaptured):
    sizes = np.arange(35 - recaptured, 4000)
    law = stats.hypergeom(sizes[:, None], 20, 15).pmf(np.arange(16))
    kept = (law[:, : recaptured + 1].sum(axis=1) > 0.1) & (law[:, recaptured:].sum(axis=1) > 0.1)
    result = bayes.capture_recapture(20, 15, recaptured)
    assert result.interval(0.8) == (sizes[kept][0], sizes[kept][-1] if recaptured else np.inf)
    assert sizes[kept][0] <= result.estimate <= sizes[kept][-1]


def test_metropolis_matches_the_conjugate_posterior():
    def log_density(p):
        return (33 + 9) * math.log(p) + (67 + 9) * math.log1p(-p) if 0 < p < 1 else -math.inf

    chain = bayes.metropolis(log_density, 0.9, 20_000, random_state=0)
    exact = bayes.beta_update(33, 100, 10, 10)
    assert abs(chain.mean - exact.mean) < 4 * chain.standard_error < 0.004
    assert_allclose(chain.interval(), exact.interval(), atol=0.006)


def test_metropolis_tunes_each_parameter_and_repeats():
    scales = np.array([1e-6, 1e4])
    first, second = (
        bayes.metropolis(lambda x: -((x / scales) ** 2).sum() / 2, [0, 0], 4000, random_state=0)
        for _ in range(2)
    )
    assert_allclose(first.draws.std(axis=0), scales, rtol=0.1)
    assert_array_equal(first.draws, second.draws)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (bayes.binomial_likelihood, (10, 4, 0.5), "k must be at most n"),
        (bayes.binomial_likelihood, (1.5, 4, 0.5), "k must be a whole number"),
        (bayes.ppv, (99, 0.9, 0.1), "sensitivity must be a probability"),
        (bayes.ppv, (0.9, 1, 0), "no test is ever positive"),
        (bayes.npv, (0.9, 0.9, np.nan), "prevalence must be finite"),
        (bayes.npv, ([0.9] * 2, [0.9] * 3, 0.1), r"specificity \(3,\)"),
        (bayes.posterior, ([1, 1], [0.2, 0.2]), "priors must sum to 1"),
        (bayes.posterior, ([0, 1], [1, 0]), "impossible under every"),
        (bayes.finding_ppv, (0.1, 0.8, 0.05, 0, 0), "teams must"),
        (bayes.beta_update, (1, 2, 0), "a must be above 0"),
        (bayes.dirichlet_update, (3,), "counts must have two or more"),
        (bayes.fit_beta_prior, (3, 10), "two or more groups"),
        (bayes.capture_recapture, (5, 9, 6), "recaptured must be at most"),
        (bayes.likelihood_curve, ([1, 2],), "give either n"),
        (bayes.metropolis, (lambda x: -np.inf, 0), "start must lie"),
        (bayes.metropolis, (lambda x: np.nan, 0), "log_density gave nan"),
        (beta_interval, (1, 1, 95), "level must"),
    ],
)
def test_impossible_arguments_are_refused_by_name(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


def test_results_print_the_same_after_pickling():
    for result in [
        bayes.beta_update([[1], [2]], [5, 9]),
        bayes.dirichlet_update([1, 2, 3]),
        bayes.capture_recapture(50, 40, [0, 7]),
        bayes.match_evidence(1e-6, 1000),
        bayes.simulate_screening(0.9, 1, 0, random_state=0),
        bayes.likelihood_curve(4, 10),
        bayes.metropolis(lambda x: -x * x, 0, 50, random_state=0),
    ]:
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert "np.float" not in repr(result)
