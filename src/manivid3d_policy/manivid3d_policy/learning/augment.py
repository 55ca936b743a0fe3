"""The paper's augmentations of a cloud: a small similarity, dropout, subsampling and noise."""

import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d_core.arrays import Array
from manivid3d_policy.settings import AugmentSettings


def augment(points: Array, settings: AugmentSettings, rng: np.random.Generator) -> Array:
    """New (B, N, 3) float32 clouds in metres. A dropped point becomes a copy of a kept one."""
    batch, count, _ = points.shape
    if not batch:
        return points
    slots = np.arange(count)
    dropped = rng.random((batch, count)) < settings.dropout * rng.random((batch, 1))
    dropped |= (rng.random((batch, 1)) < settings.subsample) & (2 * slots >= count)
    source = np.where(dropped, dropped.argmin(1)[:, None], slots)
    kept = points.reshape(-1, 3).take(source + count * np.arange(batch)[:, None], axis=0)
    turn, shift, size = rng.uniform(-1, 1, (3, batch, 3))
    linear = Rotation.from_rotvec(settings.rotation * turn).as_matrix()
    linear = (linear * (1 + settings.scale * size[:, :1, None])).astype(np.float32)
    middle = np.full((1, count), 1 / count, np.float32) @ points
    offset = middle - middle @ linear + (settings.shift * shift[:, None]).astype(np.float32)
    jitter = np.float32(settings.noise) * rng.standard_normal(points.shape, dtype=np.float32)
    return np.asarray(kept @ linear + offset + jitter)
