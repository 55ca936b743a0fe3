"""Installed nodes as child processes, with no need for the `ros2` command."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, TypeAlias

from manivid3d_core.errors import MissingDependencyError

Process: TypeAlias = subprocess.Popen[bytes]

LAUNCHER = "MANIVID3D_LAUNCHER_PID"
"""Tells a node which parent to expect, so that it stops even if that one is killed outright."""

NEEDS_WORKSPACE = (
    "the nodes need ROS 2 Jazzy and the colcon build, which the pip wheel does not hold. "
    "In a checkout, run `make workspace` once, then `scripts/ros-env COMMAND`"
)


def installed(package: str, path: str) -> Path:
    """`path` under the install prefix of a ROS package."""
    try:
        from ament_index_python import get_package_prefix

        found = Path(get_package_prefix(package), path)
        found.stat()
    except (ImportError, KeyError, OSError):
        raise MissingDependencyError(f"{path} is not installed; {NEEDS_WORKSPACE}") from None
    return found


def start(
    package: str,
    executable: str,
    ros_arguments: Sequence[str] = (),
    environment: Mapping[str, str] | None = None,
    output: IO[bytes] | None = None,
) -> Process:
    """Start a node, with `environment` added to ours. Its log goes to `output`, or our stderr."""
    return subprocess.Popen(
        [installed(package, f"lib/{package}/{executable}"), "--ros-args", *ros_arguments],
        env={**os.environ, **(environment or {}), LAUNCHER: str(os.getpid())},
        stdin=subprocess.DEVNULL,
        stdout=output or 2,  # Our own standard output may be reserved for JSON.
        stderr=subprocess.STDOUT,
        start_new_session=True,  # Ctrl-C reaches the launcher alone, which then calls `stop`
    )


def stop(processes: Sequence[Process], grace: float = 10.0) -> None:
    """Ask the processes to stop, and kill any that are still there after `grace` seconds."""
    deadline = time.monotonic() + grace
    try:
        for process in processes:
            process.terminate()
        while time.monotonic() < deadline and any(p.poll() is None for p in processes):
            time.sleep(0.02)
    finally:
        for process in processes:
            process.kill()
            process.wait()
