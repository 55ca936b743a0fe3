"""`manivid3d bench latency`: plays the camera and the arm to the real nodes, and times them."""

import math
import os
import time
from collections.abc import Callable
from typing import Any

from manivid3d_msgs.msg import AlignedCloud
from sensor_msgs.msg import CameraInfo, Image, JointState

from manivid3d.bench import latency
from manivid3d.bench.latency import HEIGHT, MOVE_EVERY, RATE, WIDTH, Clip, Trace
from manivid3d.bringup import RunningGraph, running_graph
from manivid3d.nodes.client import Client, client
from manivid3d_core.errors import InputError, ManividError
from manivid3d_core.messages import wire
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.domain import private_domain
from manivid3d_core.ros.processes import installed
from manivid3d_core.ros.sensors import camera_info, pixels_to_image

_READINGS = 3  # joint states a frame
_WARM_UP = 3.0  # the most seconds from the first command to the start of the measurement
_FIRST_COMMAND = 600.0  # seconds, in which a slow machine can compile every kernel
_MEMORY_SAMPLES = 60


def measure(seconds: float, on_phase: Callable[[str], object] = lambda _: None) -> dict[str, Any]:
    if not 2 <= seconds <= 86_400:
        raise InputError(f"seconds must be from 2 to 86400, not {seconds}")
    profile = installed("manivid3d", "share/manivid3d/config/fastdds.xml")
    on_phase("rendering the frames")
    clip, namespace = latency.film(), f"bench_{os.getpid()}"
    # The frames were filmed beforehand and cannot follow the commands, hence the dry run.
    arguments = ["sim:=false", "arm:=sim", "dry_run:=true", "autostart:=true"]
    with (
        private_domain(profile),
        client("bench", namespace) as own,
        running_graph([*arguments, f"namespace:={namespace}"]) as graph,
    ):
        on_phase("starting the nodes")
        rig = _Rig(own, graph, clip)
        if not rig.spin(_FIRST_COMMAND, until=lambda: rig.trace.commands):
            raise ManividError("no command came back; the nodes' log says why")
        rig.spin(min(_WARM_UP, seconds / 4))
        on_phase(f"measuring for {seconds:g} s")
        return latency.summarise(rig.measure(seconds), seconds)


class _Rig:
    def __init__(self, own: Client, graph: RunningGraph, film: Clip) -> None:
        self._own, self._graph, self._film, node = own, graph, film, own.node
        self.trace, self._start, self._ticks = Trace(), time.time(), 0
        self._depth = node.create_publisher(Image, "camera/depth", qos.NEWEST_RELIABLE)
        self._info = node.create_publisher(CameraInfo, "camera/camera_info", qos.NEWEST_RELIABLE)
        self._joints = node.create_publisher(JointState, "sim/joint_states", qos.RECENT.depth)
        node.create_subscription(JointState, "joint_command", self._on_command, qos.RECENT)
        node.create_subscription(AlignedCloud, "aligned", self._on_aligned, qos.RECENT)
        node.create_timer(1 / RATE / _READINGS, self._tick)

    def spin(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Whether `until` came true before the time was up."""
        self._own.until(lambda: until() or self._graph.poll(), seconds)
        if ending := self._graph.poll():
            raise ManividError(f"the benchmark cannot go on: {ending.reason}")
        return bool(until())

    def measure(self, seconds: float) -> Trace:
        self.trace, self._start = Trace(), time.time()
        samples = min(_MEMORY_SAMPLES, math.ceil(seconds))
        for sample in range(samples + 1):
            self.spin(self._start + seconds * sample / samples - time.time())
            used = {node.executable: latency.memory_of(p.pid) for node, p in self._graph.members}
            self.trace.memory.append((time.time() - self._start, used))
        return self.trace

    def _tick(self) -> None:
        film, (frame, part) = self._film, divmod(self._ticks, _READINGS)
        self._ticks += 1
        views, length = film.millimetres.shape[:2]
        here, ahead = film.joints[frame % length], film.joints[(frame + 1) % length]
        header = messages.make_header(time.time(), "camera")
        joints = here + (ahead - here) * part / _READINGS
        self._joints.publish(messages.vector_to_joints(joints, film.names, header))
        if part == 0:
            pixels = film.millimetres[int(frame / RATE / MOVE_EVERY) % views, frame % length]
            self._info.publish(camera_info(WIDTH, HEIGHT, film.intrinsics, header))
            self._depth.publish(pixels_to_image(pixels, "16UC1", header))
            self.trace.frames += 1

    def _on_aligned(self, frame: AlignedCloud) -> None:
        self.trace.aligned += frame.aligned
        self.trace.refused += not frame.aligned

    def _on_command(self, command: JointState) -> None:
        if (sent := wire.stamp_to_seconds(command.header.stamp)) >= self._start:
            self.trace.commands.append((sent - self._start, time.time() - sent))
