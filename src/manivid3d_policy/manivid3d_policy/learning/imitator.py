"""What the learners that learn from demonstrations have in common."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.settings import FILE
from manivid3d_policy.learning.dataset import Dataset
from manivid3d_policy.learning.learner import Learner, Moment
from manivid3d_policy.settings import TrainSettings


class ImitationSettings(TrainSettings):
    demonstrations: Annotated[str, FILE] = ""
    """A folder that `manivid3d expert --out` or `manivid3d import-demos` wrote."""
    camera: Literal["random", "reference"] = "random"
    """Which of the demonstrations' cameras it learns to act from."""
    steps: int = Field(2500, ge=1)
    """Gradient steps."""
    batch_size: int = Field(128, ge=2, le=65_536)
    """Frames in a gradient step."""
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """The learning rate at its peak."""

    def inputs(self) -> list[Path]:
        folder = self.demonstrations
        return sorted(Path(folder).glob("episode-*.safetensors")) if folder else []


class Imitator(Learner):
    """`learn` takes one gradient step on `dataset`, and its `step` counts the earlier ones."""

    imitates: ClassVar[bool] = True

    def __init__(self, settings: Any, example: Moment) -> None:
        super().__init__(settings, example)
        self.dataset = self.stores["lessons"] = Dataset()

    def act(self, moment: Moment, step: int) -> Array:
        raise NotImplementedError(f"{self.settings.algo} learns from demonstrations alone")
