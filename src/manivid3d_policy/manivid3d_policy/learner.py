"""What training needs of a learner, and what it hands to one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_policy.encoder import Actor
from manivid3d_policy.settings import TrainSettings


@dataclass(frozen=True)
class Moment:
    """B worlds at one time."""

    points: Array
    """(B, 2, N, 3): an `Observer`'s points, from the random camera and then the reference one."""
    body: Array
    """(B, BODY_SIZE)."""
    state: Array
    """(B, S): the simulator's state, for critics alone."""
    reward: Array
    """(B,): earned on the way to this moment."""
    last: Array
    """(B,) bool: the episode is cut off here, so the action is unused and a new episode follows."""


class Learner(Protocol):
    """Registered under the entry point group `manivid3d.learners`."""

    Settings: ClassVar[type[TrainSettings]]
    actor: Actor

    def __init__(self, settings: Any, example: Moment) -> None: ...

    def act(self, moment: Moment, step: int) -> Array:
        """Record the moment, and choose (B, 5) exploring actions. `step` counts earlier steps."""

    def learn(self, step: int) -> dict[str, float]:
        """Learn from what is recorded; the losses. It may run while the worlds are stepped."""

    def state(self) -> dict[str, Array]:
        """All that a checkpoint must hold."""

    def restore(self, state: Mapping[str, Array], source: Path) -> None:
        """Go on from a checkpoint. The worlds start new episodes."""


def find_learner(name: str) -> type[Learner]:
    learner: type[Learner] = registry.find("learner", name)
    return learner
