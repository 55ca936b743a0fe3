"""What each program calls a camera's values, and the search for them in a nested document."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError

COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")

LAYOUTS = {
    "ROS": {
        "matrix": "camera_matrix k",
        "projection": "projection_matrix p projection",
        "distortion": "distortion_coefficients d distortion",
        "distortion_model": "distortion_model",
        "width": "image_width width",
        "height": "image_height height",
        "roi": "roi",
        "binning_x": "binning_x",
        "binning_y": "binning_y",
    },
    "OpenCV": {
        "matrix": "mtx cam_matrix camera_mat cam_mtx",
        "projection": "new_camera_matrix new_camera_mtx",
        "distortion": "dist_coeffs dist_coeff dist_coefs dist_coef dist_coefficients dist",
        "size": "image_size img_size size",
        **{name: name for name in ("fx", "fy", "cx", "cy", *COEFFICIENTS)},
    },
    "Open3D": {"matrix": "intrinsic_matrix intrinsic", "depth_scale": "depth_scale"},
    "RealSense": {
        "cx": "ppx",
        "cy": "ppy",
        "distortion": "coeffs",
        "model": "model distorsion",
        "width": "resolution_x",
        "height": "resolution_y",
        "depth_scale": "depth_units depth_unit",
    },
    "Kalibr": {
        "matrix": "intrinsics",
        "distortion": "distortion_coeffs",
        "model": "camera_model",
        "size": "resolution",
    },
    "BOP": {"matrix": "cam_k"},
    "nerfstudio": {
        "fx": "fl_x",
        "fy": "fl_y",
        "width": "w",
        "height": "h",
        "depth_scale": "depth_unit_scale_factor integer_depth_scale",
    },
    "Azure Kinect": {"width": "resolution_width", "height": "resolution_height"},
    "ORB-SLAM": {"model": "type", "depth_scale": "depth_map_factor"},
    "MATLAB": {
        "focal": "focal_length",
        "centre": "principal_point",
        "radial": "radial_distortion",
        "tangential": "tangential_distortion",
    },
    "by hand": {
        "matrix": "matrix camera_intrinsics camera_intrinsic intrinsics_matrix k_matrix cam_intr",
        "fx": "focal_x focal_length_x fu",
        "fy": "focal_y focal_length_y fv",
        "cx": "principal_point_x principal_x center_x u0 cu",
        "cy": "principal_point_y principal_y center_y v0 cv",
        "focal": "f focal",
        "distortion": "distortion_params distortion_parameters coefficients lens_distortion "
        "distortion_coeff distortion_coefs distortion_matrix dist_params camera_distortion",
        "model": "model_type camera_type lens_model projection_type",
        "width": "img_width im_width",
        "height": "img_height im_height",
        "depth_scale": "depth_factor factor_depth png_depth_scale depth_shift scale unit units",
        "rectified": "rectified is_rectified undistorted",
    },
}
"""The keys that hold each field. A file may mix layouts; case and punctuation do not count."""

_FIELDS = {
    key.replace("_", ""): field
    for layout in LAYOUTS.values()
    for field, keys in layout.items()
    for key in keys.split()
}
_GEOMETRY = re.compile(
    r"dist(?!ance)|coef|fisheye|skew|radial|tangential|prism|euclid|flip|mirror|crop|binning"
    r"|decimat|downsampl|(depth|^z).*(scal|unit|factor|offset)|^([kdps]\d+|xi|tau[xy]|cod[xy])$"
)
"""Keys outside the table that may change where the points lie, and so cannot be ignored."""

_STREAM = re.compile(r"(depth|colou?r|rgb|infrared|ir|left|right)")
_CAMERA_SECTIONS = {"image", "camera", "stream", "depth", "lens", "sensor"}

_COMMON_WORD = re.compile(r".|width|height|size|resolution|model|type|scale|units?")
"""Keys that count only in a section about the camera: a chessboard has a width and a unit too."""

_KINECT_DEPTH_MODES = {
    (320, 288): (512, 96, 90),
    (640, 576): (1024, 192, 180),
    (512, 512): (512, 0, 0),
    (1024, 1024): (1024, 0, 0),
}
"""For each image size: the sensor's width after binning, and the pixels cut at the left and top."""

