"""RL3D's scene model: from one image to a voxel grid, and from that to any other view."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from manivid3d_baselines.images.encoders import Encoder, median_colour
from manivid3d_baselines.rl3d.geometry import warped
from manivid3d_baselines.rl3d.settings import SCENE, SCENE_FILE, SceneSettings
from manivid3d_core.errors import InputError
from manivid3d_core.weights import load_weights, weights_of

_POSE_SCALE = 0.2  # keeps the first warps near the identity


class PoseNet(nn.Module):
    """Seven strided convolutions, from two images to the pose that warps one into the other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers, inputs = nn.Sequential(), 6
        for index, kernel in enumerate((7, 5, 3, 3, 3, 3, 3)):
            outputs = width << min(index, 4)
            self.layers += nn.Sequential(
                nn.Conv2d(inputs, outputs, kernel, 2, kernel // 2),
                nn.GroupNorm(1, outputs),
                nn.ReLU(inplace=True),
            )
            inputs = outputs
        self.pose = nn.Linear(inputs, 6, bias=False)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        # In bfloat16 its gradients can turn to NaN, which the warp would then hide.
        with torch.autocast(source.device.type, enabled=False):
            pair = torch.cat([source - median_colour(source), target - median_colour(source)], 1)
            # The swapped pair's features are subtracted, so that a turn has a sign from the start.
            there, back = self.layers(torch.cat([pair, pair.roll(3, 1)])).mean((2, 3)).chunk(2)
            poses: Tensor = _POSE_SCALE * self.pose(there - back)
        return poses


class SceneModel(nn.Module):
    """Images are (B, 3, S, S) from 0 to 1, and poses (B, 6), as in `geometry`."""

    def __init__(self, settings: SceneSettings, encoder: Encoder | None = None) -> None:
        """A policy gives its own `encoder`, which the two then share."""
        super().__init__()
        self.settings, sizes = settings, settings.voxels
        self.encoder = encoder or Encoder(settings.encoder)
        self.pose_net = PoseNet(sizes.pose)
        first = self.encoder.shape(settings.image.size)[0] // sizes.depth
        widths = first, (first + sizes.channels) // 2, sizes.channels
        self.lift = nn.Sequential()
        for index in range(2):
            stride = 1 + (index < sizes.doublings)
            layer = nn.ConvTranspose3d(widths[index], widths[index + 1], 2 + stride, stride, 1)
            self.lift += nn.Sequential(layer, nn.LeakyReLU())
        self.refine = nn.Sequential(
            *(nn.Conv3d(sizes.channels, sizes.refined, 3, padding=1), nn.LeakyReLU()),
            *(nn.Conv3d(sizes.refined, sizes.refined, 3, padding=1), nn.LeakyReLU()),
        )
        wide, narrow = sizes.decoder, max(sizes.decoder // 8, 16)
        self.decoder = nn.Sequential(
            *(nn.Conv2d(sizes.refined * sizes.depth << sizes.doublings, wide, 1), nn.LeakyReLU()),
            *(nn.ConvTranspose2d(wide, wide // 2, 4, 2, 1), nn.LeakyReLU()),
            *(nn.ConvTranspose2d(wide // 2, narrow, 4, 2, 1), nn.LeakyReLU()),
            nn.ConvTranspose2d(narrow, 3, 3, 1, 1),
        )
        # PyTorch's initial weights shrink the signal at each of these eight layers.
        for module in (*self.lift, *self.refine, *list(self.decoder)[:-1]):
            if isinstance(module, nn.Conv2d | nn.Conv3d | nn.ConvTranspose2d | nn.ConvTranspose3d):
                module.weight.data *= 2.4

    def forward(self, source: Tensor, poses: Tensor) -> Tensor:
        """The source, as seen after each pose. One image may serve them all."""
        voxels = self.voxels(source).expand(len(poses), -1, -1, -1, -1)
        return self._drawn(warped(voxels, poses)) + self._level(source)

    def voxels(self, images: Tensor) -> Tensor:
        """(B, C, D, H, W)."""
        features = self.encoder(images)[-1]
        lifted: Tensor = self.lift(features.unflatten(1, (-1, self.settings.voxels.depth)))
        return lifted

    def loss(self, source: Tensor, target: Tensor) -> Tensor:
        """Huber's loss on both views, as synthesised from the source."""
        voxels = self.voxels(source)
        moved = warped(voxels, self.pose_net(source, target)).to(voxels.dtype)
        made = self._drawn(torch.cat([voxels, moved])).unflatten(0, (2, -1)) + self._level(source)
        return functional.huber_loss(made, torch.stack([source, target]))

    def save(self, folder: Path, provenance: Mapping[str, Any]) -> None:
        content = {"settings": self.settings.model_dump(mode="json"), "provenance": provenance}
        SCENE.write_tensors(folder / SCENE_FILE, weights_of(self), content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (path := folder / SCENE_FILE).is_file():
            raise InputError(
                f"{folder} holds no {SCENE_FILE}, which a finished `pretrain` or rl3d run writes"
            )
        model = cls(SceneSettings.stored(path))
        load_weights(model, SCENE.read_tensors(path)[0], path)
        return model.eval()

    def _drawn(self, voxels: Tensor) -> Tensor:
        flat = self.refine(voxels).flatten(1, 2)
        images: Tensor = self.decoder(flat.contiguous(memory_format=torch.channels_last)).float()
        if images.shape[-1] != (size := self.settings.image.size):
            images = functional.interpolate(images, size, mode="bilinear")
        return images

    def _level(self, source: Tensor) -> Tensor | float:
        """The colour to which the decoder's output is added."""
        return median_colour(source) if self.settings.encoder.centre else 0.5
