"""The settings that define a DP3 agent. The defaults suit one core; the manual has the authors'."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from manivid3d_baselines.dp3.unet import GROUPS
from manivid3d_core.errors import InputError
from manivid3d_core.settings import Settings, listed
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.preprocess import PreprocessSettings
from manivid3d_policy.settings import AgentSettings

_Width = Annotated[int, Field(ge=GROUPS, le=2048, multiple_of=GROUPS)]
_Widths = Annotated[tuple[_Width, ...], BeforeValidator(listed), Field(min_length=1, max_length=4)]


class DiffusionSettings(Settings):
    horizon: int = Field(4, ge=1, le=64)
    """Actions that are predicted at once. They begin at the oldest observation."""
    observations: int = Field(2, ge=1, le=8)
    """The latest frames on which they are conditioned."""
    executed: int = Field(2, ge=1, le=64)
    """Actions that are carried out before the next prediction."""
    point_widths: _Widths = (32, 32, 64)
    """Channels of the per-point layers."""
    features: int = Field(64, ge=1, le=1024)
    """Size of a cloud's embedding, and of the tools' state's."""
    widths: _Widths = (32, 64)
    """Channels of the U-Net's levels."""
    kernel: int = Field(3, ge=1, le=7)
    """Actions that a convolution spans; an odd number."""
    embedding: int = Field(32, ge=2, le=1024)
    """Size of the noise level's embedding."""
    levels: int = Field(100, ge=2, le=1000)
    """Noise levels in training."""
    passes: int = Field(10, ge=1, le=1000)
    """DDIM's steps in a prediction."""


class Dp3AgentSettings(AgentSettings):
    preprocess: PreprocessSettings = PreprocessSettings(points=256, backdrops=True)
    align: AlignSettings = AlignSettings(pose="camera", show="whole", points=256)
    diffusion: DiffusionSettings = DiffusionSettings()

    def check(self) -> None:
        super().check()
        own, halved = self.diffusion, 1 << len(self.diffusion.widths) - 1
        if own.horizon % halved:
            raise InputError(f"with so many widths, diffusion.horizon is a multiple of {halved}")
        if own.observations - 1 + own.executed > own.horizon:
            raise InputError("diffusion.horizon must be at least observations + executed - 1")
        if own.kernel % 2 == 0:
            raise InputError("diffusion.kernel must be odd")
        if own.passes > own.levels:
            raise InputError("diffusion.passes is at most diffusion.levels")
