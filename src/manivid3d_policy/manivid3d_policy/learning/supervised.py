"""What the learners that follow a teacher or an expert share."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from manivid3d_core.arrays import Array

SMOOTH = 0.3
"""The error of an action below which the loss is quadratic."""
FLAT = 2.5
"""A mean beyond this is on one of tanh's flat ends, where no gradient could correct it."""
FLAT_COST = 0.01


def imitation_loss(
    mean: Tensor, teacher_action: Tensor, asked: Tensor | float = 1.0
) -> tuple[Tensor, Tensor]:
    """The whole loss, and its imitation error alone, for (B, actions) means before tanh."""
    errors = functional.smooth_l1_loss(mean.tanh(), teacher_action, reduction="none", beta=SMOOTH)
    error = (errors.mean(1) * asked).mean()
    return error + FLAT_COST * (mean.abs() - FLAT).relu().square().mean(), error


def dagger_actions(
    teacher_action: Array,
    own: Array,
    done: float,
    handover: float,
    noise: float,
    rng: np.random.Generator,
) -> Array:
    """(B, actions): the teacher's action in some worlds, and the actor's `own` in the others.

    The actor drives more worlds as the share `done` of the training grows, and all from `handover`
    on. Later worlds get more noise, so that the actor learns to recover from mistakes.
    """
    rank = np.linspace(0, 1, len(own), endpoint=False)[:, None]
    action = np.where(rank * handover >= done, teacher_action, own)
    return np.asarray(np.clip(action + noise * rank * rng.standard_normal(action.shape), -1, 1))
