"""The sim node: a camera and an arm behind topics, running episodes in real time."""

import time
from dataclasses import replace
from enum import Enum, auto

import numpy as np
from manivid3d_msgs.msg import EpisodeResult
from pydantic import Field
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger
from visualization_msgs.msg import MarkerArray

from manivid3d_core.bundles import Manifest, shipped
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.errors import ManividError
from manivid3d_core.messages import wire
from manivid3d_core.registry import PICK
from manivid3d_core.ros import messages, qos
from manivid3d_core.ros.bundle import declare_choice
from manivid3d_core.ros.health import Health
from manivid3d_core.ros.inbox import Inbox
from manivid3d_core.ros.main import request_stop, run
from manivid3d_core.ros.parameters import declare
from manivid3d_core.ros.sensors import camera_info, colour_to_image, depth_to_image
from manivid3d_core.selection import DEFAULT_TASK, select
from manivid3d_core.settings import Settings
from manivid3d_description.layout import Layout
from manivid3d_description.stored import bundle_robot
from manivid3d_motion.actions import ControlSettings
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.scene.goal import ROLES, roles_for
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.grasping.episodes import PickTask, Stock, give_order
from manivid3d_sim.intruder import put_box
from manivid3d_sim.nodes.clicker import Clicker
from manivid3d_sim.nodes.markers import solids_to_markers
from manivid3d_sim.scenes import scene_parts
from manivid3d_sim.sensors.colour import ColourCamera
from manivid3d_sim.sensors.depth import MAX_SIDE, DepthSensor
from manivid3d_sim.sensors.pointing import goal_for
from manivid3d_sim.task import Task, find_task

CAMERA_FRAME = "camera_optical_frame"
RESULTS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_LONGEST_STALL = 0.5  # seconds that the physics makes up for
_LONGEST_ENDING = 3.0  # seconds for which a goal may go on after its episode has been judged
_SILENCE = 0.2  # seconds without a command that show that a goal has ended
_DISCOVERY = 1.0  # seconds for subscribers to find the camera, so that a recorder misses no frame
_ORDER_AGAIN = 1.0  # seconds; nodes that are still loading can be too slow for the first attempt


class SimSettings(Settings):
    views: str = "orbit"
    """The family from which each episode's camera pose is drawn."""
    scene: str = "clean"
    """clean, or hard: clutter, a real sensor's faults, delay, and a camera that is moved once."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The episodes are those of `manivid3d eval` with this seed."""
    episodes: int = Field(0, ge=0)
    """Stop after this many. 0: never."""
    endless: bool = False
    """Keep each scene, with no verdict and no time limit, until a call of `~/shuffle`."""
    backend: str = "mujoco"
    """The physics engine."""
    colour: bool = False
    """Publish colour images on camera/image, in place of depth."""
    depth_only: bool = False
    """Publish no colour images beside the depth, as a camera that has none."""
    clicks: bool = False
    """Among other things, click on the task's objects before each episode, for `autostart`."""
    camera_rate: float = Field(30.0, ge=1, le=1 / TICK)
    """Images per second."""
    width: int = Field(240, ge=1, le=MAX_SIDE)
    """The image's width, in pixels."""
    height: int = Field(240, ge=1, le=MAX_SIDE)
    """The image's height, in pixels."""
    camera_jump: float = Field(0.0, ge=-180, le=180)
    """Degrees by which the camera jumps around the workspace in each episode."""
    cover_lens: float = Field(0.0, ge=0, le=60)
    """Seconds for which the lens is covered in each episode. The episode's time runs on."""
    box_gap: float = Field(0.0, ge=0, le=0.3)
    """Metres ahead of the moving arm at which a box appears, once there is room. 0: no box."""
    disturb_at: float = Field(0.6, ge=0, le=60)
    """Seconds into the episode at which the camera jumps, the lens is covered or the box is due."""
    pause: float = Field(0.6, gt=0)
    """Seconds without a command before the next episode; above the policy's max_gap."""
    patience: float = Field(300.0, gt=0)
    """Seconds to wait for the first command, or for commands to stop, before giving up."""


class Phase(Enum):
    POINTING = auto()
    """The camera is off until the policy knows which objects the episode is for."""
    STARTING = auto()
    """The scene stands still before the camera until a command shows that the task has begun."""
    RUNNING = auto()
    ENDING = auto()
    """The episode has been judged, and a goal gets a little longer to see that it is done."""
    PAUSED = auto()
    """The camera is off, so that the driver lets go of its target before the arm is teleported."""


_STILL = Phase.POINTING, Phase.STARTING


