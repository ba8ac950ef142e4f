"""Makes new genotypes count the alleles that a model counts."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tallymix import _core
from tallymix.checks import Array, examples
from tallymix.matrix.coding import coding, vocabularies_of
from tallymix.matrix.feature_matrix import FeatureMatrix
from tallymix.matrix.schema import Schema

#: The annotations of a variant: the allele that is counted, the other one, and `chromosome:base`.
COUNTED, OTHER, LOCUS = "counted_allele", "other_allele", "locus"
#: PLINK's name for an allele that no sample of the file carries.
UNSEEN = "0"
_STRAND_AMBIGUOUS = ["A/T", "T/A", "C/G", "G/C"]


def locus_names(locus: Array, counted: Array, other: Array) -> Array:
    """Names for variants that have no usable id. Swapping the alleles does not change them."""
    return locus + ":" + np.minimum(counted, other) + ":" + np.maximum(counted, other)


def match_alleles(data: FeatureMatrix, schema: Schema) -> FeatureMatrix:
    """`data` with each variant whose alleles are `schema`'s, but swapped, recoded as 2 - count."""
    if COUNTED not in schema.annotations or COUNTED not in data.schema.annotations:
        return data
    names = _model_names(data.schema, schema)
    places = schema.features.get_indexer(names)
    ours = np.flatnonzero(
        (places >= 0)
        & (data.schema.annotations[COUNTED] != "")
        & (schema.annotations[COUNTED][places] != "")
    )
    counted, other = (data.schema.annotations[key][ours] for key in (COUNTED, OTHER))
    first, second = (schema.annotations[key][places[ours]] for key in (COUNTED, OTHER))
    same = _agree(counted, first) & _agree(other, second)
    swapped = _agree(counted, second) & _agree(other, first) & ~same
    for wrong in (clashes := np.flatnonzero(~same & ~swapped))[:1]:
        raise ValueError(
            f"variant {names[ours[wrong]]!r} has the alleles {counted[wrong]}/{other[wrong]}, but "
            f"the model's are {first[wrong]}/{second[wrong]} ({len(clashes):,} variants differ); "
            "put the data on the model's strand and genome build, or leave these variants out"
        )
    notes = [f"{swapped.sum():,} variants were flipped to count the model's allele."]
    if (ambiguous := pd.Index(first + "/" + second).isin(_STRAND_AMBIGUOUS)).any():
        notes.append(
            f"{ambiguous.sum():,} A/T and C/G variants ({examples(names[ours[ambiguous]], 5)}) "
            "were taken to be on the model's strand, which their alleles cannot verify."
        )
    annotations = dict(data.schema.annotations)
    for key, alleles in ((COUNTED, first), (OTHER, second)):
        annotations[key] = annotations[key].copy()
        annotations[key][ours] = alleles
    matched = replace(data.schema, names=names, annotations=annotations)
    core = _flip(data, ours[swapped]) if swapped.any() else data.core
    return data.wrap(core, matched, data.sample_names, (*data.notes, *notes))


def _agree(ours: Array, theirs: Array) -> Array:
    return (ours == theirs) | (ours == UNSEEN) | (theirs == UNSEEN)


def _model_names(data: Schema, model: Schema) -> pd.Index:
    """The data's names, with the model's for variants that one side knows only by their locus."""
    ours = np.flatnonzero(~data.features.isin(model.features))
    theirs = np.flatnonzero(~model.features.isin(data.features))
    if len(ours) == 0 or len(theirs) == 0:
        return data.features

    def by_locus(schema: Schema, chosen: Array) -> dict[str, int]:
        keys = locus_names(*(schema.annotation(key)[chosen] for key in (LOCUS, COUNTED, OTHER)))
        return dict(zip(keys[::-1], chosen[::-1], strict=True))

    names, known = data.features.to_numpy(object, copy=True), by_locus(model, theirs)
    for key, feature in by_locus(data, ours).items():
        # Two different ids at one place may be two variants, on two genome builds.
        if key in known and key in (names[feature], model.name(known[key])):
            names[feature] = model.name(known[key])
    return pd.Index(names)


def _flip(data: FeatureMatrix, features: Array) -> _core.Matrix:
    schema = data.schema
    for feature in features:
        if schema.levels(feature) != (0, 1, 2):
            raise ValueError(
                f"variant {schema.name(feature)!r} counts the other allele than the model, and "
                "its levels were merged, so it cannot be flipped; pass the genotypes as read"
            )
    ids = schema.level_ids.copy()
    ids[features] = len(schema.level_sets)
    table = coding([*vocabularies_of(schema), {0: 2, 1: 1, 2: 0}], ids, schema, data.core.gaps)
    origins = np.column_stack([np.zeros(len(schema), np.int64), np.arange(len(schema))])
    return _core.Matrix.assemble(len(data), [(data.core, None)], origins, table)
