"""Matrix Market files of features x cells, read a block of cells at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from tallymix.readers.text import line_blocks, open_text


def shape_of(path: Path) -> tuple[int, int]:
    with _errors(path):
        return scipy.io.mminfo(path)[:2]


def cell_blocks(path: Path) -> Iterator[tuple[int, Any]]:
    """The first cell of each block, and its counts as cells x features.

    That needs the entries in order of cell, as Cell Ranger, R and SciPy's CSC write them. Should
    they prove not to be, the whole matrix follows as one block, which starts at cell 0 again.
    """
    with _errors(path):
        features, cells, entries, layout, field, symmetry = scipy.io.mminfo(path)
        if (layout, symmetry) == ("coordinate", "general"):
            start, held = 0, np.zeros((3, 0), np.int32)
            for piece in _pieces(path, f"{layout} {field} {symmetry}\n{features} {cells}", entries):
                held = np.hstack([held, [piece.col, piece.row, piece.data]])
                if (np.diff(held[0], prepend=start) < 0).any():
                    break
                # The last cell may go on in the next piece.
                if held.size and (stop := int(held[0, -1])) > start:
                    done, held = np.hsplit(held, [held[0].searchsorted(stop)])
                    yield start, _block(done, start, stop, features)
                    start = stop
            else:
                yield start, _block(held, start, cells, features)
                return
        yield 0, sparse.csr_array(scipy.io.mmread(path, spmatrix=False).T)


def _pieces(path: Path, header: str, entries: int) -> Iterator[Any]:
    """Runs of lines, each parsed as a file of its own."""
    with open_text(path, "ascii") as text:
        next(line for line in iter(text.readline, "") if line.strip() and line[0] != "%")
        for block in filter(None, map(str.strip, line_blocks(text))):
            size = block.count("\n") + 1
            entries -= size
            own = f"%%MatrixMarket matrix {header} {size}\n{block}\n"
            yield scipy.io.mmread(io.BytesIO(own.encode()), spmatrix=False)
    if entries:
        raise ValueError(
            f"its header counts {abs(entries):,} {'more' if entries > 0 else 'fewer'} entries"
        )


def _block(entries: Any, start: int, stop: int, features: int) -> Any:
    cells, columns = entries[:2].astype(np.int32)
    return sparse.csr_array((entries[2], (cells - start, columns)), (stop - start, features))


@contextmanager
def _errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, EOFError, RuntimeError, OverflowError) as error:
        if str(path) in str(error):
            raise
        raise ValueError(f"{path} is truncated or corrupt ({error}); copy it again") from None
