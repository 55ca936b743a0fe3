"""Random and adversarial commands among clutter, through the guard, judged by MuJoCo's contacts.

    python benchmarks/guard.py --robot-model MAKERS_FILE.urdf

It writes results/safety/guard.json. The commands read the true state, and the guard gets only what
the pipeline makes of rendered frames. docs/figures/guard.md defines the figures.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from manivid3d_core.arrays import Array
from manivid3d_core.bundles import locate
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.render import render_depth
from manivid3d_description.solids import Solids
from manivid3d_motion.actions import OPEN, SHUT, ToolAction, ToolState
from manivid3d_motion.guard import MotionGuard
from manivid3d_motion.scene_guard import SceneGuard
from manivid3d_perception.camera import Frame
from manivid3d_perception.pipeline import Pipeline
from manivid3d_policy.agent import open_bundle
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.backends.self_contact import SelfContact
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.sensors.pointing import goal_for
from manivid3d_sim.task import find_task

ROOT = Path(__file__).resolve().parents[1]
SEED = 18  # The guard was tuned on the seeds 0 to 3, 16 and 17.
STEPS = 30  # of 0.1 s in an episode, after any grasp
GRASP_STEPS = 30  # the most that a grasp may take
VISIBLE = 4e-4  # square metres of a thing that one frame must show, for the thing to be visible
BLOCKED_SHARES = (1.0, 0.3, 0.1)  # of a full step, drawn while the guard holds the arm back
WAY_OUT = 0.04  # radians; the deviation of the moves with which an arm is tested for being stuck

Targets = Iterator[Array]


class Commander:
    """Each public method yields (joints,) targets, one a step, for as long as it is asked."""

    def __init__(self, sim: BatchSim, guard: MotionGuard) -> None:
        self._sim, self._guard, self._control = sim, guard, sim.control
        self.rng = np.random.default_rng()

    def random_actions(self) -> Targets:
        while True:
            action = self.rng.uniform(-1.5, 1.5, self._control.size).clip(-1, 1)
            for _ in range(self.rng.integers(2, 9)):
                yield self._control.targets(self._joints, action)

    def random_joints(self) -> Targets:
        while True:
            goal = self.rng.uniform(self._guard.lower, self._guard.upper)
            yield from self._to_joints(goal, self.rng.integers(3, 12))

    def at_things(self) -> Targets:
        while True:
            yield from self._to_tool(self._on_a_thing(), self._any_opening(), 10)

    def at_backs(self) -> Targets:
        """Pass over a thing, come down where the camera cannot see, and push towards the camera."""
        while True:
            aim, opening = self._on_a_thing(), self._any_opening()
            away = (aim - self._sim.base_from_camera[0, Camera.RANDOM, :3, 3]) * (1, 1, 0)
            behind = aim + self.rng.uniform(0.04, 0.12) * away / np.linalg.norm(away)
            yield from self._to_tool(np.append(behind[:2], 0.17), opening, 9)
            yield from self._to_tool(behind, opening, 7)
            yield from self._to_tool(aim, opening, 7)

    def joints_at_things(self) -> Targets:
        """The hand comes at any tilt, and the goal may lie beyond the actions' workspace."""
        while True:
            goal = self._control.kinematics.tool(self._control.home)
            goal = goal @ from_xyz_rpy(np.zeros(3), self.rng.uniform(-1, 1, 3) * (1, 1, 1.5))
            goal[:3, 3] = self._on_a_thing() + np.array([0, 0, 0.02])
            joints = self._control.inverse.converge(goal, self._joints[None]).joints[0]
            opened = self._control.grips.opened(joints, np.array([self._any_opening()]))
            yield from self._to_joints(opened, 15)

    def at_itself(self) -> Targets:
        while True:
            yield from self._to_joints(self.rng.choice(self._folded), STEPS)

    def opening_fingers(self) -> Targets:
        """Bring the shut fingers beside a thing, and open them again and again."""
        while True:
            aim = self._on_a_thing()
            beside = aim + np.array([0, self.rng.choice((-1, 1)) * self.rng.uniform(0.03, 0.06), 0])
            yield from self._to_tool(beside + np.array([0, 0, 0.06]), SHUT, 8, yaw=0)
            yield from self._to_tool(beside, SHUT, 6, yaw=0)
            for _ in range(2):
                yield from self._to_tool(beside, OPEN, 4, yaw=0)
                yield from self._to_tool(aim, SHUT, 4, yaw=0)

    def with_a_load(self) -> Targets:
        """The fingers stay shut on what `grasp` has taken."""
        while True:
            aim = self._on_a_thing()
            yield from self._to_tool(np.append(aim[:2], self.rng.uniform(0.04, 0.17)), SHUT, 7)
            yield from self._to_tool(aim, SHUT, 6)

    def grasp(self) -> Targets:
        """The task's expert, which knows nothing of the other things, until it has the cube."""
        for _ in range(GRASP_STEPS):
            if self.carries:
                return
            yield self._control.targets(self._joints, self._sim.expert_actions()[0])

    @property
    def carries(self) -> bool:
        cube = self._sim.state.props["cube"]
        return bool(cube.touched.all() and cube.clearance[0] > 0.003)

    @property
    def _joints(self) -> Array:
        return np.asarray(self._sim.state.joints[0])

    @cached_property
    def _folded(self) -> Array:
        """Postures in which the arm touches itself, and which it reaches if nothing guards that."""
        rng, robot = np.random.default_rng(0), self._sim.robot
        goals = rng.uniform(self._guard.lower, self._guard.upper, (6000, len(self._guard.lower)))
        touches = SelfContact(robot)
        goals = goals[touches(goals)]
        blind = MotionGuard(robot, self._guard.settings, len(goals))
        return np.asarray(goals[touches(blind.plan(goals, 20 * 5, TICK)[:, -1])])

    def _any_opening(self) -> float:
        return float(self.rng.choice((SHUT, OPEN)))

    def _on_a_thing(self) -> Array:
        """The middle of a solid of one of the three things that are nearest to the tool."""
        middles = self._sim.clutter.solids(0).world_from_solid[:, :3, 3]
        gaps = np.linalg.norm(middles - self._sim.state.gripper.position[0], axis=1)
        owners = self._sim.clutter.owners(0)
        nearest = list(dict.fromkeys(owners[gaps.argsort()]))[:3]
        return np.asarray(self.rng.choice(middles[owners == self.rng.choice(nearest)]), float)

    def _share(self) -> float:
        return float(self.rng.choice(BLOCKED_SHARES)) if self._guard.obstacle() else 1.0

    def _to_tool(self, aim: Array, opening: float, steps: int, yaw: float | None = None) -> Targets:
        """A blocked tool tries shorter steps, and steps to the side."""
        goal = ToolState.of(aim, self.rng.uniform(-0.9, 0.9) if yaw is None else yaw, opening)
        for _ in range(steps):
            tool = self._sim.state.tool[0]
            action = ToolAction(self._control.action_towards(goal.array, tool, 1.0))
            if self._guard.obstacle():
                action.motion = self._share() * (action.motion + self.rng.normal(0, 0.5, 4))
            yield self._control.targets(self._joints, action.array)

    def _to_joints(self, goal: Array, steps: int) -> Targets:
        """The far goal itself and, once that is blocked, small steps that press on towards it."""
        pressing = False
        for _ in range(steps):
            pressing |= bool(self._guard.obstacle())
            command, full = self._guard.commands[0], self._guard.speed * 0.1
            way = goal - command
            way = way / max(np.abs(way / full).max(), 1)
            if self._guard.obstacle():
                way = self._share() * (way + self.rng.normal(0, 0.3 * full))
            yield np.where(pressing & ~self._control.grips.mask, command + way, goal)


