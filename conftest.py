"""Fixtures for the tests, the benchmarks and the examples in the docs."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the repository."""
    folder = Path(os.environ.get("TALLYMIX_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("the public data sets are absent; set TALLYMIX_DATA to their folder")
    return folder


@pytest.fixture(autouse=True)
def _examples_run_in_a_scratch_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        folder = request.getfixturevalue("tmp_path")
        shutil.copytree(ROOT / "examples", folder / "examples")
        request.getfixturevalue("monkeypatch").chdir(folder)
