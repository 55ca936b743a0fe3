"""A policy for a Gymnasium environment: its stored form, and the agent that runs it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.storage import Format
from manivid3d_core.weights import load_weights, nest, part, weights_of
from manivid3d_description.model import Robot
from manivid3d_description.stored import ROBOT_FILE, restore_robot, store_robot
from manivid3d_perception.camera import Frame
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.gym.network import Student, StudentSettings
from manivid3d_policy.gym.sight import Sight, body_size
from manivid3d_policy.reading import check_metres, ordered_joints

GYM_POLICY = Format("gym-policy")
POLICY_FILE = "gym-policy.safetensors"


@dataclass(frozen=True)
class GymPolicy:
    robot: Robot
    settings: StudentSettings
    table: float
    units: Array
    """See `Sight`."""
    bounds: Array
    """(2, ...): the least and the greatest action of the environment."""
    network: Student
    provenance: dict[str, Any]

    def new_sight(self) -> Sight:
        return Sight(PoseEstimator.find(self.robot), self.table, self.settings.points, self.units)

    @torch.no_grad()
    def __call__(self, points: Array, body: Array) -> Array:
        """(B, actions) from -1 to 1, for B of a `Sight`'s observations."""
        device = self.network.point.weight.device
        output = self.network(*(torch.from_numpy(each).to(device) for each in (points, body)))
        return np.asarray(output[:, : self.bounds[0].size].tanh().cpu().numpy())

    def save(self, folder: Path) -> None:
        """The policy's file comes last, so a folder with one is complete."""
        store_robot(self.robot, folder / ROBOT_FILE)
        arrays = nest(network=weights_of(self.network)) | {
            "units": self.units,
            "bounds": self.bounds,
        }
        content = {"settings": self.settings.model_dump(), "table": self.table}
        GYM_POLICY.write_tensors(
            folder / POLICY_FILE, arrays, content | {"provenance": self.provenance}
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (path := folder / POLICY_FILE).is_file():
            raise InputError(f"{folder} has no {POLICY_FILE}, which a finished `train-gym` writes")
        (arrays, content), robot = GYM_POLICY.read_tensors(path), restore_robot(folder / ROBOT_FILE)
        settings, weights = (
            StudentSettings.parse(content["settings"], str(path)),
            part(arrays, "network"),
        )
        body = body_size(len(robot.drives), arrays["bounds"][0].size)
        network = Student(settings, body, len(weights["trunk.4.bias"]))
        load_weights(network, weights, path)
        stored = content["table"], arrays["units"], arrays["bounds"]
        return cls(robot, settings, *stored, network, content["provenance"])


class GymAgent:
    """Call `reset` with the environment's, and repeat each action for `repeat` of its steps."""

    def __init__(self, policy: GymPolicy) -> None:
        self._policy, self._sight = policy, policy.new_sight()
        self.joint_names = policy.robot.joint_names
        self.repeat: int = policy.provenance["settings"]["env"]["repeat"]
        self.reset()

    def reset(self) -> None:
        self._sight.reset()
        self._previous = np.zeros(self._policy.bounds[0].size, np.float32)
        self.refusal = ""
        """Why the latest frame was not aligned. The agent then acts on what it remembers."""

    def act(self, obs: Mapping[str, Any]) -> Array:
        """The environment's action, for `depth`, `intrinsics` and `joints`."""
        if missing := {"depth", "intrinsics", "joints"} - set(obs):
            raise InputError(f"the observation has no {min(missing)!r}")
        check_metres(obs["depth"])
        joints = ordered_joints(obs["joints"], self.joint_names)
        frame = Frame.from_depth(obs["depth"], obs["intrinsics"])
        points, body = self._sight.observe(frame, joints, self._previous)
        self.refusal = self._sight.alignment.reason
        (self._previous,), (low, high) = self._policy(points[None], body[None]), self._policy.bounds
        return np.asarray(
            low + (self._previous.reshape(low.shape) + 1) / 2 * (high - low), low.dtype
        )
