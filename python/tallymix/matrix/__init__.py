"""Packed samples x features data, and the schema that gives its codes their meaning."""

from tallymix.matrix.align import align, as_matrix
from tallymix.matrix.feature_matrix import FeatureMatrix
from tallymix.matrix.schema import Schema

__all__ = ["FeatureMatrix", "Schema", "align", "as_matrix"]
