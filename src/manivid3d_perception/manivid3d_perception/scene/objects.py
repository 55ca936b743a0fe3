"""A task's description of one of its objects, by which it is told from clutter."""

import colorsys
import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from manivid3d_core.settings import Settings

# Noise and a partial view change an object's apparent size by up to these factors.
_LOWER = 0.72
_HIGHER = 1.28
_WIDER = 1.2
_LARGE = 0.09  # metres; the arm's shadow may cut a wider thing in pieces
_MISFIT = 0.12  # the share of its size by which a thing is off, when its likeness falls to 1/e
# Light changes a colour's brightness, and hardly its hue.
_OTHER_HUE = 0.08  # turns of the colour wheel at which a thing's likeness falls to 1/e
_SAME_HUE = 0.07  # and beyond which it is never taken; orange is 0.08 from red
_FADED = 0.55  # the share of the stated saturation under which red is pink, or bare wood
_PALE = 0.25  # the saturation under which a hue is more the lamp's than the thing's


def _has_hue(colour: tuple[float, ...]) -> tuple[float, ...]:
    if colorsys.rgb_to_hsv(*colour)[1] < 1.5 * _PALE:
        raise ValueError("must be a strong colour; white, grey and black change with the light")
    return colour


_Share = Annotated[float, Field(ge=0, le=1)]


class ObjectKind(Settings):
    """The size, in metres, and perhaps the colour of an object that stands on the table."""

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
    colour: Annotated[tuple[_Share, _Share, _Share], AfterValidator(_has_hue)] | None = None
    """Its red, green and blue, from 0 to 1, if that tells it from things of its size."""

    def admits(self, height: float, width: float) -> bool:
        """Whether a thing of that size could be taken for it."""
        tall = _LOWER * self.low <= height <= _HIGHER * self.high
        return tall and _LOWER * self.span <= width <= _WIDER * self.width

    def bounds(self, height: float, width: float) -> bool:
        """Whether a thing of that size could be a part of it."""
        return height <= _HIGHER * self.high and width <= _WIDER * self.width

    @property
    def description(self) -> str:
        """For a message: the object is this."""
        low, high = (f"{100 * height:.3g}" for height in (self.low, self.high))
        coloured = " and of the task's colour" if self.colour else ""
        return f"{low if low == high else f'{low} to {high}'} cm high{coloured}"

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

    def colour_likeness(self, seen: Sequence[float]) -> float:
        """From 0 to 1: how well a thing's mean red, green and blue fit, in any units."""
        if self.colour is None:
            return 1.0
        hue, saturation, _ = colorsys.rgb_to_hsv(*seen)
        own_hue, own_saturation, _ = colorsys.rgb_to_hsv(*self.colour)
        gap = abs(math.remainder(hue - own_hue, 1))
        is_alike = saturation > max(_PALE, _FADED * own_saturation) and gap < _SAME_HUE
        return math.exp(-((gap / _OTHER_HUE) ** 2)) * is_alike
