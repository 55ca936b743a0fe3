"""What the learners that follow a teacher or an expert share."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from manivid3d_core.arrays import Array


def imitation_loss(
    mean: Tensor, teacher_action: Tensor, asked: Tensor | float = 1.0
) -> tuple[Tensor, Tensor]:
    """The loss to descend, and its imitating part, for (B, actions) means before tanh."""
    errors = functional.smooth_l1_loss(mean.tanh(), teacher_action, reduction="none", beta=0.3)
    error = (errors.mean(1) * asked).mean()
    # tanh would leave no slope with which to leave a wrong extreme.
    return error + 0.01 * (mean.abs() - 2.5).relu().square().mean(), error


def handed_over(
    teacher_action: Array,
    own: Array,
    done: float,
    handover: float,
    noise: float,
    rng: np.random.Generator,
) -> Array:
    """DAgger's (B, actions) actions: the actor has every world once `done` reaches `handover`.

    Later worlds get more noise, so that it learns to recover.
    """
    rank = np.linspace(0, 1, len(own), endpoint=False)[:, None]
    action = np.where(rank * handover >= done, teacher_action, own)
    return np.asarray(np.clip(action + noise * rank * rng.standard_normal(action.shape), -1, 1))
