"""`manivid3d doctor`: is all in place that `bringup` would need with the same arguments?"""

import os
import platform
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from manivid3d import graph
from manivid3d.bringup import bundle_of, require_rviz
from manivid3d.findings import Finding, check
from manivid3d.view import require_viser
from manivid3d_core import registry
from manivid3d_core.bundles import Manifest
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.ros import processes

_SEGMENT = 32 << 20  # bytes of shared memory that our DDS profile gives each node
_NODES = 8  # processes in a full graph


def examine(given: Mapping[str, str], seconds: float) -> Iterator[Finding]:
    """Nothing is moved or enabled. An arm's server is asked only if `given` names its SDK."""
    values = graph.resolve(given)
    yield check("install", "python", _python)
    yield (ros := check("install", "ros", _ros, needed=bool(given)))
    if ros.status == "ok":
        yield check("install", "dds", _dds)
        yield check("install", "rviz", _rviz, needed=values["rviz"] == "true")
    yield check("install", "view", _view, needed=values["view"] == "true")
    yield (bundle := check("install", "policy", lambda: _policy(values)))
    ours = values["camera"] == "realsense"
    yield check("camera", "realsense", lambda: _realsense(values, seconds, ours), needed=ours)
    for kind in sorted(set(registry.names("arm")) - set(graph.ROS_ARMS)):
        yield check("arm", kind, partial(_arm, kind, values), needed=values["arm"] == kind)
    if ros.status == bundle.status == "ok":
        from manivid3d.nodes.listen import listen

        yield from listen(values, bundle_of(values), seconds)


def _python() -> str:
    libraries = [
        f"{name} {import_module(name).__version__}" for name in ("numpy", "numba", "torch")
    ]
    ours = f"manivid3d {version('manivid3d')} on Python {platform.python_version()}"
    return ", ".join([ours, *libraries])


def _policy(values: Mapping[str, str]) -> str:
    from manivid3d_policy.bundle import load_agent

    load_agent(folder := bundle_of(values))
    bundle = Manifest.read(folder)
    return f"{bundle.task} for {bundle.robot} loads from {folder}"


def _ros() -> str:
    workspace = processes.installed("manivid3d", "share/manivid3d").parents[2]
    import_module("rclpy")
    import_module("manivid3d_msgs.msg")
    return f"the workspace is {workspace}, and the domain {os.environ.get('ROS_DOMAIN_ID') or 0}"


def _dds() -> str:
    config = processes.installed("manivid3d", "share/manivid3d/config")
    # The doctor listens with the DDS profile that the nodes would use.
    os.environ.update(environment := graph.environment(config))
    (profile,) = environment.values()
    if profile and not Path(profile).is_file():
        raise InputError(f"FASTRTPS_DEFAULT_PROFILES_FILE names {profile}, which is no file")
    if (free := shutil.disk_usage("/dev/shm").free) < _SEGMENT * _NODES:
        raise InputError(
            f"/dev/shm has {free >> 20} MiB free, and the nodes need {_SEGMENT * _NODES >> 20}; "
            "in Docker, raise shm_size"
        )
    middleware = os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
    same = profile and Path(profile).read_bytes() == (config / "fastdds.xml").read_bytes()
    if same and "fastrtps" in middleware:
        return "discovery and data stay on this machine"
    return f"{middleware} with your own settings: other machines may be able to move the arm"


def _rviz() -> str:
    require_rviz()
    return "rviz2 is installed"


def _view() -> str:
    require_viser()
    return f"viser {version('viser')} is installed, for the live page"


def _realsense(values: Mapping[str, str], seconds: float, stream: bool) -> str:
    from manivid3d_perception.io import realsense
    from manivid3d_perception.io.camera_health import CameraHealth

    if not stream:  # Another driver may be using the camera.
        if not (devices := list(realsense.new_context().query_devices())):
            raise InputError(realsense.why_no_camera())
        return ", ".join(map(realsense.describe, devices))
    camera = realsense.RealSense(realsense.RealSenseSettings(file=values["camera_file"]))
    frames: list[realsense.Frame] = []
    deadline = time.monotonic() + seconds
    try:
        while len(frames) < 5 and time.monotonic() < deadline:
            frames += filter(None, [camera.read()])
    finally:
        camera.close()
    if not frames:
        raise InputError(camera.fault)
    health = CameraHealth(max_depth=2.0)
    # The first frames are taken before the exposure settles.
    for index, frame in enumerate(frames[-2:]):
        health.check(index, frame.camera.deproject(frame.counts * frame.scale), True)
    size = f"{frame.camera.width}x{frame.camera.height}"
    return f"{camera.name} streams {size} at {frame.scale:g} m a count"


def _arm(name: str, values: Mapping[str, str]) -> str:
    from manivid3d.driver_settings import driver_settings
    from manivid3d_description.model import find_robot
    from manivid3d_description.stored import bundle_robot
    from manivid3d_driver.arms import find_arm, probe
    from manivid3d_driver.arms.sdk import Sdk

    if not issubclass(kind := find_arm(name), Sdk):
        return "installed; it is reached through ROS, so `manivid3d arm status` tells the rest"
    if values["arm"] != name:
        if find_spec(kind.library) is None:
            raise MissingDependencyError(f"{kind.library} is not installed")
        return f"installed; add arm:={name} to read the joints through it"
    settings = driver_settings(values)
    robot = find_robot(kind.Settings().robot)
    with suppress(InputError):  # The policy's own check reports an unreadable bundle.
        robot = bundle_robot(bundle_of(values))
    joints = probe(robot, settings)
    return f"the joints read {' '.join(f'{position:.3f}' for position in joints)}"
