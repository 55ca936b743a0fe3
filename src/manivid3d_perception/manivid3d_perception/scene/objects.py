"""A task's description of one of its objects, by which it is told from clutter."""

import math

from pydantic import Field

from manivid3d_core.settings import Settings

# Noise and a partial view change an object's apparent size by up to these factors.
_LOWER = 0.72
_HIGHER = 1.28
_WIDER = 1.2
_LARGE = 0.09  # metres; the arm's shadow may cut a wider thing in pieces
_MISFIT = 0.12  # the share of its size by which a thing is off, when its likeness falls to 1/e


class ObjectKind(Settings):
    """The size, in metres, of an object that stands on the table."""

    low: float = Field(ge=0, le=2)
    """Its least height."""
    high: float = Field(gt=0, le=2)
    """Its greatest height."""
    width: float = Field(gt=0, le=2)
    """Its greatest width, corner to corner."""
    span: float = Field(0.0, ge=0, le=2)
    """A thing that is narrower than this is less likely to be it."""
    carried: bool = True
    """Whether the robot picks it up."""
    count: int = Field(1, ge=1, le=64)
    """How many there are."""

    def admits(self, height: float, width: float) -> bool:
        """Whether a thing of that size could be taken for it."""
        tall = _LOWER * self.low <= height <= _HIGHER * self.high
        return tall and _LOWER * self.span <= width <= _WIDER * self.width

    def bounds(self, height: float, width: float) -> bool:
        """Whether a thing of that size could be a part of it."""
        return height <= _HIGHER * self.high and width <= _WIDER * self.width

    @property
    def is_large(self) -> bool:
        """Whether it may show as several pieces."""
        return self.span > 0 and self.width > _LARGE

    @property
    def length(self) -> float:
        """Metres, if it is carried and so long that only one end may show; otherwise 0."""
        return self.span * (self.is_large and self.carried)

    def tallest(self, noise: float) -> float:
        """The greatest height that it may seem to have, with `noise` metres of depth noise."""
        return _HIGHER * self.high + noise

    def likeness(self, height: float | None, width: float, noise: float) -> float:
        """From 0 to 1: how well a measured size fits. A thing in the hand has no `height`."""
        if width > _WIDER * self.width + 3 * noise:
            return 0.0
        misfit = max(width - self.width - noise, self.span - width, 0) / self.width
        if height is not None:
            if not _LOWER * self.low + noise / 2 <= height <= self.tallest(noise):
                return 0.0
            misfit += max(self.low - height, height - self.high - noise, 0) / self.high
        return math.exp(-((misfit / _MISFIT) ** 2))
