"""The actors of point-cloud, diffusion and image policies, as networks to export."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from manivid3d.columns import action_columns, tool_columns
from manivid3d.exporting.network import Network, Port
from manivid3d_motion.actions import ToolControl, resting_action
from manivid3d_policy.bundle import AnyBundle, Bundle
from manivid3d_policy.observation import LENGTH

_STEPS = "Each is within ±1. An opening runs from -1 (shut) to 1 (open). "
_TOOL_ACTION = _STEPS + (
    "x, y and z move the tool along the base frame's axes, in units of control.step metres, and "
    "yaw turns it about the vertical, in units of control.turn radians. They count from the "
    "measured state, and last one tick of control.rate. They have not passed the guard."
)
_JOINT_ACTION = _STEPS + (
    "The joints' increments are in units of control.joint_step radians. They count from the "
    "readings, and last one tick of control.rate. They have not passed the guard."
)
_BODY = (
    f"Each tool's state: its position in the base frame, less `middle`, in units of {LENGTH} m; "
    "its yaw from the home heading, in radians; its opening, from -1 (shut) to 1 (open). Then the "
    "previous action, as increments of the tools; at first that is no motion, and that opening."
)


class _Likeliest(nn.Module):
    """An actor's mean, squashed as its agent squashes it."""

    def __init__(self, actor: nn.Module) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, seen: Tensor, body: Tensor) -> tuple[Tensor]:
        return (self.actor(seen, body)[0].tanh(),)


class _Denoised(nn.Module):
    """DP3's sampling, from given noise in place of a generator."""

    def __init__(self, actor: Any) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, points: Tensor, body: Tensor, noise: Tensor) -> tuple[Tensor]:
        actor, sample = self.actor, noise
        condition = actor.condition(points, body)
        for level in actor.scheduler.timesteps.tolist():
            clean = actor.unet(sample, torch.tensor([level]), condition)
            sample = actor.scheduler.step(clean, level, sample).prev_sample
        return (actor.actions.undo(sample).clamp(-1, 1),)


def actor_network(bundle: AnyBundle) -> Network:
    control, arms = bundle.settings.control, len(bundle.robot.arms)
    names = action_columns(control, arms)
    meaning = _JOINT_ACTION if control.joints else _TOOL_ACTION
    known = getattr(bundle.settings, "trained_in", None) or bundle.robot.workspace
    facts: dict[str, Any] = {
        "control": control.model_dump(include={"rate", "step", "turn", "joint_step"}),
        "middle": np.reshape(known, (2, 3)).mean(0).tolist(),
    }
    columns = [f"{part}.{name}" for part in ("tool", "previous") for name in tool_columns(arms)]
    body = _BODY
    if isinstance(bundle, Bundle):
        seen, slots = _points(bundle), bundle.settings.align.slots
        columns += [f"seen.{slot}" for slot in range(slots)]
        body += " Last, for each slot, the share of its points that are not repeats."
        if bundle.settings.trained_in:
            body += (
                " This policy was carried over from another arm, so a tool's x and y are first "
                "mapped from `workspace` to `trained_in`."
            )
            facts |= {"workspace": np.ravel(bundle.robot.workspace).tolist(), "trained_in": known}
    else:
        seen = _images(bundle.settings.image)
    inputs = [seen, Port("body", (1, len(columns)), body, columns)]
    if bundle.agent == "dp3":
        return _diffusion(bundle.actor, inputs, Port("actions", (), meaning, names), facts)
    graph = _Likeliest(bundle.actor)
    action = Port("action", (1, len(names)), meaning, names)
    return Network("actor", graph, graph, inputs, [action], facts)


def _points(bundle: Bundle) -> Port:
    settings, align, robot = bundle.settings, bundle.settings.align, bundle.robot
    home = np.array([robot.home])
    tool = ToolControl(robot, settings.control).tool_state(home)
    points, _ = bundle.new_observer(settings, robot).observe([], tool, resting_action(tool), home)
    axes = "optical axes" if align.pose == "camera" else "the base frame's axes"
    meaning = (
        f"The objects' points in metres from the first tool, along {axes}: {align.points} for each "
        f"of {align.slots} slots in turn, one slot for each kind of object. They are a "
        "farthest-point sample, remembered over frames. Too few points repeat."
        if align.show == "objects"
        else f"The scene's points (align.show={align.show}) in metres from `middle`, along {axes}, "
        f"as a farthest-point sample. The latest {settings.frames} frames are interleaved, the "
        "newest first."
    )
    if imagined := getattr(settings, "imagined", 0):
        meaning += f" The last {imagined} points lie on the fingers, placed by the joint readings."
    return Port("points", points.shape, meaning, ("x", "y", "z"), (-0.15, 0.15))


def _images(image: Any) -> Port:
    meaning = (
        f"The square of {image.fov:g}° around the camera's axis, resized. The channels are the "
        "newest frame's red, green and blue, from 0 to 1"
        + ", then its depth in units of 2.55 m, clipped to 1" * image.depth
        + ", then the older frames' colours, the newest first" * (image.frames > 1)
    )
    return Port("images", (1, image.channels, image.size, image.size), f"{meaning}.", (), (0, 1))


def _diffusion(actor: Any, frame: list[Port], action: Port, facts: dict[str, Any]) -> Network:
    """`frame` is the inputs of one observation, and `action` describes one action."""
    own = actor.settings
    history = f"Of the latest {own.observations} frames, the oldest first. "
    inputs = [
        Port(p.name, (1, own.observations, *p.shape[1:]), history + p.meaning, p.columns, p.spread)
        for p in frame
    ]
    shape = 1, own.horizon, len(action.columns)
    inputs.append(Port("noise", shape, "A draw from the standard normal distribution."))
    plan = (
        f"A sequence that begins at the oldest frame. The agent carries out {own.executed} "
        f"actions, from index {own.observations - 1}. "
    )
    graph, actions = (
        _Denoised(actor),
        Port(action.name, shape, plan + action.meaning, action.columns),
    )
    return Network("actor", graph, graph, inputs, [actions], facts)
