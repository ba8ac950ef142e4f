"""Readers: each turns a file or folder into a `FeatureMatrix`."""

from tallymix.readers.cbioportal import read_cbioportal
from tallymix.readers.cna import read_cna
from tallymix.readers.formats import FORMATS, format_of, options_of, read
from tallymix.readers.labels import read_labels
from tallymix.readers.maf import read_maf
from tallymix.readers.scoring import read_for
from tallymix.readers.table import read_table

__all__ = [
    "FORMATS",
    "format_of",
    "options_of",
    "read",
    "read_cbioportal",
    "read_cna",
    "read_for",
    "read_labels",
    "read_maf",
    "read_table",
]
