"""Intervals for success. Outcomes are (seeds, episodes) booleans: seeds play the same episodes."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import norm, t

from manivid3d_core.arrays import Array

_Z = float(norm.ppf(0.975))


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def wilson(rate: float, episodes: float) -> Estimate:
    """Wilson's interval. SciPy's version needs whole counts, which a mean over seeds is not."""
    shrink = _Z**2 / episodes
    middle = (rate + shrink / 2) / (1 + shrink)
    half = math.sqrt(shrink * rate * (1 - rate) + shrink**2 / 4) / (1 + shrink)
    return Estimate(rate, max(middle - half, 0.0), min(middle + half, 1.0))


def paired_difference(ours: Array, reference: Array) -> Estimate:
    """The first success rate less the second, for new episodes and, if it can tell, new seeds.

    The episodes' part is Bonett and Price's interval for paired proportions. The seeds' part is
    Welch's, on the variance of their rates that the episodes do not explain. They add in squares.
    """
    ours, reference = ours.astype(float), reference.astype(float)
    gaps = ours.mean(0) - reference.mean(0)
    # Two extra pairs keep full agreement from giving an interval of no width.
    padded = np.append(gaps, (1, -1))
    half = math.hypot(_Z * math.sqrt(padded.var() / len(padded)), _seed_margin(ours, reference))
    value, middle = float(gaps.mean()), float(padded.mean())
    return Estimate(value, max(middle - half, -1.0), min(middle + half, 1.0))


def _seed_margin(*sides: Array) -> float:
    several = [side for side in sides if len(side) > 1]
    if not several:
        return 0.0
    # A side with one seed is taken to vary as the other does.
    parts = np.array([_seed_variance(s if len(s) > 1 else several[0]) / len(s) for s in sides])
    if not parts.any():
        return 0.0
    freedom = len(several[0]) - 1.0
    if len(several) == len(sides):
        freedom = parts.sum() ** 2 / (parts**2 / [len(side) - 1 for side in sides]).sum()
    return float(t.ppf(0.975, freedom) * math.sqrt(parts.sum()))


def _seed_variance(outcomes: Array) -> float:
    """The seeds' component in a two-way analysis of variance."""
    seeds, episodes = outcomes.shape
    rates = outcomes.mean(1)
    residuals = outcomes - rates[:, None] - outcomes.mean(0) + rates.mean()
    noise = np.square(residuals).sum() / max((seeds - 1) * (episodes - 1), 1)
    return max(float(rates.var(ddof=1) - noise / episodes), 0.0)
