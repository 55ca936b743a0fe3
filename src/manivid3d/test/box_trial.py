"""A commander that looks at nothing, in the simulated graph: for test_box.py and benchmarks/box.py.

It swings the first joint as fast as the guard lets it, so only the driver can stop the arm.
"""

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from manivid3d_msgs.msg import AlignedCloud, EpisodeResult
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from manivid3d_core.messages import wire
from manivid3d_core.ros import messages, qos
from manivid3d_description.kinematics import Kinematics

STILL = 0.003
"""Radians, about a millimetre at the tool, within which the arm counts as at rest."""
WATCHED = 1.0
"""Seconds after the disturbance for which the arm is watched."""
_SWING = 1.2  # radians, which take the tool far past any box
_LOOKS = 5  # aligned frames before the arm sets off


class Onlooker:
    """Follows the simulated arm and the driver's reports, and judges each episode."""

    def __init__(self, node, robot):
        self._robot, self._kinematics = robot, Kinematics(robot)
        self.path, self.reports, self.results = [], [], []
        self.now = -np.inf
        node.create_subscription(JointState, "sim/joint_states", self._on_state, 500)
        node.create_subscription(DiagnosticStatus, "driver/status", self._on_status, 50)
        node.create_subscription(EpisodeResult, "episode_result", self.results.append, qos.RECORDED)

    def judge(self, struck, words):
        """Of the disturbance at that time. `words` are part of what the driver should say."""
        times, joints = map(np.array, zip(*self.path, strict=True))
        during = (times >= struck - 0.021) & (times <= struck + WATCHED)
        times, joints = times[during], joints[during]
        moving = np.abs(joints - joints[-1])[:, :-1].max(1) > STILL
        places = np.array([self._kinematics.tool(each)[:3, 3] for each in joints])
        said = [(at, text) for at, text in self.reports if at >= struck and words in text]
        said = [(at, text) for at, text in said if at <= struck + WATCHED]
        return {
            "speed_m_s": float(np.linalg.norm(places[1] - places[0]) / (times[1] - times[0])),
            "hold_s": float(times[moving.nonzero()[0][-1] + 1] - struck) if moving.any() else 0.0,
            "travel_m": float(np.linalg.norm(places[-1] - places[1])),
            "reason_s": said[0][0] - struck if said else None,
            "reason": said[0][1] if said else None,
        }

    def _on_state(self, state):
        self.now = wire.stamp_to_seconds(state.header.stamp)
        self.path.append((self.now, wire.joints_to_vector(state, self._robot.joint_names)))

    def _on_status(self, status):
        self.reports.append((self.now, status.message))


class Commander(Onlooker):
    """It commands with each joint state, from an episode's first frames to its result."""

    def __init__(self, node, robot):
        super().__init__(node, robot)
        self._scene, self._looks, self._target, self._asked = "", 0, None, None
        self._out = node.create_publisher(JointState, "joint_command", 1)
        self._resume = node.create_client(Trigger, "driver/resume")
        node.create_subscription(AlignedCloud, "aligned", self._on_frame, qos.NEWEST)

    def _on_frame(self, frame):
        self._looks += frame.aligned

    def _on_state(self, state):
        super()._on_state(state)
        if (scene := state.header.frame_id) != self._scene:
            self._scene, self._looks, self._asked = scene, 0, None
            self._target = self.path[-1][1].copy()
            self._target[0] += _SWING * (-1) ** len(self.results)
        if scene != f"scene {len(self.results)}" or self._looks < _LOOKS:
            return
        if self._asked is None and self._resume.service_is_ready():
            self._asked = self._resume.call_async(Trigger.Request())
        elif self._asked and self._asked.done():
            names, header = self._robot.joint_names, messages.make_header(self.now)
            self._out.publish(messages.vector_to_joints(self._target, names, header))
