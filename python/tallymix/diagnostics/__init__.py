"""Checks on the data and on a fitted model."""

from tallymix.diagnostics.data import check_data
from tallymix.diagnostics.diagnosis import Diagnosis, diagnose
from tallymix.diagnostics.findings import Finding, Findings
from tallymix.diagnostics.one_hot import fold_one_hot

__all__ = ["Diagnosis", "Finding", "Findings", "check_data", "diagnose", "fold_one_hot"]
