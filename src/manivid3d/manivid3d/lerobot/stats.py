"""The statistics by which LeRobot's policies normalise each feature."""

from typing import Any

import numpy as np

from manivid3d_core.arrays import Array

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def of_rows(rows: Array) -> dict[str, Any]:
    """Of (N, width) numbers, each as a list of that width."""
    rows = rows.astype(float)
    found = {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}
    found |= zip(_QUANTILES, np.quantile(rows, list(_QUANTILES.values()), axis=0), strict=True)
    return {name: value.tolist() for name, value in found.items()} | {"count": [len(rows)]}


def histogram(image: Array) -> Array:
    """(channels, levels) counts, of an (H, W) or (H, W, 3) image of unsigned integers."""
    levels, planes = np.iinfo(image.dtype).max + 1, np.atleast_3d(image).transpose(2, 0, 1)
    return np.array([np.bincount(plane.ravel(), minlength=levels) for plane in planes])


def of_images(counts: Array, frames: int) -> dict[str, Any]:
    """Of a sum of histograms, each as (channels, 1, 1). Colours run from 0 to 1."""
    values = np.arange(counts.shape[1]) / (255 if len(counts) == 3 else 1)
    shares = counts / counts.sum(1, keepdims=True)
    mean, below, seen = shares @ values, shares.cumsum(1), counts > 0
    found = {"min": values[seen.argmax(1)], "max": values[::-1][seen[:, ::-1].argmax(1)]}
    found |= {"mean": mean, "std": np.sqrt((shares * np.square(values - mean[:, None])).sum(1))}
    found |= {name: values[(below >= share).argmax(1)] for name, share in _QUANTILES.items()}
    return {name: one.reshape(-1, 1, 1).tolist() for name, one in found.items()} | {
        "count": [frames]
    }
