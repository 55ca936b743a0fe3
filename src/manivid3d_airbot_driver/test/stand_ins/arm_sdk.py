"""A stand-in for `arm_sdk` 5.2, with the quirks that its users report."""

import time
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace

import numpy as np
from arm_server import Server, plain_floats

Controller = Enum("Controller", "servo_control planning_control direct_control mit_control")


@dataclass
class ArmControlOptions:
    blocking: bool = False
    eef_pos: float = 0.0  # so a servo command that leaves it out shuts the gripper
    eef_eff: float = 8.0


class AirbotClient:
    """One client holds the lease, and reads need none. Refusals are False, and no data is None."""

    def __init__(self, host, port):
        self._server = Server()

    def _reach(self):
        while self._server.hangs:
            time.sleep(0.005)
        if self._server.disconnected:
            self._server.lease = 0
            raise RuntimeError("StatusCode.UNAVAILABLE")

    def _may(self):
        self._reach()
        return self._server.lease == id(self) and not self._server.refuses

    def acquire_control(self):
        self._reach()
        self._server.lease = self._server.lease or id(self)
        return self._may()

    def release_control(self):
        if self._server.lease == id(self):
            self._server.lease = 0

    close = release_control

    def switch_controller(self, controller):
        if self._may():
            self._server.servo = controller is Controller.servo_control
            self._server.gravity_compensation = False
        return self._may()

    def enter_gravity_compensation_mode(self):
        if self._may():
            self._server.servo, self._server.gravity_compensation = False, True
        return self._may()

    def set_arm_speed(self, speeds):
        plain_floats(speeds, 6)
        return self._may()

    def move_joint(self, angles, options, timeout_ms):
        assert not options.blocking, "a blocking call would stall the stream"
        self._server.grip_current = options.eef_eff
        return self._may() and self._server.obey(
            np.array([*plain_floats(angles, 6), options.eef_pos])
        )

    def set_arm_emergency_stop(self, engaged):
        time.sleep(0.15)
        if self._may():
            self._server.halted = engaged
        return self._may()

    def get_arm_joint_state(self):
        self._reach()
        angles = tuple(self._server.position[:6].tolist())
        return None if self._server.returns_nothing else SimpleNamespace(angles=angles)

    def get_arm_motor_state(self):
        self._reach()
        healthy = (0, 0, 0, 1, 1, 1)  # the wrist's motors are of another make
        faults = self._server.motor_faults[:6].tolist()
        codes = tuple(fault or code for fault, code in zip(faults, healthy, strict=True))
        return None if self._server.returns_nothing else SimpleNamespace(error_ids=codes)

    def get_eef_motor_state(self):
        self._reach()
        absent = self._server.returns_nothing or self._server.no_gripper
        code = int(self._server.motor_faults[6]) or 1
        return None if absent else SimpleNamespace(eef_error_id=code)

    def get_eef_joint_state(self):
        self._reach()
        absent = self._server.returns_nothing or self._server.no_gripper
        return None if absent else SimpleNamespace(eef_pos=float(self._server.position[6]))
