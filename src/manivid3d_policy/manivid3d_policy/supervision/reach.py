"""Keeps from the policy the objects that no tool can get to."""

from collections.abc import Callable, Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_policy.supervision.finish import middle_of

_MISTAKEN = 1.5  # seconds for which an object that was within reach may seem to be elsewhere
_FINGERS_REACH = 0.02  # metres beyond the tool's box at which open fingers still get an object


class Reach:
    """For one episode. `boxes` are the tools' own, (arms, 2, 3)."""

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
                    f"the object that is {kind.description} is out of reach, "
                    f"{100 * self._beyond[slot]:.0f} cm outside the tool's workspace"
                )
        return ""
