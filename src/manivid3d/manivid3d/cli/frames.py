"""`preprocess`."""

import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from manivid3d.cli.arguments import check_frames
from manivid3d.cli.common import Config, Json, Overrides, Seed, report
from manivid3d_core.errors import InputError

Frame = Annotated[
    Path, Argument(help="A depth image (PNG, TIFF, EXR, NPY) or a cloud (PCD, PLY, NPY).")
]
CameraInfo = Annotated[
    Path | None, Option(help="A depth image's intrinsics, from ROS, OpenCV, RealSense or the like.")
]
DepthScale = Annotated[
    float | None,
    Option(
        help="Metres per count.  [default: the camera file's, or else 0.001 for integers "
        "and 1 for floats]"
    ),
]
Rectified = Annotated[
    bool, Option("--rectified", help="The image is undistorted already: use P, not K and D.")
]


def refuse_overwrite(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    for out, given in product(outputs, inputs):
        if given and out.exists() and given.exists() and out.samefile(given):
            raise InputError(f"the output would overwrite the input, {given}")


def preprocess(
    file: Frame,
    camera_info: CameraInfo = None,
    depth_scale: DepthScale = None,
    rectified: Rectified = False,
    out: Annotated[Path | None, Option(help="Write the sample here as PLY, in metres.")] = None,
    stages: Annotated[Path | None, Option(help="Write every stage's PLY to this folder.")] = None,
    seed: Seed = 0,
    config: Config = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Crop one frame, remove its support and its outliers, normalise it and sample it."""
    if out and out.suffix.lower() != ".ply":
        raise InputError(f"--out must end in .ply, not {out.name!r}")
    check_frames([file], camera_info)
    from manivid3d_perception.preprocess import PreprocessSettings, run_stages
    from manivid3d_perception.readers import read_frame
    from manivid3d_perception.readers.ply import write_ply

    settings = PreprocessSettings().configured(config, overrides or ())
    frame, _ = read_frame(file, camera_info, depth_scale, rectified)
    done = run_stages(frame, settings, seed)
    if not done.points_in:
        raise InputError(f"{file} has no valid point: it is empty, or all zeros or NaN")
    if not len(done.cropped):
        raise InputError(
            f"every point of {file} is beyond the crop at {settings.max_depth} m; check "
            "--depth-scale, or raise the crop with --set max_depth=METRES"
        )
    clouds = {
        "cropped": done.cropped,
        "off_plane": done.off_plane,
        "filtered": done.filtered,
        "normalised": done.normalised,
        "sample": done.summary.metric,
    }
    writes = {stages / f"{name}.ply": cloud for name, cloud in clouds.items()} if stages else {}
    writes |= {out: clouds["sample"]} if out else {}
    refuse_overwrite(writes, [file, camera_info, config])
    for path, cloud in writes.items():
        write_ply(path, cloud)

    plane, warnings = done.segmented.plane, []
    if len(done.cropped) < done.points_in / 10:
        warnings.append(
            f"over 90% of the points are beyond {settings.max_depth} m; check --depth-scale"
        )
    if not len(done.off_plane):
        warnings.append("every point lies on the plane, so the sample is empty")
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    counts = {name: len(cloud) for name, cloud in clouds.items()}
    result = {
        "points_in": done.points_in,
        "points_out": counts["sample"],
        "support_plane": None if plane is None else plane.tolist(),
        "planes": done.segmented.planes.tolist(),
        "centre": done.summary.centre.tolist(),
        "scale": done.summary.scale,
        "stages": counts,
        "warnings": warnings,
    }
    lines = [
        f"{name:<11}{count:>10,}" for name, count in {"valid": done.points_in, **counts}.items()
    ]
    lines.append(f"plane      {'none' if plane is None else plane.round(4).tolist()}")
    report(result, as_json, "\n".join(lines))
