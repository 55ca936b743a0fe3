"""Depth frames from a RealSense, or from a recording of one, through `pyrealsense2`.

This drives the depth sensor itself. The library's pipeline would block for 15 s without a camera,
and outlasts its time-outs after an unplug.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.settings import Settings
from manivid3d_perception.camera import Camera

L515_RELEASE = "2.54.2.5684"
_L515_IDS = ("8086:0b64", "8086:0b3d")
_USB = Path("/sys/bus/usb/devices")
_WAIT = 0.1  # seconds to wait for a frame
_RETRY = 0.5  # seconds between attempts to connect
_SILENCE = 1.0  # seconds without a frame before the camera is opened anew
_FIRST_FRAME = 5.0  # the same, while the camera starts up
_MAX_AGE = 0.5  # beyond it, the camera's clock has not yet been tied to ours


class RealSenseSettings(Settings):
    serial: str = ""
    """The camera's serial number, in quotes. Empty: the first one found."""
    width: int = Field(640, ge=1, le=4096)
    """Of the depth image, in pixels."""
    height: int = Field(480, ge=1, le=4096)
    """Of the depth image, in pixels."""
    rate: int = Field(30, ge=1, le=300)
    """Frames per second."""
    file: str = ""
    """A RealSense recording (.bag or .db3) to play in place of a camera, at its size and rate."""
    loop: bool = True
    """Play `file` again when it ends."""


@dataclass(frozen=True)
class Frame:
    counts: Array
    """(H, W) uint16, with 0 for no depth."""
    scale: float
    """Metres per count, as the device states it."""
    camera: Camera
    age: float | None
    """Seconds since its capture, if the device's clock is tied to the system's."""


def library() -> Any:
    try:
        return import_module("pyrealsense2")
    except ImportError as error:
        advice = "Debian's libusb-1.0-0" if "libusb" in str(error) else "manivid3d[realsense]"
        raise MissingDependencyError(
            f"pyrealsense2 cannot be loaded ({error}); install {advice}"
        ) from None


def new_context() -> Any:
    """One that looks for cameras on USB only: later releases can search the network too."""
    rs = library()
    return rs.context() if _release() < (2, 55) else rs.context({"dds": {"enabled": False}})


def describe(device: Any) -> str:
    return " ".join(filter(None, [_info(device, "name") or "RealSense", _info(device)]))


def why_no_camera(usb: Path = _USB) -> str:
    """What to tell a user whose camera the library does not list."""
    if _release() < (2, 55):
        return "no RealSense is connected; check its USB 3 cable and the udev rules"
    needs = (
        f"needs pyrealsense2=={L515_RELEASE}, the last release that sees one, and so Python 3.11 "
        "or older (docs/how-to/docker.md)"
    )
    for vendor in usb.glob("*/idVendor"):
        with suppress(OSError):  # unplugged just now
            product = vendor.with_name("idProduct").read_text().strip()
            if f"{vendor.read_text().strip()}:{product}" in _L515_IDS:
                return f"an L515 is plugged in, but it {needs}"
    return f"no RealSense is connected; check its USB 3 cable and the udev rules. An L515 {needs}"


