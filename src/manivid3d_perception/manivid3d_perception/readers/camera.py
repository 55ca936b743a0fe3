"""The camera that a file describes, in any of the layouts of `camera_layouts`."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_perception.camera import Camera
from manivid3d_perception.readers.camera_documents import read_documents
from manivid3d_perception.readers.camera_layouts import (
    COEFFICIENTS,
    Entry,
    Fields,
    find_cameras,
    plain,
)
from manivid3d_perception.readers.parsing import naming

_NEGLIGIBLE = 0.5
"""Pixels. A term of a lens model that moves no pixel further than this may be left out."""

_OFF_CENTRE = 0.15
"""The share of an image's width or height by which its principal point may miss the middle."""

_RADIAL_TANGENTIAL = re.compile(
    r"plumbbob|rationalpolynomial|brown|radtan|radialtangential|opencv|^[124]$"
)
"""Names of OpenCV's model and its close relatives. The numbers are RealSense's codes for them."""

_OTHER_MODELS = re.compile(
    r"fish|equi|kannala|kb[48]|theta|omni|spher|ortho|prism|division|scaramuzza|6kt|3k$|ucm"
    r"|^(ds|mei|fov|[35])$"
)
_UNITS = {"mm": 1e-3, "millimet": 1e-3, "cm": 1e-2, "centimet": 1e-2, "um": 1e-6, "micromet": 1e-6}
_ROI = ("x_offset", "y_offset", "width", "height")


class CameraFile:
    """One camera of a file: the only one, or the only one that fits the image."""

    def __init__(
        self, path: Path, size: tuple[int, int] | None = None, image_name: str = ""
    ) -> None:
        """`size` is the image's width and height, and `image_name` its file's stem."""
        self._path, self._size = path, size
        documents: dict[str, dict[Any, Any]] = {}
        for document in read_documents(path):  # An echo repeats one camera under one name.
            documents.setdefault(_frame_id(document) or str(document.get("camera_name")), document)
        with naming(path):
            cameras: dict[str, Fields] = {}
            for name, document in documents.items():
                try:
                    cameras |= find_cameras(document, name if len(documents) > 1 else "")
                except RecursionError:
                    raise InputError("it is nested too deeply; keep only the camera") from None
            self._fields = _choose(cameras, size, image_name)

    def camera(self, rectified: bool = False) -> Camera:
        fields = self._fields
        with naming(self._path):
            if unknown := fields.get("unknown"):
                raise InputError(
                    f"{unknown.key} may change where the points lie, and cannot be applied; give "
                    "distortion as dist_coeffs and units as depth_scale, or remove the key if it "
                    "does not describe this image"
                )
            if (size := _stated_size(fields, self._size) or self._size) is None:
                raise InputError("the intrinsics lack image_width and image_height; add them")
            rectified |= "rectified" in fields and fields["rectified"].words() in [("true",), (1,)]
            model, (k, p) = _model(fields, rectified), _matrices(fields)
            camera = Camera.from_info(*size, k, _distortion(fields), model, p, rectified)
            _check_lens(camera, fields)
            return _windowed(camera, fields)

    def depth_scale(self) -> float | None:
        """Metres per count, if the file says. Programs differ in how, so the size tells which."""
        if (entry := self._fields.get("depth_scale")) is None:
            return None
        key, text = plain(entry.key), plain(entry.value)
        if re.fullmatch(r"m|met(er|re)s?|px|pixels?", text):
            return None
        unit = next((metres for name, metres in _UNITS.items() if text.startswith(name)), None)
        if unit and (unit == 1e-3 or "depth" in key):  # A bare `unit` may be a baseline's.
            return unit
        with naming(self._path):
            is_bop = "matrix" in self._fields and plain(self._fields["matrix"].key) == "camk"
            scale = 0.0
            with suppress(InputError):
                scale = entry.number()
            if scale == 1 and key != "depthscale":
                return None
            if 0 < scale <= 0.01 and not (is_bop and scale > 0.001):  # RealSense: metres per count
                return scale
            if 0 < scale <= 10 and key == "depthscale":  # BOP and Orbbec: millimetres per count
                return scale / 1000
            if scale == 1000 or (scale >= 100 and "unit" not in key):  # Open3D: counts per metre
                return 1 / scale
            raise InputError(
                f"the unit of {entry.key}, {entry.value!r:.40}, is unclear; "
                "pass the metres per count as --depth-scale"
            )


def read_camera(path: Path, rectified: bool = False) -> Camera:
    """The camera of a file that holds one, and states its image size."""
    return CameraFile(path).camera(rectified)


