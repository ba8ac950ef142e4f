"""Users' containers, unwrapped to an array or a frame and its names."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tallymix.checks import MAX_FEATURES, MAX_SAMPLES, plain


@dataclass
class Container:
    """An array, sparse matrix or pandas frame, and the names that came with it."""

    data: Any
    samples: pd.Index | None = None
    features: pd.Index | None = None

    def name(self, feature: int) -> Any:
        return plain(feature if self.features is None else self.features[feature])


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_dask(data: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(data, sys.modules["dask.array"].Array)


def is_stored(data: Any) -> bool:
    """Whether this is an HDF5 or Zarr array, or AnnData's sparse matrix on disk."""
    return type(data).__module__.partition(".")[0] in ("h5py", "zarr") or (
        hasattr(data, "to_memory") and hasattr(data, "group")
    )


def names_of(index: pd.Index) -> pd.Index | None:
    """`None` for the numbering that pandas gives to unnamed rows and columns."""
    unnamed = isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
    return None if unnamed else index


def unwrap(data: Any) -> Container:
    if isinstance(data, Container):
        return data
    if hasattr(data, "obs_names") and hasattr(data, "X"):
        found = Container(unwrap(data.X).data, data.obs_names, data.var_names)
    elif isinstance(data, pd.DataFrame):
        found = Container(data, names_of(data.index), names_of(data.columns))
    elif isinstance(data, np.ndarray) or is_sparse(data) or is_dask(data):
        found = Container(data)
    elif is_stored(data):
        # Each run of rows of a file that is stored by column would read all of it.
        found = Container(data.to_memory() if getattr(data, "format", "") == "csc" else data)
    elif isinstance(data, list | tuple):
        # Objects keep NumPy from turning the numbers and NaN of mixed rows into text.
        array = np.array(data)
        found = Container(np.array(data, dtype=object) if array.dtype.kind == "U" else array)
    else:
        found = _unwrap_other(data)
    shape = found.data.shape
    if len(shape) != 2:
        raise ValueError(
            f"expected a 2D array of samples x features, not shape {shape}. Reshape your data: "
            "reshape(1, -1) for one sample, or reshape(-1, 1) for one feature"
        )
    if shape[1] == 0:
        raise ValueError(f"found 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[0] > MAX_SAMPLES or shape[1] > MAX_FEATURES:
        raise ValueError(
            f"shape {shape} is past the limit of {MAX_SAMPLES:,} samples and {MAX_FEATURES:,} "
            "features; use a part of the data at a time"
        )
    return found


def _unwrap_other(data: Any) -> Container:
    import narwhals as nw

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        if isinstance(data, str) or hasattr(data, "__fspath__"):
            raise TypeError(f"expected data, not the path {str(data)!r}; use tallymix.read(path)")
        if hasattr(data, "collect"):
            raise TypeError("a lazy frame holds no data yet; call its collect() first")
        return Container(np.asarray(data))
    types = set(frame.schema.dtypes())
    numeric = len(types) == 1 and all(kind.is_numeric() or kind == nw.Boolean for kind in types)
    if numeric and not any(column.null_count() for column in frame.iter_columns()):
        data = pd.DataFrame(frame.to_numpy(), columns=frame.columns, copy=False)
        return Container(data, features=data.columns)

    def as_arrow(kind: Any) -> Any:
        return None if hasattr(kind, "index_type") else pd.ArrowDtype(kind)

    data = frame.to_arrow().to_pandas(types_mapper=as_arrow)
    return Container(data, features=data.columns)