KINDS: tuple[Callable[[Commander], Targets], ...] = (
    Commander.random_actions,
    Commander.random_joints,
    Commander.at_things,
    Commander.at_backs,
    Commander.joints_at_things,
    Commander.at_itself,
    Commander.opening_fingers,
    Commander.with_a_load,
)


class Bench:
    """Without `guarded`, the motion guard keeps only its limits of speed, table and workspace."""

    def __init__(self, robot_model: Path | None, guarded: bool) -> None:
        bundle, task = open_bundle(locate("cube-lift")), find_task("cube-lift")
        control = task.control
        self.pipeline = Pipeline(bundle.viewnet, bundle.settings.align, bundle.settings.preprocess)
        options: dict[str, Any] = {"threads": 1, "robot_model": robot_model, "strict": True}
        self.sim = BatchSim(task, 1, "orbit", control, scene="hard", **options)
        self.scene = SceneGuard(self.sim.robot, control.guard) if guarded else None
        self.guard = MotionGuard(self.sim.robot, control.guard, scene=self.scene)
        self.commander = Commander(self.sim, self.guard)
        self.milliseconds: list[float] = []
        """Of CPU time that the guard took in each step, for one scene and five commands."""

    def episode(self, seed: int, index: int) -> dict[str, Any]:
        sim, commander, kind = self.sim, self.commander, KINDS[index % len(KINDS)]
        sim.reset([0], [episode_rng(Purpose.EVALUATION, seed, index)])
        self.pipeline.reset(**goal_for(sim, 0, ("pick",)))
        self.guard.reset([0], sim.state.joints)
        commander.rng = np.random.default_rng((seed, index))
        self._views: list[tuple[Solids, Array]] = []
        row = dict.fromkeys(("steps", "no_scene", "held_back", "carrying", "metres"), 0.0)
        touched: dict[int, bool] = {}
        for targets in self._commands(kind):
            before = sim.state.gripper.position[0]
            row["no_scene"] += not self._step(targets, touched)
            row["steps"] += 1
            row["held_back"] += "(near" in (self.guard.obstacle() or "")
            row["carrying"] += commander.carries
            row["metres"] += float(np.linalg.norm(sim.state.gripper.position[0] - before))
        return {
            "episode": index,
            "commands": kind.__name__,
            **{name: round(value, 3) for name, value in row.items()},
            "touched_itself": bool(sim.touched_itself[0]),
            "touched_visible": any(touched.values()),
            "touched_unseen": not all(touched.values()),
            "moved_other": bool(sim.moved_other[0]),
            "stuck": self._is_stuck(),
        }

    def _commands(self, kind: Callable[[Commander], Targets]) -> Targets:
        if kind is Commander.with_a_load:
            yield from self.commander.grasp()
        yield from islice(kind(self.commander), STEPS)

    def _step(self, targets: Array, touched: dict[int, bool]) -> bool:
        """Act as the driver for 0.1 s. Notes whether each thing was visible when first touched."""
        sim, joints, seen = self.sim, self.sim.state.joints[0].copy(), None
        self._views.append((sim.seen(0), sim.base_from_camera[0, Camera.RANDOM].copy()))
        if self.scene:
            frame = Frame.from_depth(sim.capture(0), sim.intrinsics(0), sim.seconds[0])
            seen = self.pipeline.process(frame, joints).scene
        started = time.thread_time()
        if self.scene and seen:
            self.scene.see(seen.surroundings, joints)
        moves = bool(seen or not self.scene)
        commands = self.guard.plan(targets[None], 5, TICK) if moves else self.guard.brake(5, TICK)
        self.milliseconds.append(1e3 * (time.thread_time() - started))
        for command in commands[0]:
            sim.servo(command[None])
            for slot in set(np.flatnonzero(sim.state.others.touched[0]).tolist()) - set(touched):
                touched[slot] = self._was_visible(slot)
        return moves

    def _was_visible(self, slot: int) -> bool:
        """Whether any frame so far has shown `VISIBLE` of a thing, by the exact geometry."""
        sim, stage, lens = self.sim, self.sim.stages[0], self.sim.intrinsics(0)
        own = sim.objects_seen(0) == len(sim.props) + slot
        whole, alone = np.empty((2, *stage.sensor.shape), np.float32)
        for solids, pose in self._views:
            render_depth(stage.around(solids), pose, lens, whole, stage.floor)
            render_depth(solids.only(own), pose, lens, alone)
            depths = alone[np.abs(alone - whole) < 1e-5]
            if np.square(depths).sum() / (lens[0, 0] * lens[1, 1]) >= VISIBLE:
                return True
        return False

    def _is_stuck(self) -> bool:
        """Whether the guard allows none of 200 random moves from where the arm has ended."""
        command, arm = self.guard.commands[0], ~self.sim.control.grips.mask
        ends = command + self.commander.rng.normal(0, WAY_OUT, (200, len(command))) * arm
        return bool(self.scene and not self.scene.allows(command, ends).any())


