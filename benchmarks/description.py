"""Measure our descriptions against their makers' models, into results/description/result.json.

MANIVID3D_DATA=FOLDER python benchmarks/description.py
"""

import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from manivid3d.cli.common import RESULT
from manivid3d_core.arrays import Array
from manivid3d_core.provenance import commit
from manivid3d_description.comparison import PARTS, Part, VisualModel, frame_errors, surface_gaps
from manivid3d_description.model import find_robot

OUT = Path(__file__).parent / "results/description/result.json"
SEED = 1
FRAME_POSES = 1000  # in which the AIRBOT's link frames are compared
SURFACE_POSES = 50  # in which its surfaces are compared, which takes far longer
PART_FRAME_POSES = 200  # the same two counts for each of the other arms and hands
PART_SURFACE_POSES = 10


def load_maker(archive_path: Path) -> VisualModel:
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive_path) as archive:
        archive.extractall(folder, filter="data")
        models = Path(folder) / "airbot_play" / "models"
        urdf = models / "mjcf/manipulator/airbot_play_force/_play_force.urdf"
        return VisualModel.from_urdf(urdf.read_text(), models / "meshes/airbot_play_force")


def summary(distances: Array) -> dict[str, float]:
    millimetres = 1000 * distances
    return {
        "points": len(millimetres),
        "mean_mm": round(millimetres.mean(), 2),
        "p99_mm": round(np.percentile(millimetres, 99), 2),
        "max_mm": round(millimetres.max(), 2),
        "share_over_6_mm": round((millimetres > 6).mean(), 5),
    }


def measure(part: Part, archives: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archives / part.archive) as archive:
        archive.extractall(folder, filter="data")
        maker = part.maker(Path(folder))
    distances, angles = frame_errors(part.robot, maker, PART_FRAME_POSES, SEED)
    gaps = surface_gaps(part.robot, maker, PART_SURFACE_POSES, seed=SEED)
    return {
        "visual_shapes": sum(len(link.visuals) for link in part.links),
        "frames": frame_summary(distances, angles),
        "surface": {
            "poses": PART_SURFACE_POSES,
            **{way: summary(gap.distances) for way, gap in gaps.items()},
        },
    }


def frame_summary(distances: Array, angles: Array) -> dict[str, float]:
    return {
        "poses": len(distances),
        "max_mm": round(1000 * distances.max(), 4),
        "max_degrees": round(np.degrees(angles.max()), 4),
    }


def main() -> None:
    archive = Path(os.environ.get("MANIVID3D_DATA", "")) / "robots" / "airbot_play.tar.xz"
    if not archive.is_file():
        raise SystemExit("set MANIVID3D_DATA to the folder that holds robots/airbot_play.tar.xz")
    robot, maker = find_robot("airbot-play"), load_maker(archive)
    distances, angles = frame_errors(robot, maker, FRAME_POSES, SEED)
    gaps = surface_gaps(robot, maker, SURFACE_POSES, seed=SEED)
    parts = {
        "robot": [link.name for link in robot.links],
        "base": ["base_link"],
        "arm": ["link1", "link2", "link3"],
        "wrist": ["link4", "link5", "link6", "eef_connect_base_link"],
        "gripper_body": ["g2_base_link"],
        "fingers": list(robot.fingers),
    }
    surface = {
        way: {part: summary(gap.distances[np.isin(gap.links, parts[part])]) for part in parts}
        for way, gap in gaps.items()
    }
    content = {
        "command": "python benchmarks/description.py",
        "commit": commit(),
        "robot": robot.name,
        "seed": SEED,
        "visual_shapes": sum(len(link.visuals) for link in robot.links),
        "frames": frame_summary(distances, angles),
        "surface": {"poses": SURFACE_POSES, **surface},
        "parts": {name: measure(part, archive.parent) for name, part in PARTS.items()},
    }
    RESULT.write_json(OUT, content)
    print(OUT.read_text(), end="")


if __name__ == "__main__":
    main()
