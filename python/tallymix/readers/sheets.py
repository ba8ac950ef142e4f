"""Text files, workbooks and Parquet files, all as a header and blocks of rows."""

import csv
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tallymix.checks import Array, examples
from tallymix.matrix.cells import label
from tallymix.readers.extras import import_extra
from tallymix.readers.rows import Block, Columns, TextBlock, TypedBlock
from tallymix.readers.text import (
    PathLike,
    existing_file,
    first_lines,
    open_text,
    padded_rows,
    separator_of,
    split_blocks,
)
from tallymix.readers.values import composed, counted, key_of

#: The size of a Parquet batch, and its fewest rows: each column has a cost for every batch.
PARQUET_CELLS, PARQUET_ROWS = 1 << 21, 512


class Sheet:
    """A table in a file. `header` has one name for each column: blank where it has none."""

    header: list[str]
    #: The lines above the header.
    preamble: Sequence[str] = ()
    decimal_comma = False
    #: In a MAF, a row that starts with # is a comment wherever it stands.
    comments = False
    #: The number of the header's line, and how many rows below it were empty.
    header_line = empty_rows = 0

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    @cached_property
    def keys(self) -> list[str]:
        """The header without letter case, spaces and punctuation."""
        return [key_of(name) for name in self.header]

    def blocks(self) -> Iterator[Block]:
        self.empty_rows = 0
        for split in _read_ahead(self._rows()):
            if len((block := self._checked(*split)).lines):
                yield block

    def _rows(self) -> Iterator[tuple[pa.ListArray, Array]]:
        raise NotImplementedError

    def error(self, problem: str, line: int | None = None) -> ValueError:
        return ValueError(f"{self.path}{f', line {line:,}' if line else ''}: {problem}")

    def notes(self) -> list[str]:
        titles = [line for line in self.preamble if key_of(line) and not line.startswith("#")]
        notes = [f"Skipped above the header: {examples(line[:40] for line in titles)}."]
        empty = [f"Skipped {counted(self.empty_rows, 'empty row')}."]
        return notes * bool(titles) + empty * bool(self.empty_rows)

    def find(self, *names: Any) -> int | None:
        """The column with the first of these names that is there, however it is spelt."""
        for name in map(str, names):
            found = [j for j, own in enumerate(self.header) if own == name]
            key = key_of(name)
            found = found or [j for j, own in enumerate(self.keys) if key and own == key]
            if len(found) > 1:
                raise self.error(f"the column name {name!r} is a duplicate; rename or remove one")
            if found:
                return found[0]
        return None

    def require(self, name: Any, *others: str) -> int:
        if (column := self.find(name, *others)) is None:
            raise self.error(
                f"there is no column {name!r}; the columns are {examples(self.header, 12)}"
            )
        return column

    def words(self, cells: pa.Array) -> list[str]:
        """Cells without their padding."""
        words = pc.utf8_trim_whitespace(cells).to_pylist()
        joined = "".join(words)
        for mark in "\N{REPLACEMENT CHARACTER}\0":
            if mark in joined:
                raise self.error(
                    f"{next(word for word in words if mark in word)[:40]!r} holds bytes that are "
                    "not text in the file's encoding; save the file as UTF-8, or pass encoding="
                )
        return words if joined.isascii() else [*map(composed, words)]

    def gather(self, columns: Columns) -> list[pd.Categorical]:
        """Whole columns of text, with their categories in order of appearance."""
        chunks: list[list[tuple[Array, pa.Array]]] = [[] for _ in columns]
        for block in self.blocks():
            for column, parts in zip(columns, chunks, strict=True):
                coded = block.column(column).dictionary_encode()
                narrowest = np.min_scalar_type(len(coded.dictionary))
                parts.append((coded.indices.to_numpy().astype(narrowest), coded.dictionary))
        # Each column's chunks are dropped as soon as they are merged.
        return [self._merged(chunks.pop(0)) for _ in columns]

    def _merged(self, parts: list[tuple[Array, pa.Array]]) -> pd.Categorical:
        if not parts:
            return pd.Categorical([], pd.Index([], dtype=object))
        coded = pa.concat_arrays([own for _, own in parts]).dictionary_encode()
        ids, words = pd.factorize(np.array(self.words(coded.dictionary), dtype=object))
        ids = ids.astype(np.min_scalar_type(-len(words) - 1))[coded.indices.to_numpy()]
        tables = np.split(ids, np.cumsum([len(own) for _, own in parts[:-1]], dtype=np.intp))
        codes = np.concatenate([t.take(own) for t, (own, _) in zip(tables, parts, strict=True)])
        return pd.Categorical.from_codes(codes, pd.Index(words, dtype=object))

    def _take_header(self, rows: list[list[str]]) -> int:
        """Finds the header among the first rows, and returns its position."""
        rows = [[cell.strip() for cell in row] for row in rows]
        position = _header_position(rows)
        if position is None:
            raise self.error("the file is empty, or holds only comments")
        self.header = self.words(pa.array(rows[position], pa.string()))
        self.preamble = [" ".join(row).strip() for row in rows[:position]]
        below = [row for row in rows[position + 1 :] if any(row)]
        # R writes no name above its row names.
        if self.header[0] and below and all(len(row) == len(self.header) + 1 for row in below):
            firsts = {row[0] for row in below}
            if any(row[-1] for row in below) and len(firsts) == len(below):
                self.header.insert(0, "")
        while not self.header[-1]:
            self.header.pop()
        return position

    def _checked(self, rows: pa.ListArray, lines: Array) -> TextBlock:
        """Drops empty rows and comments, and refuses ragged rows."""
        cells, offsets, width = rows.values, rows.offsets.to_numpy(), len(self.header)
        starts, sizes = offsets[:-1], np.diff(offsets)
        firsts = pc.utf8_trim_whitespace(cells.take(starts))
        keep = pc.not_equal(firsts, "").to_numpy(zero_copy_only=False)
        if not keep.all():
            keep[~keep] = _has_text(rows.filter(~keep))
            self.empty_rows += int((~keep).sum())
        if self.comments:
            keep &= ~pc.starts_with(firsts, "#").to_numpy(zero_copy_only=False)
        ragged, long = keep & (sizes < width), keep & (sizes > width)
        if long.any():
            ragged[long] = _has_text(pc.list_slice(rows.filter(long), width))
        for row in np.flatnonzero(ragged)[:1]:
            raise self.error(
                f"this row has {counted(sizes[row], 'field')}, but the header names {width:,}; "
                "correct the ragged row, and check that the file is not truncated",
                lines[row],
            )
        return TextBlock(cells, starts[keep], lines[keep])


