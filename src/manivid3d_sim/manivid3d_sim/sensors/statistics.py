"""Measures a depth camera's noise on a flat patch, so that real and simulated ones compare."""

from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_sim.sensors.depth_models import MODELS, RealSensor


class Noise(NamedTuple):
    metres: float
    """The patch's median range."""
    at_one_metre: float
    """The RMS error over the range squared, in metres."""
    correlation: float
    """Degrees along a row over which the errors' correlation falls to a half."""


def patch_noise(depth: Array, focal: float) -> Noise:
    """The noise in an (H, W) image of a plane, in metres with 0 for none; `focal` in pixels."""
    valid = depth > 0
    design, inverse = np.column_stack([*np.nonzero(valid), np.ones(valid.sum())]), 1 / depth[valid]
    error = np.zeros(depth.shape)  # a plane's inverse depth is linear across the image
    error[valid] = inverse - design @ np.linalg.lstsq(design, inverse)[0]
    lags = range(1, depth.shape[1] // 2)
    alike = np.array([(error[:, lag:] * error[:, :-lag]).mean() for lag in lags])
    lag = 1 + np.argmax(alike < np.square(error).mean() / 2)
    return Noise(float(np.median(depth[valid])), error[valid].std(), float(np.degrees(lag / focal)))


def simulated_noise(model: str, noise: float, like: Array, focal: float) -> Noise:
    """`patch_noise` of a model's camera, before a wall with the size and range of `like`."""
    height, width = like.shape
    sensor = RealSensor(MODELS[model], width, height, noise, 2 * np.arctan(height / 2 / focal))
    depth = np.full(like.shape, np.median(like[like > 0]), np.float32)
    sensor.degrade(depth, np.random.default_rng(0))
    return patch_noise(depth, focal)
