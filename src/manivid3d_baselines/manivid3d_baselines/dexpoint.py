"""After DexPoint: true extrinsics, a cropped cloud, and hand points imagined from kinematics."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_description.model import Robot
from manivid3d_description.surface import body_of
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.scene import Scene
from manivid3d_perception.stages.sampling import farthest_points
from manivid3d_policy.agent import PointCloudAgent
from manivid3d_policy.bundle import Bundle, senses_of
from manivid3d_policy.learning.distil import Distil, DistilSettings
from manivid3d_policy.networks.encoder import Encoder
from manivid3d_policy.observation import CloudObserver, Observer
from manivid3d_policy.settings import AgentSettings, AugmentSettings, TrainSettings


class DexPointAgentSettings(AgentSettings):
    align: AlignSettings = AlignSettings(pose="true", show="workspace", points=112)
    imagined: int = Field(16, ge=1, le=1024)
    """Points on the fingers, placed by the joint readings, that follow the camera's."""

    def check(self) -> None:
        super().check()
        network = self.network
        plain = self.frames == 1 and not (network.published or network.transformer)
        if not plain or self.align.show == "objects" or self.align.pose == "camera":
            raise InputError(
                "dexpoint takes one aligned frame with the arm in it, and the default network"
            )


class DexPointSettings(DexPointAgentSettings, DistilSettings):
    algo: str = "dexpoint"
    """The learner's name."""
    augment: AugmentSettings = AugmentSettings(rotation=0, scale=0, dropout=0, subsample=0)

    def check(self) -> None:
        super().check()
        if self.augment.dropout or self.augment.subsample:
            raise InputError("dexpoint labels points by their order, so it cannot drop any")


class HandObserver(CloudObserver):
    def __init__(self, robot: Robot, settings: DexPointAgentSettings, cameras: int) -> None:
        super().__init__(robot, settings.align, cameras)
        self._robot = body = body_of(robot)
        hand = [robot.link_index(n) for finger in robot.fingers for n in robot.carried_by(finger)]
        rows = np.flatnonzero(np.isin(body.skin.links, hand))
        self._links, self._local = body.skin.links[rows], body.skin.points[rows]
        spread = columns(self._hand(np.array(robot.home)).astype(np.float32))
        chosen = np.resize(farthest_points(spread, settings.imagined), settings.imagined)
        self._links, self._local = self._links[chosen], self._local[chosen]

    def observe(
        self, scenes: Sequence[Scene | None], tool: Array, previous: Array, joints: Array
    ) -> tuple[Array, Array]:
        seen, body = super().observe(scenes, tool, previous, joints)
        return np.concatenate([seen, self._hand(joints) - self._middle], 1, dtype=np.float32), body

    def _hand(self, joints: Array) -> Array:
        """(..., imagined, 3) in the base frame."""
        frames = self._robot.frames(joints)[..., self._links, :3, :]
        return np.asarray((frames[..., :3] * self._local[:, None]).sum(-1) + frames[..., 3])


class LabellingEncoder(Encoder):
    """Each point also says whether it is imagined."""

    labels = 1

    def __init__(self, settings: DexPointAgentSettings, arms: int) -> None:
        super().__init__(settings.network, arms, 1, senses_of(settings))
        self._imagined = settings.imagined

    def describe(self, points: Tensor, body: Tensor) -> list[Tensor]:
        label = torch.zeros_like(points[..., :1])
        label[:, -self._imagined :] = 1
        return [*super().describe(points, body), label]


class DexPointBundle(Bundle):
    agent = "dexpoint"
    Settings = DexPointAgentSettings

    @classmethod
    def new_actor(cls, settings: Any, arms: int) -> Any:
        actor = super().new_actor(settings, arms)
        actor.encoder = LabellingEncoder(settings, arms)
        return actor

    @classmethod
    def new_observer(cls, settings: Any, robot: Robot, cameras: int = 1) -> Observer:
        return HandObserver(robot, settings, cameras)


class DexPointAgent(PointCloudAgent):
    runs = DexPointBundle


class DexPoint(Distil):
    """It learns as `distil` does, so that only the representation differs from ours."""

    Settings: ClassVar[type[TrainSettings]] = DexPointSettings
    Bundle = DexPointBundle
    tuned_as = "distil"
