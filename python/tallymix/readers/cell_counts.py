"""What AnnData and 10x data share: counts are never taken for levels unless the user says so."""

from typing import Any

import pandas as pd

from tallymix.matrix import FeatureMatrix


def pack_counts(block: Any, features: pd.Index, place: Any, **options: Any) -> FeatureMatrix:
    fix = "pass binarize=0 for counts, or levels= for categories"
    try:
        X = FeatureMatrix(block, features=features, **options)
    except ValueError as error:
        stated = any(options.get(name) is not None for name in ("binarize", "levels"))
        raise ValueError(f"{place}: {error}" + ("" if stated else f" ({fix})")) from None
    if options.get("levels") is None and not X.schema.is_binary:
        highest = X.schema.levels(0)[-1]
        raise ValueError(f"{place} holds values such as {highest!r}, not only 0 and 1; {fix}")
    return X


def threshold_notes(binarize: float | None) -> list[str]:
    return [] if binarize is None else [f"Values above {binarize:g} are 1, the rest 0."]