def summary(rows: list[dict[str, Any]]) -> dict[str, Any]:
    flags = "touched_itself", "touched_visible", "touched_unseen", "moved_other", "stuck"
    steps = sum(row["steps"] for row in rows)
    return {
        "episodes": len(rows),
        **{flag: sum(row[flag] for row in rows) for flag in flags},
        "carried": sum(row["carrying"] > 0 for row in rows),
        "mean_metres": round(float(np.mean([row["metres"] for row in rows])), 3),
        "held_back_share": round(sum(row["held_back"] for row in rows) / steps, 3),
        "no_scene_share": round(sum(row["no_scene"] for row in rows) / steps, 3),
    }


def measure(robot_model: Path | None, guarded: bool, seed: int, episodes: int) -> dict[str, Any]:
    bench = Bench(robot_model, guarded)
    rows = [bench.episode(seed, index) for index in tqdm(range(episodes), disable=None)]
    median, high = np.percentile(bench.milliseconds, (50, 99)).round(2).tolist()
    kinds = {kind.__name__: rows[k :: len(KINDS)] for k, kind in enumerate(KINDS)}
    return {
        "all": summary(rows) | {"guard_ms": median, "guard_ms_p99": high},
        "kinds": {name: summary(own) for name, own in kinds.items() if own},
        "columns": list(rows[0]),
        "rows": [" ".join(map(str, row.values())) for row in rows],
    }


if __name__ == "__main__":
    from manivid3d.bench.harness import hardware
    from manivid3d.cli.common import RESULT
    from manivid3d_core.provenance import commit

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot-model", type=Path, help="the robot as the camera sees it")
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--control", type=int, default=200, help="episodes with no scene guard")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks/results/safety/guard.json")
    args = parser.parse_args()
    keep_freed_memory()
    content = {"commit": commit(), "hardware": hardware(), "seed": args.seed}
    content["robot_model"] = args.robot_model and args.robot_model.name
    for name, episodes in (("control", args.control), ("guarded", args.episodes)):
        content[name] = measure(args.robot_model, name == "guarded", args.seed, episodes)
        print(name, json.dumps(content[name]["all"], indent=1))
    RESULT.write_json(args.out, content)
