"""Data augmentation for a few demonstrations, so that an actor cannot learn them by heart.

With only a hundred episodes, an actor can guess an object's heading from where the tool is. It can
copy the previous action instead of looking, since the next is nearly the same. And no demonstration
shows how to correct a mistake.
"""

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.settings import Settings
from manivid3d_motion.actions import ARM_ACTIONS, ToolAction, ToolState
from manivid3d_policy.observation import LENGTH

_GAIN = 0.7  # the share of a twist that the next action undoes; more would overshoot under delay


class VariationSettings(Settings):
    forget: float = Field(1.0, ge=0, le=1)
    """The share of the frames that get another frame's previous action, lest it be copied."""
    turn: float = Field(0.6, ge=0, le=3.2)
    """Radians by which objects, tools and actions together turn about the vertical, at most."""
    shift: float = Field(0.05, ge=0, le=1)
    """Metres by which objects and tools together move along x and y, at most."""
    twist: float = Field(0.4, ge=0, le=3.2)
    """Radians by which a tool alone turns, at most. Its action is changed to turn it back."""
    opening: float = Field(0.15, ge=0, le=1)
    """Standard deviation of the noise on each measured opening, which runs from -1 to 1."""


def perturb_body(
    body: Array, arms: int, settings: VariationSettings, rng: np.random.Generator
) -> None:
    """In place, add noise to the (B, body) openings, and shuffle the previous actions."""
    size = ARM_ACTIONS * arms
    previous, swapped = body[:, size : 2 * size], rng.random(len(body)) < settings.forget
    previous[swapped] = rng.permutation(previous)[swapped]
    openings = ToolState(body[:, :size]).opening
    openings += settings.opening * rng.standard_normal(openings.shape)


def move_scene(
    clouds: list[Array],
    body: Array,
    action: Array,
    settings: VariationSettings,
    rng: np.random.Generator,
) -> None:
    """Turn each row's scene about its first tool and shift it, in place.

    `clouds` are (B, N, 3) from that tool and hold no robot. `action` is (B, 5 × arms).
    """
    angle = rng.uniform(-settings.turn, settings.turn, (len(body), 1))
    turn = np.stack([np.cos(angle), np.sin(angle), -np.sin(angle), np.cos(angle)], -1)
    turn = turn.reshape(-1, 2, 2).astype(np.float32)
    size, actions = action.shape[1], ToolAction(action)
    tools, previous = ToolState(body[:, :size]), ToolAction(body[:, size : 2 * size])
    level = tools.position[..., :2]
    pivot = level[:, :1].copy()
    level -= pivot
    for vectors in (*clouds, level, previous.step, actions.step):
        vectors[..., :2] = vectors[..., :2] @ turn
    level += pivot + rng.uniform(-1, 1, pivot.shape) * settings.shift / LENGTH
    tools.yaw += angle
    actions.limit_step()  # a diagonal step that is turned onto an axis would be too long


def twist_tools(
    body: Array, action: Array, turn: float, settings: VariationSettings, rng: np.random.Generator
) -> None:
    """In place, turn each tool and make its action turn back. A full action is `turn` radians."""
    turning = ToolAction(action).turn
    # A full action does not say how far there is still to go.
    twist = rng.uniform(-settings.twist, settings.twist, turning.shape) * (np.abs(turning) < 1)
    ToolState(body[:, : action.shape[1]]).yaw += twist
    turning[:] = np.clip(turning - _GAIN * twist / max(turn, 1e-9), -1, 1)
