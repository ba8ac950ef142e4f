"""The worked examples and exercises of Bernoulli and categorical likelihoods."""

import numpy as np
import pytest

import tallymix as tm


def column(**counts):
    return np.repeat(list(counts), list(counts.values()))[:, None]


@pytest.mark.parametrize(("theta", "likelihood"), [(0.2, 0.00167772), (0.3, 0.00222357)])
def test_three_mutated_of_ten(theta, likelihood):
    X, profiles = [[1]] * 3 + [[0]] * 7, tm.Profiles.bernoulli([[theta]])
    assert np.exp(tm.count(X).log_likelihood(profiles)) == pytest.approx(likelihood, abs=5e-9)
    assert np.exp(profiles.log_likelihood(X).sum()) == pytest.approx(likelihood, abs=5e-9)


def test_likelihood_of_a_three_level_feature():
    profiles = tm.Profiles.categorical([[[0.5, 0.3, 0.2]]], levels=list("ABC"))
    found = tm.count(column(A=5, B=4, C=3)).log_likelihood(profiles)
    assert np.exp(found) == pytest.approx(0.000002025, rel=1e-12)


def test_the_estimate_is_the_observed_proportions_and_an_unseen_level_gets_zero():
    counts = tm.count(tm.FeatureMatrix(column(A=5, B=4, C=3), levels=list("ABCD")))
    table = counts.mle().to_frame()
    assert table.level.tolist() == list("ABCD")
    assert table.probability.tolist() == pytest.approx([0.4167, 0.3333, 0.25, 0], abs=5e-5)
    expected = sum(n * np.log(n / 12) for n in (5, 4, 3))
    assert counts.log_likelihood(counts.mle()) == pytest.approx(expected)


def test_one_observation_across_two_clusters():
    table = [[0.6, 0.3, 0.1], [0.2, 0.7, 0.1]]
    profiles = tm.Profiles.categorical([table], levels=list("ABC"), prevalence=[0.4, 0.6])
    assert np.exp(profiles.contributions([["B"]])).ravel() == pytest.approx([0.3, 0.7])
    assert profiles.posterior([["B"]])[0] == pytest.approx([0.2222, 0.7778], abs=5e-5)


@pytest.mark.parametrize(("ones", "rows"), [(3, 10), (2, 8), (0, 5), (5, 5)])
def test_the_bernoulli_estimate_is_the_positive_fraction(ones, rows):
    profiles = tm.count([[1]] * ones + [[0]] * (rows - ones)).mle()
    assert profiles.to_frame().probability.tolist() == [(rows - ones) / rows, ones / rows]


def test_counts_of_six_two_and_none():
    X = tm.FeatureMatrix(column(A=6, B=2), levels=list("ABC"))
    assert tm.count(X).mle().to_frame().probability.tolist() == [0.75, 0.25, 0]


def test_one_hot_indicators_waste_probability_on_impossible_rows():
    one_hot = np.repeat(np.eye(3, dtype=int), [5, 4, 3], axis=0)
    indicators, categorical = tm.count(one_hot).mle(), tm.count(column(A=5, B=4, C=3)).mle()
    assert np.exp(indicators.log_likelihood([[1, 1, 0]])) == pytest.approx(5 / 12 * 4 / 12 * 9 / 12)
    assert np.exp(categorical.log_likelihood(column(A=1, B=1, C=1))).sum() == pytest.approx(1)


def test_a_negative_observation_contributes_one_minus_theta():
    found = tm.Profiles.bernoulli([[0.2], [0.9]]).contributions([[0]])
    assert np.exp(found).ravel() == pytest.approx([0.8, 0.1])


def test_a_count_on_a_zero_probability_is_impossible():
    profiles = tm.Profiles.categorical([[[0.5, 0.5, 0]]], levels=list("ABC"))
    assert tm.count(column(A=1, C=1)).log_likelihood(profiles) == -np.inf


def test_a_cluster_with_no_observation_has_likelihood_one_and_no_estimate():
    counts = tm.count([[1, 0], [0, np.nan]], ["a", "b"])
    profiles = counts.mle()
    assert profiles.to_frame().probability.isna().tolist() == [False] * 6 + [True] * 2
    assert counts.log_likelihood(profiles)[1, 1] == 0
    with pytest.raises(ValueError, match="cluster 'b' has no observation of feature 1"):
        profiles.log_likelihood([[1, 0]])
