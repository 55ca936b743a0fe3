"""Between a data set's joint values, whose units LeRobot does not record, and the robot's."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from manivid3d.lerobot.info import JointUnits
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.settings import Settings, listed
from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot
from manivid3d_driver.so101.calibration import Calibration
from manivid3d_driver.so101.registers import STEPS

_BEYOND = 0.15  # the share of its travel by which a reading may lie outside a joint's range
_FULL = 100  # a normalised joint's value at the end of its calibrated range


def _two(text: Any) -> Any:
    if len(ends := listed(text)) != 2:
        raise ValueError("must be two numbers, SHUT,OPEN")
    return ends


class UnitSettings(Settings):
    joint_units: JointUnits | None = None
    calibration: Path | None = None
    gripper: Annotated[tuple[float, float], BeforeValidator(_two)] | None = None


class Units:
    """Converts (..., joints) arrays, which are in the order of the robot's joints."""

    def __init__(self, robot: Robot, settings: UnitSettings) -> None:
        self._robot, self._kind, grips = robot, settings.joint_units, Grips(robot)
        _check_choice(settings)
        sliding = {joint.name for joint in robot.moving_joints if joint.kind == "prismatic"}
        slides = np.array([name in sliding for name in robot.joint_names])
        self._turns = ~slides & ~grips.mask
        self._servos = Calibration(robot, settings.calibration) if settings.calibration else None
        # A value times `_scale`, plus `_zero`, is a position or, with `_servos`, a servo's steps.
        self._scale, self._zero = np.ones(len(slides)), np.zeros(len(slides))
        names = np.where(slides, "m", "rad").astype(object)
        if servos := self._servos:
            self._scale, self._zero = _steps_of(servos, grips.mask, self._kind == "degrees")
            names[:] = "deg" if self._kind == "degrees" else "-100 to 100"
            names[grips.mask] = "0 (shut) to 100 (open)"
        elif self._kind == "degrees":
            self._scale[self._turns], names[self._turns] = np.radians(1), "deg"
        if settings.gripper:
            shut, opened = settings.gripper
            ends = (grips.opened(self._zero, np.full(len(robot.arms), end)) for end in (-1, 1))
            low, high = (end[grips.mask] for end in ends)
            self._scale[grips.mask] = (high - low) / (opened - shut)
            self._zero[grips.mask] = low - shut * self._scale[grips.mask]
            names[grips.mask] = f"{shut:g} (shut) to {opened:g} (open)"
        self.names: list[str] = names.tolist()
        """Each joint's unit, for a person."""

    def to_robot(self, values: Array) -> Array:
        scaled = self._zero + self._scale * values
        return self._servos.positions(scaled) if self._servos else np.asarray(scaled)

    def to_values(self, positions: Array) -> Array:
        scaled = self._servos.steps(positions) if self._servos else positions
        return np.asarray((scaled - self._zero) / self._scale)

    def check(self, values: Array) -> None:
        """Refuse (N, joints) readings that cannot be in these units."""
        largest, drives = np.abs(values[:, self._turns]).max(), self._robot.drives
        said = f"--joint-units {self._kind} does not fit"
        if self._kind != "radians" and largest < 2 * np.pi:
            raise InputError(f"{said}: no arm joint exceeds {largest:.3g}, as if they were radians")
        if self._kind == "normalised" and largest > _FULL + 0.01:
            raise InputError(f"{said}: a joint reaches {largest:.4g}, as if it were in degrees")
        extremes = np.array([values.min(0), values.max(0)])
        positions, grips = self.to_robot(extremes), Grips(self._robot).mask
        # A wrong unit of the arm is named first, since it would put the gripper out of range too.
        for slot in np.argsort(grips, kind="stable"):
            name, ends = self._robot.joint_names[slot], positions[:, slot]
            lower, upper = drives[name].lower, drives[name].upper
            slack = _BEYOND * (upper - lower)
            if ends.min() < lower - slack or ends.max() > upper + slack:
                advice = "--gripper SHUT,OPEN" if grips[slot] else "--joint-units"
                raise InputError(
                    f"{name} runs from {extremes[0, slot]:.4g} to {extremes[1, slot]:.4g}, which "
                    f"as {self.names[slot]} leaves its range of {lower:.3g} to {upper:.3g} on "
                    f"{self._robot.name}; check {advice}, --robot and --joints"
                )


def _check_choice(settings: UnitSettings) -> None:
    kind, gripper, calibration = settings.joint_units, settings.gripper, settings.calibration
    if gripper and gripper[0] == gripper[1]:
        raise InputError("--gripper needs two different values, for shut and for open")
    if calibration and (gripper or kind == "radians"):
        raise InputError("--calibration is for degrees or normalised joints, with no --gripper")
    if kind == "normalised" and not calibration:
        raise InputError(
            "normalised joints are shares of one arm's own ranges; give that arm's file from "
            "`lerobot-calibrate` as --calibration"
        )
    if kind == "degrees" and not (calibration or gripper):
        raise InputError(
            "beside degrees, LeRobot's gripper reads 0 to 100 of its own range; give that arm's "
            "--calibration file, or --gripper 0,100 to take that range as the robot's"
        )


def _steps_of(servos: Calibration, grips: Array, degrees: bool) -> tuple[Array, Array]:
    """The steps in a unit, and those at zero. LeRobot reverses only what it normalises."""
    middle, span = (servos.lowest + servos.highest) / 2, servos.highest - servos.lowest
    signed = span * np.array([-1 if servo.drive_mode else 1 for servo in servos.servos])
    arm = np.full(len(span), (STEPS - 1) / 360) if degrees else signed / (2 * _FULL)
    return np.where(grips, signed / _FULL, arm), np.where(grips, middle - signed / 2, middle)
