"""The agent of every image policy: from a colour image, its intrinsics and the joints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from manivid3d_baselines.images.actor import ImageActor
from manivid3d_baselines.images.framing import History, body_of, framed
from manivid3d_baselines.images.settings import ImageAgentSettings
from manivid3d_core.arrays import Array, checked
from manivid3d_core.bundles import Manifest
from manivid3d_core.errors import InputError
from manivid3d_core.weights import load_weights
from manivid3d_description.stored import bundle_robot
from manivid3d_perception.io.camera_health import GARBAGE, is_noise
from manivid3d_policy.base_agent import BaseAgent
from manivid3d_policy.bundle import ACTOR_FILE, WEIGHTS, ColourBundle

_BLANK = 3.0  # the deviation, in counts of 255, below which an image shows nothing


class ImageBundle(ColourBundle):
    agent: ClassVar[str] = "image"

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = Manifest.read(folder)
        robot = bundle_robot(folder)
        settings = ImageAgentSettings.parse(manifest.settings, str(folder))
        settings.check()
        actor, file = ImageActor(settings, len(robot.arms)), folder / ACTOR_FILE
        load_weights(actor, WEIGHTS.read_tensors(file)[0], file)
        return cls(manifest.task, settings, robot, actor.eval(), manifest.provenance)

    def new_agent(self) -> "ImageAgent":
        return ImageAgent(self)


class ImageAgent(BaseAgent):
    """It cannot tell that its camera has moved, and finds no objects.

    So it knows that its task is done only where the joints alone show that, as after a lift.
    An RGB-D policy needs a `depth` that is registered to the `image`.
    """

    def __init__(self, bundle: ColourBundle) -> None:
        self.bundle, self._image = bundle, bundle.settings.image
        super().__init__(bundle)
        self.needs = ("image", "intrinsics", "joints") + ("depth",) * self._image.depth
        self._history = History(self._image)
        self.reset()

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(ImageBundle.load(folder))

    @property
    def holding(self) -> str:
        """Why the latest action holds the arm or, after `perceive`, why the next one will."""
        return self.supervisor.holding if self._decided else self._fault

    def reset(self, pick: ArrayLike | None = None, place: ArrayLike | None = None) -> None:
        super().reset(pick, place)
        self._history.reset([0])
        self._fault, self._decided = "", False

    def _act(self, obs: Mapping[str, Any], stamp: float, joints: Array, fault: str) -> Array:
        if (frame := self.perceive(obs)) is not None:
            self._fault = fault or self.supervisor.frozen(frame[:3], joints)
        return self.decide(None if self._fault else frame, joints)

    def perceive(self, obs: Mapping[str, ArrayLike]) -> Array | None:
        """The `framed` image, or None if it shows nothing."""
        image, depth = np.asarray(obs["image"]), None
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
            raise InputError(f"image must be (H, W, 3) uint8, not {image.shape} {image.dtype}")
        if self._image.depth:
            depth = checked("depth", obs["depth"], image.shape[:2], np.float32, finite=False)
        frame = framed(image, checked("intrinsics", obs["intrinsics"], (3, 3)), self._image, depth)
        self._fault, self._decided = "", False
        if frame[:3].std((1, 2)).max() < _BLANK:
            self._fault = "the camera's image is blank; is the lens covered?"
        elif is_noise(image):
            self._fault = f"{GARBAGE}: neighbouring pixels have nothing to do with each other"
        return None if self._fault else frame

    def decide(self, frame: Array | None, joints: Array) -> Array:
        """The action for what `perceive` gave."""
        supervisor, tool, self._decided = self.supervisor, self.control.tool_state(joints), True
        fault = (self._fault or "there is no image") if frame is None else ""
        if not supervisor.permits(fault, tool) or frame is None:
            self._history.reset([0])
            action = supervisor.hold(tool, joints)
        else:
            images = torch.from_numpy(self._history.add(frame[None])) / 255
            previous = supervisor.previous(tool)
            body = torch.from_numpy(body_of(self.bundle.robot, tool[None], previous[None]))
            with torch.inference_mode():
                action = self.bundle.actor(images, body)[0][0].tanh().numpy()
        return supervisor.record(action, tool, joints)