def _read_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """zlib and Arrow release the GIL, so the next block is read while this one is packed."""
    with ThreadPoolExecutor(1) as worker:
        ahead = worker.submit(next, items, None)
        while (item := ahead.result()) is not None:
            ahead = worker.submit(next, items, None)
            yield item


def _has_text(rows: pa.ListArray) -> Array:
    joined = pc.utf8_trim_whitespace(pc.binary_join(rows, ""))
    return pc.not_equal(joined, "").to_numpy(zero_copy_only=False)


def _header_position(rows: list[list[str]]) -> int | None:
    """The first row that is neither empty, nor a comment, nor a title of one or two cells."""
    extents = [next((len(row) - j for j, cell in enumerate(row[::-1]) if cell), 0) for row in rows]
    body = [i for i, row in enumerate(rows) if extents[i] and not row[0].startswith("#")]
    if not body:
        return None
    width = median_high(extents[i] for i in body)
    # A lone full line such as "#sample,A,B" is the header. Clinical files have four of them.
    marked = [i for i in range(body[0]) if extents[i] == width and all(rows[i][:width])]
    if marked == [body[0] - 1] and width > 1 and rows[marked[0]][0][1:2].isalpha():
        return marked[0]
    for i, following in pairwise(body):
        filled = len(rows[i]) - rows[i].count("")
        apart = following > i + 1 or extents[following] <= filled
        if extents[i] >= width or filled > 2 or (filled == 2 and width == 3 and not apart):
            return i
    return body[-1]


