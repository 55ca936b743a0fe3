"""The four installed nodes as processes, with this one playing the camera, the arm and the clock.

The policy's weights are replaced, so that it always squeezes and moves along y at full speed. For
tests, the clock moves only as fast as the nodes keep up. For the benchmark, it is the wall's.
"""

import json
import os
import shutil
import sys
import time
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from diagnostic_msgs.msg import DiagnosticArray
from manivid3d_msgs.action import RunTask
from manivid3d_msgs.msg import AlignedCloud
from rclpy.action import ActionClient
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from manivid3d.nodes.client import client
from manivid3d_core.bundles import locate
from manivid3d_core.messages import wire
from manivid3d_core.ros import messages, processes
from manivid3d_core.ros.sensors import depth_to_image
from manivid3d_description.model import box
from manivid3d_description.render import pinhole, render_depth
from manivid3d_description.solids import Figure
from manivid3d_motion.actions import ControlSettings, ToolControl
from manivid3d_policy.bundle import Bundle
from manivid3d_sim.sensors.views import VERTICAL_FOV, View

sys.path.append(str(Path(__file__).parents[2] / "manivid3d_driver" / "test" / "stand_ins"))
from stand_in import FOLDERS, stand_ins

STAND_INS = stand_ins()
PACKAGES = {
    "preprocess": "manivid3d_perception",
    "align": "manivid3d_perception",
    "policy": "manivid3d_policy",
    "driver": "manivid3d_driver",
}
NAMESPACE = "rig"
CUBE = 0.02
"""Where the object in the gripper stops a finger."""
_SCENERY = box((0.04, 0.04, 0.04), (0.39, 0.05, 0.02))  # the policy waits until it sees something
_SERVO_LAG, _SIDE, _PATIENCE = 0.03, 240, 240.0


