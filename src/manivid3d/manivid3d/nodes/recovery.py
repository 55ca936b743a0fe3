"""What the arm and the alignment did after the simulator moved or covered the camera."""

import math
from collections import deque
from typing import Any

import numpy as np
from manivid3d_msgs.msg import AlignedCloud, EpisodeResult
from rclpy.node import Node
from sensor_msgs.msg import JointState

from manivid3d_core.messages.wire import joints_to_vector, stamp_to_seconds
from manivid3d_core.ros import qos
from manivid3d_core.ros.messages import transform_to_matrix
from manivid3d_core.transforms import angle_between
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import Robot

BRAKING = 0.3
"""Seconds that the arm has to come to a hold."""
REALIGNING = 1.0
"""Seconds that alignment has to return."""
DRIFT = 0.005
"""Metres that the tool may move and still be holding."""
_MAX_OFFSET = 0.05  # metres within which a pose counts as the true one
_MAX_ANGLE = math.radians(3)  # radians, likewise
_KEPT = 10_000  # messages, which is over a minute of either topic


class Witness:
    """Compares `aligned` and the simulated arm with the truth in each episode's result."""

    def __init__(self, node: Node, robot: Robot) -> None:
        self._robot, self._kinematics = robot, Kinematics(robot)
        self._frames: deque[AlignedCloud] = deque(maxlen=_KEPT)
        self._states: deque[JointState] = deque(maxlen=_KEPT)
        # rclpy inspects callbacks, and deque.append has no signature.
        node.create_subscription(
            AlignedCloud, "aligned", lambda m: self._frames.append(m), qos.RECENT
        )
        node.create_subscription(
            JointState, "sim/joint_states", lambda m: self._states.append(m), qos.RECENT
        )

    def judge(self, result: EpisodeResult) -> dict[str, Any] | None:
        """None if the episode ended before the disturbance. Times are between capture stamps."""
        jumped, covered, uncovered, end = map(
            stamp_to_seconds, (result.jumped, result.covered, result.uncovered, result.header.stamp)
        )
        if not (start := jumped or covered):
            return None
        visible = (uncovered or end) if covered else start
        truth = transform_to_matrix(result.base_from_camera)
        frames = [frame for frame in self._frames if start <= _stamp(frame) <= end]
        accepted = [(_stamp(frame), _is_true(frame, truth)) for frame in frames if frame.aligned]
        found = min((at for at, true in accepted if true), default=None)
        realigned = None if found is None else round(found - visible, 3)
        wrong = sum(not true for _, true in accepted)
        blind, drift = (
            self._travel(start, found or end),
            self._travel(start + BRAKING, found or end),
        )
        held = not wrong and drift <= DRIFT
        return {
            "realigned_s": realigned,
            "refused_frames": len(frames) - len(accepted),
            "wrong_poses": wrong,
            "blind_travel_m": blind,
            "drift_m": drift,
            "held": held,
            "recovered": realigned is not None and realigned <= REALIGNING,
        }

    def _travel(self, start: float, end: float) -> float:
        """The farthest that a tool got from where it was at the start."""
        states = [state for state in self._states if start <= _stamp(state) <= end]
        if not states:
            return 0.0
        joints = np.array([joints_to_vector(state, self._robot.joint_names) for state in states])
        tool = self._kinematics.forward(joints)[..., :3, 3][:, self._robot.tools]
        return round(float(np.linalg.norm(tool - tool[0], axis=-1).max()), 5)


def _stamp(message: Any) -> float:
    return stamp_to_seconds(message.header.stamp)


def _is_true(frame: AlignedCloud, truth: Any) -> bool:
    pose = transform_to_matrix(frame.base_from_camera)
    return bool(
        np.linalg.norm(pose[:3, 3] - truth[:3, 3]) < _MAX_OFFSET
        and angle_between(pose, truth) < _MAX_ANGLE
    )