class TextSheet(Sheet):
    def __init__(self, path: PathLike, sep: str | None, encoding: str | None, maf: bool) -> None:
        super().__init__(path)
        with open_text(path, encoding) as text:
            lines, self.encoding = first_lines(text), text.encoding
        if sep is not None and len(sep := sep.replace("\\t", "\t")) != 1:
            raise ValueError(f"sep must be one character, not {sep!r}")
        self.separator = sep or separator_of(lines)
        self.decimal_comma, self.comments = self.separator in ";\t", maf
        self.quoted = not maf or self.separator != "\t" or any(line[0] == '"' for line in lines)
        reader = csv.reader(
            map(self._parsable, lines),
            delimiter=self.separator,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
        )
        try:
            numbered = [(row, reader.line_num) for row in reader]
        except csv.Error as error:
            raise self.error(f"{error}; check the quotes, or pass sep=", reader.line_num) from None
        position = self._take_header([row for row, _ in numbered])
        self.header_line = numbered[position][1]
        above = lines[: numbered[position - 1][1]] if position else []
        self.preamble = [line.replace(self.separator, " ").strip(' "\n') for line in above]

    def _parsable(self, line: str) -> str:
        """A comment may hold stray quotes, or list more samples than `csv` allows in a cell."""
        if not line.startswith("#"):
            return line
        cells = line.replace('"', "").split(self.separator)
        return self.separator.join(cell[:1000] for cell in cells)

    def _rows(self) -> Iterator[tuple[pa.ListArray, Array]]:
        with open_text(self.path, self.encoding) as text:
            for _ in range(self.header_line):
                text.readline()
            yield from split_blocks(text, self.separator, self.quoted, self.header_line)


class Workbook(Sheet):
    def __init__(self, path: PathLike, sheet: str | None) -> None:
        super().__init__(path)
        calamine = import_extra("python_calamine", "excel")
        try:
            with calamine.CalamineWorkbook.from_path(self.path) as book:
                if sheet is not None and sheet not in book.sheet_names:
                    raise self.error(
                        f"there is no sheet {sheet!r}; choose from {examples(book.sheet_names, 9)}"
                    )
                names = book.sheet_names if sheet is None else [sheet]
                sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        except (calamine.CalamineError, OSError) as error:
            raise self.error(f"the workbook is corrupt ({error}); save it again") from None
        tables = [found for found in sheets if found.height > 1 and found.width > 1] or sheets[:1]
        if len(tables) > 1:
            choices = examples((found.name for found in tables), 9)
            raise self.error(f"several sheets hold a table ({choices}); choose one with sheet=")
        self._cells, self._top = tables[0].to_python(), (tables[0].start or (0, 0))[0]
        self.header_line = self._top + 1 + self._take_header(_as_text(self._cells[:40]))

    def _rows(self) -> Iterator[tuple[pa.ListArray, Array]]:
        line, step = self.header_line + 1, 1 + (1 << 20) // len(self.header)
        remaining = iter(self._cells[self.header_line - self._top :])
        while rows := _as_text(list(islice(remaining, step))):
            yield padded_rows(rows), line + np.arange(len(rows))
            line += len(rows)


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    bits = {0.0: "0", 1.0: "1"}
    return [
        [c if type(c) is str else (type(c) is float and bits.get(c)) or str(label(c)) for c in row]
        for row in rows
    ]


class ParquetSheet(Sheet):
    def __init__(self, path: PathLike) -> None:
        import pyarrow.parquet as pq

        super().__init__(path)
        try:
            self._file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 14)
        except (pa.ArrowException, OSError) as error:
            raise self._corrupt(error) from None
        schema = self._file.schema_arrow
        for field in schema:
            if pa.types.is_nested(field.type):
                raise self.error(f"column {field.name!r} is nested; save plain columns only")
        # pandas stores its index last.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = schema.names
        self._order = sorted(range(len(names)), key=lambda j: names[j] not in index)
        self.header = ["" if names[j] == "__index_level_0__" else names[j] for j in self._order]

    def _corrupt(self, error: Exception) -> ValueError:
        return self.error(f"the Parquet file is truncated or corrupt ({error}); copy it again")

    def blocks(self) -> Iterator[Block]:
        row = 1
        try:
            size = max(PARQUET_ROWS, PARQUET_CELLS // len(self.header))
            for batch in _read_ahead(self._file.iter_batches(size, use_threads=False)):
                arrays = batch.columns
                yield TypedBlock([arrays[j] for j in self._order], row + np.arange(len(batch)))
                row += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise self._corrupt(error) from None


def open_sheet(
    path: PathLike,
    *,
    sep: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    maf: bool = False,
) -> Sheet:
    """Picks by the first bytes, since a file's name often outlives its format."""
    with existing_file(path).open("rb") as raw:
        magic = raw.read(4)
    if magic == b"PAR1":
        return ParquetSheet(path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return Workbook(path, sheet)
    return TextSheet(path, sep, encoding, maf)
