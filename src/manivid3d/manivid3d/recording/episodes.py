"""A stretch of recorded motion as the steps of a demonstration, or the reason why it is none."""

from dataclasses import dataclass
from typing import Any

from manivid3d.recording.motion import Motion, Track
from manivid3d.recording.survey import Shot
from manivid3d_core.arrays import Array
from manivid3d_sim.task import HOLD_SECONDS

MAX_BYTES = 512 << 20
"""Of one episode's images, which are in memory together."""

_UNFIT = 0.1  # the share of an episode's steps that one kind of misfit may take


@dataclass(frozen=True)
class Episode:
    shot: Shot
    joints: Array
    actions: Array
    about: dict[str, Any]
    """Its entry in the result."""


def fitted_episode(
    motion: Motion,
    shot: Shot,
    readings: Track,
    commands: Track | None,
    paced: bool,
    pixels: int,
    keep_unfit: bool,
) -> Episode:
    """The part of `shot` in which the arm moves. `pixels` are those of each stored image."""
    stamps = shot.stamps
    joints = readings.at(stamps)
    about: dict[str, Any] = {"file": None, "left_out": "", "steps": 0, "misfits": {}}
    about["start"] = round(float(stamps[0] - readings.stamps[0]), 2)
    if not len(moving := motion.moving(joints)):
        return Episode(shot, joints, joints[:0], about | {"left_out": "the arm stands still"})
    actions = (
        motion.from_readings(stamps, readings)
        if commands is None
        else motion.from_commands(stamps, readings, commands, paced)
    )
    # Some of the rest at the end stays, since a policy must also learn to stop.
    first, last = moving[0], moving[-1] + 1 + round(HOLD_SECONDS / motion.period)
    seen = slice(first, last + 1)
    shot, joints = Shot(stamps[seen], shot.numbers[seen]), joints[seen]
    actions = actions[first:last]
    misfits = motion.misfits(shot.stamps, joints, actions)
    about["start"] = round(float(shot.stamps[0] - readings.stamps[0]), 2)
    about |= {"steps": len(actions), "misfits": misfits}
    if 2 * pixels * len(joints) > MAX_BYTES:
        about["left_out"] = f"its images exceed {MAX_BYTES >> 20} MiB; record shorter episodes"
    elif max(misfits.values(), default=0) > _UNFIT * len(actions) and not keep_unfit:
        about["left_out"] = "it does not fit the action space; --keep-unfit clips it"
    return Episode(shot, joints, motion.clipped(actions), about)
