"""Opens text files and splits them into cells, a block of lines at a time."""

import csv
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import multimode
from typing import TextIO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallymix.checks import Array

PathLike = str | os.PathLike[str]
BLOCK_CHARACTERS = 1 << 21
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
#: In order of preference: a file with semicolons may well hold decimal commas.
SEPARATORS = "\t;,|"


def existing_file(path: PathLike) -> Path:
    if not Path(path).is_file():
        problem = "is not a plain file" if Path(path).exists() else "does not exist"
        raise FileNotFoundError(f"{path} {problem}; check the path")
    return Path(path)


@contextmanager
def open_text(path: PathLike, encoding: str | None = None) -> Iterator[TextIO]:
    """A plain or gzipped file as text, with every kind of line end as a newline.

    Undecodable bytes become U+FFFD, so that they matter only in the cells that are used.
    """
    with existing_file(path).open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            encoding = encoding or _encoding(stream.read(1 << 16), path)
            stream.seek(0)
            yield io.TextIOWrapper(stream, encoding, errors="replace")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{path} is truncated or corrupt ({error}); copy or download it again"
            ) from None


def _encoding(start: bytes, path: PathLike) -> str:
    while len(start) > 60_000 and start[-1] > 127:
        start = start[:-2]  # The sample may end inside a character.
    # Cells are not prose, so how language-like they look must not outrank valid UTF-8.
    matches = charset_normalizer.from_bytes(
        start, threshold=100, cp_isolation=ENCODINGS, preemptive_behaviour=False
    )
    found = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if found is None or "\0" in str(found):
        raise ValueError(
            f"{path} is corrupt, or is not text in UTF-8, UTF-16 or Windows-1252; save it as "
            "UTF-8, or pass format= or encoding="
        )
    return "utf-8-sig" if found.encoding == "utf_8" else found.encoding


def first_lines(text: TextIO) -> list[str]:
    """The start of a file, far enough to hold its header and some rows."""
    lines: list[str] = []
    sizes: list[int] = []
    # Long lines are rows and not titles, so a few of them are enough.
    while len(sizes) < 30 and sum(size > 2000 for size in sizes) < 4 and (line := text.readline()):
        lines.append(line)
        if (cells := line.strip(SEPARATORS + " \n")) and not line.startswith("#"):
            sizes.append(len(cells))
    return lines


def separator_of(lines: list[str]) -> str:
    """The separator of the most typical lines, so that titles and bad rows have no say."""
    rows = [re.sub('"[^"]*"|[\'"\n]', "", line) for line in lines if line[0] != "#"]
    rows = [row for row in reversed(rows) if row.strip()] or [""]
    counts = [sum(map(row.count, SEPARATORS)) for row in rows]
    usual = max(multimode(counts))
    typical = [row for row, count in zip(rows, counts, strict=True) if count == usual]
    sample = "\n".join(typical[:8]) if len(typical[0]) < 2000 else typical[0][:2000]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff(sample, SEPARATORS if usual else " ").delimiter
    except csv.Error:
        return "\t"  # A single column has no separator.


def line_blocks(text: TextIO) -> Iterator[str]:
    """The rest of the text, in blocks of whole lines."""
    while block := text.read(BLOCK_CHARACTERS) + text.readline():
        yield block


def split_blocks(
    text: TextIO, separator: str, quoted: bool, line: int
) -> Iterator[tuple[pa.ListArray, Array]]:
    """The cells of each remaining row, each with a space at its end, and the row's line number.

    `line` lines are read already.
    """
    for block in line_blocks(text):
        if quoted and '"' in block:
            pieces = block.split('"')
            inside = "".join(pieces[1::2])
            if len(pieces) % 2 == 0 or separator in inside or "\n" in inside or '""' in block:
                rows, lines, line = _split_quoted(block, text, separator, line)
                yield rows, lines
                continue
            block = "".join(pieces)
        rows = _split_plain(block, separator)
        yield rows, line + 1 + np.arange(len(rows))
        line += len(rows)


def _split_plain(block: str, separator: str) -> pa.ListArray:
    """Each separator and line end turns into its cell's final space, so no text is moved."""
    if not separator.isascii():
        return padded_rows([row.split(separator) for row in block.removesuffix("\n").split("\n")])
    text = np.frombuffer(b"\n" + block.removesuffix("\n").encode() + b"\n", np.uint8)
    line_ends = text == ord("\n")
    ends = line_ends | (text == ord(separator))
    # The line end in front shifts each position by one, to the start of the next cell.
    offsets = np.flatnonzero(ends).astype(np.int32)
    spaced = text ^ (text ^ ord(" ")) * ends
    cells = pa.StringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, spaced[1:])))
    firsts = offsets.searchsorted(np.flatnonzero(line_ends).astype(np.int32))
    return pa.ListArray.from_arrays(firsts.astype(np.int32), cells)


def padded_rows(rows: list[list[str]]) -> pa.ListArray:
    """Rows in the form of `split_blocks`."""
    bare = pa.array(rows, pa.list_(pa.string()))
    return pa.ListArray.from_arrays(bare.offsets, pc.binary_join_element_wise(bare.values, "", " "))


def _split_quoted(
    block: str, text: TextIO, separator: str, line: int
) -> tuple[pa.ListArray, Array, int]:
    """The slower way, for quotes that hide separators. A cell may run on past the block."""
    lines = io.StringIO(block).readlines()

    def source() -> Iterator[str]:
        yield from lines
        yield from iter(text.readline, "")

    reader = csv.reader(source(), delimiter=separator, skipinitialspace=True, strict=True)
    rows, numbers = [], []
    try:
        while reader.line_num < len(lines):
            numbers.append(line + reader.line_num + 1)
            rows.append(next(reader) or [""])
    except csv.Error as error:
        raise ValueError(
            f"{text.name}, line {numbers[-1]:,}: a quote is misplaced or never closed ({error}); "
            "correct it, and check that the file is not truncated"
        ) from None
    return padded_rows(rows), np.array(numbers), line + reader.line_num
