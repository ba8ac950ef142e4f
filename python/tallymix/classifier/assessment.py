"""How well held-out samples are assigned, and the leave-one-out scores that need no refit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from tallymix import _core
from tallymix.checks import Array
from tallymix.classifier.rows import Rows
from tallymix.counts import check_alpha
from tallymix.model import Model
from tallymix.typicality import groups_of


@dataclass(frozen=True, repr=False)
class Assessment:
    """Held-out probabilities of labelled samples, and the figures that sum them up."""

    method: str
    samples: pd.Index
    clusters: pd.Index
    #: (samples, clusters)
    probabilities: Array
    #: The position in `clusters` of each sample's label.
    truth: Array
    weights: Array

    @property
    def _correct(self) -> Array:
        return self.probabilities.argmax(axis=1) == self.truth

    @property
    def accuracy(self) -> float:
        return float(np.average(self._correct, weights=self.weights))

    @property
    def log_loss(self) -> float:
        """As in scikit-learn, a probability counts as at least the machine's epsilon."""
        own = self.probabilities[np.arange(len(self.truth)), self.truth]
        return float(
            np.average(-np.log(np.maximum(own, np.finfo(float).eps)), weights=self.weights)
        )

    @property
    def reliability(self) -> pd.DataFrame:
        """The mean confidence and the accuracy in each of ten bins of confidence that has samples."""
        confidence = self.probabilities.max(axis=1)
        bins = np.minimum(confidence * 10, 9).astype(int)
        size, claimed, right = (
            np.bincount(bins, self.weights * x) for x in (1, confidence, self._correct)
        )
        used = size > 0
        return pd.DataFrame(
            {
                "samples": size[used],
                "confidence": claimed[used] / size[used],
                "accuracy": right[used] / size[used],
            }
        )

    @property
    def calibration_error(self) -> float:
        bins = self.reliability
        return float(np.average((bins.confidence - bins.accuracy).abs(), weights=bins.samples))

    @property
    def confusion(self) -> pd.DataFrame:
        """Labels in rows, and assignments in columns."""
        size = len(self.clusters)
        cells = np.bincount(
            self.truth * size + self.probabilities.argmax(axis=1), self.weights, size**2
        )
        cells = cells.astype(int) if (cells == cells.round()).all() else cells
        names = self.clusters.rename("label"), self.clusters.rename("assigned")
        return pd.DataFrame(cells.reshape(size, size), *names)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "sample": self.samples,
                "label": self.clusters[self.truth],
                "cluster": self.clusters[self.probabilities.argmax(axis=1)],
                "probability": self.probabilities.max(axis=1),
            }
        )

    def __repr__(self) -> str:
        return (
            f"{self.method} of {self.weights.sum():,.0f} samples: accuracy {self.accuracy:.1%}, "
            f"log-loss {self.log_loss:.3f}, calibration error {self.calibration_error:.3f}"
        )


def leave_one_out(model: Model, alpha: float | str, rows: Rows, threads: int | None) -> Array:
    """The posterior of each training row once it has left the counts of its own class."""
    counts, schema = model.counts, model.schema
    number, full = check_alpha(alpha), model.scorer.probabilities
    observed = schema.totals(counts.values)
    if number is None:
        held_out = _core.empirical_prior(
            schema.n_levels, schema.families, counts.values, True, threads
        )
    else:
        gone, levels = np.minimum(counts.values, 1), schema.n_levels[schema.slot_features]
        held_out = (counts.values - gone + number) / np.maximum(
            observed - gone + number * levels, 1e-300
        )
    scores = model.score(rows.X, "log_likelihood", threads)
    with np.errstate(divide="ignore", invalid="ignore"):
        changes = np.where(counts.values > 0, np.log(held_out / full), 0)
    for members in groups_of(rows.codes):
        own = rows.codes[members[0]]
        weights = [changes[own]]
        for burden in model.burdens:
            weights += _burden_weights(schema.starts[burden.features], full[own], held_out[own])
        change, *sums = rows.X[members].core.product(np.array(weights), threads).T
        for total, expected, lost in np.reshape(sums, (-1, 3, len(members))):
            # The plain change lets the class expect `lost` fewer events of a typical sample. This
            # one has `total` events, and the burden has a say only in how they are shared out.
            change = (
                change
                - lost
                - total * np.log1p(-np.minimum(lost / np.maximum(expected, 1e-9), 0.9))
            )
        scores[members, own] += change
    with np.errstate(divide="ignore", invalid="ignore"):
        priors = np.tile(model.profiles.prevalence, (len(scores), 1))
        priors[np.arange(len(scores)), rows.codes] *= np.maximum(
            1 - 1 / counts.sizes[rows.codes], 0
        )
        joint = model.scorer.core.conclude(
            scores, model.profiles.prevalence, "calibrated"
        ) + np.log(priors)
    for row in np.flatnonzero(np.isneginf(joint).all(axis=1))[:1]:
        raise ValueError(
            f"sample {rows.X.samples[row]!r} is impossible in every class once it is left out; "
            "use alpha > 0 or alpha='auto'"
        )
    return np.exp(log_softmax(joint, axis=1))


def _burden_weights(first: Array, full: Array, held_out: Array) -> list[Array]:
    """By slot: an event, the expected events, and how many of those leave with the sample."""
    event, expected, lost = np.zeros((3, len(full)))
    event[first + 1] = 1
    expected[first] = expected[first + 1] = full[first + 1]
    absent = np.maximum(full[first], 1e-300)
    lost[first] = np.log(np.maximum(held_out[first], 1e-300) / absent)
    lost[first + 1] = np.log(np.maximum(1 - held_out[first + 1], 1e-300) / absent)
    return [event, expected, lost]
