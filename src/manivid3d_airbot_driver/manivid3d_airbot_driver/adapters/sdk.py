"""What an adapter for a maker's SDK provides, and what the two for the AIRBOT Play share."""

import importlib
from collections.abc import Sequence
from typing import Any, Protocol

from manivid3d_airbot_driver.settings import DriverSettings
from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError, MissingDependencyError

_FINGERS = 2  # the SDKs give the whole opening, and the robot's joint is one finger's
# The servers refuse a command outside these ranges. An arm at its stop can read a little beyond.
_LOWEST = (-3.1415, -2.967, -0.0872, -3.0107, -1.7628, -3.0107, 0.0)
_HIGHEST = (2.0943, 0.1745, 3.1415, 3.0107, 1.7628, 3.0107, 0.036)


class Sdk(Protocol):
    """Any call may block or raise anything. `ArmError` is a refusal on a link that still works."""

    def connect(self) -> None: ...

    def read(self) -> Array | None:
        """The joints in the robot's order, or None if the SDK has no new ones."""

    def acquire(self) -> None: ...

    def send(self, positions: Array) -> None: ...

    def halt(self, engaged: bool) -> None: ...

    def freedrive(self) -> None: ...

    def release(self) -> None: ...

    def disconnect(self) -> None: ...


def load(module: str, settings: DriverSettings) -> Any:
    if settings.robot != "airbot-play":
        raise InputError(f"{settings.arm} drives airbot-play, not {settings.robot}; use arm:=topic")
    try:
        return importlib.import_module(module)
    except Exception as error:  # a protobuf of the wrong version raises its own kinds
        raise MissingDependencyError(
            f"cannot import {module} ({error}); install the maker's wheel, which is not on PyPI, "
            "into this environment, as docs/how-to/real-arm.md says"
        ) from None


def from_sdk(angles: Sequence[float], width: float) -> Array:
    return checked("the SDK's reading", [*angles, width / _FINGERS], (7,))


def to_sdk(positions: Array) -> tuple[list[float], float]:
    """Six angles and the opening, as the plain floats that the SDKs insist on."""
    *angles, finger = positions.clip(_LOWEST, _HIGHEST).tolist()
    return angles, finger * _FINGERS
