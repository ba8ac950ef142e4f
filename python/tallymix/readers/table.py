"""Tables of samples and features: CSV, TSV, workbooks and Parquet."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tallymix.checks import examples
from tallymix.matrix import FeatureMatrix, Schema
from tallymix.matrix.cells import Cells, Container, label
from tallymix.matrix.coding import MISSING, code_of, distinct
from tallymix.matrix.levels import Declared, declared_levels, settle, with_declared
from tallymix.readers.barcodes import shorten_barcodes
from tallymix.readers.identifiers import checked_names, id_position
from tallymix.readers.packing import (
    Part,
    beside,
    check_level_count,
    pack_part,
    stacked,
    values_seen,
)
from tallymix.readers.sheets import Block, Sheet, open_sheet
from tallymix.readers.text import PathLike
from tallymix.readers.values import counted, is_missing, listed, value_of

_FORMULA_ERRORS = {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}


def read_table(
    path: PathLike,
    *,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] | None = None,
    id_column: str | bool | None = None,
    transpose: bool = False,
    fold_case: bool | None = None,
    levels: Any = None,
    kinds: Any = None,
    missing: Any = None,
    binarize: float | None = None,
    barcode_length: int | None = None,
    sep: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    like: Schema | None = None,
) -> FeatureMatrix:
    """Reads a CSV, TSV, xlsx or Parquet table with a header row. Text may be gzipped.

    Parameters
    ----------
    columns, exclude
        The features to keep, or to leave out.
    id_column
        The column of sample names, or ``False`` for none. By default it is found.
    transpose
        Features are in rows, and the header names the samples.
    fold_case
        Whether levels that differ only in letter case are one level. By default they are refused.
    levels, kinds, missing, binarize
        As for `FeatureMatrix`.
    barcode_length
        Cut TCGA barcodes to this length.
    sep, encoding, sheet
        The separator, the text encoding and the workbook's sheet. By default they are found.
    like
        A model's schema. Only its features are read, and their levels are checked when scored.
    """
    table = open_sheet(path, sep=sep, encoding=encoding, sheet=sheet)
    if binarize is not None and not (
        isinstance(label(binarize), int | float) and abs(binarize) < np.inf
    ):
        raise ValueError(f"binarize takes a number, such as 0, and not {binarize!r}")
    stated = levels.values() if isinstance(levels, Mapping) else [levels]
    known = chain(*map(listed, stated), *(like.level_sets if like is not None else ()))
    meaning = _Meaning(table, listed(missing), label(binarize), bool(fold_case), known)
    choice = _Choice(table, columns, exclude, like)
    blocks = table.blocks()
    if (first := next(blocks, None)) is None:
        raise table.error("there is a header but no rows; check that the file is complete")
    named = {*choice.columns, *choice.wanted, *(levels if isinstance(levels, Mapping) else ())}
    if transpose:
        ids = 0 if id_column is None else table.require(id_column)
        parts, samples, features = _by_feature(table, chain([first], blocks), ids, choice, meaning)
    else:
        found = id_position(table, first, id_column, named)
        parts, samples, features = _by_sample(table, chain([first], blocks), found, choice, meaning)
    schema, notes = _settled(table, parts, features, levels, kinds, fold_case, like)
    options = {
        "transpose": bool(transpose),
        "fold_case": fold_case,
        "missing": [code for code in listed(missing) if not pd.isna(code)],
        "binarize": meaning.binarize,
    }
    schema = replace(
        schema,
        annotations={"source": np.full(len(schema), "table", dtype=object)},
        recipes={"table": {"format": "table", "options": options, "id_column": id_column}},
    )
    notes = table.notes() + choice.notes + meaning.notes() + notes
    X = FeatureMatrix.wrap(stacked(parts, schema), schema, samples, tuple(notes))
    return shorten_barcodes(X, barcode_length)


class _Meaning:
    """Turns the distinct words of a block into values, and packs the block."""

    def __init__(
        self, table: Sheet, missing: list[Any], binarize: Any, fold: bool, known: Iterable[Any]
    ) -> None:
        self.table, self.binarize, self.fold = table, binarize, fold
        self.missing = {value_of(code) if isinstance(code, str) else code for code in missing}
        self.known = {level for level in known if isinstance(level, str)}
        self.spellings = {level.lower(): level for level in sorted(self.known)}
        self.gaps: set[str] = set()

    def value(self, word: str) -> Any:
        if word in self.known and not self.fold:
            return word if is_missing(word) or str(value_of(word)) != word else value_of(word)
        value = value_of(word, self.table.decimal_comma)
        if value in self.missing or (is_missing(word) and word not in self.known):
            self.gaps.add(word)
            return None
        if isinstance(value, str):
            return self.spellings.get(word.lower(), word.lower()) if self.fold else word
        return value if self.binarize is None else int(value > self.binarize)

    def pack(self, codes: Any, words: pa.Array, names: list[str]) -> Part:
        # The words of a block include those of columns that are not wanted.
        used = np.zeros(len(words), bool)
        used[codes if len(words) > 8 else slice(None)] = True
        values = np.full(len(words), None)
        values[used] = [self.value(word) for word in self.table.words(words.filter(used))]
        try:
            part = pack_part(codes, values.tolist(), names)
        except ValueError as error:
            raise self.table.error(f"{error} with exclude=") from None
        for number, seen in enumerate(part.seen):
            for word in (value for value in seen if isinstance(value, str)):
                if self.binarize is not None or word in _FORMULA_ERRORS:
                    raise self.table.error(
                        f"feature {names[np.argmax(part.ids == number)]!r} holds {word!r}, which "
                        "is not a number; correct it, pass it as missing=, or use exclude="
                    )
        return part

    def notes(self) -> list[str]:
        words = sorted(self.gaps - {""})
        return (
            [f"Read as missing: {examples(words, 8)}."] * bool(words)
            + [f"Numbers above {self.binarize} are 1, the rest 0."] * (self.binarize is not None)
            + ["Levels that differ only in letter case are merged."] * self.fold
        )


@dataclass
class _Choice:
    """Which features are read."""

    table: Sheet
    given: Iterable[str] | None
    excluded: Iterable[str] | None
    like: Schema | None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.columns = dict.fromkeys(map(str, listed(self.given)))
        self.exclude = set(map(str, listed(self.excluded)))
        names = None if self.like is None else self.like.names
        self.wanted = {} if names is None else {str(name): name for name in names}

    def keeps(self, name: str) -> bool:
        chosen = name in self.columns if self.given is not None else True
        return chosen and name not in self.exclude and (not self.wanted or name in self.wanted)

    def finish(self, offered: list[str], kept: list[str], others: list[str]) -> pd.Index:
        """Checks the options against the names in the file, and returns the features."""
        if unknown := sorted({*self.columns, *self.exclude}.difference(offered, others)):
            raise self.table.error(
                f"there is no column {examples(unknown)}; the columns are {examples(offered, 12)}"
            )
        if not kept and self.wanted:
            raise self.table.error(
                f"none of its columns ({examples(offered)}) is a feature of the model "
                f"({examples(self.wanted)}); check the names, and that samples are in rows"
            )
        if not kept:
            raise self.table.error("no column is left as a feature; check the separator (sep=)")
        if left := [name for name in offered if name and not self.keeps(name)]:
            self.notes.append(f"Left out {counted(len(left), 'column')}: {examples(left, 5)}.")
        features = checked_names(self.table, kept, "feature")
        return pd.Index([self.wanted[name] for name in kept]) if self.wanted else features


def _by_sample(
    table: Sheet, blocks: Iterator[Block], ids: int | None, choice: _Choice, meaning: _Meaning
) -> tuple[list[Part], pd.Index | None, pd.Index]:
    header = table.header
    offered = [j for j in range(len(header)) if j != ids]
    # These identify a sample's patient or family. In a small cohort they would pass as features.
    others = {header[j] for j in offered if table.keys[j] in ("patientid", "fid")}
    choice.exclude |= others.difference(choice.columns, choice.wanted) if ids is not None else set()
    unnamed = [j for j in offered if not header[j] and choice.keeps("")]
    places = [j for j in offered if header[j] and choice.keeps(header[j])]
    if choice.columns:
        rank = {name: place for place, name in enumerate(choice.columns)}
        places.sort(key=lambda j: rank[header[j]])
    kept = [header[j] for j in places]
    features = choice.finish([header[j] for j in offered], kept, header)
    parts, names = [], []
    for block in blocks:
        for column in unnamed:
            if any(table.words(block.column(column).unique())):
                raise table.error(f"column {column + 1} has values but no name; name or remove it")
        parts.append(meaning.pack(*block.encode(places), kept))
        names += [] if ids is None else table.words(block.column(ids))
    if ids is None:
        choice.notes.append("No column names the samples, so they are numbered from 0.")
        return parts, None, features
    if header[ids] and header[ids] in names:
        raise table.error("the header is repeated among the rows; remove the repeat")
    choice.notes.append(f"Sample names come from column {header[ids] or 1!r}.")
    return parts, checked_names(table, names, "sample"), features


def _by_feature(
    table: Sheet, blocks: Iterator[Block], ids: int, choice: _Choice, meaning: _Meaning
) -> tuple[list[Part], pd.Index | None, pd.Index]:
    places = [j for j, name in enumerate(table.header) if j != ids and name not in choice.exclude]
    if not places:
        raise table.error("no column is left as a sample; check the separator (sep=)")
    samples = checked_names(table, [table.header[j] for j in places], "sample")
    parts, offered, kept = [], [], []
    for block in blocks:
        names = table.words(block.column(ids))
        rows = [row for row, name in enumerate(names) if choice.keeps(name)]
        offered += names
        if rows:
            codes, words = block.encode(places)
            kept += (chosen := [names[row] for row in rows])
            parts.append(meaning.pack(codes[rows].T, words, chosen))
    features = choice.finish(offered, kept, table.header)
    return [beside(parts)], samples, features


def _settled(
    table: Sheet,
    parts: list[Part],
    features: pd.Index,
    levels: Any,
    kinds: Any,
    fold_case: bool | None,
    like: Schema | None,
) -> tuple[Schema, list[str]]:
    """The levels and kinds of the whole table, and notes on those that look odd."""
    cells = Cells(np.zeros((0, 0)), (0, len(features)))
    declared: Declared = declared_levels(levels, cells, Schema.binary(len(features), features))
    expected = declared
    if like is not None and like.names is not None and levels is None:
        expected = like.level_sets, like.level_ids[like.names.get_indexer(features)]
    seen, seen_ids = values_seen(parts)
    firsts, cells.ids = distinct(seen_ids, expected[1])
    mixed = np.zeros(len(firsts), bool)
    for number, feature in enumerate(firsts):
        name, own = features[feature], expected[1][feature]
        allowed = expected[0][own] if own >= 0 else ()
        values = [v for v in seen[seen_ids[feature]] if v in allowed or not is_missing(v)]
        cells.vocabularies.append(dict(enumerate(values)))
        check_level_count(name, values)
        words = [value for value in values if isinstance(value, str)]
        mixed[number] = own < 0 and 0 < len(words) < len(values)
        if own < 0 and fold_case is None:
            _refuse_spellings(table, name, words)
        strays = [value for value in values if code_of(value, allowed) == MISSING]
        if strays and declared[1][feature] >= 0:
            raise table.error(
                f"feature {name!r} holds {examples(strays)}, but its levels are {allowed}; add to "
                "levels=, or use missing= or fold_case="
            )
    try:
        schema = settle(Container(pd.DataFrame(), None, features), cells, expected, like is None)
    except ValueError as error:
        raise table.error(f"{error} with exclude=") from None
    odd = np.flatnonzero(mixed[cells.ids])
    notes = [
        f"Numbers and text are mixed in {counted(len(odd), 'feature')}, such as {features[j]!r} "
        f"({examples(schema.levels(j), 6)}); if the text means missing, pass it as missing=."
        for j in odd[:1]
    ]
    return with_declared(schema, declared, kinds), notes


def _refuse_spellings(table: Sheet, name: str, words: list[str]) -> None:
    lower = [word.lower() for word in words]
    if len(set(lower)) < len(lower):
        alike = [word for word in words if lower.count(word.lower()) > 1]
        raise table.error(
            f"feature {name!r} has levels that differ only in letter case ({examples(alike, 6)}); "
            "pass fold_case=True to merge them, or fold_case=False or levels= to keep them apart"
        )
