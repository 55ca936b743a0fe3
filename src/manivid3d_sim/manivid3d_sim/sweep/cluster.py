"""All use of Ray: starting or joining it, checking its machines, and running jobs on them."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from manivid3d_core.compute import cores
from manivid3d_core.errors import InputError, ManividError, MissingDependencyError
from manivid3d_sim.sweep import worker

RETRIES = 5
"""How often a job starts again after its process or machine is lost."""
LOCAL_NODE: dict[str, Any] = {
    "include_dashboard": False,
    "object_store_memory": 100 << 20,  # jobs exchange nothing but short messages
    "resources": {"TPU": 0},  # on finding a TPU, Ray would ask the cloud's metadata service
}
_OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, on any system: bind to loopback, and do not route to 8.8.8.8 to find an IP.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the working directory
}


def import_ray() -> Any:
    try:
        with patch.dict(os.environ, _OFFLINE):  # Ray reads these as it is imported
            import ray
    except ImportError:
        raise MissingDependencyError("this needs Ray; install the extra manivid3d[ray]") from None
    return ray


@contextmanager
def offline() -> Iterator[Any]:
    """Ray, such that any node started here listens on loopback and contacts no other host."""
    import_ray()
    with (
        patch.dict(os.environ, _OFFLINE),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # if imported earlier
        # Even with the dashboard and usage statistics off, this process starts and probes three
        # clouds' metadata services. No option stops that, and jobs do not need it.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield import_ray()


@dataclass(frozen=True)
class Needs:
    """The cores and GPUs that one job needs."""

    cores: int
    gpus: float = 0


class Cluster:
    """Runs `worker.work`. Each job carries a tag, which comes back when it ends."""

    def __init__(self, ray: Any, ticket: dict[str, str]) -> None:
        self._ray, self._ticket = ray, ticket
        self._functions: dict[Needs, Any] = {}
        self.running: dict[Any, Any] = {}

    def has_room(self, needs: Needs) -> bool:
        """Whether any machine is large enough, busy or not."""
        sizes = [node["Resources"] for node in self._nodes()]
        return any(s["CPU"] >= needs.cores and s.get("GPU", 0) >= needs.gpus for s in sizes)

    def check_machines(self) -> None:
        """Refuse the cluster unless each machine has this release and sees the sweep's folder."""
        on_node = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        inspect = self._ray.remote(num_cpus=0)(worker.inspect)
        answers = [
            (node, inspect.options(scheduling_strategy=on_node(node["NodeID"], False)))
            for node in self._nodes()
        ]
        for node, answer in [(node, call.remote(self._ticket)) for node, call in answers]:
            fault = self._result(answer)
            if fault and any(node["NodeID"] == alive["NodeID"] for alive in self._nodes()):
                raise InputError(f"node {node['NodeManagerAddress']}: {fault}")

    def submit(self, tag: Any, needs: Needs, **job: Any) -> None:
        if needs not in self._functions:
            size = {"num_cpus": needs.cores, "num_gpus": needs.gpus}
            self._functions[needs] = self._ray.remote(max_retries=RETRIES, **size)(worker.work)
        self.running[self._functions[needs].remote(self._ticket, cores=needs.cores, **job)] = tag

    def collect(self) -> list[tuple[Any, str | None]]:
        """The tags of the jobs that end within a second, each with its fault if it failed."""
        ended, _ = self._ray.wait(list(self.running), num_returns=len(self.running), timeout=1)
        return [(self.running.pop(answer), self._result(answer)) for answer in ended]

    def _nodes(self) -> list[dict[str, Any]]:
        return [node for node in self._ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]

    def _result(self, answer: Any) -> str | None:
        errors = self._ray.exceptions
        try:
            fault: str | None = self._ray.get(answer)
        except errors.RayTaskError as error:
            # Jobs catch their own errors, so this job never began.
            last = str(error).strip().splitlines()[-1]
            return f"a worker cannot load ManiVID-3D ({last}); install it on every machine"
        except errors.RayError as error:
            return f"its worker was lost each time ({type(error).__name__}); is memory short?"
        return fault


@contextmanager
def connect(address: str | None, ticket: dict[str, str]) -> Iterator[Cluster]:
    with session(address) as ray:
        yield Cluster(ray, ticket)


def gathered(ray: Any, answers: list[Any]) -> list[Any]:
    """The results of some tasks, or an error that says why one has none."""
    try:
        return list(ray.get(answers))
    except ray.exceptions.RayError as error:
        last = str(error).strip().splitlines()[-1]
        raise ManividError(f"a worker failed ({last}); is this release on every machine?") from None


@contextmanager
def session(address: str | None) -> Iterator[Any]:
    """The cluster at `address`, or else a Ray of our own on this machine's cores."""
    with offline() as ray:
        if ray.is_initialized():
            raise InputError("this process already uses Ray; call ray.shutdown() first")
        where = {"address": address} if address else {"address": "local", "num_cpus": cores()}
        try:
            try:
                ray.init(
                    **where,
                    **({} if address else LOCAL_NODE),
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                )
            except Exception as error:  # Ray raises a plain Exception when its start times out.
                what = f"join Ray at {address} from this machine" if address else "start Ray"
                raise InputError(f"cannot {what}: {error}") from None
            yield ray
        finally:
            ray.shutdown()


def check_address(address: str) -> None:
    """Refuse a wrong address quickly, since Ray itself would go on trying it for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and int(port[:9]) < 2**16):
        raise InputError(f"Ray's address is the head node's HOST:PORT or 'auto', not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
