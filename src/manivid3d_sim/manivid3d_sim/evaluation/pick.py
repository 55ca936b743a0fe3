"""`eval pick`. The agent gets depth, its intrinsics and the joints, as in a user's own loop."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from mujoco.batch import SimulationError

from manivid3d_core.arrays import Array
from manivid3d_description.layout import Layout
from manivid3d_policy.pick.agent import PickAgent
from manivid3d_policy.pick.moves import PLANNING
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.evaluation.rates import success_rate
from manivid3d_sim.grasping.episodes import SCENE, PickTask, Stock, give_order
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.task import HOLD_SECONDS

SIZE = 640, 480
_UNSTABLE = "The simulation became unstable"
# The first pattern that an agent's last words match names the cause of a failure.
_CAUSES = {
    "Alignment was refused": "that lasted over|camera has since moved|first small motion",
    "The thing was not told from the table": "pick (pixel|point)",
    "No grasp was likely enough": "no part of it fits|best grasp|does not fit round",
    "The place would not do": "place will not do|way to the place|place pixel|place point",
    "It was boxed in, or the way was blocked": "boxed in|blocked",
    "It was out of reach": "cannot reach",
    "Every grasp failed": "has tried|do not open|open fingers",
    "The thing was lost from sight": "has gone|does not show the thing",
}


@dataclass
class PickEpisode:
    index: int
    target: str
    noise: float
    """Metres of the camera's error at 1 m."""
    by_pixels: bool
    """False if a point had to name the target or the place, since no pixel showed it."""
    success: bool
    outcome: str | None
    """The agent's own, if it had one within the time."""
    reason: str
    seconds: float
    grasps: int
    touched_other: bool
    moved_other: bool
    plan_ticks: int | None
    """From the end of its first look to its first plan."""
    first_plan_ticks: int | None
    """From the order to that plan."""
    tick_ms: float
    """The agent's median CPU time for a frame."""
    longest_ms: float
    """And its longest, once the camera has been found."""

    @property
    def cause(self) -> str:
        """Of a failure."""
        if self.reason == _UNSTABLE:
            return _UNSTABLE
        if self.moved_other:
            return "Another thing was moved"
        if self.outcome != "failed":
            return "It said that it had succeeded" if self.outcome else "The time was up"
        return next((name for name in _CAUSES if re.search(_CAUSES[name], self.reason)), "Other")


def staged(agent: PickAgent, stock: Stock, rng: np.random.Generator) -> tuple[BatchSim, PickTask]:
    """One episode's world, at its start."""
    table = Layout.parse({"table": {"height": agent.bundle.settings.align.table}})
    task = PickTask(table, agent.bundle.robot)
    task.arrange(stock.draw(rng), rng)
    sim = BatchSim(task, 1, "orbit", sensor=DepthSensor(*SIZE), threads=1, strict=True, scene=SCENE)
    sim.reset([0], [rng])
    return sim, task


def run_episode(
    agent: PickAgent,
    stock: Stock,
    seed: int,
    index: int,
    on_tick: Callable[[BatchSim], object] = lambda _: None,
) -> PickEpisode:
    sim, task = staged(agent, stock, rng := episode_rng(Purpose.EVALUATION, seed, index))
    order = give_order(sim, task, rng)
    agent.picker.pipeline.hand.let_go()  # The last episode may have ended with a load.
    agent.reset(order["pick"], order["place"])
    ticks, script = round(1 / agent.rate / TICK), agent.picker.script
    costs: list[float] = []
    planning, planned, is_sound = 0, 0, True
    while is_sound and agent.outcome is None and not sim.out_of_time[0]:
        obs = {
            "depth": sim.capture(0),
            "intrinsics": sim.intrinsics(0),
            "joints": sim.state.joints[0],
        }
        started = time.thread_time()
        targets = agent.targets(obs)
        costs.append(1e3 * (time.thread_time() - started))
        planning += not planned and (script.pick is not None or agent.holding == PLANNING)
        planned = planned or len(costs) * (script.pick is not None)
        on_tick(sim)
        is_sound = _glide(sim, targets, ticks)
    seconds = round(float(sim.seconds[0]), 2)
    for _ in range(0 if sim.out_of_time[0] else math.ceil(HOLD_SECONDS * agent.rate) + 1):
        is_sound = is_sound and _glide(sim, targets, ticks)
    return PickEpisode(
        index,
        task.props[0].name.partition("-")[2],
        round(sim.stages[0].sensor.noise, 4),
        len(order["pick"]) == len(order["place"]) == 2,
        is_sound and bool(sim.success[0]),
        agent.outcome,
        (agent.picker.reason or agent.picker.arm.doing) if is_sound else _UNSTABLE,
        seconds,
        script.handling.grasps,
        bool(sim.touched_other[0]),
        bool(sim.moved_other[0]),
        planning if planned else None,
        planned or None,
        round(float(np.median(costs)), 1),
        round(max(costs[1:], default=0), 1),
    )


def _glide(sim: BatchSim, targets: Array, ticks: int) -> bool:
    """False if the physics has broken down, as it can when a thing is jammed. That is a failure."""
    try:
        sim.glide(targets[None], ticks)
    except SimulationError:
        return False
    return True


def summary(episodes: Sequence[PickEpisode]) -> dict[str, Any]:
    """Shares are of all the episodes."""
    won = [episode for episode in episodes if episode.success]

    def share(test: Callable[[PickEpisode], bool]) -> float:
        return sum(map(test, episodes)) / len(episodes)

    def median(name: str, some: Sequence[PickEpisode] = episodes) -> float | None:
        values = [value for each in some if (value := getattr(each, name)) is not None]
        return float(np.median(values)) if values else None

    by_target = Counter(episode.target for episode in episodes)
    return {
        "episodes": len(episodes),
        **success_rate(len(won), len(episodes)),
        "by_point": share(lambda e: not e.by_pixels),
        "first_try": share(lambda e: e.success and e.grasps == 1),
        "touched_other": share(lambda e: e.touched_other),
        "moved_other": share(lambda e: e.moved_other),
        "wrongly_succeeded": share(lambda e: e.outcome == "succeeded" and not e.success),
        "wrongly_failed": share(lambda e: e.outcome == "failed" and e.success),
        "median_seconds": median("seconds", won),
        **{
            f"median_{name}": median(name)
            for name in ("plan_ticks", "first_plan_ticks", "tick_ms", "longest_ms")
        },
        "causes": dict(Counter(e.cause for e in episodes if not e.success).most_common()),
        "by_target": {
            name: [sum(e.target == name for e in won), by_target[name]]
            for name in sorted(by_target)
        },
        "failures": [
            asdict(e) for e in episodes if not e.success or e.touched_other or e.outcome == "failed"
        ],
    }
