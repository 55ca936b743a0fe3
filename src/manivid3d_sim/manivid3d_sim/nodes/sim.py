"""The sim node: a camera and an arm behind topics, running episodes in real time."""

import time
from enum import Enum, auto

from manivid3d_msgs.msg import EpisodeResult
from pydantic import Field
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Header

from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.errors import ManividError
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import request_stop, run
from manivid3d_core.ros.parameters import declare
from manivid3d_core.ros.sensors import depth_to_image
from manivid3d_core.settings import Settings
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.sensor import DepthSensor
from manivid3d_sim.task import find_task

CAMERA_FRAME = "camera_optical_frame"
RESULTS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_LONGEST_STALL = 0.5  # seconds that the physics makes up for


class SimSettings(Settings):
    task: str = "cube-lift"
    """The task to simulate."""
    views: str = "orbit"
    """The family from which each episode's camera pose is drawn."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The episodes are those of `manivid3d eval` with this seed."""
    episodes: int = Field(0, ge=0)
    """Stop after this many. 0: never."""
    backend: str = "mujoco"
    """The physics engine."""
    camera_rate: float = Field(30.0, ge=1, le=1 / TICK)
    """Depth images per second."""
    width: int = 240
    """Of the depth image, in pixels."""
    height: int = 240
    """Of the depth image, in pixels."""
    pause: float = Field(0.6, gt=0)
    """Seconds without a command before the next episode; above the policy's max_gap."""
    patience: float = Field(300.0, gt=0)
    """Seconds to wait for the first command, or for commands to stop, before giving up."""


class Phase(Enum):
    STARTING = auto()
    """The first scene stands still before the camera until a command shows that the graph is up."""
    RUNNING = auto()
    PAUSED = auto()
    """The camera is off, so that the driver lets go of its target before the arm is teleported."""


class SimNode(Node):
    def __init__(self) -> None:
        super().__init__("sim")
        self._settings = settings = declare(self, SimSettings())
        keep_freed_memory()
        task, sensor = find_task(settings.task), DepthSensor(settings.width, settings.height)
        self._sim = BatchSim(
            task, 1, settings.views, sensor=sensor, backend=settings.backend, strict=True
        )
        self._names = self._sim.robot.joint_names
        self._episode = 0
        self._reset()
        self._sim.track(self._target)  # a rehearsal loads the kernels before the clock runs
        self._sim.capture(0)
        self._reset()
        self._enter(Phase.STARTING)
        self._simulated = self._commanded = self._now()
        self._frames_due = 1.0
        self._info = _camera_info(sensor)
        self._depth = self.create_publisher(Image, "camera/depth", qos.NEWEST_RELIABLE)
        self._infos = self.create_publisher(CameraInfo, "camera/camera_info", qos.NEWEST_RELIABLE)
        self._states = self.create_publisher(JointState, "arm/joint_states", qos.RECENT.depth)
        self._results = self.create_publisher(EpisodeResult, "episode_result", RESULTS)
        Inbox(self).subscribe(JointState, "arm/joint_command", self._on_command)
        self.create_timer(TICK, self._tick)

    def destroy_node(self) -> None:
        self._results.wait_for_all_acked(Duration(seconds=5))
        super().destroy_node()

    def _now(self) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9)

    def _enter(self, phase: Phase) -> None:
        self._phase, self._give_up = phase, time.monotonic() + self._settings.patience

    def _reset(self) -> None:
        self._sim.reset([0], [episode_rng(Purpose.EVALUATION, self._settings.seed, self._episode)])
        self._target = self._sim.state.joints.copy()

    def _on_command(self, message: JointState) -> None:
        self._target = messages.joints_to_vector(message, self._names)[None]
        self._commanded = self._now()
        if self._phase is Phase.STARTING:
            self._enter(Phase.RUNNING)

    def _tick(self) -> None:
        now, sim = self._now(), self._sim
        ticks = self._ticks_until(now)
        if self._phase is not Phase.STARTING:
            sim.track(self._target, ticks)
        if self._phase is Phase.RUNNING and (sim.success[0] or sim.out_of_time[0]):
            self._finish(now)
        elif self._phase is Phase.PAUSED and abs(now - self._commanded) > self._settings.pause:
            self._reset()
            self._enter(Phase.RUNNING)
        self._check_patience()
        header = messages.make_header(now)
        self._states.publish(messages.vector_to_joints(sim.state.joints[0], self._names, header))
        self._frames_due += ticks * TICK * self._settings.camera_rate
        if self._frames_due >= 1 and self._phase is not Phase.PAUSED:
            self._frames_due %= 1
            self._info.header = Header(stamp=header.stamp, frame_id=CAMERA_FRAME)
            self._infos.publish(self._info)
            self._depth.publish(depth_to_image(sim.capture(0), self._info.header))

    def _ticks_until(self, now: float) -> int:
        """A late timer makes up the lost time, so that a busy machine does the policy no favour."""
        if abs(now - self._simulated) > _LONGEST_STALL:
            if self._phase is Phase.RUNNING:
                self.get_logger().warning(f"skipped {now - self._simulated:.1f} s of the clock")
            self._simulated = now - TICK
        ticks = max(int((now - self._simulated) / TICK), 1)
        self._simulated += ticks * TICK
        return ticks

    def _finish(self, now: float) -> None:
        sim = self._sim
        result = EpisodeResult(
            header=messages.make_header(now, sim.robot.links[0].name),
            episode=self._episode,
            success=bool(sim.success[0]),
            duration=float(sim.seconds[0]),
            base_from_camera=messages.matrix_to_transform(sim.base_from_camera[0, Camera.RANDOM]),
        )
        self._results.publish(result)
        verdict = "success" if result.success else "failure"
        self.get_logger().info(f"episode {self._episode}: {verdict} in {result.duration:.1f} s")
        self._episode, self._commanded = self._episode + 1, now
        self._enter(Phase.PAUSED)
        if self._episode == self._settings.episodes:
            request_stop()

    def _check_patience(self) -> None:
        if self._phase is Phase.RUNNING or time.monotonic() < self._give_up:
            return
        fault = (
            "no command has arrived; see what the other nodes are waiting for"
            if self._phase is Phase.STARTING
            else "commands have not stopped, so the next episode cannot start"
        )
        raise ManividError(f"after {self._settings.patience:g} s on arm/joint_command, {fault}")


def _camera_info(sensor: DepthSensor) -> CameraInfo:
    return CameraInfo(
        height=sensor.shape[0],
        width=sensor.shape[1],
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=sensor.intrinsics.ravel().tolist(),
        r=[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        p=[value for row in sensor.intrinsics.tolist() for value in (*row, 0.0)],
    )


def main() -> int:
    return run(SimNode)
