"""`eval-gym`: a policy's success by the environment's own test, within its own time limit."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.errors import InputError
from manivid3d_policy.gym.agent import GymPolicy
from manivid3d_sim.batch import Purpose
from manivid3d_sim.evaluation.rates import success_rate
from manivid3d_sim.gym.cameras import Cameras, check_camera
from manivid3d_sim.gym.environments import Environments, Source
from manivid3d_sim.gym.look import Look
from manivid3d_sim.gym.play import Play, survey
from manivid3d_sim.gym.settings import GymSettings

MAX_ACTIONS = 10_000
"""Of an episode, since an environment may have no time limit."""

_COPIES = 4


def evaluate(
    source: Source,
    folder: Path,
    episodes: int,
    views: str = "orbit",
    scene: str | None = None,
    blind: bool = False,
    seed: int = 0,
    on_episode: Callable[[int], object] = lambda _: None,
    options: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """The episodes that start first count, however long they take. `options` go over training's."""
    policy = GymPolicy.load(folder)
    settings = GymSettings.parse(policy.provenance["settings"], str(folder))
    settings = settings.updated({"env.options": settings.env.options | (options or {})}, "options")
    check_camera(views, scene := scene or settings.scene)
    if source.name != policy.provenance["env"]:
        raise InputError(f"the policy in {folder} is for {policy.provenance['env']}")
    keep_freed_memory()
    torch.set_num_threads(1)
    ends: dict[int, dict[str, Any]] = {}
    with Environments(source, settings.env, _COPIES, Purpose.EVALUATION, seed) as envs:
        envs.check_actions(policy.bounds, folder)
        look = Look(envs.look, survey(envs), settings.env, policy.robot)
        cameras, first = Cameras(look, envs, views, scene, blind=blind), envs.episodes
        play, sights = (
            Play(envs, MAX_ACTIONS, stops=True),
            [policy.new_sight() for _ in range(_COPIES)],
        )
        refused = np.zeros(_COPIES, int)
        while len(ends) < episodes:
            play.begin(policy(*cameras.observe(play, sights, 0)))
            refused = refused * (play.ages > 0) + [not each.alignment.aligned for each in sights]
            play.finish()
            for copy in np.flatnonzero(play.last & (play.episodes < first + episodes)):
                ends[int(play.episodes[copy]) - first] = {
                    "success": bool(play.succeeded[copy]),
                    "return": round(float(play.returns[copy]) * settings.env.repeat, 3),
                    "actions": int(play.ages[copy]),
                    "refused_frames": int(refused[copy]),
                    "last_yaw": round(float(np.degrees(cameras.views[copy].yaw))),
                }
                on_episode(1)
    stated: dict[str, Any] = {
        "env": source.name,
        "options": settings.env.options,
        "versions": envs.versions,
    }
    stated |= {"views": views, "scene": scene, "blind": blind, "seed": seed, "episodes": episodes}
    played = [{"index": k, **ends[k]} for k in sorted(ends)]
    unaligned = sum(end["refused_frames"] for end in played) / sum(end["actions"] for end in played)
    return stated | {"aligned": round(1 - unaligned, 3)} | _summary(played, settings.env.success)


def _summary(ends: list[dict[str, Any]], success: str) -> dict[str, Any]:
    """An episode stops at its success, so returns say something only where there is no test."""
    if not success:
        return {"mean_return": float(np.mean([end["return"] for end in ends]))}
    won = [end["actions"] for end in ends if end["success"]]
    return {
        **success_rate(len(won), len(ends)),
        "median_actions": float(np.median(won)) if won else None,
        "failures": [end for end in ends if not end["success"]],
    }
