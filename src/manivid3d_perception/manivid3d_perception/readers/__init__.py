"""Depth images and point clouds from files: PNG, NPY, PCD and PLY."""

import math
from pathlib import Path

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.storage import read_bytes
from manivid3d_perception.camera import Camera
from manivid3d_perception.readers import npy, pcd, ply, png
from manivid3d_perception.readers.camera import read_camera
from manivid3d_perception.readers.parsing import MAX_BYTES, naming

DECODERS = {".png": png.decode, ".npy": npy.decode, ".pcd": pcd.decode, ".ply": ply.decode}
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
    it. `depth_scale` is metres per stored unit: by default 0.001 for integers and 1 for floats.
    """
    if depth_scale is not None and not 0 < depth_scale < math.inf:
        raise InputError(
            f"{path}: --depth-scale must be positive and finite, not {depth_scale}; "
            "it is metres per stored unit, such as 0.001 for millimetres"
        )
    data = read_bytes(path, MAX_BYTES)
    with naming(path):
        metres = _in_metres(_decode(data, path.suffix.lower()), depth_scale)
        if metres.ndim == 2:
            return np.asfortranarray(metres), None  # `frames.columns` need not copy this layout
        if camera_info is None:
            raise InputError(
                f"this is a {metres.shape[1]}x{metres.shape[0]} depth image, which needs the "
                "camera's intrinsics; pass a ROS camera YAML file as --camera-info"
            )
    camera = read_camera(camera_info, rectified)
    with naming(f"{path} with {camera_info}"):
        return camera.deproject(metres[..., 0]), camera


@np.errstate(invalid="ignore")  # widening a signalling NaN
def _decode(data: bytes, suffix: str) -> Array:
    if suffix not in DECODERS:
        raise InputError(f"unknown file type {suffix!r}; give one of {', '.join(DECODERS)}")
    if not data:
        raise InputError("the file is empty; save or copy it again")
    return DECODERS[suffix](data)


@np.errstate(over="ignore", invalid="ignore")
def _in_metres(stored: Array, scale: float | None) -> Array:
    if scale is None:
        scale = 1.0 if stored.dtype.kind == "f" else 0.001
    depths = stored[..., -1][np.isfinite(stored).all(axis=-1)].astype(np.float64)
    ahead, behind = depths[depths > 0], np.count_nonzero(depths < 0)
    if behind > ahead.size:
        raise InputError(
            f"{behind / (behind + ahead.size):.0%} of the points lie behind the camera (z < 0); "
            "convert them to optical axes (x right, y down, z forward), with 0 or NaN for no depth"
        )
    if ahead.size:
        _check_scale(float(np.median(ahead)), scale)
    metres = np.multiply(stored, scale, dtype=np.float64).astype(np.float32)
    metres[np.isinf(metres)] = np.nan  # ROS marks "too near" and "too far" with infinities
    return metres


def _check_scale(median: float, scale: float) -> None:
    near, far = PLAUSIBLE_DEPTH
    if near <= median * scale <= far:
        return
    usual = [f"{s:g} ({unit})" for s, unit in _USUAL_SCALES.items() if near <= median * s <= far]
    hint = " or ".join(usual) or f"{1 / median:.1g}"
    raise InputError(
        f"at a depth scale of {scale:g} the median depth is {median * scale:.4g} m, outside the "
        f"plausible {near:g} to {far:g} m; try --depth-scale {hint}"
    )
