"""RL3D: SAC on the scene model's encoder, which view synthesis goes on training."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from manivid3d_baselines.images.collector import Sight
from manivid3d_baselines.images.sac import ImageSac
from manivid3d_baselines.images.settings import ImageTrainSettings
from manivid3d_baselines.rl3d.novel_views import examine
from manivid3d_baselines.rl3d.pretrain import pretrain
from manivid3d_baselines.rl3d.scene import SceneModel
from manivid3d_baselines.rl3d.settings import PretrainSettings, Rl3dSettings
from manivid3d_policy.learning.replay_buffer import Transitions


class Rl3d(ImageSac):
    Settings: ClassVar[type[ImageTrainSettings]] = Rl3dSettings
    settings: Rl3dSettings

    # For the command line, which knows the baselines by their entry points alone.
    Pretraining = PretrainSettings
    pretrain = staticmethod(pretrain)
    examine = staticmethod(examine)

    def __init__(self, settings: Rl3dSettings, arms: int, state_size: int) -> None:
        super().__init__(settings, arms, state_size)
        self.scene = SceneModel(settings.scene_model, self.encoder)

    def prepare(self) -> None:
        super().prepare()
        group = {"params": list(self.scene.parameters()), "share": self.settings.finetune_scale}
        self.optimisers["scene"] = torch.optim.Adam([group], fused=True)

    def initialise(self) -> None:
        super().initialise()
        if folder := self.settings.pretrained:
            self.scene.load_state_dict(SceneModel.load(Path(folder)).state_dict())
        elif not self.settings.weights:
            logging.getLogger(__name__).warning(
                "RL3D starts untrained; run `pretrain`, and give its folder as `pretrained`"
            )

    def export(self, folder: Path, provenance: Mapping[str, Any]) -> None:
        self.scene.save(folder, provenance)

    def update(self, batch: Transitions[Sight], step: int) -> dict[str, Tensor]:
        settings, losses = self.settings, super().update(batch, step)
        if settings.finetunes and self.rng.random() < settings.finetune_rate:
            images = self.sample(settings.finetune_batch).start.images
            static, dynamic = self.pixels(images).unbind(1)
            with self.precision():
                losses["loss/views"] = self.scene.train().loss(static, dynamic)
            self.descend("scene", losses["loss/views"])
        return losses