_KINECT_COLOUR_SIZES = (
    (1280, 720), (1920, 1080), (2560, 1440), (2048, 1536), (3840, 2160), (4096, 3072),
)  # fmt: skip


class Entry(NamedTuple):
    """A value, and the key under which the file gives it."""

    key: str
    value: Any

    def numbers(self, *counts: int) -> Array:
        """The value's numbers in a flat array, whose length must be among `counts` if given."""
        # A spreadsheet may write a negative number in brackets.
        if isinstance(self.value, str) and re.search(r"\([\d.]+\)", self.value):
            raise InputError(f"{self.key} has a number in brackets; write it with its sign")
        numbers = checked(self.key, list(_words(self.value)), (None,))
        if counts and len(numbers) not in counts:
            advice = "; write each with a decimal point, not a comma" * (len(numbers) > counts[0])
            raise InputError(f"{self.key} has {len(numbers)} numbers, not {counts[0]}{advice}")
        return numbers

    def number(self) -> float:
        return float(self.numbers(1)[0])

    def whole(self) -> int:
        if not (self.number().is_integer() and 0 <= self.number() < 1 << 32):
            raise InputError(f"{self.key} must be a whole number of pixels, not {self.value!r:.40}")
        return int(self.number())

    def words(self) -> tuple[Any, ...]:
        """The value in a form that compares equal however it was written."""
        return tuple(_words(self.value))


Fields = dict[str, Entry]
"""One camera's entries by field. `unknown` is a key that may matter and is not in the table."""


def plain(key: object) -> str:
    return re.sub(r"[\W_]", "", str(key).lower())


def names_geometry(key: str) -> bool:
    """Whether a key is in the table, for any stream, or may otherwise change the geometry."""
    names = {plain(key), _STREAM.sub("", plain(key), count=1)}
    return bool(names & _FIELDS.keys() or _GEOMETRY.search(plain(key)))


def find_cameras(document: dict[Any, Any], name: str = "") -> dict[str, Fields]:
    """Every camera in a document, by its dotted place. Each inherits what surrounds it."""
    fields, cameras = _search(document, name)
    return cameras or ({name: fields} if _has_lens(fields) else {})


def _search(section: dict[Any, Any], place: str) -> tuple[Fields, dict[str, Fields]]:
    """The fields that a section gives, and the cameras in the sections below it."""
    fields: Fields = {}
    cameras: dict[str, Fields] = {}
    for key, value in _regrouped(section).items():
        name, field = plain(key), _FIELDS.get(plain(key))
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if not isinstance(value, dict) or field == "roi" or (field and _is_array(value)):
            if entry := _classified(field, Entry(key, value)):
                _add(fields, *entry)
            continue
        inner_place = f"{place}.{key}".lstrip(".")
        inner, below = _search(value, inner_place)
        cameras |= below
        if _has_lens(inner):
            cameras[inner_place] = inner
        elif not below:
            is_ours = field or name in _CAMERA_SECTIONS or _GEOMETRY.search(name)
            if not inner and _GEOMETRY.search(name) and _is_set(value):
                inner = {"unknown": Entry(key, value)}
            for part, found in inner.items():
                if is_ours or not _COMMON_WORD.fullmatch(plain(found.key)):
                    _add(fields, part, found)
    inherited = {place: fields} if cameras and "" not in cameras and _has_lens(fields) else {}
    return fields, inherited | {name: fields | own for name, own in cameras.items()}


def _classified(field: str | None, entry: Entry) -> tuple[str, Entry] | None:
    name, words = plain(entry.key), entry.words()
    is_name = len(words) > 0 and all(isinstance(word, str) for word in words)
    if entry.value is None or entry.value == "":
        return None
    if field is None:
        is_one = words == (1,) and re.search("binning|decimat|downsampl|scal", name)
        matters = _GEOMETRY.search(name) and _is_set(entry.value) and not is_one
        return ("unknown", entry) if matters else None
    if field in ("distortion", "projection") and is_name:  # as in `distortion: none`
        return "model", entry
    if field == "model" and name == "distorsion" and len(words) > 3:
        return "distortion", entry
    return field, entry


