"""Servo commands return nothing, refused or not. Without a link, every call raises."""

from enum import Enum

import numpy as np
from arm_server import Server, plain_floats

RobotMode = Enum("RobotMode", "PLANNING_POS SERVO_JOINT_POS GRAVITY_COMP")
SpeedProfile = Enum("SpeedProfile", "SLOW DEFAULT FAST")
_SERVO_SCALES = {SpeedProfile.SLOW: 0.05, SpeedProfile.DEFAULT: 0.1, SpeedProfile.FAST: 1.0}
_SERVO_SCALE = "servo_node.moveit_servo.scale.joint"


class AIRBOTArm:
    def __init__(self, url="localhost", port=50051):
        self._link, self._connected = Server(), False
        self._cached = None

    @property
    def _feedback_jointstates(self):
        """The server's latest message, which stays when the server falls silent."""
        if self._cached is None or not self._link.goes_stale:
            self._cached = self._link.position.copy()
        return self._cached

    @property
    def _server(self):
        self._connected = self._connected and not self._link.disconnected  # it never reconnects
        if not self._connected:
            raise RuntimeError("no link to the server")
        return self._link

    def connect(self):
        self._connected = not self._link.disconnected
        return self._connected

    def disconnect(self):
        self._connected = False

    def get_joint_pos(self):
        return None if self._server.returns_nothing else self._feedback_jointstates[:6].tolist()

    def get_eef_pos(self):
        if self._server.returns_nothing:
            return None
        return [] if self._server.no_gripper else self._feedback_jointstates[6:].tolist()

    def set_speed_profile(self, profile):
        self.set_params({_SERVO_SCALE: _SERVO_SCALES[profile]})

    def set_params(self, params):
        self._server.servo_scale = params[_SERVO_SCALE]
        return dict(params)

    def switch_mode(self, mode):
        if not self._server.refuses:
            self._server.servo = mode is RobotMode.SERVO_JOINT_POS
            self._server.gravity_compensation = mode is RobotMode.GRAVITY_COMP
        return not self._server.refuses

    def get_control_mode(self):
        servo = self._server.servo and not self._server.refuses
        return RobotMode.SERVO_JOINT_POS if servo else RobotMode.PLANNING_POS

    def servo_joint_pos(self, angles):
        self._server.obey(np.array([*plain_floats(angles, 6), self._server.command[6]]))

    def servo_eef_pos(self, width):
        self._server.obey(np.array([*self._server.command[:6], *plain_floats([width], 1)]))
