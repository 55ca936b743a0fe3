"""RL3D's settings. The defaults are the published ones, and `small` has those for two cores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from manivid3d_baselines.images.settings import (
    SMALL,
    EncoderSettings,
    ImageSacSettings,
    ImageSettings,
)
from manivid3d_core.errors import InputError
from manivid3d_core.settings import FILE, RunSettings, Settings, listed
from manivid3d_core.storage import Format
from manivid3d_policy.learning import hyperparameters as hp

SCENE = Format("scene")
SCENE_FILE = "scene.safetensors"

_MAX_GIB = 16
_RESNET = EncoderSettings(model="resnet18", width=64, dense=True)
_SMALL_SCENE: Mapping[str, Any] = {
    "image.size": SMALL["image.size"],
    "image.fov": SMALL["image.fov"],
    "encoder.width": 16,
    "encoder.stages": 3,
    "encoder.centre": True,
    "voxels.depth": 4,
    "voxels.doublings": 1,
    "voxels.channels": 8,
    "voxels.refined": 8,
    "voxels.decoder": 64,
    "voxels.pose": 8,
}


class VoxelSettings(Settings):
    depth: int = Field(8, ge=1, le=32)
    """Slices into which the encoder's channels are divided."""
    doublings: int = Field(2, ge=0, le=2)
    """How many of the two transposed 3D convolutions double the grid's sides."""
    channels: int = Field(32, ge=1, le=128)
    """Channels of the grid that is warped."""
    refined: int = Field(64, ge=1, le=128)
    """Channels of the two convolutions that follow the warp."""
    decoder: int = Field(512, ge=8, le=1024)
    """Channels of the decoder's first layer."""
    pose: int = Field(16, ge=1, le=64)
    """Channels of PoseNet's first layer; its last has 16 times as many."""


class SceneSettings(Settings):
    """All that the scene model needs beside its weights."""

    image: ImageSettings = ImageSettings()
    encoder: EncoderSettings = _RESNET
    voxels: VoxelSettings = VoxelSettings()

    @staticmethod
    def stored(file: Path) -> "SceneSettings":
        settings = SceneSettings.parse(SCENE.read_content(file).get("settings"), str(file))
        settings.check()
        return settings

    def check(self) -> None:
        encoder = self.encoder
        if encoder.model == "plain" or self.image.channels != 3:
            raise InputError("RL3D needs a ResNet as encoder.model, on one colour frame")
        channels = (encoder.width << encoder.stages - 1) * (4 if encoder.model == "resnet50" else 1)
        if channels % self.voxels.depth:
            raise InputError(f"voxels.depth must divide the encoder's {channels} channels")


class PretrainSettings(SceneSettings, RunSettings):
    small: ClassVar[Mapping[str, Any]] = {
        **_SMALL_SCENE,
        "steps": 3000,
        "batch_size": 16,
        "learning_rate": 2e-3,
        "anneal": True,
        "sequences": 1500,
        "views": "reference",
    }

    steps: int = Field(250_000, ge=1)
    """Gradient steps."""
    batch_size: int = Field(32, ge=2, le=4096)
    """Pairs of frames in a gradient step."""
    learning_rate: hp.LearningRate = 1e-3
    anneal: hp.Anneal = False
    bfloat16: bool = False
    """Train the convolutions in that precision: quicker only on hardware that has it."""
    interval: int = Field(9, ge=1, le=100)
    """The most frames from a source to its target."""
    co3d: Annotated[str, FILE] = ""
    """A folder in CO3D's layout. Empty: the simulator's sequences."""
    categories: int = Field(20, ge=1)
    """The most CO3D categories that are used; the seed chooses them."""
    tasks: Annotated[tuple[str, ...], BeforeValidator(listed)] = Field(
        ("reach", "cube-lift", "pick-place", "button-press", "laptop-close"), min_length=1
    )
    """The tasks whose scenes the simulator shows."""
    views: str = "paper"
    """The family of views from which each simulated sequence's middle frame is drawn."""
    sequences: int = Field(10_000, ge=1)
    """How many sequences are simulated, each of one still scene."""
    frames: int = Field(16, ge=2, le=360)
    """Frames in each simulated sequence."""
    stride: float = Field(4.0, gt=0, le=90)
    """Degrees of yaw from one frame to the next."""

    def check(self) -> None:
        super().check()
        size = self.sequences * self.frames * 3 * self.image.size**2 / 2**30
        if not self.co3d and size > _MAX_GIB:
            raise InputError(
                f"the sequences would take {size:.0f} GiB, and the limit is {_MAX_GIB}; "
                "lower sequences, frames or image.size"
            )


class Rl3dSettings(ImageSacSettings):
    small: ClassVar[Mapping[str, Any]] = {
        **SMALL,
        **_SMALL_SCENE,
        "temperature": 0.02,
        "encoder_share": 0.5,
    }

    algo: str = "rl3d"
    """The learner's name."""
    encoder: EncoderSettings = _RESNET
    voxels: VoxelSettings = VoxelSettings()
    pretrained: Annotated[str, FILE] = ""
    """A folder that `pretrain` wrote. Empty: the scene model starts at random."""
    finetune_scale: float = Field(0.01, ge=0, le=10)
    """λ_ft: the learning rate of view synthesis, as a share of SAC's."""
    finetune_rate: float = Field(0.5, ge=0, le=1)
    """λ_up: the share of SAC's updates that are followed by an update of view synthesis."""
    finetune_batch: int = Field(8, ge=2, le=4096)
    """Pairs of images in an update of view synthesis."""
    phi: float = Field(30.0, gt=0, le=180)
    """φ: the most degrees from the static camera to the dynamic one."""

    @property
    def finetunes(self) -> bool:
        return bool(self.finetune_scale and self.finetune_rate and not self.frozen)

    @property
    def cameras(self) -> tuple[str, ...]:
        return ("random", "dynamic") if self.finetunes else ("random",)

    @property
    def scene_model(self) -> SceneSettings:
        return SceneSettings(image=self.image, encoder=self.encoder, voxels=self.voxels)

    def inputs(self) -> list[Path]:
        return super().inputs() + [Path(self.pretrained, SCENE_FILE)] * bool(self.pretrained)

    def check(self) -> None:
        super().check()
        self.scene_model.check()
        if self.pretrained and self.weights:
            raise InputError("pretrained and weights each give the encoder its start; set one")
        # A resumed run no longer needs the file, and a new run reports its absence later.
        if self.pretrained and (file := Path(self.pretrained, SCENE_FILE)).is_file():
            leaves = SceneSettings.stored(file).leaves(), self.scene_model.leaves()
            for (name, theirs, _), (_, ours, _) in zip(*leaves, strict=True):
                if theirs != ours and name != "image.fov":  # the weights fit any
                    raise InputError(f"{file} was pretrained with {name}={theirs}, not {ours}")
