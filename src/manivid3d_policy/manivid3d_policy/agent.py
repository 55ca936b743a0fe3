"""The agent: from a depth image, its intrinsics and the joint readings to an action."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_description.control import ToolControl
from manivid3d_perception.align import Aligner, Alignment
from manivid3d_perception.frames import deproject
from manivid3d_perception.preprocess import segment, summarise
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.observation import Observer, resting_action
from manivid3d_policy.scouting import scouting_action
from manivid3d_policy.single import SingleActor

_KEYS = ("depth", "intrinsics", "joints")


class PointCloudAgent:
    """`act` is `perceive`, then `decide`. In the ROS graph, separate nodes run those parts."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.control = ToolControl(bundle.robot, bundle.settings.control)
        self._aligner = Aligner(bundle.viewnet, bundle.settings.align)
        self._observer = Observer(bundle.robot, bundle.settings.align)
        self._actor = SingleActor(bundle.actor)
        self.reset()

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Bundle.load(folder))

    @property
    def holding(self) -> str:
        """Why the latest action holds the arm; empty if it does not."""
        return self.alignment.reason if self.alignment else ""

    def reset(self) -> None:
        """Forget the camera, the scene and the last action."""
        self._aligner.reset()
        self._observer.reset([0])
        self._rng = np.random.default_rng(0)
        self._previous: Array | None = None
        self.alignment: Alignment | None = None
        """Of the latest frame."""

    def act(self, obs: Mapping[str, ArrayLike]) -> Array:
        """The action for `depth` (H, W; metres, 0 for none), `intrinsics` (3, 3) and `joints`.

        If the camera cannot be found with confidence, the action holds the arm and its grip.
        """
        if missing := [key for key in _KEYS if key not in obs]:
            raise InputError(f"the observation lacks {', '.join(missing)}")
        if np.asarray(obs["depth"]).dtype.kind in "iu":
            raise InputError("depth must be floats in metres; multiply counts by the depth scale")
        joints = checked("joints", obs["joints"], (len(self.control.home),))
        alignment = self.perceive(deproject(obs["depth"], obs["intrinsics"]), joints)
        return self.decide(alignment.points if alignment.aligned else None, joints)

    def perceive(self, cloud: Array, joints: Array) -> Alignment:
        """Preprocess and align an (N, 3) cloud in optical axes."""
        settings = self.bundle.settings.preprocess
        segmented = segment(cloud, settings, self._rng)
        self.alignment = self._aligner.track(segmented, joints) or self._aligner.search(
            segmented, summarise(segmented, settings, self._rng), joints
        )
        return self.alignment

    def decide(self, scene: Array | None, joints: Array) -> Array:
        """The action for `Alignment.points`, or a hold for None."""
        tool = self.control.tool_state(joints[None])
        previous = resting_action(tool) if self._previous is None else self._previous
        if scene is None:
            self._previous = resting_action(previous)
            return np.array(self._previous[0], np.float32)
        points, body = self._observer.observe([scene], tool, previous)
        if self.bundle.settings.scout and self._observer.blank[0]:
            self._previous = scouting_action(self.control.boxes[0], tool, previous)
        else:
            self._previous = self._actor(points[0], body[0])[None]
        return np.array(self._previous[0], np.float32)
