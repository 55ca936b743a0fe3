"""The AIRBOT Play through `arm_sdk` 5.2, whose server is `airbot-arm`."""

from math import pi
from typing import Any

from manivid3d_airbot_driver.adapters.sdk import from_sdk, load, to_sdk
from manivid3d_airbot_driver.arm import ArmError
from manivid3d_airbot_driver.settings import DriverSettings
from manivid3d_core.arrays import Array
from manivid3d_description.limits import MotionLimiter
from manivid3d_description.model import find_robot

_HEADROOM = 1.25  # the server's own speed cap is a backstop, and must let the servo catch up
_CAPS = (pi / 3, pi)  # the maker's own programs stay within these
_TIMEOUT_MS = 100


class ArmSdk:
    def __init__(self, settings: DriverSettings) -> None:
        self._module, self._settings = load("arm_sdk", settings), settings
        rated = MotionLimiter(find_robot(settings.robot)).speed[:6]
        self._caps = (rated * settings.guard.speed * _HEADROOM).clip(*_CAPS).tolist()
        self._client: Any = None

    def connect(self) -> None:
        self._client = self._module.AirbotClient(host=self._settings.host, port=self._settings.port)

    def read(self) -> Array | None:
        arm, gripper = self._client.get_arm_joint_state(), self._client.get_eef_joint_state()
        return None if arm is None or gripper is None else from_sdk(arm.angles, gripper.eef_pos)

    def acquire(self) -> None:
        client = self._client
        if not client.acquire_control():
            raise ArmError("arm_sdk refused control; another program may hold its lease")
        servo = self._module.Controller.servo_control
        if not (client.switch_controller(servo) and client.set_arm_speed(self._caps)):
            client.release_control()
            raise ArmError("arm_sdk refused servo control; see the log of airbot-arm")

    def send(self, positions: Array) -> None:
        # One call for both: without eef_pos the gripper shuts, and move_eef interrupts the arm.
        angles, width = to_sdk(positions)
        options = self._module.ArmControlOptions(blocking=False)
        options.eef_pos = width
        if not self._client.move_joint(angles, options, _TIMEOUT_MS):
            raise ArmError("arm_sdk refused a command; see the log of airbot-arm")

    def halt(self, engaged: bool) -> None:
        if not engaged:
            self._client.acquire_control()  # the lease may have been lost while it was stopped
        if not self._client.set_arm_emergency_stop(engaged):
            raise ArmError(f"arm_sdk refused to {'engage' if engaged else 'clear'} its own stop")

    def release(self) -> None:
        self._client.release_control()

    def disconnect(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()
