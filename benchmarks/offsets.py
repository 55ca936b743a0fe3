"""`calibrate --joint-offsets`: how well it finds offsets, and what that does for a task.

    MANIVID3D_DATA=FOLDER python benchmarks/offsets.py [PART …] [--draws N] [--seed S]

Each part writes results/offsets/PART.json. In each draw, every arm joint reads up to 8° wrong, and
one camera takes eight `hard` frames from an `orbit` view. The part `cube-lift` then plays episodes
with each such arm, and `real` adds offsets to the readings of three real frames.
"""

import argparse
import json
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import manivid3d
from manivid3d.bench.harness import data_file, hardware
from manivid3d.cli.common import RESULT
from manivid3d_core.arrays import Array
from manivid3d_core.bundles import locate
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.provenance import commit
from manivid3d_description.load.joint_lists import JointList
from manivid3d_description.load.robot_files import load_robot
from manivid3d_description.model import Robot, find_robot
from manivid3d_description.offsets import CALIBRATION
from manivid3d_perception.camera import Camera, Frame
from manivid3d_perception.pose.calibration import Guesser, LocateSettings
from manivid3d_perception.pose.checks.chain import chain_of
from manivid3d_perception.pose.offset_calibration import Reader, calibrate_offsets
from manivid3d_perception.readers import read_frame
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.gym_env import TaskEnv
from manivid3d_sim.scenes import Stager
from manivid3d_sim.sensors.views import VIEWS

# A maker's file, a posture over its table, the box at which the camera aims, and its distance.
FILES = {
    "so101": (
        "so101/so101_new_calib.urdf",
        (0, -0.3, 0.3, 1.0, 0, 0.6),
        ((0.1, -0.15, 0.02), (0.3, 0.15, 0.2)),
        0.65,
    ),
    "panda": (
        "franka_emika_panda/panda.xml",
        (0, -0.1, 0, -1.9, 0, 1.8, 0.8),
        ((0.1, -0.3, 0.1), (0.6, 0.3, 0.5)),
        1.4,
    ),
}
DRAWS = {"real": 4, "ur5e-2f85": 8, "so101": 8, "panda": 8, "cube-lift": 20}  # for each part
FRAMES = 8
MAX_OFFSET = np.radians(8)
TRAVEL = 0.6  # radians by which each joint of a posture may differ from the middle one
EPISODES = 5  # for each draw
Row = dict[str, Any]


def unpacked(file: str) -> Robot:
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(data_file(f"robots/{file.partition('/')[0]}.tar.xz")) as archive:
            archive.extractall(scratch, filter="data")
        return load_robot(f"{scratch}/{file}", physics=False)


def draw_offsets(robot: Robot, rng: np.random.Generator) -> Array:
    offsets, arm = np.zeros(len(robot.drives)), chain_of(robot).arm
    offsets[arm] = rng.uniform(-MAX_OFFSET, MAX_OFFSET, len(arm))
    return offsets


def draw_frames(
    robot: Robot, viewed: Robot, middle: Array, rng: np.random.Generator
) -> tuple[list[Array], list[Reader]]:
    """True postures and their frames. `viewed` gives the camera's aim and distance."""
    chain, view, centre = chain_of(robot), VIEWS["orbit"].draw(rng), np.mean(viewed.workspace, 0)
    stage = Stager("hard", viewed, VIEWS["orbit"]).draw(rng, view, centre, centre[None])
    low, high = np.transpose([(drive.lower, drive.upper) for drive in robot.drives.values()])
    postures: list[Array] = []
    readers: list[Reader] = []
    while len(postures) < FRAMES:
        joints = middle.copy()
        joints[chain.arm] += rng.uniform(-TRAVEL, TRAVEL, len(chain.arm))
        if chain.tools(joints := joints.clip(low, high))[:, 2].min() > 0:  # not in the table
            depth = stage.capture(chain.body.at(joints).solids, view.base_from_camera(viewed), rng)
            postures.append(joints)
            readers.append(partial(cloud_of, depth, stage.sensor.intrinsics))
    return postures, readers


def cloud_of(depth: Array, intrinsics: Array) -> tuple[Array, Camera | None]:
    frame = Frame.from_depth(depth, intrinsics)
    return frame.points, frame.camera


def calibrated(
    robot: Robot,
    offsets: Array,
    postures: Sequence[Array],
    readers: Sequence[Reader],
    guesser: Guesser = lambda *_: (),
) -> Row:
    """Degrees for each arm joint; None where there is no estimate."""
    chain, started = chain_of(robot), time.process_time()
    readings = [joints - offsets for joints in postures]
    found, estimate = calibrate_offsets(chain, readings, readers, LocateSettings(), 0, guesser)

    def degrees(values: Array) -> list[float | None]:
        return [round(x, 3) if np.isfinite(x) else None for x in np.degrees(values[chain.arm])]

    none = np.full(len(offsets), np.nan)
    return {
        "true": degrees(offsets),
        "found": degrees(estimate.offsets if estimate else none),
        "uncertainty": degrees(estimate.uncertainties if estimate else none),
        "reason": found.reason,
        "cpu_seconds": round(time.process_time() - started, 1),
    }


