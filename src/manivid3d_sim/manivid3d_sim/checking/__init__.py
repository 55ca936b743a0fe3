"""Finds what would defeat a task's training, in seconds, with no trained network."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manivid3d_core.errors import InputError
from manivid3d_motion.actions import resting_action
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.checking.findings import Finding, judged
from manivid3d_sim.checking.reach import reach
from manivid3d_sim.checking.sight import sight
from manivid3d_sim.evaluation.experts import BATCH, ExpertSettings, play
from manivid3d_sim.scenes import scene_parts
from manivid3d_sim.task import HOLD_SECONDS, Task

_WORLDS = 64  # starts that are simulated and looked at
_STARTS = 500  # starts whose reach is tested, which costs much less
_STILL = 0.005  # metres that an object at rest may move
_RESTING = 0.95  # the share of the starts in which each object must rest
_SOLVED = 0.8  # the share of the episodes that the expert must solve


def check_task(task: Task, settings: TrainSettings) -> dict[str, Any]:
    """Every finding on the first training episodes, with `settings` already fitted to the task.

    The scene is taken without its clutter and with the layout's own areas, since a thing that
    happens to hide an object or to block the expert is no fault of the layout.
    """
    parts = scene_parts(settings.scene) - {"clutter", "anywhere"}
    stated, settings = settings, settings.updated({"scene": "+".join(["clean", *sorted(parts)])})
    sim = BatchSim(
        task,
        _WORLDS,
        settings.views,
        settings.control,
        backend=settings.backend,
        scene=settings.scene,
    )
    rngs = [episode_rng(Purpose.TRAINING, settings.seed, index) for index in range(_STARTS)]
    sim.reset(range(_WORLDS), rngs[:_WORLDS])
    _check_shapes(sim)
    starts = [task.draw(rng) for rng in rngs]
    findings = [*sight(sim, settings), *reach(sim, starts), *_left_alone(sim)]
    if task.has_expert:
        findings.append(_expert(task, settings))
    order = ["robot", *(prop.name for prop in task.props), "task"]
    findings.sort(key=lambda finding: order.index(finding.subject))
    objects = {
        prop.name: {
            "size": np.ptp(prop.outlines[0], axis=0).round(4).tolist(),
            **{name: getattr(prop, name) for name in ("mass", "x", "y", "yaw", "sizes")},
        }
        for prop in task.props
    }
    return {
        "task": task.name,
        "robot": task.robot_model.name,
        **stated.model_dump(include={"views", "scene"}),
        "ok": all(finding.ok for finding in findings),
        "objects": objects,
        "checks": [finding._asdict() for finding in findings],
    }


def _check_shapes(sim: BatchSim) -> None:
    """A wrong shape would otherwise broadcast silently, or fail deep inside a learner."""
    task, state = sim.task, sim.state
    results = {
        "achieved": (task.achieved(state), "(B,)", ()),
        "reward": (task.reward(state, resting_action(state.tool)), "(B,)", ()),
        "critic_state": (features := task.critic_state(state), "(B, N)", np.shape(features)[-1:]),
    }
    if task.has_expert:
        results["expert"] = task.expert(state), f"(B, {state.tool.shape[1]})", state.tool.shape[1:]
    for name, (value, wanted, row) in results.items():
        if np.shape(value) != (sim.worlds, *row):
            raise InputError(
                f"{task.name}: `{name}` must return an array of shape {wanted} for B worlds, "
                f"but gave {np.shape(value)} for {sim.worlds}"
            )


def _left_alone(sim: BatchSim) -> Iterator[Finding]:
    """Nothing may fall over, or be achieved, while the arm stays still. This moves `sim` on."""
    resting, steps = sim.control.resting(sim.state.tool), HOLD_SECONDS * sim.control.settings.rate
    rewards = np.array([sim.step(resting) for _ in range(int(np.ceil(steps)))])
    for name, state in sim.state.props.items():
        fault = f"it falls or is pushed aside: change layout.objects.{name}.size, or its ranges"
        causes = [fault * bool(moved > _STILL) for moved in state.moved]
        yield judged(name, "rests", causes, _RESTING, "of the starts leave it where it lay")
    finite = np.isfinite(rewards).all(0) & np.isfinite(sim.task.critic_state(sim.state)).all(1)
    faults = np.select(
        [sim.task.achieved(sim.state).astype(bool), ~finite, rewards.max(0) > 1 + 1e-6],
        [
            "it is achieved with no action: change `achieved`, tool_starts or the objects' ranges",
            "`reward` or `critic_state` gives NaN or infinity",
            "`reward` exceeds 1, for which the learners are not tuned: scale it down",
        ],
        "",
    )
    detail = "of the starts are not yet achieved, and have a sound reward"
    yield judged("task", "unsolved", faults.tolist(), 1.0, detail)


def _expert(task: Task, settings: TrainSettings) -> Finding:
    options = ExpertSettings.parse(settings.model_dump(include={"scene", "seed", "backend"}))
    played = play(task, settings.control, options, Purpose.TRAINING, range(BATCH))
    fault = (
        "mend any fault above; else an object's mass, friction or size in layout.objects, the "
        "task's `seconds`, or its `expert` is to blame"
    )
    causes = [fault * (not rollout.outcome.success) for rollout in played]
    return judged("task", "expert", causes, _SOLVED, f"of {BATCH} scripted episodes succeed")
