"""Augmentations of (B, C, H, W) images from 0 to 1. Each image is changed in its own way."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from manivid3d_baselines.images.settings import JitterSettings
from manivid3d_core.arrays import Array

_LUMA = np.array([0.299, 0.587, 0.114])
_RING = 0.05  # the widest ring of frequencies that SRM masks, in cycles a pixel


def augmented(
    images: Tensor, settings: JitterSettings, rng: np.random.Generator, strength: float = 1.0
) -> Tensor:
    """Augment `stacked` images. Depth is only shifted, and `strength` scales all but the shift."""
    count, channels = images.shape[:2]
    images = shifted(images, rng.integers(-settings.shift, settings.shift + 1, (count, 2)))
    spans = strength * np.array([settings.brightness, settings.contrast, settings.saturation])
    factors = 1 + rng.uniform(-spans, spans, (count, 3))
    turns = strength * rng.uniform(-settings.hue, settings.hue, count)
    masked = np.flatnonzero(rng.random(count) < strength * settings.spectrum)
    inner = rng.uniform(0, 0.5, len(masked))
    rings = np.c_[inner, inner + rng.uniform(0, _RING, len(masked))]
    for first in [0, *range(3 + channels % 3, channels, 3)]:
        colours = images[:, first : first + 3]
        colours[:] = jittered(colours, factors, turns)
        if len(masked):
            colours[masked] = without_rings(colours[masked], rings)
    return images


def shifted(images: Tensor, offsets: Array) -> Tensor:
    """Moved up and left by (B, 2) whole pixels; the edges repeat."""
    pad, (height, width) = int(np.abs(offsets).max()), images.shape[2:]
    padded = functional.pad(images, (pad,) * 4, mode="replicate")
    corners = enumerate((offsets + pad).tolist())
    return torch.stack([padded[i, :, v : v + height, u : u + width] for i, (v, u) in corners])


def jittered(images: Tensor, factors: Array, turns: Array) -> Tensor:
    """RGB with (B, 3) factors of brightness, contrast and saturation, and (B,) turns of hue.

    The hue turns about the axis of the greys, so that all four make one affine map.
    """
    brightness, contrast, saturation = factors.T[..., None, None]
    wheel = Rotation.from_rotvec(np.outer(2 * np.pi * turns, np.full(3, 3**-0.5))).as_matrix()
    mixing = wheel @ (saturation * np.eye(3) + (1 - saturation) * _LUMA) * contrast * brightness
    pixels = images.flatten(2)
    grey = (pixels.mean(2) @ images.new_tensor(_LUMA))[:, None, None]
    level = grey * images.new_tensor(brightness * (1 - contrast))
    return level.baddbmm(images.new_tensor(mixing), pixels).clamp_(0, 1).view(images.shape)


def without_rings(images: Tensor, rings: Array) -> Tensor:
    """SRM: remove the frequencies between each image's (B, 2) radii, in cycles a pixel."""
    height, width = images.shape[2:]
    radii = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    inner, outer = rings.T[..., None, None, None]
    kept = images.new_tensor((radii <= inner) | (radii > outer))
    result: Tensor = torch.fft.irfft2(torch.fft.rfft2(images) * kept, (height, width))
    return result.clamp_(0, 1)
