"""A ROS domain of one's own, on this machine alone."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from manivid3d_core.errors import ManividError

_DOMAINS = range(70, 102)  # the ports of higher domains are the kernel's ephemeral ones
_DISCOVERY = ("ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_DISCOVERY_SERVER", "ROS_STATIC_PEERS")


@contextmanager
def private_domain(loopback_profile: Path) -> Iterator[None]:
    """Set the environment so that nodes started within meet only each other."""
    before = dict(os.environ)
    with _claimed() as domain:
        try:
            for name in _DISCOVERY:
                os.environ.pop(name, None)
            os.environ.update(
                FASTRTPS_DEFAULT_PROFILES_FILE=str(loopback_profile),
                RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
                ROS_DOMAIN_ID=str(domain),
            )
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


@contextmanager
def _claimed() -> Iterator[int]:
    for domain in _DOMAINS:
        if str(domain) == os.environ.get("ROS_DOMAIN_ID"):
            # The user's robot may be in that domain.
            continue
        path = Path(tempfile.gettempdir(), f"manivid3d-ros-domain-{domain}.lock")
        with os.fdopen(os.open(path, os.O_CREAT | os.O_RDONLY, 0o444)) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield domain
            return
    raise ManividError(f"other runs hold every ROS domain from {_DOMAINS[0]} to {_DOMAINS[-1]}")
