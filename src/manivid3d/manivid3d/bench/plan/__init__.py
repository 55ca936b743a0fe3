"""Our planner against OMPL's RRT-Connect, on MotionBenchMaker. See docs/reference/planning.md."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from manivid3d.bench.harness import Bench, Result, Results
from manivid3d.bench.plan.peer import RESOLUTION, MujocoScene, plan_with_ompl, seed_ompl
from manivid3d.bench.plan.problems import (
    Problem,
    collision_urdf,
    ignored_pairs,
    problems,
    surface_points,
    unpack,
)
from manivid3d_core.arrays import Array
from manivid3d_description.load.robot_files import read_robot
from manivid3d_motion.collision.checker import CollisionChecker, Obstacle
from manivid3d_motion.collision.model import CollisionModel
from manivid3d_motion.planning.planner import Plan, Planner

T = TypeVar("T")

ROBOTS = ("panda", "ur5")
_SPACING = 0.01  # metres between the points of a problem's cloud
_POINT_CLEARANCE = _SPACING / 2**0.5  # metres; no part of a surface is farther from a point


def measure(bench: Bench) -> Results:
    seed_ompl()
    with tempfile.TemporaryDirectory() as scratch:
        folder = unpack(Path(scratch))
        return {f"plan_{name}": _measure_robot(folder / name, bench.seconds) for name in ROBOTS}


class _Trials:
    """Every way of planning for one robot, with each one's milliseconds and paths' lengths."""

    def __init__(self, folder: Path, limit: float) -> None:
        urdf, ignored = collision_urdf(folder), ignored_pairs(folder)
        robot = read_robot(urdf)
        self.robot = replace(robot, links=tuple(replace(k, visuals=()) for k in robot.links))
        self._model = CollisionModel(self.robot, clearance=0.0, ignored=ignored)
        self._scene, self._limit = MujocoScene(urdf, ignored), limit
        self._searcher, self._planner = Planner(self.robot, shortcuts=0), Planner(self.robot)
        alone = CollisionChecker(self._model)  # These compile the kernels before any is timed.
        alone.free(robot.home)
        self._planner.to_joints(alone, robot.home, robot.home)
        self.rows: dict[str, list[tuple[float, float, bool]]] = {}
        """Milliseconds, the length in radians or NaN, and whether MuJoCo finds a collision."""
        self.failures: Counter[str] = Counter()
        self.points: list[int] = []
        self.building: dict[str, list[float]] = {"shapes": [], "cloud": []}

    def run(self, problem: Problem, seed: int) -> None:
        """Each planner in turn, so that a change in the machine's load meets them all alike."""
        ends = problem.start, problem.goal
        self._scene.place(problem.shapes)
        if not all(map(self._scene.free, ends)):
            return
        shapes = [Obstacle(f"{s.kind} {i}", s, 0.0) for i, s in enumerate(problem.shapes)]
        points = surface_points(problem.shapes, _SPACING)
        self.points.append(len(points))
        cloud = [Obstacle("the cloud", points, _POINT_CLEARANCE)]
        among_points, built = _timed(lambda: CollisionChecker(self._model, cloud))
        self.building["cloud"].append(built)
        plan, spent = _timed(lambda: self._planner.to_joints(among_points, *ends, seed))
        plans: dict[str, tuple[Plan, float]] = {"cloud": (plan, built + spent)}
        checker, built = _timed(lambda: CollisionChecker(self._model, shapes))
        self.building["shapes"].append(built)
        plans["search"] = _timed(lambda: self._searcher.to_joints(checker, *ends, seed))
        plans["shortened"] = _timed(lambda: self._planner.to_joints(checker, *ends, seed))
        for name, (plan, spent) in plans.items():
            self._note(name, plan.joints if plan else None, spent)
            if not plan:
                self.failures[f"{name}: {plan.failure}"] += 1
        for name, resolution in {"ompl": RESOLUTION, "ompl_default": None}.items():
            path, seconds = plan_with_ompl(self._scene, *ends, self._limit, resolution)
            self._note(name, path, seconds * 1000)

    def _note(self, name: str, path: Array | None, milliseconds: float) -> None:
        length = np.nan if path is None else np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
        collides = path is not None and not self._scene.path_free(path)
        self.rows.setdefault(name, []).append((milliseconds, float(length), collides))


def _measure_robot(folder: Path, limit: float) -> Result:
    trials = _Trials(folder, limit)
    posed = list(problems(folder, trials.robot.joint_names))
    for seed, problem in enumerate(posed):
        trials.run(problem, seed)
    ways = {name: _summary(np.array(rows)) for name, rows in trials.rows.items()}
    ours, theirs = ways["search"]["median_ms"], ways["ompl"]["median_ms"]
    valid, final = len(trials.rows["search"]), ways["shortened"]
    return {
        "ours": ours,
        "baseline": theirs,
        "unit": "ms",
        "ratio": theirs / ours,
        "peer": "OMPL's RRT-Connect with MuJoCo's test",
        "note": f"{final['solved']} of {valid} valid problems solved; {final['colliding']} collide",
        "peer_limit_seconds": limit,
        "problems": len(posed),
        "valid": valid,
        **ways,
        "building_ms": {
            name: round(float(np.median(ms)), 3) for name, ms in trials.building.items()
        },
        "median_points": int(np.median(trials.points)),
        "failures": dict(trials.failures),
    }


def _summary(rows: Array) -> Result:
    """A problem that is not solved counts with the time that was spent on it."""
    milliseconds, lengths, collides = rows.T
    solved = lengths[np.isfinite(lengths)]
    return {
        "solved": len(solved),
        "colliding": int(collides.sum()),
        "median_ms": round(float(np.median(milliseconds)), 4),
        "p95_ms": round(float(np.percentile(milliseconds, 95)), 4),
        "mean_ms": round(float(milliseconds.mean()), 4),
        "median_length": round(float(np.median(solved)), 2) if len(solved) else None,
    }


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    """Its result, and the milliseconds of this thread's CPU time that it took."""
    began = time.thread_time()
    result = work()
    return result, (time.thread_time() - began) * 1000
