"""Maniwhere + 3D: no ViewNet, but a spatial transformer under Maniwhere's multi-view losses."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_policy.learning.distil import Distil, DistilSettings
from manivid3d_policy.learning.losses import invariant_loss
from manivid3d_policy.settings import AugmentSettings, LossSettings, NetworkSettings, TrainSettings


class Maniwhere3dSettings(DistilSettings):
    algo: str = "maniwhere-3d"
    """The learner's name."""
    align: AlignSettings = AlignSettings(pose="camera", show="whole", points=128)
    network: NetworkSettings = NetworkSettings(transformer=True)
    losses: LossSettings = LossSettings(weight=0.002)
    augment: AugmentSettings = AugmentSettings(rotation=0.01, scale=0.01)
    feature_weight: float = Field(0.4, ge=0)
    """Of the two views' squared difference in features, beside the contrastive loss."""


def maniwhere_loss(
    features: Tensor, temperature: float, feature_weight: float, maps: Sequence[Tensor] = ()
) -> tuple[Tensor, dict[str, Tensor]]:
    """Symmetric InfoNCE and feature matching, for (2B, D): B reference views, then B random.

    What is matched is the `maps`, whose rows are in the same order, or else the features.
    """
    reference, random = functional.normalize(features, dim=-1).chunk(2)
    ways = (reference, random), (random, reference)
    contrast = torch.stack([invariant_loss(*way, temperature) for way in ways]).mean()
    gaps = [torch.sub(*each.chunk(2)).square().mean() for each in maps or [features]]
    matching = torch.stack(gaps).mean()
    return contrast + feature_weight * matching, {
        "loss/contrastive": contrast,
        "loss/matching": matching,
    }


class Maniwhere3d(Distil):
    """It learns as `distil` does, so that only the representation differs from ours."""

    Settings: ClassVar[type[TrainSettings]] = Maniwhere3dSettings
    tuned_as = "distil"
    settings: Maniwhere3dSettings

    def view_loss(
        self, invariant: Tensor, shared: Tensor, step: int
    ) -> tuple[Tensor, dict[str, Tensor]]:
        settings = self.settings
        return maniwhere_loss(invariant, settings.losses.temperature, settings.feature_weight)
