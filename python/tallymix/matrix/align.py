"""Brings new data into a model's schema: its features, in its order, with its levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tallymix import _core
from tallymix.checks import Array, check_choice, examples
from tallymix.matrix.cells import native, read_cells, unwrap
from tallymix.matrix.feature_matrix import FeatureMatrix, pack
from tallymix.matrix.levels import settle
from tallymix.matrix.recode import describe_unknown, recode, unknown_slots
from tallymix.matrix.schema import Schema, unique_names


def as_matrix(X: Any) -> FeatureMatrix:
    return X if isinstance(X, FeatureMatrix) else FeatureMatrix(X)


@dataclass
class Match:
    """How the features of some data answer to those of a model."""

    data: FeatureMatrix
    #: For each feature of the model, its position in the data, or -1.
    origins: Array
    #: For each slot of the data, the cells that hold it although the model has no such level.
    unknown: Array
    #: Which of the model's features, if the data lacks them, are 0 rather than missing.
    absent_is_zero: Array | bool = False
    notes: tuple[str, ...] = ()


def align(
    X: Any,
    schema: Schema,
    *,
    handle_unknown: str = "error",
    handle_absent: str = "error",
    threads: int | None = None,
) -> FeatureMatrix:
    """`X` in `schema`. Its notes say what was ignored or read as missing."""
    if isinstance(X, FeatureMatrix):
        if X.schema is schema or (_unnamed_bits(X.schema, schema) and len(X.schema) == len(schema)):
            return X if X.schema is schema else X.wrap(X.core, schema, X.sample_names, X.notes)
    elif _could_be_bits(X, schema) and (core := _core.pack(native(X), None, None, None, threads)):
        return FeatureMatrix.wrap(core, schema)
    check_choice("handle_unknown", handle_unknown, ("error", "missing"))
    found = match(X, schema, handle_absent, threads)
    data, notes = found.data, found.notes
    if found.unknown.any():
        problem = describe_unknown(data.schema, schema, found.origins, found.unknown)
        if handle_unknown == "error":
            raise ValueError(
                f"{problem}; declare it with levels= when fitting, or pass handle_unknown='missing'"
            )
        notes += (f"{found.unknown.sum():,.0f} cells were read as missing: {problem}.",)
    core = recode(data.core, data.schema, schema, found.origins, found.absent_is_zero)
    return FeatureMatrix.wrap(core, schema, data.sample_names, data.notes + notes)


def _unnamed_bits(source: Schema, target: Schema) -> bool:
    return source.is_binary and target.is_binary and (source.names is None or target.names is None)


def _could_be_bits(X: Any, schema: Schema) -> bool:
    """Whether `X` may take the short way, which is most of the time of scoring one row."""
    numbers = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"
    return numbers and X.shape[1] == len(schema) and schema.is_binary and not schema.recipes


def match(
    X: Any, schema: Schema, handle_absent: str = "error", threads: int | None = None
) -> Match:
    check_choice("handle_absent", handle_absent, ("error", "missing"))
    data, extra = (X, 0) if isinstance(X, FeatureMatrix) else _pack_for(X, schema, threads)
    origins = feature_origins(data.schema.names, len(data.schema), schema)
    absent = schema.features[origins < 0]
    if len(absent) and handle_absent == "error":
        raise ValueError(
            f"the data lacks {len(absent):,} of the model's {len(schema):,} features "
            f"({examples(absent)}); add them, or pass handle_absent='missing'"
        )
    extra += len(data.schema) - (len(schema) - len(absent))
    notes = [f"{extra:,} features that the model does not have were ignored."] * (extra > 0)
    notes += [f"{len(absent):,} of the model's features are absent, so missing."] * (
        len(absent) > 0
    )
    unknown = unknown_slots(data.core, data.schema, schema, origins)
    return Match(data, origins, unknown, notes=tuple(notes))


def feature_origins(names: pd.Index | None, size: int, schema: Schema) -> Array:
    """For each feature of `schema`, its position among `size` features with these names, or -1."""
    if names is None or schema.names is None:
        if size != len(schema):
            raise ValueError(
                f"X has {size} features, but the model is expecting {len(schema)} features as "
                "input; without names on both sides, features go by position"
            )
        return np.arange(size)
    origins = unique_names(names, "feature").get_indexer(unique_names(schema.names, "feature"))
    if (origins < 0).all():
        raise ValueError(
            f"none of the data's features ({examples(names)}) is one of the model's "
            f"({examples(schema.names)}); check the names, and that samples are in rows"
        )
    return origins


def _pack_for(X: Any, schema: Schema, threads: int | None) -> tuple[FeatureMatrix, int]:
    """Packs the columns that `schema` uses, straight into its levels where they fit. Also returns
    how many columns were left out: those may hold anything, such as labels or identifiers."""
    found = unwrap(X)
    size = found.data.shape[1]
    origins = feature_origins(found.features, size, schema)
    ids = np.full(size, -1)
    ids[origins[origins >= 0]] = schema.level_ids[origins >= 0]
    if isinstance(found.data, pd.DataFrame) and (ids < 0).any():
        found.data, ids = found.data.take(np.flatnonzero(ids >= 0), axis=1), ids[ids >= 0]
        found.features = found.data.columns
    above = schema.recipes.get("", {}).get("options", {}).get("binarize")
    cells = read_cells(found, [], above, threads)
    seen = settle(found, cells, (schema.level_sets, ids), strict=False)
    return FeatureMatrix.wrap(pack(cells, seen, threads), seen, found.samples), size - len(ids)
