"""Depth images and point clouds from files: PNG, TIFF, EXR, NPY, PCD and PLY."""

import math
from pathlib import Path

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.storage import read_bytes
from manivid3d_perception.camera import Camera
from manivid3d_perception.readers import images, npy, pcd, ply
from manivid3d_perception.readers.axes import to_optical
from manivid3d_perception.readers.camera import CameraFile
from manivid3d_perception.readers.parsing import MAX_BYTES, naming

DECODERS = {
    ".png": images.decode_png,
    ".tif": images.decode_tiff,
    ".tiff": images.decode_tiff,
    ".exr": images.decode_exr,
    ".npy": npy.decode,
    ".pcd": pcd.decode,
    ".ply": ply.decode,
}
"""Each turns a file's bytes into an (H, W, 1) image or an (N, 3) cloud, in the stored unit."""

PLAUSIBLE_DEPTH = (0.05, 15.0)
"""The range, in metres, in which a frame's median depth must lie."""

_USUAL_SCALES = {1.0: "metres", 0.001: "millimetres", 0.00025: "RealSense L515", 0.0001: "0.1 mm"}


def read_cloud(
    path: Path, camera_info: Path | None = None, depth_scale: float | None = None
) -> Array:
    """The cloud of `read_frame` alone."""
    return read_frame(path, camera_info, depth_scale)[0]


def read_frame(
    path: Path,
    camera_info: Path | None = None,
    depth_scale: float | None = None,
    rectified: bool = False,
) -> tuple[Array, Camera | None]:
    """(N, 3) float32 metres in optical axes, a row per pixel or point; and an image's camera.

    Invalid points stay, as NaN or with z <= 0. A depth image needs `camera_info`; a cloud ignores
    it. `depth_scale` is metres per stored unit: by default the camera file's, or else 0.001 for
    integers and 1 for floats. A `rectified` image is read with the camera's P, not its K and D.
    """
    if depth_scale is not None and not 0 < depth_scale < math.inf:
        raise InputError(
            f"{path}: --depth-scale must be positive and finite, not {depth_scale}; "
            "it is metres per stored unit, such as 0.001 for millimetres"
        )
    data = read_bytes(path, MAX_BYTES)
    with naming(path):
        stored = _decode(data, path.suffix.lower())
        usual_scale = 1.0 if stored.dtype.kind == "f" else 0.001
        if stored.ndim == 2:
            with np.errstate(invalid="ignore"):  # a signalling NaN
                cloud = to_optical(stored.astype(np.result_type(stored, np.float32)))
            metres = _in_metres(cloud, [depth_scale or usual_scale])
            return np.asfortranarray(metres), None  # `frames.columns` need not copy this layout
        height, width, _ = stored.shape
        if camera_info is None:
            raise InputError(
                f"this is a {width}x{height} depth image, which needs the camera's intrinsics; "
                "pass its calibration file as --camera-info"
            )
    camera_file = CameraFile(camera_info, (width, height), path.stem)
    camera = camera_file.camera(rectified)
    scales = [depth_scale or camera_file.depth_scale() or usual_scale]
    if stored.dtype.kind == "f" and depth_scale is None:
        scales.append(1.0)  # The file's scale is for raw counts, and floats may be metres already.
    with naming(f"{path} with {camera_info}"):
        return camera.deproject(_in_metres(stored, scales)[..., 0]), camera


@np.errstate(invalid="ignore")  # widening a signalling NaN
def _decode(data: bytes, suffix: str) -> Array:
    if suffix not in DECODERS:
        raise InputError(f"unknown file type {suffix!r}; give one of {', '.join(DECODERS)}")
    if not data:
        raise InputError("the file is empty; save or copy it again")
    return DECODERS[suffix](data)


@np.errstate(over="ignore", invalid="ignore")
def _in_metres(stored: Array, scales: list[float]) -> Array:
    """The values times the first of `scales` that gives a plausible depth."""
    depths = stored[..., -1][np.isfinite(stored).all(axis=-1)].astype(np.float64)
    ahead, behind = depths[depths > 0], np.count_nonzero(depths < 0)
    if behind > ahead.size:
        raise InputError(
            f"{behind / (behind + ahead.size):.0%} of the points lie behind the camera (z < 0); "
            "save depth as the distance along the optical axis, with 0 or NaN for no depth"
        )
    scale = _plausible_scale(float(np.median(ahead)), scales) if ahead.size else scales[0]
    metres = np.multiply(stored, scale, dtype=np.float64).astype(np.float32)
    metres[np.isinf(metres)] = np.nan  # ROS marks "too near" and "too far" with infinities
    return metres


def _plausible_scale(median: float, scales: list[float]) -> float:
    near, far = PLAUSIBLE_DEPTH
    for scale in scales:
        if near <= median * scale <= far:
            return scale
    scale = scales[0]
    usual = [f"{s:g} ({unit})" for s, unit in _USUAL_SCALES.items() if near <= median * s <= far]
    hint = " or ".join(usual) or f"{1 / median:.1g}"
    raise InputError(
        f"at a depth scale of {scale:g} the median depth is {median * scale:.4g} m, outside the "
        f"plausible {near:g} to {far:g} m; try --depth-scale {hint}"
    )
