"""Chooses the starts and the burden of a fit, and hands them to the EM driver in Rust."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from tallymix import _core
from tallymix.burden import candidates, is_uneven
from tallymix.checks import Array, next_seed
from tallymix.counts import Counts, count_codes
from tallymix.labels import cluster_sizes
from tallymix.leave_one_out import leave_one_out
from tallymix.mixture import spectral
from tallymix.mixture.covariates import standardiser
from tallymix.mixture.data import START_ROWS, Data
from tallymix.model import Model
from tallymix.profiles import Profiles
from tallymix.scoring import Burden

THAW_ROUNDS = 6


class Starts(NamedTuple):
    """What became of the starts of a fit."""

    tried: int
    #: Those that did well enough in a short run to be run to the end.
    finished: int
    #: Of those, the ones that reached the best fit.
    at_best: int
    failed: int
    #: How often merging two clusters and splitting another improved the best fit.
    repairs: int


@dataclass(frozen=True)
class Settings:
    clusters: int
    #: `None` for empirical Bayes.
    alpha: float | None
    burden: Any
    #: `None` to choose by the shape of the data.
    n_init: int | None
    max_iter: int
    tol: float
    threads: int | None
    progress: Callable[[int], None] | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    #: (clusters, terms), with zeros for the first cluster.
    coefficients: Array | None
    log_likelihood: float
    #: What the starts were ranked by.
    score: float
    passes: int
    converged: bool
    starts: Starts

    def log_priors(self, covariates: Array | None) -> Array | None:
        if self.coefficients is None or covariates is None:
            return None
        return log_softmax(np.einsum("it,kt->ik", covariates, self.coefficients), axis=1)

    def log_joint(self, data: Data, threads: int | None) -> Array:
        """(rows, clusters): the log-probability of each row and each cluster that it may be in."""
        priors = self.log_priors(data.covariates)
        with np.errstate(divide="ignore"):
            priors = np.log(self.model.profiles.prevalence) if priors is None else priors
        joint = self.model.score(data.X, "log_likelihood", threads) + priors
        if data.known is not None:
            joint[
                (data.known[:, None] >= 0) & (data.known[:, None] != np.arange(joint.shape[1]))
            ] = -np.inf
        return joint

    def memberships(self, data: Data, threads: int | None) -> Array:
        if data.known is None:
            return self.model.score(data.X, "posterior", threads, self.log_priors(data.covariates))
        return np.exp(log_softmax(self.log_joint(data, threads), axis=1))

    def reordered(self, order: Array, clusters: pd.Index | None = None) -> Self:
        """Cluster `k` of the result is cluster `order[k]` of this fit."""
        counts, profiles = self.model.counts, self.model.profiles
        clusters = counts.clusters if clusters is None else clusters
        model = Model(
            Counts(counts.schema, clusters, counts.values[order], counts.sizes[order]),
            Profiles(
                counts.schema, clusters, profiles.probabilities[order], profiles.prevalence[order]
            ),
            tuple(
                Burden(b.features, b.log_odds[order], b.weights[order]) for b in self.model.burdens
            ),
        )
        old = self.coefficients
        return replace(
            self, model=model, coefficients=None if old is None else old[order] - old[order[0]]
        )


def fit_mixture(data: Data, settings: Settings, random: np.random.Generator) -> Fit:
    patterns = data.collapsed()
    if len(patterns.X) <= START_ROWS:
        data = sample = patterns.sample(START_ROWS, random)
    else:
        sample = data.sample(max(START_ROWS, 200 * settings.clusters), random)
        data = sample if len(sample.X) == len(data.X) else patterns
    if settings.tol == 0:
        return _fit_from_starts(data, sample, settings, random)
    fit = _fit_from_starts(sample, sample, settings, random)
    if settings.alpha != 0 and settings.clusters > 1 and sample.is_wide(settings.clusters):
        fit = _refilled(_thawed(fit, sample, settings), sample, settings, random)
    return fit if sample is data else replace(refit(fit, data, settings), starts=fit.starts)


def _refilled(fit: Fit, data: Data, settings: Settings, random: np.random.Generator) -> Fit:
    """Spends each empty cluster on a spectral split of a large one, if the evidence then rises.

    The driver's own repair splits at random, which on wide data stays frozen.
    """
    clusters, threads = fit.model.profiles.clusters, settings.threads
    burdens = [burden.features for burden in fit.model.burdens]
    for _ in clusters if data.known is None else ():
        labels = fit.memberships(data, threads).argmax(axis=1).astype(np.int32)
        sizes = np.bincount(labels, minlength=len(clusters))
        if sizes.min() > 1 or sizes.max() < 4:
            break
        starts = []
        for large in np.argsort(-sizes, kind="stable")[: min(3, np.count_nonzero(sizes >= 4))]:
            rows, split = np.flatnonzero(labels == large), labels.copy()
            (halves,) = spectral.partitions(data.take(rows), 2, 1, burdens, random, threads)
            split[labels == sizes.argmin()], split[rows[halves == 1]] = large, sizes.argmin()
            counts = count_codes(data.X, split, clusters, data.weights, threads)
            starts.append((counts.values, counts.sizes))
        refilled = _thawed(_drive(data, settings, burdens, starts), data, settings)
        if refilled.score <= fit.score:
            break
        fit = replace(refilled, starts=fit.starts._replace(repairs=fit.starts.repairs + 1))
    return fit


def _thawed(fit: Fit, data: Data, settings: Settings) -> Fit:
    """Frees the samples that only their own vote holds in their cluster, which EM cannot do.

    Each is reassigned as if it were left out. The result stands if its evidence is higher.
    """
    if data.frequencies.min() < 1:
        # A row that weighs less than one sample cannot take one sample with it.
        return fit
    clusters, threads = fit.model.profiles.clusters, settings.threads
    labels = first = fit.memberships(data, threads).argmax(axis=1).astype(np.int32)
    for _ in range(THAW_ROUNDS):
        counts = count_codes(data.X, labels, clusters, data.weights, threads)
        model = fit.model.with_profiles(counts, counts.smooth(threads=threads))
        moved = leave_one_out(model, None, data.X, labels, threads).argmax(axis=1).astype(np.int32)
        moved = moved if data.known is None else np.where(data.known >= 0, data.known, moved)
        changes, labels = np.count_nonzero(moved != labels), moved
        if changes <= len(labels) // 200:
            break
    if (labels == first).all():
        return fit
    counts = count_codes(data.X, labels, clusters, data.weights, threads)
    burdens = [burden.features for burden in fit.model.burdens]
    thawed = _drive(data, settings, burdens, [(counts.values, counts.sizes)])
    return replace(thawed, starts=fit.starts) if thawed.score > fit.score else fit


def refit(fit: Fit, data: Data, settings: Settings) -> Fit:
    """One run that starts from `fit`, and keeps its order of clusters."""
    burdens = [burden.features for burden in fit.model.burdens]
    return _drive(data, settings, burdens, warm=fit)


def _fit_from_starts(
    data: Data, sample: Data, settings: Settings, random: np.random.Generator
) -> Fit:
    def race(settings: Settings, burdens: list[Array], uneven: list[Array]) -> Fit:
        starts, random_starts = _starts(sample, settings, uneven, random)
        repairs = 0 if settings.tol == 0 or settings.n_init == 1 else settings.clusters
        return _drive(
            data, settings, burdens, starts, random_starts, repairs=repairs, seed=next_seed(random)
        )

    def still_uneven(features: list[Array], counts: Array, memberships: Array) -> list[Array]:
        observed = counts / np.maximum(sample.X.schema.totals(counts), 1e-300)
        weighted = memberships * sample.frequencies[:, None]
        return [f for f in features if is_uneven(sample.X, f, observed, weighted, settings.threads)]

    schema = sample.X.schema
    uneven = still_uneven(
        candidates(schema, "auto"), sample.pooled[None], np.ones((len(sample.X), 1))
    )
    if settings.burden != "auto" or not uneven:
        return race(
            settings,
            [] if settings.burden == "auto" else candidates(schema, settings.burden),
            uneven,
        )
    with_burden = race(settings, uneven, uneven)
    # Totals also vary when clusters differ in their rates. If so, plain clusters explain it all.
    trial = race(replace(settings, n_init=1, max_iter=10, tol=1e-6), [], [])
    if still_uneven(uneven, trial.model.counts.values, trial.memberships(sample, settings.threads)):
        return with_burden
    plain = race(settings, [], [])
    # The evidence leaves out the cost of fitting each cluster's spread of offsets.
    return (
        with_burden
        if with_burden.score - 2 * np.log(data.size) * settings.clusters > plain.score
        else plain
    )


def _starts(
    data: Data, settings: Settings, uneven: list[Array], random: np.random.Generator
) -> tuple[list[tuple[Array, Array]], int]:
    """The counts and sizes of some partitions, and how many random starts to add."""
    clusters, wide = settings.clusters, data.is_wide(settings.clusters)
    number = settings.n_init
    if clusters == 1:
        return [(data.pooled[None], np.array([data.size]))], 0
    if number is None:
        work = (data.X.nbytes + 16 * len(data.X)) * -(-clusters // 8)
        number = 8 if wide else int(np.clip(3e7 / work, 8, 100))
    spectral_starts = min(number, number - number // 4 if wide else 1 + number // 25)
    labellings = spectral.partitions(
        data, clusters, spectral_starts, uneven, random, settings.threads
    )
    if data.known is not None:
        labellings = [_agreeing(labels, data.known, clusters) for labels in labellings]
        if len(np.unique(data.known[data.known >= 0])) == clusters:
            labellings = [data.known, *labellings][:number]
    starts = [
        (
            data.X.core.count_labelled(labels, clusters, data.weights, settings.threads),
            cluster_sizes(labels, clusters, data.weights),
        )
        for labels in labellings
    ]
    return starts, number - len(starts)


def best_match(overlap: Array) -> Array:
    """For each row of `overlap`, the column that the best one-to-one assignment gives it."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(overlap, maximize=True)[1]


