"""What runs on a worker. Jobs take and return plain data, and can be repeated after any crash."""

import fcntl
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from manivid3d_core.errors import InputError, ManividError
from manivid3d_core.settings import Settings
from manivid3d_core.storage import write_atomically
from manivid3d_policy.agent import open_policy
from manivid3d_policy.learning.learner import find_learner
from manivid3d_sim.evaluation.protocol import EvalSettings, run_batch
from manivid3d_sim.sweep.folder import SHARD, RunFolder, check_shared
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.run import stored_step

S = TypeVar("S", bound=Settings)


def work(ticket: dict[str, str], kind: str, run: str, cores: int, **job: Any) -> str | None:
    """Do one job for the run in the folder `run`. Return why it failed, or None."""
    folder = RunFolder(Path(run))
    if fault := inspect(ticket):  # this machine may have joined after the sweep began
        return fault
    try:
        with pinned(cores):
            _train(folder, cores, **job) if kind == "train" else _evaluate(folder, **job)
    except ManividError as error:
        return str(error)
    except Exception as error:
        with suppress(ManividError):
            write_atomically(folder.error_log, traceback.format_exc().encode())
        return f"{type(error).__name__}: {error} (see {folder.error_log})"
    return None


def inspect(ticket: dict[str, str]) -> str | None:
    """Why this machine cannot take part, or None."""
    try:
        check_shared(**ticket)
    except ManividError as error:
        return str(error)
    return None


def _train(
    folder: RunFolder, cores: int, task: str, settings: dict[str, Any], command: list[str]
) -> None:
    if folder.manifest_file.exists():
        # The last attempt finished, but was lost before it reported that.
        return
    for leftover in folder.policy.glob(".*.part"):
        leftover.unlink(missing_ok=True)
    resume = any(folder.policy.glob("[!.]*"))  # a run's first file is its checkpoint
    folder.add_start(stored_step(folder.policy) if resume else 0)
    sys.argv = command  # The bundle records the command line.
    parsed = _parse(find_learner(settings["algo"]).Settings, {**settings, "threads": cores})
    train(task, folder.policy, parsed, resume)


def _evaluate(
    folder: RunFolder, settings: dict[str, Any], first: int, stop: int, shard: str
) -> None:
    bundle = open_policy(folder.policy)
    episodes = run_batch(bundle, _parse(EvalSettings, settings), range(first, stop))
    SHARD.write_json(Path(shard), {"episodes": [asdict(episode) for episode in episodes]})


def _parse(declared: type[S], values: dict[str, Any]) -> S:
    """Parse `values` exactly. A worker with other code must not fill a gap with its own default."""
    with suppress(InputError):
        if (settings := declared.parse(values)).model_dump(mode="json") == values:
            return settings
    raise InputError("a worker's code has other settings than the sweep's; install the same on all")


@contextmanager
def pinned(count: int) -> Iterator[None]:
    """Confine this process to `count` cores that no other job holds: Ray only counts them.

    Each core has a lock file, which the system releases if the job is killed.
    """
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed, free = sorted(os.sched_getaffinity(0)), list[int]()
    with ExitStack() as locks:
        for core in allowed:
            if len(free) < count:
                with suppress(OSError):
                    path = Path(tempfile.gettempdir(), f"manivid3d-core-{core}.lock")
                    lock = os.open(path, os.O_CREAT | os.O_RDONLY, 0o444)
                    locks.callback(os.close, lock)
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    free.append(core)
        shift = os.getpid() % len(allowed)  # with more jobs than cores, spread the surplus
        shared = [core for core in allowed[shift:] + allowed[:shift] if core not in free]
        locks.callback(_confine, allowed)
        _confine((free + shared)[:count])
        yield


def _confine(cores: list[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cores)
