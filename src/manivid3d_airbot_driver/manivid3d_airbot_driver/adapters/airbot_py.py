"""The AIRBOT Play through `airbot_py` 5.1, whose server is `airbot_server`."""

from typing import Any

from manivid3d_airbot_driver.adapters.sdk import from_sdk, load, to_sdk
from manivid3d_airbot_driver.arm import ArmError
from manivid3d_airbot_driver.settings import DriverSettings
from manivid3d_core.arrays import Array

_SENDS_A_CHECK = 5


class AirbotPy:
    def __init__(self, settings: DriverSettings) -> None:
        self._module, self._settings = load("airbot_py.arm", settings), settings
        self._servo = self._module.RobotMode.SERVO_JOINT_POS
        self._arm: Any = None
        self._sends = 0

    def connect(self) -> None:
        host, port = self._settings.host, self._settings.port
        self._arm = self._module.AIRBOTArm(url=host, port=port)
        if not self._arm.connect():
            raise ConnectionError(f"no airbot_server answers at {host}:{port}")

    def read(self) -> Array | None:
        angles, width = self._arm.get_joint_pos(), self._arm.get_eef_pos()
        if width == []:
            raise ArmError("airbot_py reports no gripper")
        return None if angles is None or width is None else from_sdk(angles, width[0])

    def acquire(self) -> None:
        self._arm.set_speed_profile(self._module.SpeedProfile[self._settings.speed_profile.upper()])
        if not self._arm.switch_mode(self._servo):
            raise ArmError("airbot_py refused servo mode; see the log of airbot_server")

    def send(self, positions: Array) -> None:
        # Servo commands have no reply and there is no lease, so only the mode shows a refusal.
        self._sends += 1
        if self._sends % _SENDS_A_CHECK == 0 and self._arm.get_control_mode() != self._servo:
            raise ArmError("airbot_py refused commands: the arm has left servo mode")
        angles, width = to_sdk(positions)
        self._arm.servo_joint_pos(angles)
        self._arm.servo_eef_pos(width)

    def halt(self, engaged: bool) -> None:
        """This SDK has no emergency stop."""

    def release(self) -> None:
        """The arm stays in servo mode, at its last command."""

    def disconnect(self) -> None:
        arm, self._arm = self._arm, None
        if arm is not None:
            arm.disconnect()
