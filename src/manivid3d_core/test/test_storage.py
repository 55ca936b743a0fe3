import errno
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_core.storage import Format, VersionError, read_bytes, write_atomically

THING = Format("thing")


def test_a_write_makes_its_folder_and_replaces_the_file(tmp_path):
    path = tmp_path / "new" / "file"
    write_atomically(path, b"old")
    write_atomically(path, b"new")
    assert read_bytes(path, 3) == b"new"
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_write_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match=r"cannot write .*No space"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_kill_during_a_write_leaves_only_the_old_file(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    script = (
        "import os, pathlib; from manivid3d_core.storage import write_atomically;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9);"
        "write_atomically(pathlib.Path('file'), b'new')"
    )
    assert subprocess.call([sys.executable, "-c", script], cwd=tmp_path) == -signal.SIGKILL
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_without_unnamed_files_a_write_clears_only_our_stale_scratch(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE")
    stale, live, foreign = (tmp_path / f".{name}.part" for name in ("a" * 32, "b" * 32, "film"))
    for file in (stale, live, foreign):
        file.touch()
    for file in (stale, foreign):
        os.utime(file, (0, 0))
    write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"
    assert set(tmp_path.iterdir()) == {live, foreign, tmp_path / "file"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [("big", "limit of 1 MiB"), ("absent", "No such file"), (".", "directory")],
)
def test_an_unreadable_file_is_refused_by_cause(tmp_path, name, expected):
    (tmp_path / "big").write_bytes(bytes((1 << 20) + 1))
    with pytest.raises(InputError, match=expected):
        read_bytes(tmp_path / name, 1 << 20)


def test_json_round_trip(tmp_path):
    content = {"name": "é", "values": [1, 0.1, None]}
    THING.write_json(tmp_path / "a.json", content)
    assert THING.read_json(tmp_path / "a.json") == content


def test_tensors_keep_values_shape_and_type_in_any_layout(tmp_path):
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensors = {"transposed": matrix.T, "strided": matrix[:, ::2], "scalar": np.array(3)}
    THING.write_tensors(tmp_path / "a", tensors, {"step": 7})
    loaded, content = THING.read_tensors(tmp_path / "a")
    assert content == {"step": 7}
    for name, array in tensors.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)


@pytest.mark.parametrize("kind", ["json", "tensors"])
@pytest.mark.parametrize(
    ("writer", "expected"),
    [(Format("other"), "not a ManiVID-3D thing file"), (Format("thing", [print]), "version 2")],
)
def test_another_format_or_version_is_refused(tmp_path, kind, writer, expected):
    getattr(writer, f"write_{kind}")(tmp_path / "a", {})
    with pytest.raises(InputError, match=expected):
        getattr(THING, f"read_{kind}")(tmp_path / "a")


@pytest.mark.parametrize(
    ("version", "kind", "expected"),
    [
        (10, VersionError, "a later release"),
        ("3", VersionError, "a later release"),
        (0, InputError, "no release"),
        (None, InputError, "no release"),
        ("two", InputError, "no release"),
    ],
)
def test_a_refused_version_says_which_release_wrote_it(tmp_path, version, kind, expected):
    with pytest.raises(InputError, match=expected) as refusal:
        Format("thing", [print]).migrate(tmp_path, {}, version)
    assert refusal.type is kind


@pytest.mark.parametrize("kind", ["json", "content"])
@pytest.mark.parametrize(("version", "expected"), [(1, "ab"), (2, "b"), (3, "")])
def test_a_file_passes_the_migrations_since_its_version_in_order(tmp_path, kind, version, expected):
    steps = [lambda c: c["passed"].append("a"), lambda c: c["passed"].append("b")]
    writer, path = Format("thing", steps[: version - 1]), tmp_path / "a"
    if kind == "json":
        writer.write_json(path, {"passed": []})
    else:
        writer.write_tensors(path, {}, {"passed": []})
    assert getattr(Format("thing", steps), f"read_{kind}")(path) == {"passed": list(expected)}


def test_content_that_a_migration_cannot_follow_is_refused(tmp_path):
    THING.write_json(tmp_path / "a", {})
    with pytest.raises(InputError, match="a is not a valid thing file of version 1"):
        Format("thing", [lambda content: content["missing"]]).read_json(tmp_path / "a")


@pytest.mark.parametrize(("kind", "value"), [("json", [1, 2]), ("tensors", np.ones(2))])
def test_every_truncation_is_refused(tmp_path, kind, value):
    path = tmp_path / "stored"
    getattr(THING, f"write_{kind}")(path, {"value": value})
    data = path.read_bytes()
    for length in range(len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="stored"):
            getattr(THING, f"read_{kind}")(path)