class RealSense:
    """Connects when it can, and again after an unplug."""

    def __init__(
        self,
        settings: RealSenseSettings,
        context: Any = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._rs, self._settings, self._clock = library(), settings, clock
        self._context = context or new_context()
        self._recording = self._load(Path(settings.file).expanduser()) if settings.file else None
        self._sensor: Any = None
        self._deadline = -math.inf  # for the next frame if connected, else for the next attempt
        self.name = ""
        self.fault = "the camera is starting"
        """Why there are no frames; empty while there are."""
        self.ended = False
        """A recording that does not loop is over."""

    def read(self) -> Frame | None:
        """The newest frame, or None after about 0.1 s."""
        try:
            if self._sensor is not None:
                return self._next()
            if self._clock() >= self._deadline and not self.ended:
                self._connect()
                return None
        except InputError as error:
            self._drop(str(error))
        except RuntimeError as error:  # the library's only kind
            self._drop(f"the camera failed: {error}")
        time.sleep(_WAIT)
        return None

    def close(self) -> None:
        sensor, self._sensor = self._sensor, None
        for step in (sensor.stop, sensor.close) if sensor is not None else ():
            with suppress(RuntimeError):  # an unplugged camera refuses both
                step()

    def _drop(self, fault: str) -> None:
        self.close()
        self.fault, self._deadline = fault, self._clock() + _RETRY

    def _load(self, file: Path) -> Any:
        try:
            device = self._context.load_device(str(file))
            device.first_depth_sensor()
        except RuntimeError as error:
            old = "; .db3 needs a later pyrealsense2" if _release() < (2, 55) else ""
            raise InputError(f"{file} is no RealSense depth recording: {error}{old}") from None
        return device

    def _find(self) -> Any:
        devices = list(self._context.query_devices())
        if not devices:
            raise InputError(why_no_camera())
        for device in devices:
            if self._settings.serial in ("", _info(device)):
                return device
        seen = ", ".join(map(describe, devices))
        raise InputError(f"no RealSense has the serial number {self._settings.serial}; saw {seen}")

    def _connect(self) -> None:
        device = self._recording or self._find()
        sensor = device.first_depth_sensor()
        profile = self._profile(sensor)
        self._camera, self._scale = self._calibration(profile), float(sensor.get_depth_scale())
        self.name, self._queue = describe(device), self._rs.frame_queue(1)
        sensor.open(profile)
        self._sensor = sensor
        sensor.start(self._queue)
        self._deadline = self._clock() + _FIRST_FRAME

    def _profile(self, sensor: Any) -> Any:
        modes = {}
        for profile in sensor.get_stream_profiles():
            if (profile.stream_type(), profile.format()) == (
                self._rs.stream.depth,
                self._rs.format.z16,
            ):
                video = profile.as_video_stream_profile()
                modes[video.width(), video.height(), video.fps()] = video
        wanted = self._settings.width, self._settings.height, self._settings.rate
        if self._recording and modes:
            return next(iter(modes.values()))
        if wanted not in modes:
            asked, *offered = ("{}x{} at {} Hz".format(*m) for m in [wanted, *sorted(modes)])
            raise InputError(
                f"the camera has no depth mode {asked} (is it on USB 2?); "
                f"it offers {', '.join(offered) or 'none'}"
            )
        return modes[wanted]

    def _calibration(self, profile: Any) -> Camera:
        lens = profile.get_intrinsics()
        matrix = np.array([[lens.fx, 0, lens.ppx], [0, lens.fy, lens.ppy], [0, 0, 1]])
        # Only plain Brown-Conrady is ROS's model. `Camera` refuses the others unless they are flat.
        flat = lens.model.name == "none" or not any(lens.coeffs)
        model = "plumb_bob" if flat or lens.model.name == "brown_conrady" else lens.model.name
        distortion = (0.0,) * 5 if flat else tuple(lens.coeffs)
        return Camera(lens.width, lens.height, matrix, distortion, model)

    def _next(self) -> Frame | None:
        arrived, frame = self._queue.try_wait_for_frame(round(_WAIT * 1000))
        if arrived:
            self.fault, self._deadline = "", self._clock() + _SILENCE
            counts = np.array(
                frame.as_depth_frame().get_data()
            )  # a copy frees the library's buffer
            return Frame(counts, self._scale, self._camera, self._age(frame))
        if self._recording and self._recording.current_status().name == "stopped":
            self.close()
            self._deadline, self.ended = -math.inf, not self._settings.loop
            self.fault = "the recording has ended" if self.ended else self.fault
        elif not self._recording and self._clock() > self._deadline:
            self._drop("the camera has stopped sending; is it unplugged?")
        return None

    def _age(self, frame: Any) -> float | None:
        age = time.time() - float(frame.get_timestamp()) / 1000
        tied = frame.get_frame_timestamp_domain().name in ("global_time", "system_time")
        return age if tied and not self._recording and 0 <= age < _MAX_AGE else None


def _info(device: Any, field: str = "serial_number") -> str:
    key = getattr(library().camera_info, field)
    return str(device.get_info(key)) if device.supports(key) else ""


def _release() -> tuple[int, ...]:
    rs = library()
    version = getattr(rs, "pyrealsense2", rs).__version__  # older wheels keep it one level down
    return tuple(int(part) for part in version.split(".")[:2])
