"""Simulated data, and slow, plainly right versions of what the kernels compute."""

import numpy as np
from scipy.special import expit, logit


def mixed_codes(random, rows, levels, missing=0.0):
    """Floats holding level numbers, with NaN for missing."""
    codes = random.integers(0, levels, (rows, len(levels))).astype(float)
    codes[random.random(codes.shape) < missing] = np.nan
    return codes


def naive_log_likelihood(codes, tables):
    """`tables` has one (clusters, levels) array for each feature."""
    total = np.zeros((len(codes), len(tables[0])))
    with np.errstate(divide="ignore"):
        for row, cells in enumerate(codes):
            for cell, table in zip(cells, tables, strict=True):
                total[row] += 0 if np.isnan(cell) else np.log(table[:, int(cell)])
    return total


def planted(random, rows, features, clusters, low=0.15, high=0.85):
    """Dense binary data from clearly different profiles, with its labels and profiles."""
    while True:
        theta = np.where(random.random((clusters, features)) < 0.5, low, high)
        apart = (theta[:, None] != theta).mean(axis=2) + np.eye(clusters)
        if apart.min() >= 1 / 3:
            break
    labels = random.integers(0, clusters, rows)
    return (random.random((rows, features)) < theta[labels]).astype(np.uint8), labels, theta


def tumours(random, rows, genes, clusters, spread=0.8, drivers=15, rate=0.005):
    """Rare events with an uneven burden, and a few drivers for each cluster."""
    log_odds = np.tile(logit(rate) + random.normal(0, 0.5, genes), (clusters, 1))
    for cluster in range(clusters if clusters > 1 else 0):
        log_odds[cluster, cluster * drivers : (cluster + 1) * drivers] = logit(0.4)
    labels, offsets = random.integers(0, clusters, rows), random.normal(0, spread, rows)
    events = random.random((rows, genes)) < expit(log_odds[labels] + offsets[:, None])
    return events.astype(np.uint8), labels, offsets