class Rig:
    def __init__(self, folder, paced=False):
        self.folder, self.paced = folder, paced
        self.tick, self.frame_every = (0.01, 3) if paced else (0.02, 5)
        self.elapsed, self.offset = 0.0, 1000.0
        """The ROS clock shows their sum."""
        self.camera, self.readings, self.rival = "working", True, False
        self.awaits_scenes = False
        """Whether the clock waits for each frame's scene, also while the policy is idle."""
        self.arm, self.nodes, self.stand_in = "", {}, None
        self.reports = {}
        """By node: (when it came, message, values), oldest first."""
        self.sent, self.path = [], []
        """Commands that the arm obeyed, and (when, joints) of where it was."""
        self.placed = []
        """Indices of `sent` that are no commands, but where the arm was put by hand."""
        self.steps, self._stamps = 0, {}
        self._rng, self._cleanup = np.random.default_rng(0), ExitStack()

    def __enter__(self):
        with ExitStack() as cleanup:
            cleanup.callback(lambda: self.stand_in and self.stand_in.close())
            cleanup.callback(lambda: processes.stop(list(self.nodes.values()), grace=0.5))
            self._set_scene()
            self.link = cleanup.enter_context(client("rig", NAMESPACE))
            self._connect(self.link.node)
            cleanup.callback(lambda: self._runner.destroy())
            for name in ("preprocess", "align", "policy"):
                self.start(name)
            self._began = time.monotonic()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def now(self):
        return self.elapsed + self.offset

    @property
    def state(self):
        return self.latest("driver")[2].get("state")

    def latest(self, name):
        return (self.reports.get(name) or [(0.0, "", {})])[-1]

    def logs(self):
        return "\n".join(
            f"--- {p.name}\n{p.read_text()[-3000:]}" for p in self.folder.glob("*.log")
        )

    def start(self, name, **parameters):
        parameters |= {"use_sim_time": True, "policy": str(self.folder / "bundle")}
        paths = [*map(str, FOLDERS), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = {"PYTHONPATH": os.pathsep.join(paths)}
        if name == "driver" and self.stand_in:
            parameters |= self.stand_in.parameters
            environment |= self.stand_in.environment
            if self.paced:  # On an idle machine, the driver needs no more patience than its own.
                parameters.pop("reply_timeout", None)
        if name == "driver":
            parameters |= {
                "arm": self.arm,
                "rate": 100.0 if self.paced else 250.0,
                "home_pace": 1.0,
                "release_first": False,
            }
        if name == "align" and not self.paced:
            parameters["joint_wait"] = 0.5
        arguments = ["-r", f"__ns:=/{NAMESPACE}"]
        for key, value in parameters.items():
            arguments += ["-p", f"{key}:={json.dumps(value)}"]
        self.reports.pop(name, None)
        with (self.folder / f"{name}.log").open("ab") as log:
            self.nodes[name] = processes.start(PACKAGES[name], name, arguments, environment, log)

    def kill(self, name):
        # Fast DDS stalls a publisher for seconds if its subscriber dies while it takes a message.
        # This process has just published, and its physics must go on.
        time.sleep(self.tick / 2)
        self.nodes[name].kill()
        self.nodes.pop(name).wait()

    def use(self, arm):
        """Have the driver reach the arm in that way."""
        if arm != self.arm:
            if "driver" in self.nodes:
                processes.stop([self.nodes.pop("driver")])
            if self.stand_in:
                self.stand_in.close()
            self.arm, self.stand_in = arm, None
            if arm in STAND_INS:
                self.stand_in = STAND_INS[arm](self._robot, self.folder)
                if self.stand_in.uses_ros:
                    self.stand_in.attach(self.link.node, lambda: self.now, as_process=True)
                self.stand_in.place(self.joints)
            self.start("driver")

    def call(self, service):
        """The driver's reply. The clock stands still meanwhile."""
        caller = self._services[service]
        for _ in range(20):  # a request may go to a driver that has just ended
            self._wait(caller.service_is_ready, _PATIENCE)
            reply = caller.call_async(Trigger.Request())
            if self._wait(reply.done, 6):
                return reply.result()
        raise TimeoutError(f"no reply to {service}\n{self.logs()}")

    def send_goal(self):
        self._wait(self._runner.server_is_ready, _PATIENCE)
        self._runner.send_goal_async(RunTask.Goal())

    def replace_client(self, meanwhile):
        """Leave without cancelling the goal, and come back after `meanwhile` has returned."""
        self._runner.destroy()
        try:
            meanwhile()
        finally:
            self._runner = ActionClient(self.link.node, RunTask, "run_task")

    def stays_still(self, seconds):
        """Whether the arm is at rest for all that time."""
        self.path = [(self.elapsed, self.joints)]
        self.run(seconds, 0.04)
        return np.ptp([joints for _, joints in self.path], axis=0).max() < 1e-4

    def pixel(self, point):
        """Where the camera shows a point of the base frame."""
        u, v, depth = self._lens @ np.linalg.solve(self._pose, (*point, 1))[:3]
        return [u / depth, v / depth]

    def press(self, pressed):
        self._button.publish(Bool(data=pressed))

    def step(self, patience=0.5):
        """One tick. Unless paced, wait that long for a frame's command, and for the driver."""
        self.steps += 1
        before = self.elapsed
        if self.paced:
            self._wait(lambda: False, before + self.tick - self._wall())
        self.elapsed = self._wall() if self.paced else before + self.tick
        header = messages.make_header(self.now, "camera")
        self._move(self.elapsed - before)
        self._clock.publish(Clock(clock=header.stamp))
        if self.readings and self.arm == "topic":
            self._states.publish(messages.vector_to_joints(self.joints, self._names, header))
        if not self.paced and self._driver_is_up():
            self._wait(lambda: self._heard("commanded/joint_states"), 5)
            if self.readings:
                self._wait(lambda: self._heard("joint_states"), patience)
        if self.rival and self.steps % self.frame_every == 1:
            self._rival.publish(messages.vector_to_joints(self._control.home, self._names, header))
        if self.steps % self.frame_every == 0 and self.camera != "stopped":
            self._info.header = header
            self._infos.publish(self._info)
            self._frames.publish(depth_to_image(self._picture(), header))
            if not self.paced:
                self._wait(lambda: self._heard("aligned"), 5 * self.awaits_scenes)
                self._wait(lambda: self._heard("joint_command"), patience)

    def run(self, seconds, patience=0.5):
        end = self.elapsed + seconds - 1e-9
        while self.elapsed < end:
            self.step(patience)

    def until(self, condition, what, patience=0.5):
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            ended = [name for name, process in self.nodes.items() if process.poll()]
            if ended or time.monotonic() > deadline:
                latest = {name: self.latest(name)[1:] for name in self.reports}
                raise TimeoutError(f"gave up waiting for {what}: {ended} {latest}\n{self.logs()}")
            self.step(patience)

    def resume(self):
        """Do as an operator would, until the arm is on its way again."""
        asked = -np.inf

        def under_way():
            nonlocal asked
            if self._control.tool_state(self.joints)[1] > 0.17:  # after faults that nobody planned
                self.rewind()
            if self.state == "stopped":
                self.call("reset")
            elif self.state == "disabled":
                self.call("enable")
            elif self.idle() and time.monotonic() > asked + 0.5 and self._runner.server_is_ready():
                asked = time.monotonic()
                self.send_goal()
            return self.state == "following" and self.speed > 0.2

        self.until(under_way, "the arm to move", 0.2)

    def rewind(self):
        """Put the arm back by hand, if it is near the end of its way or has let go."""
        if self._control.tool_state(self.joints)[1] > 0.08 or self.command[-1] > 0:
            self.until(self._driver_is_up, "the driver", 0)
            self.call("disable")
            self.run(0.46, 0)
            self._place()
            self.placed.append(len(self.sent))
            self.sent.append(self.command)

    @property
    def speed(self):
        """Of the fastest joint, in rad/s."""
        (then, before), (now, after) = self._recent[0], self._recent[-1]
        return np.abs(after - before)[:-1].max() / max(now - then, 1e-9)

    def idle(self):
        return "no task" in self.latest("policy")[1]

    def _wall(self):
        return time.monotonic() - self._began

    def _driver_is_up(self):
        up = "driver" in self.nodes and self.nodes["driver"].poll() is None
        return up and self.state is not None and "has arrived from" not in self.latest("driver")[1]

    def _heard(self, topic):
        return abs(self._stamps.get(topic, 0) - self.now) < 1e-4

    def _wait(self, condition, seconds):
        deadline, spin = time.monotonic() + seconds, self.link.executor.spin_once
        spin(timeout_sec=0)
        while not condition() and (left := deadline - time.monotonic()) > 0:
            spin(timeout_sec=min(left, 0.05))
        return condition()

    def _set_scene(self):
        bundle = Bundle.load(locate("cube-lift"))
        with torch.no_grad():
            last = [m for m in bundle.actor.modules() if isinstance(m, torch.nn.Linear)][-1]
            last.weight.zero_()
            last.bias[:5] = torch.tensor([0, 9, 0, 0, -9])
        # An agent that is to fetch the scenery would not set off with another thing in its hand.
        kinds = [kind.model_dump() | {"carried": False} for kind in bundle.settings.align.kinds]
        bundle = replace(bundle, settings=bundle.settings.updated({"align.kinds": kinds}))
        bundle.save(shutil.copytree(locate("cube-lift"), self.folder / "bundle"))
        self._robot = robot = bundle.robot
        self._names, self._control = robot.joint_names, ToolControl(robot, ControlSettings())
        self._figure = Figure([*(link.visuals for link in robot.links), [_SCENERY]])
        self._pose, self._lens = (
            View(yaw=0.6).base_from_camera(robot),
            pinhole(_SIDE, _SIDE, VERTICAL_FOV),
        )
        self._info = CameraInfo(height=_SIDE, width=_SIDE, k=self._lens.ravel().tolist())
        self._noise = self._rng.normal(0, 0.002, 2 * _SIDE**2).astype(np.float32)
        self._place()

    def _place(self):
        self.joints = self._control.solve(np.array([0.3, -0.17, 0.1, 0, 0]))
        self.joints[-1] = CUBE
        self.command = np.append(self.joints[:-1], 0)
        if self.stand_in:
            self.stand_in.place(self.joints)
        self._recent = deque([(self.elapsed, self.joints)], maxlen=3)

    def _connect(self, node):
        def note(topic, kind=JointState):
            def receive(message):
                stamp = wire.stamp_to_seconds(message.header.stamp)
                self._stamps[topic] = stamp

            node.create_subscription(kind, topic, receive, 10)

        if not self.paced:
            for topic in ("commanded/joint_states", "joint_states", "joint_command"):
                note(topic)
            note("aligned", AlignedCloud)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_report, 100)
        node.create_subscription(JointState, "arm/joint_command", self._on_command, 100)
        self._clock = node.create_publisher(Clock, "/clock", 1)
        self._states = node.create_publisher(JointState, "arm/joint_states", 10)
        self._infos = node.create_publisher(CameraInfo, "camera/camera_info", 1)
        self._frames = node.create_publisher(Image, "camera/depth", 1)
        self._rival = node.create_publisher(JointState, "joint_command", 1)
        self._button = node.create_publisher(Bool, "emergency_stop", 1)
        self._runner = ActionClient(node, RunTask, "run_task")
        names = ("enable", "disable", "stop", "reset")
        self._services = {name: node.create_client(Trigger, f"driver/{name}") for name in names}

    def _on_report(self, report):
        for status in report.status:
            values = {pair.key: pair.value for pair in status.values}
            entry = (self._wall() if self.paced else self.elapsed, status.message, values)
            self.reports.setdefault(status.name.removeprefix(f"/{NAMESPACE}/"), []).append(entry)

    def _on_command(self, message):
        self.command = wire.joints_to_vector(message, self._names)
        self.sent.append(self.command)

    def _move(self, seconds):
        for command in self.stand_in.obeyed() if self.stand_in else ():
            self.command = command
            self.sent.append(command)
        self.joints = self.command + (self.joints - self.command) * np.exp(-seconds / _SERVO_LAG)
        self.joints[-1] = max(self.joints[-1], CUBE)
        if self.stand_in:
            self.stand_in.place(self.joints)
        self._recent.append((self.elapsed, self.joints))
        self.path.append(self._recent[-1])

    def _picture(self):
        if self.camera == "garbage":
            return self._rng.uniform(0.1, 2, (_SIDE, _SIDE)).astype(np.float32)
        if self.camera == "covered":
            return np.zeros((_SIDE, _SIDE), np.float32)
        if self.camera in ("working", "sees no arm"):
            links = np.vstack([self._control.kinematics.forward(self.joints), np.eye(4)[None]])
            links[:-1, 2, 3] -= 9 * (self.camera == "sees no arm")
            solids = self._figure.place(links)
            depth = render_depth(
                solids, self._pose, self._lens, np.empty((_SIDE, _SIDE), np.float32), 0.0
            )
            noise = self._noise[self._rng.integers(depth.size) :][: depth.size]
            self._shown = np.where(depth > 0, depth + noise.reshape(depth.shape), 0)
        return self._shown
