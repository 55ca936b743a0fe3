"""The settings of a run on a Gymnasium environment."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from manivid3d_core.errors import InputError
from manivid3d_core.settings import RunSettings, Settings, listed
from manivid3d_policy.gym.network import StudentSettings
from manivid3d_policy.learning import hyperparameters as hp

_Corners = Annotated[tuple[float, float, float, float, float, float], BeforeValidator(listed)]


class EnvSettings(Settings):
    options: dict[str, Any] = Field({})
    """What `gymnasium.make` is given beside the name."""
    repeat: int = Field(1, ge=1, le=100)
    """The environment's steps for each action and each frame."""
    success: Annotated[str, BeforeValidator(lambda key: key or "")] = "is_success"
    """The key of a step's info that says when the task is done; empty if it has none."""
    tool: str = ""
    """The body that works on things; by default the one that the most joints move."""
    table: float = Field(0.0, ge=-2, le=2)
    """The height of the table's top over the robot's first body."""
    workspace: _Corners | None = None
    """The least x, y and z that the policy sees, then the greatest; world axes, from that body."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (box := self.workspace) and not all(box[k] < box[k + 3] for k in range(3)):
            raise ValueError("workspace takes the least x, y and z, and then the greatest")
        if "seed" in self.options:
            raise ValueError(
                "a `seed` among the options would repeat training's episodes; use --seed"
            )
        return self


class TeacherSettings(Settings):
    steps: int = Field(90_000, ge=1)
    """The first steps of the run, in which no camera looks and the teacher learns from reward."""
    horizon: int = Field(60, ge=2)
    """Actions after which an episode in training is cut off."""
    reward_scale: float = Field(1.0, gt=0)
    """A factor that brings the environment's rewards within about ±1."""
    warmup_steps: hp.WarmupSteps = 3000
    steps_per_update: hp.UpdatePeriod = 4.0
    batch_size: hp.BatchSize = 128
    learning_rate: hp.LearningRate = 1e-3
    discount: hp.Discount = 0.95
    n_step: hp.NStep = 2
    target_rate: hp.TargetRate = 0.02
    replay_size: hp.ReplaySize = 300_000
    wander: hp.Wander = 0.1
    width: int = Field(128, ge=1, le=4096)
    """Of the hidden layers of the teacher and its critics."""
    target_entropy: float = 0.0
    """The entropy bonus is tuned to hold the entropy here, in nats for each number of an action."""


class GymSettings(RunSettings):
    steps: int = Field(110_000, ge=2)
    """Actions, over all copies. Those after the teacher's train the policy that sees."""
    worlds: int = Field(8, ge=1, le=256)
    """Copies of the environment."""
    views: str = "orbit"
    """The family of the camera's views."""
    scene: str = "l515+moving-camera"
    """The camera: clean, or any of d435, l515 and moving-camera joined by +."""
    steps_per_update: hp.UpdatePeriod = 4.0
    batch_size: hp.BatchSize = 64
    learning_rate: hp.LearningRate = 2e-3
    env: EnvSettings = EnvSettings()
    teacher: TeacherSettings = TeacherSettings()
    network: StudentSettings = StudentSettings()

    def check(self) -> None:
        """Refuse settings that are valid apart, but not together."""
        teacher = self.teacher
        if not teacher.warmup_steps < teacher.steps <= self.steps - 2 * self.worlds:
            raise InputError(
                f"teacher.steps={teacher.steps} must exceed teacher.warmup_steps="
                f"{teacher.warmup_steps}, and leave some of steps={self.steps} for the camera"
            )
