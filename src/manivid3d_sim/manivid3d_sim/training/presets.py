"""Named changes to the default settings, by dotted name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot

# The authors steer the first four joints. Our cubes also turn, which needs the last joint.
_STEERED = {"airbot-play": ("joint1", "joint2", "joint3", "joint5", "joint6")}


@dataclass(frozen=True)
class Preset:
    settings: Mapping[str, Any] = field(default_factory=dict)
    """For any learner."""
    tuning: Mapping[str, Any] = field(default_factory=dict)
    """For the one that `settings` names."""
    joint_actions: bool = False

    def changes(self, algo: str, robot: Robot | None, turns: bool) -> dict[str, Any]:
        """For that learner, and a task of that robot in which the tool `turns`, or does not."""
        changes = {**self.settings, **(self.tuning if algo == self.settings.get("algo") else {})}
        if self.joint_actions and robot:
            arm = [n for n, g in zip(robot.joint_names, Grips(robot).mask, strict=True) if not g]
            changes["control.joints"] = arm
            if steered := _STEERED.get(robot.name):
                changes["control.joints"] = steered if turns else steered[:-1]
        return changes


_PAPER = Preset(
    {
        "algo": "drqv2",
        "worlds": 8,
        "views": "paper",
        "scene": "clean",
        "lag": False,
        "checkpoint_seconds": 1800,  # the replay takes gigabytes
        "frames": 3,
        "proprioception": False,
        "preprocess.points": 1024,
        "preprocess.planes": 1,
        "preprocess.backdrops": False,
        "preprocess.outlier_group": 1,
        "align.show": "whole",
        "align.points": 1024,
        "align.refine": False,
        "align.min_confidence": 0,
        "control.rate": 50,
        "control.joint_step": 0.025,
        "control.guard.smoothing": 0.02,
        "network.published": True,
        "network.point_width": 64,
        "network.features": 1024,
        "network.neck": 256,
        "network.hidden": 1024,
        "augment.shift": 0.003,
        "losses.worlds": 1,
    },
    {
        "steps": 1_500_000,
        "steps_per_update": 2,
        "batch_size": 16,
        "learning_rate": 1e-4,
        "anneal": False,
        "saturation": 0,
        "discount": 0.98,
        "target_rate": 0.003,
        "noise_steps": 200_000,
        "replay_size": 1_000_000,
        "projection": 256,
        "anchored": True,
        "losses.weight": 500,
    },
    joint_actions=True,
)
_SMALL = Preset(
    {
        **_PAPER.settings,
        "worlds": 16,
        "checkpoint_seconds": 120,
        "preprocess.points": 256,
        "preprocess.outlier_group": 6,
        "align.points": 48,
        "control.rate": 10,
        "control.joint_step": 0.1,
        "control.guard.smoothing": 0.1,
        "network.point_width": 32,
        "network.features": 64,
        "network.neck": 64,
        "network.hidden": 128,
        "losses.worlds": 0.25,
        "losses.pairs": 8,
    },
    {
        "steps": 100_000,
        "steps_per_update": 3,
        "batch_size": 32,
        "discount": 0.8,
        "n_step": 2,
        "noise_end": 0.2,
        "noise_steps": 30_000,
        "projection": 32,
    },
    joint_actions=True,
)
PRESETS = {"fast": Preset(), "paper": _PAPER, "paper-small": _SMALL}