def _add(fields: Fields, field: str, entry: Entry) -> None:
    first = fields.setdefault(field, entry)
    if first is entry or first.words() == entry.words() or field == "unknown":
        return
    if field == "model":  # Some files name the projection and the distortion separately.
        fields[field] = Entry(f"{first.key} and {entry.key}", f"{first.value} {entry.value}")
    elif field == "depth_scale" and any(isinstance(e.words()[0], str) for e in (first, entry)):
        fields[field] = entry if isinstance(first.words()[0], str) else first  # The number rules.
    else:
        raise InputError(f"{first.key!r} is given twice, also as {entry.key!r}; keep one")


def _regrouped(section: dict[Any, Any]) -> dict[str, Any]:
    """The section with keys such as `Camera.fx` and `depth_intrinsics` turned into sections."""
    if "ModelParameters" in str(section.get("Intrinsics")):
        return _kinect_modes(section)
    grouped: dict[str, Any] = {}
    for key, value in section.items():
        outer, dot, inner = str(key).partition(".")
        if not dot and plain(key) not in _FIELDS and (stream := _STREAM.search(plain(key))):
            rest = plain(key).replace(stream[0], "", 1)
            outer, inner = (stream[0], rest) if rest in _FIELDS else (outer, "")
        known = grouped.get(outer, {})
        if inner and isinstance(known, dict):
            grouped[outer] = known | {inner: value}
        elif isinstance(known, dict) and isinstance(value, dict):
            grouped[outer] = known | value
        else:
            grouped[f"{key} " if str(key) in grouped else str(key)] = value
    return grouped


def _kinect_modes(sensor: dict[str, Any]) -> dict[str, Any]:
    """A camera for each image size of a sensor in an Azure Kinect's factory calibration.

    The file gives its intrinsics as fractions of the whole sensor, from a pixel's corner.
    """
    lens = sensor["Intrinsics"] if isinstance(sensor["Intrinsics"], dict) else {}
    numbers = Entry("ModelParameters", lens.get("ModelParameters")).numbers(14, 15)
    names = ("k1", "k2", "k3", "k4", "k5", "k6", "codx", "cody", "p2", "p1")
    shared = dict(zip(names, numbers[4:].tolist(), strict=False), model=lens.get("ModelType"))
    across, down = (Entry(key, sensor.get(key)).whole() for key in ("SensorWidth", "SensorHeight"))
    aspect = down / max(across, 1)
    modes: dict[tuple[int, int], tuple[int, int, float]] = dict(_KINECT_DEPTH_MODES)
    if across != down:
        modes = {(w, h): (w, 0, (w * aspect - h) / 2) for w, h in _KINECT_COLOUR_SIZES}
    cameras = {}
    for (width, height), (binned, left, top) in modes.items():
        cx, cy, fx, fy = numbers[:4] * np.tile([binned, binned * aspect], 2)
        pinhole = [fx, fy, cx - left - 0.5, cy - top - 0.5]
        cameras[f"{width}x{height}"] = {"size": [width, height], "matrix": pinhole, **shared}
    return cameras


def _has_lens(fields: Fields) -> bool:
    matrices = (fields[field] for field in fields.keys() & {"matrix", "projection"})
    has_matrix = any(len(matrix.words()) > 1 for matrix in matrices)
    return (
        has_matrix or "fx" in fields or ("focal" in fields and bool({"centre", "cx"} & {*fields}))
    )


def _is_array(value: dict[Any, Any]) -> bool:
    """Whether a mapping is only a way to write numbers: ROS's and OpenCV's matrix, or x and y."""
    keys = {plain(key) for key in value}
    return keys == {"x", "y"} or ("data" in keys and not keys & _FIELDS.keys())


def _is_set(value: Any) -> bool:
    return any(word not in (0, "false", "no", "off", "none") for word in _words(value))


def _words(value: Any) -> Iterator[Any]:
    """The numbers and lower-case words in a value, however it is nested or punctuated."""
    if isinstance(value, dict):
        named = {plain(key): item for key, item in value.items()}
        yield from _words(named.get("data", [named[key] for key in sorted(named)]))
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif value is not None:
        cells = re.findall(r"[^\s;\[\]()]+", re.sub(r"(?<=\d) ?[x\u00d7] ?(?=\d)", " ", str(value)))
        has_decimal_commas = len(cells) > 1 and all(
            re.fullmatch(r"[^,.]+(,[^,.]+)?", c) for c in cells
        )
        for word in " ".join(cells).replace(",", "." if has_decimal_commas else " ").split():
            try:
                yield float(word)
            except ValueError:
                yield word.lower()
