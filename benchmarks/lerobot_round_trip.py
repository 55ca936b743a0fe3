"""Our data through LeRobot and back: python benchmarks/lerobot_round_trip.py LEROBOT_PYTHON

LEROBOT_PYTHON is the Python of an environment with `lerobot[dataset,serial-motors]`, which runs
lerobot_peer.py. MANIVID3D_DATA must hold the SO-101. It writes results/exchange/lerobot.json.

1. LeRobot loads an export of demonstrations, and deletes an episode. We import what is left.
2. LeRobot records those frames anew, in degrees and as depth video. `bc` trains on that data set.
3. LeRobot's motor bus and our units convert the same steps of an SO-101's servos.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from manivid3d.bench.harness import data_file, hardware
from manivid3d.cli.common import RESULT
from manivid3d.lerobot.units import Units, UnitSettings
from manivid3d_core.provenance import commit
from manivid3d_description.load.robot_files import load_robot
from manivid3d_driver.so101.calibration import Calibration
from manivid3d_sim.demonstrations import read_demonstrations

HERE = Path(__file__).resolve().parent
SCENE = "--views paper --scene clean"
AS_RECORDED = (
    "--camera-info camera.json --joint-units degrees --gripper 0,100"  # The names are ours.
)
RANGES = {
    "shoulder_pan": (700, 3300),
    "shoulder_lift": (900, 3301),
    "elbow_flex": (800, 3000),
    "wrist_flex": (850, 3150),
    "wrist_roll": (0, 4095),
    "gripper": (2000, 3200),
}


def ours(line: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "manivid3d", *line.split(), "--json"]
    output = json.loads(subprocess.check_output(command).replace(bytes(Path.cwd()) + b"/", b""))
    output.pop("details", None)
    return {"command": f"manivid3d {line}", "output": output}


def theirs(line: str) -> dict[str, Any]:
    # Its caches stay in the scratch folder, and our Python's paths stay out of its own.
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    command = [PYTHON, HERE / "lerobot_peer.py", *line.split()]
    output = subprocess.check_output(command, env=env | {"HF_HOME": str(Path.cwd() / "hub")})
    return {"command": f"lerobot_peer.py {line}", "output": json.loads(output.splitlines()[-1])}


def differences(before: str, after: str) -> dict[str, float]:
    """Between demonstrations and their return, in which any rest at the start is cut off."""
    depth, joints, actions = [], [], []
    for old, new in zip(
        *(read_demonstrations(Path(name)) for name in (before, after)), strict=True
    ):
        first = int(np.abs(old.joints - new.joints[0]).max(1).argmin())
        seen = slice(first, first + len(new.joints))
        near = old.depth[seen, 0] < 2000
        depth.append(np.abs(old.depth[seen, 0].astype(int) - new.depth[:, 0])[near].max())
        joints.append(np.abs(old.joints[seen] - new.joints).max())
        actions.append(np.abs(old.actions[first:][: len(new.actions)] - new.actions).mean())
    return {
        "max_depth_mm_within_2_m": float(max(depth)),
        "max_joints": float(max(joints)),
        "mean_actions": float(np.mean(actions)),
    }


def servo_units() -> dict[str, float]:
    """The most radians between the driver's reading of some steps, and ours of LeRobot's values."""
    with tarfile.open(data_file("robots/so101.tar.xz")) as archive:
        archive.extractall(filter="data")
    robot, path = load_robot("so101/so101_new_calib.urdf"), Path("arm.json")
    entries = {
        name: {"id": number, "drive_mode": int(number == 3), "homing_offset": 0}
        | {"range_min": low, "range_max": high}
        for number, (name, (low, high)) in enumerate(RANGES.items(), 1)
    }
    path.write_text(json.dumps({name: entries[name] for name in robot.joint_names}))
    values = theirs(f"normalise {path}")["output"]
    expected, gaps = Calibration(robot, path).positions(np.array(values["steps"])), {}
    for kind in ("degrees", "normalised"):
        units = Units(robot, UnitSettings(joint_units=kind, calibration=path))
        gaps[kind] = float(np.abs(units.to_robot(np.array(values[kind])) - expected).max())
    return gaps


def measure() -> dict[str, Any]:
    result: dict[str, Any] = {"servo_units": servo_units()}
    result["expert"] = ours(f"expert cube-lift {SCENE} --episodes 60 --out shown")
    result["export"] = ours("export-lerobot shown --out exported")
    result["load"] = theirs("load exported shown edited")
    result["import_edited"] = ours("import-lerobot cube-lift edited --out unedited")
    result["record"] = theirs("record exported recorded")
    first = next(read_demonstrations(Path("shown")))
    Path("camera.json").write_text(json.dumps({"K": first.intrinsics.tolist()}))
    result["import"] = ours(f"import-lerobot cube-lift recorded {AS_RECORDED} --out imported")
    result["differences"] = differences("shown", "imported")
    result["train"] = ours("train cube-lift --algo bc --set demonstrations=imported --out bc")
    result["eval"] = ours(f"eval cube-lift --policy bc {SCENE} --episodes 50")
    return result


if __name__ == "__main__":
    PYTHON = Path(sys.argv[1]).absolute()
    made = {"commit": commit(), "hardware": hardware()}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        made |= measure()
    RESULT.write_json(HERE / "results/exchange/lerobot.json", made)
    print(json.dumps(made, indent=1))
