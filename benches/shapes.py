"""Simulated inputs for the speed benchmarks, and the checks that two answers agree."""

from functools import lru_cache

import numpy as np
import scipy.sparse

import tallymix as tm


@lru_cache(maxsize=1)
def binary(rows, features, density=0.3, clusters=8):
    """uint8 cells whose frequencies differ between clusters, and the labels."""
    random = np.random.default_rng(0)
    spread = min(density, 1 - density) * random.uniform(-0.5, 0.5, (clusters, features))
    X, labels = tm.Profiles.bernoulli(density + spread).sample(rows, random_state=0)
    return X.core.codes(), labels


@lru_cache(maxsize=1)
def categorical(rows, features, levels=3, clusters=8):
    random = np.random.default_rng(0)
    tables = random.dirichlet(np.full(levels, 8.0), (features, clusters))
    X, labels = tm.Profiles.categorical(list(tables)).sample(rows, random_state=0)
    return X.core.codes(), labels


@lru_cache(maxsize=1)
def sparse(rows, features, density, clusters):
    random = np.random.default_rng(0)
    events = int(rows * features * density)
    cells = (random.integers(size, size=events, dtype=np.int32) for size in (rows, features))
    X = scipy.sparse.csr_matrix((np.ones(events), tuple(cells)), (rows, features))
    return X.sign(), random.integers(clusters, size=rows)


def plain():
    """The model of scikit-learn's naive Bayes."""
    return tm.ProfileClassifier(alpha=1, burden=False, calibrate=False)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


def same_counts(counts, peer):
    if hasattr(peer, "category_count_"):
        close(counts.values, np.hstack(peer.category_count_))
    else:
        close(counts.values[:, 1::2], peer.feature_count_)
