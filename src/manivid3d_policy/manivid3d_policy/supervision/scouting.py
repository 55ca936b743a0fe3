"""What the arm does until it has seen an object: it may itself be in the camera's way.

The actor cannot learn to search, since its critic knows where the object is and rewards no search.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import binary_dilation

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ToolAction, ToolState, resting_action
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_policy.supervision.finish import middle_of

_RADII = np.array([0.9, 1.0])  # shares of the workspace's half depth and half width
_LEAD = 0.7  # radians around the lap by which the tool's goal runs ahead of it
_FULL = 0.03  # metres from its goal at which the tool goes at full speed
_UNDER_WAY = 0.5  # the share of the lap's radius from which the tool's turn counts
_LONGEST_LAP = 10.0  # seconds, after which a slow or blocked arm ends its look all the same
_CELL = 0.02  # metres between the places that are checked, which is less than any object's width
_MISTAKEN = 1.5  # seconds for which an object that was within reach may seem to be elsewhere
_FINGERS_REACH = 0.02  # metres beyond the tool's box at which open fingers still get an object


def scouting_action(box: Array, tool: Array, previous: Array) -> Array:
    """The action that takes the first tool round the top of its (2, 3) box. It keeps the grip."""
    low, high = box
    middle, radii = (low + high)[:2] / 2, _RADII * (high - low)[:2] / 2
    place = ToolState(tool, arm=0).position
    ahead = np.angle(_on_lap(box, place)) + _LEAD
    way = middle + radii * np.column_stack([np.cos(ahead), np.sin(ahead)]) - place[:, :2]
    action = resting_action(previous)
    step = ToolAction(action, arm=0).step
    step[:, :2] = way / np.maximum(np.abs(way).max(1, keepdims=True), _FULL)
    step[:, 2] = np.clip((high[2] - place[:, 2]) / _FULL, -1, 1)
    return action


def _on_lap(box: Array, place: Array) -> Array:
    """(B, 3) places as (B,) complex numbers, for which the lap is the unit circle."""
    low, high = box[:, :2]
    x, y = ((place[:, :2] - (low + high) / 2) / (_RADII * (high - low) / 2)).T
    return np.asarray(x + 1j * y)


class Scout:
    """One episode's look for the task's objects. `boxes` are the tools' own, (arms, 2, 3)."""

    def __init__(
        self, boxes: Array, kinds: Sequence[ObjectKind], table: float, rate: float
    ) -> None:
        self._box, self._kinds = boxes[0], kinds
        self._steps_left, self._turned = round(_LONGEST_LAP * rate), 0.0
        self._place = 0j
        low, high = boxes[:, 0].min(0), boxes[:, 1].max(0)
        x, y = np.mgrid[low[0] : high[0] + _CELL : _CELL, low[1] : high[1] + _CELL : _CELL]
        top = table + min((kind.low for kind in kinds), default=0.0)
        self.places = np.array([x.ravel(), y.ravel(), np.full(x.size, top)])
        """(3, N): a grid over the workspace, at the height of the lowest object's top."""
        self._unseen = np.ones(x.shape, bool)

    def look_again(self) -> None:
        """The camera has moved, so the robot may hide other places now."""
        self._unseen[:] = True

    def goes_on(self, tool: Array, hidden: Array | None) -> bool:
        """Whether another step of `scouting_action` may still uncover an object.

        `hidden` marks the `places` that the robot hides now, or is None if that is not known.
        """
        if hidden is not None:  # an object is recognised only if its surroundings show too
            self._unseen &= binary_dilation(hidden.reshape(self._unseen.shape), np.ones((3, 3)))
        place = complex(_on_lap(self._box, ToolState(tool).position)[0])
        if abs(self._place) > _UNDER_WAY:
            self._turned += float(np.angle(place / self._place))
        self._place = place
        self._steps_left = -1 if self._turned >= 2 * np.pi else self._steps_left - 1
        return self._steps_left >= 0 and bool(self._unseen.any())

    def missing(self, objects: Sequence[Array]) -> str:
        """The reason to hold, once the look has ended without some of the `objects`."""
        unseen = [kind for kind, seen in zip(self._kinds, objects, strict=True) if not len(seen)]
        return f"it sees no object{_size_of(unseen[0]) if unseen else ''} within the arm's reach"


class Reach:
    """Keeps objects that no tool can get to from the policy. `boxes` are (arms, 2, 3)."""

    def __init__(self, boxes: Array, kinds: Sequence[ObjectKind], rate: float) -> None:
        self._low, self._high = boxes[:, 0, :2].min(0), boxes[:, 1, :2].max(0)
        self._kinds, self._patience = kinds, _MISTAKEN * rate
        self._beyond = np.zeros(len(kinds))  # metres, at each kind's latest sighting
        self._sightings = np.zeros(len(kinds), int)  # out of reach, in a row

    def within(self, scene: Scene) -> Scene:
        """The scene without the objects that are out of reach."""
        for slot, kind in enumerate(self._kinds):
            if not len(points := scene.objects[slot]):
                continue
            # A small object is grasped at its middle; any part of another may be the one to touch.
            spots = middle_of(points)[None] if kind.carried and not kind.span else points[:, :2]
            beyond = np.hypot(*(spots - spots.clip(self._low, self._high)).T).min()
            # Only one end of a long object may show.
            if beyond > _FINGERS_REACH + kind.carried * kind.span / 2:
                self._beyond[slot], self._sightings[slot] = beyond, self._sightings[slot] + 1
                scene = scene.without(slot)
            else:
                self._sightings[slot] = 0
        return scene

    def fault(self, objects: Sequence[Array], is_gripping: Callable[[], bool]) -> str:
        """The reason to hold, if there is one. `objects` are as last seen within reach."""
        for slot, kind in enumerate(self._kinds):
            # While the hand hides the object, clutter farther off may be taken for it.
            gone = self._sightings[slot] > self._patience and not is_gripping()
            if self._sightings[slot] and (gone or not len(objects[slot])):
                return (
                    f"the object{_size_of(kind)} is out of reach, "
                    f"{100 * self._beyond[slot]:.0f} cm outside the tool's workspace"
                )
        return ""


def _size_of(kind: ObjectKind) -> str:
    low, high = (f"{100 * height:.3g}" for height in (kind.low, kind.high))
    return f" that is {low if low == high else f'{low} to {high}'} cm high"