def read_frame_id(path: Path) -> str:
    """The frame that a printed `CameraInfo` names; empty if the file names none, or several."""
    first, *others = map(_frame_id, read_documents(path))
    return first if all(first.startswith(other) for other in others) else ""


def _frame_id(document: dict[Any, Any]) -> str:
    header = document.get("header")
    return str((header if isinstance(header, dict) else document).get("frame_id") or "").lstrip("/")


def _choose(cameras: dict[str, Fields], size: tuple[int, int] | None, image_name: str) -> Fields:
    if not cameras:
        raise InputError(
            "the intrinsics lack camera_matrix or k, and fx, fy, cx and cy; give a calibration "
            "file, a 3x3 matrix, or all that `ros2 topic echo --once` prints of camera_info"
        )
    if image_name.isdecimal() and all(name.isdecimal() for name in cameras):  # BOP numbers both.
        cameras = {n: c for n, c in cameras.items() if int(n) == int(image_name)} or cameras
    distinct: dict[object, str] = {}
    for name, fields in cameras.items():
        distinct.setdefault(frozenset((f, e.words()) for f, e in fields.items()), name)
    names = list(distinct.values())
    fitting = [name for name in names if _fits(cameras[name], size)] if len(names) > 1 else names
    if len(fitting) == 1:
        return cameras[fitting[0]]
    listed = f"{', '.join(name or 'the top level' for name in fitting or names):.300}"
    if not fitting and size:
        raise InputError(f"none of its cameras ({listed}) is for a {size[0]}x{size[1]} image")
    raise InputError(
        f"it holds several cameras that could have taken the image ({listed}); keep only the "
        "right one, which is the colour camera if the depth was aligned to colour"
    )


def _fits(fields: Fields, size: tuple[int, int] | None) -> bool:
    """Whether an image of this size could be the camera's. A faulty camera is not ruled out."""
    with suppress(InputError):
        if size and (stated := _stated_size(fields, size)):
            return stated == size
        if size:
            return bool(np.abs(_centre(fields) / size - 0.5).max() < _OFF_CENTRE)
    return True


def _centre(fields: Fields) -> Array:
    k, p = _matrices(fields)
    return (k if k.any() or p is None else p)[:2, 2]


def _stated_size(fields: Fields, image: tuple[int, int] | None) -> tuple[int, int] | None:
    if "width" in fields and "height" in fields:
        return fields["width"].whole(), fields["height"].whole()
    if "size" not in fields or len(pair := fields["size"].words()) != 2:
        return None
    width, height = (Entry(fields["size"].key, number).whole() for number in pair)
    is_numpy_shape = (height, width) == image and np.greater(*_centre(fields)) == (height > width)
    return (height, width) if is_numpy_shape else (width, height)


def _matrices(fields: Fields) -> tuple[Array, Array | None]:
    """K as (3, 3), or zeros if there is only P; and P as (3, 4), if there is one."""
    k = _matrix(fields["matrix"]) if "matrix" in fields else np.zeros((3, 3))
    if "fx" in fields or not (k.any() or "projection" in fields or "matrix" in fields):
        focal, centre = _pair(fields, "fx", "fy", "focal"), _pair(fields, "cx", "cy", "centre")
        named = _matrix(Entry("fx", [*focal, *centre]))
        if k.any() and np.abs(named - k).max() > _NEGLIGIBLE:
            raise InputError(f"fx, fy, cx and cy disagree with {fields['matrix'].key}; keep one")
        k = k if k.any() else named
    return k, np.c_[_matrix(fields["projection"]), [0, 0, 0]] if "projection" in fields else None


def _matrix(entry: Entry) -> Array:
    numbers = entry.numbers(9, 4, 12, 16)
    if len(numbers) == 4:
        fx, fy, cx, cy = numbers
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    matrix = numbers.reshape(4 if len(numbers) == 16 else 3, -1)[:3, :3]
    # Open3D and MATLAB write column by column. ROS never does, so there it is a mistake.
    is_by_column = not matrix[:2, 2].any() and plain(entry.key) not in ("k", "p")
    return matrix.T if is_by_column else matrix


def _pair(fields: Fields, x: str, y: str, both: str) -> list[float]:
    if x in fields and y in fields:
        return [fields[x].number(), fields[y].number()]
    if both in fields and x not in fields:
        numbers = fields[both].numbers(*((2, 1) if both == "focal" else (2,)))
        return [numbers[0], numbers[-1]]
    raise InputError(f"the intrinsics lack {y if x in fields else x}; give fx, fy, cx and cy")