def simulated(name: str, draws: int, seed: int) -> Iterator[Row]:
    """A shipped robot starts from its ViewNet and the search, and a file from the search alone."""
    guessers: list[Guesser] = []
    if name in FILES:
        file, posture, box, distance = FILES[name]
        robot, ours = unpacked(file), find_robot("airbot-play")
        middle = JointList(robot).joints(posture)
        arm = replace(ours.arms[0], workspace=box)
        viewed = replace(ours, arms=(arm,), camera_distance=distance)
    else:
        robot = viewed = find_robot(name)
        middle, guessers = np.array(robot.home), [PoseEstimator.find(name).guesses]
    for draw in range(draws):
        rng = np.random.default_rng([seed, draw, *name.encode()])
        offsets = draw_offsets(robot, rng)
        yield calibrated(robot, offsets, *draw_frames(robot, viewed, middle, rng), *guessers)


def real(draws: int, seed: int) -> Iterator[Row]:
    """The arm's own readings count as the truth. The first draw adds no offsets."""
    folder, robot = data_file("depth/xarm"), unpacked("ufactory_xarm7/xarm7_nohand.xml")
    frames = json.loads((folder / "reference.json").read_text())["joints"]
    readers = [partial(read_frame, folder / name, folder / "camera_info.yaml") for name in frames]
    for draw in range(draws):
        offsets = draw_offsets(robot, np.random.default_rng([seed, draw])) * bool(draw)
        yield calibrated(robot, offsets, [np.array(each) for each in frames.values()], readers)


def play(env: TaskEnv, agent: manivid3d.Agent, offsets: Array, seed: int) -> bool:
    """One episode of an arm that reads `offsets` too little, and so moves that much too far."""
    sim, ticks = env.sim, round(1 / agent.rate / TICK)
    first, info = env.reset(seed=seed)
    last = first["joints"]
    agent.reset(**info["goal"])
    while not (sim.success[0] or sim.out_of_time[0] or agent.outcome == "failed"):
        obs = {"depth": sim.capture(0), "intrinsics": sim.intrinsics(0)}
        targets = agent.targets(obs | {"joints": sim.state.joints[0] - offsets}) + offsets
        for command in np.linspace(last, targets, ticks + 1)[1:]:
            sim.servo(command[None])
        last = targets
    return bool(sim.success[0])


def cube_lift(draws: int, seed: int) -> Iterator[Row]:
    """The same episodes for a true arm, a wrong one, and that one with its estimated offsets."""
    env = TaskEnv("cube-lift", "orbit", "hard", width=424, height=240, policy=locate("cube-lift"))
    robot, plain = env.sim.robot, manivid3d.load("cube-lift")
    for draw, row in enumerate(simulated(robot.name, draws, seed)):
        named = zip(robot.joint_names, row["found"], strict=False)
        stored = {name: found and np.radians(found) for name, found in named}
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "offsets.yaml")
            CALIBRATION.write_json(file, {"robot": robot.name, "joint_offsets": stored})
            corrected = manivid3d.load("cube-lift", joint_offsets=file)
        wrong = np.radians([*row["true"], 0])
        arms = {"no_offsets": (plain, 0 * wrong), "corrected": (corrected, wrong)}
        seeds = 1000 * seed + EPISODES * draw + np.arange(EPISODES)
        played = {key: [play(env, *arm, int(s)) for s in seeds] for key, arm in arms.items()}
        # These episodes are slow, as every refused frame starts a search, so one must do.
        played["uncorrected"] = [play(env, plain, wrong, int(seeds[0]))]
        yield row | {"successes": played}


def summary(rows: Sequence[Row]) -> Row:
    """`left` is the error of every joint after the first, taking a missing estimate for 0."""
    true, found, stated = (
        np.array([row[key] for row in rows], float) for key in ("true", "found", "uncertainty")
    )
    given, errors = np.isfinite(found), np.abs(np.nan_to_num(found) - true)

    def spread(values: Array) -> Row:
        points = np.percentile(values, (50, 90, 100)).round(2).tolist() if values.size else []
        return dict(zip(("median", "p90", "worst"), points, strict=False))

    content = {
        "draws": len(rows),
        "refused": sum(bool(row["reason"]) for row in rows),
        "given_by_joint": given.sum(0).tolist(),
        "degrees_given": spread(errors[given]),
        "degrees_left": spread(errors[:, 1:]),
        "within_twice_the_uncertainty": int((errors < 2 * stated).sum()),
    }
    for key in rows[0].get("successes", ()):
        content[key] = float(np.mean([row["successes"][key] for row in rows]))
    return content


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(DRAWS)}")
    parser.add_argument("--draws", type=int, help="for each part")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    header = {"commit": commit(), "hardware": hardware(), "seed": options.seed}
    for part in options.parts or DRAWS:
        run = {"real": real, "cube-lift": cube_lift}.get(part, partial(simulated, part))
        rows: list[Row] = []
        for row in run(options.draws or DRAWS[part], options.seed):
            rows.append(row)
            out = Path(__file__).parent / f"results/offsets/{part}.json"
            RESULT.write_json(out, header | summary(rows) | {"rows": rows})
        print(part, json.dumps(summary(rows)), flush=True)
