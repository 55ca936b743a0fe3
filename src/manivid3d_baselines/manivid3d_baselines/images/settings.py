"""The settings of image policies. The defaults are RL3D's, and `small` has those for two cores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from manivid3d_core.errors import InputError
from manivid3d_core.settings import FILE, Settings
from manivid3d_policy.learning import hyperparameters as hp
from manivid3d_policy.settings import ActingSettings, LearnerSettings

_MAX_GIB = 32  # writing a checkpoint takes three times as much
_NARROWEST = 45  # degrees that every simulated lens shows around its axis


class ImageSettings(Settings):
    size: int = Field(84, ge=16, le=256)
    """Pixels along each side of what the networks see."""
    fov: float = Field(40.0, ge=5, le=55)
    """Degrees across the square, around the camera's axis, that is cut out of each image."""
    frames: int = Field(1, ge=1, le=8)
    """How many of the latest colour images the networks see."""
    depth: bool = False
    """The networks see the latest depth image too."""

    @property
    def channels(self) -> int:
        return 3 * self.frames + self.depth


class EncoderSettings(Settings):
    model: Literal["plain", "resnet18", "resnet34", "resnet50"] = "plain"
    """plain is a stack of 3×3 convolutions, as in DrQ."""
    width: int = Field(32, ge=4, le=256)
    """Channels of a plain encoder, or of a ResNet's first stage; 64 for published weights."""
    layers: int = Field(14, ge=1, le=32)
    """The convolutions of a plain encoder."""
    strided: int = Field(1, ge=1, le=4)
    """How many of a plain encoder's first layers halve the image."""
    stages: int = Field(4, ge=1, le=4)
    """How many of a ResNet's four stages are kept."""
    dense: bool = False
    """The last stage that is kept has the resolution of the one before."""
    normalise: bool = False
    """Use ImageNet's means and deviations. Otherwise pixels run from 0 to 1."""
    centre: bool = False
    """Take away each image's median colour, which otherwise unsettles small batches' norms."""
    transformers: bool = False
    """Let a perspective spatial transformer warp the image, and another the first features."""


class ImageAgentSettings(ActingSettings):
    """All that an image agent needs beside the weights."""

    image: ImageSettings = ImageSettings()
    encoder: EncoderSettings = EncoderSettings()
    keypoints: int = Field(0, ge=0, le=256)
    """Read the encoder's map as so many soft positions. 0: flatten it, as published."""
    features: int = Field(0, ge=0, le=4096)
    """Size of a linear layer after the encoder's map; 0 for none."""
    neck: int = Field(50, ge=1, le=4096)
    """Width of the actor's first layer, and of the critics'."""
    hidden: int = Field(1024, ge=1, le=4096)
    """Width of the two hidden layers of the actor, and of the critics."""
    proprioception: bool = True
    """Tell the actor the tool's state and the previous action."""

    def check(self) -> None:
        side, encoder = self.image.size, self.encoder
        for layer in range(encoder.layers if encoder.model == "plain" else 0):
            side = (side - 3) // (1 + (layer < encoder.strided)) + 1
        if encoder.normalise and self.image.channels != 3:
            raise InputError("encoder.normalise is for one colour frame, without depth")
        if side < 1:
            raise InputError("encoder.layers leaves nothing of the image; raise image.size")


class JitterSettings(Settings):
    shift: int = Field(4, ge=0, le=16)
    """The most pixels by which an image is moved."""
    brightness: float = Field(0.4, ge=0, le=1)
    """The greatest relative change of brightness."""
    contrast: float = Field(0.4, ge=0, le=1)
    """The greatest relative change of contrast."""
    saturation: float = Field(0.4, ge=0, le=1)
    """The greatest relative change of saturation."""
    hue: float = Field(0.5, ge=0, le=0.5)
    """The greatest turn of the colour wheel, in whole turns."""
    spectrum: float = Field(0.0, ge=0, le=1)
    """The share of the images that lose a ring of spatial frequencies, as in SRM."""


SMALL: Mapping[str, Any] = {
    "image.size": 64,
    "image.fov": 28,
    "keypoints": 16,
    "neck": 64,
    "hidden": 128,
    "augment.shift": 1,
    "steps": 32_000,
    "worlds": 16,
    "steps_per_update": 8,
    "batch_size": 32,
    "learning_rate": 2e-3,
    "anneal": True,
    "discount": 0.8,
    "n_step": 2,
    "target_rate": 0.04,
    "privileged": True,
    "replay_size": 50_000,
    "checkpoint_seconds": 300,
}


class ImageTrainSettings(ImageAgentSettings, LearnerSettings):
    algo: str = "sac-image"
    """The learner's name."""
    steps: int = Field(500_000, ge=1)
    """Environment steps, over all worlds."""
    worlds: int = Field(8, ge=1, le=1024)
    """Worlds that are simulated at once."""
    views: str = "reference"
    """The family of the camera's views."""
    checkpoint_seconds: float = Field(1800.0, ge=0)
    """The time between checkpoints, which hold the replay."""
    variety: float = Field(1.0, ge=0, le=2)
    """How widely colours, textures and light vary between episodes; evaluations use 1."""
    augment: JitterSettings = JitterSettings()
    weights: Annotated[str, FILE] = ""
    """A safetensors file from which a ResNet starts, such as MoCo's."""
    frozen: bool = False
    """Leave the encoder as it starts."""
    encoder_share: float = Field(1.0, gt=0, le=10)
    """The encoder's learning rate, as a share of the others'."""
    bfloat16: bool = False
    """Train the convolutions in that precision: quicker only on hardware that has it."""
    warmup_steps: hp.WarmupSteps = 1000
    steps_per_update: hp.UpdatePeriod = 1.0
    batch_size: hp.BatchSize = Field(128, le=4096)
    learning_rate: hp.LearningRate = 1e-3
    anneal: hp.Anneal = False
    discount: hp.Discount = 0.99
    n_step: hp.NStep = 1
    target_rate: hp.TargetRate = 0.01
    privileged: bool = False
    """The critics see the simulator's state, as ours do; the actor's loss trains the encoder."""
    replay_size: hp.ReplaySize = 500_000

    @property
    def cameras(self) -> tuple[str, ...]:
        """The camera that the actor sees, then any other: `random`, `reference` or `dynamic`."""
        return ("random",)

    def inputs(self) -> list[Path]:
        return [Path(self.weights)] if self.weights else []

    def check(self) -> None:
        super().check()
        if self.weights and self.encoder.model == "plain":
            raise InputError("weights are a ResNet's; set encoder.model and encoder.width=64 too")
        if self.scene != "clean" and self.image.fov > _NARROWEST:
            raise InputError(f"other scenes' lenses vary, so image.fov is at most {_NARROWEST}")
        frame = (3 + self.image.depth) * self.image.size**2
        if (size := frame * len(self.cameras) * self.replay_size / 2**30) > _MAX_GIB:
            raise InputError(
                f"the replay would take {size:.0f} GiB, and the limit is {_MAX_GIB}; "
                "lower replay_size or image.size"
            )


class ImageSacSettings(ImageTrainSettings):
    small: ClassVar[Mapping[str, Any]] = {
        **SMALL,
        "temperature": 0.02,
        "encoder.layers": 4,
        "encoder.strided": 2,
    }

    temperature: float = Field(0.1, gt=0)
    """The entropy bonus's first weight. It is tuned to hold an entropy of -1 for each action."""
