"""Turns the preparation options into calls on the matrix."""

from typing import Any

from tallymix.cli.options import Preparing, items
from tallymix.matrix import FeatureMatrix
from tallymix.readers.lists import read_names
from tallymix.readers.values import is_missing, value_of


def prepared(X: FeatureMatrix, steps: Preparing) -> FeatureMatrix:
    if steps.samples:
        if X.sample_names is None:
            raise ValueError("--samples needs sample names; name their column with --id-column")
        X = X.keep_samples(read_names(steps.samples, "case_list_ids"))
    if steps.features:
        X = X.keep_features(read_names(steps.features, "gene_list"))
    for text in steps.merge_levels:
        features, _, changes = text.rpartition("::")
        X = X.merge_levels(
            dict(map(_change, items(changes))), items(features) if features else None
        )
    for text in steps.combine:
        if len(pair := items(text)) != 2:
            raise ValueError(f"--combine takes two features, as 1p,19q, not {text!r}")
        X = X.combine(*pair)
    if steps.min_frequency or steps.min_count or steps.top_features is not None:
        X = X.keep_frequent(steps.min_frequency, count=steps.min_count, top=steps.top_features)
    return X.drop_constant() if steps.drop_constant else X


def _change(text: str) -> tuple[Any, Any]:
    old, equals, new = (part.strip() for part in text.partition("="))
    if not (old and equals):
        raise ValueError(f"--merge-levels takes OLD=NEW pairs, as -2=-1,2=1, not {text!r}")
    return value_of(old), None if is_missing(new) else value_of(new)