def _agreeing(labels: Array, known: Array, clusters: int) -> Array:
    """`labels`, renumbered to agree with the known ones, and overruled by them."""
    overlap = np.zeros((clusters, clusters))
    np.add.at(overlap, (labels[known >= 0], known[known >= 0]), 1)
    return np.where(known >= 0, known, best_match(overlap)[labels]).astype(np.int32)


def _remote(data: Data, settings: Settings) -> Callable[[tuple[Any, ...]], Array]:
    """The E-step on Dask's workers, for the driver to call."""
    reduce = data.reducer(np.add)
    return lambda mixture: reduce(partial(_block_step, mixture, settings.threads))


def _block_step(mixture: tuple[Any, ...], threads: int | None, X: Any, *by_row: Any) -> Array:
    return _core.em_step((X.core, *by_row), mixture, threads)


def _drive(
    data: Data,
    settings: Settings,
    burdens: list[Array],
    partitions: Sequence[tuple[Array, Array]] = (),
    random_starts: int = 0,
    warm: Fit | None = None,
    repairs: int = 0,
    seed: int = 0,
) -> Fit:
    schema, covariates, start = data.X.schema, None, None
    if data.covariates is not None:
        change = standardiser(data.covariates)
        covariates = np.einsum("it,tu->iu", data.covariates, change, order="C")
    if warm is not None:
        model, old = warm.model, warm.coefficients
        # EM can never leave a zero, and new rows may hold levels that had none.
        probabilities = np.maximum(model.profiles.probabilities, 1e-12)
        coefficients = None if old is None else np.linalg.solve(change, old.T).T
        start = (
            probabilities,
            np.maximum(model.profiles.prevalence, 1e-12),
            model.burdens,
            coefficients,
        )
    matrix = (data.X[:0] if data.is_remote else data.X).core
    remote = _remote(replace(data, covariates=covariates), settings) if data.is_remote else None
    request = {
        "data": (matrix, data.weights, data.known, covariates),
        "rows": len(data.X),
        "remote": remote,
        "pooled": data.pooled,
        "families": schema.families,
        "burdens": burdens,
        "clusters": settings.clusters,
        "alpha": settings.alpha,
        "partitions": partitions,
        "random_starts": random_starts,
        "warm": start,
        "max_passes": settings.max_iter,
        "tolerance": settings.tol,
        "by_evidence": settings.alpha != 0 and data.is_wide(settings.clusters),
        "repairs": repairs,
        "seed": seed,
        "threads": settings.threads,
        "progress": settings.progress,
    }
    found = _core.fit_mixture(request)
    probabilities, shares, fitted, coefficients = found["mixture"]
    clusters = pd.RangeIndex(settings.clusters)
    model = Model(
        Counts(schema, clusters, found["counts"], shares * data.size),
        Profiles(schema, clusters, probabilities, np.maximum(shares, 1e-300)),
        tuple(Burden(*parts) for parts in fitted),
    )
    at_best, finished, failed, repaired = found["starts"]
    tried = len(partitions) + random_starts + (warm is not None)
    return Fit(
        model,
        None if covariates is None else coefficients @ change.T,
        found["log_likelihood"],
        found["score"],
        found["passes"],
        found["converged"],
        Starts(tried, finished, at_best, failed, repaired),
    )
