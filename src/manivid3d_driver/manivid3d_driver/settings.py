"""The driver's settings."""

from typing import Self

from pydantic import Field

from manivid3d_core.bundles import Manifest
from manivid3d_core.settings import Settings
from manivid3d_motion.guard import GuardSettings


class DriverSettings(Settings):
    """What every arm has. Each plug-in's `Settings` is a subclass."""

    arm: str = "sim"
    """How the arm is reached. Only the simulated one is enabled at the start."""
    robot: str = "airbot-play"
    """A robot's name or file. By default, the one that the bundle carries."""
    joint_offsets: str = ""
    """A file from `calibrate --joint-offsets`. They are added to readings, taken from commands."""
    dry_run: bool = False
    """Read the arm and run the guard, but never take control or send anything."""
    blind: bool = False
    """Move without a fresh scene, and so into whatever is there. A fresh one is still obeyed."""
    rate: float = Field(100.0, ge=50, le=250)
    """Commands to the arm per second."""
    command_timeout: float = Field(0.2, gt=0, le=5)
    """Seconds without a valid command, or without a scene, before the arm brakes."""
    arm_timeout: float = Field(0.15, gt=0, le=5)
    """Seconds without a reading from the arm before it brakes."""
    max_command_age: float = Field(0.3, gt=0, le=5)
    """The most seconds from a frame's capture to the arrival of its command, or of its scene."""
    max_hold: float = Field(1.0, gt=0, le=10)
    """Seconds without a valid command after which the arm waits for a person."""
    max_offset: float = Field(0.003, ge=0.001, le=0.1)
    """Metres by which a tool may stay short of its commands before it counts as pressing."""
    max_press: float = Field(2.0, ge=0.1, le=10)
    """Seconds for which the arm may press before the driver stops. Tasks take up to 1.5."""
    max_error: float = Field(0.1, ge=0.01, le=1)
    """Radians by which a joint may miss all its recent commands before the driver stops."""
    max_lag: float = Field(0.2, ge=0.02, le=1)
    """Seconds for which a command counts as recent."""
    home_pace: float = Field(0.25, ge=0.05, le=1)
    """The share of the guard's speeds at which the arm goes to the start pose."""
    start_pose: tuple[float, ...] | None = None
    """A position for every joint, the gripper's too. Unset: `start_tool`, or the robot's home."""
    start_tool: tuple[float, ...] | None = None
    """Each tool's x, y, z, yaw and opening at the start. On its way there it first rises."""
    release_first: bool = False
    """Move the fingers before the arm goes to the start pose, for a task that carries nothing."""
    guard: GuardSettings = GuardSettings()

    @classmethod
    def of_bundle(cls, bundle: Manifest, source: str) -> Self:
        """With the robot, the limits and the start that the policy was trained with."""
        control = bundle.settings.get("control", {})
        kinds = bundle.settings.get("align", {}).get("kinds", ())
        trained = {
            "robot": bundle.robot,
            "guard": control.get("guard", {}),
            "start_tool": control.get("start") or None,
            "max_hold": max(1.0, 2 / control.get("rate", 10)),
            "release_first": bool(kinds) and not any(kind.get("carried", True) for kind in kinds),
        }
        return cls.parse(trained, source)
