"""Fixtures for every package's tests: other people's data, which the project does not contain."""

import os
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    """The folder that holds `robots/` and `depth/`."""
    folder = os.environ.get("MANIVID3D_DATA")
    if not folder:
        pytest.skip("MANIVID3D_DATA does not name a folder of reference models and real frames")
    return Path(folder)


@pytest.fixture(scope="session")
def airbot_reference(reference_data, tmp_path_factory):
    """The unpacked reference model of the AIRBOT Play."""
    folder = tmp_path_factory.mktemp("robots")
    with tarfile.open(reference_data / "robots" / "airbot_play.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "airbot_play"
