"""The rows that a mixture is fitted to, with all that comes along with each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallymix.checks import Array
from tallymix.matrix import FeatureMatrix
from tallymix.matrix.coding import distinct
from tallymix.matrix.recode import pooled_counts


@dataclass(frozen=True, eq=False)
class Data:
    X: FeatureMatrix
    weights: Array | None = None
    #: The cluster of each row where it is known, and -1 elsewhere.
    known: Array | None = None
    #: (rows, terms), beginning with the intercept.
    covariates: Array | None = None

    @property
    def frequencies(self) -> Array:
        return np.ones(len(self.X)) if self.weights is None else self.weights

    @property
    def size(self) -> float:
        """N, the sum of the weights."""
        return float(len(self.X) if self.weights is None else self.weights.sum())

    @cached_property
    def pooled(self) -> Array:
        return pooled_counts(self.X.core, self.weights)

    @cached_property
    def levels_seen(self) -> Array:
        return self.X.schema.by_feature((self.pooled > 0).astype(np.intp))

    @property
    def free(self) -> int:
        """The free parameters of one profile."""
        return int(np.maximum(self.levels_seen - 1, 0).sum())

    def is_wide(self, clusters: int) -> bool:
        """Whether a fit can gain more from noise than from structure."""
        return self.free >= 100 and 5 * clusters * self.free > self.size

    def take(self, rows: Array) -> Self:
        parts = (self.weights, self.known, self.covariates)
        return type(self)(self.X[rows], *(None if part is None else part[rows] for part in parts))

    def weighted(self, weights: Array) -> Self:
        """With other weights, and without the rows whose weight is 0."""
        data = replace(self, weights=np.asarray(weights, dtype=np.float64))
        return data if weights.all() else data.take(np.flatnonzero(weights))

    def sample(self, rows: int, random: np.random.Generator) -> Self:
        if len(self.X) <= rows:
            return self
        return self.take(np.sort(random.choice(len(self.X), rows, replace=False, shuffle=False)))

    def merged(self) -> Self:
        """Each distinct row once, with the sum of its weights."""
        ids = [self.X.core.row_hashes()]
        ids += [] if self.known is None else [self.known]
        ids += [] if self.covariates is None else list(self.covariates.T[1:])
        firsts, pattern_of = distinct(*ids)
        return replace(self.take(firsts), weights=np.bincount(pattern_of, self.frequencies))

    def collapsed(self) -> Self:
        """`merged` where that pays. Only narrow rows repeat."""
        if self.X.nbytes > 16 * len(self.X):
            return self
        probe = self.X[:50_000].core.row_hashes()
        return self.merged() if len(np.unique(probe)) < 0.9 * len(probe) else self
