"""What the doctor's checks find."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from manivid3d_core.errors import ManividError

Area = Literal["install", "camera", "arm", "topics"]


class Finding(NamedTuple):
    area: Area
    name: str
    status: Literal["ok", "note", "fail"]
    """A note is something absent that these arguments do not need."""
    detail: str


def check(area: Area, name: str, test: Callable[[], str], needed: bool = True) -> Finding:
    """`test` says what it found, or raises what is wrong."""
    try:
        return Finding(area, name, "ok", test())
    except (ManividError, ImportError, OSError, RuntimeError) as error:  # the last: pyrealsense2's
        return Finding(area, name, "fail" if needed else "note", str(error))
