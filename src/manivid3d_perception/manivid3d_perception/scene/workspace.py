"""What a policy is shown, and the points for one that is shown the robot too."""

from typing import Literal

import numpy as np
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.settings import Settings
from manivid3d_description.model import Robot
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.registration import Fit, evenly, inside, moved_by
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.stages.crop import take
from manivid3d_perception.stages.outliers import has_neighbours

_STRAY_NEIGHBOURS = 3  # a point with fewer neighbours than this is noise
_STRAY_RADIUS = 0.015  # metres within which those neighbours count
_POINTS = 6000  # the most that are taken from one frame
_TABLE = 0.015  # metres; cut here if the plane that preprocessing removed was not the robot's table
_LEVEL = np.cos(np.radians(5))  # of the tilt up to which that plane may be the table


class WorkspaceSettings(Settings):
    show: Literal["objects", "workspace", "whole"] = "objects"
    """What the policy sees: all in reach but the robot; all in reach; or preprocessing's sample."""
    reach: float = Field(0.05, ge=0, le=1)
    """Metres around the tool's workspace that the policy also sees."""
    points: int = Field(32, ge=1, le=4096)
    """Points that the policy gets, of each kind of object."""
    hidden: bool = True
    """False: withhold a loose object's hidden points, once a hand may have pushed it."""
    table: float = Field(0.0, ge=-2, le=2)
    """The height of the table's top in the base frame."""
    kinds: tuple[ObjectKind, ...] = Field((), max_length=8)
    """Show only things of these sizes, each kind apart. Training takes them from the task."""

    @property
    def sought(self) -> tuple[ObjectKind, ...]:
        """What is told from clutter; nothing, if all that is in reach is shown."""
        return self.kinds if self.show == "objects" else ()

    @property
    def needs_colour(self) -> bool:
        return any(kind.colour for kind in self.sought)

    @property
    def slots(self) -> int:
        """How many clouds the policy gets."""
        return max(len(self.sought), 1)

    def box(self, robot: Robot) -> Array:
        """(2, 3): the corners of what the policy sees, in the base frame."""
        box = np.add(robot.workspace, [[-self.reach], [self.reach]])
        return np.asarray(box + np.array([0, 0, self.table]))


def all_in_box(segmented: Segmented, fit: Fit, box: Array, table: float) -> Array:
    """(N, 3): a frame's points in a (2, 3) box that are neither the table nor strays."""
    pose, seen = fit.base_from_cloud, columns(segmented.dense)
    xyz = moved_by(pose, take(seen, evenly(inside(pose, seen, box, 0.0), _POINTS)))
    plane, height = segmented.plane, pose[2, 3] - table
    if plane is None or plane[:3] @ pose[2, :3] < _LEVEL or abs(plane[3] - height) > 0.03:
        xyz = xyz.compress(xyz[2] > table + _TABLE, axis=1)
    # Farthest-point sampling would seek out the stray points that noise leaves.
    return xyz.compress(has_neighbours(xyz, _STRAY_NEIGHBOURS, _STRAY_RADIUS), axis=1).T
