"""Fixtures of the commands' tests."""

import json
import signal
import sys
import tarfile

import pytest

from manivid3d.cli import main


@pytest.fixture
def run_line(monkeypatch, capsys):
    """Runs a command line in this process, and gives its status and its JSON."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # training would take over Ctrl-C

    def run(line):
        monkeypatch.setattr(sys, "argv", ["manivid3d", *line.split(), "--json"])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def aligning(monkeypatch, capsys, tmp_path):
    """Runs `align`, `calibrate` or `inspect`, and gives its status and its JSON."""
    monkeypatch.chdir(tmp_path)

    def run(command, *words, joints=(), quick=True):
        typed = [q if isinstance(q, str) else ",".join(map(str, q)) for q in joints]
        line = [command, *map(str, words), *(f"--joints={q}" for q in typed), "--json"]
        monkeypatch.setattr(sys, "argv", ["manivid3d", *line, *["--set=search=300"] * quick])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, json.loads(capsys.readouterr().out)

    return run


@pytest.fixture(scope="session")
def xarm(reference_data, tmp_path_factory):
    """The folders of the xArm's models and of its real frames, and those frames' reference."""
    models, frames = tmp_path_factory.mktemp("xarm"), reference_data / "depth" / "xarm"
    packed = reference_data / "robots" / "ufactory_xarm7.tar.xz"
    if not (packed.exists() and frames.exists()):
        pytest.skip("MANIVID3D_DATA lacks the xArm's model or its frames")
    with tarfile.open(packed) as archive:
        archive.extractall(models, filter="data")
    reference = json.loads((frames / "reference.json").read_text())
    return models / "ufactory_xarm7", frames, reference
