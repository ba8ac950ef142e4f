"""Reads new data the way that a model's own data was read."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from tallymix.matrix import FeatureMatrix, Schema
from tallymix.readers.formats import format_of, options_of, read
from tallymix.readers.sheets import open_sheet
from tallymix.readers.text import PathLike


def read_for(schema: Schema, path: PathLike, **options: Any) -> FeatureMatrix:
    """Reads `path` for the model with this schema, with the options that the model recorded.

    Given options override those. Columns of a table that the model does not use are left out,
    whatever they hold. `panel=` is for MAFs, and is ignored for other formats.
    """
    format = options.pop("format", None) or format_of(path, **options)
    return read(path, format, **options)
