"""Whether the table is where the agent was told that it is."""

import numpy as np

from manivid3d_description.model import Robot
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_policy.pick.moves import NoPlanError

_FLAT = 0.01  # metres from its middle height within which a surface's points lie, without noise
_CELL = 0.04  # metres across the squares in which its area is counted
_WIDE = 0.2  # square metres, which is more than any thing's top


def check_table(scene: SceneMap, robot: Robot) -> None:
    """Refuse a wide, level surface that lies over the table in the middle of the workspace.

    The map takes it for one large object, and the things on it for parts of that.
    """
    middle = np.mean(robot.workspace, axis=0)
    for track in (track for track in scene.objects if not track.is_compact):
        points = scene.points(track)
        height = float(np.median(points[:, 2]))
        level = points[np.abs(points[:, 2] - height) < _FLAT + scene.view.noise, :2]
        area = len(np.unique(level // _CELL, axis=0)) * _CELL**2
        if area > _WIDE and track.encloses(np.append(middle[:2], height), _FLAT):
            raise NoPlanError(
                f"the table shows at z = {height:.3f}, not at {scene.table:g}; give its height in "
                "the base frame as `table`"
            )