class SimNode(Node):
    def __init__(self) -> None:
        super().__init__("sim")
        task, control, roles = _trained_task(*declare_choice(self))
        self._settings = settings = declare(self, SimSettings())
        keep_freed_memory()
        self._task, self._control = task, control
        self._names = task.robot_model.joint_names
        self._roles = roles if settings.clicks else ()
        self._clicker = Clicker(self, task.robot_model.links[0].name)
        self._episode = 0
        if not isinstance(task, PickTask):
            self._build(settings.scene)
        self._reset()
        self._sim.servo(self._target)  # a trial step loads the kernels before the clock runs
        self._depth_image(Header())
        self._colour_image(Header())
        self._reset()
        self._enter(Phase.POINTING)
        self._simulated = self._commanded = self._judged = self._now()
        self._frames_due = 1.0
        # Colour goes out first, so that it is there when its depth image is taken.
        streams = (
            {"camera/image": self._colour_image}
            if settings.colour or not settings.depth_only
            else {}
        )
        streams |= {} if settings.colour else {"camera/depth": self._depth_image}
        self._streams = [
            (self.create_publisher(Image, topic, qos.NEWEST_RELIABLE), capture)
            for topic, capture in streams.items()
        ]
        self._infos = self.create_publisher(CameraInfo, "camera/camera_info", qos.NEWEST_RELIABLE)
        self._states = self.create_publisher(JointState, "sim/joint_states", qos.RECENT.depth)
        self._results = self.create_publisher(EpisodeResult, "episode_result", RESULTS)
        self._objects = self.create_publisher(MarkerArray, "sim/markers", qos.NEWEST_RELIABLE)
        self._health = Health(self)
        self._autostart = self.create_client(SetBool, "policy/autostart")
        self._ordered = time.monotonic()
        self._found = self._ordered + _DISCOVERY
        Inbox(self).subscribe(JointState, "sim/joint_command", self._on_command)
        if settings.endless:
            self.create_service(Trigger, "~/shuffle", self._on_shuffle)
        self.create_timer(TICK, self._tick)

    def destroy_node(self) -> None:
        self._results.wait_for_all_acked(Duration(seconds=5))
        super().destroy_node()

    def _now(self) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9)

    def _enter(self, phase: Phase) -> None:
        self._phase, self._give_up = phase, time.monotonic() + self._settings.patience

    def _build(self, scene: str) -> None:
        settings = self._settings
        self._sim = BatchSim(
            self._task,
            1,
            settings.views,
            self._control,
            DepthSensor(settings.width, settings.height),
            backend=settings.backend,
            strict=True,
            scene=scene + "+intruder" * bool(settings.box_gap),
        )
        self._colour = self._sim.colour or ColourCamera(self._sim)

    def _reset(self) -> None:
        rngs, task = (
            [episode_rng(Purpose.EVALUATION, self._settings.seed, self._episode)],
            self._task,
        )
        if isinstance(
            task, PickTask
        ):  # Each of its episodes has other things, and so another model.
            task.arrange(Stock(task.robot_model).draw(rngs[0]), rngs[0])
            self._build(
                "+".join(scene_parts(self._settings.scene) - {"clutter", "anywhere"}) or "clean"
            )
        self._sim.reset([0], rngs)
        if not self._sim.colour:
            self._colour.reset([0], rngs)
        if isinstance(task, PickTask):
            goal = give_order(self._sim, task, rngs[0], pixels=False)
        else:
            goal = goal_for(self._sim, 0, self._roles, pixels=False)
        self._clicker.aim([list(map(float, goal[role])) for role in self._roles if role in goal])
        self._target = self._sim.state.joints.copy()
        size = self._settings.width, self._settings.height
        self._info = camera_info(*size, self._sim.intrinsics(0), Header())
        self._result = EpisodeResult(episode=self._episode)
        self._disturbed = self._covered = self._blocked = False

    def _on_command(self, message: JointState) -> None:
        self._target = wire.joints_to_vector(message, self._names)[None]
        self._commanded = self._now()
        if self._phase is Phase.STARTING:
            self._enter(Phase.RUNNING)

    def _on_shuffle(self, _: Trigger.Request, reply: Trigger.Response) -> Trigger.Response:
        if self._phase is not Phase.PAUSED:
            self._episode, self._commanded = self._episode + 1, self._now()
            self._enter(Phase.PAUSED)
        reply.success = True
        return reply

    def _tick(self) -> None:
        now, sim, is_judged = self._now(), self._sim, not self._settings.endless
        ticks = self._ticks_until(now)
        if self._phase not in _STILL:
            sim.servo(self._target, ticks)
        if is_judged and self._phase is Phase.RUNNING and (sim.success[0] or sim.out_of_time[0]):
            self._finish(now)
        elif self._phase is Phase.ENDING and (
            abs(now - self._commanded) > _SILENCE or abs(now - self._judged) > _LONGEST_ENDING
        ):
            self._commanded = now
            self._enter(Phase.PAUSED)
        elif self._phase is Phase.PAUSED and abs(now - self._commanded) > self._settings.pause:
            self._reset()
            self._enter(Phase.POINTING)
        elif self._phase is Phase.POINTING and self._is_awaited():
            runs = self._episode and self._autostart.service_is_ready()
            self._enter(Phase.RUNNING if runs else Phase.STARTING)
            self._order_task(True)
        elif self._phase is Phase.STARTING and time.monotonic() > self._ordered + _ORDER_AGAIN:
            self._order_task(True)
        self._check_patience()
        if self._phase is Phase.RUNNING:
            self._disturb(now)
        # The name tells a stand-in for ros2_control when the arm has been put somewhere else.
        header = messages.make_header(now, f"scene {self._result.episode}")
        self._states.publish(messages.vector_to_joints(sim.state.joints[0], self._names, header))
        self._frames_due += ticks * TICK * self._settings.camera_rate
        if self._frames_due >= 1 and self._phase not in (Phase.PAUSED, Phase.POINTING):
            self._frames_due %= 1
            self._info.header = Header(stamp=header.stamp, frame_id=CAMERA_FRAME)
            self._infos.publish(self._info)
            for publisher, capture in self._streams:
                publisher.publish(capture(self._info.header))
            self._health.count(now)
            if self._objects.get_subscription_count():
                props = sim.seen(0).only(sim.objects_seen(0) >= 0)
                self._objects.publish(solids_to_markers(props, sim.robot.links[0].name))
        self._health.values["episode"] = self._episode
        if self._phase in _STILL:
            self._health.hold("waiting for the first command")
        else:
            self._health.ok("running" if self._phase is Phase.RUNNING else "between episodes")

    def _is_awaited(self) -> bool:
        """Whether the policy knows its objects, and whoever listens has had time to subscribe."""
        return self._clicker.is_done() and time.monotonic() > self._found

    def _depth_image(self, header: Header) -> Image:
        """A cover is nearer than any depth camera measures."""
        return depth_to_image(self._sim.capture(0) * (not self._covered), header)

    def _colour_image(self, header: Header) -> Image:
        return colour_to_image(self._colour.capture(0) * (not self._covered), header)

    def _disturb(self, now: float) -> None:
        sim, settings, stamp = self._sim, self._settings, messages.seconds_to_stamp(now)
        since = sim.seconds[0] - settings.disturb_at + TICK / 2
        if since >= 0 and settings.box_gap and not self._blocked:
            self._blocked = put_box(sim, 0, settings.box_gap) is not None
            if self._blocked:
                self._health.values["box_put_at"], self._result.box_put = now, stamp
        if since >= 0 and not self._disturbed:
            self._disturbed = True
            if settings.camera_jump:
                view = sim.views[0]
                sim.move_camera(0, replace(view, yaw=view.yaw + np.radians(settings.camera_jump)))
                self._result.jumped = stamp
            if settings.cover_lens:
                self._covered, self._result.covered = True, stamp
        elif self._covered and since >= settings.cover_lens:
            self._covered, self._result.uncovered = False, stamp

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
        sim, result = self._sim, self._result
        result.header = messages.make_header(now, sim.robot.links[0].name)
        result.success, result.duration = bool(sim.success[0]), float(sim.seconds[0])
        result.base_from_camera = messages.matrix_to_transform(
            sim.base_from_camera[0, Camera.RANDOM]
        )
        result.moved_other, result.touched_other = (
            bool(sim.moved_other[0]),
            bool(sim.touched_other[0]),
        )
        result.touched_itself = bool(sim.touched_itself[0])
        self._results.publish(result)
        verdict = "success" if result.success else "failure"
        self.get_logger().info(f"episode {self._episode}: {verdict} in {result.duration:.1f} s")
        self._episode, self._commanded, self._judged = self._episode + 1, now, now
        self._enter(Phase.PAUSED if self._autostart.service_is_ready() else Phase.ENDING)
        self._order_task(False)
        if self._episode == self._settings.episodes:
            request_stop()

    def _order_task(self, run: bool) -> None:
        """Start or end the task of a policy that has `autostart`, as a person would."""
        self._ordered = time.monotonic()
        if self._autostart.service_is_ready():
            self._autostart.call_async(SetBool.Request(data=run))

    def _check_patience(self) -> None:
        awaits_a_goal = self._phase is Phase.STARTING and (self._episode or self._settings.endless)
        if self._phase is Phase.RUNNING or awaits_a_goal or time.monotonic() < self._give_up:
            return
        fault = (
            "no command has arrived; see what the other nodes are waiting for"
            if self._phase in _STILL
            else "commands have not stopped, so the next episode cannot start"
        )
        raise ManividError(f"after {self._settings.patience:g} s on sim/joint_command, {fault}")


def _trained_task(name: str, policy: str) -> tuple[Task, ControlSettings | None, tuple[str, ...]]:
    """With the bundle's robot, table, objects, control and roles, if the task has a bundle."""
    if not policy and (name or DEFAULT_TASK) not in shipped():
        return find_task(name or DEFAULT_TASK), None, ()
    bundle = Manifest.read(folder := select(name, policy))
    layout = Layout.parse(bundle.settings.get("layout", {}), str(folder))
    control = ControlSettings.parse(bundle.settings.get("control", {}), str(folder))
    if bundle.task == PICK:
        table = Layout.parse({"table": {"height": control.table}})
        return PickTask(table, bundle_robot(folder)), control, ROLES
    roles = roles_for(AlignSettings.parse(bundle.settings.get("align", {}), str(folder)))
    return find_task(bundle.task, layout, bundle_robot(folder)), control, roles


def main() -> int:
    return run(SimNode)
