"""The agent: from a depth image, its intrinsics and the joint readings to an action."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from manivid3d_core import registry
from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_description.control import control_for, resting_action
from manivid3d_perception.align import Aligner, Alignment
from manivid3d_perception.frames import deproject
from manivid3d_perception.preprocess import segment, summarise
from manivid3d_perception.registration import Fit
from manivid3d_policy.bundle import AnyBundle, Bundle, load_agent
from manivid3d_policy.scouting import scouting_action
from manivid3d_policy.single import SingleActor

_KEYS = ("depth", "intrinsics", "joints")


class PointCloudAgent:
    """`act` is `perceive`, then `decide`. In the ROS graph, separate nodes run those parts."""

    runs: ClassVar[type[Bundle]] = Bundle

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, settings = bundle, bundle.settings
        self.control = control_for(bundle.robot, settings.control)
        self._aligner = Aligner(bundle.viewnet, settings.align)
        self._observer = bundle.new_observer(settings, bundle.robot)
        self._single = SingleActor(bundle.actor) if SingleActor.serves(bundle) else None
        self.reset()

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(cls.runs.load(folder))

    @property
    def holding(self) -> str:
        """Why the latest action holds the arm; empty if it does not."""
        return self.alignment.reason if self.alignment else ""

    @property
    def done(self) -> bool:
        """Whether the task is seen to be done. The agent then holds until `reset`."""
        return False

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
        cloud = deproject(obs["depth"], obs["intrinsics"])
        alignment = self.perceive(cloud, joints, obs.get("base_from_camera"))
        return self.decide(alignment.points if alignment.aligned else None, joints)

    def perceive(
        self, cloud: Array, joints: Array, base_from_camera: ArrayLike | None = None
    ) -> Alignment:
        """Preprocess and align an (N, 3) cloud in optical axes. Only `pose=true` reads the pose."""
        settings, known = self.bundle.settings.preprocess, None
        if self._aligner.settings.pose == "true" and base_from_camera is not None:
            known = Fit(checked("base_from_camera", base_from_camera, (4, 4)))
        segmented = segment(cloud, settings, self._rng)
        self.alignment = self._aligner.align(
            segmented, lambda: summarise(segmented, settings, self._rng), joints, known
        )
        return self.alignment

    def decide(self, scene: Array | None, joints: Array) -> Array:
        """The action for `Alignment.points`, or a hold for None."""
        tool = self.control.tool_state(joints[None])
        previous = resting_action(tool) if self._previous is None else self._previous
        if scene is None:
            action = self.control.resting(previous)[0]
        else:
            points, body = self._observer.observe([scene], tool, previous, joints[None])
            if self.bundle.settings.scouts and self._observer.blank[0]:
                scouting = scouting_action(self.control.boxes[0], tool, previous)[0]
                action = self.control.from_tool_action(scouting, joints)
            else:
                action = self._choose(points[0], body[0])
        self._previous = self.control.as_tool_action(action, joints)[None]
        return np.array(action, np.float32)

    def _choose(self, points: Array, body: Array) -> Array:
        """The likeliest action for the observer's (N, 3) points and its body."""
        if self._single:
            return self._single(points, body)
        with torch.inference_mode():
            mean, _ = self.bundle.actor(torch.tensor(points[None]), torch.tensor(body[None]))
        return np.asarray(mean[0].tanh())


def open_policy(folder: Path) -> AnyBundle:
    """The bundle of one of our agents, or of a baseline's."""
    if not isinstance(bundle := getattr(load_agent(folder), "bundle", None), AnyBundle):
        raise InputError(f"{folder} holds an agent that only `manivid3d.load` can run")
    return bundle


def open_bundle(folder: Path) -> Bundle:
    """The bundle of a `PointCloudAgent`, or of a subclass."""
    if not isinstance(bundle := open_policy(folder), Bundle):
        raise InputError(f"{folder} holds a policy for colour images, and this needs one for depth")
    return bundle


def agent_for(bundle: Bundle) -> PointCloudAgent:
    """A fresh one. Several may share a bundle."""
    agent: PointCloudAgent = registry.find("agent", bundle.agent)(bundle)
    return agent
