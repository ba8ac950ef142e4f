"""Whole fits, single iterations, and what the default settings cost."""

import cohorts
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from shapes import binary, categorical, plain
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score
from stepmix import StepMix

import tallymix as tm

GROUP = "Fits, and default settings"
pytestmark = pytest.mark.filterwarnings("ignore")


def stepmix(clusters, measurement, **options):
    return StepMix(clusters, measurement=measurement, random_state=0, progress_bar=0, **options)


def passes(X, number):
    options = {"alpha": 0, "burden": False, "n_init": 1, "tol": 0, "random_state": 0}
    return lambda: tm.LatentClassModel(8, max_iter=number, **options).fit(X).n_iter_


@pytest.mark.parametrize(
    ("work", "measurement", "floor"),
    [
        ("50,000 x 512", "bernoulli", 30),
        ("50,000 x 512, 5% missing", "bernoulli_nan", 150),
        ("50,000 x 256 three-level", "categorical", 150),
    ],
)
def test_em_iteration(race, work, measurement, floor):
    cells, _ = categorical(50_000, 256) if measurement == "categorical" else binary(50_000, 512)
    cells = cells.astype(float)
    if "missing" in work:
        cells[np.random.default_rng(0).random(cells.shape) < 0.05] = np.nan

    def theirs(number):
        return lambda: stepmix(8, measurement, max_iter=number, abs_tol=0).fit(cells).n_iter_

    def all_were_run(*iterations):
        assert iterations == (105, 8)

    X = tm.FeatureMatrix(cells)
    sides = (passes(X, 105), passes(X, 5), 100), "StepMix", (theirs(8), theirs(2), 6)
    race(f"EM iteration, {work}, K=8", *sides, check=all_were_run, floor=floor, headline=True)


def test_gibbs_sweep(race):
    X = tm.FeatureMatrix(binary(50_000, 512)[0])

    def sweeps(number):
        return lambda: tm.gibbs(X, 8, draws=number, warmup=0, chains=1, random_state=0).shares.size

    def all_were_run(*steps):
        assert steps == (8 * 405, 105)

    ours, theirs = (sweeps(405), sweeps(5), 400), (passes(X, 105), passes(X, 5), 100)
    work = "Gibbs sweep, 50,000 x 512, K=8"
    race(work, ours, "our EM iteration", theirs, check=all_were_run, floor=0.67)


def test_election(race, data):
    items = pd.read_csv(data / "polca/election.csv").iloc[:, :12]
    codes = items.to_numpy(float) - 1
    ours = tm.LatentClassModel(4, alpha=0, burden=False, n_init=20, random_state=0)
    peer = stepmix(4, "categorical_nan", n_init=20)

    def same_maximum(*fits):
        assert fits[0].log_likelihood_ == pytest.approx(fits[1].score(codes) * len(codes), abs=0.01)

    sides = lambda: ours.fit(items), "StepMix", lambda: peer.fit(codes)
    race("election, K=4, 20 starts", *sides, check=same_maximum, floor=100, headline=True)


def test_hapmap(race, data):
    genotypes, labels = cohorts.hapmap(data)
    ours, peer = tm.LatentClassModel(7, random_state=0), stepmix(7, "categorical_nan")

    def no_worse(*fits):
        found = [adjusted_mutual_info_score(labels, fit.predict(genotypes)) for fit in fits]
        assert found[0] >= found[1]

    sides = lambda: ours.fit(genotypes), "StepMix, one start", lambda: peer.fit(genotypes)
    race("default clustering of HapMap3, K=7", *sides, check=no_worse, floor=20, headline=True)


def test_tcga(race, data):
    X, labels = cohorts.cancer_types(data)
    test, peer = slice(None, None, 9), LogisticRegression()

    def both_learn(*fits):
        assert min(fit.score(X[test], labels[test]) for fit in fits) > 0.5

    ours = tm.ProfileClassifier()
    sides = lambda: ours.fit(X, labels), "`LogisticRegression`", lambda: peer.fit(X, labels)
    race("default classifier on TCGA", *sides, check=both_learn, floor=5, headline=True)


@pytest.mark.parametrize("gaps", ["complete", "three panels", "1% scattered gaps"])
def test_default_scoring(race, gaps):
    random, (rows, features) = np.random.default_rng(0), (100_000, 2048)
    log_odds = logit(random.uniform(0.1, 0.4, (8, features))).astype(np.float32)
    labels, offsets = random.integers(8, size=rows), random.normal(0, 0.5, (rows, 1))
    chances = expit(log_odds[labels] + offsets.astype(np.float32))
    cells = (random.random(chances.shape, np.float32) < chances).astype(np.int8)
    if gaps == "three panels":
        cells[::3, 1500:] = cells[1::3, :300] = -1
    elif gaps != "complete":
        cells[random.random(cells.shape, np.float32) < 0.01] = -1
    X = tm.FeatureMatrix(cells, missing=-1)
    ours, peer = (model.fit(X[:5000], labels[:5000]) for model in (tm.ProfileClassifier(), plain()))

    def both_right(*found):
        assert ours.burden_
        assert min((each.argmax(axis=1) == labels).mean() for each in found) > 0.9

    sides = lambda: ours.predict_proba(X), "our plain model", lambda: peer.predict_proba(X)
    work = f"default scoring, 100,000 x 2,048, {gaps}"
    race(work, *sides, check=both_right, floor=None if "scattered" in gaps else 0.67)
