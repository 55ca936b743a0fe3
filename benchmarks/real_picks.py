"""`manivid3d pick` on the real xArm frames, with pictures: python benchmarks/real_picks.py FOLDER

Each plan's path is measured against the frame's own points, without the planner's collision test.
It writes the pictures into the folder, and results/grasps/xarm.json.
"""

import argparse
import json
import subprocess
import tarfile
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from manivid3d.bench.harness import data_file
from manivid3d.cli.common import RESULT
from manivid3d_core.arrays import Array
from manivid3d_core.provenance import commit
from manivid3d_core.transforms import apply
from manivid3d_description.load.robot_files import load_robot
from manivid3d_description.surface import body_of
from manivid3d_perception.frames import columns
from manivid3d_perception.readers import read_frame

PIXELS = {
    "the low box behind": (1050, 560),
    "the box in front": (1000, 660),
    "the second arm": (430, 400),
    "the loop on the left": (216, 570),
    "the bare bench": (700, 690),
}
OWN = 0.06  # metres from the robot at its start within which a point is taken for the robot's
HELD = 0.12  # metres from the grasp within which the hand is meant to come near points
ABOVE = 0.03  # metres over the bench, whose noise is about 2 cm


def pick(frame: Path, robot: Path, joints: list[float], pixel: tuple[int, int], out: Path) -> Any:
    words = ["manivid3d", "pick", frame, "--robot", robot, "--out", out, "--json"]
    words += [f"--joints={','.join(map(str, joints))}", "--at={},{}".format(*pixel)]
    words += ["--camera-info", frame.with_name("camera_info.yaml")]
    done = subprocess.run(words, capture_output=True, check=False)
    return json.loads(done.stdout) | {"status": done.returncode}


def least_gap(frame: Path, robot: Path, plan: dict[str, Any]) -> float:
    """Metres between the robot, all along its path, and the other things' points."""
    body, corners = body_of(load_robot(str(robot))), np.array(plan["path"])
    points = read_frame(frame, frame.with_name("camera_info.yaml"))[0][::7]
    points = points[points[:, 2] > 0] * plan["depth_correction"]
    points = apply(np.array(plan["base_from_camera"]), points)
    points = points[(points[:, 2] > ABOVE) & (np.linalg.norm(points, axis=1) < 1.3)]
    points = points[np.linalg.norm(points - np.array(plan["base_from_tool"])[:3, 3], axis=1) > HELD]

    def gaps(joints: Array) -> Array:
        return body.at(joints).distances(columns(points))[0]

    points = points[gaps(corners[0]) > OWN]
    postures = np.linspace(corners[:-1], corners[1:], 20).reshape(-1, corners.shape[1])
    return min(float(gaps(joints).min()) for joints in postures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, frames, rows = parser.parse_args().folder, data_file("depth/xarm"), {}
    folder.mkdir(parents=True, exist_ok=True)
    postures = json.loads((frames / "reference.json").read_text())["joints"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        tarfile.open(data_file("robots/ufactory_xarm7.tar.xz")) as archive,
    ):
        archive.extractall(scratch, filter="data")
        robot = Path(scratch, "ufactory_xarm7/xarm7.xml")
        for name, thing in product(postures, PIXELS):
            out = folder / f"{Path(name).stem}, {thing}.png"
            plan = pick(frames / name, robot, postures[name], PIXELS[thing], out)
            row = {key: plan.get(key) for key in ("status", "reason", "object_centre", "score")}
            if plan.get("planned"):
                row["least_gap"] = round(least_gap(frames / name, robot, plan), 3)
            rows[out.stem] = row
            print(out.stem, row, flush=True)
    path = Path(__file__).parent / "results/grasps/xarm.json"
    RESULT.write_json(path, {"commit": commit(), "picks": rows})
