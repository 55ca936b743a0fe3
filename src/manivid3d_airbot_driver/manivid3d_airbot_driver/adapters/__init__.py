"""The maker's SDKs behind one interface. Neither is on PyPI, so each is imported when asked for."""

from collections.abc import Callable

from manivid3d_airbot_driver.adapters.airbot_py import AirbotPy
from manivid3d_airbot_driver.adapters.arm_sdk import ArmSdk
from manivid3d_airbot_driver.adapters.sdk import Sdk
from manivid3d_airbot_driver.adapters.threaded import SdkArm
from manivid3d_airbot_driver.settings import DriverSettings
from manivid3d_core.arrays import Array
from manivid3d_core.errors import unknown_name

SDKS: dict[str, Callable[[DriverSettings], Sdk]] = {"arm_sdk": ArmSdk, "airbot_py": AirbotPy}


def probe(
    kind: str, host: str = "localhost", port: int = 50051, robot: str = "airbot-play"
) -> Array:
    """One reading of the (7,) joints. It takes no control, so a driver may be running."""
    if kind not in SDKS:
        raise unknown_name("SDK", kind, SDKS)
    link = {"arm": kind, "host": host, "port": port, "robot": robot}
    arm = SdkArm(SDKS[kind](DriverSettings.parse(link, "the arm")))
    try:
        return arm.wait_for_reading()
    finally:
        arm.close()