def _distortion(fields: Fields) -> list[float]:
    """The coefficients in OpenCV's order; none if the file gives none."""
    named = {name: fields[name].number() for name in COEFFICIENTS if name in fields}
    if "radial" in fields:
        named |= zip(("k1", "k2", "k3"), fields["radial"].numbers(3, 2, 1), strict=False)
    if "tangential" in fields:
        named |= zip(("p1", "p2"), fields["tangential"].numbers(2), strict=True)
    if named.get("k4") and "k5" not in named:
        raise InputError(
            "k4 without k5 and k6 is a fisheye's term or nerfstudio's, which are not supported; "
            "undistort the image, and give its new intrinsics"
        )
    ordered = [named.get(name, 0.0) for name in COEFFICIENTS[: 8 if "k5" in named else 5]]
    if "distortion" not in fields:
        return ordered if named else []
    entry = fields["distortion"]
    listed: list[float] = entry.numbers().tolist()
    if any(listed) and len(listed) not in (4, 5, 8, 12, 14):
        raise InputError(f"{entry.key} has {len(listed)} coefficients; give 4, 5 or 8")
    if named and not np.allclose([*listed, *[0] * 8][: len(ordered)], ordered, atol=1e-4):
        raise InputError(f"{', '.join(named)} disagree with {entry.key}; keep one")
    return listed


def _model(fields: Fields, rectified: bool) -> str:
    """The distortion model as ROS names it, or else as the file does."""
    entry, strict = fields.get("model"), fields.get("distortion_model")
    # A key such as `model` may name the device, so only a known lens model counts there.
    names = [plain(entry.value), *map(plain, str(entry.value).split())] if entry else []
    if entry and any(map(_OTHER_MODELS.search, names)) and not rectified:
        raise InputError(
            f"{entry.key} {entry.value!r:.60} is not supported; undistort the image to a pinhole, "
            "and give its new intrinsics"
        )
    given = strict or entry
    name = plain(given.value).removeprefix("rs2").removeprefix("distortion") if given else ""
    has_coefficients = fields.keys() & {"distortion", "radial", *COEFFICIENTS}
    is_flat = name in ("none", "0", "pinhole")
    if given and (strict or "inverse" in name) and not (has_coefficients or is_flat):
        raise InputError(  # This is a file cut short, not a perfect lens.
            f"the intrinsics lack distortion_coefficients or d, which {given.value!r:.60} needs; "
            "add them, as zeros if the lens has no distortion"
        )
    is_opencv = _RADIAL_TANGENTIAL.search(name) and not _OTHER_MODELS.search(name)
    if given and not is_opencv and (strict or name in ("none", "0") or rectified):
        return str(given.value).strip().lower()
    return "rational_polynomial" if len(_distortion(fields)) > 5 else "plumb_bob"


def _check_lens(camera: Camera, fields: Fields) -> None:
    """Refuse what `Camera` would leave out, unless it is negligible."""
    (fx, skew, _), (shear, fy, _), _ = camera.intrinsics
    if fx < camera.width / 20:  # a field of view of over 168 degrees
        raise InputError(
            f"a focal length of {fx:g} is not in pixels; give the intrinsics in pixels"
        )
    if max(abs(skew) * camera.height / fy, abs(shear) * camera.width / fx) / 2 > _NEGLIGIBLE:
        raise InputError(f"a skew of {skew or shear:g} is not supported; calibrate without skew")
    # RealSense's inverse and modified Brown-Conrady models apply the tangential terms after the
    # radial ones, where plumb_bob applies them side by side.
    entry = fields.get("distortion_model") or fields.get("model")
    if (
        entry
        and any(camera.distortion)
        and re.search("inverse|modified|^[12]$", plain(entry.value))
    ):
        pixels = np.indices((5, 5)).reshape(2, -1).T / 4 * (camera.width, camera.height)
        seen = (pixels - camera.intrinsics[:2, 2]) / (fx, fy)
        stretch = np.abs((camera.rays(pixels)[:, :2] ** 2 - seen**2).sum(axis=1)).max()
        if not 2 * fx * np.linalg.norm(camera.distortion[2:4]) * stretch < _NEGLIGIBLE:
            raise InputError(
                f"{entry.key} {entry.value!r:.60} is not supported with coefficients this large; "
                "save the cloud from the RealSense SDK instead"
            )


def _windowed(camera: Camera, fields: Fields) -> Camera:
    roi = fields["roi"].value if "roi" in fields else {}
    if not isinstance(roi, dict) or roi.keys() - {*_ROI, "do_rectify"}:
        raise InputError(f"roi must hold {', '.join(_ROI)}, not {roi!r:.40}")
    left, top, width, height = (Entry(f"roi.{key}", roi.get(key, 0)).whole() for key in _ROI)
    across, down = (fields.get(key, Entry(key, 0)).whole() for key in ("binning_x", "binning_y"))
    return camera.windowed((left, top, width, height), (across, down))
