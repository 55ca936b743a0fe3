"""ROS camera YAML: a camera_calibration file, or a `CameraInfo` message as ROS 1 or 2 prints it."""

from pathlib import Path
from typing import Any

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.settings import yaml_documents
from manivid3d_perception.camera import Camera
from manivid3d_perception.readers.parsing import naming

_LAYOUTS = (
    "give a camera_calibration file, or all that `ros2 topic echo --once` prints of camera_info"
)
_ROI = ("x_offset", "y_offset", "width", "height")


def read_camera(path: Path, rectified: bool = False) -> Camera:
    """The camera in a file of either layout. Of several echoed messages, the first is read."""
    document = next(yaml_documents(path), {})
    with naming(path):
        info: dict[str, Any] = {}
        for key, value in document.items():
            if (name := str(key).lower()) in info:  # ROS 1 has K and D
                raise InputError(f"{name!r} is given twice, in upper and lower case; keep one")
            info[name] = value
        matrix = _numbers(info, "camera_matrix", "k")
        if matrix.size != 9:
            raise InputError(f"the camera matrix has {matrix.size} numbers, not 9; {_LAYOUTS}")
        # A model without its coefficients is a file cut short, not a perfect lens.
        has_lens = info.keys() & {"distortion_model", "distortion_coefficients", "d"}
        has_p = info.keys() & {"projection_matrix", "p"}
        camera = Camera.from_info(
            _whole(*_entry(info, "image_width", "width")),
            _whole(*_entry(info, "image_height", "height")),
            matrix.reshape(3, 3),
            tuple(_numbers(info, "distortion_coefficients", "d")) if has_lens else (),
            str(info.get("distortion_model") or "plumb_bob").strip().lower(),
            _numbers(info, "projection_matrix", "p") if has_p else None,
            rectified,
        )
        roi = info.get("roi") or {}
        if not isinstance(roi, dict):
            raise InputError(f"roi must hold {', '.join(_ROI)}, not {roi!r:.40}")
        left, top, width, height = (_whole(f"roi.{key}", roi.get(key, 0)) for key in _ROI)
        across, down = (_whole(key, info.get(key, 0)) for key in ("binning_x", "binning_y"))
        return camera.windowed((left, top, width, height), (across, down))


def read_frame_id(path: Path) -> str:
    """The frame that a printed `CameraInfo` names; empty if the file names none."""
    document = next(yaml_documents(path), {})
    header = document.get("header")
    return str((header if isinstance(header, dict) else document).get("frame_id") or "").lstrip("/")


def _entry(info: dict[str, Any], *names: str) -> tuple[str, Any]:
    for name in names:
        if info.get(name) is not None:
            return name, info[name]
    raise InputError(f"the intrinsics lack {' or '.join(names)}; {_LAYOUTS}")


def _numbers(info: dict[str, Any], *names: str) -> Array:
    name, value = _entry(info, *names)
    if isinstance(value, dict):
        name, value = f"{name}.data", value.get("data")
    if not isinstance(value, list):
        raise InputError(f"{name} must be a list of numbers, not {value!r:.40}; {_LAYOUTS}")
    return checked(name, value, (None,))


def _whole(name: str, value: Any) -> int:
    number = float(checked(name, value, ()))
    if not (number.is_integer() and 0 <= number < 1 << 32):
        raise InputError(f"{name} must be a whole number of pixels, not {value!r:.40}")
    return int(number)
