"""The disentanglement objective, Eq. 1 to 6 of the paper. Embeddings are (B, D), of unit length."""

import torch
from torch import Tensor
from torch.nn import functional

from manivid3d_policy.settings import LossSettings


def invariant_loss(reference: Tensor, random: Tensor, temperature: float) -> Tensor:
    """Eq. 2: a moment's two views attract, and other moments' random views repel."""
    rows = torch.arange(len(reference), device=reference.device)
    return functional.cross_entropy(reference @ random.T / temperature, rows)


def dependent_loss(reference: Tensor, random: Tensor, temperature: float) -> Tensor:
    """Eq. 3: the reference view at another moment attracts, and every random view repels."""
    positive = (reference * reference.roll(1, 0)).sum(-1, keepdim=True)
    logits = torch.cat([positive, reference @ random.T], -1) / temperature
    return -logits.log_softmax(-1)[:, 0].mean()


def orthogonal_loss(invariant: Tensor, dependent: Tensor) -> Tensor:
    """Eq. 4, given the rows of both views: the mean absolute cosine between the heads."""
    return (invariant * dependent).sum(-1).abs().mean()


def beta(progress: float, settings: LossSettings) -> float:
    """Eq. 6, with time as the share of the run that is done."""
    ramp = (progress - settings.start) / settings.ramp
    return max(settings.beta_min, min(settings.beta_max, ramp))


def disentanglement_loss(
    invariant: Tensor, dependent: Tensor, progress: float, settings: LossSettings
) -> tuple[Tensor, dict[str, Tensor]]:
    """Eq. 5 and its terms, from each head's (2B, D) output: B reference views, then B random."""
    invariant, dependent = (functional.normalize(head, dim=-1) for head in (invariant, dependent))
    count, temperature = len(invariant) // 2, settings.temperature
    inv = invariant_loss(invariant[:count], invariant[count:], temperature)
    dep = dependent_loss(dependent[:count], dependent[count:], temperature)
    orth = orthogonal_loss(invariant, dependent)
    separating = dep + settings.orthogonality * orth
    total = settings.invariance * inv + beta(progress, settings) * separating
    return total, {"loss/invariant": inv, "loss/dependent": dep, "loss/orthogonal": orth}
