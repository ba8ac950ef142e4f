"""Users' containers, reduced to one-byte keys and what those stand for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tallymix import _core
from tallymix.checks import MAX_LEVELS, Array, examples, plain
from tallymix.matrix.coding import MISSING, Vocabulary, distinct
from tallymix.matrix.containers import Container, is_sparse
from tallymix.matrix.schema import Levels

NAN_KEY = 0x80
FIXES = "pass binarize= to threshold it, levels= to declare its levels, or leave it out"
Binarize = tuple[float, float] | None


@dataclass
class Cells:
    """Data that Rust can read. `vocabularies[ids[j]]` gives meaning to the keys of feature `j`."""

    values: Array
    shape: tuple[int, int]
    binarize: Binarize = None
    csr: tuple[Array, Array, int] | None = None
    vocabularies: list[Vocabulary] = field(default_factory=list)
    ids: Array = field(default_factory=lambda: np.zeros(0, np.intp))
    #: The matrix itself, where every cell proved to be 0 or 1.
    packed: _core.Matrix | None = None
    #: The categories of the frame's categorical columns.
    declared: dict[int, Levels] = field(default_factory=dict)


def read_cells(
    found: Container, missing: list[Any], above: float | None, threads: int | None
) -> Cells:
    numbers = [code for code in missing if isinstance(code, int | float)]
    if above is not None and len(numbers) > 1:
        raise ValueError("binarize= can be combined with only one numeric missing= code")
    binarize = None if above is None else (float(above), float(numbers[0] if numbers else "nan"))
    reader = _Reader(found, missing, binarize, threads)
    data = found.data
    if isinstance(data, pd.DataFrame):
        return reader.frame(data)
    return reader.sparse(data) if is_sparse(data) else reader.array(data)


def native(array: Array) -> Array:
    """Numbers in a form that Rust reads in place. Only rare forms are copied."""
    if array.dtype == bool:
        return array.view(np.uint8)
    if array.dtype.kind == "f" and array.itemsize not in (4, 8):
        return array.astype(np.float32 if array.itemsize == 2 else np.float64)
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def label(value: Any) -> Any:
    """A cell's value as a level: plain Python, with whole numbers as integers."""
    value = plain(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass
class _Reader:
    found: Container
    missing: list[Any]
    binarize: Binarize
    threads: int | None

    def array(self, array: Array) -> Cells:
        if array.dtype.kind not in "biufOUST":
            kind = "Complex data" if array.dtype.kind == "c" else f"dtype {array.dtype}"
            raise ValueError(f"{kind} not supported; use whole numbers, booleans or text")
        if np.ma.is_masked(array):
            return self.masked(np.ma.getdata(array), np.ma.getmaskarray(array))
        array = np.asarray(array)
        if array.dtype.kind in "biuf" and (cells := self.numbers(array, array.shape)):
            return cells
        return self.columns(array.shape, enumerate(array.T))

    def numbers(self, array: Array, shape: Any, csr: Any = None) -> Cells | None:
        """`None` if some cell is not a small whole number."""
        cells = Cells(native(array), shape, self.binarize, csr)
        if self.binarize or not (0 in self.missing or 1 in self.missing):
            cells.packed = _core.pack(cells.values, self.binarize, csr, None, self.threads)
        if cells.packed is not None:
            return self.indicators(cells.packed, shape, array.dtype)
        sets = _core.survey(cells.values, self.binarize, csr, self.threads)
        if sets is None:
            return None
        cells.vocabularies, cells.ids = self.describe(sets, array.dtype)
        return cells

    def indicators(self, packed: _core.Matrix, shape: Any, dtype: np.dtype) -> Cells:
        vocabularies, ids = [self.vocabulary((0, 1), dtype)], np.zeros(shape[1], np.intp)
        return Cells(np.zeros(0), shape, vocabularies=vocabularies, ids=ids, packed=packed)

    def describe(self, sets: Array, dtype: np.dtype) -> tuple[list[Vocabulary], Array]:
        firsts, ids = distinct(*sets.T)
        seen = np.unpackbits(sets[firsts].astype("<u8").view(np.uint8), axis=1, bitorder="little")
        return [self.vocabulary(np.flatnonzero(row).tolist(), dtype) for row in seen], ids

    def vocabulary(self, keys: Iterable[int], dtype: np.dtype) -> Vocabulary:
        if self.binarize:
            return {key: None if key == NAN_KEY else key for key in keys}

        def value(key: int) -> Any:
            if dtype.kind in "fb" and key == NAN_KEY:
                return None
            if dtype.kind == "b":
                return bool(key)
            return key - 256 if key > 127 and dtype.kind != "u" else key

        return {key: None if value(key) in self.missing else value(key) for key in keys}

    def masked(self, array: Array, mask: Array) -> Cells:
        if array.dtype.kind in "biuf":
            keys = _core.keys(native(np.where(mask, array.dtype.type(0), array)), self.binarize)
            if keys is not None and (array.itemsize > 1 or not (keys >= NAN_KEY).any()):
                np.putmask(keys, mask, NAN_KEY)
                sets = _core.survey(keys)
                assert sets is not None
                vocabularies, ids = self.describe(sets, np.dtype(float))
                return Cells(keys, array.shape, vocabularies=vocabularies, ids=ids)
        gap = np.array(None)
        columns = (np.where(m, gap, a.astype(object)) for a, m in zip(array.T, mask.T, strict=True))
        return self.columns(array.shape, enumerate(columns))

    def sparse(self, matrix: Any) -> Cells:
        if 0 in self.missing or (self.binarize and self.binarize[0] < 0):
            raise ValueError(
                "a sparse matrix's unstored cells are zeros, so missing=0 and a negative "
                "binarize= cannot apply; store the missing cells as NaN, or pass a dense array"
            )
        if matrix.dtype.kind == "c":
            raise ValueError("Complex data not supported; use whole numbers or booleans")
        if matrix.format in ("csr", "csc"):
            matrix.check_format(full_check=False)
        if matrix.format == "csc":
            values, structure = (
                native(matrix.data[None]),
                (*_structure(matrix)[:2], matrix.shape[0]),
            )
            plain_ones = self.binarize or 1 not in self.missing
            if plain_ones and (
                core := _core.pack_csc(values, self.binarize, structure, self.threads)
            ):
                return self.indicators(core, matrix.shape, matrix.dtype)
        if matrix.format in ("csc", "bsr"):
            # SciPy's conversion trusts the indices.
            matrix.check_format()
        csr = matrix.tocsr()
        if cells := self.numbers(csr.data[None], csr.shape, _structure(csr)):
            return cells
        csr = csr.copy()
        csr.check_format()
        csr.sum_duplicates()
        if cells := self.numbers(csr.data[None], csr.shape, _structure(csr)):
            return cells
        # The leading zero gives the unstored cells their key.
        most = csr.indices[np.argmax(np.abs(np.nan_to_num(csr.data)))]
        keys, meaning = self.factorize(np.insert(csr.data, 0, 0), int(most))
        cells = Cells(keys[None, 1:], csr.shape, csr=_structure(csr))
        sets = _core.survey(cells.values, None, cells.csr)
        assert sets is not None
        seen, cells.ids = _Reader(self.found, [], None, None).describe(sets, keys.dtype)
        cells.vocabularies = [{key: meaning[key] for key in keys} for keys in seen]
        return cells

    def frame(self, frame: pd.DataFrame) -> Cells:
        ids, dtypes = pd.factorize(frame.dtypes)
        if all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in dtypes):
            return self.sparse(frame.sparse.to_coo())
        numeric = [isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in dtypes]
        if numeric == [True]:
            return self.array(frame.to_numpy())
        cells = self.columns(frame.shape, [])
        for number, dtype in enumerate(dtypes):
            chosen = np.flatnonzero(ids == number)
            part = frame.take(chosen, axis=1) if len(dtypes) > 1 else frame
            keys = self.frame_keys(part, dtype)
            if keys is None or (sets := _core.survey(keys)) is None:
                columns = (column.values for _, column in part.items())
                self.add_columns(cells, zip(chosen, columns, strict=True))
                continue
            as_read = dtype if numeric[number] or dtype.kind == "b" else np.dtype(float)
            vocabularies, part_ids = self.describe(sets, as_read)
            cells.values[:, chosen], cells.ids[chosen] = keys, part_ids + len(cells.vocabularies)
            cells.vocabularies += vocabularies
        return cells

    def frame_keys(self, frame: pd.DataFrame, dtype: Any) -> Array | None:
        """The keys of columns of one type, if they are small whole numbers."""
        if dtype.kind not in "biuf":
            return None
        if isinstance(dtype, np.dtype):
            return _core.keys(native(frame.to_numpy()), self.binarize)
        # Nullable columns go one at a time, so that there is no float copy of the whole.
        keys = np.empty(frame.shape, np.uint8, order="F")
        for feature, (_, column) in enumerate(frame.items()):
            floats = column.array.to_numpy(float, na_value=np.nan)
            if (found := _core.keys(floats[:, None], self.binarize)) is None:
                return None
            keys[:, feature] = found[:, 0]
        return keys

    def columns(self, shape: Any, columns: Iterable[tuple[int, Any]]) -> Cells:
        cells = Cells(np.empty(shape, np.uint8, order="F"), shape, ids=np.zeros(shape[1], np.intp))
        self.add_columns(cells, columns)
        return cells

    def add_columns(self, cells: Cells, columns: Iterable[tuple[int, Any]]) -> None:
        for feature, column in columns:
            cells.values[:, feature], vocabulary = self.factorize(column, feature)
            cells.ids[feature] = len(cells.vocabularies)
            cells.vocabularies.append(vocabulary)
            if isinstance(column, pd.Categorical) and not self.binarize:
                levels = tuple(v for v in map(label, column.categories) if v not in self.missing)
                if 0 < len(levels) <= MAX_LEVELS:
                    cells.declared[feature] = levels

    def factorize(self, column: Any, feature: int) -> tuple[Array, Vocabulary]:
        """The general route, for text, objects and numbers of any size."""
        try:
            codes, uniques = pd.factorize(column)
        except TypeError as error:
            raise TypeError(
                f"feature {self.found.name(feature)!r}: each cell of the argument must be a "
                f"string or a number ({error})"
            ) from None
        values = uniques.tolist()
        if self.binarize or self.missing or len(values) <= MAX_LEVELS:
            values = [self.value(value, feature) for value in values]
        if self.binarize or None in values:
            merged, uniques = pd.factorize(np.array(values, dtype=object))
            codes, values = np.append(merged, -1)[codes], uniques.tolist()
        if len(values) > MAX_LEVELS:
            raise ValueError(
                f"feature {self.found.name(feature)!r} has {len(values):,} distinct values "
                f"({examples(values)}), and the limit is {MAX_LEVELS} levels; {FIXES}"
            )
        gap = {MISSING: None} if codes.min(initial=0) < 0 else {}
        return codes.astype(np.uint8), dict(enumerate(values)) | gap

    def value(self, cell: Any, feature: int) -> Any:
        value = label(cell)
        if value is pd.NA or value != value or value in self.missing:
            return None
        if self.binarize and not isinstance(value, int | float):
            raise ValueError(
                f"feature {self.found.name(feature)!r} holds {value!r}, which binarize= cannot "
                "compare with a number; leave the feature out, or pass the value as missing="
            )
        return int(value > self.binarize[0]) if self.binarize else value


def _structure(csr: Any) -> tuple[Array, Array, int]:
    indices = np.ascontiguousarray(csr.indices)
    return csr.indptr.astype(indices.dtype, copy=False), indices, csr.shape[1]
