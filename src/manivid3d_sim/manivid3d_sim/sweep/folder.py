"""The sweep's folder: the only record of what is done, and all that its machines share."""

import fcntl
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from manivid3d_core.bundles import Manifest
from manivid3d_core.errors import InputError
from manivid3d_core.storage import Format, VersionError, read_bytes, write_atomically
from manivid3d_sim.evaluation.protocol import Episode, batches
from manivid3d_sim.sweep.index import INDEX_FILE
from manivid3d_sim.sweep.plan import Evaluation, PlannedRun, decisive, digest


def _shard_from_1(shard: dict[str, Any]) -> None:
    for episode in shard.get("episodes", ()):
        episode.pop("bumped", None)


SHARD = Format("shard", [_shard_from_1])
STARTS = Format("starts")
_LOCK = ".sweep-lock"  # the file that a running sweep locks
_TOKEN = ".sweep-token"  # the file by which workers check that they share the folder
_LAG_SECONDS = 90  # by default, NFS trusts its cached view of a folder for up to 60


@contextmanager
def claim(out: Path) -> Iterator[dict[str, str]]:
    """Keep other sweeps out of `out`. Gives the ticket that workers pass to `check_shared`."""
    try:
        ours = (out / INDEX_FILE).exists() or (out / _LOCK).exists()
        if out.is_dir() and any(out.glob("[!.]*")) and not ours:
            raise InputError(f"{out} holds files that no sweep wrote; choose another folder")
        out.mkdir(parents=True, exist_ok=True)
        lock = (out / _LOCK).open("a")
    except OSError as error:
        raise InputError(f"cannot write in {out}: {error.strerror}") from None
    with lock:
        with suppress(OSError):  # some network file systems have no locks
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another sweep is running in {out}") from None
        token = uuid.uuid4().hex
        write_atomically(out / _TOKEN, token.encode())
        yield {"out": str(out), "token": token, "release": metadata.version("manivid3d")}


def check_shared(out: str, token: str, release: str) -> None:
    """Refuse a machine that runs other code, or whose `out` is not the folder that was claimed."""
    machine, ours = socket.gethostname(), metadata.version("manivid3d")
    if ours != release:
        raise InputError(f"{machine} has ManiVID-3D {ours}, not {release}; install the same on all")
    try:
        if read_bytes(Path(out, _TOKEN), 1 << 20) != token.encode():
            raise InputError("it holds another sweep there")
        write_atomically(scratch := Path(out, f".{uuid.uuid4().hex}.part"), b"")
        scratch.unlink()
    except InputError as error:
        raise InputError(
            f"{machine} does not share {out} ({error}); put --out on a file system that every "
            "machine mounts at the same path"
        ) from None


def await_file(path: Path) -> str | None:
    """Wait to see a file that another machine has written; the fault, if it never shows."""
    deadline = time.monotonic() + _LAG_SECONDS
    while not path.exists():
        if time.monotonic() > deadline:
            return f"a worker wrote {path}, but this machine does not see it"
        time.sleep(0.5)
    return None


@dataclass(frozen=True)
class RunFolder:
    """One run's files."""

    path: Path

    @classmethod
    def of(cls, out: Path, run: PlannedRun) -> "RunFolder":
        return cls(out / "runs" / run.name)

    @property
    def policy(self) -> Path:
        """What `manivid3d train` would have written."""
        return self.path / "policy"

    @property
    def error_log(self) -> Path:
        return self.path / "error.log"

    @property
    def manifest_file(self) -> Path:
        """Written last, so a run that has one is trained."""
        return self.policy / "bundle.json"

    def manifest(self, run: PlannedRun) -> Manifest | None:
        """The bundle's manifest, or None until the run is trained."""
        if not self.manifest_file.exists():
            return None
        found = Manifest.read(self.policy)
        with suppress(InputError):
            stored = type(run.settings).parse(found.provenance.get("settings"))
            if (found.task, decisive(stored)) == (run.task, decisive(run.settings)):
                return found
        raise InputError(f"{self.policy} has since been trained otherwise; move it away")

    def starts(self) -> list[int]:
        """The step at which each attempt at training began."""
        path = self.path / "starts.json"
        return list(STARTS.read_json(path)["steps"]) if path.exists() else []

    def add_start(self, step: int) -> None:
        """Record an attempt, and where to find its process."""
        latest = {"machine": socket.gethostname(), "pid": os.getpid()}
        STARTS.write_json(self.path / "starts.json", {"steps": [*self.starts(), step], **latest})

    def shards(self, evaluation: Evaluation) -> dict[range, Path]:
        """The file for each batch of episodes. Retraining the policy changes their folder."""
        files = [self.manifest_file, *sorted(self.policy.glob("*.safetensors"))]
        bundle = [read_bytes(f, 1 << 30) for f in files if f.stem != "checkpoint"]
        folder = self.path / "evaluations" / digest(evaluation.identity.digest, bundle)
        return {b: folder / f"{b.start}-{b.stop}.json" for b in batches(evaluation.settings)}


def read_shard(path: Path) -> list[Episode] | None:
    """A shard's episodes, or None if it is missing or damaged and so has to be played."""
    try:
        return [Episode(**episode) for episode in SHARD.read_json(path)["episodes"]]
    except VersionError:
        raise
    except (InputError, KeyError, TypeError):
        return None
