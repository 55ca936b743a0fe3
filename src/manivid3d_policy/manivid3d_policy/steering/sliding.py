"""The allowed action that is most like one that the guard forbids."""

from itertools import combinations_with_replacement, product

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ToolAction, ToolControl
from manivid3d_motion.scene_guard import SceneGuard

_WAYS = np.array([way for way in product((-1, 0, 1), repeat=3) if any(way)], float)
_WAYS /= np.linalg.norm(_WAYS, axis=1, keepdims=True)
_NUDGES = np.vstack([np.zeros((1, 3)), 0.15 * _WAYS, 0.45 * _WAYS])  # in full actions
_SHARES = (1.0, 0.5, 0.2)  # of the motion that was asked for
_NARROWER = 0.3  # by which open fingers may close, to pass something
_COSTS = np.array([1, 1, 1, 0.1, 0.1])  # of a change in each of an arm's numbers, squared
_AT_ONCE = 32  # actions that are tested together


def slide(
    control: ToolControl, guard: SceneGuard, joints: Array, wanted: Array, resting: Array
) -> Array | None:
    """A tool action that is nearer to `wanted` than `resting` is, or None. All are (5 × arms,)."""
    tried = ToolAction(np.tile(wanted, (2, 2, len(_SHARES), len(_NUDGES), 1)))
    tried.motion *= np.reshape(_SHARES, (-1, 1, 1, 1))
    tried.step += _NUDGES[:, None]
    tried.turn[1] = 0
    opening = tried.opening[:, 1]
    opening -= _NARROWER * (opening > 1 - _NARROWER)
    actions = np.vstack([tried.array.reshape(-1, len(wanted)).clip(-1, 1), resting])
    costs = (np.square(ToolAction(actions - wanted).rows) * _COSTS).sum((1, 2))
    return _likest(control, guard, joints, actions, costs)


def hold_joints(
    control: ToolControl, guard: SceneGuard, joints: Array, wanted: Array, resting: Array
) -> Array | None:
    """`slide` for (control.size,) joint actions, which it only slows, or stops in a joint or two.

    Their tool may lean, and a tool action would swing the wrist upright at full speed.
    """
    count = len(control.settings.joints)
    kept = np.ones((count + 1, count + 1)) - np.eye(count + 1)  # The last row stops no joint.
    masks = [(one * other)[:count] for one, other in combinations_with_replacement(kept, 2)]
    turns = np.multiply.outer(_SHARES, masks).reshape(-1, count) * wanted[:count]
    openings = wanted[count:], resting[count:]
    actions = np.array([*map(np.concatenate, product(turns, openings)), resting])
    costs = np.square(actions - wanted).sum(1)
    return _likest(control, guard, joints, actions, costs)


def _likest(
    control: ToolControl, guard: SceneGuard, joints: Array, actions: Array, costs: Array
) -> Array | None:
    """The cheapest allowed action, if it costs less than the last."""
    order = costs.argsort(kind="stable")[: np.count_nonzero(costs < costs[-1])]
    for some in filter(len, np.split(actions[order], [_AT_ONCE])):
        starts = np.tile(joints, (len(some), 1))
        targets = control.targets(starts, some)
        if (allowed := guard.allows(starts, targets)).any():
            return np.asarray(some[allowed.argmax()])
    return None
