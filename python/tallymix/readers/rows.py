"""Blocks of a table's rows, and their cells as positions among a few distinct words."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tallymix.checks import Array

Columns = Sequence[int] | Array


@dataclass
class TextBlock:
    """Rows of text. Row `i` starts at `cells[starts[i]]`, and is line `lines[i]` of the file.

    Every cell ends with a space.
    """

    cells: pa.Array
    starts: Array
    lines: Array

    def column(self, column: int) -> pa.Array:
        return self.cells.take(self.starts + column)

    def encode(self, columns: Columns) -> tuple[Array, pa.Array]:
        """(rows, columns) of positions among distinct words, and those words."""
        columns = np.asarray(columns)
        _, bounds, text = self.cells.buffers()
        offsets = np.frombuffer(bounds, np.int32, len(self.cells) + 1)
        begins, ends = (self._grid(part, columns) for part in (offsets[:-1], offsets[1:]))
        sizes = ends - begins
        if sizes.max() > 3:
            return self._encode_long(columns)
        # Codes such as 0, -1 and NA fit in two bytes, which are far quicker to tell apart as a
        # number than as text. The last cell may be a lone space, hence the one more.
        letters = np.append(np.frombuffer(text, np.uint8), np.uint8(ord(" ")))
        if sizes.max() < 3:
            keys = letters[begins]
        else:
            keys = np.ndarray(len(letters) - 1, "<u2", letters, strides=(1,))[begins]
            keys[sizes == 1] = int.from_bytes(b"  ")
        coded = pa.array(keys.ravel()).dictionary_encode()
        words = [key.tobytes() for key in coded.dictionary.to_numpy()]
        return coded.indices.to_numpy().reshape(keys.shape), pa.array(words, pa.string())

    def _encode_long(self, columns: Array) -> tuple[Array, pa.Array]:
        if 2 * len(columns) * len(self.starts) > len(self.cells):
            coded = self.cells.dictionary_encode()
            return self._grid(coded.indices.to_numpy(), columns), coded.dictionary
        coded = self.cells.take((self.starts[:, None] + columns).ravel()).dictionary_encode()
        return coded.indices.to_numpy().reshape(len(self.starts), -1), coded.dictionary

    def _grid(self, values: Array, columns: Array) -> Array:
        """(rows, columns) of an array that has one value for each cell."""
        width, spare = divmod(len(values), len(self.starts))
        if spare or self.starts[0] or (np.diff(self.starts) != width).any():
            return values[self.starts[:, None] + columns]
        if (np.diff(columns) == 1).all():
            return values.reshape(-1, width)[:, columns[0] : columns[-1] + 1]
        return values.reshape(-1, width).take(columns, axis=1)


@dataclass
class TypedBlock:
    """Rows of Parquet, of which only the distinct values are turned into text."""

    arrays: list[pa.Array]
    lines: Array

    def column(self, column: int) -> pa.Array:
        return self.arrays[column].cast(pa.string()).fill_null("")

    def encode(self, columns: Columns) -> tuple[Array, pa.Array]:
        by_type: dict[pa.DataType, list[int]] = {}
        for place, column in enumerate(columns):
            by_type.setdefault(self.arrays[column].type, []).append(place)
        codes = np.empty((len(columns), len(self.lines)), np.int32)
        words: list[pa.Array] = []
        for kind, places in by_type.items():
            arrays = [self.arrays[columns[place]] for place in places]
            if pa.types.is_dictionary(kind) or pa.types.is_null(kind):
                arrays = [array.cast(pa.string()) for array in arrays]
            own, distinct = _encode(pa.chunked_array(arrays))
            own, known = own.reshape(len(places), -1), sum(map(len, words))
            words.append(distinct.cast(pa.string()).fill_null(""))
            if len(by_type) == 1:
                return own.T, words[0]
            codes[places] = np.add(own, known, dtype=np.int32)
        return codes.T, pa.concat_arrays(words)


def _encode(cells: pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Each cell's position among some values, and those values."""
    if pa.types.is_integer(cells.type):
        with suppress(pa.ArrowInvalid):
            # Bytes are encoded without hashing, and a short run of codes needs no encoding.
            cells = cells.cast(pa.int8())
            if not cells.null_count:
                numbers = cells.to_numpy()
                if len(run := range(low := int(numbers.min()), int(numbers.max()) + 1)) <= 5:
                    return (numbers - low).view(np.uint8), pa.array(run)
    coded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
    return coded.indices.to_numpy(), coded.dictionary


Block = TextBlock | TypedBlock
