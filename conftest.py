"""Fixtures for every package's tests: other people's data, and installed ROS nodes as processes."""

import contextlib
import gc
import json
import os
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from manivid3d_core.errors import MissingDependencyError
from manivid3d_core.ros import processes
from manivid3d_core.ros.domain import private_domain

PATIENCE = 120.0
"""Seconds before a wait counts as a hang. No test depends on how fast the machine is."""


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


def pytest_addoption(parser):
    parser.addoption(
        "--require-ros", action="store_true", help="fail, not skip, without the ROS workspace"
    )


def pytest_configure(config):
    """Keep all ROS traffic on this machine, in a domain that no other test run is using."""
    if config.getoption("--require-ros") and (reason := _why_no_ros()):
        raise pytest.UsageError(reason)
    config.addinivalue_line("markers", "nodes: uses ROS; set on every test that has its fixture")
    config.addinivalue_line("markers", "slow: left out of `make test`; run it with `-m slow`")
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    stack.enter_context(private_domain(Path(__file__).parent / "config" / "fastdds.xml"))
    os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
    if not hasattr(config, "workerinput"):  # Workers share their controller's cache.
        os.environ["XDG_CACHE_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "ros" in item.fixturenames:
            item.add_marker("nodes")


def pytest_collection_finish():
    gc.freeze()  # Each full collection would otherwise walk every library that any test imports.


def _why_no_ros():
    try:
        import manivid3d_msgs.msg  # noqa: F401
        import rclpy  # noqa: F401

        processes.installed("manivid3d", "share/manivid3d")
    except (ImportError, MissingDependencyError):
        return processes.NEEDS_WORKSPACE
    return None


@pytest.fixture(scope="session")
def ros(tmp_path_factory):
    """Skips the test unless it runs in the built workspace."""
    if reason := _why_no_ros():
        pytest.skip(reason)
    os.environ["ROS_LOG_DIR"] = str(tmp_path_factory.mktemp("ros_log"))


@dataclass
class StartedNode:
    process: processes.Process
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait(self):
        """The exit status, once the node has ended."""
        return self.process.wait(PATIENCE)


@pytest.fixture
def start_node(ros, tmp_path):
    """`start_node(package, executable, *ros_arguments, **parameters)`, stopped after the test."""
    started = []

    def start(package, executable, *ros_arguments, **parameters):
        arguments = [*map(str, ros_arguments)]
        for name, value in parameters.items():
            arguments += ["-p", f"{name}:={json.dumps(value, default=str)}"]
        log_file = tmp_path / f"{executable}-{len(started)}.log"
        with log_file.open("wb") as output:
            process = processes.start(package, executable, arguments, output=output)
        started.append(StartedNode(process, log_file))
        return started[-1]

    yield start
    processes.stop([node.process for node in started])
    for node in started:
        print(f"--- {node.log_file.name}\n{node.log}")  # shown if the test failed


class Probe:
    """The test's own node. Its callbacks and timers run only inside `until`."""

    def __init__(self, node, executor):
        self.node, self._executor = node, executor

    def now(self):
        return self.node.get_clock().now().nanoseconds / 1e9

    def record(self, message_type, topic, qos=100):
        """A list that grows with the topic's messages."""
        received = []
        self.node.create_subscription(message_type, topic, received.append, qos)
        return received

    def publisher(self, message_type, topic, qos=10):
        """A publisher, once something has subscribed to it."""
        publisher = self.node.create_publisher(message_type, topic, qos)
        self.until(publisher.get_subscription_count, f"a subscriber to {topic}")
        return publisher

    def until(self, condition, what="the condition"):
        """Spin until `condition()` is true, and return its value."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            if time.monotonic() > deadline:
                pytest.fail(f"gave up waiting for {what}")
            self._executor.spin_once(timeout_sec=0.02)
        return value


@pytest.fixture
def probe(ros):
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    context = rclpy.Context()
    rclpy.init(args=[], context=context)
    node = rclpy.create_node("probe", context=context)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    yield Probe(node, executor)
    executor.shutdown()
    node.destroy_node()
    context.shutdown()
