"""Finishes a matrix that was packed a block at a time: its names, source, recipe and notes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tallymix.checks import Array, examples
from tallymix.matrix import FeatureMatrix


def distinct_names(names: Iterable[Any], what: str, place: Any) -> pd.Index:
    index = pd.Index(names).rename(None)
    if not index.is_unique:
        raise ValueError(
            f"{place} has duplicate {what} names ({examples(index[index.duplicated()].unique())}); "
            "rename or remove the duplicates"
        )
    return index


def described(
    X: FeatureMatrix,
    samples: pd.Index,
    features: pd.Index,
    source: str,
    recipe: Mapping[str, Any],
    notes: Iterable[str],
    annotations: Mapping[str, Array] | None = None,
) -> FeatureMatrix:
    sources = {"source": np.full(len(features), source, dtype=object)}
    schema = replace(
        X.schema,
        names=features,
        annotations=sources | dict(annotations or {}),
        recipes={source: recipe},
    )
    return FeatureMatrix.wrap(X.core, schema, samples, tuple(notes))
